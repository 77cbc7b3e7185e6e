"""Python's side of the compiled kernel: it fills the tables, and grows them when asked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...cost.machine import RESUME_SHARE, Machine
from ...program.operations import SCHEDULE_TAG, Operation, Receive, Send
from ...program.schedule import Schedule
from ...program.tally import Tally
from ...spec.arrays import Array, Floats
from ...tracing.log import Played
from . import events
from .agenda import enlarged
from .noting import played_log, start_log
from .packing import Packer
from .state import ACTIVITY, ENTRY, FLOWING, FREE, LINK, NONE, WORKER, State

_FIRST_ROWS = 64


def _queue_for(items: int) -> Array:
    """A ring buffer's length is a power of two."""
    return np.zeros(1 << items.bit_length(), np.int32)


def _longer(table: Array, rows: int) -> Array:
    return np.append(table, np.zeros(rows - len(table), table.dtype))


def _state_of(machine: Machine) -> State:
    links = np.zeros(len(machine.capacity), LINK)
    links["capacity"], links["level"], links["first_entry"] = machine.capacity, np.inf, NONE
    links["latency"][: len(machine.fabric.latency_seconds)] = machine.fabric.latency_seconds
    workers = np.zeros(machine.workers, WORKER)
    workers["node"] = machine.node_of
    for name in ("slowdown", "busy", "long_stretch", "port_link", "loop_link", "core_link"):
        workers[name] = getattr(machine, name)
    for name in ("awaiting", "inbox_first", "began"):
        workers[name] = NONE
    return State(
        router=machine.fabric.router,
        links=links,
        workers=workers,
        activities=np.zeros(0, ACTIVITY),
        entries=np.zeros(0, ENTRY),
        agenda=[],
        first_queued=NONE,
        queued_seconds=np.inf,
        changed=[],
        ended=[],
        dirty=_queue_for(len(links)),
        ready=_queue_for(machine.workers),
        iteration_ends=[],
        draws=np.zeros(machine.workers),
        within_node=machine.within_node.ranges,
        between_nodes=machine.between_nodes.ranges,
        eager_within=machine.within_node.eager_limit,
        eager_between=machine.between_nodes.eager_limit,
        stream_within=machine.within_node.stream,
        stream_between=machine.between_nodes.stream,
        port_latency=machine.port_latency_seconds,
        own_message=machine.loop.own_message,
        handoff=machine.handoff_seconds,
        resume=machine.loop.resume,
        resume_share=RESUME_SHARE,
        jitter=machine.jitter,
        jitter_seed=machine.jitter_seed,
    )


class CompiledFlows:
    def __init__(self, machine: Machine) -> None:
        self._state = _state_of(machine)
        self._packer = Packer(self._state, machine.kernels)
        self.draws = self._state.draws
        """How many jitters each worker has drawn, within schedules and outside them."""
        self.idle = False
        self._schedules: dict[int, Schedule] = {}
        """By their first row in the table of steps."""
        self._grow()
        for flow in machine.background:
            ends = flow.source_node, flow.destination_node
            self._begin(events.begin_background, *ends, float(flow.bytes_per_second))

    def _grow(self) -> None:
        """New rows join the front of their free list."""
        state = self._state
        if state.spare_activities < 8:
            old = len(state.activities)
            rows = 2 * old or _FIRST_ROWS
            state.activities = _longer(state.activities, rows)
            state.activities["next"][old:] = [*range(old + 1, rows), state.free_activity]
            state.activities["phase"][old:] = FREE
            state.free_activity, state.spare_activities = old, state.spare_activities + rows - old
            state.agenda = enlarged(state.agenda, rows)
            state.ended = _longer(state.ended, rows + len(state.workers))
            state.changed, state.offers = _longer(state.changed, rows), np.zeros(rows)
        if state.spare_entries < (wanted := 4 * len(state.router.path) + _FIRST_ROWS):
            old = len(state.entries)
            rows = 2 * old + wanted
            state.entries = _longer(state.entries, rows)
            state.entries["next_hop"][old:] = np.append(np.arange(old + 1, rows), state.free_entry)
            state.free_entry, state.spare_entries = old, state.spare_entries + rows - old

    def _begin(self, entry_point: Callable[..., int], *arguments: Any) -> int:
        while (token := entry_point(self._state, *arguments)) == NONE:
            self._grow()
        return token

    def transfer(self, source: int, destination: int, size_bytes: int) -> int:
        return self._begin(events.begin_transfer, source, destination, float(size_bytes))

    def work(self, worker: int, seconds: float, on_loop: bool) -> int:
        return self._begin(events.begin_work, worker, seconds, on_loop)

    def carry(self, link: int, size_bytes: int) -> int:
        return self._begin(events.begin_carry, link, float(size_bytes))

    def play(self, worker: int, schedule: Schedule, first_iteration: int) -> int:
        state, (first, last) = self._state, self._packer.steps_of(schedule)
        self._schedules[first] = schedule
        if schedule.iterations is None:
            first_iteration = NONE
        elif first_iteration + schedule.iterations > len(state.iteration_ends):
            rows = first_iteration + schedule.iterations
            state.iteration_ends = _longer(state.iteration_ends, rows)
        passes = schedule.iterations or 1
        events.begin_play(state, worker, first, last, passes, first_iteration, schedule.seed)
        return ~worker

    def advance(self, until: float) -> tuple[float, list[int]]:
        state = self._state
        while (reason := events.advance(state, float(until))) in (events.FULL, events.BUSY):
            if reason == events.FULL:
                self._grow()
            elif state.clock < until and not state.ended_count:
                break  # SimPy has nothing to do at this moment, so progress can be shown
        self.idle = reason == events.IDLE
        tokens = state.ended[: state.ended_count].tolist()
        state.ended_count = 0
        return state.clock, tokens

    def keep_log(self, most_spans: int) -> None:
        start_log(self._state, most_spans)

    def log_on(self, worker: int, track: int) -> None:
        self._state.workers["track"][worker] = track

    def log(self) -> Played:
        return played_log(self._state, self._schedules)

    def link_bytes(self) -> Floats:
        state = self._state
        carried = state.links["carried"].copy()
        for flow in state.activities[state.activities["phase"] == FLOWING]:
            place = flow["first_entry"]
            while place != NONE:
                carried[state.entries[place]["link"]] += flow["rate"] * (
                    state.clock - flow["since"]
                )
                place = state.entries[place]["next_hop"]
        return carried

    @property
    def partial_marks(self) -> float:
        """How far the workers are into the schedules that they are playing, in iterations."""
        players = self._state.workers[self._state.workers["passes_left"] > 0]
        passes = players["steps_begun"] / (players["last_step"] - players["first_step"])
        return float(passes.sum())

    def awaited(self, worker: int) -> list[Operation]:
        player = self._state.workers[worker]
        if player["awaiting"] == NONE:
            return [Send(int(player["to"]), SCHEDULE_TAG)]
        return [Receive(int(player["awaiting"]), SCHEDULE_TAG)]

    @property
    def iteration_ends(self) -> list[float]:
        return list(self._state.iteration_ends.tolist())

    def hand_over_counts(self, tally: Tally) -> None:
        """What has happened inside schedules since the last call."""
        totals = ["compute_seconds", "bytes_sent", "bytes_received"]
        rows = self._state.workers[totals].tolist()
        for worker, (seconds, sent, received) in zip(tally.workers.values(), rows, strict=True):
            worker.compute_seconds += seconds
            worker.bytes_sent += sent
            worker.bytes_received += received
        for name in totals:
            self._state.workers[name] = 0
