"""The least that a message or a kernel can take: no link shared, no peer late, and no jitter."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...program.kernels import Kernel
from ...spec.arrays import Array, Floats
from ..hockney import long_seconds, pace
from ..machine import Machine, MessageCosts


@dataclass(frozen=True)
class LeastMessage:
    """Seconds, which also hold for any larger message."""

    sending: Floats
    latency: Floats
    carrying: Floats
    receiving: Floats
    eager: Array

    @property
    def whole(self) -> Floats:
        return self.sending + self.latency + self.carrying + self.receiving

    @property
    def awaited(self) -> Floats:
        """By a sender that has handed it over. An eager message leaves without it."""
        return np.where(self.eager, 0.0, self.latency + self.carrying)


def _from_here_up(costs: MessageCosts, size: Floats) -> tuple[Floats, Floats, Floats, Array]:
    """A calibration may price a larger message below a smaller one, so later ranges count too."""
    start, overhead, efficiency, processor, _ = np.array(costs.ranges).T
    index = np.searchsorted(start, size, side="right") - 1

    def least(column: Floats) -> Floats:
        return np.minimum.accumulate(np.append(column, np.inf)[::-1])[::-1]

    own = np.minimum(costs.of_many(size)[0], least(processor)[index + 1])
    carried = size * least(1 / efficiency)[index]
    return own, least(overhead)[index], carried, size <= costs.eager_limit


def least_message(
    machine: Machine, senders: ArrayLike, receivers: ArrayLike, size_bytes: ArrayLike
) -> LeastMessage:
    """The arguments broadcast against each other."""
    sender, receiver, size = np.broadcast_arrays(senders, receivers, np.asarray(size_bytes, float))
    here, there = machine.node_of[sender], machine.node_of[receiver]
    paths = machine.fabric.paths(here.ravel(), there.ravel())
    within, own = here == there, sender == receiver
    latency = np.where(within, machine.port_latency_seconds, paths[0].reshape(size.shape))
    bandwidth = np.where(within, machine.port_bandwidth, paths[1].reshape(size.shape))
    processor, overhead, carried, eager = np.where(
        within, _from_here_up(machine.within_node, size), _from_here_up(machine.between_nodes, size)
    )
    processor = np.where(own, machine.loop.own_message, processor)
    return LeastMessage(
        processor * machine.slowdown[sender],
        np.where(own, 0.0, latency + overhead),
        np.where(own, 0.0, carried / bandwidth),
        processor * machine.slowdown[receiver],
        eager.astype(bool),
    )


def least_through_ports(machine: Machine, node: int, size_bytes: float) -> float:
    """For so much to leave a node, or to enter it."""
    efficiency = max(entry[2] for entry in machine.between_nodes.ranges)
    return float(size_bytes and size_bytes / efficiency / machine.fabric.node_bandwidth[node])


def least_long(
    machine: Machine, kernel: Kernel, amount: ArrayLike, rows: ArrayLike, calls: int
) -> Floats:
    """For each process, were a core its own. Where there are fewer values, they repeat."""
    sizes = (np.resize(np.asarray(each), machine.workers) for each in (amount, rows))
    seconds = long_seconds(machine, kernel, next(sizes), next(sizes), calls)
    return seconds * machine.slowdown / pace(machine)


def least_call(
    machine: Machine, worker: int, kernel: Kernel, amount: float, rows: float, brief: bool = False
) -> float:
    """On the processor or on a device."""
    seconds = machine.kernel_seconds(worker, kernel, amount, rows, brief)
    return (
        seconds if machine.runs_apart(worker, kernel) else seconds * machine.slowdown.item(worker)
    )
