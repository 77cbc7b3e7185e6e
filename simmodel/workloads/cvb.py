"""The `cvb` workload. Its unit of work is a pair of a document and a word that occurs in it.

CVB0 (Asuncion, Welling, Smyth and Teh, 2009), with one distribution γ for each pair of a
document and a word. Counts are expected ones, and with one token of the pair taken out of them

    γ_k ∝ (n_wk + β) (n_dk + α) / (n_k + Vβ).

The totals n_k stand still during a visit.

`kind: cvb`, as the catalogue lists it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..compiled.block import Block, array_field, float_field
from ..compiled.jit import inlined
from ..compiled.vectors import LANES, keep_above, load, multiply_add, prefetch, spread, store, total
from ..data.corpus import Corpus
from ..data.sparse_rows import SparseRows
from ..data.synthetic import ByDocuments, documents_with
from ..program.kernels import Kernel
from ..program.workload import Cut, Sizes, Trained
from ..protocols import Kind, Probing
from ..spec.arrays import Array, Floats, Ints
from ..spec.seeds import generator
from ..spec.workloads import CorpusShape, CvbSpec
from .lda.corpus import corpus_of, heavy_row, perplexity, split, top_words
from .scaling import ShapeScaling
from .sparse.expected import NOTE, reshaped_use, transposed_use
from .sparse.partition import CutCorpus, Use, tokens_held, visits_held
from .sparse.shards import (
    VISIT_BYTES,
    Part,
    PartedNumerics,
    PartedWorkload,
    Sweep,
    Visiting,
    vector_rows,
    whole_vectors,
)

_PAIRS_AHEAD = 4


class Pairs(Block):
    """Tables of topics are flat, with rows padded to whole vectors."""

    beta = float_field()
    beta_sum = float_field()
    alphas = array_field(np.float32)
    """Zero in the padding, which keeps γ zero there."""
    count = array_field(np.float32)
    gamma = array_field(np.float32)
    doc_topic = array_field(np.float32)
    totals = array_field(np.float32)
    weights = array_field(np.float32)


@inlined
def update_pairs(
    pairs: Pairs, visiting: Visiting, visit: int, first: int, last: int, totals: Floats
) -> None:
    gamma, doc_topic, weights, change = pairs.gamma, pairs.doc_topic, pairs.weights, visiting.change
    width, zero, one = len(weights), spread(0.0), spread(1.0)
    beta, beta_sum = spread(pairs.beta), spread(pairs.beta_sum)
    for topic in range(len(totals)):
        pairs.totals[topic] = totals[topic]
    for at in range(0, width, LANES):
        store(change, at, zero)
    for pair in range(first, last):
        own, document, mass = pair * width, visiting.document[pair] * width, zero
        ahead = visiting.document[min(pair + _PAIRS_AHEAD, len(pairs.count) - 1)] * width
        for at in range(0, width, LANES):
            prefetch(doc_topic, ahead + at)
            # Rounding, and stale changes, can leave a count just below the token's own share.
            old = load(gamma, own + at)
            of_document = keep_above(load(doc_topic, document + at) - old, zero)
            of_all = keep_above(load(pairs.totals, at) - old, zero) + beta_sum
            of_word = keep_above(load(visiting.seen, at) - old + load(change, at), zero) + beta
            weight = of_word * ((of_document + load(pairs.alphas, at)) / of_all)
            store(weights, at, weight)
            mass = mass + weight
        scale, count = one / total(mass), spread(pairs.count[pair])
        for at in range(0, width, LANES):
            new = load(weights, at) * scale
            moved = new - load(gamma, own + at)
            store(gamma, own + at, new)
            store(change, at, multiply_add(count, moved, load(change, at)))
            store(
                doc_topic, document + at, multiply_add(count, moved, load(doc_topic, document + at))
            )
    for topic in range(len(totals)):
        totals[topic] += change[topic]


KERNEL = "cvb.update"
_LOADING_BYTES_A_TOKEN = 56


def _sizes(topics: int, cut: Cut, documents: Array, use: Use, *notes: str) -> Sizes:
    row_bytes = 4 * whole_vectors(topics)
    swept_bytes = (row_bytes + 8) * tokens_held(use) + row_bytes * documents
    return Sizes(
        kernel=Kernel(KERNEL, whole_vectors(topics), int(swept_bytes.mean())),
        width=topics,
        dtype=np.dtype(np.float32),
        totals=topics,
        data_bytes=swept_bytes + (4 * topics + VISIT_BYTES) * visits_held(use, cut),
        takes_guard=True,
        copies_each_hold=True,
        by_unit=cut.singly,
        notes=notes,
        **use,
    )


def _pairs_of(corpus: Corpus) -> SparseRows:
    """Documents × words, of counts."""
    keys = corpus.document_of_tokens().astype(np.int64) << 31 | corpus.words
    keys, counts = np.unique(keys, return_counts=True)
    shape = corpus.documents, corpus.vocabulary
    return SparseRows.of(shape, keys >> 31, keys & (2**31 - 1), counts)


def _counted(rows: Ints, topics: Ints, counts: Floats, into: Array) -> Array:
    np.add.at(into.reshape(-1), rows * np.int64(into.shape[1]) + topics, counts.astype(into.dtype))
    return into


class CvbNumerics(PartedNumerics):
    """Each pair starts wholly in a random topic."""

    def __init__(
        self, spec: CvbSpec, training: Corpus, held_out: Corpus, cut: Cut, seed: int
    ) -> None:
        pairs = _pairs_of(training)
        self._pairs = pairs = pairs.transposed() if cut.shares_documents else pairs
        super().__init__(CutCorpus(pairs.pattern, cut))
        self._spec, self._training, self._held_out = spec, training, held_out
        self._step = -1 if cut.shares_documents else 1
        draws = generator(seed, "first topics")
        self._first_topics = draws.integers(spec.topics, size=len(pairs.values), dtype=np.int32)
        self.sizes = _sizes(spec.topics, cut, self._data.documents, self._data.use, *training.notes)

    def initial_rows(self, first: int, last: int) -> Array:
        positions = self._data.position_of[self._pairs.columns]
        inside = np.flatnonzero((positions >= first) & (positions < last))
        rows = np.zeros((last - first, self._spec.topics), np.float32)
        topics, counts = self._first_topics[inside], self._pairs.values[inside]
        return _counted(positions[inside] - first, topics, counts, rows)

    def initial_totals(self) -> Array:
        return np.bincount(self._first_topics, self._pairs.values, self._spec.topics)

    def _part(self, first: int, last: int) -> Part:
        spec, width = self._spec, self._spec.topics
        sweep = Sweep(self._data, first, last, width)
        topics, counts = self._first_topics[sweep.order], self._pairs.values[sweep.order]
        gamma, (alphas, totals, weights) = vector_rows(len(topics), width), vector_rows(3, width)
        gamma[np.arange(len(topics)), topics] = 1
        documents = sweep.visiting.document
        doc_topic = _counted(documents, topics, counts, vector_rows(last - first, width))
        alphas[:width], beta = (spec.document_prior, spec.beta)[:: self._step]
        pairs = Pairs(
            beta=beta,
            beta_sum=spec.beta * self._training.vocabulary,
            alphas=alphas,
            count=counts,
            gamma=gamma.reshape(-1),
            doc_topic=doc_topic.reshape(-1),
            totals=totals,
            weights=weights,
        )
        update = sweep.update(update_pairs, pairs)
        return Part(update, sweep.positions, sweep.given, (doc_topic[:, :width],), {"gamma": gamma})

    def _trained(self, shared: Array, own: Array) -> Trained:
        spec = self._spec
        word_topic, doc_topic = (np.maximum(each, 0) for each in (shared, own)[:: self._step])
        model = [(word_topic, doc_topic)], spec.document_prior, spec.beta
        quality = {
            "perplexity": perplexity(self._held_out, *model),
            "log_likelihood_per_token": -math.log(perplexity(self._training, *model) or 1),
        }
        arrays = {"word_topic": word_topic, "doc_topic": doc_topic}
        return Trained(arrays, quality, top_words(spec, word_topic))


class Cvb(PartedWorkload[CvbSpec]):
    @cached_property
    def _corpus(self) -> Corpus:
        return corpus_of(self._spec, self._seed)

    def numerics(self, cut: Cut) -> CvbNumerics:
        spec, seed = self._spec, self._seed
        return CvbNumerics(spec, *split(spec, self._corpus, seed), cut, seed)

    def _expected(self, cut: Cut) -> Sizes | None:
        if (shape := self._spec.shape) is None:
            return None
        pairs_of = partial(documents_with, shape, kept=1 - self._spec.holdout)
        if cut.shares_documents:
            use, documents = transposed_use(shape, pairs_of, cut, self._seed), shape.vocabulary
        else:
            division, documents = ByDocuments(shape, has_topics=True), shape.documents
            use = reshaped_use(shape, pairs_of, cut, self._seed, division)
        return _sizes(self._spec.topics, cut, np.array([documents / cut.workers]), use, NOTE)

    def _tiny(self) -> Mapping[str, Any]:
        return {"shape": CorpusShape(documents=1, vocabulary=2, tokens=2), "vocabulary": None}

    @property
    def loading_bytes(self) -> float:
        return _LOADING_BYTES_A_TOKEN * (self._spec.shape or self._corpus).tokens


_LENGTH, _MOST_TOKENS = 32, 400_000


def _input(topics: int, working_set: int, many_rows: bool) -> CvbSpec:
    """Short documents seldom have a word twice, so there are about as many pairs as tokens."""
    tokens = min(max(working_set // (4 * topics + 8), 8 * _LENGTH), _MOST_TOKENS)
    words = tokens // 4 if many_rows else min(2000, tokens // 32)
    shape = CorpusShape.pure_zipf(
        documents=tokens // _LENGTH, vocabulary=words, tokens=tokens, skew=0
    )
    return CvbSpec(kind="cvb", topics=topics, shape=shape)


_SHAPE = {"documents": 120, "vocabulary": 60, "tokens": 4000}

KIND = Kind(
    Cvb,
    scaling=ShapeScaling,
    examples=({"kind": "cvb", "shape": _SHAPE, "topics": 8, "alpha": 0.2, "holdout": 0.1},),
    probes={KERNEL: Probing(_input, (16, 128), lambda topics: (2**21, 2**25))},
    strategy_keys=("shared",),
    has_growth_law=True,
    heavy_row=partial(heavy_row, "pairs of a document and a word"),
)
