"""One iteration of training, as a script.

The pipeline's ticks order the passes. A pass goes through its chunk bucket by bucket. While it
computes one bucket, the replicas reduce the gradients of the one before on a stream of their own,
and under ZeRO stage 3 they gather the weights of the next.

A *folded* script takes equal buckets in a row as one step, of so many times the work and the
messages. It is the shortcut of predictions, and the script that is written out is its reference.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ...program.collectives import Call
from ...program.layers import Block, Blocks
from ...program.operators import Operator, Operators
from ...program.schedule import NOBODY, Groups
from ...program.script import Collective, Compute, Label, Request, SendRecv, Step, Wait
from ...spec import collectives
from ...spec.arrays import Ints
from ...spec.transformer import ITEM_BYTES, TransformerSpec
from .layout import ParallelLayout
from .memory import optimizer_sharers, update_bytes
from .pipeline import Tick, ticks

FORWARD, BACKWARD, TENSOR = "forward", "backward", "tensor parallel"
BUBBLE, DATA, OPTIMIZER = "pipeline bubble", "data parallel", "optimizer"
PHASES = FORWARD, BACKWARD, TENSOR, BUBBLE, DATA, OPTIMIZER
_DATA_STREAM = "replicas"
_NORM_BYTES = 4

Stages = tuple[int, ...]
_Pairs = tuple[tuple[int, int], ...]
"""The stages that send, each with the stage that receives."""
Library = Literal["nccl", "nccl logs", "mpi logs", "rings"]
"""What prices a collective. Between processors it is a ring, as in Gloo, unless logs say more."""


@dataclass(frozen=True)
class Training:
    """All that the script depends on."""

    spec: TransformerSpec
    layout: ParallelLayout
    blocks: Blocks
    grid: Ints
    """The workers, as stages × replicas × slices."""
    bucket_bytes: int
    compute: Callable[[str, Operators, int, Ints, str], Compute]
    """Returns the step for a name, operators, how often they run, the workers and a phase."""
    library: Library
    uses_servers: bool
    server_seconds: float | None
    """The time in which a dedicated server updates its parameters, if there are such servers."""

    @property
    def by_nccl(self) -> bool:
        return self.library in ("nccl", "nccl logs")


class _Slot(NamedTuple):
    """The blocks of one bucket, and the parameters of the buckets that travel meanwhile."""

    gathered: int
    reduced: int
    blocks: tuple[Block, ...]


class _Pass(NamedTuple):
    phase: str
    slots: tuple[_Slot, ...]
    stages: Stages


class _Turn(NamedTuple):
    """The work of a tick, whichever chunks it is for."""

    passes: tuple[_Pass, ...]
    exchanges: tuple[_Pairs, ...]


class ScriptBuilder:
    """Makes the steps. Equal work is the same step each time, so that it is compiled only once."""

    def __init__(self, training: Training, folded: bool) -> None:
        self._training, self._folded = training, folded
        self._layout, self._blocks, self._grid = training.layout, training.blocks, training.grid
        self._weight_bytes = ITEM_BYTES[training.spec.precision]
        self._reduce_bytes = training.spec.reduce_bytes
        self._workers, self._groups = cache(self._find_workers), cache(self._find_groups)
        self._pass, self._slots = cache(self._build_pass), cache(self._find_slots)
        self._exchange = cache(self._build_exchange)

    def iteration(self, folds_ticks: bool = False) -> list[Step]:
        """Return the script. With `folds_ticks`, the ticks that repeat are taken as one too."""
        layout, steps = self._layout, list[Step]()
        listed = ticks(layout.pipeline, layout.interleave, layout.micro_batches)
        turns = map(cache(self._turn_of), listed)
        periods = zip(*[turns] * (2 if layout.interleave == 1 else 1), strict=True)
        for period, equal in itertools.groupby(periods):
            count = len(list(equal))
            if count == 1 or not folds_ticks:
                steps += list(self._steps_of(period, 1, 1)) * count
            elif layout.pipeline == 1 and layout.zero == 2:  # it reduces beside the next forward
                steps += self._steps_of(period[:1], 1, 0)
                steps += self._steps_of(period[::-1], count - 1, 0)
                steps += self._steps_of(period[1:], 1, 0)
            elif layout.interleave > 1 or layout.pipeline == 1:
                steps += self._steps_of(period, count, count)
            else:  # longer passes would lengthen the bubble, so all stages do the rest at once
                steps += [*self._steps_of(period, count - 1, 0), *self._steps_of(period, 1, count)]
        return [*steps, *self._update()]

    def one_micro_batch(self) -> list[Step]:
        """Return each stage's own work on a micro-batch, with no pipeline and no replicas."""
        steps, layout = list[Step](), self._layout
        for first in range(0, len(layout.chunk_layers), layout.pipeline):
            for phase in (FORWARD, BACKWARD):
                chunks = range(first, first + layout.pipeline)
                for each in self._alike(
                    phase, {c: self._slots(phase, c, False, False) for c in chunks}
                ):
                    steps += self._pass(each, 1)
        return steps

    def _find_workers(self, stages: Stages) -> Ints:
        return np.sort(self._grid[list(stages)], axis=None)

    def _find_groups(self, stages: Stages, axis: int) -> Groups:
        """Return the workers of these stages, in groups along an axis of the grid."""
        members = np.moveaxis(self._grid[list(stages)], axis, -1)
        return Groups(members.reshape(-1, members.shape[-1]))

    def _collective(
        self,
        name: collectives.Collective,
        size_bytes: int,
        stages: Stages,
        axis: int,
        **fields: Any,
    ) -> Collective:
        """`size_bytes` is that of the whole buffer, which for an allgather is the output."""
        groups = self._groups(stages, axis)
        count = -(-size_bytes // groups.size) if name == "allgather" else size_bytes
        fields |= {"workers": self._workers(stages), "by_nccl": self._training.by_nccl}
        call = Call(name, count, algorithm="ring" if self._training.library == "rings" else "auto")
        return Collective(Label(name), call, groups=groups, **fields)

    def _turn_of(self, tick: Tick) -> _Turn:
        layout = self._layout
        has_replicas = layout.data > 1 or self._training.uses_servers
        gathers, always_reduces = has_replicas and layout.zero == 3, layout.zero >= 2
        forward = {chunk: self._slots(FORWARD, chunk, gathers, False) for chunk in tick.forward}
        backward = {
            chunk: self._slots(
                BACKWARD,
                chunk,
                gathers,
                has_replicas and (always_reduces or chunk in tick.finished),
            )
            for chunk in tick.backward
        }
        released = {
            chunk: tuple(
                _Slot(0, each.reduced, ()) for each in self._slots(BACKWARD, chunk, False, True)
            )
            for chunk in tick.released
            if has_replicas and not always_reduces
        }
        stages, last = layout.pipeline, len(layout.chunk_layers) - 1
        onward = tuple((c % stages, (c + 1) % stages) for c in tick.forward if c < last)
        back = tuple((c % stages, (c - 1) % stages) for c in tick.backward if c)
        # Without interleaving, a stage makes one pass per tick, and both ways fit one exchange.
        exchanges = [onward + back] if layout.interleave == 1 else [onward, back]
        passes = (
            *self._alike(FORWARD, forward),
            *self._alike(BACKWARD, backward),
            *self._alike(BACKWARD, released),
        )
        return _Turn(passes, tuple(filter(None, exchanges)))

    def _alike(self, phase: str, chunks: dict[int, tuple[_Slot, ...]]) -> list[_Pass]:
        """Return the passes of some chunks. The stages that do the same share one."""
        stages = defaultdict[tuple[_Slot, ...], Stages](tuple)
        for chunk, slots in chunks.items():
            stages[slots] += (chunk % self._layout.pipeline,)
        return [_Pass(phase, slots, each) for slots, each in stages.items()]

    def _steps_of(self, turns: Iterable[_Turn], passes: int, messages: int) -> Iterator[Step]:
        """Yield the steps of turns whose passes and messages each stand for so many."""
        for turn in turns:
            for each in turn.passes:
                yield from self._pass(each, passes)
            for pairs in turn.exchanges if messages else ():
                yield from self._exchange(pairs, messages)

    def _build_exchange(self, pairs: _Pairs, times: int) -> list[Step]:
        """Each slice sends its part of an activation, and the receivers gather what they need."""
        layout, (senders, receivers) = self._layout, np.transpose(pairs)
        to, source = np.full((2, layout.pipeline), NOBODY)
        to[senders], source[receivers] = receivers, senders
        whole_bytes = self._blocks.activation_bytes
        steps: list[Step] = [
            SendRecv(
                Label("activations", "n β"),
                to,
                source,
                np.array([times * -(-whole_bytes // layout.tensor)]),
                groups=self._groups(tuple(range(layout.pipeline)), 0),
                workers=self._workers(tuple(np.unique(pairs).tolist())),
                phase=BUBBLE,
            )
        ]
        if layout.tensor > 1 and not layout.slicing.sequence_parallel:
            stages = tuple(sorted(receivers.tolist()))
            steps.append(
                self._collective("allgather", whole_bytes, stages, 2, times=times, phase=BUBBLE)
            )
        return steps

    def _find_slots(
        self, phase: str, chunk: int, gathers: bool, reduces: bool
    ) -> tuple[_Slot, ...]:
        """A bucket takes whole blocks, until it holds `bucket_bytes` of gradients or more."""
        contents = self._layout.contents(chunk, self._blocks)
        if not (gathers or reduces):
            return (_Slot(0, 0, tuple(contents if phase == FORWARD else contents[::-1])),)
        buckets, sizes = list[tuple[Block, ...]](), list[int]()
        for block in contents if phase == FORWARD else contents[::-1]:
            if not sizes or sizes[-1] * self._reduce_bytes >= max(1, self._training.bucket_bytes):
                buckets.append(())
                sizes.append(0)
            buckets[-1] += (block,)
            sizes[-1] += self._layout.own_parameters(block, self._blocks)
        return tuple(
            _Slot(following * gathers, last * reduces, blocks)
            for following, last, blocks in zip(
                [*sizes, 0, 0], [0, 0, *sizes], [(), *buckets, ()], strict=True
            )
        )

    def _build_pass(self, work: _Pass, repeats: int) -> list[Step]:
        steps: list[Step] = []
        for slot, equal in itertools.groupby(work.slots):
            count = repeats * len(list(equal))
            times, copies = (count, 1) if self._folded else (1, count)
            steps += list(self._slot_steps(work.phase, slot, work.stages, times)) * copies
        return steps

    def _slot_steps(self, phase: str, slot: _Slot, stages: Stages, times: int) -> Iterator[Step]:
        workers = self._workers(stages)
        beside: dict[str, Any] = {"stream": _DATA_STREAM, "overlap": True, "phase": DATA}
        if size_bytes := slot.gathered * self._weight_bytes:
            yield self._collective("allgather", size_bytes, stages, 1, times=times, **beside)
        if (size_bytes := slot.reduced * self._reduce_bytes) and self._training.uses_servers:
            # One long push would stay at each server in turn, and meet other traffic than these.
            yield from [Request("push", np.array([size_bytes]), workers=workers, **beside)] * times
        elif size_bytes:
            name: collectives.Collective = "reduce_scatter" if self._layout.zero else "allreduce"
            yield self._collective(name, size_bytes, stages, 1, times=times, **beside)
        if self._folded:
            counts = {block: times * count for block, count in Counter(slot.blocks).items()}
            yield from self._work(phase, counts, stages)
        else:
            of_block = {each: list(self._work(phase, {each: 1}, stages)) for each in {*slot.blocks}}
            yield from (step for block in slot.blocks for step in of_block[block])
        if slot.gathered:
            yield Wait(workers=workers, stream=_DATA_STREAM, phase=DATA)

    def _work(self, phase: str, counts: dict[Block, int], stages: Stages) -> Iterator[Step]:
        """Yield the computing of so many of each block, and then the collectives of its slices."""
        calls, workers = Counter[collectives.Collective](), self._workers(stages)
        for block, count in counts.items():
            own = block.forward if phase == FORWARD else block.backward
            yield self._training.compute(block.name, own.operators, count, workers, phase)
            calls.update({name: count * each for name, each in Counter(own.collectives).items()})
        if self._folded and self._training.library == "nccl":  # whose rings take the same time
            calls["allgather"] += calls.pop("reduce_scatter", 0)
        size_bytes = self._blocks.activation_bytes
        for name, times in (+calls).items():
            yield self._collective(name, size_bytes, stages, 2, times=times, phase=TENSOR)

    def _update(self) -> Iterator[Step]:
        """Yield what follows the passes. Clipping by the gradient's norm makes all workers meet."""
        layout, training = self._layout, self._training
        everyone, ends = tuple(range(layout.pipeline)), (0, layout.pipeline - 1)
        has_replicas = layout.data > 1 or training.uses_servers
        if has_replicas:
            yield Wait(workers=self._workers(everyone), stream=_DATA_STREAM, phase=DATA)
        if layout.pipeline > 1 and self._blocks.tied_parameters:
            size_bytes = self._blocks.tied_parameters * self._reduce_bytes
            yield self._collective("allreduce", size_bytes, ends, 0, phase=BUBBLE)
        if self._grid.size > 1:
            yield self._all_meet(BUBBLE if ends[1] else DATA if has_replicas else TENSOR)
        alike = defaultdict[int, Stages](tuple)
        for stage in everyone:
            alike[layout.stage_parameters(stage, self._blocks)] += (stage,)
        alike.pop(0, None)
        if training.server_seconds is None:
            shards = optimizer_sharers(layout, training.uses_servers, 0)
            for parameters, stages in alike.items():
                update = Operator("elementwise", update_bytes(training.spec) * parameters / shards)
                operators, workers = Operators((update,), 32), self._workers(stages)
                yield training.compute("optimizer", operators, 1, workers, OPTIMIZER)
            if training.uses_servers and self._grid.size > 1:
                yield self._all_meet(DATA)
        for parameters, stages in alike.items():
            size_bytes, workers = parameters * self._weight_bytes, self._workers(stages)
            if training.uses_servers:
                service = (training.server_seconds or 0.0) / self._grid.size
                yield Request("pull", np.array([size_bytes]), service, workers=workers, phase=DATA)
            elif layout.zero in (1, 2) and has_replicas:
                yield self._collective("allgather", size_bytes, stages, 1, phase=DATA)

    def _all_meet(self, phase: str) -> Collective:
        return Collective(
            Label("gradient norm"),
            Call("allreduce", _NORM_BYTES),
            groups=Groups(self._grid.reshape(1, -1)),
            workers=np.sort(self._grid, axis=None),
            by_nccl=self._training.by_nccl,
            phase=phase,
        )
