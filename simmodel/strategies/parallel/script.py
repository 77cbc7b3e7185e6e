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
from typing import Any, NamedTuple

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
    by_nccl: bool
    uses_servers: bool
    server_seconds: float | None
    """The time in which a dedicated server updates its parameters, if there are such servers."""


class _Slot(NamedTuple):
    """The blocks of one bucket, and the parameters of the buckets that travel meanwhile."""

    gathered: int
    reduced: int
    blocks: tuple[Block, ...]


class ScriptBuilder:
    """Makes the steps. Equal work is the same step each time, so that it is compiled only once."""

    def __init__(self, training: Training, folded: bool) -> None:
        self._training, self._folded = training, folded
        self._layout, self._blocks, self._grid = training.layout, training.blocks, training.grid
        self._weight_bytes = ITEM_BYTES[training.spec.precision]
        self._reduce_bytes = training.spec.reduce_bytes
        self._workers, self._groups = cache(self._find_workers), cache(self._find_groups)
        self._pass, self._slots = cache(self._build_pass), cache(self._find_slots)
        self._tick = cache(self._build_tick)

    def iteration(self) -> list[Step]:
        layout = self._layout
        listed = ticks(layout.pipeline, layout.interleave, layout.micro_batches)
        return [*itertools.chain.from_iterable(map(self._tick, listed)), *self._update()]

    def one_micro_batch(self) -> list[Step]:
        """Return each stage's own work on a micro-batch, with no pipeline and no replicas."""
        steps, layout = list[Step](), self._layout
        for first in range(0, len(layout.chunk_layers), layout.pipeline):
            chunks = range(first, first + layout.pipeline)
            for phase in (FORWARD, BACKWARD):
                steps += self._passes(phase, ((chunk, False, False) for chunk in chunks))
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
        return Collective(Label(name), Call(name, count), groups=groups, **fields)

    def _build_tick(self, tick: Tick) -> list[Step]:
        layout = self._layout
        has_replicas = layout.data > 1 or self._training.uses_servers
        gathers, always_reduces = has_replicas and layout.zero == 3, layout.zero >= 2
        backward = (
            (chunk, gathers, has_replicas and (always_reduces or chunk in tick.finished))
            for chunk in tick.backward
        )
        steps = self._passes(FORWARD, ((chunk, gathers, False) for chunk in tick.forward))
        steps += self._passes(BACKWARD, backward)
        onward = [(c, c + 1) for c in tick.forward if c + 1 < len(layout.chunk_layers)]
        back = [(chunk, chunk - 1) for chunk in tick.backward if chunk]
        # Without interleaving, a stage makes one pass per tick, and both ways fit one exchange.
        for pairs in [onward + back] if layout.interleave == 1 else [onward, back]:
            steps += self._exchange(np.array(pairs) % layout.pipeline) if pairs else []
        return steps

    def _exchange(self, pairs: Ints) -> list[Step]:
        """Each slice sends its part of an activation, and the receivers gather what they need."""
        layout, (senders, receivers) = self._layout, pairs.T
        to, source = np.full((2, layout.pipeline), NOBODY)
        to[senders], source[receivers] = receivers, senders
        whole_bytes = self._blocks.activation_bytes
        steps: list[Step] = [
            SendRecv(
                Label("activations", "n β"),
                to,
                source,
                np.array([-(-whole_bytes // layout.tensor)]),
                groups=self._groups(tuple(range(layout.pipeline)), 0),
                workers=self._workers(tuple(np.unique(pairs).tolist())),
                phase=BUBBLE,
            )
        ]
        if layout.tensor > 1 and not layout.slicing.sequence_parallel:
            stages = tuple(sorted(receivers.tolist()))
            steps.append(self._collective("allgather", whole_bytes, stages, 2, phase=BUBBLE))
        return steps

    def _passes(self, phase: str, chunks: Iterable[tuple[int, bool, bool]]) -> list[Step]:
        """Return the passes of chunks, each with whether it gathers and whether it reduces."""
        alike = defaultdict[tuple[_Slot, ...], list[int]](list)
        for chunk, gathers, reduces in chunks:
            alike[self._slots(phase, chunk, gathers, reduces)].append(chunk % self._layout.pipeline)
        return [
            step for slots, each in alike.items() for step in self._pass(phase, slots, tuple(each))
        ]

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

    def _build_pass(self, phase: str, slots: tuple[_Slot, ...], stages: Stages) -> list[Step]:
        steps: list[Step] = []
        for slot, equal in itertools.groupby(slots):
            count = len(list(equal))
            times, copies = (count, 1) if self._folded else (1, count)
            steps += list(self._slot_steps(phase, slot, stages, times)) * copies
        return steps

    def _slot_steps(self, phase: str, slot: _Slot, stages: Stages, times: int) -> Iterator[Step]:
        workers = self._workers(stages)
        beside: dict[str, Any] = {"stream": _DATA_STREAM, "overlap": True, "phase": DATA}
        if size_bytes := slot.gathered * self._weight_bytes:
            yield self._collective("allgather", size_bytes, stages, 1, times=times, **beside)
        if (size_bytes := slot.reduced * self._reduce_bytes) and self._training.uses_servers:
            yield Request("push", np.array([times * size_bytes]), workers=workers, **beside)
        elif size_bytes:
            name: collectives.Collective = "reduce_scatter" if self._layout.zero else "allreduce"
            yield self._collective(name, size_bytes, stages, 1, times=times, **beside)
        if self._folded:
            yield from self._work(phase, Counter(slot.blocks * times), stages)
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
            calls.update(own.collectives * count)
        size_bytes = self._blocks.activation_bytes
        for name, times in calls.items():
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
