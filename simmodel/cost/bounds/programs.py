"""A lower bound on any worker's program: the sum of what it does itself, with no peer late."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from ...program import operations as op
from ...program.kernels import Kernel
from ...program.schedule import NOBODY, Schedule, fitted_seconds
from ..hockney import brief_seconds
from ..machine import Machine
from .floors import least_call, least_message

_EMPTY_REPLY = op.Message(0, (), op.Payload())


def _played(machine: Machine, worker: int, schedule: Schedule) -> float:
    """A round that is priced by a library's fit counts for nothing."""
    seconds, sent, received = 0.0, [], []
    handled = defaultdict[Kernel | None, list[float]](list)
    for step in machine.library.priced(schedule).steps:
        if (seat := step.groups.find(worker)) is None:
            continue
        (group, rank), computing = seat, 0.0
        if work := step.computation:
            sizes = work.amount.at(rank), work.rows.at(rank)
            computing = least_call(machine, worker, work.kernel, *sizes)
        seconds += computing
        if (exchange := step.exchange) is None or fitted_seconds(exchange):
            continue
        if (to := exchange.to.at(rank)) != NOBODY:
            size = exchange.size_bytes.at(rank)
            sent.append((step.groups.members.item(group, to), size, computing))
            handled[exchange.pack].append(size)
        if (source := exchange.source.at(rank)) != NOBODY:
            size = exchange.size_bytes.at(source)
            received.append((step.groups.members.item(group, source), size))
            handled[exchange.unpack].append(size)
    if sent:
        peers, sizes, meanwhile = zip(*sent, strict=True)
        leaving = least_message(machine, worker, peers, sizes)
        seconds += leaving.sending.sum() + np.maximum(leaving.awaited - meanwhile, 0).sum()
    if received:
        peers, sizes = zip(*received, strict=True)
        seconds += float(least_message(machine, peers, worker, sizes).receiving.sum())
    seconds += sum(float(brief_seconds(machine, worker, *each).sum()) for each in handled.items())
    return float(seconds * (schedule.iterations or 1))


def _moved(machine: Machine, worker: int, transfer: op.Transfer) -> float:
    path = machine.transfer_path(worker, transfer.way)
    a_byte = path.processor_seconds_a_byte * machine.slowdown[worker]
    a_byte += 0 if path.link is None else 1 / machine.capacity[path.link]
    return float(transfer.calls * path.latency_seconds + transfer.size_bytes * a_byte)


def least_phase_seconds(
    machine: Machine, worker: int, program: op.Program[Any]
) -> dict[op.PhaseName, float]:
    """Single messages and spawned programs count for nothing, and every reply is empty."""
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
                seconds[phase] += _played(machine, worker, operation.schedule)
            case op.Compute(kernel, amount, rows, brief=brief):
                amount /= operation.stretch
                seconds[phase] += least_call(machine, worker, kernel, amount, rows, brief)
            case op.Transfer():
                seconds[phase] += _moved(machine, worker, operation)
            case op.Sleep():
                seconds[phase] += operation.seconds
            case op.Wait():
                value = [_EMPTY_REPLY] * len(operation.handles)
            case op.Clock():
                value = 0.0
