"""One iteration of training, as a script.

The replicas' traffic is on a stream of its own, beside the passes that `turns.py` lays out.

A *folded* script takes equal buckets in a row as one step, of so many times the work and the
messages. It is the shortcut of predictions, and the script that is written out is its reference.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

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
from .memory import update_bytes
from .phases import BUBBLE, DATA, FORWARD, OPTIMIZER, TENSOR
from .turns import Pairs, Slot, StagePass, Stages, Turn, Turns

_DATA_STREAM = "replicas"
_NORM_BYTES = 4
_STAGES, _REPLICAS, _SLICES = range(3)
"""The axes of the grid of workers."""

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
    compute: Callable[[str, Operators, int, Ints, str], Compute]
    """Returns the step for a name, operators, how often they run, the workers and a phase."""
    library: Library
    server_seconds: float
    """The time in which a dedicated server updates its parameters."""

    @property
    def by_nccl(self) -> bool:
        return self.library in ("nccl", "nccl logs")


class ScriptBuilder:
    """Makes the steps. Equal work is the same step each time, so that it is compiled only once."""

    def __init__(self, training: Training, folded: bool) -> None:
        self._training, self._folded = training, folded
        self._layout, self._blocks, self._grid = training.layout, training.blocks, training.grid
        self._weight_bytes = ITEM_BYTES[training.spec.precision]
        self._reduce_bytes = training.spec.reduce_bytes
        self._workers, self._groups = cache(self._find_workers), cache(self._find_groups)
        self._pass, self._exchange = cache(self._build_pass), cache(self._build_exchange)
        self._turns = Turns(training.layout, training.blocks)

    def iteration(self, folds_ticks: bool = False) -> list[Step]:
        """Return the script. With `folds_ticks`, the ticks that repeat are taken as one too."""
        layout, steps = self._layout, list[Step]()
        turns = self._turns.of_iteration()
        periods = zip(*[turns] * (2 if layout.interleave == 1 else 1), strict=True)
        for period, equal in itertools.groupby(periods):
            count = len(list(equal))
            if count == 1 or not folds_ticks:
                steps += list(self._steps_of(period, 1, 1)) * count
            elif layout.interleave > 1 or layout.pipeline == 1:
                steps += self._steps_of(period, count, count)
            else:  # longer passes would lengthen the bubble, so all stages do the rest at once
                steps += [*self._steps_of(period, count - 1, 0), *self._steps_of(period, 1, count)]
        return [*steps, *self._update()]

    def one_micro_batch(self) -> list[Step]:
        """Return each stage's own work on a micro-batch, with no pipeline and no replicas."""
        return list(self._steps_of(self._turns.of_one_micro_batch(), 1, 0))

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

    def _steps_of(self, turns: Iterable[Turn], passes: int, messages: int) -> Iterator[Step]:
        """Yield the steps of turns whose passes and messages each stand for so many."""
        for turn in turns:
            for each in turn.passes:
                yield from self._pass(each, passes)
            for pairs in turn.exchanges if messages else ():
                yield from self._exchange(pairs, messages)

    def _build_exchange(self, pairs: Pairs, times: int) -> list[Step]:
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
                groups=self._groups(tuple(range(layout.pipeline)), _STAGES),
                workers=self._workers(tuple(np.unique(pairs).tolist())),
                phase=BUBBLE,
            )
        ]
        if layout.tensor > 1 and not layout.slicing.sequence_parallel:
            stages = tuple(sorted(receivers.tolist()))
            steps.append(
                self._collective(
                    "allgather", whole_bytes, stages, _SLICES, times=times, phase=BUBBLE
                )
            )
        return steps

    def _build_pass(self, work: StagePass, repeats: int) -> list[Step]:
        steps: list[Step] = []
        for slot, equal in itertools.groupby(work.slots):
            count = repeats * len(list(equal))
            times, copies = (count, 1) if self._folded else (1, count)
            steps += list(self._slot_steps(work.phase, slot, work.stages, times)) * copies
        return steps

    def _slot_steps(self, phase: str, slot: Slot, stages: Stages, times: int) -> Iterator[Step]:
        workers = self._workers(stages)
        beside: dict[str, Any] = {"stream": _DATA_STREAM, "overlap": True, "phase": DATA}
        if size_bytes := slot.gathered * self._weight_bytes:
            yield self._collective(
                "allgather", size_bytes, stages, _REPLICAS, times=times, **beside
            )
        if (size_bytes := slot.reduced * self._reduce_bytes) and self._layout.uses_servers:
            # One long push would stay at each server in turn, and meet other traffic than these.
            yield from [Request("push", np.array([size_bytes]), workers=workers, **beside)] * times
        elif size_bytes:
            name: collectives.Collective = "reduce_scatter" if self._layout.zero else "allreduce"
            yield self._collective(name, size_bytes, stages, _REPLICAS, times=times, **beside)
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
            yield self._collective(name, size_bytes, stages, _SLICES, times=times, phase=TENSOR)

    def _update(self) -> Iterator[Step]:
        """Yield what follows the passes. Clipping by the gradient's norm makes all workers meet."""
        layout, training = self._layout, self._training
        everyone, ends = tuple(range(layout.pipeline)), (0, layout.pipeline - 1)
        if layout.synchronizes:
            yield Wait(workers=self._workers(everyone), stream=_DATA_STREAM, phase=DATA)
        if layout.pipeline > 1 and self._blocks.tied_parameters:
            size_bytes = self._blocks.tied_parameters * self._reduce_bytes
            yield self._collective("allreduce", size_bytes, ends, _STAGES, phase=BUBBLE)
        if self._grid.size > 1:
            yield self._all_meet(BUBBLE if ends[1] else DATA if layout.synchronizes else TENSOR)
        alike = defaultdict[int, Stages](tuple)
        for stage in everyone:
            alike[layout.stage_parameters(stage, self._blocks)] += (stage,)
        alike.pop(0, None)
        if not layout.servers:
            shards = layout.optimizer_sharers
            for parameters, stages in alike.items():
                update = Operator("elementwise", update_bytes(training.spec) * parameters / shards)
                operators, workers = Operators((update,), 32), self._workers(stages)
                yield training.compute("optimizer", operators, 1, workers, OPTIMIZER)
            if layout.uses_servers and self._grid.size > 1:
                yield self._all_meet(DATA)
        for parameters, stages in alike.items():
            size_bytes, workers = parameters * self._weight_bytes, self._workers(stages)
            if layout.uses_servers:
                service = training.server_seconds / self._grid.size
                yield Request("pull", np.array([size_bytes]), service, workers=workers, phase=DATA)
            elif layout.zero in (1, 2) and layout.synchronizes:
                yield self._collective("allgather", size_bytes, stages, _REPLICAS, phase=DATA)

    def _all_meet(self, phase: str) -> Collective:
        return Collective(
            Label("gradient norm"),
            Call("allreduce", _NORM_BYTES),
            groups=Groups(self._grid.reshape(1, -1)),
            workers=np.sort(self._grid, axis=None),
            by_nccl=self._training.by_nccl,
            phase=phase,
        )
