"""Find a run's critical path, and the kernels, messages and locks that it spends its time in."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ..spec.arrays import Array
from ..spec.results import PathPlace
from .log import HANDLE, LOCK, MESSAGE_ENDS, NONE, SAME_MOMENT, SPAN, WAIT, Log

_MAX_PLACES = 8
_MIN_SHARE_TO_NAME = 0.2
"""The share of a category's time that one worker, pair or lock needs for a line of its own."""


def critical_spans(log: Log, until: float) -> Array:
    """Return the critical path, as spans that cover the time from 0 to `until` in order.

    The path is traced back from the end, and at each wait it moves to whatever was waited for. A
    WAIT span in it is its message in flight, on the track that waited. The path does not follow a
    lock to its holder. Time between operations, which only a real run has, is an unnamed HANDLE.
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


def _group_keys(log: Log, path: Array) -> Array:
    """Return each span's kind, its worker or sender, and its name, row or receiver."""
    kinds, first, second = path["kind"], log.worker_of[path["track"]], path["detail"].copy()
    in_flight = (kinds == WAIT) & (second != NONE)
    messages = log.messages[second[in_flight]]
    first[in_flight], second[in_flight] = (log.worker_of[messages[end]] for end in MESSAGE_ENDS)
    first[kinds == LOCK], second[kinds == HANDLE] = 0, 0
    second[(kinds == LOCK) & (second < 0)] = NONE
    return np.asarray(np.c_[kinds, first, second])


def _describe(
    log: Log, lock_name: Callable[[int], str], workers: int, kind: int, worker: int, detail: int
) -> tuple[str, str]:
    """Return a description of one place, and a template that describes {} of its category."""
    role, other = ("worker" if each < workers else "server" for each in (worker, detail))
    if kind == LOCK:
        return lock_name(detail), "{} locks"
    if kind == WAIT and detail not in (NONE, worker):
        return f"messages from {role} {worker} to {other} {detail}", "messages between {} pairs"
    doing = {WAIT: "waiting", HANDLE: "handling messages"}.get(kind) or f"in {log.names[detail]}"
    return f"{role} {worker} {doing}", f"{{}} {role}s {doing}"


def longest_places(
    log: Log, path: Array, lock_name: Callable[[int], str], workers: int
) -> tuple[list[PathPlace], PathPlace, int]:
    """Return the longest places on a path, the longest single one, and that one's kind of span.

    In the list, the short places of each category are added together. The processes after the first
    `workers` are servers.
    """
    keys, group_of, counts = np.unique(
        _group_keys(log, path), axis=0, return_inverse=True, return_counts=True
    )
    seconds = np.bincount(group_of.ravel(), path["end"] - path["start"])
    categories = defaultdict[str, list[PathPlace]](list)
    for key, spent, count in zip(keys.tolist(), seconds.tolist(), counts.tolist(), strict=True):
        what, category = _describe(log, lock_name, workers, *key)
        categories[category].append(PathPlace(what, spent, count))
    places = []
    for category, members in categories.items():
        threshold = _MIN_SHARE_TO_NAME * sum(place.seconds for place in members)
        small = [place for place in members if place.seconds < threshold]
        places += [place for place in members if place.seconds >= threshold or len(small) == 1]
        if len(small) > 1:
            many = f"{len(small):,} other" if len(small) < len(members) else f"{len(small):,}"
            sums = sum(place.seconds for place in small), sum(place.count for place in small)
            places.append(PathPlace(category.replace("{}", many, 1), *sums))
    singles = (place for members in categories.values() for place in members)
    places.sort(key=lambda place: -place.seconds)
    return (
        places[:_MAX_PLACES],
        max(singles, key=lambda place: place.seconds),
        keys.item(seconds.argmax(), 0),
    )
