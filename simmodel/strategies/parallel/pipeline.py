"""The order of a pipeline's passes: 1F1B, plain or interleaved (Narayanan et al., 2021).

A schedule is a list of ticks. In each, some chunks make a forward or a backward pass, and then send
its result to their neighbours. A tick is no barrier: it only orders each stage's passes and
messages, as Megatron-LM does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple


class Tick(NamedTuple):
    forward: tuple[int, ...]
    backward: tuple[int, ...]
    """The chunks that make each kind of pass."""
    finished: tuple[int, ...]
    """Those of `backward` that reduce their gradients during this pass, which is their last."""
    released: tuple[int, ...] = ()
    """The chunks that have made their last pass, and begin to reduce their gradients after it."""


def _plain(stages: int, micro_batches: int) -> Iterator[Tick]:
    """Stage s takes micro-batch k forwards in tick s + 2k, and backwards in 2p − 1 − s + 2k."""
    last = 2 * (micro_batches - 1)
    for tick in range(last + 2 * stages):
        turns = [tick - (2 * stages - 1 - stage) for stage in range(stages)]
        yield Tick(
            tuple(s for s in range(tick % 2, stages, 2) if 0 <= tick - s <= last),
            tuple(s for s, turn in enumerate(turns) if 0 <= turn <= last and turn % 2 == 0),
            tuple(s for s, turn in enumerate(turns) if turn == last),
        )


def _interleaved(stages: int, interleave: int, micro_batches: int) -> Iterator[Tick]:
    """A stage takes as many micro-batches as there are stages through a chunk, and then the next.

    The last stage begins its backward passes when the first micro-batch has left the last chunk.
    As in Megatron-LM, all stages reduce a chunk at the same time, except for their first chunks.
    """
    passes, chunks = micro_batches * interleave, stages * interleave
    for tick in range(passes + chunks + stages - 2):
        forward, backward, finished, released = [], [], [], range(0)
        for stage in range(stages):
            if 0 <= (turn := tick - stage) < passes:
                forward.append(turn // stages % interleave * stages + stage)
            if 0 <= (turn := tick - (chunks - 1) - (stages - 1 - stage)) < passes:
                backward.append((interleave - 1 - turn // stages % interleave) * stages + stage)
                if turn == passes - 1:
                    finished.append(stage)
                elif stage == 0 and turn >= passes - chunks and turn % stages == stages - 1:
                    released = range(backward[-1], backward[-1] + stages)
        yield Tick(tuple(forward), tuple(backward), tuple(finished), tuple(released))


def ticks(stages: int, interleave: int, micro_batches: int) -> Iterator[Tick]:
    """Yield the ticks of one iteration. Chunk c is at stage c mod `stages`.

    Example:
        >>> [(tick.forward, tick.backward) for tick in ticks(2, 1, 1)]
        [((0,), ()), ((1,), ()), ((), (1,)), ((), (0,))]
    """
    if interleave == 1:
        return _plain(stages, micro_batches)
    return _interleaved(stages, interleave, micro_batches)


def passes_in_flight(stage: int, stages: int, interleave: int, micro_batches: int) -> int:
    """Return the most forward passes of a stage whose activations await their backward pass."""
    later = stages - 1 - stage
    ahead = later if interleave == 1 else (interleave - 1) * stages + 2 * later
    return min(ahead + 1, micro_batches * interleave)
