"""Compiles a script to schedules and operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..spec.arrays import Array, Ints
from . import operations as op
from .collectives.algorithms import Buffer
from .collectives.library import standing_for
from .collectives.selection import collective_steps
from .kernels import Kernel
from .operations import Mark, Play, Program
from .schedule import Computation, Exchange, Groups, PerRank, Schedule
from .schedule import Step as Round
from .script import Action, Callback, Collective, Compute, Script, SendRecv, Transfer, unrolled


class _Actions:
    """The cargo of a script's schedules, whose parts are its actions."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def pack(self, part: Action) -> Array:
        return np.asarray(part(self._state))

    def unpack(self, part: Any, array: Array, kernel: Kernel | None) -> None:
        part(self._state, array)

    def compute(self, part: Action, amount: float) -> None:
        part(self._state)


def _on_device(run: Compute) -> bool:
    """The compiled simulator would price it as one on the processor."""
    return run.kernel.footprint is not None


def _for_all(action: Any) -> Callable[[int], Any]:
    return lambda rank: action


def _compact(values: Array) -> PerRank:
    return PerRank.each(values[:1].copy() if (values == values[0]).all() else values)


def _on_buffer(exchange: Exchange, buffer: Action) -> Exchange:
    def sent(rank: int) -> Action:
        return lambda state: Buffer(buffer(state)).pack(exchange.sent(rank))

    def received(rank: int) -> Callable[[Any, Array], None]:
        part = exchange.received(rank)
        return lambda state, array: Buffer(buffer(state)).unpack(part, array, exchange.unpack)

    return replace(exchange, sent=sent, received=received)


class CompiledScript:
    """A script as schedules, with its moves between them. All workers share one."""

    def __init__(
        self, script: Callable[[], Script], node_of: Ints, real: bool, kept: bool = True
    ) -> None:
        """One that is not `kept` is written anew as it is played, and so takes no memory."""
        self._script, self._node_of, self._real = script, node_of, real
        self._groups: dict[bytes, Groups] = {}
        self._everyone = self._group(np.arange(len(node_of)))
        self._kept = list(self._written()) if kept else []
        self._spanning: dict[int, Schedule] = {}

    def _written(self) -> Iterator[Schedule | Transfer | Callback | Compute]:
        steps: list[Round] = []
        for stage in unrolled(self._script()):
            if isinstance(stage, SendRecv | Collective) or (
                isinstance(stage, Compute) and not _on_device(stage)
            ):
                steps += self._steps(stage)
            elif self._real or not isinstance(stage, Callback):
                yield from [Schedule(tuple(steps))] * bool(steps)
                yield stage
                steps = []
        yield from [Schedule(tuple(steps))] * bool(steps)

    def _group(self, workers: Ints) -> Groups:
        return self._groups.setdefault(workers.tobytes(), Groups(workers[None, :]))

    def _steps(self, stage: Compute | SendRecv | Collective) -> list[Round]:
        if isinstance(stage, Collective):
            steps = collective_steps(stage.call, self._everyone, self._node_of)
            return [
                replace(step, exchange=_on_buffer(step.exchange, stage.buffer))
                for step in steps
                if step.exchange
            ]
        if isinstance(stage, SendRecv):
            ends = map(PerRank.each, (stage.to, stage.source))
            parts = _for_all(stage.pack), _for_all(stage.unpack)
            size = _compact(stage.size_bytes)
            exchange = Exchange(
                next(ends), next(ends), size, *parts, stage.packing, stage.unpacking
            )
            return [Round(self._everyone, standing_for(stage.call, exchange))]
        amount, rows = np.broadcast_arrays(stage.amount, stage.rows)
        if not len(busy := np.flatnonzero(amount + rows)):
            return []
        sizes = _compact(amount[busy]), _compact(rows[busy])
        work = Computation(stage.kernel, *sizes, part=_for_all(stage.action))
        return [Round(self._group(busy), computation=work)]

    def effort(self, segment_effort: float) -> float:
        """In messages of a schedule, where a return to Python is worth `segment_effort`."""
        steps = sum(len(each.steps) for each in self._kept if isinstance(each, Schedule))
        return len(self._node_of) * (steps + segment_effort * (len(self._kept) - 1))

    def once(self, worker: int, state: Any) -> Program[None]:
        """With a state of None there is no data."""
        cargo = None if state is None else _Actions(state)
        for segment in self._kept or self._written():
            if isinstance(segment, Schedule):
                yield Play(segment, cargo)
            elif isinstance(segment, Callback):
                segment.action(state)
            elif isinstance(segment, Compute):
                amount, rows = (
                    each[worker] for each in np.broadcast_arrays(segment.amount, segment.rows)
                )
                if amount or rows:
                    run = None if state is None else partial(segment.action, state)
                    yield op.Compute(segment.kernel, float(amount), float(rows), run)
            elif size := int(segment.size_bytes[worker]):
                run = None if state is None else partial(segment.action, state)
                yield op.Transfer(segment.way, size, run, segment.calls)

    def iterations(self, worker: int, state: Any, count: int) -> Program[None]:
        """Marks the end of each. A script that is one schedule spans them all."""
        whole = self._kept[0] if len(self._kept) == 1 else None
        if state is None and isinstance(whole, Schedule):
            yield Play(self._spanning.setdefault(count, replace(whole, iterations=count)))
            return
        for _ in range(count):
            yield from self.once(worker, state)
            yield Mark()
