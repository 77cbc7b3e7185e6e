"""The estimate of a script: the sum of its steps' terms, corrected by the longest path."""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..program.kernels import BUFFER_ADD, BUFFER_COPY
from ..program.schedule import NOBODY, Groups
from ..program.script import (
    DISK,
    NETWORK,
    OTHER_PHASE,
    Callback,
    Collective,
    Compute,
    Lock,
    Repeat,
    Request,
    Script,
    SendRecv,
    Step,
    Transfer,
    phase_names,
)
from ..program.server import Servers
from ..spec.arrays import Array, Floats, Ints
from ..spec.results import Term
from .closed_form import MAX_FOLLOWED_WORKERS, ClosedForm
from .collectives import add_collective
from .machine import Machine
from .paths import (
    Clocks,
    Stage,
    barrier_stage,
    delay_stage,
    extrapolated,
    longest_path,
    message_stage,
    transfer_stage,
)
from .planned import add_plans
from .primitives import brief_seconds, copy_seconds, long_seconds, workers_per_core
from .rounds import SHARING, Routes, add_round, sampled_rounds
from .sharing import Usage

_Workers = Ints | slice
_MAX_STAGES = 2000
"""In a longer path, a step of several stages is followed as one."""


def estimate_script(
    script: Script,
    machine: Machine,
    iterations: int = 1,
    servers: Servers | None = None,
    mean_terms: bool = False,
) -> ClosedForm:
    """Return the closed form of one iteration, as the mean of so many in a row.

    A step's term is its slowest worker's time. With `mean_terms`, it is weighted by the share of
    the workers that take the step, which suits a script whose groups work side by side.
    """
    listed = list(_sampled(script, machine.workers, 1.0))
    servers = servers or Servers((), machine.workers)
    costs = _StepCosts(machine, servers, listed, iterations)
    form, stages = ClosedForm(machine), dict[Step, list[Stage]]()
    for (step, times), count in Counter(listed).items():
        part, share = costs.of(step, times), (iterations // step.every) / iterations
        if step.overlap:
            part.compute_seconds[:] = 0
        weight = len(step.workers_among(servers.workers)) / servers.workers if mean_terms else 1.0
        form.add(part, count * share, step.phase, weight)
        followed = part.follows and share == 1
        stages[step] = part.stages if followed else [costs.coarse(step, share * part.seconds)]
    if sum(len(stages[step]) for step, _ in listed) > _MAX_STAGES:
        stages = {step: costs.in_one_stage(step, each) for step, each in stages.items()}

    path = _Path(machine, [(step, stages[step]) for step, _ in listed])
    form.worker_seconds = path.ends(iterations) / iterations
    if len(path.phase_seconds):
        form.phase_seconds = path.phase_seconds[:, : servers.workers]
    slack = form.seconds - form.worker_seconds.max()
    if (waits := path.lock_wait_seconds).any():
        form.lock_wait_seconds += waits
        queued = min(max(0.0, -slack), waits.max())
        form.terms.append(Term("lock", "lock", "first come, first served", queued))
    saving = "hidden by overlap" if any(step.overlap for step in stages) else "overlap of rounds"
    kind = max(form.terms, key=lambda term: term.seconds).kind if form.terms else "latency"
    difference = Term(saving if slack > 0 else "waits", kind, "longest path − sum", 0)
    form.adjust_to(float(form.worker_seconds.max()), difference)
    form.respect_busiest_link()
    return form


@dataclass(frozen=True, eq=False)
class _Synchronize(Step):
    """Precedes a sample of rounds. In all the rounds, each worker would wait for every other."""


def _sampled(script: Script, workers: int, times: float) -> Iterator[tuple[Step, float]]:
    """Yield the steps to estimate, each with the number of steps that it stands for."""
    for step in script:
        if isinstance(step, Repeat):
            sample, each = sampled_rounds(len(step.numbers), workers)
            if each > 1:
                yield _Synchronize(), 1.0
            bodies = (step.body(step.numbers[index]) for index in sample.tolist())
            rounds = _sampled(itertools.chain.from_iterable(bodies), workers, times * each)
            for _, pieces in itertools.groupby(rounds, _same_ends):
                steps, counts = zip(*pieces, strict=True)
                if len(steps) == 1:
                    yield steps[0], counts[0]
                else:
                    mean_bytes = np.mean([piece.size_bytes for piece in steps], axis=0)
                    yield replace(steps[0], size_bytes=mean_bytes), sum(counts)
        elif not isinstance(step, Callback):
            yield step, times


def _same_ends(counted: tuple[Step, float]) -> object:
    """The pieces of one array go between the same workers, and are estimated together."""
    step = counted[0]
    return (step.label, id(step.to)) if isinstance(step, SendRecv) else object()


class _Stream:
    """The clocks of one stream, and the stages of overlapping steps that it has yet to take."""

    def __init__(self, clocks: Clocks, number: int) -> None:
        self.clocks, self.number = clocks.beside(), number
        self.clocks.free[:] = 0
        self.queue: deque[tuple[_Workers, Floats, Stage]] = deque()
        """For each stage: its workers, and when their main programs came to its step."""

    def next_start(self) -> float:
        workers, issued, _ = self.queue[0]
        return float(np.maximum(self.clocks.free, issued)[workers].mean())

    def take_next(self) -> None:
        (workers, issued, stage), free = self.queue.popleft(), self.clocks.free
        free[workers] = np.maximum(free, issued)[workers]
        self.clocks.take(stage, self.number)


class _Path:
    """Follows the clocks of the workers, and those of their streams, through the steps."""

    def __init__(self, machine: Machine, steps: Sequence[tuple[Step, Sequence[Stage]]]) -> None:
        self._machine, self._steps = machine, steps
        names = phase_names(step for step, _ in steps if not isinstance(step, _Synchronize))
        self._phases, self._phase = {name: row for row, name in enumerate(names)}, 0
        self._since, self.lock_wait_seconds = np.zeros((2, machine.workers))
        self.phase_seconds = np.zeros((len(names), machine.workers))
        self._phase_totals = [self.phase_seconds.copy()]
        self._streams: dict[str, _Stream] = {}
        self._stream_names = list(dict.fromkeys(step.stream for step, _ in steps if step.overlap))
        self._contend = not {*self._stream_names} <= {NETWORK, DISK}
        """Named streams can share links, so their stages must be taken in order of time."""

    def ends(self, iterations: int) -> Floats:
        """Return when each process ends. Phases and lock waits are left as means per iteration."""
        stages = max(len(self._steps) + 1, sum(len(each) for _, each in self._steps))
        streams = 1 + len(self._stream_names)
        ends = longest_path(self._machine, [self._iteration], iterations, stages, streams)
        self.phase_seconds = extrapolated(self._phase_totals, iterations) / iterations
        self.lock_wait_seconds = self.lock_wait_seconds / (len(self._phase_totals) - 1)
        return ends

    def _iteration(self, clocks: Clocks) -> None:
        self._streams = {
            name: _Stream(clocks, number if self._contend else 0)
            for number, name in enumerate(self._stream_names, start=1)
        }
        for step, stages in self._steps:
            workers = slice(None) if step.workers is None else step.workers
            if step.overlap:
                queue, issued = self._streams[step.stream].queue, clocks.free.copy()
                queue.extend((workers, issued, stage) for stage in stages)
                while queue and not self._contend:
                    self._streams[step.stream].take_next()
            else:
                self._join(clocks, workers, filter(step.waits_for, self._streams))
                for stage in stages:
                    while self._contend and self._advance(float(clocks.free[workers].mean())):
                        pass
                    clocks.take(stage, 0)
            self._phase = self._phases.get(step.phase or OTHER_PHASE, self._phase)
            self._charge_phase(clocks)
        self._join(clocks, slice(None), self._streams)
        self._charge_phase(clocks)
        self._phase_totals.append(self.phase_seconds.copy())
        self.lock_wait_seconds = clocks.locked_out

    def _advance(self, until: float) -> bool:
        """Take the earliest stage of any stream, if it starts by then. Return whether one did."""
        for stream in self._streams.values():
            stream.clocks.free += stream.clocks.slips(stream.number)
        first = min(
            (stream for stream in self._streams.values() if stream.queue),
            key=_Stream.next_start,
            default=None,
        )
        if first is None or first.next_start() > until:
            return False
        first.take_next()
        return True

    def _join(self, clocks: Clocks, workers: _Workers, names: Iterable[str]) -> None:
        """Make workers wait for streams, including the delays that the other streams cause."""
        for stream in map(self._streams.__getitem__, names):
            while stream.queue:
                self._advance(np.inf)
            while self._contend and self._advance(float(stream.clocks.free[workers].mean())):
                pass
            if self._contend:
                clocks.free += clocks.slips(0)
            clocks.free[workers] = np.maximum(clocks.free, stream.clocks.free)[workers]

    def _charge_phase(self, clocks: Clocks) -> None:
        if self._phases:
            self.phase_seconds[self._phase] += clocks.free - self._since
            self._since[:] = clocks.free


class _StepCosts:
    """The closed forms of single steps."""

    def __init__(
        self, machine: Machine, servers: Servers, script: list[tuple[Step, float]], iterations: int
    ) -> None:
        self._machine, self._script, self._iterations = machine, script, iterations
        self._workers, self._servers = servers.workers, np.array(servers.ranks, int)
        self._everyone = Groups(np.arange(machine.workers)[None, :])

    def of(self, step: Step, times: float = 1.0, alone: bool = False) -> ClosedForm:
        """A worker is `alone` at the disk or the servers while it holds the only lock."""
        form = ClosedForm(self._machine)
        match step:
            case Compute():
                self._compute(form, step, times)
            case SendRecv():
                self._send_recv(form, step, times)
            case Collective():
                self._collective(form, step, times)
            case Transfer():
                self._transfer(form, step, times, alone)
            case Request():
                self._request(form, step, alone)
            case Lock():
                self._lock(form, step)
            case _Synchronize():
                form.follow(barrier_stage(self._everyone.members))
        if times != 1 and isinstance(step, Request | Lock):
            form, once = ClosedForm(self._machine), form
            form.add(once, times)
            form.follow(self.coarse(step, form.seconds))
        return form

    def coarse(self, step: Step, seconds: float) -> Stage:
        """Return a stage in which all of a step's workers take the same time."""
        must_meet = step.workers is not None or self._machine.workers > MAX_FOLLOWED_WORKERS
        if must_meet and isinstance(step, SendRecv):
            senders, receivers, _ = step.messages((step.groups or self._everyone).members)
            return message_stage(senders, receivers, seconds)
        if must_meet and isinstance(step, Collective):
            return barrier_stage(self._members(step), seconds)
        workers = slice(self._workers) if step.workers is None else step.workers

        def stage(clocks: Clocks) -> None:
            clocks.free[workers] += seconds

        return stage

    def in_one_stage(self, step: Step, stages: list[Stage]) -> list[Stage]:
        if len(stages) < 2:
            return stages
        seconds = float(longest_path(self._machine, stages, 1).max())
        return [barrier_stage(self._members(step), seconds)]

    def _members(self, step: Step) -> Ints:
        """Return the groups of workers that wait for each other in a step."""
        if isinstance(step, Collective) and step.groups:
            return step.groups.members
        everyone = self._everyone.members[:, : self._workers]
        return everyone if step.workers is None else step.workers[None, :]

    def _per_process(self, step: Step, values: Array | float) -> Floats:
        """Return a step's values for its own workers, and zero for the other processes."""
        spread = np.zeros(self._machine.workers)
        spread[slice(self._workers) if step.workers is None else step.workers] = values
        return spread

    def _compute(self, form: ClosedForm, step: Compute, times: float) -> None:
        machine = self._machine
        amount = self._per_process(step, step.amount * (1 + step.jitter / 2))
        rows = self._per_process(step, step.rows)
        calls = amount + rows > 0 if step.workers is None else self._per_process(step, 1)
        seconds = times * long_seconds(machine, step.kernel, amount, rows) * calls
        form.follow(
            form.work(seconds, step.kernel.footprint is None, [step.jitter, machine.jitter])
        )
        form.carry_traffic(step.kernel, times * amount, times * rows)
        form.terms.append(Term(step.label.part, "compute", step.label.formula, seconds.max()))

    def _collective(self, form: ClosedForm, step: Collective, times: float) -> None:
        groups, times = step.groups or self._everyone, times * step.times
        if step.by_nccl and groups.size > 1:
            plans = self._machine.library.by_nccl(step.call.for_library(groups))
            add_plans(form, step.label.part, plans, times)
        else:
            add_collective(form, step.label.part, step.call, groups, times)

    def _send_recv(self, form: ClosedForm, step: SendRecv, times: float) -> None:
        machine, members = self._machine, (step.groups or self._everyone).members
        senders, receivers, sizes = step.messages(members)
        sizes = sizes.astype(float)
        form.bytes_sent[senders] += times * sizes
        form.bytes_received[receivers] += times * sizes
        if step.call and (plans := machine.library.fitted(step.call)):
            add_plans(form, step.label.part, plans, times * step.call.share)
            return
        handling = (
            brief_seconds(machine, senders, step.packing, sizes),
            brief_seconds(machine, receivers, step.unpacking, sizes),
        )
        seconds = add_round(form, Routes(machine, senders, receivers), sizes, handling, times)
        form.terms += seconds.terms(step.label.part, "α", step.label.formula, "copying and adding")

    def _transfer(self, form: ClosedForm, step: Transfer, times: float, alone: bool) -> None:
        """Workers that share a disk or a bus share its bandwidth."""
        machine, sizes = self._machine, times * self._per_process(step, step.size_bytes)
        form.moved[step.way] += sizes
        if not sizes.any():
            return
        if alone:
            sizes = sizes * (np.arange(len(sizes)) == sizes.argmax())
        latency, links, per_byte = machine.transfer_paths(step.route)
        before = times * step.calls * latency * (sizes > 0) + copy_seconds(machine, sizes, per_byte)
        usage = Usage.of(*links)
        form.carry(usage, sizes)
        form.follow(transfer_stage(usage, sizes, before))
        seconds = np.zeros(len(before))
        np.maximum.at(
            seconds, usage.flows, form.links.busy_seconds(usage.loads(sizes))[usage.links]
        )
        seconds += before
        on_disk, label = step.way in ("read", "write"), step.label
        form.terms.append(
            Term(label.part, "disk" if on_disk else "copy", label.formula, seconds.max())
        )

    def _count_bytes(self, form: ClosedForm, sizes: Floats, shares: Array, way: str) -> None:
        """Each worker pushes or pulls its size, split among the servers by their shares."""
        own = np.zeros(self._machine.workers)
        own[self._servers] = shares
        at_workers, at_servers = sizes * (1 - own), own * (sizes.sum() - sizes)
        form.bytes_sent += at_workers if way == "push" else at_servers
        form.bytes_received += at_servers if way == "push" else at_workers

    def _request(self, form: ClosedForm, step: Request, alone: bool) -> None:
        from .queueing import RequestTimes, turns

        machine, servers, way = self._machine, self._servers, step.way
        sizes, requests = self._per_process(step, step.size_bytes), RequestTimes(form)
        service_seconds = step.service_seconds * (1 + machine.jitter / 2)
        for turn in turns(self._workers, servers, step.workers):
            part = sizes[turn.clients] / len(servers)
            kernel = BUFFER_ADD if way == "push" else BUFFER_COPY
            at_client = brief_seconds(machine, turn.clients, BUFFER_COPY, part) * (part > 0)
            at_server = brief_seconds(machine, turn.servers, kernel, part) * (part > 0)
            at_server += service_seconds * machine.slowdown[turn.servers]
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
        self._count_bytes(form, sizes, np.full(len(servers), 1 / len(servers)), way)

    def _hold_seconds(self, form: ClosedForm, lock: Lock, clients: Ints) -> Floats:
        """Add the steps under a lock to the form, and return each client's seconds in them."""
        machine, seconds = self._machine, np.zeros(len(clients))
        for step in lock.body:
            held = self.of(step, alone=lock.rows == 1)
            form.add(held, 1)
            if isinstance(step, Compute):
                holders = np.minimum(min(lock.rows, len(clients)), machine.neighbours)
                sharing = np.maximum(1, holders / machine.cores) / workers_per_core(machine)
                seconds += (held.compute_seconds * sharing)[clients]
            else:
                seconds += held.seconds
        return seconds

    @cached_property
    def _pause_seconds(self) -> float:
        """The time in other steps per lock taken, unless those bring the workers back in step."""
        others = Counter(each for each in self._script if not isinstance(each[0], Lock))
        if self._iterations == 1 or any(
            isinstance(step, Collective) or (isinstance(step, SendRecv) and NOBODY not in step.to)
            for step, _ in others
        ):
            return 0.0
        seconds = sum(count * self.of(*each).seconds for each, count in others.items())
        return seconds / (len(self._script) - others.total())

    def _lock(self, form: ClosedForm, lock: Lock) -> None:
        from .queueing import RandomMessages, lock_delays, lock_stage, turns

        servers, clients = self._servers, lock.workers_among(self._workers)
        holds, homes = self._hold_seconds(form, lock, clients), np.arange(lock.rows) % len(servers)
        shares = np.bincount(homes, lock.probabilities, len(servers))
        messages, (latency, transfer) = RandomMessages(form), np.zeros((2, len(clients)))
        for turn in turns(self._workers, servers, clients):
            counts = turn.count * shares[turn.homes]
            for ends in ((turn.servers, turn.clients), (turn.clients, turn.servers)):
                times = messages.add(*ends, lock.row_bytes, counts)
                latency += counts * times.latency
                transfer += counts * times.transfer
        for way in ("pull", "push"):
            self._count_bytes(form, self._per_process(lock, lock.row_bytes), shares, way)
        holds += latency + transfer
        form.terms += [
            Term("lock", "latency", "2 α", latency[holds.argmax()]),
            Term("lock", "bandwidth", "2 n β", transfer[holds.argmax()]),
        ]
        if lock.rows == 1 and form.follows:
            form.follow(lock_stage(clients, holds))
            return
        sharing, waiting = lock_delays(
            messages, lock.probabilities, holds, float(transfer.mean()), self._pause_seconds
        )
        form.terms += [
            Term("lock", "bandwidth", "the other messages on its links", sharing),
            Term("lock", "lock", "mean value analysis", waiting),
        ]
        form.lock_wait_seconds[clients] += waiting
        form.follow(delay_stage(self._per_process(lock, holds + sharing + waiting)))
