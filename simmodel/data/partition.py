"""Partitioning data among workers, so that each has nearly the same work.

The functions balance rows and documents. The classes describe a distributed factorization, in which
each row of a factor has an *owner*, and each entry of the data has a *holder*.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..spec.arrays import Array, Floats, Ints
from .sparse import Entries

_NO_WORKER = -1


def head_length(rows: int, parts: int) -> int:
    """Return how many of the heaviest rows (the head) are assigned one by one."""
    return min(rows, max(1024, 4 * parts))


def place_head(weights: Array, parts: int) -> Ints:
    """Return each row's part. Heaviest first, each joins the lightest part (Graham's LPT rule)."""
    loads = [(0.0, 0, part) for part in range(parts)]
    owners = []
    for weight in weights.tolist():
        load, rows, part = loads[0]
        heapq.heapreplace(loads, (load + weight, rows + 1, part))
        owners.append(part)
    return np.array(owners, int)


def owners_by_rank(head_owners: Ints, rows: int, parts: int) -> Ints:
    """Return the part of every row, heaviest first.

    The rows after the head go round-robin, which balances both their work and their bytes.
    """
    return np.concatenate([head_owners, np.arange(rows - len(head_owners)) % parts])


def balance_rows(weights: Array, parts: int) -> tuple[Ints, Ints]:
    """Return the rows sorted by part and then heaviest first, and the number in each part."""
    ranked = np.argsort(-weights, kind="stable")
    head = place_head(weights[ranked[: head_length(len(weights), parts)]], parts)
    owners = owners_by_rank(head, len(weights), parts)
    return ranked[np.argsort(owners, kind="stable")], np.bincount(owners, minlength=parts)


def balance_ranges(starts: Ints, parts: int) -> Ints:
    """Return the boundaries that cut a sequence into parts of nearly equal length.

    Item i spans `starts[i]` to `starts[i + 1]`, and is never split.
    """
    ideal = np.arange(1, parts) * (starts[-1] / parts)
    after = np.searchsorted(starts, ideal).clip(1, len(starts) - 1)
    cuts = after - (ideal - starts[after - 1] < starts[after] - ideal)
    return np.concatenate([[0], cuts, [len(starts) - 1]])


def even_cuts(count: int, parts: int) -> Ints:
    """Return the boundaries that cut `count` items into parts whose sizes differ by at most 1."""
    whole, rest = divmod(count, parts)
    part = np.arange(parts + 1)
    return part * whole + part * rest // parts


@dataclass(frozen=True, eq=False)
class Teams:
    """The groups of workers that exchange the rows of one mode's factor.

    In team t, the entries of `holders[t, :]` touch the rows of `owners[t, :]`. An owner's column is
    its *slot*. In round d, the holder in column i exchanges with the owner in slot i + d.
    """

    holders: Ints
    owners: Ints
    workers: int

    @property
    def size(self) -> int:
        return int(self.owners.shape[1])

    @cached_property
    def are_own(self) -> bool:
        """Whether each holder is its own owner in round 0, so that this round sends nothing."""
        return bool((self.holders == self.owners).all())

    @property
    def remote_rounds(self) -> range:
        return range(int(self.are_own), self.size)

    def _by_worker(self, workers: Ints, values: Array, others: int = _NO_WORKER) -> Ints:
        table = np.full(self.workers, others, np.result_type(values, np.int32))
        table[workers] = values
        return table

    def owner(self, round_: int) -> Ints:
        """Return, for each worker as a holder, the owner that it exchanges with in a round."""
        return self._by_worker(self.holders, np.roll(self.owners, -round_, axis=1))

    def holder(self, round_: int) -> Ints:
        """Return, for each worker as an owner, the holder that it exchanges with in a round."""
        return self._by_worker(self.owners, np.roll(self.holders, round_, axis=1))

    @cached_property
    def _team(self) -> Ints:
        return self._by_worker(self.holders, np.arange(len(self.holders))[:, None])

    @cached_property
    def _column(self) -> Ints:
        return self._by_worker(self.holders, np.arange(self.size))

    @cached_property
    def slot_of(self) -> Ints:
        return self._by_worker(self.owners, np.arange(self.size))

    def slot(self, worker: int, round_: int) -> int:
        """Return the slot of the owner that a holder exchanges with in a round."""
        return (int(self._column[worker]) + round_) % self.size

    def owners_for(self, worker: int) -> Ints:
        """Return the owners in a holder's team, or none if the worker holds nothing."""
        team = self._team[worker]
        return np.asarray(self.owners[team] if team != _NO_WORKER else np.zeros(0, int))

    def in_round(self, by_slot: Array, round_: int) -> Array:
        """Return each holder's value for a round, from a table of workers × slots."""
        values = by_slot[np.arange(self.workers), (self._column + round_) % self.size]
        return np.where(self._team == _NO_WORKER, 0, values)

    def by_slot(self, of_owner: Array) -> Array:
        """Return a table of workers × slots, from one value per owner."""
        return np.where(self._team[:, None] == _NO_WORKER, 0, of_owner[self.owners][self._team])

    def offsets(self, rows: Ints) -> Ints:
        """Return where each owner's rows begin when its team's rows are joined in slot order."""
        per_owner = rows[self.owners]
        return self._by_worker(self.owners, np.cumsum(per_owner, axis=1) - per_owner, 0)


@dataclass(frozen=True, eq=False)
class Assignment:
    """One assignment of all entries to holders, with the teams of each mode.

    A holder numbers a mode's rows in the slot order of its team.
    """

    teams: tuple[Teams, ...]
    holder: Callable[[Sequence[Ints]], Ints] | None
    """Maps the owners of entries' rows, per mode, to their holders. None replicates all entries."""


@dataclass(frozen=True, eq=False)
class AssignmentCounts:
    """The sizes of one assignment, as a table of workers × slots for each mode."""

    entries: tuple[Ints, ...]
    rows: tuple[Ints, ...]
    """The rows that are sent between the holder and the slot's owner."""

    @cached_property
    def held(self) -> Ints:
        return np.asarray(self.entries[0].sum(axis=1))


def record_type(modes: int, dtype: np.dtype[np.generic]) -> np.dtype[np.void]:
    """Return the dtype in which an entry is sent: its coordinates and its value."""
    return np.dtype([("at", np.int32, (modes,)), ("value", dtype)])


class ExpectedPartition:
    """The partition of data known only by its shape, with entries assumed to be spread evenly."""

    def __init__(
        self, dimensions: Sequence[int], nonzeros: int, owners: Sequence[Ints] | None, workers: int
    ) -> None:
        """`owners` lists each mode's row owners. With None, every worker has all rows."""
        self.dimensions, self.nonzeros = tuple(dimensions), nonzeros
        self._owners, self._workers = owners, workers

    def _shares(self, mode: int, parts: int) -> Ints:
        return np.diff(even_cuts(self.dimensions[mode], parts))

    @cached_property
    def rows(self) -> Ints:
        """The number of rows owned, as a table of modes × workers."""
        if self._owners is None:
            return np.repeat(np.array(self.dimensions)[:, None], self._workers, axis=1)
        rows = np.zeros((len(self.dimensions), self._workers), int)
        for mode, owners in enumerate(self._owners):
            rows[mode, owners] = self._shares(mode, len(owners))
        return rows

    def counts(self, holding: Assignment, dense: bool, needed_only: bool) -> AssignmentCounts:
        """Return an assignment's sizes. With `needed_only`, only the rows in use are sent."""
        rows = [teams.by_slot(self.rows[mode]) for mode, teams in enumerate(holding.teams)]
        if dense:
            return AssignmentCounts(
                (rows[0] * rows[1].sum(1)[:, None], rows[1] * rows[0].sum(1)[:, None]), tuple(rows)
            )
        if holding.holder is None:
            return AssignmentCounts(
                (np.full((self._workers, 1), self.nonzeros),) * len(rows), tuple(rows)
            )
        entries = self._entries(holding)
        for mode, teams in enumerate(holding.teams if needed_only else ()):
            needed = self._needed(holding, mode, entries[mode], rows[mode])
            if teams.are_own:
                own = teams.holders, np.arange(teams.size)
                needed[own] = rows[mode][own]
            rows[mode] = needed
        return AssignmentCounts(entries, tuple(rows))

    def _entries(self, holding: Assignment) -> tuple[Ints, ...]:
        holders, held = holding.teams[0].holders.ravel(), np.zeros((self._workers, 1), int)
        held[holders, 0] = np.diff(even_cuts(self.nonzeros, len(holders)))
        return tuple(
            np.diff(held * np.arange(teams.size + 1) // teams.size) for teams in holding.teams
        )

    def _needed(self, holding: Assignment, mode: int, entries: Ints, rows: Ints) -> Ints:
        """A row stays untouched with probability (1 − 1/rows)^entries."""
        return np.rint(rows * (1 - (1 - 1 / np.maximum(rows, 1)) ** entries)).astype(int)


class DataPartition(ExpectedPartition):
    """The partition of real data. Each owner keeps its rows in the order of the input."""

    def __init__(
        self, data: Entries | Floats, owners: Sequence[Ints] | None, workers: int, balanced: bool
    ) -> None:
        if isinstance(data, Entries):
            super().__init__(data.dimensions, len(data.values), owners, workers)
        else:
            super().__init__(data.shape, math.prod(data.shape), owners, workers)
        self._data, self._balanced = data, balanced
        self._sorted: tuple[Assignment, Ints, Ints] | None = None

    @cached_property
    def _owner_of(self) -> list[Ints | None]:
        """For each mode that has several owners, the owner of each row."""
        table: list[Ints | None] = [None] * len(self.dimensions)
        for mode, owners in enumerate(self._owners or ()):
            if len(owners) == 1:
                continue
            order: Ints | slice = slice(None)
            shares = ExpectedPartition._shares(self, mode, len(owners))
            if self._balanced and isinstance(self._data, Entries):
                weights = np.bincount(self._data.indices[mode], minlength=self.dimensions[mode])
                order, shares = balance_rows(weights, len(owners))
            owner = table[mode] = np.empty(self.dimensions[mode], np.int32)
            owner[order] = np.repeat(owners, shares)
        return table

    def _shares(self, mode: int, parts: int) -> Ints:
        if self._owners is None or (owner := self._owner_of[mode]) is None:
            return super()._shares(mode, parts)
        return np.bincount(owner, minlength=self._workers)[self._owners[mode]]

    def ids(self, mode: int, worker: int) -> Ints | None:
        """Return the input's rows that a worker owns, or None if the mode is not split."""
        owner = self._owner_of[mode]
        return None if owner is None else np.flatnonzero(owner == worker).astype(np.int32)

    def _owners_of(self, mode: int, rows: Ints) -> Ints:
        if (owner := self._owner_of[mode]) is None:
            return np.broadcast_to(self._owners[mode][0] if self._owners else 0, rows.shape)
        return owner[rows]

    def _holders(self, holding: Assignment) -> Ints:
        assert holding.holder is not None
        assert isinstance(self._data, Entries)
        return holding.holder([self._owners_of(*each) for each in enumerate(self._data.indices)])

    def _table(self, teams: Teams, holders: Ints, owners: Ints) -> Ints:
        cells = holders.astype(np.int64) * teams.size + teams.slot_of[owners]
        return np.bincount(cells, minlength=self._workers * teams.size).reshape(-1, teams.size)

    def _entries(self, holding: Assignment) -> tuple[Ints, ...]:
        assert isinstance(self._data, Entries)
        holders = self._holders(holding)
        return tuple(
            self._table(teams, holders, self._owners_of(mode, self._data.indices[mode]))
            for mode, teams in enumerate(holding.teams)
        )

    def _needed(self, holding: Assignment, mode: int, entries: Ints, rows: Ints) -> Ints:
        assert isinstance(self._data, Entries)
        teams, size = holding.teams[mode], self.dimensions[mode]
        if not teams.remote_rounds:
            return rows
        pairs = np.unique(self._holders(holding).astype(np.int64) * size + self._data.indices[mode])
        return self._table(teams, pairs // size, self._owners_of(mode, pairs % size))

    def _position(self, mode: int, teams: Teams, rows: Ints) -> Ints:
        """Return the index of each of these rows among the rows of its owner's team."""
        if (owner := self._owner_of[mode]) is None:
            return rows
        by_owner, counts = np.argsort(owner, kind="stable"), self.rows[mode]
        shift = teams.offsets(counts) - (np.cumsum(counts) - counts)
        position = np.empty(len(owner), np.int32)
        position[by_owner] = np.arange(len(owner)) + shift[owner[by_owner]]
        return position[rows]

    def data_for(self, holding: Assignment, worker: int, dtype: np.dtype[np.generic]) -> Array:
        """Return a new copy of a worker's data: a dense block, or records of entries."""
        if not isinstance(self._data, Entries):
            sides = (self._team_rows(m, teams, worker) for m, teams in enumerate(holding.teams))
            return np.asarray(self._data[np.ix_(*sides)], dtype, order="C")
        if self._sorted is None or self._sorted[0] is not holding:
            self._sorted = holding, *self._by_holder(holding, dtype)
        _, records, edges = self._sorted
        if holding.holder is None:
            return records.copy()
        return records[edges[worker] : edges[worker + 1]].copy()

    def _team_rows(self, mode: int, teams: Teams, worker: int) -> Ints:
        """Return the input's rows in the order in which a holder numbers them."""
        parts = [np.zeros(0, int)]
        for owner in teams.owners_for(worker).tolist():
            ids = self.ids(mode, owner)
            parts.append(np.arange(self.dimensions[mode]) if ids is None else ids)
        return np.concatenate(parts)

    def _by_holder(self, holding: Assignment, dtype: np.dtype[np.generic]) -> tuple[Array, Ints]:
        assert isinstance(self._data, Entries)
        records = np.empty(self.nonzeros, record_type(len(self.dimensions), dtype))
        order: Ints | slice = slice(None)
        edges = np.array([0, self.nonzeros])
        if holding.holder and self._workers > 1:
            holders = self._holders(holding)
            order = np.argsort(holders.astype(np.min_scalar_type(self._workers)), kind="stable")
            edges = np.append(0, np.cumsum(np.bincount(holders, minlength=self._workers)))
        records["value"] = self._data.values[order]
        for mode, teams in enumerate(holding.teams):
            records["at"][:, mode] = self._position(mode, teams, self._data.indices[mode][order])
        return records, edges
