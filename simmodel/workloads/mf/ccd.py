"""Cyclic coordinate descent (Yu, Hsieh, Si and Dhillon, 2012): each factor in turn takes its best
value, with all others held.

Users and items are all rows of the shared model, and each has one worker that holds its ratings
and changes it. An iteration has pieces of users, and then as many of items. No row is read in a
piece that changes it, so under model C any number of workers give the serial result.
"""

from __future__ import annotations

import functools

import numpy as np

from ...data.sparse_rows import SparseRows
from ...program.guard import Guard
from ...program.work import Kernel
from ...program.workload import Cut, Demand, Sizes, Trained, Visits
from ...spec.arrays import Array, Ints
from ...spec.workloads import MfSpec
from ..sparse.cutting import CutCorpus, Use, balanced_parts, tokens_held, visits_held
from ..sparse.parts import Part, PartedNumerics
from ..sparse.sweeping import VISIT_BYTES
from .coordinates import batched, cycle_rows
from .ratings import Ratings

KERNEL = "mf.ccd"
_ROW_WORK = 3.0
"""Changing a row costs about as much as this many of its ratings do, beside those."""


def _is_whole(cut: Cut) -> bool:
    """With one part there is nobody to wait for, so one piece takes the users and the items."""
    return cut.workers * cut.pieces * cut.threads == 1


def ccd_sizes(spec: MfSpec, cut: Cut, use: Use, *notes: str) -> Sizes:
    row_bytes = 4 * (spec.rank + 1)
    read = np.mean([piece.thread_rows.sum(axis=1).mean() for piece in use["demand"]])
    gathered_bytes = (row_bytes + 4) * use["heaviest_row_amount"] * cut.threads
    visit_bytes = (row_bytes + VISIT_BYTES) * visits_held(use, cut)
    return Sizes(
        kernel=Kernel(KERNEL, spec.rank, int(row_bytes * read)),
        width=spec.rank + 1,
        dtype=np.dtype(np.float32),
        totals=0,
        data_bytes=8 * tokens_held(use) + visit_bytes + gathered_bytes,
        all_at_once=True,
        notes=notes,
        **use,
    )


def both_sides(of_items: Use, of_users: Use, cut: Cut) -> Use:
    """What is expected of a shape, from the use that its users make of items and the reverse."""
    sides, parts = (of_items, of_users), cut.workers * cut.pieces
    counts = np.array([side["partition_rows"] for side in sides])

    def demand(read: int, piece: int) -> Demand:
        each, own = sides[read]["demand"][piece], counts[1 - read] / parts
        threads = each.thread_rows + own / cut.threads
        return Demand(each.amount + _ROW_WORK * own, each.rows + own, threads, each.heaviest)

    @functools.cache
    def places(side: int) -> Ints:
        """In each partition the items come first."""
        before = np.cumsum(counts[1 - side]) - counts[1 - side] * (1 - side)
        return np.asarray(np.arange(counts[side].sum()) + np.repeat(before, counts[side]))

    def visits(worker: int, piece: int, *thread: int) -> Visits:
        read, piece = divmod(piece, cut.pieces)
        own = places(1 - read)[worker * cut.pieces + piece :: parts]
        if thread:
            found = sides[read]["thread_visits"](worker, piece, *thread)
            own = own[thread[0] :: cut.threads]
        else:
            found = sides[read]["visits"](worker, piece)
        order = np.argsort(positions := np.append(places(read)[found.positions], own))
        amounts = np.append(found.amounts, np.full(len(own), _ROW_WORK))
        return Visits(positions[order], amounts[order])

    def row_ids() -> Ints:
        ids = np.empty(counts.sum(), np.int64)
        ids[places(0)] = counts[1].sum() + of_items["row_ids"]()
        ids[places(1)] = of_users["row_ids"]()
        return ids

    def all_rows(*whose: int) -> Visits:
        both = visits(0, 0), visits(0, 1)
        positions = np.concatenate([each.positions for each in both])
        amounts = np.bincount(positions, np.concatenate([each.amounts for each in both]))
        return Visits(np.arange(len(amounts)), amounts)

    pieces = tuple(demand(read, piece) for read in (0, 1) for piece in range(cut.pieces))
    if whole := _is_whole(cut):
        rows, amount = counts.sum(axis=0)[None, :], pieces[0].amount + pieces[1].amount
        pieces = (Demand(amount, rows, rows, np.maximum(*(each.heaviest for each in pieces))),)
    return Use(
        partition_rows=counts.sum(axis=0),
        demand=pieces,
        visits=all_rows if whole else visits,
        thread_visits=all_rows if whole else visits,
        row_ids=row_ids,
        heaviest_row_amount=max(side["heaviest_row_amount"] for side in sides),
        typical_threads=True,
    )


def _neighbours(ratings: SparseRows) -> SparseRows:
    """A square matrix of the users and then the items: each itself, and then those that it has a
    rating with."""
    users, items = ratings.rows, ratings.columns + np.int32(ratings.shape[0])
    selves = np.arange(count := sum(ratings.shape), dtype=np.int32)
    return SparseRows.of(
        (count, count),
        np.concatenate([selves, users, items]),
        np.concatenate([selves, items, users]),
        np.concatenate([np.zeros(count), ratings.values, ratings.values]),
    )


class CcdNumerics(PartedNumerics):
    def __init__(self, ratings: Ratings, cut: Cut) -> None:
        self._ratings, self._users = ratings, ratings.training.shape[0]
        both = _neighbours(ratings.training)
        self._values, starts = both.values, both.pattern.starts
        work = np.ones(len(both.values))
        work[starts[:-1]] = _ROW_WORK
        before = starts + (_ROW_WORK - 1) * np.arange(len(starts))
        of_users = balanced_parts(before[: self._users + 1], cut)
        of_items = self._users + balanced_parts(before[self._users :] - before[self._users], cut)
        parts = np.concatenate([of_users, of_items], axis=1)
        if _is_whole(cut):
            parts = np.array([[[[0, len(starts) - 1]]]])
        super().__init__(CutCorpus(both.pattern, cut, parts, work))
        self._first_rows = np.vstack([ratings.first_rows(False), ratings.first_rows(True)])
        self.sizes = ccd_sizes(ratings.spec, cut, self._data.use, *ratings.notes)

    def initial_rows(self, first: int, last: int) -> Array:
        return self._first_rows[self._data.words[first:last]]

    def _part(self, first: int, last: int) -> Part:
        spec, data = self._ratings.spec, self._data
        starts, positions = data.corpus.starts[first : last + 1], data.visits(first, last).positions
        given = np.zeros((len(positions), spec.rank + 1), np.float32)
        state = batched(
            starts,
            min(max(self._users - first, 0), last - first),
            spec.rank,
            penalty=spec.regularization,
            bias_penalty=spec.bias_regularization,
            visit=data.visit_of_tokens(first, last),
            rating=self._values[data.tokens(first, last)],
            given=given.reshape(-1),
        )

        def update(_: int, rows: Array, slots: Ints, totals: Array, guard: Guard | None) -> None:
            cycle_rows(state, rows[: len(slots)])

        return Part(update, positions, given, (np.zeros(0),))

    def _trained(self, shared: Array, own: Array) -> Trained:
        return self._ratings.trained(shared[: self._users], shared[self._users :])
