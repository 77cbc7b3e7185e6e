"""Encoding, jitter and large files each cost what arithmetic says."""

from pathlib import Path

import numpy as np
import pytest
from scenes import cluster, lda, steps

import simmodel
from simmodel.cost.kernels import reference_calibration

CASES = Path(__file__).parents[1] / "cases" / "predictions"
BOTH = pytest.mark.parametrize("predict", [simmodel.simulate, simmodel.estimate])
SPARSE = {"strategy.encoding": "sparse"}


def curve(per_unit="0 s", per_row="0 s"):
    return {"points": [{"width": 1, "per_unit": per_unit, "per_row": per_row}]}


def with_kernels(**costs):
    """Two nodes on which nothing takes time but these kernels."""
    names = ("gather", "store", "subtract", "add", "encode", "decode", "count")
    kernels = {f"rows.{name}": curve() for name in names} | {"lda.gibbs": curve()}
    kernels |= {f"rows.{name}": cost for name, cost in costs.items()}
    return cluster(2, cores=2, bandwidth="1000 TB/s") | {"calibration": {"kernels": kernels}}


def two_partitions(model, on, encoding="sparse", **workload):
    """Each worker needs all of both partitions, of 50 rows of 1,000 bytes."""
    shape = {"documents": 400, "vocabulary": 100, "tokens": 1e5, "skew": 0, "unused": 0}
    keys = {"shape": shape, "topics": 250, "iterations": 1, "sampler": "gibbs"} | workload
    return lda(model, 2, on, {"encoding": encoding}, **keys)


@BOTH
def test_one_worker_gains_nothing_from_sparse_rows(predict):
    case = CASES / "encoding-one-worker.yaml"
    assert predict(case, overrides=SPARSE).seconds == pytest.approx(predict(case).seconds)


def test_sparse_rows_on_a_fast_network_do_not_make_copies_beat_rotation():
    nodes = {"nodes": [{"count": 64, "cores": 128}], "network": {"bandwidth": "100 Gbit/s"}}
    many = SPARSE | {"strategy.workers": 64, "cluster": nodes}
    copies, rotation = (
        simmodel.estimate(CASES / "encoding-one-worker.yaml", overrides=many | more).seconds
        for more in ({}, {"strategy.model": "B+D", "strategy.encoding": "dense"})
    )
    assert rotation < copies


@BOTH
@pytest.mark.parametrize("kernel", ["encode", "decode"])
@pytest.mark.parametrize("model", "BC")
def test_a_worker_codes_two_partitions_in_an_iteration(predict, model, kernel):
    """B passes both on. C answers one fetch and returns one set of changes."""
    scenario = two_partitions(model, with_kernels(**{kernel: curve("1 us")}))
    assert predict(scenario).seconds == pytest.approx(2 * 50_000 * 1e-6, rel=0.03)


@pytest.mark.parametrize("numerics", [False, True])
@pytest.mark.parametrize("model", "BCD")
def test_entries_cost_by_the_bytes_on_the_wire(model, numerics):
    scenario = two_partitions(model, with_kernels(encode=curve(per_row="1 us")))
    result = simmodel.simulate(scenario, numerics=numerics)
    rows_bytes = result.bytes_sent / 2 - 250 * 8
    assert result.seconds == pytest.approx(rows_bytes * 1e-6, rel=0.1)


@BOTH
@pytest.mark.parametrize("model", "CD")
def test_work_in_memory_is_the_same_whatever_is_on_the_wire(predict, model):
    on = with_kernels(store=curve("1 us"), subtract=curve("1 us"))
    for encoding in ("dense", "sparse", "auto"):
        scenario = two_partitions(model, on, encoding)
        assert predict(scenario).seconds == pytest.approx(2 * 100_000 * 1e-6, rel=0.01)


@BOTH
def test_a_message_that_stays_dense_is_only_counted(predict):
    on = with_kernels(count=curve("1 us"), encode=curve("1 s"), decode=curve("1 s"))
    scenario = two_partitions("B", on, "auto", topics=4)
    assert predict(scenario).seconds == pytest.approx(2 * 50 * 16 * 1e-6, rel=0.03)


@BOTH
def test_jitter_lengthens_the_computing_of_model_a(predict):
    case, small = CASES / "jitter-under-a.yaml", {"workload.shape.vocabulary": 300}
    noisy, calm = (predict(case, overrides=small | {"cluster.jitter": j}) for j in ("50%", "0%"))
    computing = [np.mean([each.compute_seconds for each in r.workers]) for r in (noisy, calm)]
    assert computing[0] / computing[1] == pytest.approx(1.25, rel=0.02)
    assert noisy.seconds > 1.15 * calm.seconds


@BOTH
def test_jitter_lengthens_a_servers_work(predict):
    pulls = {"pull": "1 B", "serving": "1 ms", "repeat": 400}
    scenario = steps(cluster(2) | {"jitter": "50%"}, pulls, strategy={"workers": 1, "servers": 1})
    assert predict(scenario).seconds == pytest.approx(0.5, rel=0.02)


@BOTH
def test_a_read_larger_than_memory_goes_at_the_speed_of_a_disk(predict):
    result = predict(CASES / "large-read.yaml")
    assert result.seconds == pytest.approx(1.6e12 / reference_calibration().disk.read, rel=1e-3)
    assert any("reference disk" in note for note in result.notes)


@BOTH
@pytest.mark.parametrize(
    ("step", "seconds"),
    [
        ({"read": "4 GB"}, 4 * 0.1),
        ({"read": "4.6 GB"}, 2 * 4.6),
        ({"read": "1 GB", "repeat": 5}, 2 * 5),
        ({"write": "5 GB"}, 2 * 10),
        ({"read": "10 GB * (1 - worker)"}, 10),
    ],
    ids=str,
)
def test_files_stay_cached_only_while_they_fit_beside_the_workers(predict, step, seconds):
    """Two workers hold 1 GB of the node's 10."""
    costs = {
        "kernels": {"disk.read": curve("0.1 ns")},
        "disk": {"read": "1 GB/s", "write": "0.5 GB/s"},
    }
    scenario = steps({"nodes": [{"cores": 2, "memory": "10 GB"}], "calibration": costs}, step)
    scenario["workload"]["memory"], scenario["strategy"] = "0.5 GB", {"workers_per_node": 2}
    assert predict(scenario).seconds == pytest.approx(seconds, rel=1e-3)
