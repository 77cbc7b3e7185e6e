"""Each activity's next event, in a tournament tree whose root is the earliest time.

Activity i is leaf n + i, and node k holds the earlier of nodes 2k and 2k + 1. Unlike in a heap, the
path of an update is known beforehand, so the processor has no load to wait for.

Messages mostly have one latency, and so end it in the order in which they began. Those wait in a
plain queue beside the tree.
"""

from __future__ import annotations

import numpy as np

from ...compiled.jit import inlined
from ...spec.arrays import Floats
from .state import NONE, State


@inlined
def schedule(state: State, index: int, seconds: float) -> None:
    """An activity with no event is scheduled for infinity."""
    agenda, node = state.agenda, len(state.activities) + index
    while node and agenda[node] != seconds:
        agenda[node], other = seconds, agenda[node ^ 1]
        seconds = seconds if seconds < other else other
        node >>= 1


@inlined
def schedule_latency(state: State, index: int, seconds: float) -> None:
    if state.first_queued == NONE:
        state.first_queued, state.queued_seconds = index, seconds
    elif seconds >= state.activities[state.last_queued]["since"]:
        state.activities[state.last_queued]["next_queued"] = index
    else:
        schedule(state, index, seconds)
        return
    state.last_queued = index
    state.activities[index]["since"], state.activities[index]["next_queued"] = seconds, NONE


@inlined
def next_seconds(state: State) -> float:
    return float(min(state.agenda[1], state.queued_seconds))


@inlined
def take_next(state: State) -> int:
    """The activity whose event is first. The caller schedules it anew."""
    if state.agenda[1] < state.queued_seconds:
        return _earliest_leaf(state)
    index = state.first_queued
    state.first_queued = following = state.activities[index]["next_queued"]
    state.queued_seconds = np.inf if following == NONE else state.activities[following]["since"]
    return index


@inlined
def _earliest_leaf(state: State) -> int:
    """Where many events share a moment, the leaf after the last one is usually due too."""
    agenda, leaves = state.agenda, len(state.activities)
    node = leaves + ((state.last_due + 1) & (leaves - 1))
    if agenda[node] != agenda[1]:
        node = 1
        while node < leaves:
            node = 2 * node + (agenda[2 * node + 1] < agenda[2 * node])
    state.last_due = node - leaves
    return node - leaves


def enlarged(agenda: Floats, activities: int) -> Floats:
    """For a larger power of two of activities."""
    levels = [np.full(activities, np.inf)]
    levels[0][: len(agenda) // 2] = agenda[len(agenda) // 2 :]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0].reshape(-1, 2).min(axis=1))
    return np.concatenate([[np.inf], *levels])
