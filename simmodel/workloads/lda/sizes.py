"""The sizes of an LDA job: counted in a corpus, or expected of a shape."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...compiled.vectors import LANES
from ...data.shares import ByDocuments, ByWords
from ...data.zipf import split_vocabulary, transposed
from ...program.work import Kernel
from ...program.workload import Cut, Demand, Fill, Sizes
from ...spec.arrays import Array, Floats
from ...spec.workloads import CorpusShape, LdaSpec
from ..sparse.differing import ratio
from ..sparse.expecting import NOTE, expected_use
from .tokens import is_narrow, padded

_VISIT_BYTES = 32
LIST_ENTRY_BYTES = 8
_SPARSE_ABOVE_TOPICS, _TOPICS_A_TOKEN = 512, 6


@dataclass(frozen=True)
class Lengths:
    """Of the documents."""

    mean: float
    typical: float
    """The mean over tokens."""
    longest: float


def fastest_sampler(topics: int, mean_length: float) -> Literal["gibbs", "sparse"]:
    """A dense token costs as much as there are topics, and a sparse one as its document has."""
    return "sparse" if topics > _SPARSE_ABOVE_TOPICS + _TOPICS_A_TOKEN * mean_length else "gibbs"


def list_bytes(spec: LdaSpec, length: float, shares_documents: bool = False) -> int:
    """What a sparse token reads, on average over the run.

    The law for a word's topics serves for a document's too, with the other prior.
    """
    from .fill import topics_used  # SciPy is slow to import

    prior = spec.beta if shares_documents else spec.document_prior
    iterations = (np.arange(16) + 0.5) / 16 * spec.iterations
    entries = [topics_used(np.array(length), spec.topics, prior, each) for each in iterations]
    return round(LIST_ENTRY_BYTES * float(np.mean(entries)))


def row_entries(
    spec: LdaSpec, cut: Cut, tokens: Array, own: Array, chance: Array | float, iteration: float
) -> Floats:
    """The three of a fill, for rows of `tokens`, of which a worker has `own` with this chance."""
    from .fill import stale_pace, topics_changed, topics_used  # SciPy is slow to import

    law = spec.topics, spec.document_prior if cut.shares_documents else spec.beta
    stale = iteration * stale_pace(cut.workers, cut.pieces)
    copies = topics_used(tokens, *law, stale), topics_changed(own, tokens, *law, stale)
    return np.array([topics_used(tokens, *law, iteration), *(chance * each for each in copies)])


def sizes_from(
    spec: LdaSpec,
    cut: Cut,
    documents: Array,
    lengths: Lengths,
    demand: tuple[Demand, ...],
    **rest: Any,
) -> Sizes:
    """`documents` is how many each worker has."""
    item_bytes = 2 if is_narrow(spec.topics, lengths.longest) else 4
    if spec.sampler == "sparse":
        entries = min(lengths.mean + LANES / 2, padded(spec.topics))
        doc_topic_bytes = documents * float(LIST_ENTRY_BYTES * entries)
        working_set = list_bytes(spec, lengths.typical, cut.shares_documents)
    else:
        doc_topic_bytes = documents * float(item_bytes * padded(spec.topics))
        working_set = int(doc_topic_bytes.mean() / (cut.pieces * cut.threads))
    token_bytes = sum(
        (4 + item_bytes) * piece.amount.sum(axis=1)
        + _VISIT_BYTES
        * (piece.rows + (cut.threads > 1) * cut.threads * piece.thread_rows).sum(axis=1)
        for piece in demand
    )
    return Sizes(
        kernel=Kernel(f"lda.{spec.sampler}", padded(spec.topics), working_set),
        width=spec.topics,
        dtype=np.dtype(np.int32),
        totals=spec.topics,
        demand=demand,
        data_bytes=doc_topic_bytes + token_bytes,
        takes_guard=True,
        by_unit=cut.singly,
        **rest,
    )


def expected_lengths(shape: CorpusShape, kept: float, of_words: bool) -> Lengths:
    tokens = shape.tokens * kept
    if of_words:
        vocabulary = split_vocabulary(shape, 1)
        squares = vocabulary.sums(lambda share: share[None, :] ** 2)[0].item()
        return Lengths(
            tokens / shape.vocabulary, tokens * squares, tokens * vocabulary.head_shares[0]
        )
    mean, variance = tokens / shape.documents, np.log1p(shape.length_spread**2)
    # The largest of n normal draws is about √(2 ln n) deviations out.
    longest = mean * np.exp(np.sqrt(2 * np.log(shape.documents) * variance) - variance / 2)
    return Lengths(mean, mean * np.exp(variance), longest)


def expected_sizes(spec: LdaSpec, shape: CorpusShape, cut: Cut, seed: int) -> Sizes:
    lengths = expected_lengths(shape, 1 - spec.holdout, cut.shares_documents)
    division = ByWords(shape) if cut.shares_documents else ByDocuments(shape, has_topics=True)
    if cut.shares_documents:
        shape = transposed(shape)
    vocabulary = split_vocabulary(shape, cut.partitions)
    training = shape.tokens * (1 - spec.holdout)
    tokens = training / (cut.workers * cut.pieces)
    use = expected_use(shape, training, cut, seed, division)

    @functools.lru_cache(maxsize=2)
    def expected_fill(iteration: float) -> list[Floats]:
        def entries(share: Floats) -> Floats:
            chance = -np.expm1(-tokens * share / shape.burstiness)
            return row_entries(
                spec, cut, training * share, tokens * share / chance, chance, iteration
            )

        return vocabulary.sums(entries)

    def fill(piece: int, iteration: float) -> Fill:
        """A worker that needs more rows has more entries in them."""
        model, fetched, changed = expected_fill(iteration)
        rows = use["demand"][piece].rows
        more = ratio(rows, vocabulary.distinct_words(tokens)) if len(rows) > 1 else np.ones((1, 1))
        return Fill(model, more * fetched, more * changed)

    return sizes_from(
        spec,
        cut,
        np.array([shape.documents / cut.workers]),
        lengths,
        fill=fill,
        notes=(NOTE,),
        **use,
    )
