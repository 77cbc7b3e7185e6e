"""Probes of messages of each size, within a node and between two.

A probe of taking a message out of a buffer, and of adding one into it.

From the timings of messages to the costs of channels and of the loop.

Probes of the loop that steps a worker's programs, alone and while a kernel runs.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..program import operations as op
from ..program.collectives import Buffer
from ..program.executor import Executor, Task
from ..program.kernels import BUFFER_ADD, BUFFER_COPY, BURN
from ..program.operations import Clock, Compute, Payload, Program, ask, receive, send
from ..program.schedule import Computation, Exchange, Groups, PerRank, Round, Schedule
from ..program.scratch import burn
from ..spec.calibration import Channel, LoopCosts, MessageRange
from ..spec.seeds import generator
from ..spec.units import write_bytes, write_rate
from .kernels import Trial
from .locks import OWN_ROW
from .probe import Probe, Samples, Timings, doing, evicting, rounded, seconds_text, timed

UNAWAITED = "a send that nobody awaits"
_DATA, _VERDICT, _OVER = 1, 2, 2**20
_WINDOW = 8
_COLD_BYTES = 2**19
_LONGEST_SECONDS = 0.03
"""Between nodes, no larger size follows a message that took this long."""


@dataclass(frozen=True)
class OneWay:
    far: bool
    size: int


@dataclass(frozen=True)
class Burst:
    """An empty message among many, which pays no latency: the processor time at both ends."""

    far: bool


@dataclass(frozen=True)
class MessageProbe(Probe):
    """The first worker and the last bounce a message of each size."""

    sizes: tuple[int, ...]
    far = False

    @property
    def members(self) -> Sequence[int]:
        return 0, self.workers - 1

    def program(self, worker: int) -> Program[Timings]:
        if worker not in self.members:
            return {}
        other = self.workers - 1 - worker

        def burst() -> Program[None]:
            for _ in range(_WINDOW):
                yield from send(other, _DATA)
            for _ in range(_WINDOW):
                yield from receive(other, _DATA)

        timings = yield from self._by_size(worker, other)
        return timings | {Burst(self.far): (yield from timed(burst, 50)) / _WINDOW}

    def _by_size(self, worker: int, other: int) -> Program[Timings]:
        timings: Timings = {}
        evict = evicting()
        for size in self.sizes:
            timings[OneWay(False, size)] = yield from (
                _bounced(worker, other, size, max(30, min(200, 2**22 // (size + 1))))
                if size < _COLD_BYTES
                else self._cold(worker, other, size, evict)
            )
        return timings

    def _cold(self, worker: int, other: int, size: int, evict: op.Compute) -> Program[float]:
        """A job sends a large message after computing: newly written, into memory long unused."""
        seconds = []
        for _ in range(1 + max(1, min(8, 2**24 // size))):
            array = np.ones(size, np.uint8)
            yield evict
            yield self.barrier()
            began = yield op.Clock()
            yield from _bounce(worker, other, Payload.of(array))
            seconds.append((yield op.Clock()) - began)
        return float(np.mean(seconds[1:])) / 2


@dataclass(frozen=True)
class LinkProbe(MessageProbe):
    """Between nodes. Larger messages cross in both directions at once and with no pause, as in
    a collective. So a link has no idle time in which to save up for a burst."""

    eager_limit: int = 0
    far = True

    def _by_size(self, worker: int, other: int) -> Program[Timings]:
        timings: Timings = {}
        seconds, largest = 0.0, 0
        for size in self.sizes:
            repeats = yield from _agreed(worker, other, _repeats_after(seconds))
            if not repeats:
                break
            if size < self.eager_limit:
                seconds = yield from _bounced(worker, other, size, 100)
            else:
                payload = Payload.of(np.ones(size, np.uint8))
                seconds = yield from timed(partial(_exchange, other, payload), repeats)
            timings[OneWay(True, size)] = seconds
            largest = size
        if largest > self.eager_limit:
            timings[UNAWAITED] = yield from _unawaited(worker, other, largest, seconds)
        return timings


def _unawaited(worker: int, other: int, size: int, seconds: float) -> Program[float]:
    """How long a send takes, as a share of the time for which its receive is put off.

    Meanwhile the receiver sends, so that it is calling the library, as it would be in a job.
    """
    delay = (yield from _agreed(worker, other, round(2e6 * seconds) + 5000)) / 1e6
    payload, began = Payload.of(np.ones(size, np.uint8)), (yield op.Clock())
    if worker:
        sent = yield op.Send(other, _DATA, payload)
        yield op.Sleep(delay)
        yield op.Wait((sent, (yield op.Receive(other, _DATA))))
    else:
        yield from _exchange(other, Payload.of(np.ones(size // 2, np.uint8)))
    return float((yield op.Clock()) - began) / delay


def _repeats_after(seconds: float) -> int:
    return 0 if seconds > _LONGEST_SECONDS else int(np.clip(0.02 / (seconds + 1e-6), 2, 40))


def _agreed(worker: int, other: int, number: int) -> Program[int]:
    """The first worker's."""
    if worker:
        return int((yield from receive(other, _VERDICT)).header[0])
    yield from send(other, _VERDICT, header=(number,))
    return number


def _bounce(worker: int, other: int, payload: Payload) -> Program[None]:
    if worker == 0:
        yield from send(other, _DATA, payload)
    yield from receive(other, _DATA)
    if worker:
        yield from send(other, _DATA, payload)


def _bounced(worker: int, other: int, size: int, repeats: int) -> Program[float]:
    payload = Payload(size, np.ones(size, np.uint8) if size else None)
    return (yield from timed(partial(_bounce, worker, other, payload), repeats)) / 2


def _exchange(other: int, payload: Payload) -> Program[None]:
    yield op.Wait(((yield op.Receive(other, _DATA)), (yield op.Send(other, _DATA, payload))))


@dataclass(frozen=True)
class Amid(Probe):
    """A probe among more ranks, which wait for it. Where ranks outnumber cores they poll in
    turns, and so notice a message later."""

    probe: Task

    def warm_up(self) -> None:
        self.probe.warm_up()

    def program(self, worker: int) -> Program[Any]:
        timings = {}
        if worker < self.probe.workers:
            timings = yield from self.probe.programs([worker])[0]
        for other in range(1, self.workers) if worker == 0 else ():
            yield from send(other, _OVER)
        if worker:
            yield from receive(0, _OVER)
        return timings


_BYTES, _REPEATS = 2**20, 4


@dataclass(frozen=True)
class BufferProbe(Probe):
    """A job does so between long kernels, so the caches are cold, and a copy is new memory."""

    def program(self, worker: int) -> Program[Timings]:
        timings: Timings = {}
        evict = evicting()
        for size in (0, _BYTES):
            buffer, other = Buffer(np.ones(size, np.uint8)), np.ones(size, np.uint8)
            for kernel, run in (
                (BUFFER_COPY, partial(buffer.pack, slice(None))),
                (BUFFER_ADD, partial(buffer.unpack, slice(None), other, BUFFER_ADD)),
            ):
                call, seconds = Compute(kernel, size, run=run, brief=True), 0.0
                if not size:
                    seconds = yield from timed(doing(call), 20)
                for _ in range(_REPEATS if size else 0):
                    yield evict
                    began = yield Clock()
                    yield call
                    seconds += ((yield Clock()) - began) / _REPEATS
                timings[Trial(kernel, size)] = seconds
        return timings


SHORT_SECONDS, LONG_SECONDS = 0.001, 0.012
_THERE, _BACK = 1, 2
_COLD_STEPS = 20


@dataclass(frozen=True)
class LargeReply:
    size: int


def _answer(client: int, largest_bytes: int = 0) -> Program[None]:
    """With as many bytes as each request's header asks for, until one has no header."""
    stock = np.ones(largest_bytes, np.uint8)
    while header := (yield from receive(client, _THERE)).header:
        yield from send(client, _BACK, Payload.of(stock[: header[0]]) if header[0] else Payload())


def _nothing() -> Program[None]:
    yield from ()


@dataclass(frozen=True)
class LoopProbe(Probe):
    """One worker's spawns, its messages to itself, and its pace after a long kernel."""

    def program(self, worker: int) -> Program[Timings]:
        def spawn() -> Program[None]:
            yield op.Wait(((yield op.Spawn(_nothing())),))

        server = yield op.Spawn(_answer(worker))
        timings: Timings = {
            "spawn": (yield from timed(spawn, 200)),
            "own": (yield from timed(partial(ask, worker, _THERE, _BACK, (0,)), 500)) / 4,
        }
        yield from send(worker, _THERE)
        yield op.Wait((server,))
        return timings | {"resume": (yield from _resuming(worker))}


class _Cooling(Buffer):
    """A schedule's cargo, whose kernel empties the caches and times itself."""

    def __init__(self, evict: Callable[[], object]) -> None:
        super().__init__(np.zeros(8, np.uint8))
        self._evict, self.seconds = evict, 0.0

    def compute(self, part: object, amount: float) -> None:
        began = time.perf_counter()
        if amount:
            self._evict()
        self.seconds += time.perf_counter() - began


def _whole(rank: int) -> slice:
    return slice(None)


def _resuming(worker: int) -> Program[float]:
    """How much longer a step of a schedule takes with cold caches, outside its kernel."""
    own, alone = PerRank.each(0), Groups(np.array([[worker]]))
    exchange = Exchange(own, own, PerRank.each(8), _whole, _whole, BUFFER_COPY, BUFFER_COPY)
    outside, evict = [], evicting().run
    assert evict
    for amount in (0, 1):
        cargo = _Cooling(evict)
        work = Computation(BURN, PerRank.each(amount))
        steps = (Round(alone, computation=work), Round(alone, exchange)) * _COLD_STEPS
        began = yield op.Clock()
        yield op.Play(Schedule(steps), cargo)
        outside.append(((yield op.Clock()) - began - cargo.seconds) / _COLD_STEPS)
    return float(outside[1] - outside[0])


@dataclass(frozen=True)
class BusyProbe(Probe):
    """Kernels of known length beside a waiting server, and requests to a server beside a kernel."""

    reply_bytes: int

    def warm_up(self) -> None:
        burn(1e-4)

    def program(self, worker: int) -> Program[Timings]:
        timings: Timings = {}
        server = yield op.Spawn(_answer((worker - 1) % self.workers, self.reply_bytes))
        ahead = (worker + 1) % self.workers
        for seconds in (SHORT_SECONDS, LONG_SECONDS):
            kernel = op.Compute(BURN, seconds, run=partial(burn, seconds))
            timings[seconds] = (yield from timed(doing(kernel), 8)) - seconds
        yield self.barrier()
        if worker == 1:
            yield op.Compute(BURN, 0.2, run=partial(burn, 0.2))
        elif worker == 0 and ahead:
            timings["reply"] = yield from self._requests(ahead, 0)
            large = LargeReply(self.reply_bytes)
            timings[large] = yield from self._requests(ahead, large.size)
        yield from send(ahead, _THERE)
        yield op.Wait((server,))
        return timings

    def _requests(self, server: int, size: int) -> Program[float]:
        total, gaps = 0.0, generator(0, "gaps").uniform(0.001, 0.004, 20)
        for gap in gaps:
            yield op.Compute(BURN, gap, run=partial(burn, gap), brief=True)
            began = yield op.Clock()
            yield from ask(server, _THERE, _BACK, (size,))
            total += (yield op.Clock()) - began
        return total / len(gaps)


_BEFORE_THE_RECEIVE = 0.85


def _curve(samples: Samples, far: bool) -> list[tuple[int, float]]:
    """Seconds by size. A larger message is never quicker."""
    sizes = sorted(key.size for key in samples if isinstance(key, OneWay) and key.far == far)
    seconds = np.maximum.accumulate([samples[OneWay(far, size)] for size in sizes])
    return list(zip(sizes, seconds.tolist(), strict=True))


def _channel(
    samples: Samples, far: bool, executor: Executor, ranges: list[MessageRange]
) -> Channel:
    sizes = [size for size, _ in _curve(samples, far)]
    return Channel(
        eager_limit=write_bytes(executor.eager_limit),
        stream=far and samples.get(UNAWAITED, 1.0) < _BEFORE_THE_RECEIVE,
        largest=write_bytes(sizes[-1]),
        uncertainty=samples.uncertainty(OneWay(far, size) for size in sizes[len(sizes) // 2 :]),
        ranges=ranges,
    )


def fit_within(samples: Samples, executor: Executor) -> Channel | None:
    """Within a node a message is processor time, but for the delay that a burst does not pay."""
    if Burst(False) not in samples:
        return None
    curve = _curve(samples, False)
    delay = 0.0 if executor.shared_loop else max(0.0, curve[0][1] - samples[Burst(False)])
    ranges = []
    for (size, seconds), (larger, longer) in itertools.pairwise(curve):
        if larger == size + 1:  # the jump at the eager limit
            continue
        rate = 2 * (larger - size) / (longer - seconds) if longer > seconds else None
        ranges.append(
            MessageRange(
                size=write_bytes(size),
                overhead=seconds_text(delay),
                processor=seconds_text((seconds - delay) / 2),
                processor_rate=rate and write_rate(rounded(rate)),
            )
        )
    return _channel(samples, False, executor, ranges)


def measured_bandwidth(samples: Samples) -> float:
    """Between nodes, of the largest messages."""
    (size, seconds), (largest, longest) = _curve(samples, True)[-2:]
    return (largest - size) / (longest - seconds) if longest > seconds else largest / longest


def fit_between(
    samples: Samples, executor: Executor, latency_seconds: float, bandwidth: float
) -> Channel:
    """What the route's stated latency and bandwidth leave unexplained, in each range of sizes.

    A range is the line through its two ends: its slope gives the efficiency, and its intercept
    the overhead. No range is more efficient than the largest messages.
    """
    curve = _curve(samples, True)
    both_ends = min(samples[Burst(True)], curve[0][1])
    fixed = both_ends + latency_seconds
    largest, longest = curve[-1]
    # A line that would meet zero bytes before a message can have arrived is turned about its end.
    least = max(0.0, longest - fixed) / largest
    least = min(least, 1 / measured_bandwidth(samples)) or 1 / bandwidth
    ranges = []
    for (size, seconds), (larger, longer) in itertools.pairwise(curve):
        if larger == size + 1:
            continue
        slope = max(least, min((longer - seconds) / (larger - size), (longer - fixed) / larger))
        middle = (seconds + longer - slope * (size + larger)) / 2
        ranges.append(
            MessageRange(
                size=write_bytes(size),
                overhead=seconds_text(middle - fixed),
                efficiency=rounded(1 / slope / bandwidth),
                processor=seconds_text(both_ends / 2),
            )
        )
    return _channel(samples, True, executor, ranges)


def fit_loop(samples: Samples, executor: Executor, far: bool) -> LoopCosts:
    """`far` says whether the first two ranks, which the loop's probes use, are on two nodes.

    `remote_lock` is left for `lock_fit`."""
    polls = not executor.shared_loop
    short, long = samples[SHORT_SECONDS], samples[LONG_SECONDS]
    load = polls * max(0.0, (long - short) / (LONG_SECONDS - SHORT_SECONDS))
    empty = samples[OneWay(far, 0)]
    large = next(key for key in samples if isinstance(key, LargeReply))
    slower = samples[large] - samples["reply"] - samples.get(OneWay(far, large.size), np.inf)
    return LoopCosts(
        shared=executor.shared_loop,
        own_message=seconds_text(samples["own"]),
        lock=seconds_text(samples[OWN_ROW]),
        spawn=seconds_text(samples["spawn"]),
        handoff=seconds_text(short - load * SHORT_SECONDS),
        resume=seconds_text(samples["resume"]),
        busy_delay=seconds_text(polls * (samples["reply"] - 2 * empty)),
        busy_per_megabyte=seconds_text(polls * max(0.0, slower) / large.size * 1e6),
        busy_load=round(load, 4),
    )
