"""Users' strategies: their keys, their numerics, their predictions and their mistakes."""

import json
import random
from typing import Literal

import jsonschema
import numpy as np
import pytest
from scenes import cluster

import simmodel
from simmodel import InputError, RunError, contract
from simmodel.job import resolve
from simmodel.plugins import Strategy, load_plugin
from simmodel.spec.loading import load_scenario
from simmodel.spec.yaml_files import to_yaml
from simmodel.views.results import headline
from simmodel.workloads.catalogue import KINDS

MF, LDA = KINDS["mf"].examples[0], KINDS["lda"].examples[0]
EXAMPLES = [example for kind in KINDS.values() for example in kind.examples]


def average(replica, received):
    replica.rows[:] = (replica.rows + received) / 2


class Ring(Strategy):
    model: str = "ring"
    hops: int = 1
    way: Literal["up", "down"] = "up"

    def iteration(self, replicas):
        to = np.roll(range(replicas.workers), -1 if self.way == "up" else 1)
        for piece in replicas.pieces:
            yield replicas.compute(piece)
            yield from (replicas.send_receive(to, average) for _ in range(self.hops))


def subtract_start(replica):
    replica.rows -= replica.buffers["start"]


def add_start(replica):
    replica.rows[:] += replica.buffers["start"]
    replica.buffers["start"][:] = replica.rows


class SumChanges(Strategy):
    """Model C, by an allreduce of the whole model."""

    model: str = "sum-changes"
    combines = "sum"
    buffers = ("start",)

    def iteration(self, replicas):
        for piece in replicas.pieces:
            yield replicas.compute(piece)
            yield replicas.apply(subtract_start)
            yield replicas.allreduce(lambda replica: replica.rows)
            yield replicas.apply(add_start)


@pytest.fixture(autouse=True)
def _loaded():
    load_plugin(Ring)
    load_plugin(SumChanges)


def job(workload=MF, **strategy):
    strategy = {"model": "ring", "workers": 4} | strategy
    return {"cluster": cluster(8), "workload": workload | {"iterations": 3}, "strategy": strategy}


@pytest.mark.parametrize("workload", EXAMPLES, ids=lambda workload: workload["kind"])
def test_summing_the_changes_trains_the_model_that_model_c_does(workload):
    own, peer = (
        simmodel.simulate(job(workload, model=model), numerics=True)
        for model in ("sum-changes", "C")
    )
    for name, array in peer.model.items():
        np.testing.assert_allclose(own.model[name], array, rtol=1e-3, atol=1e-4)
    assert own.curve[0].keys() == peer.curve[0].keys()


def test_both_pass_the_contract():
    linear = next(each for each in KINDS["linear"].examples if each["solver"] == "sgd")
    for workloads, model in (((MF, linear), "ring"), (EXAMPLES, "sum-changes")):
        passed = contract.check(*workloads, strategy={"model": model}, executors=["threads"])
        assert len(passed) == 2 * len(workloads)


def test_the_contract_finds_state_that_a_checkpoint_loses():
    class Forgetful(Ring):
        model: str = "forgetful"

        def iteration(self, replicas):
            calls = {}

            def fade(replica):
                calls[replica.rank] = calls.get(replica.rank, 0) + 1
                replica.rows[:] *= 1 - 0.01 / calls[replica.rank]

            yield from super().iteration(replicas)
            yield replicas.apply(fade)

    load_plugin(Forgetful)
    with pytest.raises(contract.ContractError, match="after a checkpoint"):
        contract.check(MF, strategy={"model": "forgetful"}, executors=[])


@pytest.mark.parametrize("workload", [LDA, MF], ids=["lda", "mf"])
@pytest.mark.parametrize("hops", [0, 1])
def test_the_contract_finds_changes_that_are_not_added_up(workload, hops):
    class Lossy(Ring):
        model: str = "lossy"
        combines = "sum"

    load_plugin(Lossy)
    with pytest.raises(contract.ContractError, match="all workers' changes add up to"):
        contract.check(workload, strategy={"model": "lossy", "hops": hops}, executors=[])


def test_the_quality_in_mid_run_is_that_of_the_mean_replica():
    def trained(iterations):
        scenario = job(MF | {"evaluate_every": 1, "decay": 0.9})
        return simmodel.simulate(
            scenario, numerics=True, overrides={"workload.iterations": iterations}
        )

    assert trained(3).curve[1]["objective"] == trained(2).quality["objective"]


def test_its_messages_take_the_time_that_arithmetic_gives():
    big = {"kind": "mf", "shape": {"rows": 1e4, "columns": 1e4, "nonzeros": 1e5}, "rank": 249}
    once, thrice = (simmodel.simulate(job(big, hops=hops)) for hops in (1, 3))
    assert once.bytes_sent == 3 * 4 * 10e6
    link_seconds = 10e6 / load_scenario(job()).scenario.cluster.network.bandwidth
    assert thrice.seconds - once.seconds == pytest.approx(3 * 2 * link_seconds, rel=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_the_estimate_is_near_the_simulation_and_the_bound_below_it(seed):
    draw = random.Random(seed)
    shape = {"rows": 1e5, "columns": draw.choice([300, 3e4]), "nonzeros": draw.choice([3e5, 3e6])}
    scenario = job(
        {"kind": "mf", "shape": shape, "rank": draw.choice([8, 100])},
        model=draw.choice(["ring", "sum-changes", "ring+A"]),
        workers=draw.randint(1, 8),
        threads=draw.choice([1, 2]),
        syncs_per_iteration=draw.randint(1, 3),
    )
    seconds = simmodel.simulate(scenario).seconds
    assert simmodel.estimate(scenario).seconds == pytest.approx(seconds, rel=0.15)
    assert 0 < resolve(load_scenario(scenario).scenario).lower_bound() <= seconds * (1 + 1e-9)


def test_its_keys_are_checked_saved_and_ignored_under_other_models(tmp_path):
    result = simmodel.simulate(job(model="Ring", Way="DOWN"))
    assert (
        result.scenario["strategy"].items() >= {"model": "ring", "way": "down", "hops": 1}.items()
    )
    assert "under model ring" in headline(result)
    assert not [note for note in result.notes if "has no effect on mf" in note]
    assert simmodel.simulate(result.scenario).seconds == result.seconds
    jsonschema.validate(json.loads(json.dumps(job(hops=2))), simmodel.schema())
    notes = simmodel.simulate(job(model="B", hops=2)).notes
    assert "strategy.hops has no effect on mf under model B." in notes
    (path := tmp_path / "job.yaml").write_text(to_yaml(job(hops="many")))
    with pytest.raises(InputError, match=r"job.yaml:\d+: strategy.hops: found 'many'"):
        simmodel.simulate(path)


def test_a_checkpoint_is_refused_after_one_of_its_keys_has_changed(tmp_path):
    simmodel.run(job() | {"checkpoint": {"every": 1}}, out=tmp_path)
    with pytest.raises(InputError, match=r"strategy\.hops as the default, and this run has 2"):
        simmodel.run(job(hops=2), out=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (job(hop=2), "strategy.hop: unknown key; did you mean 'hops'"),
        (job(model="rnig"), "expected A, B, C or D, ring, sum-changes, .* needs --plugin"),
        (job(LDA), "model ring is unsound: it averages .* choose A or B or C or D"),
        (job(MF | {"solver": "ccd"}), "solver: sgd can be averaged"),
        (job(LDA, model="sum-changes", device="opencl"), "is a plugin, and runs on the cpu"),
    ],
)
def test_a_scenario_that_it_cannot_take_is_refused(scenario, message):
    with pytest.raises(InputError, match=message):
        simmodel.simulate(scenario)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda replicas: "compute", "yielded 'compute', expected what a method"),
        (lambda replicas: replicas.compute(0), r"computes on the pieces \[0, 0\]"),
        (lambda replicas: replicas.compute(7), "computes on piece 7"),
        (lambda replicas: replicas.send_receive([1, 2, 3, 4], average), "a rank from 0 to 3"),
        (lambda replicas: replicas.send_receive(1, average), "for each worker"),
        (lambda replicas: replicas.send_receive([0] * 4, average), "worker 0 from 3 workers"),
        (lambda replicas: replicas.allreduce(lambda own: own.rows + 1), "would be lost"),
        (lambda replicas: replicas.allreduce(lambda own: own.rows[0]), r"\(5,\), expected float32"),
        (lambda replicas: replicas.allreduce("rows"), "passes 'rows' to allreduce"),
        (lambda replicas: replicas.apply(lambda own: own.rows / 2), "assign it to replica.rows"),
        (lambda replicas: replicas.send_receive([1, 0, 3, 2], lambda _, got: got), "would be lost"),
        (lambda replicas: replicas.apply(print) and replicas.apply(id), "apply.* without `yield`"),
        (lambda replicas: replicas.apply(lambda own: 1 / 0), r"ZeroDivisionError at .*\.py:\d+"),
        (lambda replicas: 1 / 0, r"Wrong.iteration: ZeroDivisionError at .*\.py:\d+"),
    ],
)
def test_a_mistake_in_a_step_is_named(step, message):
    class Wrong(Strategy):
        model: str = "wrong"

        def iteration(self, replicas):
            yield replicas.compute(0)
            yield step(replicas)

    load_plugin(Wrong)
    with pytest.raises((InputError, RunError), match=message):
        simmodel.simulate(job(model="wrong"), numerics=True)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"model": "auto"}, "the model 'auto' is built in"),
        ({"combines": "max"}, 'expected "mean" or "sum"'),
        ({"buffers": "start"}, "expected a tuple of names"),
        ({"staleness": "1"}, "staleness is a built-in key"),
    ],
)
def test_a_mistake_in_its_class_is_named(members, message):
    fields = dict.fromkeys(members.keys() & {"model", "staleness"}, str)
    with pytest.raises(InputError, match=message):
        load_plugin(type("Odd", (Ring,), members | {"__annotations__": fields}))


class Bucketed(Ring):
    """Its keys have the names of a transformer's, with other types and defaults."""

    model: str = "bucketed"
    pipeline: Literal["on", "off"] = "off"
    bucket: int = 7
    Zero: float = 0.5


def test_its_own_keys_win_over_those_of_a_transformer():
    load_plugin(Bucketed)
    scenario = job(model="bucketed", pipeline="on", zero=7.5)
    result = simmodel.simulate(scenario)
    assert not [note for note in result.notes if note.startswith("strategy.")]
    for written in (scenario, result.scenario):
        plugin = load_scenario(written).scenario.strategy.plugin
        assert (plugin.pipeline, plugin.bucket, plugin.Zero) == ("on", 7, 7.5)
        jsonschema.validate(written, simmodel.schema())
    with pytest.raises(InputError, match=r"strategy\.pipeline.*'on' or 'off'"):
        load_scenario(job(model="bucketed", pipeline=2))


def test_such_keys_stay_in_a_file_whose_model_is_varied():
    load_plugin(Bucketed)
    sweep = simmodel.sweep(job(pipeline="on"), {"strategy.model": ["C", "bucketed"]}, jobs=1)
    assert [row.status for row in sweep.rows] == ["ok", "ok"]
    assert any(note.startswith("strategy.pipeline has no effect") for note in sweep.notes)


def test_such_keys_never_hide_a_mistake_in_a_transformers_layout():
    load_plugin(Bucketed)
    assert load_scenario("llama-70b", {"strategy.pipeline": 8}).scenario.strategy.pipeline == 8
    with pytest.raises(InputError, match=r"strategy\.pipeline.*found 'on'"):
        load_scenario("llama-70b", {"strategy.pipeline": "on"})
    wrong = job(model="C", pipeline="on")
    assert not jsonschema.Draft7Validator(simmodel.schema()).is_valid(wrong)
