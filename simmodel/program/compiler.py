"""Compiles a script to schedules and operations, and runs it as a worker's program.

Neighbouring steps become one schedule where they can, because the simulator plays a schedule in
compiled code. If all steps do, that schedule covers the iterations too.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..compiled.hashing import uniform
from ..spec.arrays import Array, Ints
from ..spec.errors import InputError, Key
from . import operations as op
from .collectives import FlatBuffer, collective_steps
from .kernels import Kernel
from .operations import Program
from .requests import Requests
from .schedule import (
    Computation,
    Exchange,
    Groups,
    PerRank,
    Round,
    Schedule,
)
from .script import (
    DISK,
    NETWORK,
    OTHER_PHASE,
    Action,
    Callback,
    Collective,
    Compute,
    Lock,
    Script,
    SendRecv,
    Step,
    Transfer,
    Wait,
    unrolled,
)
from .shared_vectors import SharedVectors


@dataclass(frozen=True)
class Segment:
    """A schedule of neighbouring steps, of which `step` is the first, or else that step alone."""

    step: Step
    workers: Groups
    schedule: Schedule | None = None

    @cached_property
    def play(self) -> op.Play:
        """The operation that plays the schedule without data, which all workers share."""
        assert self.schedule
        return op.Play(self.schedule)


@dataclass(eq=False)
class CompiledScript:
    """A script as segments. All workers of a process share one."""

    script: Callable[[], Script]
    node_of: Ints
    real: bool
    kept: bool = True
    """If False, each worker compiles the script anew as it goes, which takes no memory."""
    seed: int = 0
    native: bool = False
    """Whether collectives with `algorithm: native` are left to the MPI library."""
    max_rounds: float = math.inf
    key: Key = ()
    """The key that an error about too many rounds points to."""
    requests: Mapping[Step, Requests] = field(default_factory=dict)
    """What each step that pulls, pushes, locks or releases asks of the servers."""

    def __post_init__(self) -> None:
        self._groups: dict[bytes, Groups] = {}
        self.everyone = Groups(np.arange(len(self.node_of))[None, :])
        self._streams = {"": 0, NETWORK: 0}
        """The number of each stream, as schedules know it."""
        # A step that occurs many times is compiled once, and so is a sequence of steps.
        self._rounds: WeakKeyDictionary[Step, list[Round]] = WeakKeyDictionary()
        self._schedules: dict[tuple[tuple[Round, ...], int], Schedule] = {}
        self._vectors = SharedVectors()
        self._repeated: dict[int, Schedule] = {}
        self._segments = list(self._compile()) if self.kept else None
        self.has_phases = any(segment.step.phase for segment in self._segments or ())

    def segments(self) -> Iterable[Segment]:
        return self._compile() if self._segments is None else self._segments

    def once(self, worker: int, state: Any) -> Program[None]:
        """Return a worker's program for one pass. Without real data, `state` is None."""
        return Interpreter(worker, state).once(self)

    def iterations(self, worker: int, state: Any, count: int) -> Program[None]:
        """Return a worker's program for `count` passes, each of which it marks as an iteration."""
        return Interpreter(worker, state).iterations(self, count)

    def as_one_schedule(self, iterations: int) -> Schedule | None:
        """Return a schedule of all the iterations, if one can hold every step."""
        if self._all_rounds is not None and iterations not in self._repeated:
            self._repeated[iterations] = Schedule(self._all_rounds, iterations, self.seed)
        return self._repeated.get(iterations)

    def effort(self, segment_effort: float) -> float:
        """Return the cost of simulating one pass, in messages of a schedule."""
        segments = self._segments or []
        rounds = sum(len(each.schedule.steps) for each in segments if each.schedule)
        return len(self.node_of) * (rounds + segment_effort * (len(segments) - 1))

    @cached_property
    def _all_rounds(self) -> tuple[Round, ...] | None:
        if self._segments is None or self.has_phases:
            return None
        for segment in self._segments:
            step = segment.step
            if step.overlap or step.every > 1 or self._streams.get(step.stream):
                return None
            if not (segment.schedule or isinstance(step, Compute)):
                return None
        return self._joined(
            each.schedule.steps if each.schedule else self.rounds_of(each.step)
            for each in self._segments
        )

    def _compile(self) -> Iterator[Segment]:
        for key, batch in itertools.groupby(self._with_keys(), lambda pair: pair[0]):
            steps = (step for _, step in batch)
            if key is None:
                yield from (Segment(step, self._group(step.workers)) for step in steps)
                continue
            stream, busy, overlap, phase, _ = key
            segment = self._merged(steps, stream)
            # A schedule with no rounds still matters if it waits for its stream, or is timed.
            if (segment.schedule and segment.schedule.steps) or busy or overlap or phase:
                yield segment

    def _with_keys(self) -> Iterator[tuple[tuple[Any, ...] | None, Step]]:
        """Yield each step with what its neighbours in a schedule must share, or with None.

        A worker plays one schedule per stream at a time, and kernels go into those of the network
        stream. So a kernel stays out while that stream may be busy. A kernel with jitter stays out
        too, because a schedule draws the same numbers each time that it is played.
        """
        busy = False
        for step in _with_locks_opened(unrolled(self.script())):
            if isinstance(step, Callback) and not self.real:
                continue
            if step.overlap and step.stream == NETWORK:
                busy = True
            elif isinstance(step, Wait) and step.workers is None and step.every == 1:
                busy = busy and not step.waits_for(NETWORK)
            communicates = isinstance(step, SendRecv | Collective) or step in self.requests
            if communicates or (isinstance(step, Compute) and not (busy or step.jitter)):
                stream = self._streams.setdefault(step.stream, len(self._streams) - 1)
                yield (stream, busy, step.overlap, step.phase, step.every), step
            else:
                yield None, step

    def _merged(self, steps: Iterator[Step], stream: int) -> Segment:
        first, groups = next(steps), set[Groups]()

        def add(step: Step) -> list[Round]:
            groups.add(self._group(step.workers))
            return self.rounds_of(step)

        rounds = self._joined(map(add, itertools.chain([first], steps)))
        schedule = Schedule(rounds, seed=self.seed, stream=stream)
        if self.kept:
            schedule = self._schedules.setdefault((rounds, stream), schedule)
        if self.everyone in groups:
            return Segment(first, self.everyone, schedule)
        workers = np.unique(np.concatenate([each.members[0] for each in groups]))
        return Segment(first, self._group(workers), schedule)

    def _joined(self, parts: Iterable[Iterable[Round]]) -> tuple[Round, ...]:
        rounds: list[Round] = []
        for part in parts:
            rounds += part
            if len(rounds) > self.max_rounds:
                problem = f"these make over {self.max_rounds:,} rounds of messages per iteration"
                raise InputError(problem, key=self.key)
        return tuple(rounds)

    def _group(self, workers: Ints | None) -> Groups:
        if workers is None or len(workers) == len(self.node_of):
            return self.everyone
        return self._groups.setdefault(workers.tobytes(), Groups(workers[None, :]))

    def rounds_of(self, step: Step) -> list[Round]:
        """Return the rounds of a step that a schedule can hold."""
        if (rounds := self._rounds.get(step)) is None:
            if isinstance(step, SendRecv):
                rounds = self._send_recv(step)
            elif isinstance(step, Compute):
                rounds = self._compute(step)
            elif step in self.requests:
                rounds = [Round(self._group(step.workers), requests=self.requests[step])]
            else:
                assert isinstance(step, Collective)
                rounds = self._collective(step)
            self._rounds[step] = rounds
        return rounds

    def _per_rank(self, values: Array) -> PerRank:
        return self._vectors.per_rank(values) if self.kept else PerRank.each(values)

    def _for_all(self, action: Any) -> Callable[[int], Any]:
        """Without real data an action is dropped, and with it the arrays that it refers to."""
        needed = action if self.real else None
        return lambda rank: needed

    def _compute(self, step: Compute) -> list[Round]:
        workers, amount, rows = step.workers, step.amount, np.atleast_1d(step.rows)
        if workers is None and not (work_of := amount + rows).all():
            if not len(workers := np.flatnonzero(work_of)):
                return []
            amount, rows = amount[workers % len(amount)], rows[workers % len(rows)]
        part = self._for_all(step.action)
        work = Computation(
            step.kernel, self._per_rank(amount), self._per_rank(rows), step.jitter, part
        )
        return [Round(self._group(workers), computation=work)]

    def _send_recv(self, step: SendRecv) -> list[Round]:
        if step.groups and step.groups.size == 1:
            return []
        to, source = self._per_rank(step.to), self._per_rank(step.source)
        size, parts = (
            self._per_rank(step.size_bytes),
            (self._for_all(step.pack), self._for_all(step.unpack)),
        )
        if step.pack is None:
            parts = lambda own: slice(size.at(own)), lambda own: slice(size.at(source.at(own)))
        exchange = Exchange(to, source, size, *parts, step.packing, step.unpacking)
        if step.pack is None and self.real:
            exchange = _on_buffer(exchange, None)
        return [Round(step.groups or self.everyone, exchange, call=step.call)]

    def _collective(self, step: Collective) -> list[Round]:
        call, groups = step.call, step.groups or self.everyone
        if (self.native and call.algorithm == "native") or step.by_nccl:
            share, count = (step.times, 1) if step.by_nccl else (1, step.times)
            whole = replace(call.for_library(groups), share=share)
            return [Round(groups, call=whole)] * count if groups.size > 1 else []
        return step.times * [
            replace(each, exchange=_on_buffer(each.exchange, step.buffer))
            if self.real and each.exchange
            else each
            for each in collective_steps(call, groups, self.node_of)
        ]


def _with_locks_opened(steps: Iterable[Step]) -> Iterator[Step]:
    """Follow each lock with its body and its release. It is not held during a wait for the disk."""
    for step in steps:
        if not isinstance(step, Lock):
            yield step
            continue
        if step.waits_for(DISK):
            yield Wait(workers=step.workers, stream=DISK, phase=step.phase, every=step.every)
        yield from (step, *step.body, step.release)


def _on_buffer(exchange: Exchange, array_of: Action | None) -> Exchange:
    """Turn the slices that an exchange moves into actions on an array, or on the `Scratch`."""

    def buffer(state: Any) -> Any:
        return FlatBuffer(array_of(state)) if array_of else state

    def sent(rank: int) -> Action:
        return lambda state: buffer(state).pack(exchange.sent(rank))

    def received(rank: int) -> Callable[[Any, Array], None]:
        part = exchange.received(rank)
        return lambda state, array: buffer(state).unpack(part, array, exchange.unpack)

    return replace(exchange, sent=sent, received=received)


class _Actions:
    """The `Buffers` of a script's schedules, whose parts are actions on a worker's state."""

    def __init__(self, state: Any) -> None:
        self._state = state

    def pack(self, part: Action) -> Array:
        return np.asarray(part(self._state))

    def unpack(self, part: Any, array: Array, kernel: Kernel | None) -> None:
        part(self._state, array)

    def compute(self, part: Action | None, amount: float) -> None:
        if part:
            part(self._state)
        else:
            self._state.compute(None, amount)


class Interpreter:
    """Takes one worker through compiled scripts. Only requests and locks need the `client`."""

    def __init__(self, worker: int, state: Any, client: op.Requester | None = None) -> None:
        self._worker, self._state, self._client = worker, state, client
        self._buffers = None if state is None else _Actions(state)
        self._draws = 0
        self._last_on: dict[str, op.Handle] = {}
        """Each stream's last overlapping segment, which itself waits for the one before."""
        self.phase_seconds = defaultdict[str, float](float)

    def iterations(self, script: CompiledScript, count: int) -> Program[None]:
        if whole := script.as_one_schedule(count):
            yield op.Play(whole, self._buffers, client=self._client)
            return
        for iteration in range(1, count + 1):
            yield from self.once(script, iteration)
            yield op.Mark()

    def once(self, script: CompiledScript, iteration: int = 1) -> Program[None]:
        """Steps that still overlap at the end are waited for, as part of the last phase."""
        phase, since, last_on = "", 0.0, self._last_on
        for segment in script.segments():
            step = segment.step
            if iteration % step.every:
                continue
            if script.has_phases and phase != (step.phase or OTHER_PHASE):
                since = yield from self._end_phase(phase, since)
                phase = step.phase or OTHER_PHASE
            index = self._worker
            if segment.workers is not script.everyone:
                if (position := segment.workers.find(index)) is None:
                    continue
                index = position[1]
            earlier: tuple[op.Handle, ...] = ()
            if last_on:
                earlier = tuple(map(last_on.pop, list(filter(step.waits_for, last_on))))
            if step.overlap:
                program = self._after(earlier, segment, index, script.seed)
                last_on[step.stream] = yield op.Spawn(program, "overlapping step")
            elif earlier:
                yield from self._after(earlier, segment, index, script.seed)
            elif operation := self._operation(segment, index, script.seed):
                yield operation
        if last_on:
            yield op.Wait(tuple(map(last_on.pop, list(last_on))))
        if phase:
            yield from self._end_phase(phase, since)

    def _end_phase(self, phase: str, since: float) -> Program[float]:
        now: float = yield op.Clock()
        if phase:
            self.phase_seconds[phase] += now - since
        return now

    def _draw(self, seed: int) -> float:
        self._draws -= 1  # a schedule counts its own draws upwards
        return uniform(seed, self._worker, self._draws)

    def _operation(self, segment: Segment, index: int, seed: int) -> op.Operation | None:
        """Return a segment's single operation, if any. The worker is at `index` in its arrays."""
        step, buffers = segment.step, self._buffers
        if segment.schedule and (buffers or self._client):
            return op.Play(segment.schedule, buffers, client=self._client)
        if segment.schedule:
            return segment.play
        if isinstance(step, Transfer) and (size := int(_at(step.size_bytes, index))):
            move = None
            if buffers:
                move = partial(step.action or methodcaller("transfer", step.way, size), self._state)
            return op.Transfer(step.way, size, move, step.calls, step.is_input)
        if isinstance(step, Compute):
            amount, rows = float(_at(step.amount, index)), float(_at(step.rows, index))
            if amount or rows or step.workers is not None:
                stretch = 1 + step.jitter * self._draw(seed) if step.jitter else 1.0
                run = partial(buffers.compute, step.action, amount * stretch) if buffers else None
                return op.Compute(step.kernel, amount * stretch, rows, run, stretch=stretch)
        elif isinstance(step, Callback):
            step.action(self._state)
        return None

    def _after(
        self, earlier: tuple[op.Handle, ...], segment: Segment, index: int, seed: int
    ) -> Program[None]:
        """Take any segment, once the earlier ones of its streams have ended."""
        if earlier:
            yield op.Wait(earlier)
        if operation := self._operation(segment, index, seed):
            yield operation


def _at(values: Array | float, index: int) -> Any:
    return values.item(index % values.size) if isinstance(values, np.ndarray) else values
