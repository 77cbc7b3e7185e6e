"""A real run sends the predicted bytes and multiplies matrices of the real shapes."""

from collections import Counter

import pytest
from accelerated import KINDS, device_or_skip
from scenes import run_together
from transformer_scenes import played, sent, transformer

import simmodel
from simmodel.program.products import DeviceMultiplier, HostMultiplier

TINY = {"layers": 4, "hidden": 32, "heads": 4, "vocabulary": 50, "sequence": 12, "batch": 8}
LAYOUTS = [
    {"tensor": 2, "pipeline": 2, "sequence_parallel": False},
    {"tensor": 2, "pipeline": 2, "interleave": 2, "iterations": 2},
    {"pipeline": 4, "stage_layers": [0, 3, 0, 1]},
    {"bucket": "1 B"},
    {"tensor": 2, "zero": 1},
    {"zero": 3, "bucket": "1 B"},
    {"model": "D", "pipeline": 2, "iterations": 2},
    {"model": "D", "workers": 2, "servers": 2},
]


def tiny(**keys):
    return transformer(**{"workers": 4, "device": "cpu"} | TINY | keys)


@pytest.mark.parametrize("executor", ["threads", "mpi"])
def test_a_run_sends_what_was_predicted_and_says_that_it_trains_nothing(executor):
    scenarios = [tiny(**layout) for layout in LAYOUTS]
    for scenario, run in zip(scenarios, run_together(executor, scenarios), strict=True):
        predicted = played(scenario)
        assert sent(run) == sent(predicted), scenario["strategy"]
        assert [each.name for each in run.named_phases] == [p.name for p in predicted.named_phases]
        tokens = 8 * 12 * len(run.iteration_seconds)
        assert run.tokens_per_second == pytest.approx(tokens / run.seconds)
        assert (run.source, run.model, run.quality) == ("measured", None, None)
        assert sum("trains nothing" in note for note in run.notes) == 1
        assert not any("trains nothing" in note for note in predicted.notes)


@pytest.mark.parametrize("device", ["cpu", *KINDS])
def test_two_slices_multiply_megatrons_matrices(device, monkeypatch):
    if device != "cpu":
        device_or_skip(device)
    multiplier, done = HostMultiplier if device == "cpu" else DeviceMultiplier, Counter()
    multiply, start = multiplier.multiply, multiplier.__init__

    def started(self, *arguments):
        start(self, *arguments)  # it warms up with a product of its own
        self.multiply = lambda products, dtype: counting(self, products, dtype)

    def counting(self, products, dtype):
        done[products[1:]] += products.repeats * (products.rows > 1)  # or else elementwise
        multiply(self, products, dtype)

    monkeypatch.setattr(multiplier, "__init__", started)
    keys = {"workers": 2, "tensor": 2, "batch": 6, "micro_batch": 3, "feed_forward": 80}
    result = simmodel.run(tiny(device=device, **keys))

    tokens, passes = 3 * 12, 2 * 2
    forward = {(tokens, 32, 48): 4, (tokens, 16, 32): 4, (tokens, 32, 40): 4, (tokens, 40, 32): 4}
    forward |= {(12, 8, 12): 4 * 3 * 2, (12, 12, 8): 4 * 3 * 2, (tokens, 32, 25): 1}
    expected = Counter()
    for (rows, inner, columns), count in forward.items():
        for shape in ((rows, inner, columns), (rows, columns, inner), (inner, rows, columns)):
            expected[shape] += passes * count
    assert +done == expected
    assert sent(result) == sent(played(tiny(**keys)))
    assert any("trains nothing" in note for note in result.notes)
