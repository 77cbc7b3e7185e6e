"""The bytes that each kind of parallelism sends. A ring moves (n − 1) / n of a buffer per round."""

import pytest
from transformer_scenes import (
    HIDDEN,
    LAYER_PARAMETERS,
    LAYERS,
    PARAMETERS,
    SEQUENCE,
    VOCABULARY,
    sent,
    simulated,
)

ACTIVATION = 2 * SEQUENCE * HIDDEN
NORM = 100
"""The allreduce of the gradient's norm sends fewer bytes than this."""
pytestmark = pytest.mark.parametrize("device", ["cuda", "cpu"])


@pytest.mark.parametrize("passes", [1, 3])
@pytest.mark.parametrize("zero", range(4))
def test_replicas_send_zeros_volumes(device, zero, passes):
    """2 Ψ up to stage 2, and 3 Ψ at stage 3. Only whole gradients can accumulate unsent."""
    rounds = [2, 2, passes + 1, 3 * passes][zero]
    result = simulated(4, device=device, zero=zero, batch=4 * passes)
    assert result.bytes_sent == pytest.approx(rounds * 3 * 2 * PARAMETERS, abs=NORM)


@pytest.mark.parametrize(("zero", "per_parameter"), [(0, 4 + 4), (1, 4 + 2), (3, 4 + 2 + 2)])
def test_gradients_travel_in_their_own_precision(device, zero, per_parameter):
    result = simulated(4, device=device, zero=zero, batch=4, reduce_precision="fp32")
    assert result.bytes_sent == pytest.approx(3 * per_parameter * PARAMETERS, abs=NORM)


@pytest.mark.parametrize("sequence_parallel", [False, True])
@pytest.mark.parametrize(("recompute", "per_layer"), [("none", 4), ("selective", 4), ("full", 6)])
def test_slices_allreduce_twice_in_each_pass_of_a_layer(
    device, sequence_parallel, recompute, per_layer
):
    """Shoeybi et al. (2019). The embedding adds one forwards, and the head one backwards."""
    keys = {"sequence_parallel": sequence_parallel, "recompute": recompute}
    result = simulated(4, device=device, tensor=4, batch=2, **keys)
    allreduces = 2 * (per_layer * LAYERS + 2)
    assert result.bytes_sent == pytest.approx(allreduces * 2 * 3 * ACTIVATION, abs=NORM)


@pytest.mark.parametrize(("interleave", "messages"), [(1, [1, 2, 2, 1]), (2, [3, 4, 4, 3])])
def test_a_stage_sends_one_activation_over_each_border_of_its_chunks(device, interleave, messages):
    result = simulated(4, device=device, pipeline=4, interleave=interleave, tied=False)
    assert sent(result) == pytest.approx([8 * each * ACTIVATION for each in messages], abs=NORM)


def test_the_ends_of_a_pipeline_add_up_the_gradients_of_a_tied_embedding(device):
    tied, untied = (sent(simulated(4, device=device, pipeline=4, tied=t)) for t in (True, False))
    table = 2 * VOCABULARY * HIDDEN
    assert [a - b for a, b in zip(tied, untied, strict=True)] == [table, 0, 0, table]


@pytest.mark.parametrize(("sequence_parallel", "gathered"), [(True, 0), (False, 1)])
def test_slices_scatter_an_activation_between_stages(device, sequence_parallel, gathered):
    """Narayanan et al. (2021), section 4.1. Sequence parallelism needs no gathering."""
    keys = {"device": device, "tensor": 2, "sequence_parallel": sequence_parallel, "tied": False}
    added = simulated(4, pipeline=2, **keys).bytes_sent - simulated(2, **keys).bytes_sent
    assert added == pytest.approx(8 * 2 * (1 + gathered) * ACTIVATION, abs=NORM)


def test_replicas_reduce_only_the_layers_of_their_own_stage(device):
    def total(layers):
        return simulated(6, device=device, pipeline=2, layers=layers, batch=6).bytes_sent

    assert total(6) - total(2) == pytest.approx(4 * 2 * 2 * 2 * LAYER_PARAMETERS, abs=NORM)


def test_under_model_d_gradients_are_pushed_and_weights_pulled_once(device):
    keys = {"device": device, "model": "D", "reduce_precision": "fp32"}
    expected = [4 * PARAMETERS] * 4 + [4 * 2 * PARAMETERS / 2] * 2
    assert sent(simulated(4, servers=2, **keys)) == pytest.approx(expected, abs=NORM)
    expected = [3 / 4 * (4 + 2) * PARAMETERS] * 4
    assert sent(simulated(4, **keys)) == pytest.approx(expected, abs=NORM)
