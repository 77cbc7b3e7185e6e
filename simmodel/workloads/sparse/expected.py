"""Who is expected to need which rows, where the data is known only by its shape.

How the workers of a shape differ, as those of a file do.

Workers that are exactly alike stay in step, so they never meet at a server or wait for each other.
Real ones hold whole documents, and so unequal numbers of tokens, and chance decides which of the
rare rows each needs. Both are drawn here, from the variances that the shape implies.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...data.partition import place_head
from ...data.synthetic import (
    ByDocuments,
    ByWords,
    Division,
    SplitVocabulary,
    split_vocabulary,
    transposed,
    word_shares,
)
from ...program.workload import Cut, Demand, Visits
from ...spec.arrays import Array, Floats
from ...spec.seeds import generator
from ...spec.workloads import CorpusShape
from .partition import Use

_MOST_WORKERS, _MOST_CELLS = 2**10, 2**22
_LEVELS = 5


def workers_differ(cut: Cut) -> bool:
    """Tables of workers × partitions are made only while they are small."""
    cells = cut.workers * cut.partitions * cut.pieces
    return 1 < cut.workers <= _MOST_WORKERS and cells <= _MOST_CELLS


def expected_demand(vocabulary: SplitVocabulary, tokens: float, cut: Cut) -> Demand:
    """Of a piece with so many tokens."""
    amount = vocabulary.tokens(tokens)
    columns = (
        amount,
        amount if cut.singly else vocabulary.distinct_words(tokens),
        vocabulary.distinct_words(tokens / cut.threads),
        vocabulary.heaviest(tokens),
    )
    return Demand(*(column[None, :] for column in columns))


@dataclass(frozen=True)
class Scatter:
    """The demands of pieces that hold unequal numbers of tokens."""

    vocabulary: SplitVocabulary
    cut: Cut
    tokens: Floats
    """Workers × pieces."""
    division: Division

    def demands(self, draws: np.random.Generator) -> tuple[Demand, ...]:
        """Where rows are visited one at a time, chance enters when the visits are drawn."""
        if self.cut.a_call == "row":
            return tuple(self._expected(self.tokens))
        variance = self.division.breadth_variance(self.tokens.size)
        breadth = draws.lognormal(-variance / 2, np.sqrt(variance), self.tokens.shape)
        variances = self._variances()
        return tuple(
            self._by_chance(each, tokens, *variances, draws)
            for each, tokens in zip(
                self._expected(self.tokens * breadth), self.tokens.T, strict=True
            )
        )

    def _expected(self, tokens: Floats) -> Iterator[Demand]:
        """Of each piece, interpolated between a few numbers of tokens."""
        levels = np.unique(np.quantile(tokens, np.linspace(0, 1, _LEVELS)))
        known = [vars(expected_demand(self.vocabulary, each, self.cut)) for each in levels]
        tables = [np.vstack([each[name] for each in known]) for name in known[0]]
        weights = np.stack([np.interp(tokens.T, levels, e) for e in np.eye(len(levels))], -1)
        return (Demand(*(piece @ table for table in tables)) for piece in weights)

    def _variances(self) -> tuple[Floats, Floats]:
        """For each partition, of the rows that a piece needs and of its tokens.

        A row that is needed with the chance q adds q (1 − q). Geometric bursts of b tokens, with
        m tokens in all, have the variance (2 b − 1) m.
        """
        tokens, bursts = float(self.tokens.mean()), self.vocabulary.burstiness
        rate_variance = self.division.rate_variance(self.tokens.size)

        def of_a_word(share: Floats) -> Floats:
            mean = tokens * share
            absent = np.exp(-mean / bursts)
            of_tokens = (2 * bursts - 1) * mean + rate_variance * mean**2
            return np.array([absent * (1 - absent), of_tokens])

        of_rows, of_tokens = self.vocabulary.sums(of_a_word)
        return of_rows, of_tokens

    def _by_chance(
        self,
        mean: Demand,
        tokens: Floats,
        of_rows: Floats,
        of_tokens: Floats,
        draws: np.random.Generator,
    ) -> Demand:
        """About the mean, and with so many tokens for each worker."""

        def about(centre: Floats, variance: Floats, reach: Floats) -> Floats:
            """The workers' sum is kept, and so is the mean where a draw is out of reach."""
            normal = draws.standard_normal(centre.shape, np.float32)
            noise = (normal - normal.mean(axis=0)) * np.sqrt(variance)
            return np.asarray(centre + noise.clip(-reach, reach))

        most = self.vocabulary.rows
        rows = about(mean.rows, of_rows, np.minimum(mean.rows, most - mean.rows).clip(min=0))
        rows = np.minimum(np.floor(rows + draws.random(rows.shape)), most)
        lacking = np.flatnonzero((tokens > 0) & ~rows.any(axis=1))
        rows[lacking, mean.amount[lacking].argmax(axis=1)] = 1
        repeats = (mean.amount - mean.rows).clip(min=0)
        amount = rows + about(repeats, of_tokens, repeats) * (rows > 0)
        amount *= ratio(tokens, amount.sum(axis=1))[:, None]
        thread_rows = mean.thread_rows * ratio(rows, mean.rows)
        return Demand(amount, rows, thread_rows, mean.heaviest * ratio(amount, mean.amount))


def ratio(part: Floats, whole: Floats) -> Floats:
    """Zero where both are."""
    return np.asarray(part / np.maximum(whole, 1e-300))


NOTE = "Sizes are those expected of the shape; generated data differs from them a little."


def expected_use(
    shape: CorpusShape, tokens: float, cut: Cut, seed: int, division: Division | None = None
) -> Use:
    """Of so many tokens in all, whose words follow the shape. By default, workers hold whole
    documents, which have no topics."""
    vocabulary, division = split_vocabulary(shape, cut.partitions), division or ByDocuments(shape)
    return _use(vocabulary, lambda: word_shares(shape), tokens, cut, seed, division)


def reshaped_use(
    shape: CorpusShape,
    tokens_of: Callable[[Floats], Floats],
    cut: Cut,
    seed: int,
    division: Division | None = None,
) -> Use:
    """Where a word has as many tokens as this function gives for its share of the shape's, and
    none twice in a document."""
    split, division = split_vocabulary(shape, cut.partitions), division or ByDocuments(shape)
    head, tail = tokens_of(split.head_shares), tokens_of(split.tail_shares)
    tokens = float(head.sum() + tail @ split.tail_words)
    vocabulary = replace(
        split,
        burstiness=1.0,
        head_shares=head / tokens,
        head_owners=place_head(head, cut.partitions),
        tail_shares=tail / tokens,
    )
    return _use(
        vocabulary, lambda: tokens_of(word_shares(shape)) / tokens, tokens, cut, seed, division
    )


def transposed_use(
    shape: CorpusShape, tokens_of: Callable[[Floats], Floats], cut: Cut, seed: int
) -> Use:
    """As `reshaped_use`, where workers hold whole words and the documents are the shared rows."""
    tokens = split_vocabulary(shape, 1).sums(lambda share: tokens_of(share)[None, :])[0].item()
    rows = transposed(shape).model_copy(update={"burstiness": 1.0})
    return expected_use(rows, tokens, cut, seed, ByWords(shape, tokens_of))


def _use(
    vocabulary: SplitVocabulary,
    by_rank: Callable[[], Floats],
    total: float,
    cut: Cut,
    seed: int,
    division: Division,
) -> Use:
    parts = cut.workers * cut.pieces
    if workers_differ(cut):
        draws = generator(seed, "workers' data")
        tokens = total * division.shares(parts, draws).reshape(cut.workers, cut.pieces)
        demand = Scatter(vocabulary, cut, tokens, division).demands(draws)
    else:
        tokens = np.broadcast_to(total / parts, (cut.workers, cut.pieces))
        demand = (expected_demand(vocabulary, total / parts, cut),) * cut.pieces
    row_ids = functools.cache(vocabulary.word_at_position)
    shares = functools.cache(lambda: by_rank()[row_ids()])

    @functools.lru_cache(maxsize=2)
    def chances(tokens: float) -> tuple[Array, Array]:
        """Their running sum, and a row's amount if it is there."""
        mean = tokens * shares()
        chance = mean if cut.singly else -np.expm1(-mean / vocabulary.burstiness)
        return np.cumsum(chance), ratio(mean, chance)

    def visits(tokens: float, *whose: int) -> Visits:
        """Drawn by systematic sampling, so that each partition gets what is expected of it."""
        (running, amounts), offset = chances(tokens), generator(seed, "visits", *whose).random()
        drawn = np.diff(np.floor(running + offset), prepend=0).astype(np.int64)
        positions = np.flatnonzero(drawn)
        return Visits(positions, (drawn if cut.singly else amounts)[positions])

    return Use(
        partition_rows=vocabulary.rows,
        demand=demand,
        visits=lambda worker, piece: visits(tokens.item(worker, piece), worker, piece),
        thread_visits=functools.partial(visits, total / parts / cut.threads),
        row_ids=row_ids,
        heaviest_row_amount=total * float(vocabulary.head_shares[0]),
        typical_threads=True,
    )
