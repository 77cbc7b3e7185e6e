"""The kernel's tables, and the lists that hand out their rows."""

from __future__ import annotations

import numpy as np

from ...cluster.routes import Router
from ...compiled.block import Block, nested, real, record, table, whole
from ...compiled.jit import inlined
from ...tracing.log import MESSAGE, SPAN

NONE = -1

# What an activity is for.
FOR_PYTHON, FOR_MESSAGE, FOR_PLAYER = range(3)
# How far it has come.
HELD, DELAYED, FLOWING, ARRIVED, FREE = range(5)

ACTIVITY = record(
    remaining="f8",
    amount="f8",
    rate="f8",
    since="f8",
    cap="f8",
    fitted="f8",
    size_bytes="f8",
    first_entry="i4",
    next="i4",
    next_queued="i4",
    source="i4",
    worker="i4",
    noted="i4",
    purpose="i1",
    phase="i1",
    changed="?",
    matched="?",
    eager="?",
)
"""A message or a stretch of processor time: a delay, and then an amount that flows over links."""

ENTRY = record(link="i4", activity="i4", next_hop="i4", before="i4", after="i4")
"""One link of one route. It is on its activity's list and, while that flows, on its link's."""

LINK = record(
    capacity="f8", load="f8", level="f8", latency="f8", carried="f8", first_entry="i4", dirty="?"
)
"""`level` is the rate to which a full link holds its flows; it is infinite on one with room."""

WORKER = record(
    slowdown="f8",
    busy="f8",
    long_stretch="f8",
    number="i4",
    node="i4",
    port_link="i4",
    loop_link="i4",
    core_link="i4",
    # Its place in a schedule.
    first_step="i4",
    last_step="i4",
    step="i4",
    stage="i4",
    rank="i4",
    to="i4",
    source="i4",
    awaiting="i4",
    pending="i4",
    inbox_first="i4",
    inbox_last="i4",
    track="i4",
    woken_by="i4",
    passes_left="i8",
    iteration="i8",
    steps_begun="i8",
    seed="i8",
    is_main="?",
    sent_bytes="f8",
    arrived_bytes="f8",
    began="f8",
    stage_since="f8",
    # Its totals, over schedules.
    compute_seconds="f8",
    bytes_sent="i8",
    bytes_received="i8",
)
"""A worker as the player of one stream. Row s × W + w is stream s of the worker whose `number` is
w, and exchanges messages with the rows of the same stream."""

PER_RANK = record(start="i8", row_stride="i4", columns="i4", shift="i4")
RATES = record(per_call="f8", per_unit="f8", per_row="f8", crowding="f8")
MESSAGE_RANGE = record(size="f8", overhead="f8", efficiency="f8", processor="f8", per_byte="f8")
STEP = record(
    seats="i8",
    jitter="f8",
    fitted="f8",
    to="i4",
    source="i4",
    size="i4",
    pack="i4",
    unpack="i4",
    dense="i4",
    encode="i4",
    decode="i4",
    count="i4",
    amount="i4",
    rows="i4",
    rates="i4",
)
"""Its fields are rows of `per_rank` and `rates`, or NONE. From `seats` on, that table has each
worker's rank, and then where each worker's group is listed."""


class State(Block):
    clock = real()
    router = nested(Router)
    links = table(LINK)
    workers = table(WORKER)
    worker_count = whole()

    activities = table(ACTIVITY)
    free_activity = whole()
    spare_activities = whole()
    entries = table(ENTRY)
    free_entry = whole()
    spare_entries = whole()
    agenda = table(np.float64)
    last_due = whole()
    first_queued = whole()
    last_queued = whole()
    queued_seconds = real()

    dirty = table(np.int32)
    dirty_first = whole()
    dirty_count = whole()
    changed = table(np.int32)
    changed_count = whole()
    offers = table(np.float64)
    ready = table(np.int32)
    ready_first = whole()
    ready_count = whole()
    ended = table(np.int64)
    ended_count = whole()

    steps = table(STEP)
    per_rank = table(PER_RANK)
    numbers = table(np.float64)
    seats = table(np.int32)
    rates = table(RATES)
    iteration_ends = table(np.float64)
    draws = table(np.int64)

    within_node = table(MESSAGE_RANGE)
    between_nodes = table(MESSAGE_RANGE)
    eager_within = real()
    eager_between = real()
    stream_within = whole()
    stream_between = whole()
    port_latency = real()
    own_message = real()
    handoff = real()
    resume = real()
    resume_share = real()
    jitter = real()
    jitter_seed = whole()

    # The log of schedules. It has all that begins before `noted_until`, which is 0 if none is kept.
    noted_until = real()
    spans = table(SPAN)
    span_count = whole()
    messages = table(MESSAGE)
    message_count = whole()


@inlined
def has_room(state: State) -> bool:
    """For all that one step of one player can start."""
    return state.spare_activities >= 4 and state.spare_entries >= 2 * len(state.router.path) + 4


@inlined
def new_activity(state: State, purpose: int, worker: int) -> int:
    index = state.free_activity
    activity = state.activities[index]
    state.free_activity = activity["next"]
    state.spare_activities -= 1
    activity["purpose"], activity["worker"], activity["phase"] = purpose, worker, HELD
    activity["first_entry"] = activity["next"] = NONE
    activity["cap"], activity["fitted"] = np.inf, 0.0
    return index


@inlined
def free_activity(state: State, index: int) -> None:
    state.activities[index]["next"], state.activities[index]["phase"] = state.free_activity, FREE
    state.free_activity = index
    state.spare_activities += 1


@inlined
def add_hop(state: State, index: int, link: int) -> None:
    activity, place = state.activities[index], state.free_entry
    entry = state.entries[place]
    state.free_entry = entry["next_hop"]
    state.spare_entries -= 1
    entry["link"], entry["activity"], entry["next_hop"] = link, index, activity["first_entry"]
    activity["first_entry"] = place
    activity["cap"] = min(activity["cap"], state.links[link]["capacity"])


@inlined
def free_entry(state: State, place: int) -> None:
    state.entries[place]["next_hop"] = state.free_entry
    state.free_entry = place
    state.spare_entries += 1
