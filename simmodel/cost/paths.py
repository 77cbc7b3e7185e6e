"""The longest path through an iteration's rounds.

A sum of rounds charges each its slowest message. Where links differ, or some workers sit rounds
out, no one chain of messages need be the slowest in every round. Each stage here moves all
workers' clocks on by one round.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..spec.arrays import Floats, Ints
from .hockney import MessageTimes, crowding
from .machine import Machine
from .sharing import Traffic, Usage, on_cores, on_loops

_LEAST_PASSES, _MOST_PASSES, _STAGES_IN_ALL = 2, 40, 400


class Clocks:
    """When each worker is free, and what earlier rounds have left behind."""

    def __init__(self, machine: Machine, streams: int = 1) -> None:
        self.free, self.served, self.computed, self.locked_out = np.zeros((4, machine.workers))
        """`served` is when each process is done with what was pushed to it. The last two are the
        seconds that it has spent in long kernels, and in waiting for locks."""
        self.memory: dict[object, Floats] = {}
        """What stages keep from one round to the next."""
        self.traffic, self._processors = Traffic(machine, streams), Traffic(machine, streams)
        self._overlaps, self._random = False, np.random.default_rng(0)

    def beside(self) -> Clocks:
        """For steps that overlap with the next ones, on the same links."""
        other = copy.copy(self)
        other.free, other._overlaps = self.free.copy(), True
        return other

    def take(self, stage: Stage, stream: int) -> None:
        """Take a stage whose flows the workers wait for on this stream."""
        self.traffic.stream = self._processors.stream = stream
        if stream:
            self.free += self.slips(stream)
        stage(self)

    def slips(self, stream: int) -> Floats:
        """Return by how much later flows have delayed each worker's earlier ones on a stream."""
        return self.traffic.slips(stream) + self._processors.slips(stream)

    def after_work(self, usage: Usage, waiters: Ints, starts: Floats, seconds: Floats) -> Floats:
        return self._processors.ends(usage, waiters, starts, seconds, seconds)

    def catch_up(self) -> None:
        """Ends a stage, whose flows may have slowed earlier ones."""
        for shared in (self.traffic, self._processors):
            if shared.is_empty:
                continue
            self.free += shared.slips(shared.stream)
            if not self._overlaps:
                shared.horizon = self.free.min(where=self.free > 0, initial=np.inf)

    def luck(self, jitter: float) -> Floats:
        """Each worker's factor on a mean time: the expected order statistics, dealt out anew."""
        draws = (1 + self._random.permutation(len(self.free))) / (1 + len(self.free))
        return np.asarray((1 + jitter * draws) / (1 + jitter / 2))


Stage: TypeAlias = Callable[[Clocks], None]


def passing(seconds: Floats) -> Stage:
    def stage(clocks: Clocks) -> None:
        clocks.free += seconds

    return stage


def working(
    machine: Machine, seconds: Floats, on_core: bool, jitters: Sequence[float] = ()
) -> Stage:
    """The seconds are means, and for workers that all compute at once."""
    usage = on_cores(machine, np.arange(machine.workers * on_core))
    alone = seconds / crowding(machine) if on_core else seconds

    def stage(clocks: Clocks) -> None:
        own = alone
        for jitter in filter(None, jitters):
            own = own * clocks.luck(jitter)
        clocks.computed += own
        clocks.free[:] = clocks.after_work(usage, np.arange(len(own)), clocks.free, own)
        clocks.catch_up()

    return stage


def carrying(usage: Usage, size_bytes: Floats, before: Floats) -> Stage:
    """Each worker moves its bytes over a disk or a bus, after some seconds of its own."""

    def stage(clocks: Clocks) -> None:
        clocks.free[:] = clocks.traffic.ends(
            usage, np.arange(len(before)), clocks.free + before, size_bytes, 0 * before
        )
        clocks.catch_up()

    return stage


def exchanging(
    machine: Machine,
    ends: tuple[Ints, Ints],
    routes: Usage,
    times: MessageTimes,
    meanwhile: Stage | None = None,
) -> Stage:
    """No two messages have the same sender, or the same receiver."""
    senders, receivers = ends
    shares = machine.loop.shared or (machine.neighbours > machine.cores).any()
    at_senders, at_receivers = (on_loops(machine, each if shares else each[:0]) for each in ends)

    def stage(clocks: Clocks) -> None:
        ready = clocks.after_work(at_senders, senders, clocks.free[senders], times.sending)
        left = np.where(times.unasked, ready, np.maximum(ready, clocks.free[receivers]))
        arrived = clocks.traffic.ends(
            routes, receivers, left + times.delay, times.carried_bytes, times.flight, ~times.eager
        )
        clocks.free[senders] = ready
        if meanwhile:
            meanwhile(clocks)
        clocks.free[senders] = np.maximum(clocks.free[senders], arrived * ~times.eager)
        taken = np.maximum(clocks.free[receivers], arrived)
        clocks.free[receivers] = clocks.after_work(at_receivers, receivers, taken, times.receiving)
        clocks.catch_up()

    return stage


def in_step(members: Ints, seconds: float = 0.0) -> Stage:
    """Many rounds, in which every member of a group comes to depend on every other."""

    def stage(clocks: Clocks) -> None:
        clocks.free[members] = clocks.free[members].max(axis=1, keepdims=True) + seconds

    return stage


def keeping_pace(members: Ints, stages: Sequence[Stage], more: float) -> Stage:
    """These stages, after which each group takes as long again, so many times more."""

    def stage(clocks: Clocks) -> None:
        before = clocks.free[members]
        for inner in stages:
            inner(clocks)
        clocks.free[members] += more * (clocks.free[members] - before).mean(axis=1, keepdims=True)

    return stage


def pipelining(members: Ints, hops: Floats, following: Floats) -> Stage:
    """The first segment finds its way down each chain, and the rest follow in these seconds."""

    def stage(clocks: Clocks) -> None:
        reached = np.pad(hops.cumsum(axis=1), ((0, 0), (1, 0)))
        needed = np.pad(reached[:, :-1], ((0, 0), (1, 0)))
        done = np.pad(reached[:, 1:], ((0, 0), (0, 1)), mode="edge")
        start = (clocks.free[members] - needed).max(axis=1, keepdims=True)
        clocks.free[members] = start + done + following[:, None]

    return stage


def longest_path(
    machine: Machine, stages: Sequence[Stage], iterations: int, rounds: int = 0, streams: int = 1
) -> Floats:
    """When each process ends. Some iterations are followed, and the rest keep their later pace.

    The more stages there are, or `rounds` within them, the fewer iterations are followed.
    """
    affordable = _STAGES_IN_ALL // max(len(stages), rounds, 1)
    passes = min(iterations, max(_LEAST_PASSES, min(affordable, _MOST_PASSES)))
    clocks = Clocks(machine, streams)
    ends: list[Floats] = [np.zeros(machine.workers)]
    while len(ends) <= passes and not _in_stride(ends):
        for stage in stages:
            stage(clocks)
        ends.append(np.maximum(clocks.free, clocks.served))
    return extrapolated(ends, iterations)


def extrapolated(totals: Sequence[Floats], iterations: int) -> Floats:
    """Continue running totals after 0, 1, 2, … iterations, at the pace of their second half."""
    passes = len(totals) - 1
    pace = (totals[-1] - totals[passes // 2]) / (passes - passes // 2)
    return np.asarray(totals[-1] + (iterations - passes) * pace)


def _in_stride(ends: list[Floats]) -> bool:
    """Whether the last iteration took all workers as long, and ended as the one before it did."""
    if len(ends) < 3:
        return False
    last, before = ends[-1] - ends[-2], ends[-2].max() - ends[-3].max()
    return bool(np.abs(last - before).max() <= 1e-9 * before)
