"""Whenever a note says that a key has no effect, the result is the same without that key."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import random_scenarios
from scenes import cluster, lda, steps, traffic

import simmodel
from simmodel.api.predict import simulate_loaded
from simmodel.spec.loading import load_scenario
from simmodel.spec.network import KINDS_OF_KEY
from simmodel.spec.strategy import StrategySpec

CASES = Path(__file__).parents[1] / "cases" / "predictions"

_STRATEGY = {
    "preset": ["lgs", "petuum-0.93"],
    "model": ["A", "C", "D", "B+D", "D+A", "auto"],
    "workers": [1],
    "nodes": [2],
    "workers_per_node": [2],
    "threads": [2, "all"],
    "device": ["opencl"],
    "device_memory": ["2 GB"],
    "gpu_direct": [True],
    "device_kernel": ["batched", "pipeline", "parallel"],
    "count_bits": [32],
    "pipelined": [False],
    "scheme": [2, "grid"],
    "grid": [[1, 2]],
    "gram": ["allreduce"],
    "balance": [False],
    "storage": ["disk"],
    "syncs_per_iteration": [2],
    "staleness": [0],
    "shared": ["doc-topic"],
    "servers": [1],
    "slices": [2],
    "memory_limit": ["2 GB"],
    "encoding": ["sparse"],
    "lock": [{"hold": "token"}],
    "placement": ["scatter", ["node1", "node0", "node1", "node0"]],
    "ring_order": ["topology"],
    "tensor": [2],
    "sequence_parallel": [False],
    "pipeline": [2],
    "interleave": [2],
    "stage_layers": [[1, 3]],
    "zero": [1, 3],
    "bucket": ["1 kB"],
}
_NETWORK = {
    "nodes_per_switch": [2],
    "uplink": ["300 Mbit/s"],
    "oversubscription": [3],
    "switches_per_pod": [1],
    "routing": ["destination"],
    "rail_optimized": [True],
    "dimensions": [[3, 3]],
    "switches_per_group": [2],
    "global_link": ["200 Mbit/s"],
    "global_latency": ["1 ms"],
    "links": [[{"between": ["node[0-1]", "hub"]}]],
    "switches": [[{"name": "hub", "bandwidth": "1 Mbit/s"}]],
    "within_node": [{"bandwidth": "100 MB/s"}],
    "price_per_port_hour": [1],
}
_CLUSTER = {
    "single_machine": [True],
    "jitter": ["20%"],
    "filesystem": [{"bandwidth": "50 MB/s"}, {"bandwidth": "50 MB/s", "per_node": "5 MB/s"}],
    "stragglers": [[{"worker": 0, "slowdown": 3}]],
    "failures": [{"mtbf": "1 h", "shape": 0.5}],
}
_TOP = {"replications": [2], "checkpoint": [{"every": 1}, {"every": "9 h", "takes": "1 s"}]}
_ACCELERATORS = [
    {"profile": profile, "clock": "90 MHz", "compute_units": 3, "memory_latency": "9 us"}
    for profile in ("a100", "de5-net", "host")
]
_WORKLOAD = {
    "lda": {"burn_in": [1], "samples": [2], "vocabulary": [__file__]},
    "mf": {"solver": ["ccd"], "step": [0.01], "decay": [0.5]},
    "linear": {"solver": ["cd"], "step": [0.01], "decay": [0.5], "label_column": ["first"]},
    "steps": {"let": [{"spare": "3 MB"}]},
}


def sprinkled(seed):
    """A random scenario, with keys that it may or may not have a use for."""
    draw = random.Random(seed)
    scenario = random_scenarios.scenario(seed, workers=draw.choice([2, 3]))
    on, workload = scenario["cluster"], scenario["workload"]
    if "iterations" in workload:
        workload["iterations"] = 2
    if draw.random() < 0.25:
        on |= {"nodes": [on["nodes"][0] | {"count": 1, "cores": 4}], "single_machine": True}
        on["network"] = {"bandwidth": "1 Gbit/s"}
        scenario["strategy"].pop("workers", None)
    if draw.random() < 0.4:
        accelerator = draw.choice(_ACCELERATORS)
        on["nodes"] = [group | {"accelerator": accelerator} for group in on["nodes"]]
    for section, keys, share in (
        (scenario["strategy"], _STRATEGY, 0.12),
        (on["network"], _NETWORK, 0.12),
        (on, _CLUSTER, 0.2),
        (scenario, _TOP, 0.2),
        (workload, _WORKLOAD.get(workload["kind"], {}), 0.4),
    ):
        section |= {key: draw.choice(each) for key, each in keys.items() if draw.random() < share}
    if "steps" in workload and draw.random() < 0.3:
        workload["steps"].append("wait")
    return scenario


def _without(scenario, note):
    """The scenario with what the note calls idle taken out."""
    scenario = json.loads(json.dumps(scenario))
    groups = scenario["cluster"]["nodes"]
    if found := re.match(r"The nodes' (\w+) has", note):
        for group in groups:
            del group[found[1]]
    elif found := re.match(r"The accelerator's (\w+) has", note):
        for group in groups:
            del group["accelerator"][found[1]]
    elif note.startswith("wait has"):
        scenario["workload"]["steps"].remove("wait")
    elif found := re.match(
        r"With one thread per worker, strategy.model \S+ is the same as (\w)", note
    ):
        scenario["strategy"]["model"] = found[1]
    else:
        *path, key = re.match(r"([\w.]+) has no effect", note)[1].split(".")
        section = scenario
        for name in path:
            section = section[name]
        if key == "bandwidth":  # several nodes need one
            section[key] = "3 kB/s"
        elif path == ["strategy"] and "preset" in section:  # which would bring its own
            section[key] = StrategySpec().model_dump()[key]
        else:
            del section[key]
    return scenario


def _simulated(scenario):
    return simulate_loaded(load_scenario(scenario), what_ifs=False)


def _figures(result):
    return replace(result, notes=[], scenario={}, provenance=None, interval=None)


def _claims(result):
    return [note for note in result.notes if re.search("no effect|With one thread", note)]


def _checked_claims(scenario, result, predict):
    for note in _claims(result):
        assert _figures(predict(_without(scenario, note))) == _figures(result), note
    return _claims(result)


def test_the_drawn_keys_cover_the_schema():
    assert _STRATEGY.keys() == StrategySpec.model_fields.keys()
    assert _NETWORK.keys() >= KINDS_OF_KEY.keys()


def test_a_key_that_is_called_idle_changes_nothing_in_random_scenarios():
    claimed = set()
    for seed in range(54):
        predict = _simulated if seed % 2 else simmodel.estimate
        try:
            result = predict(scenario := sprinkled(seed))
        except simmodel.InputError:  # keys that do not go together
            continue
        claimed |= {
            note.partition(" has no")[0] for note in _checked_claims(scenario, result, predict)
        }
    assert len(claimed) >= 35


@pytest.mark.parametrize(
    ("nics", "workers", "network", "idle"),
    [
        (1, 2, {"kind": "fat-tree", "rail_optimized": True}, "rail_optimized"),
        (2, 2, {"kind": "graph", "links": [{"between": ["node[0-1]", "hub"]}]}, "nics"),
        (2, 1, {}, "nics"),
        (2, 2, {"kind": "fat-tree", "rail_optimized": True}, None),
    ],
)
def test_nics_and_rails_are_called_idle_only_where_they_are(nics, workers, network, idle):
    on = cluster(2, **network) | {"nodes": [{"count": 2, "nics": nics}]}
    job = steps(on, {"allreduce": "1 MB"}, strategy={"workers": workers})
    claims = _checked_claims(job, _simulated(job), _simulated)
    assert re.findall("(nics|rail_optimized) has no", " ".join(claims)) == ([idle] if idle else [])


@pytest.mark.parametrize("predict", [_simulated, simmodel.estimate])
@pytest.mark.parametrize(("compute", "claims"), [("1 s", 1), ({"flops": "1 GFLOP"}, 0)])
def test_a_nodes_flops_is_idle_unless_a_step_counts_them(predict, compute, claims):
    job = steps({"nodes": [{"flops": "1 TFLOP/s"}]}, {"compute": compute})
    assert len(_checked_claims(job, predict(job), predict)) == claims


def test_a_disk_that_takes_the_checkpoints_is_not_called_idle():
    def predict(**overrides):
        return simmodel.simulate(
            CASES / "spot.yaml", overrides={"workload.iterations": 200} | overrides
        )

    result, slower = predict(), predict(**{"cluster.nodes.0.disk.bandwidth": "500 MB/s"})
    assert not _claims(result)
    assert slower.failures.checkpoint_seconds == pytest.approx(
        2 * result.failures.checkpoint_seconds
    )
    assert not _claims(predict(**{"checkpoint.takes": "5 s"}))  # the data still loads from it
    stated = predict(**{"checkpoint.takes": "5 s", "cluster.filesystem.bandwidth": "1 GB/s"})
    assert _claims(stated) == ["The nodes' disk has no effect: this job does not use it."]


_ONE_MACHINE = {"nodes": [{"cores": 4, "accelerator": {"profile": "a100"}}], "single_machine": True}
_RATINGS = {"kind": "mf", "solver": "ccd", "rank": 4}
_RATINGS["shape"] = {"rows": 300, "columns": 200, "nonzeros": 3000}
_COPYING = {"between_nodes": {"ranges": [{"processor": "1 ms"}]}}
_KERNEL = {"points": [{"width": 8, "per_unit": "1 ns"}]}
_MEASURED_GPU = {"name": "a GPU", "processor": "gpu", "kernels": {"lda.batched": _KERNEL}}


@pytest.mark.parametrize(
    ("scenario", "key", "value"),
    [
        (
            steps(cluster(2, 2), {"shift": "1 MB"}, strategy={"workers": 2, "workers_per_node": 2}),
            "cluster.network.within_node",
            {"bandwidth": "1 MB/s"},
        ),
        (steps(_ONE_MACHINE, {"allreduce": "1 MB"}), "strategy.threads", 2),
        (lda("B", None, _ONE_MACHINE, {"device": "cuda"}), "strategy.threads", 2),
        (
            {"cluster": cluster(1), "workload": _RATINGS, "strategy": {"model": "C"}},
            "strategy.slices",
            2,
        ),
        (
            traffic(cluster(2) | {"calibration": _COPYING}, ("node0", "node1", "1 kB")),
            "cluster.stragglers",
            [{"worker": 0, "slowdown": 2}],
        ),
        (
            lda(
                "B",
                2,
                cluster(2)
                | {"nodes": [{"count": 2, "accelerator": {"profile": "a100"}}]}
                | {"calibration": {"devices": {"cuda": _MEASURED_GPU}}},
                {"device": "cuda"},
            ),
            "cluster.nodes.0.accelerator.link_bandwidth",
            "1 MB/s",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_key_that_acts_in_a_roundabout_way_is_not_called_idle(scenario, key, value):
    result = simmodel.simulate(scenario, overrides={key: value})
    assert result.seconds != pytest.approx(simmodel.simulate(scenario).seconds)
    named = re.compile(rf"({key.rpartition('.')[2]}|cluster\.network) ha(s|ve) no effect")
    assert not named.search(" ".join(result.notes))


def test_replications_that_differ_only_in_who_waits_are_not_called_idle():
    on = cluster(8) | {"stragglers": [{"count": 1, "slowdown": 2}]}
    result = simmodel.simulate(steps(on, {"compute": "1 s"}, replications=4))
    assert result.interval.samples == [2] * 4
    assert not _claims(result)
    alike = steps(cluster(2), {"compute": "1 s"}, replications=2)
    assert _checked_claims(alike, _simulated(alike), _simulated)
