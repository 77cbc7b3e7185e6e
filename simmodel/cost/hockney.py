"""One message as α + nβ (Hockney, 1994), and one kernel as a time, for many workers at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..program.kernels import ELAPSED, Kernel
from ..spec.arrays import Array, Floats, Ints
from .machine import Machine

_GOLDEN = (5**0.5 - 1) / 2


def spread(count: int, at_most: int) -> Ints:
    """Evenly spaced indices, with the first and the last."""
    if count <= at_most:
        return np.arange(count)
    return np.linspace(0, count - 1, at_most).round().astype(int)


def midpoints(count: int, at_most: int) -> Ints:
    """One index from each of so many equal ranges, at offsets that fall in with no period."""
    if count <= at_most:
        return np.arange(count)
    strata = np.arange(at_most)
    return np.asarray((strata + (0.5 + strata * _GOLDEN) % 1) * count / at_most, int)


@dataclass(frozen=True)
class MessageTimes:
    """The seconds of messages that have their links to themselves, in the order that they pass."""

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
        """α: all that does not grow with the size."""
        return self.delay + self.fixed

    @property
    def transfer(self) -> Floats:
        """nβ: the rest."""
        return self.flight + self.sending + self.receiving - self.fixed

    @property
    def seconds(self) -> Floats:
        return self.sending + self.delay + self.flight + self.receiving


def message_times(
    machine: Machine, senders: ArrayLike, receivers: ArrayLike, size_bytes: ArrayLike
) -> MessageTimes:
    """The arguments broadcast against each other."""
    sender, receiver = np.broadcast_arrays(senders, receivers)
    here, there = machine.node_of[sender], machine.node_of[receiver]
    paths = machine.fabric.paths(here.ravel(), there.ravel())
    within, own = here == there, sender == receiver
    route_latency = np.where(within, machine.port_latency_seconds, paths[0].reshape(own.shape))
    bandwidth = np.where(within, machine.port_bandwidth, paths[1].reshape(own.shape))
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
    """On these workers, each with a core to itself."""
    if kernel is None:
        return np.zeros(np.broadcast_shapes(np.shape(workers), np.shape(amount)))
    rates = machine.kernels.rates(kernel)
    varying = rates.per_unit * np.asarray(amount) + rates.per_row * np.asarray(rows)
    seconds = rates.per_call + varying * rates.stretch(machine.busy[workers])
    return np.asarray(seconds * machine.slowdown[workers])


def crowding(machine: Machine) -> Floats:
    """For each worker, the workers that share a core with it while all compute."""
    return np.asarray(np.maximum(1, machine.neighbours / machine.cores))


def pace(machine: Machine) -> Floats:
    """Each worker's factor on a long kernel: its speed, its share of a core, and mean jitter."""
    return np.asarray(machine.slowdown * crowding(machine) * (1 + machine.jitter / 2))


def device_seconds(
    machine: Machine, worker: int, kernel: Kernel, amount: ArrayLike, rows: ArrayLike, calls: int
) -> Floats:
    """On one worker's device, which may differ from the others'."""
    rates, jitter = machine.accelerators.rates(worker, kernel), 1 + machine.jitter / 2
    varying = rates.per_unit * np.asarray(amount) + rates.per_row * np.asarray(rows)
    if machine.runs_apart(worker, kernel):
        seconds = (calls * rates.per_call + varying) * machine.apart_stretch(worker)
        return np.asarray((seconds + calls * machine.handoff_seconds) * jitter)
    seconds = calls * rates.per_call + varying * rates.stretch(machine.busy[worker])
    cores = machine.cores[worker]
    slower = machine.slowdown[worker] * max(1, machine.neighbours[worker] / cores) * jitter
    around = machine.around_long(seconds, calls)
    return np.asarray((seconds * machine.long_stretch[worker] + around) * slower)


def long_seconds(
    machine: Machine, kernel: Kernel, amount: ArrayLike, rows: ArrayLike, calls: int = 1
) -> Floats:
    """For each worker, of `calls` calls that do this much between them."""
    if kernel == ELAPSED:
        return np.asarray(np.add(amount, np.zeros(machine.workers)))
    if kernel.footprint:
        each = np.broadcast_arrays(amount, rows, np.arange(machine.workers))
        return np.array(
            [
                device_seconds(machine, w, kernel, units, sets, calls)
                for units, sets, w in zip(*each, strict=True)
            ]
        )
    rates = machine.kernels.rates(kernel)
    varying = rates.per_unit * np.asarray(amount) + rates.per_row * np.asarray(rows)
    seconds = calls * rates.per_call + varying * rates.stretch(machine.busy)
    around = machine.around_long(seconds, calls)
    return np.asarray((seconds * machine.long_stretch + around) * pace(machine))
