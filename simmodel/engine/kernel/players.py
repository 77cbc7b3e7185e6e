"""Plays each worker's part in a schedule, exactly as `program/expansion.py` would."""

from __future__ import annotations

from typing import Any

from ...cluster.routes import route
from ...compiled.hashing import uniform
from ...compiled.jit import inlined, int64, subroutine
from .fairness import join
from .state import (
    ARRIVED,
    DELAYED,
    FOR_MESSAGE,
    FOR_PLAYER,
    HELD,
    NONE,
    State,
    add_hop,
    free_activity,
    new_activity,
    schedule,
    schedule_latency,
)

# How far a player is into its step.
NEW, POSTED, PACKED, PREPARED, SENT, COMPUTED, WAITING, RECEIVED, UNPACKED = range(9)


@inlined
def same_node(state: State, worker: int, other: int) -> bool:
    return bool(state.workers[worker]["node"] == state.workers[other]["node"])


@inlined
def _range_of(state: State, worker: int, other: int, size_bytes: float) -> Any:
    ranges = state.within_node if same_node(state, worker, other) else state.between_nodes
    index = len(ranges) - 1
    while ranges[index]["size"] > size_bytes:
        index -= 1
    return ranges[index]


@inlined
def processor_seconds(state: State, worker: int, other: int, size_bytes: float) -> float:
    if worker == other:
        return state.own_message
    costs = _range_of(state, worker, other, size_bytes)
    return float(costs["processor"] + (size_bytes - costs["size"]) * costs["per_byte"])


@subroutine
def launch(state: State, index: int) -> None:
    """Launch a message. One without data has a latency, and takes no share of a link."""
    activity = state.activities[index]
    source, destination = int64(activity["source"]), int64(activity["worker"])
    sender, size = state.workers[source], activity["size_bytes"]
    costs = _range_of(state, source, destination, size)
    activity["amount"], delay = size / costs["efficiency"], costs["overhead"]
    if source == destination:
        delay = 0.0
    elif activity["fitted"]:
        delay = activity["fitted"]
    elif same_node(state, source, destination):
        delay += state.port_latency
        if size and sender["port_link"] != NONE:
            add_hop(state, index, int64(sender["port_link"]))
    else:
        nodes = int64(sender["node"]), int64(state.workers[destination]["node"])
        for hop in range(route(state.router, nodes[0], nodes[1])):
            link = int64(state.router.path[hop])
            delay += state.links[link]["latency"]
            if size:
                add_hop(state, index, link)
    activity["phase"] = DELAYED
    schedule_latency(state, index, state.clock + delay)


@subroutine
def start_work(state: State, purpose: int, worker: int, seconds: float, on_loop: bool) -> int:
    index, links = new_activity(state, purpose, worker), state.workers[worker]
    activity = state.activities[index]
    activity["amount"], activity["cap"] = seconds, 1.0
    if on_loop and links["loop_link"] != NONE:
        add_hop(state, index, int64(links["loop_link"]))
    if links["core_link"] != NONE:
        add_hop(state, index, int64(links["core_link"]))
    if activity["first_entry"] == NONE:
        activity["phase"] = DELAYED
        schedule(state, index, state.clock + seconds)
    else:
        join(state, index)
    return index


@inlined
def make_ready(state: State, worker: int) -> None:
    state.ready[(state.ready_first + state.ready_count) & (len(state.ready) - 1)] = worker
    state.ready_count += 1


@inlined
def _at(state: State, row: int, rank: int) -> float:
    numbers = state.per_rank[row]
    column = rank + numbers["shift"] if numbers["columns"] > 1 else 0
    if column >= numbers["columns"]:
        column -= numbers["columns"]
    return float(state.numbers[numbers["start"] + rank * numbers["row_stride"] + column])


@inlined
def _peer(state: State, step: Any, row: int, worker: int, rank: int) -> int:
    peer = NONE if row == NONE else int64(_at(state, row, rank))
    if peer == NONE:
        return NONE
    number = int64(state.workers[worker]["number"])
    members = state.members[step["members"] + state.worker_count + number]
    return int64(worker - number + state.members[members + peer])


@inlined
def _kernel_seconds(state: State, player: Any, row: int, amount: float, rows: float) -> float:
    if row == NONE:
        return 0.0
    rates = state.rates[row]
    varying = rates["per_unit"] * amount + rates["per_row"] * rows
    return float(rates["per_call"] + varying * (1 + (rates["crowding"] - 1) * player["busy"]))


@inlined
def _packing_seconds(state: State, step: Any, player: Any) -> float:
    wire = player["sent_bytes"]
    if step["dense"] == NONE:
        return _kernel_seconds(state, player, step["pack"], wire, 0.0)
    dense = _at(state, step["dense"], player["rank"])
    coding = step["count"] if wire == dense else step["encode"]
    seconds = _kernel_seconds(state, player, step["pack"], dense, 0.0)
    return seconds + _kernel_seconds(state, player, coding, dense, wire)


@inlined
def _unpacking_seconds(state: State, step: Any, player: Any) -> float:
    wire = dense = player["arrived_bytes"]
    if step["dense"] != NONE:
        dense = _at(state, step["dense"], int64(_at(state, step["source"], player["rank"])))
    seconds = _kernel_seconds(state, player, step["unpack"], dense, 0.0)
    if wire == dense:
        return seconds
    return seconds + _kernel_seconds(state, player, step["decode"], dense, wire)


@inlined
def _computation_seconds(state: State, step: Any, worker: int) -> float:
    player = state.workers[worker]
    number, amount = int64(player["number"]), _at(state, step["amount"], player["rank"])
    if step["jitter"]:
        amount *= 1 + step["jitter"] * uniform(player["seed"], number, player["steps_begun"])
    rows = _at(state, step["rows"], player["rank"])
    seconds = _kernel_seconds(state, player, step["rates"], amount, rows)
    resuming = min(state.resume, state.resume_share * seconds)
    seconds = seconds * player["long_stretch"] + state.handoff + resuming
    if state.jitter:
        state.draws[number] += 1
        seconds *= 1 + state.jitter * uniform(state.jitter_seed, number, state.draws[number])
    return float(seconds)


@subroutine
def _log_stage(state: State, worker: int) -> None:
    """Log the stage that has just ended. The table reserves a last row for each worker."""
    player = state.workers[worker]
    if player["stage"] != NEW and state.clock > player["stage_since"]:
        span = state.spans[state.span_count]
        span["start"], span["end"] = player["stage_since"], state.clock
        span["track"], span["kind"] = player["track"], player["stage"]
        span["detail"] = player["woken_by"] if player["stage"] == WAITING else player["step"]
        state.span_count += 1
        if state.span_count + len(state.workers) >= len(state.spans):
            state.logged_until = min(state.logged_until, state.clock)
    player["stage_since"] = state.clock


@subroutine
def _log_message(state: State, index: int) -> int:
    message, row = state.activities[index], state.messages[state.message_count]
    row["source"] = row["launcher"] = state.workers[message["source"]]["track"]
    row["destination"] = state.workers[message["worker"]]["number"]
    row["size_bytes"] = message["size_bytes"]
    row["launched"], row["times"] = state.clock, 1
    state.message_count += 1
    if state.message_count == len(state.messages):
        state.logged_until = state.clock
    return state.message_count - 1


@inlined
def _complete(state: State, worker: int, message: Any) -> None:
    """Record that one of the messages that a player's step waits for is done."""
    player = state.workers[worker]
    player["woken_by"] = message["log_row"]
    player["pending"] -= 1
    if player["pending"] == 0 and player["stage"] == WAITING:
        make_ready(state, worker)


@inlined
def arrive(state: State, index: int) -> None:
    message = state.activities[index]
    message["phase"] = ARRIVED
    if message["log_row"] != NONE:
        state.messages[message["log_row"]]["arrived"] = state.clock
    if message["source"] != message["worker"]:
        state.workers[message["worker"]]["bytes_received"] += int64(message["size_bytes"])
    if not message["eager"]:
        _complete(state, int64(message["source"]), message)
    if message["matched"]:
        _complete(state, int64(message["worker"]), message)
        free_activity(state, index)


@inlined
def _post_receive(state: State, worker: int) -> None:
    player = state.workers[worker]
    player["pending"] += 1
    before, index = int64(NONE), int64(player["inbox_first"])
    while index != NONE and state.activities[index]["source"] != player["source"]:
        before, index = index, state.activities[index]["next"]
    if index == NONE:
        player["awaiting"] = player["source"]
        return
    message = state.activities[index]
    if before == NONE:
        player["inbox_first"] = message["next"]
    else:
        state.activities[before]["next"] = message["next"]
    if message["next"] == NONE:
        player["inbox_last"] = before
    message["matched"], player["arrived_bytes"] = True, message["size_bytes"]
    if message["phase"] == HELD:
        if message["log_row"] != NONE:
            row = state.messages[message["log_row"]]
            row["launched"], row["launcher"] = state.clock, player["track"]
        launch(state, index)
    elif message["phase"] == ARRIVED:
        player["pending"] -= 1
        free_activity(state, index)


@inlined
def _send(state: State, worker: int, fitted: float) -> None:
    player = state.workers[worker]
    to, size = int64(player["to"]), player["sent_bytes"]
    index, receiver = new_activity(state, FOR_MESSAGE, to), state.workers[to]
    message = state.activities[index]
    message["source"], message["size_bytes"] = worker, size
    message["log_row"] = _log_message(state, index) if state.clock < state.logged_until else NONE
    limit = state.eager_within if same_node(state, worker, to) else state.eager_between
    message["eager"], message["fitted"] = size <= limit and not fitted, fitted
    message["matched"] = receiver["awaiting"] == worker
    player["pending"] += not message["eager"]
    if to != worker:
        player["bytes_sent"] += int64(size)
    if message["matched"]:
        receiver["awaiting"], receiver["arrived_bytes"] = NONE, size
    elif receiver["inbox_first"] == NONE:
        receiver["inbox_first"] = receiver["inbox_last"] = index
    else:
        state.activities[receiver["inbox_last"]]["next"] = index
        receiver["inbox_last"] = index
    stream = state.stream_within if same_node(state, worker, to) else state.stream_between
    if message["matched"] or message["eager"] or (stream and not fitted):
        launch(state, index)


@inlined
def _end_step(state: State, worker: int) -> None:
    player = state.workers[worker]
    player["stage"] = NEW
    player["step"] += 1
    if player["step"] >= player["last_step"]:
        player["step"] = player["first_step"]
        player["passes_left"] -= 1
        if player["iteration"] != NONE:
            state.iteration_ends[player["iteration"]] = state.clock
            player["iteration"] += 1
    if player["passes_left"]:
        make_ready(state, worker)
    else:
        state.ended[state.ended_count] = ~worker
        state.ended_count += 1


@inlined
def _spend(state: State, worker: int, seconds: float, stage: int) -> bool:
    """Spend processor time and then resume at `stage`. Return False if there is none to spend."""
    if seconds <= 0:
        return False
    player = state.workers[worker]
    player["stage"] = stage
    if player["is_main"] and stage in (PACKED, COMPUTED, UNPACKED):
        player["began"] = state.clock
    start_work(state, int64(FOR_PLAYER), worker, seconds * player["slowdown"], stage != COMPUTED)
    return True


@inlined
def _begin_step(state: State, step: Any, worker: int) -> int:
    """Return the stage to begin at, which skips what this worker has no part in."""
    player = state.workers[worker]
    player["steps_begun"] += 1
    player["rank"] = rank = int64(state.members[step["members"] + player["number"]])
    if rank == NONE:
        return UNPACKED
    player["to"] = _peer(state, step, step["to"], worker, rank)
    player["source"] = _peer(state, step, step["source"], worker, rank)
    if player["source"] != NONE:
        _post_receive(state, worker)
    return SENT if player["to"] == NONE else POSTED


@inlined
def play(state: State, worker: int) -> None:
    """Continue the current step until it takes time, or ends."""
    player = state.workers[worker]
    step, stage = state.steps[player["step"]], int64(player["stage"])
    if player["stage_since"] < state.logged_until:
        _log_stage(state, worker)
    if player["began"] >= 0:
        player["compute_seconds"] += state.clock - player["began"]
        player["began"] = -1.0
    if stage == NEW:
        stage = _begin_step(state, step, worker)
    if stage == POSTED:
        player["sent_bytes"] = _at(state, step["size"], player["rank"])
        seconds = _packing_seconds(state, step, player)
        if _spend(state, worker, seconds, int64(PACKED)):
            return
    if stage <= PACKED and not step["fitted"]:
        seconds = processor_seconds(state, worker, int64(player["to"]), player["sent_bytes"])
        if _spend(state, worker, seconds, int64(PREPARED)):
            return
    if stage <= PREPARED:
        _send(state, worker, step["fitted"])
    if stage <= SENT and step["rates"] != NONE:
        seconds = _computation_seconds(state, step, worker)
        if _spend(state, worker, seconds, int64(COMPUTED)):
            return
    if stage <= COMPUTED and player["pending"]:
        player["stage"] = WAITING
        return
    if stage <= WAITING and player["source"] != NONE and not step["fitted"]:
        seconds = processor_seconds(state, worker, int64(player["source"]), player["arrived_bytes"])
        if _spend(state, worker, seconds, int64(RECEIVED)):
            return
    if stage <= RECEIVED and player["source"] != NONE:
        seconds = _unpacking_seconds(state, step, player)
        if _spend(state, worker, seconds, int64(UNPACKED)):
            return
    _end_step(state, worker)
