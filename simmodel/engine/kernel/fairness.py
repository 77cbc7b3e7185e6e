"""Max-min fair rates, updated only on the links that a starting or ending flow affects.

Each full link has a level, and a flow's rate is the least of its cap and its links' levels. The
rates are max-min fair exactly when no link is over its capacity and every link with a level is
full. A link that may break this is dirty. It is repaired by sharing it again among its flows, given
what their other links allow them, which may in turn dirty those links. The lowest level is correct
after one visit and stays correct, then the next lowest, and so the process ends.
"""

from __future__ import annotations

import numpy as np

from ...compiled.jit import inlined, int64, subroutine
from .state import FLOWING, NONE, State, free_entry, schedule

_ROUNDING = 1e-12


@inlined
def _load(state: State, number: int, change: float) -> None:
    link = state.links[number]
    link["load"] += change
    is_affected = link["level"] < np.inf or link["load"] > link["capacity"] * (1 + _ROUNDING)
    if is_affected and not link["dirty"]:
        link["dirty"] = True
        state.dirty[(state.dirty_first + state.dirty_count) & (len(state.dirty) - 1)] = number
        state.dirty_count += 1


@inlined
def _note_change(state: State, index: int) -> None:
    state.activities[index]["changed"] = True
    state.changed[state.changed_count] = index
    state.changed_count += 1


@subroutine
def join(state: State, index: int) -> None:
    """Start an activity's flow, at the rate that the present levels allow."""
    activity, entries = state.activities[index], state.entries
    rate, place = activity["cap"], int64(activity["first_entry"])
    while place != NONE:
        rate = min(rate, state.links[entries[place]["link"]]["level"])
        place = entries[place]["next_hop"]
    place = activity["first_entry"]
    while place != NONE:
        entry = entries[place]
        link = state.links[entry["link"]]
        entry["before"], entry["after"] = NONE, link["first_entry"]
        if link["first_entry"] != NONE:
            entries[link["first_entry"]]["before"] = place
        link["first_entry"] = place
        _load(state, int64(entry["link"]), rate)
        place = entry["next_hop"]
    activity["phase"], activity["rate"], activity["since"] = FLOWING, rate, state.clock
    activity["remaining"] = activity["amount"]
    if state.dirty_count:  # its rate may yet change, so it is scheduled once that is settled
        _note_change(state, index)
        schedule(state, index, np.inf)
    else:
        schedule(state, index, state.clock + activity["amount"] / rate)


@subroutine
def leave(state: State, index: int) -> None:
    """Take an activity that has ended off its links."""
    activity, entries = state.activities[index], state.entries
    place = int64(activity["first_entry"])
    while place != NONE:
        entry = entries[place]
        link = state.links[entry["link"]]
        link["carried"] += activity["amount"]
        if entry["before"] == NONE:
            link["first_entry"] = entry["after"]
        else:
            entries[entry["before"]]["after"] = entry["after"]
        if entry["after"] != NONE:
            entries[entry["after"]]["before"] = entry["before"]
        if link["first_entry"] == NONE:
            link["load"], link["level"] = 0.0, np.inf
        else:
            _load(state, int64(entry["link"]), -activity["rate"])
        following = entry["next_hop"]
        free_entry(state, place)
        place = following


@inlined
def _offer(state: State, index: int, number: int) -> float:
    """Return the rate that a flow could have without this link."""
    offer, place = state.activities[index]["cap"], int64(state.activities[index]["first_entry"])
    while place != NONE:
        entry = state.entries[place]
        if entry["link"] != number:
            offer = min(offer, state.links[entry["link"]]["level"])
        place = entry["next_hop"]
    return float(offer)


@inlined
def _water_level(state: State, count: int, capacity: float) -> float:
    """Return the level at which Σ min(offer, level) fills the link."""
    level, held = capacity / count, count
    while True:
        below, above = 0.0, 0
        for flow in range(count):
            is_below = state.offers[flow] < level
            below += state.offers[flow] if is_below else 0.0
            above += not is_below
        if above >= held or above == 0:
            return level
        level, held = (capacity - below) / above, above


@inlined
def _set_rate(state: State, index: int, rate: float, number: int) -> None:
    activity = state.activities[index]
    if not activity["changed"]:
        _note_change(state, index)
        moved = activity["rate"] * (state.clock - activity["since"])
        activity["remaining"] = max(0.0, activity["remaining"] - moved)
        activity["since"] = state.clock
        if activity["amount"] == np.inf:
            _credit(state, index, moved)
    place = int64(activity["first_entry"])
    while place != NONE:
        entry = state.entries[place]
        if entry["link"] != number:
            _load(state, int64(entry["link"]), rate - activity["rate"])
        place = entry["next_hop"]
    activity["rate"] = rate


@subroutine
def _credit(state: State, index: int, moved: float) -> None:
    """An endless flow never leaves, so its links are credited as it goes."""
    place = int64(state.activities[index]["first_entry"])
    while place != NONE:
        state.links[state.entries[place]["link"]]["carried"] += moved
        place = state.entries[place]["next_hop"]


@subroutine
def _share_out(state: State, number: int) -> int:
    """Share a link among its flows, and return their number."""
    link, entries = state.links[number], state.entries
    count, wanted, place = 0, 0.0, int64(link["first_entry"])
    while place != NONE:
        state.offers[count] = offer = _offer(state, int64(entries[place]["activity"]), number)
        count, wanted, place = count + 1, wanted + offer, entries[place]["after"]
    if wanted <= link["capacity"] * (1 + _ROUNDING):
        link["level"], link["load"] = np.inf, wanted
    else:
        link["level"] = _water_level(state, count, link["capacity"])
        link["load"] = link["capacity"]
    place = link["first_entry"]
    for flow in range(count):
        index, rate = int64(entries[place]["activity"]), min(state.offers[flow], link["level"])
        if abs(rate - state.activities[index]["rate"]) > _ROUNDING * rate:
            _set_rate(state, index, rate, number)
        place = entries[place]["after"]
    return count


@subroutine
def rebalance(state: State, max_visits: int) -> int:
    """Repair dirty links, and return the flows visited. Pause after `max_visits`."""
    visits = 0
    while state.dirty_count:
        if visits >= max_visits:
            return visits
        number = int64(state.dirty[state.dirty_first])
        state.dirty_first = (state.dirty_first + 1) & (len(state.dirty) - 1)
        state.dirty_count -= 1
        state.links[number]["dirty"] = False
        visits += _share_out(state, number)
    for place in range(state.changed_count):
        index = int64(state.changed[place])
        activity = state.activities[index]
        activity["changed"] = False
        schedule(state, index, state.clock + activity["remaining"] / activity["rate"])
    state.changed_count = 0
    return visits
