"""Steps with their formulas worked out and their repeats unrolled.

An array has a number for each worker, or one for all.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ...program.collectives.selection import Call
from ...program.schedule import Groups
from ...spec.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Burn:
    seconds: Floats
    jitter: float


@dataclass(frozen=True, eq=False)
class Together:
    """A collective, or with no call a shift of `size_bytes`."""

    call: Call | None
    size_bytes: int
    groups: Groups


@dataclass(frozen=True, eq=False)
class Pairs:
    """Messages, of which no two have the same sender or the same receiver."""

    senders: Ints
    receivers: Ints
    size_bytes: Ints
    add: bool


@dataclass(frozen=True, eq=False)
class Disk:
    way: Literal["read", "write"]
    size_bytes: Ints


@dataclass(frozen=True, eq=False)
class Served:
    """A request to each server in turn, for its equal part of the bytes."""

    way: Literal["push", "pull"]
    size_bytes: Ints
    serving_seconds: float


@dataclass(frozen=True, eq=False)
class Locked:
    rows: int
    skew: float
    row_bytes: int
    body: tuple[Burn | Disk | Served, ...]

    @cached_property
    def shares(self) -> Floats:
        """How often each row is drawn."""
        weights = np.arange(1.0, self.rows + 1) ** -self.skew
        return np.asarray(weights / weights.sum())

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.shares)

    def row_at(self, draw: float) -> int:
        return min(int(np.searchsorted(self._cumulative, draw, side="right")), self.rows - 1)


@dataclass(frozen=True, eq=False)
class Join:
    """Wait for all that overlaps."""


Action: TypeAlias = Burn | Together | Pairs | Disk | Served | Locked | Join
Stream: TypeAlias = Literal["network", "disk"]
"""A worker takes the steps of each in order, whether they overlap with others or not."""


@dataclass(frozen=True, eq=False)
class Entry:
    action: Action
    phase: str | None = None
    overlaps: bool = False
    every: int = 1

    @cached_property
    def streams(self) -> tuple[Stream, ...]:
        """Those whose earlier steps must have ended."""
        match self.action:
            case Burn():
                return ()
            case Disk():
                return ("disk",)
            case Join():
                return "network", "disk"
            case Locked(body=body) if any(isinstance(each, Disk) for each in body):
                return "network", "disk"
        return ("network",)
