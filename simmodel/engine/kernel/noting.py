"""The kernel's log of the schedules that it plays, in the terms of every other log."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...program.schedule import Schedule
from ...tracing.log import COMPUTE, HANDLE, MESSAGE, SPAN, WAIT, Played
from .players import COMPUTED, PACKED, PREPARED, RECEIVED, UNPACKED, WAITING
from .state import State


def start_log(state: State, most_spans: int) -> None:
    """The tables take memory only as they fill."""
    state.spans = np.zeros(most_spans + len(state.workers), SPAN)
    state.messages = np.zeros(most_spans, MESSAGE)
    state.noted_until = np.inf


def played_log(state: State, schedules: Mapping[int, Schedule]) -> Played:
    """The kernel notes a stage and a step, which become a kind and a name."""
    names = {"send": 0, "receive": 1}
    name_of = np.zeros((len(state.steps), UNPACKED + 1), int)
    name_of[:, RECEIVED] = names["receive"]
    for first, schedule in schedules.items():
        for row, step in enumerate(schedule.steps, first):
            exchange, work = step.exchange, step.computation
            kernels = {COMPUTED: work.kernel if work else None}
            if exchange and exchange.encoded:
                codec = exchange.encoded.codec
                kernels |= {PACKED: codec.encode, UNPACKED: codec.decode}
            elif exchange:
                kernels |= {PACKED: exchange.pack, UNPACKED: exchange.unpack}
            for stage, kernel in kernels.items():
                if kernel:
                    name_of[row, stage] = names.setdefault(kernel.name, len(names))
    kind_of = np.full(UNPACKED + 1, COMPUTE)
    kind_of[[PREPARED, RECEIVED, WAITING]] = HANDLE, HANDLE, WAIT

    spans = state.spans[: state.span_count].copy()
    busy = spans["kind"] != WAITING
    spans["detail"][busy] = name_of[spans["detail"][busy], spans["kind"][busy]]
    spans["kind"] = kind_of[spans["kind"]]
    return Played(list(names), spans, state.messages[: state.message_count], state.noted_until)
