"""A lower bound on a script, from the longest path through a few of its workers.

`lower_bound.py` adds up one worker's own time. This also follows the waits between the chosen
workers, such as the bubble of a pipeline. Requests, transfers and locks count as zero.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ..cluster.endpoints import list_routes
from ..program.collectives import Call, collective_steps
from ..program.schedule import NOBODY, Groups, Schedule
from ..program.script import Collective, Compute, SendRecv, Step, Wait
from ..spec.arrays import Floats, Ints
from .flow_plans import FlowPlan, stage_messages
from .lower_bound import message_bounds, min_kernel_seconds, min_schedule_seconds
from .machine import Machine

_Advance = Callable[[Floats], None]
"""Moves the followed workers' clocks through one step."""


def _plan_seconds(machine: Machine, plan: FlowPlan) -> Floats:
    """Return each group's time in a flow plan, if it had the links to itself."""
    members, links_in_all = plan.groups.members, len(machine.capacity)
    seconds = np.full(len(members), plan.latency_seconds + plan.protocol_seconds)
    for stage in filter(None, plan.stages):
        senders, receivers, link_bytes, _ = stage_messages(members, stage)
        flows, links, stripes = list_routes(machine.endpoints, senders, receivers, True)
        group_of = flows // (len(senders) // len(members))
        used, place = np.unique(group_of * links_in_all + links, return_inverse=True)
        busy = np.bincount(place, link_bytes[flows] / stripes / machine.capacity[links])
        longest = np.zeros(len(members))
        np.maximum.at(longest, used // links_in_all, busy)
        seconds += longest
    return seconds


class _Walk:
    def __init__(self, machine: Machine, steps: Sequence[Step], followed: Ints) -> None:
        self._machine, self._followed = machine, followed
        self._clock_of = np.full(machine.workers, NOBODY)
        self._clock_of[followed] = np.arange(len(followed))
        self._kernel_seconds: dict[tuple[object, ...], float] = {}
        self._rows: dict[tuple[Call, bool, int], dict[bytes, Ints]] = defaultdict(dict)
        """For each call, all the followed workers' groups, so that it is priced just once."""
        self._call_seconds: dict[tuple[Call, bool, int], dict[bytes, Floats]] = {}
        for step in steps:
            if isinstance(step, Collective):
                self._rows[self._key(step)] |= {row.tobytes(): row for row in self._groups(step)}

    def _groups(self, step: Collective | SendRecv) -> Ints:
        """Return those of a step's groups that have a followed worker."""
        members = step.groups.members if step.groups else np.arange(self._machine.workers)[None, :]
        return np.asarray(members[(self._clock_of[members] != NOBODY).any(axis=1)])

    def _key(self, step: Collective) -> tuple[Call, bool, int]:
        return step.call, step.by_nccl, step.groups.size if step.groups else self._machine.workers

    def clocks_of(self, step: Step) -> Ints:
        clocks = self._clock_of[step.workers_among(self._machine.workers)]
        return np.asarray(clocks[clocks != NOBODY])

    def advance(self, step: Step) -> _Advance:
        match step:
            case Compute():
                return self._compute(step)
            case Collective():
                return self._collective(step)
            case SendRecv():
                return self._send_recv(step)
        return lambda clocks: None

    def _compute(self, step: Compute) -> _Advance:
        workers, seconds = step.workers_among(self._machine.workers), np.zeros(len(self._followed))
        amounts, rows = np.atleast_1d(step.amount), np.atleast_1d(step.rows)
        for index in np.flatnonzero(self._clock_of[workers] != NOBODY).tolist():
            worker = workers.item(index)
            work = step.kernel, amounts.item(index % amounts.size), rows.item(index % rows.size)
            if (key := (worker, *work)) not in self._kernel_seconds:
                idle = step.workers is None and not any(work[1:])
                least = 0.0 if idle else min_kernel_seconds(self._machine, worker, *work)
                self._kernel_seconds[key] = least
            seconds[self._clock_of[worker]] = self._kernel_seconds[key]

        def advance(clocks: Floats) -> None:
            clocks += seconds

        return advance

    def _price(self, call: Call, by_nccl: bool, rows: list[Ints]) -> dict[bytes, Floats]:
        """Return the least time of each followed member of each group."""
        machine, found = self._machine, {}
        if by_nccl and len(rows[0]) > 1:
            of_group: dict[bytes, float] = defaultdict(float)
            for plan in machine.library.by_nccl(call.for_library(Groups(np.array(rows)))):
                least = _plan_seconds(machine, plan).tolist()
                for members, seconds in zip(plan.groups.members, least, strict=True):
                    of_group[np.sort(members).tobytes()] += seconds
            return {row.tobytes(): np.array([of_group[np.sort(row).tobytes()]]) for row in rows}
        for row in rows:
            schedule = Schedule(collective_steps(call, Groups(row[None, :]), machine.node_of))
            own = row[self._clock_of[row] != NOBODY].tolist()
            found[row.tobytes()] = np.array(
                [min_schedule_seconds(machine, w, schedule) for w in own]
            )
        return found

    def _collective(self, step: Collective) -> _Advance:
        """Where every member needs the others' data, none ends before the last has begun."""
        if (key := self._key(step)) not in self._call_seconds and self._rows[key]:
            self._call_seconds[key] = self._price(*key[:2], list(self._rows[key].values()))
        seconds, meeting = np.zeros(len(self._followed)), []
        for row in self._groups(step):
            own = self._clock_of[row]
            own = own[own != NOBODY]
            seconds[own] = step.times * self._call_seconds[key][row.tobytes()]
            if len(own) > 1 and step.call.collective not in ("broadcast", "reduce"):
                meeting.append(own)

        def advance(clocks: Floats) -> None:
            begun = [clocks[own].max() for own in meeting]
            clocks += seconds
            for own, last in zip(meeting, begun, strict=True):
                clocks[own] = np.maximum(clocks[own], last)

        return advance

    def _send_recv(self, step: SendRecv) -> _Advance:
        sources, destinations, sizes = step.messages(self._groups(step))
        both = (self._clock_of[sources] != NOBODY) & (self._clock_of[destinations] != NOBODY)
        if step.call or not both.any():
            return lambda clocks: None
        sources, destinations = sources[both], destinations[both]
        least = message_bounds(self._machine, sources, destinations, sizes[both])
        is_held = ~least.eager & self._machine.is_rendezvous(sources, destinations)
        senders, receivers = self._clock_of[sources], self._clock_of[destinations]
        flight = least.latency + least.carrying

        def advance(clocks: Floats) -> None:
            ready = clocks[senders] + least.sending
            arrived = np.maximum(ready, clocks[receivers] * is_held) + flight
            clocks[senders] = np.where(least.eager, ready, arrived)
            clocks[receivers] = np.maximum(clocks[receivers], arrived) + least.receiving

        return advance


def min_script_seconds(machine: Machine, steps: Sequence[Step], followed: Ints) -> Floats:
    """Return the earliest moment at which each followed worker can end one pass of a script."""
    distinct = list(dict.fromkeys(step for step in steps if step.every == 1))
    walk = _Walk(machine, distinct, followed)
    advances = {step: walk.advance(step) for step in distinct}
    takers = {step: walk.clocks_of(step) for step in distinct if step.overlap or type(step) is Wait}
    main = np.zeros(len(followed))
    streams = defaultdict[str, Floats](lambda: np.zeros(len(followed)))
    for step in filter(advances.__contains__, steps):
        if step.overlap:
            own, clocks = takers[step], streams[step.stream]
            clocks[own] = np.maximum(clocks, main)[own]
            advances[step](clocks)
        elif type(step) is Wait:
            for name in filter(step.waits_for, streams):
                main[takers[step]] = np.maximum(main, streams[name])[takers[step]]
        else:
            advances[step](main)
    return np.asarray(np.max([main, *streams.values()], axis=0))
