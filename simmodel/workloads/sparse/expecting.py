"""Who is expected to need which rows, where the data is known only by its shape."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.partition import place_head
from ...data.zipf import SplitVocabulary, split_vocabulary, word_shares
from ...program.workload import Cut, Demand, Visits
from ...spec.arrays import Array, Floats
from ...spec.seeds import generator
from ...spec.workloads import CorpusShape
from .cutting import Use

NOTE = "Sizes are those expected of the shape; generated data differs from them a little."


def expected_use(shape: CorpusShape, tokens: float, cut: Cut, seed: int) -> Use:
    """Of so many tokens in all, whose words follow the shape."""
    vocabulary = split_vocabulary(shape, cut.partitions)
    return _use(vocabulary, lambda: word_shares(shape), tokens, cut, seed)


def reshaped_use(
    shape: CorpusShape, tokens_of: Callable[[Floats], Floats], cut: Cut, seed: int
) -> Use:
    """Where a word has as many tokens as this function gives for its share of the shape's, and
    none twice in a document."""
    split = split_vocabulary(shape, cut.partitions)
    head, tail = tokens_of(split.head_shares), tokens_of(split.tail_shares)
    tokens = float(head.sum() + tail @ split.tail_words)
    vocabulary = replace(
        split,
        burstiness=1.0,
        head_shares=head / tokens,
        head_owners=place_head(head, cut.partitions),
        tail_shares=tail / tokens,
    )
    return _use(vocabulary, lambda: tokens_of(word_shares(shape)) / tokens, tokens, cut, seed)


def even_use(words: int, tokens: float, cut: Cut, seed: int) -> Use:
    """Where all words are as frequent."""
    shape = CorpusShape.plain(documents=1, vocabulary=words, tokens=1, skew=0)
    return expected_use(shape, tokens, cut, seed)


def _use(
    vocabulary: SplitVocabulary, by_rank: Callable[[], Floats], total: float, cut: Cut, seed: int
) -> Use:
    tokens = total / (cut.workers * cut.pieces)
    amount = vocabulary.tokens(tokens)
    columns = (
        amount,
        amount if cut.singly else vocabulary.distinct_words(tokens),
        vocabulary.distinct_words(tokens / cut.threads),
        vocabulary.heaviest(tokens),
    )
    row_ids = functools.cache(vocabulary.word_at_position)
    shares = functools.cache(lambda: by_rank()[row_ids()])

    @functools.cache
    def chances(threads: int) -> tuple[Array, Array]:
        """Their running sum, and a row's amount if it is there."""
        mean = tokens / threads * shares()
        chance = mean if cut.singly else -np.expm1(-mean / vocabulary.burstiness)
        return np.cumsum(chance), mean / chance

    def visits(threads: int, *whose: int) -> Visits:
        """Drawn by systematic sampling, so that each partition gets what is expected of it."""
        (running, amounts), offset = chances(threads), generator(seed, "visits", *whose).random()
        drawn = np.diff(np.floor(running + offset), prepend=0).astype(np.int64)
        positions = np.flatnonzero(drawn)
        return Visits(positions, (drawn if cut.singly else amounts)[positions])

    return Use(
        partition_rows=vocabulary.rows,
        demand=(Demand(*(column[None, :] for column in columns)),) * cut.pieces,
        visits=functools.partial(visits, 1),
        thread_visits=functools.partial(visits, cut.threads),
        row_ids=row_ids,
        heaviest_row_amount=total * float(vocabulary.head_shares[0]),
    )
