"""A layout that does not divide its job is refused, and the error names the nearest that does."""

import itertools
import math
import random
import re

import pytest
from scenes import invoke
from transformer_scenes import ideal_gpus, job_of, transformer

import simmodel
from simmodel import InputError
from simmodel.spec.yaml_files import to_yaml

NAMES = ("workers", "tensor", "pipeline", "interleave", "micro_batch")


def divides(job, workers, tensor, pipeline, interleave, micro_batch):
    """The conditions that Megatron-LM asserts."""
    if job["kv_heads"] % tensor or workers % (tensor * pipeline):
        return False
    passes, rest = divmod(job["batch"], workers // (tensor * pipeline) * micro_batch)
    if "stage_layers" in job:
        return not rest and (pipeline, interleave) == (len(job["stage_layers"]), 1)
    if interleave > 1 and (pipeline == 1 or passes % pipeline):
        return False
    return not (rest or job["layers"] % (pipeline * interleave))


def distance(first, second):
    return sum(abs(math.log(a / b)) for a, b in zip(first, second, strict=True))


def scenario_of(job, degrees):
    return transformer(on=ideal_gpus(24), **job, **dict(zip(NAMES, degrees, strict=True)))


def advice(error):
    changes = str(error).partition("the nearest layout that works has")[2]
    return {key: int(value) for key, value in re.findall(r"(\w+\.\w+): (\d+)", changes)}


@pytest.mark.parametrize("seed", range(30))
def test_the_nearest_layout_works_and_brute_force_finds_none_nearer(seed):
    """The nearest keeps the workers if it can, and changes the keys by the least factors."""
    draw = random.Random(seed)
    job = {"heads": 12, "hidden": 384, "kv_heads": draw.choice([2, 6, 12])}
    job |= {"layers": draw.choice([6, 7, 8]), "batch": draw.choice([5, 8, 12])}
    job |= draw.choice([{}, {}, {}, {"stage_layers": [job["layers"] - 1, 0, 1]}])
    while True:
        written = [draw.randint(3, 24), *(draw.choice([1, 1, 2, 3, 4, 5]) for _ in NAMES[1:])]
        if not divides(job, *written):
            break
        job_of(scenario_of(job, written))
    with pytest.raises(InputError, match="the nearest layout that works has") as raised:
        job_of(scenario_of(job, written))
    changes = {key.split(".")[1]: value for key, value in advice(raised.value).items()}
    nearest = [changes.get(name, old) for name, old in zip(NAMES, written, strict=True)]
    assert simmodel.estimate(scenario_of(job, nearest)).seconds > 0

    def working_on(workers):
        sizes = job["kv_heads"], job["layers"], job["layers"], job["batch"]
        others = itertools.product([workers], *(range(1, size + 1) for size in sizes))
        return [each for each in others if divides(job, *each)]

    working = working_on(written[0]) or [d for count in range(1, 25) for d in working_on(count)]
    assert tuple(nearest) in working
    assert distance(nearest, written) <= min(distance(each, written) for each in working) + 1e-9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"workers": 3, "tensor": 3}, "strategy.tensor: 3 does not divide the 8 heads"),
        ({"workers": 4, "tensor": 4, "kv_heads": 2}, "4 does not divide the 2 key and value heads"),
        ({"workers": 3, "pipeline": 3}, "strategy.pipeline: 3 does not divide the 8 layers"),
        ({"workers": 2, "pipeline": 2, "interleave": 3}, "pipeline × interleave is 6, which"),
        ({"workers": 2, "interleave": 2}, "interleaving needs a pipeline"),
        ({"workers": 4, "pipeline": 4, "interleave": 2, "batch": 6}, "a multiple of 4 micro-b"),
        ({"workers": 6, "tensor": 4}, "tensor × pipeline is 4, which does not divide 6 workers"),
        ({"workers": 4, "micro_batch": 4}, "is 16, which does not divide the batch of 8"),
        ({"workers": 2, "pipeline": 2, "stage_layers": [4, 3]}, "add up to 7, and the model has 8"),
        ({"workers": 2, "stage_layers": [4, 4]}, "found 1, but stage_layers lists 2"),
        ({"workers": 7}, "strategy.workers: these make 7 data-parallel replicas, which do not"),
        ({"workers": 7, "on": ideal_gpus(8)}, "layout that works has strategy.workers: 8"),
        ({"workers": 7, "on": ideal_gpus(7)}, "layout that works has strategy.workers: 4"),
        ({"zero": "fsdp"}, "expected 0, 1, 2, or 3 for FSDP"),
        ({"workers": 2, "model": "B"}, "strategy.model: found B, but"),
        ({"workers": 2, "model": "D", "zero": 1}, "strategy.zero: under model D"),
        ({"batch": 2**24}, "16,777,216 passes per iteration, and the limit is"),
        ({"workers": 4096, "pipeline": 4096, "layers": 4096}, "4,096 stages, and the limit is"),
        ({"pipeline": 300, "stage_layers": [1] * 300, "layers": 300}, "300 stages, and the limit"),
        ({"batch": 10**30}, "workload.batch"),
        ({"layers": 10**9}, "workload.shape.layers"),
        ({"sequence": 10**12}, "workload.sequence"),
        ({"tokens": 1e18}, "workload.tokens: these take 488,281,250,000,000 iterations"),
        ({"tokens": 10**6, "iterations": 2}, "iterations"),
    ],
)
def test_an_error_names_its_key_and_its_cause(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        simmodel.simulate(transformer(**keys))


def test_the_largest_sizes_give_a_result_that_does_not_fit():
    sizes = {"layers": 4096, "hidden": 2**13, "vocabulary": 2**22, "sequence": 2**17}
    result = simmodel.simulate(transformer(2, batch=2**14, micro_batch=2**13, zero=1, **sizes))
    assert not result.fits
    assert result.mfu == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("sizes", "limit"),
    [({"layers": 4096, "hidden": 2**22}, 1e13), ({"sequence": 2**24, "batch": 2**24}, 1e17)],
)
def test_sizes_whose_bytes_cannot_be_counted_are_refused(sizes, limit):
    with pytest.raises(InputError, match=re.escape(f"the limit is {limit:g}")):
        simmodel.simulate(transformer(**sizes))


def test_the_advice_works_for_a_scenario_that_counts_nodes():
    scenario = transformer(on=ideal_gpus(3, {"count": 2}), nodes=3, workers_per_node=2, tensor=2)
    del scenario["strategy"]["workers"]
    with pytest.raises(InputError) as raised:
        simmodel.estimate(scenario)
    assert len(simmodel.estimate(scenario, overrides=advice(raised.value)).workers) == 4


def test_the_command_line_shows_the_place_and_no_traceback(tmp_path):
    (tmp_path / "job.yaml").write_text(to_yaml(transformer(4, tensor=3)))
    done = invoke("simulate", "job.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert re.search(r"job.yaml:\d+", done.stderr)
    assert "works has strategy.tensor: 4" in " ".join(done.stderr.split())


def test_a_forgotten_device_is_refused_where_the_nodes_have_gpus_but_a_plan_chooses_it():
    scenario = transformer(2)
    del scenario["strategy"]["device"]
    with pytest.raises(InputError, match="set device: cuda"):
        simmodel.estimate(scenario)
    assert simmodel.plan(scenario, jobs=1).best.settings["strategy.device"] == "cuda"
    assert simmodel.estimate(scenario, overrides={"strategy.device": "cpu"}).seconds > 0


@pytest.mark.parametrize(("key", "hint"), [("tp", "'tensor'"), ("FSDP", "zero: 3")])
def test_an_abbreviation_gets_the_keys_name(key, hint):
    with pytest.raises(InputError, match=hint):
        simmodel.estimate(transformer(), overrides={f"strategy.{key}": 2})


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [({"sequence": 8}, "more of `zero`"), ({"sequence": 2**16}, "a smaller `micro_batch`")],
)
def test_a_job_that_does_not_fit_is_told_how_to_shrink_its_largest_part(keys, remedy):
    result = simmodel.estimate(transformer(**keys), overrides={"strategy.device_memory": "1 MB"})
    assert remedy in result.notes[0]


def test_a_fit_never_recommends_a_run_that_does_not_fit(tmp_path):
    """A longer sequence would say most about the attention."""
    scenario = transformer(attention="flash")
    longest = simmodel.estimate(scenario, overrides={"workload.sequence": 1024})
    scenario["strategy"]["device_memory"] = f"{longest.workers[0].peak_memory_bytes + 1} B"
    rows = "".join(f"{length},{longest.seconds * length / 1000}\n" for length in (256, 512, 1024))
    (tmp_path / "runs.csv").write_text(f"workload.sequence,seconds\n{rows}")
    scenario["cluster"]["nodes"][0]["accelerator"]["attention_efficiency"] = 0.9
    fit = simmodel.fit(
        scenario,
        tmp_path / "runs.csv",
        ["cluster.nodes.0.accelerator.attention_efficiency"],
        jobs=1,
    )
    assert simmodel.estimate(scenario, overrides=fit.next_run.settings).fits
