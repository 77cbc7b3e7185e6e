"""A worker's memory. Only differences are compared, in which the GPU's runtime cancels."""

import pytest
from transformer_scenes import (
    HEADS,
    HIDDEN,
    LAYER_PARAMETERS,
    SEQUENCE,
    ideal_gpus,
    job_of,
    transformer,
)

import simmodel

KEPT = SEQUENCE * HIDDEN * (34 + 5 * HEADS * SEQUENCE / HIDDEN)
"""The activations of one sequence in one layer (Korthikanti et al., 2022)."""


def peaks(workers, **keys):
    """On the processor, since a GPU's runtime and allocator add memory of their own."""
    keys = {"device": "cpu", "fragmentation": 0, "gradient_precision": "bf16"} | keys
    return job_of(transformer(workers, **keys)).strategy.memory().peak_bytes


def per_layer(workers, layers=24, **keys):
    """What each worker needs for each further layer of the model."""
    more = peaks(workers, layers=2 * layers, **keys) - peaks(workers, layers=layers, **keys)
    return (more / layers).tolist()


@pytest.mark.parametrize(
    ("keys", "per_parameter"),
    [
        ({"zero": 0}, 2 + 2 + 12),
        ({"zero": 1}, 2 + 2 + 12 / 8),
        ({"zero": 2}, 2 + (2 + 12) / 8),
        ({"zero": 3, "gradient_precision": "fp32"}, 16 / 8),
        ({"zero": 3, "precision": "fp32", "gradient_precision": "fp32"}, 16 / 8),
        ({"precision": "fp32", "gradient_precision": "fp32"}, 4 + 4 + 8),
        ({"gradient_precision": "fp32"}, 18),
        ({"gradient_precision": "fp32", "zero": 1}, 6 + 12 / 8),
        ({"model": "D"}, 2 + 2 + 12 / 8),
    ],
)
def test_the_models_state_is_that_of_zero(keys, per_parameter):
    """Figure 1 of Rajbhandari et al. (2020), and Megatron-LM's 18 and 6 + 12 / d with fp32.

    At stage 3, FSDP's 16 bytes are a weight, a gradient and two moments, all in fp32.
    """
    checkpoint = SEQUENCE * HIDDEN * (4 if keys.get("precision") == "fp32" else 2)
    expected = per_parameter * LAYER_PARAMETERS + checkpoint
    assert per_layer(8, recompute="full", **keys) == pytest.approx([expected] * 8)


def test_dedicated_servers_take_the_optimizers_state_from_the_workers():
    expected = [4 * LAYER_PARAMETERS + KEPT] * 4 + [16 * LAYER_PARAMETERS / 2] * 2
    assert per_layer(4, model="D", servers=2) == pytest.approx(expected)


def test_slices_share_all_weights_but_the_norms_and_two_biases():
    parameters = (LAYER_PARAMETERS - 6 * HIDDEN) / 4 + 6 * HIDDEN
    assert per_layer(4, tensor=4) == pytest.approx([16 * parameters + KEPT / 4] * 4)


def test_activations_grow_with_the_micro_batch_and_not_with_accumulation():
    for batch in (2, 64):
        found = per_layer(1, batch=batch, micro_batch=2)
        assert found == pytest.approx([16 * LAYER_PARAMETERS + 2 * KEPT])


@pytest.mark.parametrize(("batch", "in_flight"), [(16, [4, 3, 2, 1]), (2, [2, 2, 2, 1])])
def test_a_stage_keeps_a_micro_batch_for_each_stage_from_it_on(batch, in_flight):
    expected = [(16 * LAYER_PARAMETERS + each * KEPT) / 4 for each in in_flight]
    assert per_layer(4, pipeline=4, batch=batch) == pytest.approx(expected)


@pytest.mark.parametrize("interleave", [2, 3])
def test_interleaving_adds_korthikantis_share_to_the_first_stage(interleave):
    first = per_layer(4, pipeline=4, interleave=interleave, batch=16)[0]
    assert first == pytest.approx(16 * LAYER_PARAMETERS / 4 + KEPT * (1 + 3 / (4 * interleave)))


def test_the_allocator_reserves_its_share_of_the_activations():
    assert per_layer(1, fragmentation=0.5) == pytest.approx([16 * LAYER_PARAMETERS + 1.5 * KEPT])


def test_an_empty_stage_in_the_middle_holds_nothing():
    assert peaks(3, pipeline=3, stage_layers=[3, 0, 5])[1] == 0


def test_llama_7b_fits_eight_gpus_of_40_gb_only_with_zero():
    """Its state is over 100 GB in all, of which stage 2 leaves 27 GB on each."""
    llama = {"layers": 32, "hidden": 4096, "heads": 32, "feed_forward": 11008, "gated": True}
    on = ideal_gpus(8, {"memory": "40 GB"})
    fits = [
        simmodel.estimate(transformer(8, on, vocabulary=32000, zero=zero, **llama)).fits
        for zero in (0, 2, 3)
    ]
    assert fits == [False, True, True]
