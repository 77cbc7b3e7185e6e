"""What a result keeps of a watched run: its critical path, timeline and traffic, all bounded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Cause = Literal[
    "compute", "latency", "bandwidth", "contention", "messages", "overhead", "lock", "disk", "copy",
    "sleep", "serving",
]  # fmt: skip
"""A simulation divides a message's time into the three after `compute`. A real run cannot."""

CAUSE_WORDS: dict[Cause, str] = {
    "compute": "computing",
    "latency": "latency",
    "bandwidth": "moving bytes",
    "contention": "queueing for the network",
    "messages": "messages under way",
    "overhead": "handling messages",
    "lock": "locking",
    "disk": "using the disk",
    "copy": "copying to and from devices",
    "sleep": "pausing",
    "serving": "computing in servers",
}

LETTERS = {
    "c": "compute",
    "w": "wait",
    "h": "handle messages",
    "l": "lock",
    "d": "disk",
    "x": "device copy",
    ".": "idle",
}
"""Of a timeline."""


@dataclass(frozen=True, slots=True)
class PathPart:
    cause: Cause
    seconds: float


@dataclass(frozen=True, slots=True)
class PathPlace:
    """Where the path spends its time: a worker's kernel, the messages of a pair, a row's lock."""

    what: str
    seconds: float
    count: int


@dataclass(frozen=True)
class CriticalPath:
    """The chain of operations, each waiting for the one before, that sets the run's length."""

    seconds: float
    """Of training that it covers, from the start. The parts add up to it."""
    iterations: int
    """Whole ones in that time."""
    parts: list[PathPart]
    """The longest first, as are the places."""
    places: list[PathPlace]
    messages: int
    workers: int
    """That it passes through."""
    summary: str


@dataclass(frozen=True)
class Timeline:
    """The start of training, in equal slices."""

    seconds: float
    iteration_ends: list[float]
    workers: list[int]
    """Of many, a sample that includes those most on the critical path."""
    rows: list[str]
    """For each of them, one of LETTERS a slice; a capital where it is on the critical path."""


@dataclass(frozen=True)
class Traffic:
    """Bytes sent in training, from each row's workers to each column's."""

    workers_per_row: int
    bytes: list[list[int]]
