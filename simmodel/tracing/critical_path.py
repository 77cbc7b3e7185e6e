"""The critical path: back from the end of a run, always to whatever was waited for.

Where a critical path spends its time: which kernel, messages or lock, and whose.
"""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ..spec.arrays import Array
from ..spec.results import PathPlace
from .log import ENDS, HANDLE, LOCK, NONE, SAME_MOMENT, SPAN, WAIT, Log


def critical_spans(log: Log, until: float) -> Array:
    """Spans that fill the time from 0 to `until` with no gap, in order.

    A WAIT among them is the flight of its message, on the track that waited for it. The path
    does not follow a lock to its holder. Time between operations, which only a real run has, is
    a HANDLE with no name.
    """

    @functools.cache
    def starts_of(track: int) -> memoryview:
        return np.ascontiguousarray(log.spans_of(track)["start"]).data

    ends = np.where(log.spans["end"] * (1 - SAME_MOMENT) <= until, log.spans["end"], 0)
    track = int(log.spans["track"][ends.argmax()]) if len(ends) else 0
    path: list[tuple[float, float, int, int, int]] = []
    now, followed = until, set[int]()

    def back_to(moment: float, kind: int, detail: int) -> None:
        nonlocal now
        if moment < now * (1 - SAME_MOMENT):
            path.append((moment, now, track, kind, detail))
            now = moment

    while now > 0:
        index = bisect.bisect_left(starts_of(track), now * (1 - 2 * SAME_MOMENT)) - 1
        if index < 0:
            back_to(log.tracks[track].born_seconds, HANDLE, NONE)
            track = log.tracks[track].parent
            if track == NONE:
                break
            continue
        start, end, _, kind, detail = log.spans_of(track)[index].item()
        back_to(end, HANDLE, NONE)
        if kind == WAIT and detail != NONE and detail not in followed:
            launched, *_, launcher, _ = log.messages[detail].item()
            # The clocks of two hosts differ a little, so a message may seem to come too early.
            if launched <= end * (1 + SAME_MOMENT):
                followed = {detail} if launched < now * (1 - SAME_MOMENT) else followed | {detail}
                back_to(launched, kind, detail)
                track = launcher
                continue
        back_to(start, kind, detail)
    return np.array(path[::-1], SPAN)


_PLACES = 8
_OWN_LINE = 0.2
"""The share of an activity that one worker, pair or lock must have, to be named."""


def _alike(log: Log, path: Array) -> Array:
    """Of each span: its kind, its worker or sender, and its name, row or receiver."""
    kinds, first, second = path["kind"], log.worker_of[path["track"]], path["detail"].copy()
    flights = (kinds == WAIT) & (second != NONE)
    messages = log.messages[second[flights]]
    first[flights], second[flights] = (log.worker_of[messages[end]] for end in ENDS)
    first[kinds == LOCK], second[kinds == HANDLE] = 0, 0
    second[(kinds == LOCK) & (second < 0)] = NONE
    return np.asarray(np.c_[kinds, first, second])


def _words(
    log: Log, lock_name: Callable[[int], str], workers: int, kind: int, worker: int, detail: int
) -> tuple[str, str]:
    """For this one, and for {} of its sort."""
    role, other = ("worker" if each < workers else "server" for each in (worker, detail))
    if kind == LOCK:
        return lock_name(detail), "{} locks"
    if kind == WAIT and detail not in (NONE, worker):
        return f"messages from {role} {worker} to {other} {detail}", "messages between {} pairs"
    doing = {WAIT: "waiting", HANDLE: "handling messages"}.get(kind) or f"in {log.names[detail]}"
    return f"{role} {worker} {doing}", f"{{}} {role}s {doing}"


def places_of(
    log: Log, path: Array, lock_name: Callable[[int], str], workers: int
) -> tuple[list[PathPlace], PathPlace, int]:
    """The longest places, with the small ones of each sort taken together; and the longest one.

    That comes with its kind of span. The processes after the first `workers` are servers.
    """
    keys, alike, counts = np.unique(
        _alike(log, path), axis=0, return_inverse=True, return_counts=True
    )
    seconds = np.bincount(alike.ravel(), path["end"] - path["start"])
    sorts = defaultdict[str, list[PathPlace]](list)
    for key, spent, count in zip(keys.tolist(), seconds.tolist(), counts.tolist(), strict=True):
        what, sort = _words(log, lock_name, workers, *key)
        sorts[sort].append(PathPlace(what, spent, count))
    places = []
    for sort, members in sorts.items():
        least = _OWN_LINE * sum(place.seconds for place in members)
        small = [place for place in members if place.seconds < least]
        places += [place for place in members if place.seconds >= least or len(small) == 1]
        if len(small) > 1:
            many = f"{len(small):,}{' other' * (len(small) < len(members))}"
            sums = sum(place.seconds for place in small), sum(place.count for place in small)
            places.append(PathPlace(sort.replace("{}", many, 1), *sums))
    singles = (place for members in sorts.values() for place in members)
    places.sort(key=lambda place: -place.seconds)
    return (
        places[:_PLACES],
        max(singles, key=lambda place: place.seconds),
        keys.item(seconds.argmax(), 0),
    )
