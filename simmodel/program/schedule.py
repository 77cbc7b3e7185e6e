"""Schedules: what every worker of a group does, step by step, held as arrays and formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..spec.arrays import Array, Ints
from ..spec.collectives import Collective
from .kernels import Codec, Kernel

NOBODY = -1


@dataclass(frozen=True, slots=True, eq=False)
class PerRank:
    """A number for each rank r of a group: matrix[r, (r + shift) mod size].

    An axis of length one stands for all ranks. Steps share their matrices, so a ring of P steps
    on P workers holds P numbers and not P².
    """

    matrix: Array
    shift: int = 0

    @classmethod
    def each(cls, values: ArrayLike) -> PerRank:
        """One value for all ranks, or a vector with one for each."""
        return cls(np.asarray(values).reshape(-1, 1))

    def at(self, rank: int) -> Any:
        rows, columns = self.matrix.shape
        return self.matrix.item(rank % rows, (rank + self.shift) % columns)

    def of(self, ranks: Ints) -> Array:
        rows, columns = self.matrix.shape
        return np.asarray(self.matrix[ranks % rows, (ranks + self.shift) % columns])


_ZERO = PerRank.each(0)


@dataclass(frozen=True, eq=False)
class Groups:
    """Disjoint groups of one size. `members[group, rank]` is a worker."""

    members: Ints

    @classmethod
    def by_size(cls, groups: Iterable[Ints]) -> list[Groups]:
        sized: dict[int, list[Ints]] = {}
        for group in groups:
            sized.setdefault(len(group), []).append(group)
        return [cls(np.array(alike)) for alike in sized.values()]

    @property
    def size(self) -> int:
        return int(self.members.shape[1])

    @cached_property
    def _seats(self) -> dict[int, int]:
        return {worker: seat for seat, worker in enumerate(self.members.ravel().tolist())}

    def find(self, worker: int) -> tuple[int, int] | None:
        """The worker's group and rank."""
        seat = self._seats.get(worker)
        return None if seat is None else divmod(seat, self.size)


@dataclass(frozen=True, slots=True, eq=False)
class Encoded:
    """What each rank's message is in memory, where it has another form on the wire."""

    codec: Codec
    dense_bytes: PerRank


@dataclass(frozen=True, slots=True, eq=False)
class Exchange:
    """Each rank sends to one rank and receives from one, either of which may be NOBODY.

    `sent` and `received` tell a cargo, for a rank, which part of its data is meant. `pack` and
    `unpack` are the kernels that take it out and put it in; their amount is its bytes in memory.
    """

    to: PerRank
    source: PerRank
    size_bytes: PerRank
    sent: Callable[[int], Any]
    received: Callable[[int], Any]
    pack: Kernel | None = None
    unpack: Kernel | None = None
    encoded: Encoded | None = None

    @property
    def dense_bytes(self) -> PerRank:
        return self.encoded.dense_bytes if self.encoded else self.size_bytes


@dataclass(frozen=True, slots=True, eq=False)
class Computation:
    kernel: Kernel
    amount: PerRank
    rows: PerRank = _ZERO
    jitter: float = 0.0
    part: Callable[[int], Any] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Native:
    """A collective that the MPI library carries out in its own way."""

    collective: Collective
    size_bytes: int
    groups: Groups


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """A step that has both an exchange and a computation overlaps them, and ends with the later."""

    groups: Groups
    exchange: Exchange | None = None
    computation: Computation | None = None
    native: Native | None = None


@dataclass(frozen=True, eq=False)
class Schedule:
    """Workers outside a step's groups pass over it. Each goes on at its own time."""

    steps: tuple[Step, ...]
    iterations: int | None = None
    """Play the steps this often, and mark an iteration after each time."""
    seed: int = 0

    @property
    def messages(self) -> int:
        """At most, in one pass."""
        return sum(step.groups.members.size for step in self.steps if step.exchange)


class Cargo(Protocol):
    """The real data that a schedule moves and works on."""

    def pack(self, part: Any) -> Array:
        """An array that the cargo will not touch again."""

    def unpack(self, part: Any, array: Array, kernel: Kernel | None) -> None: ...

    def compute(self, part: Any, amount: float) -> None: ...
