"""The bubble, overlap and a cluster's faults take the time that arithmetic gives."""

import math

import numpy as np
import pytest
from transformer_scenes import (
    HEAD_SECONDS,
    HIDDEN,
    LAYER_PARAMETERS,
    LAYER_SECONDS,
    LAYERS,
    PARAMETERS,
    SEQUENCE,
    SEQUENCE_SECONDS,
    VOCABULARY,
    ideal_gpus,
    played,
    simulated,
    split,
    transformer,
)

import simmodel

NIC_SHARE = 0.96
"""NCCL reaches 12 GB/s on a NIC of 100 Gbit/s."""


def ring_seconds(size_bytes, ranks, bandwidth, rounds=2):
    return rounds * (ranks - 1) / ranks * size_bytes / (NIC_SHARE * bandwidth)


@pytest.mark.parametrize("predict", [simmodel.simulate, simmodel.estimate])
@pytest.mark.parametrize(
    ("stages", "interleave", "batches"),
    [(2, 1, 1), (4, 1, 2), (4, 1, 13), (2, 2, 2), (2, 3, 6), (4, 2, 4), (4, 3, 12), (3, 4, 6)],
)
def test_the_bubble_is_narayanans(predict, stages, interleave, batches):
    """It is (p − 1) / (v m) of the ideal time. A vocabulary of one makes the stages equal."""
    keys = {"pipeline": stages, "interleave": interleave, "batch": batches}
    result = predict(transformer(stages, layers=24, vocabulary=1, **keys))
    ideal = batches * 3 * 24 * LAYER_SECONDS / stages
    bubble = ideal * (stages - 1) / (interleave * batches)
    assert result.seconds == pytest.approx(ideal + bubble, rel=1e-4)
    assert split(result)["pipeline bubble"] == pytest.approx(bubble, rel=1e-3)


def test_the_slowest_stage_sets_the_pace_and_stage_layers_can_balance_the_head():
    """The head takes as long as four layers. The last stage is never idle once it has begun."""
    vocabulary = round(VOCABULARY * 4 * LAYER_SECONDS / HEAD_SECONDS)
    for stage_layers, first, last in ((None, 4, 8), ([6, 2], 6, 6)):
        result = simulated(2, pipeline=2, vocabulary=vocabulary, stage_layers=stage_layers)
        assert result.seconds == pytest.approx(3 * (first + 8 * last) * LAYER_SECONDS, rel=1e-4)


def test_the_slices_wait_for_each_of_their_collectives():
    result = simulated(2, ideal_gpus(2, bandwidth="1 MB/s"), tensor=2, batch=1)
    waiting = (4 * LAYERS + 2) * ring_seconds(2 * SEQUENCE * HIDDEN, 2, 1e6)
    assert split(result)["tensor parallel"] == pytest.approx(waiting, rel=1e-3)
    assert result.seconds == pytest.approx(SEQUENCE_SECONDS / 2 + waiting, rel=1e-3)


@pytest.mark.parametrize("passes", [1, 4])
def test_one_huge_bucket_exposes_one_allreduce_however_many_passes_accumulate(passes):
    result = simulated(2, ideal_gpus(2, bandwidth="10 MB/s"), bucket="1 TB", batch=2 * passes)
    exposed = ring_seconds(2 * PARAMETERS, 2, 10e6)
    assert result.seconds - passes * SEQUENCE_SECONDS == pytest.approx(exposed, rel=1e-3)
    assert split(result)["data parallel"] == pytest.approx(exposed, rel=1e-3)


def test_small_buckets_hide_all_but_the_first_layer_and_the_embedding():
    """The embedding's backward pass takes no time here, so nothing is left to hide those two."""
    result = simulated(2, ideal_gpus(2, bandwidth="10 MB/s"), bucket="1 B")
    last = LAYER_PARAMETERS + (VOCABULARY + SEQUENCE) * HIDDEN
    exposed = result.seconds - 4 * SEQUENCE_SECONDS
    assert exposed == pytest.approx(ring_seconds(2 * last, 2, 10e6), rel=1e-3)


def test_on_a_slow_network_the_gradients_leave_from_the_last_backward_pass_on():
    """The link is busy from the end of the head's pass. The head is untied, and a large bucket."""
    result = simulated(2, ideal_gpus(2, bandwidth="100 kB/s"), bucket="1 B", tied=False)
    sending = ring_seconds(2 * (PARAMETERS + VOCABULARY * HIDDEN), 2, 100e3)
    before = 4 * SEQUENCE_SECONDS - 2 * LAYERS * LAYER_SECONDS
    assert result.seconds == pytest.approx(before + sending, rel=1e-4)


def test_zero_1_exposes_the_gathering_of_the_updated_weights():
    result = simulated(2, ideal_gpus(2, bandwidth="10 MB/s"), bucket="1 B", zero=1)
    last = LAYER_PARAMETERS + (VOCABULARY + SEQUENCE) * HIDDEN
    exposed = ring_seconds(2 * (last + PARAMETERS), 2, 10e6, rounds=1)
    assert result.seconds - 4 * SEQUENCE_SECONDS == pytest.approx(exposed, rel=1e-3)


@pytest.mark.parametrize(
    ("bandwidth", "per_layer"),
    [(10e6, 3 * LAYER_SECONDS), (100e3, ring_seconds(2 * LAYER_PARAMETERS, 2, 100e3, rounds=3))],
)
def test_under_zero_3_a_layer_takes_the_longer_of_its_work_and_its_messages(bandwidth, per_layer):
    on = ideal_gpus(2, bandwidth=f"{bandwidth} B/s")
    few, many = (simulated(2, on, zero=3, bucket="1 B", batch=2, layers=n).seconds for n in (4, 9))
    assert (many - few) / 5 == pytest.approx(per_layer, rel=1e-3)


def test_the_link_of_one_server_carries_every_push_and_then_every_pull():
    on = ideal_gpus(5, bandwidth="1 MB/s")
    result = simulated(4, on, model="D", servers=1, bucket="1 TB")
    exposed = 2 * 4 * 2 * PARAMETERS / 1e6
    assert result.seconds - 2 * SEQUENCE_SECONDS == pytest.approx(exposed, rel=1e-3)


def test_sharding_the_optimizer_divides_its_time():
    """Adam reads and writes 12 bytes of state, writes a weight, and handles a gradient thrice."""
    on = ideal_gpus(4, {"memory_bandwidth": "1 GB/s"})
    results = (simulated(4, on, zero=zero, gradient_precision="bf16") for zero in (0, 1))
    whole, sharded = (split(result)["optimizer"] for result in results)
    assert (whole, sharded) == pytest.approx([32 * PARAMETERS / 1e9 / n for n in (1, 4)])


@pytest.mark.parametrize("layout", [{}, {"zero": 3}, {"tensor": 2}, {"tensor": 4}, {"model": "D"}])
def test_one_straggler_slows_all_replicas_and_slices_alike(layout):
    on = ideal_gpus(4) | {"stragglers": {"worker": 3, "slowdown": 1.5}}
    result = simulated(4, on, **layout)
    assert result.seconds == pytest.approx(1.5 * 2 * SEQUENCE_SECONDS, rel=1e-3)
    assert result.mfu == pytest.approx(1 / 1.5, rel=1e-3)


def test_a_straggler_at_the_end_of_a_pipeline_slows_each_micro_batch_but_not_the_filling():
    on = ideal_gpus(4) | {"stragglers": {"worker": 3, "slowdown": 2}}
    result = simulated(4, on, pipeline=4, vocabulary=1)
    assert result.seconds == pytest.approx((3 + 2 * 8) * 3 * 2 * LAYER_SECONDS, rel=1e-3)


def test_one_degraded_link_sets_the_pace_of_the_whole_ring():
    on = ideal_gpus(4, bandwidth="10 MB/s", degraded=[{"node": "node2", "bandwidth": "2 MB/s"}])
    exposed = simulated(4, on, bucket="1 TB", zero=1).seconds - 2 * SEQUENCE_SECONDS
    assert exposed == pytest.approx(2 * 3 / 4 * 2 * PARAMETERS / 2e6, rel=0.01)


def test_an_oversubscribed_tree_slows_a_ring_by_how_often_it_crosses_the_uplink():
    """In order, the ring leaves each of two switches once. Alternating, it does so four times."""
    on = ideal_gpus(8, kind="tree", nodes_per_switch=4, bandwidth="1 GB/s", uplink="5 MB/s")
    alternating = [f"node{number}" for number in (0, 4, 1, 5, 2, 6, 3, 7)]
    for keys, crossings in [
        ({}, 1),
        ({"placement": alternating}, 4),
        ({"placement": alternating, "ring_order": "topology"}, 1),
    ]:
        exposed = simulated(8, on, bucket="1 TB", zero=1, **keys).seconds - SEQUENCE_SECONDS
        assert exposed == pytest.approx(crossings * 2 * 7 / 8 * 2 * PARAMETERS / 5e6, rel=0.01)


@pytest.mark.parametrize(("solver", "batch"), [("compiled", 64), ("plain", 8)])
def test_jitter_makes_the_slices_wait_for_the_slowest_in_each_layer(solver, batch):
    """The largest of n uniform draws has the mean n / (n + 1)."""
    scenario = transformer(4, ideal_gpus(4) | {"jitter": "50%"}, tensor=4, batch=batch)
    result = played(scenario | {"simulation": {"solver": solver}})
    ideal = batch * SEQUENCE_SECONDS / 4
    assert result.seconds / ideal == pytest.approx(1 + 0.5 * 4 / 5, abs=0.015)


def test_in_the_reference_jitter_averages_out_over_the_layers_before_replicas_meet():
    """Each replica adds up 32 draws of each way, and the largest of 8 normals is 1.42 σ."""
    on = ideal_gpus(8) | {"jitter": "50%"}
    scenario = transformer(8, on, layers=32, vocabulary=1, bucket="1 TB", iterations=10)
    result = played(scenario | {"simulation": {"solver": "plain"}})
    spread = 0.5 / math.sqrt(12) * math.sqrt(32 * (1 + 2**2)) / (32 * 3)
    slowdown = np.mean(result.iteration_seconds) / (3 * 32 * LAYER_SECONDS)
    assert slowdown == pytest.approx(1.25 + 1.42 * spread, abs=0.015)


def test_failures_add_dalys_time_with_checkpoints_of_the_weights_and_the_optimizer():
    """Daly (2006): each interval τ with its checkpoint δ takes M e^(R/M) (e^((τ + δ)/M) − 1)."""
    on = ideal_gpus(4) | {"failures": {"mtbf": "40 h", "restart": "10 min"}}
    on["filesystem"] = {"bandwidth": "2 MB/s"}
    scenario = transformer(4, on, tensor=2, iterations=5000) | {"checkpoint": {"every": 50}}
    result = simmodel.simulate(scenario)
    mtbf, interval, writing = 10 * 3600, 50 * 2 * SEQUENCE_SECONDS, 14 * PARAMETERS / 2e6
    expected = 100 * mtbf * math.exp(600 / mtbf) * math.expm1((interval + writing) / mtbf)
    assert result.failures.mtbf_seconds == mtbf
    assert result.failures.checkpoint_seconds == pytest.approx(writing, rel=0.01)
    assert result.total_seconds == pytest.approx(expected, rel=0.01)
