"""The nonzeros of a matrix or tensor, in one order whatever their source.

The forms in which a worker keeps a part of the data, for one product with the other factors.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..spec.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Entries:
    """Sorted lexicographically, with no coordinate twice, and no zeros but among ratings."""

    dimensions: tuple[int, ...]
    indices: Ints
    """Modes × nonzeros, int32, C-contiguous, counted from 0."""
    values: Floats
    """Float64, all finite. Only points and ratings may be negative."""
    ids: tuple[Array | None, ...] = ()
    """For each mode, the file's own label of each index, where labels were renumbered."""


def entries_of(dense: Array) -> Entries:
    """Of an array that is known to be finite."""
    at = np.nonzero(dense)
    return Entries(dense.shape, np.array(at, np.int32), dense[at].astype(np.float64))


@dataclass(frozen=True, eq=False)
class Compressed:
    """Row r of the product comes from the entries from starts[r] up to starts[r + 1]."""

    starts: Ints
    others: Ints
    """For each entry, its row in each of the other factors."""
    values: Floats

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.starts, self.others, self.values


@dataclass(frozen=True, eq=False)
class Transposed:
    """A matrix read by columns, so that one copy serves both factors."""

    matrix: Compressed


@dataclass(frozen=True, eq=False)
class Loose:
    """Some records of entries. Their product is added to what is there."""

    records: Array
    mode: int


@dataclass(frozen=True, eq=False)
class Dense:
    cells: Floats
    whole: Floats
    """The contiguous block that `cells` is a view of."""

    @classmethod
    def of(cls, block: Floats) -> Dense:
        return cls(block, block)


Tile: TypeAlias = Compressed | Transposed | Loose | Dense


def compressed_bytes(entries: Ints, rows: Ints, modes: int, itemsize: int) -> Ints:
    return np.asarray(entries * (4 * (modes - 1) + itemsize) + 8 * (rows + 1) * (rows > 0))


def by_seat(records: Array, mode: int, edges: Ints) -> list[Array]:
    """Sorted along a mode and cut at the edges. In each part that mode counts from 0."""
    rows = records["at"][:, mode]
    records = records[np.argsort(rows, kind="stable")]
    cuts = np.searchsorted(records["at"][:, mode], edges)
    parts = [records[first:last] for first, last in itertools.pairwise(cuts)]
    for part, edge in zip(parts, edges, strict=False):
        part["at"][:, mode] -= edge
    return parts


def compressed(records: Array, mode: int, rows: int) -> Compressed:
    """Of records that are sorted along the mode."""
    starts = np.append(0, np.cumsum(np.bincount(records["at"][:, mode], minlength=rows)))
    others = np.ascontiguousarray(np.delete(records["at"], mode, axis=1))
    return Compressed(starts, others, records["value"].copy())
