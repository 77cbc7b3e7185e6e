"""The program of each process of a `steps` job.

Neighbouring steps become one schedule where they can. If all do, it spans the iterations too.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ...compiled.hashing import uniform
from ...program import operations as op
from ...program import server
from ...program.collectives.algorithms import Moves
from ...program.kernels import BURN
from ...program.operations import Program
from ...program.schedule import Computation, Groups, PerRank, Schedule, Step
from ...spec.arrays import Floats
from ...spec.errors import InputError
from ...spec.seeds import derived_seed
from .actions import Action, Burn, Disk, Entry, Join, Locked, Pairs, Served, Stream, Together
from .resolving import Steps
from .scratch import Scratch, burn

_MAX_STEPS = 2_000_000
_OPERATION_EFFORT = 100
_PHASES: dict[str, op.PhaseName] = {"load": "load", "steps": "train", "evaluate": "evaluate"}


@dataclass(frozen=True)
class _Segment:
    """A schedule, or an action that no schedule can hold. The entry is its first."""

    entry: Entry
    schedule: Schedule | None = None


class Playing:
    """All processes share one. `together` gives the steps of a collective or a shift."""

    def __init__(self, steps: Steps, seed: int, together: Callable[[Together], list[Step]]) -> None:
        self.steps, self.seed, self._together = steps, derived_seed(seed, "step jitter"), together
        self._everyone = Groups(np.arange(steps.workers)[None, :])
        self._steps_of, self._schedule_of = cache(self._steps), cache(self._schedule)
        entries = steps.parts["steps"]
        self._spans = not steps.phases and all(
            isinstance(entry.action, Burn | Together | Pairs)
            and not entry.overlaps
            and entry.every == 1
            for entry in entries
        )
        self.spanning = cache(self._spanning)
        self.segments = {part: list(self._segments(each)) for part, each in steps.parts.items()}

    def _steps(self, action: Action) -> list[Step]:
        if isinstance(action, Burn):
            work = Computation(BURN, PerRank.each(action.seconds), jitter=action.jitter)
            return [Step(self._everyone, None, work)]
        if isinstance(action, Together):
            return self._together(action)
        assert isinstance(action, Pairs)
        involved = np.union1d(action.senders, action.receivers)
        senders, receivers = np.searchsorted(involved, (action.senders, action.receivers))
        moves = Moves(len(involved), 0)
        exchange = moves.pairs(senders, receivers, 0, action.size_bytes, action.add)
        return [Step(Groups(involved[None, :]), exchange)]

    def _schedule(self, actions: tuple[Action, ...]) -> Schedule:
        steps: list[Step] = []
        for action in actions:
            steps += self._steps_of(action)
            if len(steps) > _MAX_STEPS:
                problem = f"these make over {_MAX_STEPS:,} rounds of messages an iteration"
                raise InputError(problem, key=("workload", "steps"))
        return Schedule(tuple(steps), seed=self.seed)

    def _spanning(self, iterations: int) -> Schedule | None:
        actions = tuple(entry.action for entry in self.steps.parts["steps"])
        return replace(self._schedule_of(actions), iterations=iterations) if self._spans else None

    def _segments(self, entries: Sequence[Entry]) -> Iterator[_Segment]:
        """A worker plays one schedule at a time, so compute beside messages is in none.

        Nor is jitter, since a schedule would draw the same each time that it is played.
        """
        keyed, overlapping = [], False
        for number, entry in enumerate(entries):
            action = entry.action
            joins = isinstance(action, Join) and entry.every == 1
            overlapping = entry.overlaps or (overlapping and not joins)
            fits = isinstance(action, Together | Pairs) or (
                isinstance(action, Burn) and not (action.jitter or overlapping)
            )
            keyed.append(((fits, entry.phase, entry.every, entry.overlaps, fits or number), entry))
        for (fits, *_), group in itertools.groupby(keyed, lambda pair: pair[0]):
            alike = [entry for _, entry in group]
            actions = tuple(entry.action for entry in alike)
            yield _Segment(alike[0], self._schedule_of(actions) if fits else None)

    def effort(self) -> float:
        """Of one iteration, in messages of a schedule."""
        if whole := self.spanning(1):
            return whole.messages + self.steps.workers * max(1, len(whole.steps) // 8)
        return sum(
            (segment.schedule.messages if segment.schedule else 0)
            + _OPERATION_EFFORT * self.steps.workers * self._operations(segment.entry.action)
            for segment in self.segments["steps"]
        )

    def _operations(self, action: Action) -> int:
        if isinstance(action, Locked):
            return 6 + sum(map(self._operations, action.body))
        return 4 * len(self.steps.homes) if isinstance(action, Served) else 1

    def program(self, process: int, iterations: int, scratch: Scratch | None) -> Program[Floats]:
        """Gives the seconds that it spent in each named phase."""
        homes = self.steps.homes.tolist() if self.steps.spec.uses_servers else []
        servers = server.Servers(homes, self.steps.workers)
        client = server.Client(servers, process, server.ByteStore(scratch))
        main = self._main(client, iterations, scratch)
        return server.run_with_server(client, main) if homes else main

    def _main(
        self, client: server.Client, iterations: int, scratch: Scratch | None
    ) -> Program[Floats]:
        steps = self.steps
        worker = _Worker(self, client, scratch) if client.rank < steps.workers else None
        for part, phase in _PHASES.items():
            if steps.parts["load" if part == "steps" else part]:
                if part != "load":
                    yield from client.sync()
                yield op.Enter(phase)
                if steps.spec.uses_servers:  # or a request could reach a server in its old phase
                    yield op.Enter(phase)
            if worker:
                yield from worker.train(iterations) if part == "steps" else worker.take(part, 1)
        return worker.phase_seconds if worker else np.zeros(len(steps.phases))


class _Worker:
    def __init__(self, playing: Playing, client: server.Client, scratch: Scratch | None) -> None:
        self._playing, self._number, self._scratch = playing, client.rank, scratch
        self._client = client
        self.phase_seconds = np.zeros(len(playing.steps.phases))
        self._latest: dict[Stream, op.Handle] = {}
        """The last step of each stream that overlaps, which itself waits for the one before."""
        self._draws = 0

    def train(self, iterations: int) -> Program[None]:
        if whole := self._playing.spanning(iterations):
            yield op.Play(whole, self._scratch)
            return
        for iteration in range(1, iterations + 1):
            yield from self.take("steps", iteration)
            yield op.Mark()

    def take(self, part: str, iteration: int) -> Program[None]:
        """What still overlaps at the end is waited for, as part of the last phase."""
        phases = self._playing.steps.phases if part == "steps" else []
        due = (each for each in self._playing.segments[part] if iteration % each.entry.every == 0)
        groups = [(name, list(each)) for name, each in itertools.groupby(due, _phase_of)]
        for number, (name, segments) in enumerate(groups, start=1):
            began = (yield op.Clock()) if phases else 0.0
            for segment in segments:
                yield from self._begin(segment)
            if number == len(groups):
                yield from _after(self._popped(("network", "disk")))
            if phases:
                self.phase_seconds[phases.index(name)] += (yield op.Clock()) - began

    def _popped(self, streams: tuple[Stream, ...]) -> tuple[op.Handle, ...]:
        return tuple(self._latest.pop(stream) for stream in streams if stream in self._latest)

    def _begin(self, segment: _Segment) -> Program[None]:
        entry = segment.entry

        def in_turn(earlier: tuple[op.Handle, ...]) -> Program[None]:
            yield from _after(earlier)
            if segment.schedule:
                yield op.Play(segment.schedule, self._scratch)
            else:
                yield from self._act(entry.action)

        program = in_turn(self._popped(entry.streams))
        if entry.overlaps:
            self._latest[entry.streams[0]] = yield op.Spawn(program, "overlapping step")
        else:
            yield from program

    def _draw(self) -> float:
        self._draws -= 1  # a schedule counts its own draws upwards
        return uniform(self._playing.seed, self._number, self._draws)

    def _act(self, action: Action) -> Program[None]:
        scratch, number = self._scratch, self._number
        match action:
            case Burn(each, jitter):
                seconds = each.item(number % len(each)) * (1 + (jitter and jitter * self._draw()))
                yield op.Compute(BURN, seconds, run=partial(burn, seconds) if scratch else None)
            case Disk(way, sizes) if size := sizes.item(number % len(sizes)):
                move = partial(scratch.transfer, way, size) if scratch else None
                yield op.Transfer(way, size, move)
            case Served(way, sizes, seconds):
                kind = server.PULL if way == "pull" else server.PUSH
                size = sizes.item(number % len(sizes))
                yield from server.request_from_all(self._client, kind, size, seconds)
            case Locked(row_bytes=row_bytes, body=body):
                row = action.row_at(self._draw())
                home = row % len(self._playing.steps.homes)
                yield from self._client.request(server.LOCK, home, row, row_bytes)
                for held in body:
                    yield from self._act(held)
                yield from self._client.request(server.UNLOCK, home, row, row_bytes)


def _phase_of(segment: _Segment) -> str:
    return segment.entry.phase or "other"


def _after(handles: tuple[op.Handle, ...]) -> Program[None]:
    if handles:
        yield op.Wait(handles)
