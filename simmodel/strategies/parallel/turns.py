"""What the stages do in each tick of the pipeline: passes, bucket by bucket, and then messages.

While a pass computes one bucket, the replicas reduce the gradients of the one before. Under ZeRO
stage 3 they also gather the weights of the next.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from ...program.layers import Block, Blocks
from .layout import ParallelLayout
from .phases import BACKWARD, FORWARD
from .pipeline import Tick, ticks

Stages = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]
"""The stages that send, each with the stage that receives."""


class Slot(NamedTuple):
    """The blocks of one bucket, and the parameters of the buckets that travel meanwhile."""

    gathered: int
    reduced: int
    blocks: tuple[Block, ...]


class StagePass(NamedTuple):
    """The same pass at each of some stages."""

    phase: str
    slots: tuple[Slot, ...]
    stages: Stages


class Turn(NamedTuple):
    """The work of a tick. Ticks that do the same for other chunks have equal turns."""

    passes: tuple[StagePass, ...]
    exchanges: tuple[Pairs, ...]


class Turns:
    """The turns of one layout."""

    def __init__(self, layout: ParallelLayout, blocks: Blocks) -> None:
        self._layout, self._blocks = layout, blocks
        self._slots = cache(self._find_slots)

    def of_iteration(self) -> Iterator[Turn]:
        layout = self._layout
        listed = ticks(layout.pipeline, layout.interleave, layout.micro_batches)
        return map(cache(self._turn_of), listed)

    def of_one_micro_batch(self) -> Iterator[Turn]:
        """Yield each stage's own work on a micro-batch, with no pipeline and no replicas."""
        stages = self._layout.pipeline
        for first in range(0, len(self._layout.chunk_layers), stages):
            for phase in (FORWARD, BACKWARD):
                chunks = {c: self._slots(phase, c) for c in range(first, first + stages)}
                yield Turn(self._alike(phase, chunks), ())

    def _turn_of(self, tick: Tick) -> Turn:
        layout, syncs = self._layout, self._layout.synchronizes
        gathers, always = syncs and layout.zero == 3, syncs and layout.zero >= 2
        forward = {chunk: self._slots(FORWARD, chunk, gathers) for chunk in tick.forward}
        backward = {
            chunk: self._slots(
                BACKWARD, chunk, gathers, always or (syncs and chunk in tick.finished)
            )
            for chunk in tick.backward
        }
        released = {
            chunk: tuple(s._replace(blocks=()) for s in self._slots(BACKWARD, chunk, False, True))
            for chunk in (tick.released if syncs and not always else ())
        }
        passes = self._alike(FORWARD, forward) + self._alike(BACKWARD, backward)
        stages, last = layout.pipeline, len(layout.chunk_layers) - 1
        onward = tuple((c % stages, (c + 1) % stages) for c in tick.forward if c < last)
        back = tuple((c % stages, (c - 1) % stages) for c in tick.backward if c)
        # Without interleaving, a stage makes one pass per tick, and both ways fit one exchange.
        exchanges = [onward + back] if layout.interleave == 1 else [onward, back]
        return Turn(passes + self._alike(BACKWARD, released), tuple(filter(None, exchanges)))

    def _alike(self, phase: str, chunks: Mapping[int, tuple[Slot, ...]]) -> tuple[StagePass, ...]:
        stages = defaultdict[tuple[Slot, ...], Stages](tuple)
        for chunk, slots in chunks.items():
            stages[slots] += (chunk % self._layout.pipeline,)
        return tuple(StagePass(phase, slots, each) for slots, each in stages.items())

    def _find_slots(
        self, phase: str, chunk: int, gathers: bool = False, reduces: bool = False
    ) -> tuple[Slot, ...]:
        """A bucket takes whole blocks until it is full."""
        layout = self._layout
        contents = layout.contents(chunk, self._blocks)[:: 1 if phase == FORWARD else -1]
        if not (gathers or reduces):
            return (Slot(0, 0, tuple(contents)),)
        buckets, sizes = list[tuple[Block, ...]](), list[int]()
        for block in contents:
            if not sizes or sizes[-1] >= layout.bucket_parameters:
                buckets.append(())
                sizes.append(0)
            buckets[-1] += (block,)
            sizes[-1] += layout.own_parameters(block, self._blocks)
        around = zip([*sizes, 0, 0], [0, 0, *sizes], [(), *buckets, ()], strict=True)
        return tuple(Slot(ahead * gathers, last * reduces, own) for ahead, last, own in around)
