"""Where a critical path spends its time: which kernel, messages or lock, and whose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ..spec.activity import PathPlace
from ..spec.arrays import Array
from .log import ENDS, HANDLE, LOCK, NONE, WAIT, Log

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
