"""The sizes of a factorization under a scheme: all that its scripts need to know."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.partition import Counts, Holding, Teams, even_cuts, record_type
from ...data.sparse import compressed_bytes
from ...program.factors import Problem
from ...spec.arrays import Array, Ints
from .layouts import Layout

_PIECE_BYTES, _MOST_PIECES, _MOST_MESSAGES = 2**18, 16, 1024


@dataclass(frozen=True)
class Blocking:
    """How the work is cut to fit a memory. By default it is not."""

    slabs: int = 1
    """A product takes a slab of the factors' columns at a time."""
    block_rows: int | None = None
    """Gram matrices and updates take a block of rows at a time."""
    chunk_entries: int | None = None
    """The data passes through in chunks, once for each slab."""


@dataclass(frozen=True, eq=False)
class Plan:
    problem: Problem
    layout: Layout
    rows: Ints
    """Modes × workers."""
    counts: Mapping[Holding, Counts]
    threads: int
    on_disk: bool
    on_device: bool
    needed_only: bool
    aggregator: bool
    by_cells: bool
    blocking: Blocking = Blocking()

    @property
    def workers(self) -> int:
        return int(self.rows.shape[1])

    @property
    def itemsize(self) -> int:
        return self.problem.dtype.itemsize

    @property
    def record_bytes(self) -> int:
        if self.problem.dense:
            return self.itemsize
        return record_type(len(self.rows), self.problem.dtype).itemsize

    @property
    def splits_rank(self) -> bool:
        return self.layout.owners is None

    @cached_property
    def columns(self) -> Ints:
        """How many columns of the factors each worker has."""
        rank = self.problem.rank
        if self.splits_rank:
            return np.diff(even_cuts(rank, self.workers))
        return np.full(self.workers, rank)

    def own_columns(self, worker: int) -> slice:
        first = int(self.columns[:worker].sum()) if self.splits_rank else 0
        return slice(first, first + int(self.columns[worker]))

    def teams(self, mode: int, other: int) -> Teams:
        """Those for the rows of `other`, in the product of `mode`."""
        return self.layout.holdings[mode].teams[other]

    def of(self, mode: int) -> Counts:
        return self.counts[self.layout.holdings[mode]]

    @cached_property
    def input_rows(self) -> dict[tuple[int, int], Ints]:
        """By mode and other mode: how many rows of the other factor a worker's product reads."""
        return {
            (mode, other): self.of(mode).rows[other].sum(axis=1)
            for mode in self.problem.modes
            for other in self.problem.others(mode)
        }

    def largest_message(self, mode: int, other: int) -> Ints:
        """In rows of the other factor, between each holder and an owner that is not itself."""
        teams, rows = self.teams(mode, other), self.of(mode).rows[other].copy()
        if teams.are_own:
            rows[teams.holders, np.arange(teams.size)] = 0
        return np.asarray(rows.max(axis=1))

    @cached_property
    def partial_rows(self) -> list[Ints]:
        return [self.largest_message(mode, mode) for mode in self.problem.modes]

    def slab(self, number: int) -> slice:
        return part(self.problem.rank, self.blocking.slabs, number)

    def blocks(self, mode: int) -> int:
        height = self.blocking.block_rows
        return 1 if height is None else max(1, -(-int(self.rows[mode].max()) // height))

    def chunks(self, mode: int) -> int:
        """Of each tile."""
        most = int(self.of(mode).entries[mode].max())
        return max(1, -(-most // (self.blocking.chunk_entries or most or 1)))

    def in_place(self, mode: int, other: int) -> bool:
        """Whether a product reads the other factor where it lies."""
        return self.whole and not self.teams(mode, other).remote_rounds

    @property
    def whole(self) -> bool:
        return not self.on_disk and self.blocking.slabs == 1

    def reads_by_columns(self, mode: int) -> bool:
        """On disk, one worker has one copy of a matrix, as in the paper."""
        alone = self.on_disk and self.workers == 1 and not self.on_device
        return alone and mode == 1 and len(self.rows) == 2

    def tile_bytes(self, mode: int) -> Ints:
        """Of each worker's tiles for a mode, less what they share with an earlier mode."""
        counts, holdings = self.of(mode), self.layout.holdings
        if self.problem.dense:
            return counts.held * self.itemsize * (holdings.index(holdings[mode]) == mode)
        if self.blocking.chunk_entries:
            return counts.held * self.record_bytes
        if self.reads_by_columns(mode):
            return np.zeros(self.workers, int)
        sizes = compressed_bytes(
            counts.entries[mode], counts.rows[mode], len(self.rows), self.itemsize
        )
        return np.asarray(sizes.sum(axis=1))

    @property
    def data_bytes(self) -> Ints:
        return np.asarray(sum(map(self.tile_bytes, self.problem.modes)))


def pieces(size_bytes: float, rounds: int) -> int:
    """Large arrays travel in pieces, so that messages take little memory of their own."""
    return max(1, min(math.ceil(size_bytes / _PIECE_BYTES), _MOST_PIECES, _MOST_MESSAGES // rounds))


def part(count: int, parts: int, number: int) -> slice:
    return slice(int(count) * number // parts, int(count) * (number + 1) // parts)


def part_sizes(counts: Array, parts: int, number: int | Ints) -> Ints:
    return np.asarray(counts * (number + 1) // parts - counts * number // parts)
