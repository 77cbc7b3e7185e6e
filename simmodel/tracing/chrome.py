"""Write a log in Chrome's Trace Event Format, which ui.perfetto.dev and chrome://tracing open."""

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
from ..spec.files import atomic_write
from .critical_path import critical_spans
from .log import LOCK, NONE, WAIT, Log

TRACE_VERSION = 1
MAX_SPANS = 400_000
"""This many spans and their messages take about 100 MB, which a browser can still open."""
_CATEGORIES = ("compute", "wait", "handle", "lock", "disk", "copy", "sleep")
_RUN_PID, _PATH_TID, _PHASES_TID = 1, 1, 2
"""The process that shows the run as a whole, and its threads. Viewers reserve the id 0."""

_Event = dict[str, Any]


def traced_seconds(log: Log) -> float:
    """Return how many seconds of the log fit in a trace file."""
    if len(log.spans) <= MAX_SPANS:
        return log.seconds
    return min(log.seconds, float(np.partition(log.spans["start"], MAX_SPANS)[MAX_SPANS]))


def write_trace(
    path: Path,
    log: Log,
    workers: Sequence[str],
    lock_name: Callable[[int], str],
    about: Mapping[str, object],
) -> None:
    """Write a trace with one process per name in `workers`, compressed if `path` ends in .gz."""
    until = traced_seconds(log)
    other_data = json.dumps({"version": TRACE_VERSION, **about, "traced_seconds": until})
    events = _Events(log, lock_name).all(workers, until)
    with atomic_write(path) as file, ExitStack() as stack:
        stream: Any = file
        if path.suffix == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 1, file))
        stream.write(b'{"traceEvents":[\n')
        separator = ""
        while batch := list(itertools.islice(events, 5000)):
            stream.write((separator + json.dumps(batch, separators=(",", ":"))[1:-1]).encode())
            separator = ",\n"
        stream.write(f'\n],"displayTimeUnit":"ms","otherData":{other_data}}}\n'.encode())


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def _slice(start: float, end: float, pid: int, tid: int, name: str, category: str) -> _Event:
    start_us = _microseconds(start)
    duration_us = round(_microseconds(end) - start_us, 3)
    event = {"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid}
    return event | {"ts": start_us, "dur": duration_us}


def _metadata(what: str, pid: int, tid: int, **given: object) -> _Event:
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": given}


class _Events:
    def __init__(self, log: Log, lock_name: Callable[[int], str]) -> None:
        self._log, self._lock_name = log, lock_name
        self._worker_of: list[int] = log.worker_of.tolist()

    def all(self, workers: Sequence[str], until: float) -> Iterator[_Event]:
        log = self._log
        spans = log.spans[log.spans["start"] < until]
        for pid, name in enumerate(["the run", *workers], _RUN_PID):
            yield _metadata("process_name", pid, 0, name=name)
            yield _metadata("process_sort_index", pid, 0, sort_index=pid)
        yield _metadata("thread_name", _RUN_PID, _PATH_TID, name="critical path")
        for track in np.unique(spans["track"]).tolist():
            yield _metadata("thread_name", *self._ids(track), name=log.tracks[track].name or "main")
        for start, end, track, kind, detail in critical_spans(log, until).tolist():
            name = f"worker {self._worker_of[track]}: {self._name(track, kind, detail)}"
            yield _slice(start, end, _RUN_PID, _PATH_TID, name, _CATEGORIES[kind])
        yield from self._phases(until)
        for start, end, track, kind, detail in spans.tolist():
            name = self._name(track, kind, detail)
            yield _slice(start, end, *self._ids(track), name, _CATEGORIES[kind])
        yield from self._messages(log.messages, until)

    def _ids(self, track: int) -> tuple[int, int]:
        return _RUN_PID + 1 + self._worker_of[track], _PHASES_TID + 1 + track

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
            yield _metadata("thread_name", _RUN_PID, _PHASES_TID, name="phases")
            moments = [(0.0, "train"), *self._log.phases, (until, "")]
            for (start, name), (end, _) in itertools.pairwise(moments):
                if start < min(end, until):
                    yield _slice(start, min(end, until), _RUN_PID, _PHASES_TID, name, "phase")

    def _messages(self, messages: Array, until: float) -> Iterator[_Event]:
        """Yield each message as an asynchronous slice of its sender's process."""
        in_flight = (messages["times"] > 0) & (messages["arrived"] > messages["launched"])
        rows = messages[in_flight & (messages["launched"] < until)].tolist()
        for number, (launched, arrived, size, source, destination, _, _) in enumerate(rows):
            pid, tid = self._ids(source)
            event = {"name": "message", "cat": "message", "id": number, "pid": pid, "tid": tid}
            about = {"to": self._worker_of[destination], "bytes": int(size)}
            yield event | {"ph": "b", "ts": _microseconds(launched), "args": about}
            yield event | {"ph": "e", "ts": _microseconds(arrived)}
