"""A transformer's parameters, operations and activations are those of the papers."""

import itertools

import pytest
from transformer_scenes import (
    HEAD_SECONDS,
    HEADS,
    HIDDEN,
    LAYER_SECONDS,
    LAYERS,
    PEAK,
    SEQUENCE,
    SEQUENCE_SECONDS,
    VOCABULARY,
    ideal_gpus,
    simulated,
    split,
    transformer,
)

import simmodel
from simmodel.program.layers import Slicing
from simmodel.spec.transformer import TransformerSpec
from simmodel.workloads.transformer.workload import Transformer

GPT_2 = {"layers": 12, "hidden": 768, "heads": 12, "vocabulary": 50257, "sequence": 1024}
LLAMA = {"layers": 32, "hidden": 4096, "heads": 32, "gated": True, "vocabulary": 32000}
LLAMA_2_7B = LLAMA | {"feed_forward": 11008}
LLAMA_2_70B = LLAMA | {"layers": 80, "hidden": 8192, "heads": 64}
LLAMA_2_70B |= {"kv_heads": 8, "feed_forward": 28672}
LLAMA_3_8B = LLAMA | {"kv_heads": 8, "feed_forward": 14336, "vocabulary": 128256}


def model(**keys):
    return Transformer(TransformerSpec.model_validate(transformer(**keys)["workload"]))


@pytest.mark.parametrize(
    ("shape", "published"),
    [
        (GPT_2, 124_439_808),
        (LLAMA_2_7B, 6_738_415_616),
        (LLAMA_2_70B, 68_976_648_192),
        (LLAMA_3_8B, 8_030_261_248),
    ],
)
def test_the_parameters_are_those_of_the_published_checkpoints(shape, published):
    notes = simmodel.estimate(transformer(batch=1, **shape)).notes
    assert any(f"The model has {published:,} parameters" in note for note in notes)


@pytest.mark.parametrize(
    ("shape", "multiplied"),
    [(GPT_2, 124_439_808 - 1024 * 768), (LLAMA_3_8B, 8_030_261_248 - 128256 * 4096)],
)
def test_the_mfu_is_palms(shape, multiplied):
    """A token takes 6 N + 12 L H Q T. N omits the tables that are only looked up."""
    shape = {"sequence": 8192} | shape
    slow = ideal_gpus(2, {"efficiency": 0.5, "dispatch": "1 ms"})
    result = simulated(2, slow, recompute="full", attention="flash", batch=2, **shape)
    per_token = 6 * multiplied + 12 * shape["layers"] * shape["hidden"] * shape["sequence"]
    assert result.tokens_per_second == pytest.approx(2 * shape["sequence"] / result.seconds)
    # N also has the biases and norms, which are a thousandth of GPT-2.
    assert result.mfu == pytest.approx(result.tokens_per_second * per_token / (2 * PEAK), rel=1e-3)


@pytest.mark.parametrize("shape", [{}, {"gated": True, "kv_heads": 2, "head_size": 96}])
@pytest.mark.parametrize("layout", [{}, {"workers": 4, "tensor": 2, "micro_batch": 2}])
def test_a_gpu_that_only_multiplies_at_its_peak_has_an_mfu_of_one(shape, layout):
    assert simulated(**shape, **layout).mfu == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("precision", "speedup"), [("bf16", 8), ("fp16", 8), ("fp32", 1)])
def test_only_16_bits_use_the_tensor_cores_and_count_against_their_peak(precision, speedup):
    result = simulated(1, ideal_gpus(1, {"tensor_flops": "8 GFLOP/s"}), precision=precision)
    assert (result.seconds, result.mfu) == pytest.approx((8 * SEQUENCE_SECONDS / speedup, 1))


def test_the_backward_pass_takes_twice_the_forward_pass():
    forward = 8 * (LAYERS * LAYER_SECONDS + HEAD_SECONDS)
    expected = {"forward": forward, "backward": 2 * forward, "optimizer": 0}
    assert split(simulated()) == pytest.approx(expected, abs=1e-6)


def test_full_recomputation_costs_four_thirds_in_the_layers():
    """Equation 3 of Narayanan et al.: 96 B s l h² (1 + s / 6h + V / 16lh)."""
    rest = 1 + SEQUENCE / (6 * HIDDEN) + VOCABULARY / (16 * LAYERS * HIDDEN)
    flops = 96 * 8 * SEQUENCE * LAYERS * HIDDEN**2 * rest
    assert simulated(recompute="full").seconds == pytest.approx(flops / PEAK)
    assert simulated(recompute="full", vocabulary=1).mfu == pytest.approx(3 / 4, rel=1e-4)


def test_selective_recomputation_repeats_the_two_products_of_attention():
    again = 8 * LAYERS * 4 * SEQUENCE**2 * HIDDEN / PEAK
    assert simulated(recompute="selective").seconds == pytest.approx(8 * SEQUENCE_SECONDS + again)


def test_flash_attention_halves_the_scores_and_has_five_products_backwards():
    """Dao (2023) counts 4 s² h / 2 forwards under a causal mask, and 2.5 times that backwards."""
    scores = 8 * LAYERS * 4 * SEQUENCE**2 * HIDDEN / PEAK
    on = ideal_gpus(1, {"attention_efficiency": 0.25})
    result = simulated(1, on, attention="flash", recompute="selective")
    assert result.seconds == pytest.approx(8 * SEQUENCE_SECONDS - 3 * scores + 3.5 * scores * 2)
    assert any("selective has no effect" in note for note in result.notes)


def test_a_host_that_dispatches_slowly_sets_the_time_whatever_the_micro_batch():
    def forward(dispatch, **keys):
        on = ideal_gpus(1, {"flops": "1000 TFLOP/s", "dispatch": dispatch})
        return split(simulated(1, on, attention="flash", gated=True, **keys))["forward"]

    # Llama's layer: 2 norms, 4 products, the rotation, attention, SiLU, the gate and 2 additions.
    per_layer = forward("1 ms", layers=2, batch=1) - forward("1 ms", layers=1, batch=1)
    assert per_layer == pytest.approx(12e-3)
    assert forward("1 ms", micro_batch=1) == pytest.approx(8 * forward("1 ms", micro_batch=8))
    assert forward("1 ns", micro_batch=1) == pytest.approx(forward("0 s", micro_batch=8), rel=1e-2)


def table_2(tensor, sequence_parallel, recompute):
    """Korthikanti et al. (2022): a layer's bytes of activations, in units of s b h."""
    if recompute == "full":
        return 2 / tensor if sequence_parallel else 2
    scores = 5 * HEADS * SEQUENCE / (HIDDEN * tensor) if recompute == "none" else 0
    return scores + (34 / tensor if sequence_parallel else 10 + 24 / tensor)


@pytest.mark.parametrize(
    ("tensor", "sequence_parallel", "recompute"),
    list(itertools.product([1, 4], [False, True], ["none", "selective", "full"])),
)
def test_a_layer_keeps_the_activations_of_korthikantis_table(tensor, sequence_parallel, recompute):
    layer = model().blocks(Slicing(3, tensor, sequence_parallel, recompute)).layer
    assert layer.kept_bytes == SEQUENCE * 3 * HIDDEN * table_2(tensor, sequence_parallel, recompute)


def test_flash_attention_keeps_as_little_as_selective_recomputation():
    layer = model(attention="flash").blocks(Slicing(1, 1, False, "none")).layer
    assert layer.kept_bytes == 34 * SEQUENCE * HIDDEN


def test_a_vocabulary_that_the_slices_do_not_divide_is_padded():
    blocks = model(vocabulary=1001, gated=True).blocks(Slicing(1, 4, False, "none"))
    assert blocks.embedding.parameters == 251 * HIDDEN


def test_tokens_set_the_iterations_the_days_and_the_cost():
    on = ideal_gpus(4)
    on["nodes"][0]["price_per_hour"] = 2.5
    result = simulated(4, on, tokens=5000 * 8 * SEQUENCE + 1)
    days = 5001 * 2 * SEQUENCE_SECONDS / 86400
    assert len(result.iteration_seconds) == 5001
    assert result.total_seconds / 86400 == pytest.approx(days, rel=1e-5)
    assert result.cost == pytest.approx(days * 24 * 4 * 2.5, rel=1e-5)
    assert result.tokens_per_second == pytest.approx(4 * SEQUENCE / SEQUENCE_SECONDS, rel=1e-5)
