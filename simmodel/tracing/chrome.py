"""A log in Chrome's Trace Event Format, which ui.perfetto.dev and chrome://tracing open."""

from __future__ import annotations

import gzip
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..spec.arrays import Array
from ..spec.files import replacing
from .critical_path import critical_spans
from .log import LOCK, NONE, WAIT, Log

TRACE_VERSION = 1
MOST_SPANS = 400_000
"""With their messages they make some 100 MB, which a browser still opens."""
_CATEGORIES = ("compute", "wait", "handle", "lock", "disk", "copy", "sleep")
_RUN, _PATH, _PHASES = 1, 1, 2
"""The process for the run as a whole, and its threads. Viewers keep the number 0 for themselves."""

_Event = dict[str, Any]


def traced_seconds(log: Log) -> float:
    """How much of the log a file holds."""
    if len(log.spans) <= MOST_SPANS:
        return log.seconds
    return min(log.seconds, float(np.partition(log.spans["start"], MOST_SPANS)[MOST_SPANS]))


def write_trace(
    path: Path,
    log: Log,
    workers: Sequence[str],
    lock_name: Callable[[int], str],
    about: Mapping[str, object],
) -> None:
    """Each of `workers` names a process. A name that ends in .gz gives a compressed file."""
    until = traced_seconds(log)
    facts = json.dumps({"version": TRACE_VERSION, **about, "traced_seconds": until})
    events = _Events(log, lock_name).all(workers, until)
    with replacing(path) as file, ExitStack() as stack:
        stream: Any = file
        if path.suffix == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 1, file))
        stream.write(b'{"traceEvents":[\n')
        separator = ""
        while some := list(itertools.islice(events, 5000)):
            stream.write((separator + json.dumps(some, separators=(",", ":"))[1:-1]).encode())
            separator = ",\n"
        stream.write(f'\n],"displayTimeUnit":"ms","otherData":{facts}}}\n'.encode())


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def _slice(start: float, end: float, pid: int, tid: int, name: str, category: str) -> _Event:
    began = _microseconds(start)
    lasted = round(_microseconds(end) - began, 3)
    return {
        "ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, "ts": began, "dur": lasted
    }  # fmt: skip


def _naming(what: str, pid: int, tid: int, **given: object) -> _Event:
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": given}


class _Events:
    def __init__(self, log: Log, lock_name: Callable[[int], str]) -> None:
        self._log, self._lock_name = log, lock_name
        self._worker_of: list[int] = log.worker_of.tolist()

    def all(self, workers: Sequence[str], until: float) -> Iterator[_Event]:
        log = self._log
        spans = log.spans[log.spans["start"] < until]
        for pid, name in enumerate(["the run", *workers], _RUN):
            yield _naming("process_name", pid, 0, name=name)
            yield _naming("process_sort_index", pid, 0, sort_index=pid)
        yield _naming("thread_name", _RUN, _PATH, name="critical path")
        for track in np.unique(spans["track"]).tolist():
            yield _naming("thread_name", *self._ids(track), name=log.tracks[track].name or "main")
        for start, end, track, kind, detail in critical_spans(log, until).tolist():
            name = f"worker {self._worker_of[track]}: {self._name(track, kind, detail)}"
            yield _slice(start, end, _RUN, _PATH, name, _CATEGORIES[kind])
        yield from self._phases(until)
        for start, end, track, kind, detail in spans.tolist():
            name = self._name(track, kind, detail)
            yield _slice(start, end, *self._ids(track), name, _CATEGORIES[kind])
        yield from self._flights(log.messages, until)

    def _ids(self, track: int) -> tuple[int, int]:
        return _RUN + 1 + self._worker_of[track], _PHASES + 1 + track

    def _name(self, track: int, kind: int, detail: int) -> str:
        if kind == LOCK:
            return self._lock_name(detail)
        if kind != WAIT:
            return "between operations" if detail == NONE else self._log.names[detail]
        if detail == NONE:
            return "wait"
        *_, source, destination, _, times = self._log.messages[detail].item()
        if not times:
            awaited = self._log.tracks[source]
            return f"wait for {awaited.name or f'worker {awaited.worker}'}"
        if self._worker_of[track] != self._worker_of[destination]:
            return f"wait to send to {self._worker_of[destination]}"
        return f"wait to receive from {self._worker_of[source]}"

    def _phases(self, until: float) -> Iterator[_Event]:
        if self._log.phases:
            yield _naming("thread_name", _RUN, _PHASES, name="phases")
            moments = [(0.0, "train"), *self._log.phases, (until, "")]
            for (start, name), (end, _) in itertools.pairwise(moments):
                if start < min(end, until):
                    yield _slice(start, min(end, until), _RUN, _PHASES, name, "phase")

    def _flights(self, messages: Array, until: float) -> Iterator[_Event]:
        """Each message is an asynchronous slice of its sender's process."""
        flown = (messages["times"] > 0) & (messages["arrived"] > messages["launched"])
        rows = messages[flown & (messages["launched"] < until)].tolist()
        for number, (launched, arrived, size, source, destination, _, _) in enumerate(rows):
            pid, tid = self._ids(source)
            event = {"name": "message", "cat": "message", "id": number, "pid": pid, "tid": tid}
            about = {"to": self._worker_of[destination], "bytes": int(size)}
            yield event | {"ph": "b", "ts": _microseconds(launched), "args": about}
            yield event | {"ph": "e", "ts": _microseconds(arrived)}
