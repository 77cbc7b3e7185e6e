"""Cuts sparse data among workers, and the model's rows that it names among partitions.

Names are a corpus's. A *document* is what one worker keeps whole, such as a user or an example.
Each of its *tokens* names a *word*, which is a row of the shared model. The documents are cut
into *parts*: one for each thread, of each piece, of each worker.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypedDict

import numpy as np

from ...compiled.jit import nonallocating_kernel
from ...data.corpus import Corpus
from ...data.partition import balance_ranges, balance_rows
from ...program.workload import Cut, Demand, Visits
from ...spec.arrays import Array, Floats, Ints
from ...spec.host import require_memory

_BYTES_A_CELL = 64
"""Of the tables of workers × partitions."""


class Use(TypedDict):
    """The fields of `Sizes` that say who needs which rows."""

    partition_rows: Ints
    demand: tuple[Demand, ...]
    visits: Callable[[int, int], Visits]
    thread_visits: Callable[[int, int, int], Visits]
    row_ids: Callable[[], Ints]
    heaviest_row_amount: float
    typical_threads: bool


@nonallocating_kernel
def _count_words(words: Ints, counts: Ints) -> None:
    """`np.bincount` would first copy them to 64 bits."""
    for word in words:
        counts[word] += 1


def _visits_of(counts: Array, singly: bool) -> Visits:
    """From the number of tokens at each position."""
    positions = np.flatnonzero(counts)
    if singly:
        positions = np.repeat(positions, counts[positions])
        return Visits(positions, np.ones(len(positions), np.int64))
    return Visits(positions, counts[positions])


def balanced_parts(starts: Ints, cut: Cut) -> Ints:
    """Each part's first document and its end: workers × pieces × threads × 2."""
    cuts = balance_ranges(starts, cut.workers * cut.pieces * cut.threads)
    return np.stack([cuts[:-1], cuts[1:]], axis=1).reshape(cut.workers, cut.pieces, cut.threads, 2)


class CutCorpus:
    def __init__(
        self,
        corpus: Corpus,
        cut: Cut,
        parts: Ints | None = None,
        work: Floats | None = None,
        balanced_by: Ints | None = None,
    ) -> None:
        """`parts` is as `balanced_parts` gives it. `work` is each token's, where they differ. The
        partitions get equal sums of `balanced_by`, by default of the words' frequencies."""
        self.corpus, self._cut, self._work = corpus, cut, work
        self.parts = balanced_parts(corpus.starts, cut) if parts is None else parts
        self.frequencies = self.word_counts(0, corpus.documents)
        weights = self.frequencies if balanced_by is None else balanced_by
        self.words, self.partition_rows = balance_rows(weights, cut.partitions)
        """The word at each position."""
        self.position_of = np.argsort(self.words).astype(np.int32)
        self.visits = functools.cache(self._count_visits)
        """Of the documents from a first up to a last."""

    def tokens(self, first: int, last: int) -> slice:
        return slice(*self.corpus.starts[[first, last]])

    def word_counts(self, first: int, last: int) -> Array:
        tokens, vocabulary = self.tokens(first, last), self.corpus.vocabulary
        if self._work is not None:
            return np.bincount(self.corpus.words[tokens], self._work[tokens], vocabulary)
        counts = np.zeros(vocabulary, np.int64)
        _count_words(self.corpus.words[tokens], counts)
        return counts

    def _count_visits(self, first: int, last: int) -> Visits:
        return _visits_of(self.word_counts(first, last)[self.words], self._cut.singly)

    def ranges(self, worker: int | None = None) -> list[list[int]]:
        """Of a worker's parts, or of everyone's."""
        return list((self.parts if worker is None else self.parts[worker]).reshape(-1, 2).tolist())

    def piece_visits(self, worker: int, piece: int) -> Visits:
        threads = self.parts[worker, piece]
        return self.visits(threads.item(0, 0), threads.item(-1, 1))

    def thread_visits(self, worker: int, piece: int, thread: int) -> Visits:
        return self.visits(*self.parts[worker, piece, thread].tolist())

    def places(self, first: int, last: int) -> Ints:
        """Where each word's tokens begin, if these documents' are sorted by position."""
        counts = self.word_counts(first, last)[self.words]
        return np.asarray((np.cumsum(counts) - counts)[self.position_of])

    def visit_of_tokens(self, first: int, last: int) -> Ints:
        """Which of these documents' visits each of their tokens belongs to."""
        words, visit = (
            self.words[self.visits(first, last).positions],
            np.empty_like(self.position_of),
        )
        visit[words] = np.arange(len(words))
        return np.asarray(visit[self.corpus.words[self.tokens(first, last)]])

    @property
    def documents(self) -> Ints:
        """How many each worker has."""
        return np.asarray(np.diff(self.parts).sum(axis=(1, 2, 3)))

    @functools.cached_property
    def users(self) -> Floats:
        """For each position, how many parts visit its row."""
        users = np.zeros(self.corpus.vocabulary)
        for first, last in self.ranges():
            users[self.visits(first, last).positions] += 1
        return users

    @functools.cached_property
    def copies(self) -> Floats:
        """For each position, how many stale copies of its row may be changed at once."""
        if self._cut.copies == 1:
            return np.ones(self.corpus.vocabulary)
        return self.users.clip(1, self._cut.copies)

    def _demand(self, piece: int) -> Demand:
        edges, cut = np.append(0, np.cumsum(self.partition_rows)), self._cut
        amount, rows, thread_rows, heaviest = np.zeros((4, cut.workers, cut.partitions))
        for worker in range(cut.workers):
            visits = self.piece_visits(worker, piece)
            bounds = np.searchsorted(visits.positions, edges)
            amount[worker] = np.diff(np.append(0, np.cumsum(visits.amounts))[bounds])
            rows[worker] = np.diff(bounds)
            heaviest[worker] = np.maximum.reduceat(np.append(visits.amounts, 0), bounds[:-1])
            for thread in range(cut.threads):
                positions = self.thread_visits(worker, piece, thread).positions
                thread_rows[worker] += np.diff(np.searchsorted(positions, edges)) / cut.threads
        return Demand(amount, rows, thread_rows, heaviest * (rows > 0))

    @functools.cached_property
    def use(self) -> Use:
        cut = self._cut
        require_memory(
            _BYTES_A_CELL * cut.workers * cut.partitions * self.parts.shape[1],
            f"counting what each of {cut.workers:,} workers needs from each other one",
            advice="use fewer workers, or the data's `shape`",
            key=("strategy", "workers"),
        )
        return Use(
            partition_rows=self.partition_rows,
            demand=tuple(map(self._demand, range(self.parts.shape[1]))),
            visits=self.piece_visits,
            thread_visits=self.thread_visits,
            row_ids=lambda: self.words,
            heaviest_row_amount=float(self.frequencies.max()),
            typical_threads=False,
        )

    def release(self) -> None:
        for name in ("corpus", "_work"):
            vars(self).pop(name, None)
        self.visits.cache_clear()


def tokens_held(use: Use) -> Floats:
    """By each worker, or by any where all are alike."""
    return np.asarray(sum(piece.amount.sum(axis=1) for piece in use["demand"]), float)


def visits_held(use: Use, cut: Cut) -> Floats:
    """By all the parts of each worker."""
    each = (piece.rows if cut.threads == 1 else piece.thread_rows for piece in use["demand"])
    return np.asarray(cut.threads * sum(rows.sum(axis=1) for rows in each), float)
