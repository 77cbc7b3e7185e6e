"""Lower bounds on messages, kernels and whole programs.

They assume that no link is shared, no peer is late and there is no jitter, so a simulation never
takes less. A script is bounded through the program that it compiles to.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..program import operations as op
from ..program.kernels import Kernel
from ..program.schedule import NOBODY, Schedule
from ..spec.arrays import Array, Floats
from .links import NO_LINK
from .machine import Machine, MessageCosts
from .primitives import brief_core_seconds, long_core_seconds, long_traffic, pace

_EMPTY_REPLY = op.Message(0, (), op.Payload())


@dataclass(frozen=True)
class MessageBounds:
    """Lower bounds on the parts of a message, in seconds. They hold for larger messages too."""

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
        """How long the sender waits for it. An eager message needs no wait."""
        return np.where(self.eager, 0.0, self.latency + self.carrying)


def _from_here_up(costs: MessageCosts, size: Floats) -> tuple[Floats, Floats, Floats, Array]:
    """Return the least costs at this size or above, since a calibration need not be monotonic."""
    start, overhead, efficiency, processor, _ = np.array(costs.ranges).T
    index = np.searchsorted(start, size, side="right") - 1

    def least(column: Floats) -> Floats:
        return np.minimum.accumulate(np.append(column, np.inf)[::-1])[::-1]

    own = np.minimum(costs.of_many(size)[0], least(processor)[index + 1])
    carried = size * least(1 / efficiency)[index]
    return own, least(overhead)[index], carried, size <= costs.eager_limit


def message_bounds(
    machine: Machine,
    senders: ArrayLike,
    receivers: ArrayLike,
    size_bytes: ArrayLike,
    striped: ArrayLike = False,
) -> MessageBounds:
    """Return the bounds for messages. The arguments broadcast against each other."""
    sender, receiver, size = np.broadcast_arrays(senders, receivers, np.asarray(size_bytes, float))
    within, latency, bandwidth = machine.paths(sender, receiver, striped)
    own = sender == receiver
    processor, overhead, carried, eager = np.where(
        within, _from_here_up(machine.within_node, size), _from_here_up(machine.between_nodes, size)
    )
    processor = np.where(own, machine.loop.own_message, processor)
    return MessageBounds(
        processor * machine.slowdown[sender],
        np.where(own, 0.0, latency + overhead),
        np.where(own, 0.0, carried / bandwidth),
        processor * machine.slowdown[receiver],
        eager.astype(bool),
    )


def min_port_seconds(machine: Machine, node: int, size_bytes: float) -> float:
    """Return the least time in which so many bytes can leave a node, or enter it."""
    efficiency = max(entry[2] for entry in machine.between_nodes.ranges)
    return float(size_bytes and size_bytes / efficiency / machine.fabric.node_bandwidth[node])


def traffic_of(machine: Machine, kernel: Kernel, amount: Array, rows: Array) -> Floats:
    """Return each process's bytes through the memory. Shorter arrays of sizes are repeated."""
    return long_traffic(
        machine, kernel, *(np.resize(each, machine.workers) for each in (amount, rows))
    )


def min_memory_seconds(machine: Machine, traffic: Floats) -> float:
    """Return the least time in which the sockets' memory carries each worker's bytes."""
    memory, workers = machine.memory, len(traffic)
    seconds = traffic / memory.bandwidth[:workers] * (memory.shared_link[:workers] != NO_LINK)
    return float(np.bincount(memory.link[:workers], seconds).max())


def min_long_seconds(
    machine: Machine, kernel: Kernel, amount: ArrayLike, rows: ArrayLike, calls: int
) -> Floats:
    """Return each process's least time for a long kernel. Shorter arrays of sizes are repeated."""
    amounts, visits = (np.resize(np.asarray(each), machine.workers) for each in (amount, rows))
    seconds = long_core_seconds(machine, kernel, amounts, visits, calls)
    in_memory = long_traffic(machine, kernel, amounts, visits) / machine.memory.bandwidth
    return np.asarray(np.maximum(seconds * machine.slowdown / pace(machine), in_memory))


def min_kernel_seconds(
    machine: Machine, worker: int, kernel: Kernel, amount: float, rows: float, brief: bool = False
) -> float:
    """Return the least time of one call of a kernel, on the processor or on a device."""
    seconds = machine.kernel_seconds(worker, kernel, amount, rows, brief)
    if not seconds or machine.runs_off_host(worker, kernel):
        return seconds
    traffic = machine.kernel_traffic(worker, kernel, amount, rows)
    return max(
        seconds * machine.slowdown.item(worker), traffic / machine.memory.bandwidth.item(worker)
    )


def min_schedule_seconds(machine: Machine, worker: int, schedule: Schedule) -> float:
    """Return a worker's least time in a schedule. Of a flow plan, only the delay counts."""
    seconds, sent, received = 0.0, [], []
    handled = defaultdict[Kernel | None, list[float]](list)
    for step in machine.library.priced(schedule).steps:
        if (position := step.groups.find(worker)) is None:
            continue
        (group, rank), computing = position, 0.0
        if work := step.computation:
            sizes = work.amount.at(rank), work.rows.at(rank)
            computing = min_kernel_seconds(machine, worker, work.kernel, *sizes)
        seconds += computing
        seconds += step.pace.delay_seconds if step.pace else 0.0
        if (exchange := step.exchange) is None or step.pace:
            continue
        if (to := exchange.to.at(rank)) != NOBODY:
            size = exchange.size_bytes.at(rank)
            sent.append((step.groups.members.item(group, to), size, computing, step.striped))
            handled[exchange.pack].append(size)
        if (source := exchange.source.at(rank)) != NOBODY:
            size = exchange.size_bytes.at(source)
            received.append((step.groups.members.item(group, source), size))
            handled[exchange.unpack].append(size)
    if sent:
        peers, sizes, meanwhile, striped = zip(*sent, strict=True)
        leaving = message_bounds(machine, worker, peers, sizes, striped)
        seconds += leaving.sending.sum() + np.maximum(leaving.awaited - meanwhile, 0).sum()
    if received:
        peers, sizes = zip(*received, strict=True)
        seconds += float(message_bounds(machine, peers, worker, sizes).receiving.sum())
    seconds += sum(
        float(brief_core_seconds(machine, worker, *each).sum()) for each in handled.items()
    )
    return float(seconds * (schedule.iterations or 1))


def _transfer_seconds(machine: Machine, worker: int, transfer: op.Transfer) -> float:
    path = machine.transfer_path(worker, transfer.route)
    per_byte = path.processor_seconds_per_byte * machine.slowdown[worker]
    per_byte += path.seconds_per_byte(machine.capacity)
    return float(transfer.calls * path.latency_seconds + transfer.size_bytes * per_byte)


def min_phase_seconds(
    machine: Machine, worker: int, program: op.Program[Any]
) -> dict[op.PhaseName, float]:
    """Return a lower bound on each phase of a worker's program, as the sum of its own work.

    Single messages and spawned programs count as zero, and every reply is taken to be empty.
    """
    seconds = defaultdict[op.PhaseName, float](float)
    phase: op.PhaseName = "train"
    value: Any = None
    while True:
        try:
            operation, value = program.send(value), None
        except StopIteration:
            return seconds
        match operation:
            case op.Enter():
                phase = operation.phase
            case op.Play():
                seconds[phase] += min_schedule_seconds(machine, worker, operation.schedule)
            case op.Compute(kernel, amount, rows, brief=brief):
                amount /= operation.stretch
                seconds[phase] += min_kernel_seconds(machine, worker, kernel, amount, rows, brief)
            case op.Transfer():
                seconds[phase] += _transfer_seconds(machine, worker, operation)
            case op.Sleep():
                seconds[phase] += operation.seconds
            case op.Wait():
                value = [_EMPTY_REPLY] * len(operation.handles)
            case op.Clock():
                value = 0.0
