"""The ticks of a pipeline are the schedules of Megatron-LM."""

import itertools
from collections import defaultdict

import pytest

from simmodel.strategies.parallel.pipeline import passes_in_flight, ticks

PLAIN = list(itertools.product([1, 2, 3, 8], [1], [1, 2, 3, 8, 11]))
INTERLEAVED = [(p, v, p * rounds) for p in (2, 3, 8) for v in (2, 3, 5) for rounds in (1, 2, 3)]
pytestmark = pytest.mark.parametrize(("stages", "interleave", "batches"), PLAIN + INTERLEAVED)


def megatron(stage, stages, interleave, batches):
    """A stage's passes in pipeline_parallel/schedules.py, as ways, chunks and micro-batches."""
    table = [
        (own, batch)
        for first in range(0, batches, stages)
        for own in range(interleave)
        for batch in range(first, min(first + stages, batches))
    ]
    forward = [("forward", own * stages + stage, batch) for own, batch in table]
    backward = [("backward", (interleave - 1 - own) * stages + stage, b) for own, b in table]
    warm_up = stages - stage - 1
    if interleave > 1:
        warm_up = 2 * warm_up + (interleave - 1) * stages
    warm_up = min(warm_up, len(table))
    steady = itertools.chain.from_iterable(zip(forward[warm_up:], backward, strict=False))
    return [*forward[:warm_up], *steady, *backward[len(table) - warm_up :]]


def timetable(stages, interleave, batches):
    """The tick of each pass, in order. A chunk takes its micro-batches first come, first served."""
    found, counters = {}, defaultdict(itertools.count)
    for number, tick in enumerate(ticks(stages, interleave, batches)):
        for way in ("forward", "backward"):
            for chunk in getattr(tick, way):
                found[way, chunk, next(counters[way, chunk])] = number
    return found


def test_each_stage_makes_megatrons_passes_in_its_order(stages, interleave, batches):
    passes = timetable(stages, interleave, batches)
    assert len(passes) == 2 * stages * interleave * batches
    for stage in range(stages):
        own = [each for each in passes if each[1] % stages == stage]
        assert own == megatron(stage, stages, interleave, batches)


def test_a_pass_comes_after_the_tick_that_sends_its_input(stages, interleave, batches):
    at, last = timetable(stages, interleave, batches), stages * interleave - 1
    for batch in range(batches):
        assert at["forward", last, batch] <= at["backward", last, batch]
        for chunk in range(last):
            assert at["forward", chunk, batch] < at["forward", chunk + 1, batch]
            assert at["backward", chunk + 1, batch] < at["backward", chunk, batch]


def test_each_chunk_reduces_once_and_not_before_its_last_pass(stages, interleave, batches):
    """Each stage's first chunk does so during that pass, and any other within a round of it."""
    at, listed = timetable(stages, interleave, batches), list(ticks(stages, interleave, batches))
    last = [at["backward", chunk, batches - 1] for chunk in range(stages * interleave)]
    finished = sorted((chunk, n) for n, tick in enumerate(listed) for chunk in tick.finished)
    released = sorted((chunk, n) for n, tick in enumerate(listed) for chunk in tick.released)
    assert finished == list(enumerate(last[:stages]))
    assert [chunk for chunk, _ in released] == list(range(stages, stages * interleave))
    assert all(last[chunk] <= number < last[chunk] + stages for chunk, number in released)


def test_the_passes_in_flight_are_those_of_the_ticks(stages, interleave, batches):
    passes = timetable(stages, interleave, batches)
    for stage in range(stages):
        own = (1 if way == "forward" else -1 for way, c, _ in passes if c % stages == stage)
        most = max(itertools.accumulate(own))
        assert passes_in_flight(stage, stages, interleave, batches) == most
