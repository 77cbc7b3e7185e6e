"""The times of single messages, as α + nβ (Hockney, 1994), and of kernels, for many workers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..program.kernels import ELAPSED, Kernel
from ..spec.arrays import Array, Floats, Ints
from .machine import Machine

_GOLDEN = (5**0.5 - 1) / 2


def evenly_spaced(count: int, at_most: int) -> Ints:
    """Return evenly spaced indices, including the first and the last."""
    if count <= at_most:
        return np.arange(count)
    return np.linspace(0, count - 1, at_most).round().astype(int)


def stratified_sample(count: int, at_most: int) -> Ints:
    """Return one index from each of `at_most` equal ranges, at offsets that follow no period."""
    if count <= at_most:
        return np.arange(count)
    strata = np.arange(at_most)
    return np.asarray((strata + (0.5 + strata * _GOLDEN) % 1) * count / at_most, int)


@dataclass(frozen=True)
class MessageTimes:
    """The seconds that messages spend in each of their stages, if they share no link."""

    sending: Floats
    delay: Floats
    flight: Floats
    receiving: Floats
    fixed: Floats
    """The part of `sending` and `receiving` that an empty message takes too."""
    carried_bytes: Floats
    """What the links must carry, at the channel's efficiency."""
    eager: Array
    """Whether the sender goes on without waiting for it to arrive."""
    unasked: Array
    """Whether it leaves before the receiver is ready."""

    def __getitem__(self, index: Any) -> MessageTimes:
        return MessageTimes(*(each[index] for each in vars(self).values()))

    @property
    def latency(self) -> Floats:
        """α, the part that does not grow with the size."""
        return self.delay + self.fixed

    @property
    def transfer(self) -> Floats:
        """nβ, the part that grows with the size."""
        return self.flight + self.sending + self.receiving - self.fixed

    @property
    def seconds(self) -> Floats:
        return self.sending + self.delay + self.flight + self.receiving


def message_times(
    machine: Machine, senders: ArrayLike, receivers: ArrayLike, size_bytes: ArrayLike
) -> MessageTimes:
    """Return the times of messages. The arguments broadcast against each other."""
    sender, receiver = np.broadcast_arrays(senders, receivers)
    within, route_latency, bandwidth = machine.paths(sender, receiver)
    own = sender == receiver
    size = np.asarray(size_bytes, float) + np.zeros(own.shape)
    near, far = machine.within_node, machine.between_nodes
    processor, overhead, carried = np.where(within, near.of_many(size), far.of_many(size))
    processor = np.where(own, machine.loop.own_message, processor)
    least = np.where(own, processor, np.where(within, near.of(0)[0], far.of(0)[0]))
    eager, carried = size <= np.where(within, near.eager_limit, far.eager_limit), carried * ~own
    return MessageTimes(
        sending=processor * machine.slowdown[sender],
        delay=(route_latency + overhead) * ~own,
        flight=carried / bandwidth,
        receiving=processor * machine.slowdown[receiver],
        fixed=least * (machine.slowdown[sender] + machine.slowdown[receiver]),
        carried_bytes=carried,
        eager=eager,
        unasked=eager | np.where(within, near.stream, far.stream),
    )


def brief_seconds(
    machine: Machine, workers: Any, kernel: Kernel | None, amount: ArrayLike, rows: ArrayLike = 0
) -> Floats:
    """Return the time of a brief kernel on these workers, each with a core to itself."""
    if kernel is None:
        return np.zeros(np.broadcast_shapes(np.shape(workers), np.shape(amount)))
    seconds = machine.kernels.rates(kernel).many_seconds(amount, rows, machine.busy[workers])
    return np.asarray(seconds * machine.slowdown[workers])


def workers_per_core(machine: Machine) -> Floats:
    """Return, for each worker, how many workers share its core while all compute."""
    return np.asarray(np.maximum(1, machine.neighbours / machine.cores))


def pace(machine: Machine) -> Floats:
    """Return each worker's factor on a long kernel, from its speed, crowding and mean jitter."""
    return np.asarray(machine.slowdown * workers_per_core(machine) * (1 + machine.jitter / 2))


def device_seconds(
    machine: Machine, worker: int, kernel: Kernel, amount: ArrayLike, rows: ArrayLike, calls: int
) -> Floats:
    """Return the time of a kernel on one worker's device, which may differ from the others'."""
    rates, jitter = machine.accelerators.rates(worker, kernel), 1 + machine.jitter / 2
    if machine.runs_off_host(worker, kernel):
        seconds = rates.many_seconds(amount, rows, 0, calls) * machine.device_slowdown(worker)
        return np.asarray((seconds + calls * machine.handoff_seconds) * jitter)
    seconds = rates.many_seconds(amount, rows, machine.busy[worker], calls)
    cores = machine.cores[worker]
    slower = machine.slowdown[worker] * max(1, machine.neighbours[worker] / cores) * jitter
    around = machine.long_kernel_overhead(seconds, calls)
    return np.asarray((seconds * machine.long_stretch[worker] + around) * slower)


def long_seconds(
    machine: Machine, kernel: Kernel, amount: ArrayLike, rows: ArrayLike, calls: int = 1
) -> Floats:
    """Return each worker's time for `calls` calls of a long kernel that do this much in all."""
    if kernel == ELAPSED:
        return np.asarray(np.add(amount, np.zeros(machine.workers)))
    if kernel.footprint:
        each = np.broadcast(np.arange(machine.workers), amount, rows)
        return np.array([device_seconds(machine, w, kernel, a, r, calls) for w, a, r in each])
    seconds = machine.kernels.rates(kernel).many_seconds(amount, rows, machine.busy, calls)
    around = machine.long_kernel_overhead(seconds, calls)
    return np.asarray((seconds * machine.long_stretch + around) * pace(machine))
