"""The closed form of `steps`: each step's terms, and the longest path through them all."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ..program.collectives.catalogue import Phase
from ..program.script import Label, Move
from ..program.work import BUFFER_ADD, BUFFER_COPY, BURN
from ..spec.arrays import Array, Floats
from ..spec.results import Term
from ..workloads.steps.actions import (
    Action,
    Burn,
    Disk,
    Entry,
    Locked,
    Pairs,
    Served,
    Stream,
    Together,
)
from ..workloads.steps.resolving import Steps
from .closed_form import ClosedForm
from .collectives import add_collective
from .hockney import brief_seconds, long_seconds, message_times, spread
from .machine import Machine
from .paths import FOLLOWED_WORKERS, Stage, exchanging, longest_path, working
from .queues import mean_wait_seconds, queueing
from .scripts import script_form

_SAMPLED = 64
_COUNTS = ("compute_seconds", "lock_wait_seconds", "bytes_sent", "bytes_received")


def _add(form: ClosedForm, part: ClosedForm, times: float, phase: str | None = None) -> None:
    for name in _COUNTS:
        getattr(form, name)[:] += times * getattr(part, name)
    for way, sizes in part.moved.items():
        form.moved[way] += times * sizes
    prefix = f"{phase}: " if phase else ""
    form.terms += [replace(t, part=prefix + t.part, seconds=times * t.seconds) for t in part.terms]


class StepForms:
    def __init__(
        self, steps: Steps, machine: Machine, phases: Callable[[Together], Iterable[Phase]]
    ) -> None:
        self._steps, self._machine, self._phases = steps, machine, phases
        self._of = cache(self._action)

    def whole(self) -> tuple[ClosedForm, Floats]:
        """With each process's seconds in each named phase of an iteration."""
        parts = self._steps.parts
        form, phase_seconds = self._listed(parts["steps"], self._steps.spec.iterations)
        form.load = self._listed(parts["load"], 1)[0].as_phase()
        form.evaluate = self._listed(parts["evaluate"], 1)[0].as_phase()
        self._of.cache_clear()  # it refers back to this object, and so would stay in memory
        return form, phase_seconds

    def _listed(self, entries: Sequence[Entry], iterations: int) -> tuple[ClosedForm, Floats]:
        form, path = ClosedForm(self._machine), _Path(self._machine.workers, self._steps.phases)
        for entry, count in Counter(entries).items():
            part, compute = self._of(entry.action), form.compute_seconds.copy()
            _add(form, part, count * (iterations // entry.every) / iterations, entry.phase)
            if entry.overlaps:
                form.compute_seconds = compute
        for entry in entries:
            part, share = self._of(entry.action), (iterations // entry.every) / iterations
            if part.stages is None or share < 1:
                path.add(entry, [working(self._padded(np.array([share * part.seconds])))])
            elif isinstance(entry.action, Locked) and entry.action.rows == 1:
                path.add(entry, [self._one_lock(entry.action, path)])
            else:
                path.add(entry, part.stages)
        form.worker_seconds = path.ends(iterations) / iterations
        slack = form.seconds - form.worker_seconds.max()
        if (waits := path.lock_wait_seconds).any():
            form.lock_wait_seconds += waits
            queued = min(max(0.0, -slack), waits.max())
            form.terms.append(Term("lock", "lock", "first come, first served", queued))
            slack += queued
        if abs(slack) > 1e-9 * form.seconds:
            hidden = any(entry.overlaps for entry in entries)
            part_name = "hidden by overlap" if hidden else "overlap of rounds"
            form.terms.append(Term(part_name, "latency", "longest path − sum", -slack))
        return form, path.phase_seconds

    def _padded(self, values: Array) -> Floats:
        """Servers that are processes of their own take no steps."""
        workers = self._steps.workers
        each = np.broadcast_to(values, workers).astype(float)
        return np.pad(each, (0, self._machine.workers - workers))

    def _action(self, action: Action) -> ClosedForm:
        machine = self._machine
        form = ClosedForm(machine, stages=[] if machine.workers <= FOLLOWED_WORKERS else None)
        match action:
            case Burn(seconds, jitter):
                mean = self._padded(seconds * (1 + jitter / 2))
                seconds = long_seconds(machine, BURN, mean, 0) * self._padded(np.ones(1))
                form.compute_seconds += seconds
                form.follow(working(seconds))
                formula = "t (1 + jitter/2) / speed"
                form.terms.append(Term("compute", "compute", formula, seconds.max()))
            case Together(call):
                add_collective(form, call.collective if call else "shift", self._phases(action))
            case Pairs():
                self._pairs(form, action)
            case Disk():
                self._disk(form, action)
            case Served():
                self._served(form, action)
            case Locked():
                self._locked(form, action)
        return form

    def _disk(self, form: ClosedForm, disk: Disk, alone: bool = False) -> None:
        """The holder of the only lock has the disk to itself."""
        moved = self._padded(disk.size_bytes).astype(np.int64)
        at_once = moved * (np.arange(len(moved)) == moved.argmax()) if alone else moved
        move = Move(Label(disk.way, "bytes / D"), disk.way, at_once, lambda state: None)
        _add(form, script_form([move], self._machine), 1)
        form.moved[disk.way] += moved - at_once
        form.follow(working(form.seconds * (moved > 0)))

    def _pairs(self, form: ClosedForm, pairs: Pairs) -> None:
        machine, sizes = self._machine, pairs.size_bytes
        times = message_times(machine, pairs.senders, pairs.receivers, sizes)
        packing = brief_seconds(machine, BUFFER_COPY, sizes)
        unpacking = brief_seconds(machine, BUFFER_ADD if pairs.add else BUFFER_COPY, sizes)
        seconds = times.seconds + packing + unpacking
        for ends, counted, handling in (
            (pairs.senders, form.bytes_sent, packing),
            (pairs.receivers, form.bytes_received, unpacking),
        ):
            counted[ends] += sizes
            form.compute_seconds[ends] += handling
        within = machine.node_of[pairs.senders] == machine.node_of[pairs.receivers]
        limit = np.where(within, machine.within_node.eager_limit, machine.between_nodes.eager_limit)
        form.follow(exchanging(pairs.senders, pairs.receivers, seconds, sizes <= limit))
        slowest = seconds.argmax()
        form.terms += [
            Term("send", "latency", "α", times.latency[slowest]),
            Term("send", "bandwidth", "n β", times.transfer[slowest]),
            Term("send", "compute", "copying and adding", (packing + unpacking)[slowest]),
        ]

    def _to_servers(self, size_bytes: float) -> tuple[Floats, Floats]:
        """Latency and transfer, for some workers × some of their turns at the servers."""
        homes, workers = self._steps.homes, spread(self._steps.workers, _SAMPLED)[:, None]
        servers = homes[(workers + spread(len(homes), _SAMPLED)) % len(homes)]
        times = message_times(self._machine, workers, servers, size_bytes)
        return times.latency, times.transfer

    def _count(self, form: ClosedForm, sizes: Floats, shares: Array, way: str) -> None:
        """Each worker moves its size, spread over the servers by their shares."""
        homes, own = self._steps.homes, np.zeros(self._machine.workers)
        own[homes] = shares
        at_workers, at_servers = sizes * (1 - own), own * (sizes.sum() - sizes)
        form.bytes_sent += at_workers if way == "push" else at_servers
        form.bytes_received += at_servers if way == "push" else at_workers

    def _served(self, form: ClosedForm, served: Served, alone: bool = False) -> None:
        """In each of S turns, ⌈P/S⌉ workers share a server."""
        machine, servers, way = self._machine, len(self._steps.homes), served.way
        crowd = 1 if alone else math.ceil(self._steps.workers / servers)
        size = served.size_bytes.max() / servers
        latency, transfer = (float(each.max(axis=0).mean()) for each in self._to_servers(size))
        taken_in = BUFFER_ADD if way == "push" else BUFFER_COPY
        handling = sum(float(brief_seconds(machine, k, size)) for k in (BUFFER_COPY, taken_in))
        serving = served.serving_seconds * float(machine.slowdown[self._steps.homes].max())
        requests = 1 + (way == "pull")
        form.terms += [
            Term(way, "latency", "2 S α" if way == "pull" else "S α", requests * servers * latency),
            Term(way, "bandwidth", "⌈P/S⌉ n β", servers * crowd * transfer),
            Term(way, "compute", "⌈P/S⌉ S · serving", servers * crowd * serving),
            Term(way, "compute", "copying and adding", servers * handling),
        ]
        self._count(form, self._padded(served.size_bytes), np.full(servers, 1 / servers), way)
        form.follow(working(self._padded(np.array([form.seconds]))))

    def _locked(self, form: ClosedForm, locked: Locked) -> None:
        for action in locked.body:
            if isinstance(action, Served):
                self._served(held := ClosedForm(self._machine), action, alone=locked.rows == 1)
            elif isinstance(action, Disk) and locked.rows == 1:
                self._disk(held := ClosedForm(self._machine), action, alone=True)
            else:
                held = self._of(action)
            _add(form, held, 1)
        latency, transfer = (float(each.mean()) for each in self._to_servers(locked.row_bytes))
        form.terms += [
            Term("lock", "latency", "2 α", 2 * latency),
            Term("lock", "bandwidth", "2 n β", 2 * transfer),
        ]
        servers, workers = len(self._steps.homes), self._steps.workers
        shares = np.bincount(np.arange(locked.rows) % servers, locked.shares, servers)
        for way in ("pull", "push"):
            self._count(form, self._padded(np.array([locked.row_bytes])), shares, way)
        if locked.rows > 1 or form.stages is None:
            wait = mean_wait_seconds(workers, locked.shares, form.seconds)
            form.terms.append(Term("lock", "lock", "mean value analysis", wait))
            form.lock_wait_seconds[:workers] += wait
        form.follow(working(self._padded(np.array([form.seconds]))))

    def _one_lock(self, locked: Locked, path: _Path) -> Stage:
        hold_seconds, workers = self._of(locked).seconds, self._steps.workers
        return queueing(workers, hold_seconds, path.lock_free_at, path.lock_wait_seconds)


class _Path:
    """Stages on the workers' clocks, and on those of the streams that overlap with them."""

    def __init__(self, processes: int, phases: list[str]) -> None:
        self._phases, self._stages, self._passes = phases, list[Stage](), 0
        self._streams: dict[Stream, Floats] = {}
        self._since, self.lock_wait_seconds = np.zeros((2, processes))
        self._phase, self.phase_seconds = 0, np.zeros((len(phases), processes))
        self.lock_free_at = np.zeros(1)

    def add(self, entry: Entry, stages: Sequence[Stage]) -> None:
        name = entry.phase or "other"
        phase = self._phases.index(name) if name in self._phases else None

        def stage(clocks: Floats) -> None:
            own = clocks.copy() if entry.overlaps else clocks
            self._join(own, entry.streams)
            for inner in stages:
                inner(own)
            if entry.overlaps:
                self._streams[entry.streams[0]] = own
            self._phase = phase or 0
            self._charge(clocks)

        self._stages.append(stage)

    def _join(self, clocks: Floats, streams: Sequence[Stream]) -> None:
        for stream in streams:
            np.maximum(clocks, self._streams.pop(stream, 0.0), out=clocks)

    def _charge(self, clocks: Floats) -> None:
        if self._phases:
            self.phase_seconds[self._phase] += clocks - self._since
            self._since[:] = clocks

    def ends(self, iterations: int) -> Floats:
        """When each process ends. The phases and the waits are then those of one iteration."""

        def end(clocks: Floats) -> None:
            self._join(clocks, ("network", "disk"))
            self._charge(clocks)
            self._passes += 1

        ends = longest_path([*self._stages, end], len(self._since), iterations)
        self.phase_seconds /= self._passes
        self.lock_wait_seconds /= self._passes
        return ends
