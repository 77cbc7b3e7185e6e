"""Stands between programs and their driver, and notes when each operation begins and ends.

It only asks the driver for the time, so a simulation gives the same figures with it and without.

Joins what each process's watch and the simulator's kernel saw into one log.
"""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..program import operations as op
from ..program.expansion import expand
from ..program.schedule import Native, Schedule
from ..spec.arrays import Array, Floats, Ints
from .log import (
    COMPUTE,
    COPY,
    DISK,
    HANDLE,
    LOCK,
    MESSAGE,
    NONE,
    SLEEP,
    SPAN,
    WAIT,
    Log,
    Played,
    Track,
    lasting,
)

SEND, RECEIVE, JOIN, BARRIER, OTHER = range(5)
"""What a span's `detail` counts, when it is a wait: sends, receives, tracks, or barriers."""
SPAN_COLUMNS = ("start", "end", "track", "kind", "detail", "counts")
SEND_COLUMNS = ("track", "peer", "tag", "posted", "ended", "size_bytes", "times")
RECEIVE_COLUMNS = SEND_COLUMNS[:5]
_PEER, _ENDED = SEND_COLUMNS.index("peer"), SEND_COLUMNS.index("ended")
_Clock = Callable[..., float]
_WAYS = {"read": DISK, "write": DISK, "upload": COPY, "download": COPY}
_Opener = Callable[[int, op.Play, int], op.Program[None] | None]


def _expanded(worker: int, play: op.Play, track: int) -> op.Program[None]:
    return expand(play.schedule, worker, play.cargo, play.label)


class Watch:
    """Of one process. Its tables are flat rows of numbers, and its tracks are its own."""

    def __init__(self, most_spans: int, measured: bool, open_play: _Opener = _expanded) -> None:
        """`open_play` gives a worker's operations in a play, or None if the driver logs it.

        Such a driver has one watch, whose tracks are numbered as those of the log.
        """
        self._most_numbers = most_spans * len(SPAN_COLUMNS)
        self._measured, self._open_play = measured, open_play
        self.tracks: list[Track] = []
        self.names: dict[str, int] = {}
        self.spans, self.sends, self.receives = array("d"), array("d"), array("d")
        self.ends: dict[int, float] = {}
        """Of each track."""
        self.arrivals: defaultdict[int, list[float]] = defaultdict(list)
        """When each track came to each barrier."""
        self.phases: defaultdict[int, list[tuple[float, op.PhaseName]]] = defaultdict(list)
        self.full_at = math.inf
        self.sent: Counter[tuple[int, int]] = Counter()
        """Bytes by source and destination. Like `played`, it covers all of training."""
        self.played: defaultdict[Schedule, Counter[int]] = defaultdict(Counter)
        self._handles: dict[int, tuple[int, int]] = {}
        """By id, so as to keep no message alive."""

    def program(self, worker: int, program: op.Program[Any]) -> op.Program[Any]:
        self.tracks.append(Track(worker))
        return self._whole(len(self.tracks) - 1, program)

    def _whole(self, track: int, program: op.Program[Any]) -> op.Program[Any]:
        clock: _Clock = yield op.Dial()
        value = yield from self._follow(track, program, clock)
        self.ends[track] = clock()
        return value

    def _follow(self, track: int, program: op.Program[Any], clock: _Clock) -> op.Program[Any]:
        """It keeps no operation and no value longer than the program does, as they hold data."""
        worker, value = self.tracks[track].worker, None
        while True:
            try:
                operation, value = program.send(value), None
            except StopIteration as stop:
                return stop.value
            if type(operation) is op.Play:
                yield from self._play(track, operation, clock)
            elif type(operation) is op.Spawn:
                value = yield from self._spawn(track, operation, clock)
            else:
                if type(operation) is op.Send and self._trains(worker):
                    self.sent[worker, operation.destination] += self._size(operation.payload)
                note = _NOTES.get(type(operation)) if self.full_at == math.inf else None
                start = clock()
                value = yield operation
                if note:
                    note(self, track, operation, value, start, clock)
                if type(operation) is op.Enter:
                    self.phases[worker].append((clock(), operation.phase))
            del operation

    def _trains(self, worker: int) -> bool:
        return not (entered := self.phases.get(worker)) or entered[-1][1] == "train"

    def _size(self, payload: op.Payload) -> int:
        if self._measured:
            return 0 if payload.array is None else payload.array.nbytes
        return payload.size_bytes

    def _play(self, track: int, play: op.Play, clock: _Clock) -> op.Program[None]:
        worker = self.tracks[track].worker
        if (operations := self._open_play(worker, play, track)) is None:
            self.played[play.schedule][worker] += self._trains(worker)
            yield play
        else:
            yield from self._follow(track, operations, clock)

    def _spawn(self, track: int, spawn: op.Spawn, clock: _Clock) -> op.Program[op.Handle]:
        child, start = len(self.tracks), clock()
        self.tracks.append(Track(self.tracks[track].worker, spawn.name, track))
        handle = yield op.Spawn(self._whole(child, spawn.program), spawn.name)
        self.tracks[child] = replace(self.tracks[child], born_seconds=(end := clock()))
        self._handles[id(handle)] = JOIN, child
        if self.full_at == math.inf:
            self._span(start, end, track, HANDLE, self._name("spawn"))
        return handle

    def _sent(self, track: int, send: op.Send, handle: Any, start: float, clock: _Clock) -> None:
        """A simulated message leaves after its processor time, and a real one during it."""
        end, size = clock(), self._size(send.payload)
        self._handles[id(handle)] = SEND, len(self.sends) // len(SEND_COLUMNS)
        posted, times = start if self._measured else end, send.payload.times
        self.sends.fromlist([track, send.destination, send.tag, posted, NONE, size, times])
        self._span(start, end, track, HANDLE, self._name("send"))

    def _posted(
        self, track: int, ask: op.Receive, handle: Any, start: float, clock: _Clock
    ) -> None:
        self._span(start, clock(), track, HANDLE, self._name("receive"))
        self._handles[id(handle)] = RECEIVE, len(self.receives) // len(RECEIVE_COLUMNS)
        self.receives.fromlist([track, ask.source, ask.tag, start, NONE])

    def _waited(self, track: int, wait: op.Wait, values: Any, start: float, clock: _Clock) -> None:
        """The wait is for whatever ended last. What follows that is the receiver's own work."""
        end, last, cause = clock(), start, (OTHER, NONE)
        for handle, value in zip(wait.handles, values, strict=True):
            ended = clock(handle)
            counts, row = self._handles.pop(id(handle), (OTHER, NONE))
            if counts == SEND:
                self.sends[row * len(SEND_COLUMNS) + _ENDED] = ended
            elif counts == RECEIVE:
                self.receives[row * len(RECEIVE_COLUMNS) + _PEER] = value.source
                self.receives[row * len(RECEIVE_COLUMNS) + _ENDED] = ended
            if ended > last:
                last, cause = min(ended, end), (counts, row)
        self._span(start, last, track, WAIT, cause[1], cause[0])
        self._span(last, end, track, HANDLE, self._name("receive"))

    def _took(self, track: int, operation: Any, value: Any, start: float, clock: _Clock) -> None:
        end = clock()
        match operation:
            case op.Compute():
                self._span(start, end, track, COMPUTE, self._name(operation.kernel.name))
            case op.Acquire():
                self._span(start, end, track, LOCK, operation.row)
            case op.Transfer():
                self._span(start, end, track, _WAYS[operation.way], self._name(operation.way))
            case op.Sleep():
                self._span(start, end, track, SLEEP, self._name("sleep"))
            case Native():
                self._span(start, end, track, WAIT, NONE)
            case op.Enter() | op.Evaluate():
                self._span(start, end, track, WAIT, len(self.arrivals[track]), BARRIER)
                self.arrivals[track].append(start)

    def _name(self, name: str) -> int:
        return self.names.setdefault(name, len(self.names))

    def _span(
        self, start: float, end: float, track: int, kind: int, detail: int, counts: int = OTHER
    ) -> None:
        if end > start:
            self.spans.fromlist([start, end, track, kind, detail, counts])
            if len(self.spans) >= self._most_numbers:
                self.full_at = min(self.full_at, end)


_NOTES: dict[type, Callable[..., None]] = {
    op.Send: Watch._sent,
    op.Receive: Watch._posted,
    op.Wait: Watch._waited,
    **dict.fromkeys(
        (op.Compute, op.Acquire, op.Transfer, op.Sleep, Native, op.Enter, op.Evaluate), Watch._took
    ),
}


_Columns = dict[str, Floats]
_Holds = Callable[[Ints, Ints], Array | bool]


def log_of(
    watches: Sequence[Watch],
    played: Played | None = None,
    holds: _Holds = lambda sources, destinations: True,
) -> Log:
    """`holds` says between which workers a large message moves only once its receive is posted."""
    tracks, numbers = _tracks(watches)
    worker_of = np.array([track.worker for track in tracks])
    known = [*(played.names if played else ()), *(name for w in watches for name in w.names)]
    names = list(dict.fromkeys(known))
    sends, first_sends = _stacked([w.sends for w in watches], SEND_COLUMNS, numbers)
    receives, first_receives = _stacked([w.receives for w in watches], RECEIVE_COLUMNS, numbers)
    messages, send_of_receive = _matched(sends, receives, worker_of, holds)
    tables = [messages, _joins(watches, numbers, len(tracks)), _barriers(watches, numbers)]
    first_join, first_barrier, first_played = np.cumsum([len(table) for table in tables])

    seen, firsts = _stacked([w.spans for w in watches], SPAN_COLUMNS, numbers)
    spans = np.zeros(len(seen["start"]), SPAN)
    for column in SPAN.names or ():
        spans[column] = seen[column]
    for index, each in enumerate(watches):
        own = slice(firsts[index], firsts[index + 1])
        detail, kind, counts = spans["detail"][own], spans["kind"][own], seen["counts"][own]
        named = (kind != WAIT) & (kind != LOCK)
        detail[named] = np.array([names.index(name) for name in each.names], int)[detail[named]]
        detail[counts == SEND] += first_sends[index]
        chosen = counts == RECEIVE
        detail[chosen] = send_of_receive[detail[chosen] + first_receives[index]]
        chosen = counts == JOIN
        detail[chosen] = first_join + numbers[index][detail[chosen]]
        detail[counts == BARRIER] += first_barrier

    if played:
        own_spans = len(spans)
        spans = np.append(spans, played.spans)
        added = spans[own_spans:]
        added["detail"][(added["kind"] == WAIT) & (added["detail"] != NONE)] += first_played
        tables.append(played.messages)
    order = np.lexsort((spans["start"], spans["track"]))
    phases = next((each.phases[0] for each in watches if 0 in each.phases), [])
    seconds = max(end for each in watches for end in each.ends.values())
    whole = min(seconds, *(w.full_at for w in watches), played.seconds if played else seconds)
    kept = spans[order[lasting(spans)[order]]]
    return Log(tracks, names, kept, np.concatenate(tables), phases, whole, whole < seconds)


def _tracks(watches: Sequence[Watch]) -> tuple[list[Track], list[Ints]]:
    """All tracks, and for each watch the numbers that its own have among them."""
    mains = sum(track.parent == NONE for each in watches for track in each.tracks)
    tracks, numbers = [Track(worker) for worker in range(mains)], []
    for each in watches:
        own: list[int] = []
        for track in each.tracks:
            own.append(track.worker if track.parent == NONE else len(tracks))
            if track.parent != NONE:
                tracks.append(replace(track, parent=own[track.parent]))
        numbers.append(np.array(own, int))
    return tracks, numbers


def _stacked(
    tables: Sequence[Sequence[float]], columns: Sequence[str], numbers: Sequence[Ints]
) -> tuple[_Columns, Ints]:
    """One table from each watch, and the row at which each begins."""
    parts = [np.array(table, float).reshape(-1, len(columns)) for table in tables]
    for part, own in zip(parts, numbers, strict=True):
        tracks = part[:, columns.index("track")]
        tracks[:] = own[tracks.astype(int)]
    firsts = np.cumsum([0, *map(len, parts)])
    return dict(zip(columns, np.concatenate(parts).T, strict=True)), firsts


def _matched(
    sends: _Columns, receives: _Columns, worker_of: Ints, holds: _Holds
) -> tuple[Array, Ints]:
    """A message for each send. Those of one source and tag are received in the order sent."""
    senders, receivers = sends["track"].astype(int), receives["track"].astype(int)
    queues = defaultdict[tuple[float, ...], deque[int]](deque)
    for row, key in enumerate(np.c_[worker_of[senders], sends["peer"], sends["tag"]].tolist()):
        queues[tuple(key)].append(row)
    keys = map(tuple, np.c_[receives["peer"], worker_of[receivers], receives["tag"]].tolist())
    send_of = np.array([queues[key].popleft() if queues[key] else NONE for key in keys], int)

    messages = np.zeros(len(senders), MESSAGE)
    messages["source"] = messages["launcher"] = senders
    messages["destination"], messages["launched"] = sends["peer"], sends["posted"]
    messages["size_bytes"], messages["times"] = sends["size_bytes"], sends["times"]
    messages["arrived"] = sends["ended"]
    found = np.flatnonzero(send_of != NONE)
    rows, posted = send_of[found], receives["posted"][found]
    messages["destination"][rows] = receivers[found]
    messages["arrived"][rows] = np.maximum(sends["ended"][rows], receives["ended"][found])
    held = (posted > sends["posted"][rows]) & (sends["ended"][rows] >= posted)
    held &= holds(worker_of[senders[rows]], worker_of[receivers[found]])
    messages["launcher"][rows[held]] = receivers[found][held]
    messages["launched"][rows[held]] = posted[held]
    return messages, send_of


def _signals(tracks: Sequence[int], moments: Sequence[float]) -> Array:
    signals = np.zeros(len(tracks), MESSAGE)
    signals["source"] = signals["destination"] = signals["launcher"] = tracks
    signals["launched"] = signals["arrived"] = moments
    return signals


def _joins(watches: Sequence[Watch], numbers: Sequence[Ints], count: int) -> Array:
    ends = [0.0] * count
    for each, own in zip(watches, numbers, strict=True):
        for track, seconds in each.ends.items():
            ends[own[track]] = seconds
    return _signals(range(count), ends)


def _barriers(watches: Sequence[Watch], numbers: Sequence[Ints]) -> Array:
    latest: list[tuple[float, int]] = []
    for each, own in zip(watches, numbers, strict=True):
        for track, moments in each.arrivals.items():
            latest += [(0.0, 0)] * (len(moments) - len(latest))
            for barrier, moment in enumerate(moments):
                latest[barrier] = max(latest[barrier], (moment, own.item(track)))
    return _signals([track for _, track in latest], [moment for moment, _ in latest])
