"""The closed form of `steps`: each step's terms, and the longest path through them all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from ..program.collectives.selection import Phase
from ..program.kernels import BUFFER_ADD, BUFFER_COPY, BURN
from ..program.script import Label, Transfer
from ..spec.arrays import Array, Floats
from ..spec.results import Term
from ..workloads.steps.actions import Action, Burn, Disk, Entry, Locked, Pairs, Served, Together
from ..workloads.steps.resolving import Steps
from .closed_form import ClosedForm
from .collectives import add_collective
from .hockney import brief_seconds, crowding, long_seconds
from .machine import Machine
from .paths import Stage, in_step, longest_path, passing
from .queueing import ChanceMessages, Requests, lock_delays, queueing, turns
from .rounds import SHARING, Routes, add_round
from .scripts import add_move
from .step_paths import StepPath

_FOLLOWED_STAGES = 2000


class StepForms:
    def __init__(
        self, steps: Steps, machine: Machine, phases: Callable[[Together], Iterable[Phase]]
    ) -> None:
        self._steps, self._machine, self._phases = steps, machine, phases
        self._of, self._as_one = cache(self._action), cache(self._in_one_stage)

    def whole(self) -> tuple[ClosedForm, Floats]:
        """With each process's seconds in each named phase of an iteration."""
        parts = self._steps.parts
        form, phase_seconds = self._listed(parts["steps"], self._steps.spec.iterations)
        form.load = self._listed(parts["load"], 1)[0].as_phase()
        form.evaluate = self._listed(parts["evaluate"], 1)[0].as_phase()
        for cached in (self._of, self._as_one):
            cached.cache_clear()  # it refers back to this object, and so would stay in memory
        return form, phase_seconds

    def _listed(self, entries: Sequence[Entry], iterations: int) -> tuple[ClosedForm, Floats]:
        form, path = ClosedForm(self._machine), StepPath(self._machine, self._steps.phases)
        for entry, count in Counter(entries).items():
            part, compute = self._of(entry.action), form.compute_seconds.copy()
            form.add(part, count * (iterations // entry.every) / iterations, entry.phase)
            if entry.overlaps:
                form.compute_seconds = compute
        too_many = sum(len(self._of(entry.action).stages) for entry in entries) > _FOLLOWED_STAGES
        for entry in entries:
            part, share = self._of(entry.action), (iterations // entry.every) / iterations
            if not part.follows or share < 1:
                path.add(entry, [passing(self._padded(np.array([share * part.seconds])))])
            elif too_many and len(part.stages) > 1:
                path.add(entry, [self._as_one(entry.action)])
            else:
                path.add(entry, part.stages)
        form.worker_seconds = path.ends(iterations) / iterations
        slack = form.seconds - form.worker_seconds.max()
        if (waits := path.lock_wait_seconds).any():
            form.lock_wait_seconds += waits
            queued = min(max(0.0, -slack), waits.max())
            form.terms.append(Term("lock", "lock", "first come, first served", queued))
        hidden = any(entry.overlaps for entry in entries)
        part_name = "hidden by overlap" if hidden else "overlap of rounds"
        kind = max(form.terms, key=lambda term: term.seconds).kind if form.terms else "latency"
        difference = Term(part_name if slack > 0 else "waits", kind, "longest path − sum", 0)
        form.adjust_to(float(form.worker_seconds.max()), difference)
        form.respect_busiest_link()
        return form, path.phase_seconds

    def _in_one_stage(self, action: Action) -> Stage:
        seconds = longest_path(self._machine, self._of(action).stages, 1).max()
        return in_step(np.arange(self._steps.workers)[None, :], float(seconds))

    def _padded(self, values: Array) -> Floats:
        """Servers that are processes of their own take no steps."""
        workers = self._steps.workers
        each = np.broadcast_to(values, workers).astype(float)
        return np.pad(each, (0, self._machine.workers - workers))

    def _action(self, action: Action) -> ClosedForm:
        machine = self._machine
        form = ClosedForm(machine)
        match action:
            case Burn(seconds, jitter):
                mean = self._padded(seconds * (1 + jitter / 2))
                seconds = long_seconds(machine, BURN, mean, 0) * self._padded(np.ones(1))
                form.follow(form.work(seconds, True, [jitter, machine.jitter]))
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
        move = Transfer(Label(disk.way, "bytes / D"), disk.way, at_once, lambda state: None)
        add_move(form, move)
        form.moved[disk.way] += moved - at_once

    def _pairs(self, form: ClosedForm, pairs: Pairs) -> None:
        machine, sizes = self._machine, pairs.size_bytes + np.zeros(len(pairs.senders))
        form.bytes_sent[pairs.senders] += sizes
        form.bytes_received[pairs.receivers] += sizes
        unpack = BUFFER_ADD if pairs.add else BUFFER_COPY
        handling = (
            brief_seconds(machine, pairs.senders, BUFFER_COPY, sizes),
            brief_seconds(machine, pairs.receivers, unpack, sizes),
        )
        seconds = add_round(form, Routes(machine, pairs.senders, pairs.receivers), sizes, handling)
        form.terms += seconds.terms("send", "α", "n β", "copying and adding")

    def _count(self, form: ClosedForm, sizes: Floats, shares: Array, way: str) -> None:
        """Each worker moves its size, spread over the servers by their shares."""
        homes, own = self._steps.homes, np.zeros(self._machine.workers)
        own[homes] = shares
        at_workers, at_servers = sizes * (1 - own), own * (sizes.sum() - sizes)
        form.bytes_sent += at_workers if way == "push" else at_servers
        form.bytes_received += at_servers if way == "push" else at_workers

    def _served(self, form: ClosedForm, served: Served, alone: bool = False) -> None:
        """The holder of the only lock has the servers to itself."""
        machine, homes, way = self._machine, self._steps.homes, served.way
        sizes, requests = self._padded(served.size_bytes), Requests(form)
        serving = served.serving_seconds * (1 + machine.jitter / 2)
        for turn in turns(self._steps.workers, homes):
            part = sizes[turn.clients] / len(homes)
            kernel = BUFFER_ADD if way == "push" else BUFFER_COPY
            at_client = brief_seconds(machine, turn.clients, BUFFER_COPY, part) * (part > 0)
            at_server = brief_seconds(machine, turn.servers, kernel, part) * (part > 0)
            at_server += serving * machine.slowdown[turn.servers]
            if way == "push":
                requests.push(turn, part, at_client, at_server)
            else:
                requests.fetch(turn, part, at_server, at_client)
        slowest = (requests.latency + requests.transfer + requests.handling).argmax()
        form.terms += [
            Term(way, "latency", "2 S α" if way == "pull" else "S α", requests.latency[slowest]),
            Term(way, "bandwidth", "n β", requests.transfer[slowest]),
            Term(way, "compute", "S · serving, copying and adding", requests.handling[slowest]),
        ]
        if not alone:
            form.terms += [
                Term(way, "bandwidth", SHARING, requests.at_links),
                Term(way, "compute", "the others' requests at a server", requests.at_servers),
            ]
        self._count(form, sizes, np.full(len(homes), 1 / len(homes)), way)

    def _holds(self, form: ClosedForm, locked: Locked) -> Floats:
        """Adds the steps that are taken under a lock. Gives each worker's seconds in them."""
        machine, workers = self._machine, self._steps.workers
        seconds = np.zeros(workers)
        for action in locked.body:
            if isinstance(action, Served):
                self._served(held := ClosedForm(self._machine), action, alone=locked.rows == 1)
            elif isinstance(action, Disk) and locked.rows == 1:
                self._disk(held := ClosedForm(self._machine), action, alone=True)
            else:
                held = self._of(action)
            form.add(held, 1)
            if isinstance(action, Burn):
                holders = np.minimum(min(locked.rows, workers), machine.neighbours)
                sharing = np.maximum(1, holders / machine.cores) / crowding(machine)
                seconds += (held.compute_seconds * sharing)[:workers]
            else:
                seconds += held.seconds
        return seconds

    def _pause_seconds(self) -> float:
        """For each hold, the time in other steps, unless these bring the workers back in step."""
        actions = [entry.action for entry in self._steps.parts["steps"]]
        others = [each for each in actions if not isinstance(each, Locked)]
        if self._steps.spec.iterations == 1 or any(isinstance(each, Together) for each in others):
            return 0.0
        return sum(self._of(each).seconds for each in others) / max(len(actions) - len(others), 1)

    def _locked(self, form: ClosedForm, locked: Locked) -> None:
        servers, workers, holds = self._steps.homes, self._steps.workers, self._holds(form, locked)
        shares = np.bincount(np.arange(locked.rows) % len(servers), locked.shares, len(servers))
        messages, (latency, transfer) = ChanceMessages(form), np.zeros((2, workers))
        for turn in turns(workers, servers):
            counts = turn.count * shares[turn.homes]
            for ends in ((turn.servers, turn.clients), (turn.clients, turn.servers)):
                times = messages.add(*ends, locked.row_bytes, counts)
                latency += counts * times.latency
                transfer += counts * times.transfer
        for way in ("pull", "push"):
            self._count(form, self._padded(np.array([locked.row_bytes])), shares, way)
        holds += latency + transfer
        form.terms += [
            Term("lock", "latency", "2 α", latency[holds.argmax()]),
            Term("lock", "bandwidth", "2 n β", transfer[holds.argmax()]),
        ]
        if locked.rows == 1 and form.follows:
            form.follow(queueing(holds))
            return
        sharing, waiting = lock_delays(
            messages, locked.shares, holds, float(transfer.mean()), self._pause_seconds()
        )
        form.terms += [
            Term("lock", "bandwidth", "the other messages on its links", sharing),
            Term("lock", "lock", "mean value analysis", waiting),
        ]
        form.lock_wait_seconds[:workers] += waiting
        form.follow(passing(self._padded(holds + sharing + waiting)))
