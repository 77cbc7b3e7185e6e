"""On random scenarios, the folded script, the estimate and the bounds agree with the reference.

Set SCENARIOS to try more of them.
"""

import os
from functools import cache
from unittest import mock

import numpy as np
import pytest
from transformer_scenes import (
    IDEAL_GPU,
    ideal_gpus,
    job_of,
    played,
    random_transformer,
    sent,
    split,
    transformer,
)

import simmodel
from simmodel.strategies.parallel import strategy

SEEDS = range(int(os.environ.get("SCENARIOS", 24)))
ROUNDING = 1 + 1e-9
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@cache
def folded(seed):
    return played(random_transformer(seed))


@cache
def reference(seed):
    return played(random_transformer(seed), {"simulation.solver": "plain"})


@cache
def estimated(seed):
    return simmodel.estimate(random_transformer(seed))


def difference(result, judge):
    """The largest difference in the time or in a part of it, as a share of the time."""
    parts = [seconds - split(judge)[name] for name, seconds in split(result).items()]
    return np.abs([result.seconds - judge.seconds, *parts]).max() / judge.seconds


@pytest.mark.parametrize("seed", SEEDS)
def test_all_three_send_the_same_bytes_and_need_the_same_memory(seed):
    for result in (folded(seed), estimated(seed)):
        assert sent(result) == pytest.approx(sent(reference(seed)), rel=1e-5)
        peaks = [[w.peak_memory_bytes for w in each.workers] for each in (result, reference(seed))]
        assert peaks[0] == peaks[1]


@pytest.mark.parametrize(
    ("shortcut", "judge", "usually", "at_worst"),
    [(folded, reference, 0.01, 0.1), (estimated, folded, 0.06, 0.3)],
)
def test_a_shortcut_gives_nearly_the_same_time_and_split(shortcut, judge, usually, at_worst):
    """They differ where streams or workers contend, since the order of messages then matters."""
    differences = [difference(shortcut(seed), judge(seed)) for seed in SEEDS]
    assert np.median(differences) < 0.002
    assert np.quantile(differences, 0.8) < usually
    assert max(differences) < at_worst


def with_folded_ticks(scenario):
    with mock.patch.object(strategy, "MAX_UNFOLDED_PASSES", 0):
        return played(scenario), job_of(scenario).lower_bound()


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_folded_ticks_send_the_same_bytes_and_keep_their_bound(seed):
    scenario = random_transformer(seed, most_workers=8)
    scenario["workload"] |= {"batch": 4 * scenario["workload"]["batch"], "iterations": 1}
    result, bound = with_folded_ticks(scenario)
    assert sent(result) == pytest.approx(sent(played(scenario)), rel=1e-5)
    assert bound <= result.seconds * ROUNDING


@pytest.mark.parametrize(
    "layout",
    [
        {"zero": 1},
        {"zero": 3, "tensor": 2},
        {"pipeline": 4, "tensor": 2},
        {"pipeline": 4, "stage_layers": [1, 0, 4, 3], "zero": 1},
        {"pipeline": 4, "interleave": 2, "zero": 1},
    ],
)
@pytest.mark.parametrize("slowdown", [1, 1.5])
def test_folded_ticks_keep_the_bubble_and_the_overlap(layout, slowdown):
    on = ideal_gpus(8, bandwidth="2 MB/s") | {"stragglers": {"worker": 5, "slowdown": slowdown}}
    scenario = transformer(8, on, batch=64, bucket="1 B", **layout)
    assert difference(with_folded_ticks(scenario)[0], played(scenario)) < 0.02


@pytest.mark.parametrize("seed", SEEDS)
def test_the_time_split_adds_up_to_the_workers_time(seed):
    for result in (folded(seed), reference(seed)):
        assert min(split(result).values()) >= 0
        mean = np.mean([worker.seconds for worker in result.workers])
        assert sum(split(result).values()) == pytest.approx(mean)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_simulation_undercuts_its_bounds(seed):
    job, seconds = job_of(random_transformer(seed)), folded(seed).seconds
    assert 0 < job.lower_bound() <= seconds * ROUNDING
    assert 0 < job.variants_bound() <= seconds * ROUNDING


def test_the_bound_holds_where_one_replica_computes_longer_and_another_updates_longer():
    """The straggler begins its next iteration while the other is still in its optimizer."""
    on = ideal_gpus(1, {"memory_bandwidth": "100 MB/s"})
    on["nodes"].append({"cores": 4, "accelerator": IDEAL_GPU})
    scenario = transformer(2, on | {"stragglers": {"worker": 1, "slowdown": 3}}, iterations=5)
    assert job_of(scenario).lower_bound() <= played(scenario).seconds * ROUNDING


@pytest.mark.parametrize("layout", [{}, {"interleave": 2, "zero": 1}, {"tensor": 2, "zero": 3}])
def test_the_bound_includes_the_bubble_and_the_messages(layout):
    scenario = transformer(8, ideal_gpus(8, bandwidth="10 MB/s"), pipeline=2, **layout)
    assert job_of(scenario).lower_bound() > 0.95 * played(scenario).seconds


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_two_iterations_stand_for_many(seed, monkeypatch):
    scenario = random_transformer(seed)
    scenario["workload"]["iterations"] = 12
    whole = played(scenario, {"simulation.extrapolate": False})
    monkeypatch.setattr("simmodel.prediction.simulation._WORTH_EXTRAPOLATING", 0)
    short = played(scenario)
    assert any(note.startswith("Extrapolated from 2 ") for note in short.notes)
    assert short.seconds == pytest.approx(whole.seconds, rel=0.002)
    assert difference(short, whole) < 0.05  # the first iteration waits in other phases
    assert job_of(scenario).lower_bound() * 0.998 <= short.seconds
