"""Who is expected to need which rows, where the data is known only by its shape."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.partition import place_head
from ...data.shares import ByDocuments, ByWords, Division
from ...data.zipf import SplitVocabulary, split_vocabulary, transposed, word_shares
from ...program.workload import Cut, Visits
from ...spec.arrays import Array, Floats
from ...spec.seeds import generator
from ...spec.workloads import CorpusShape
from .cutting import Use
from .differing import Scatter, expected_demand, ratio, workers_differ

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
