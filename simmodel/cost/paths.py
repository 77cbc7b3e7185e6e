"""The longest path through the rounds of an iteration.

A sum of rounds charges each round its slowest message. That is too much where links differ or some
workers skip rounds, because no single chain of messages need be the slowest in every round. A stage
is a function that advances all workers' clocks by one round.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..spec.arrays import Floats, Ints
from .machine import Machine
from .primitives import MessageTimes, workers_per_core
from .sharing import Traffic, Usage, on_cores, on_loops

_MIN_PASSES, _MAX_PASSES, _MAX_STAGES = 2, 40, 400


class Clocks:
    """When each worker is next free, and the flows that earlier rounds have left running."""

    def __init__(self, machine: Machine, streams: int = 1) -> None:
        self.free, self.served, self.computed, self.locked_out = np.zeros((4, machine.workers))
        """`served` is when each process is done with what was pushed to it. The last two are the
        seconds that it has spent in long kernels, and in waiting for locks."""
        self.memory: dict[object, Floats] = {}
        """What stages keep from one round to the next."""
        self.traffic, self._processors = Traffic(machine, streams), Traffic(machine, streams)
        self._overlaps, self._random = False, np.random.default_rng(0)

    def beside(self) -> Clocks:
        """Return clocks for overlapping steps, which share the links with these."""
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
        """End a stage, and add the delays that its flows have caused to earlier ones."""
        for shared in (self.traffic, self._processors):
            if shared.is_empty:
                continue
            self.free += shared.slips(shared.stream)
            if not self._overlaps:
                shared.horizon = self.free.min(where=self.free > 0, initial=np.inf)

    def jitter_factors(self, jitter: float) -> Floats:
        """Return each worker's factor on a mean time: the expected order statistics, shuffled."""
        draws = (1 + self._random.permutation(len(self.free))) / (1 + len(self.free))
        return np.asarray((1 + jitter * draws) / (1 + jitter / 2))


Stage: TypeAlias = Callable[[Clocks], None]


def delay_stage(seconds: Floats) -> Stage:
    """Return a stage in which each worker takes its own seconds."""

    def stage(clocks: Clocks) -> None:
        clocks.free += seconds

    return stage


def compute_stage(
    machine: Machine, seconds: Floats, on_core: bool, jitters: Sequence[float] = ()
) -> Stage:
    """Return a stage of computation. The seconds are means, with all workers computing at once."""
    usage = on_cores(machine, np.arange(machine.workers * on_core))
    alone = seconds / workers_per_core(machine) if on_core else seconds

    def stage(clocks: Clocks) -> None:
        own = alone
        for jitter in filter(None, jitters):
            own = own * clocks.jitter_factors(jitter)
        clocks.computed += own
        clocks.free[:] = clocks.after_work(usage, np.arange(len(own)), clocks.free, own)
        clocks.catch_up()

    return stage


def transfer_stage(usage: Usage, size_bytes: Floats, before: Floats) -> Stage:
    """Return a stage in which each worker waits `before`, then moves bytes over a disk or bus."""

    def stage(clocks: Clocks) -> None:
        clocks.free[:] = clocks.traffic.ends(
            usage, np.arange(len(before)), clocks.free + before, size_bytes, 0 * before
        )
        clocks.catch_up()

    return stage


def exchange_stage(
    machine: Machine,
    ends: tuple[Ints, Ints],
    routes: Usage,
    times: MessageTimes,
    meanwhile: Stage | None = None,
) -> Stage:
    """Return a stage of messages, no two of which have the same sender or the same receiver."""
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


def barrier_stage(members: Ints, seconds: float = 0.0) -> Stage:
    """Return a stage in which each group waits for its last member, then takes `seconds`."""

    def stage(clocks: Clocks) -> None:
        clocks.free[members] = clocks.free[members].max(axis=1, keepdims=True) + seconds

    return stage


def message_stage(senders: Ints, receivers: Ints, seconds: float) -> Stage:
    """Return a stage in which each message waits for both its ends, and then takes `seconds`."""

    def stage(clocks: Clocks) -> None:
        arrived = np.maximum(clocks.free[senders], clocks.free[receivers]) + seconds
        clocks.free[senders] = arrived
        clocks.free[receivers] = np.maximum(clocks.free[receivers], arrived)

    return stage


def extrapolated_stage(members: Ints, stages: Sequence[Stage], more: float) -> Stage:
    """Return a stage that takes `stages`, and then `more` times their mean duration."""

    def stage(clocks: Clocks) -> None:
        before = clocks.free[members]
        for inner in stages:
            inner(clocks)
        clocks.free[members] += more * (clocks.free[members] - before).mean(axis=1, keepdims=True)

    return stage


def pipeline_stage(members: Ints, hops: Floats, following: Floats) -> Stage:
    """Return a stage in which one segment goes down each chain, and the rest follow it."""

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
    """Return when each process ends, by following some iterations and extrapolating the rest.

    The more stages there are, or `rounds` within them, the fewer iterations are followed.
    """
    affordable = _MAX_STAGES // max(len(stages), rounds, 1)
    passes = min(iterations, max(_MIN_PASSES, min(affordable, _MAX_PASSES)))
    clocks = Clocks(machine, streams)
    ends: list[Floats] = [np.zeros(machine.workers)]
    while len(ends) <= passes and not _is_steady(ends):
        for stage in stages:
            stage(clocks)
        ends.append(np.maximum(clocks.free, clocks.served))
    return extrapolated(ends, iterations)


def extrapolated(totals: Sequence[Floats], iterations: int) -> Floats:
    """Continue running totals after 0, 1, 2, … iterations, at the pace of their second half."""
    passes = len(totals) - 1
    pace = (totals[-1] - totals[passes // 2]) / (passes - passes // 2)
    return np.asarray(totals[-1] + (iterations - passes) * pace)


def _is_steady(ends: list[Floats]) -> bool:
    """Return whether every worker's last iteration took as long as the whole one before it."""
    if len(ends) < 3:
        return False
    last, before = ends[-1] - ends[-2], ends[-2].max() - ends[-3].max()
    return bool(np.abs(last - before).max() <= 1e-9 * before)
