"""The `lda` workload.

`kind: lda`, as the catalogue lists it.

The generated corpora on which calibration times the samplers.
"""

from __future__ import annotations

import functools
from functools import cached_property, lru_cache, partial
from typing import Literal

import numpy as np

from ...data.corpus import Corpus
from ...program import rows
from ...program import rows as encoding
from ...program.workload import Cut, Sizes
from ...protocols import DeviceRequest, Kind, Probing
from ...spec.errors import InputError
from ...spec.strategy import StrategySpec
from ...spec.workloads import CorpusShape, LdaSpec
from ..scaling import ShapeScaling
from .corpus import corpus_of, heavy_row, split
from .device_plan import LdaDevicePlan
from .device_sizes import Degrees, expected_degrees
from .numerics import LdaNumerics
from .shard import MOST_TOPICS_IN_FLOATS
from .sizes import LIST_ENTRY_BYTES, expected_sizes, fastest_sampler, list_bytes
from .tokens import padded

_LOADING_BYTES_A_TOKEN = 12


def _numerics(spec: LdaSpec, corpus: Corpus, cut: Cut, seed: int) -> LdaNumerics:
    return LdaNumerics(spec, *split(spec, corpus, seed), cut, seed)


@lru_cache(maxsize=2)
def _counted_sizes(spec: LdaSpec, corpus: Corpus, cut: Cut, seed: int) -> Sizes:
    return _numerics(spec, corpus, cut, seed).sizes


@lru_cache(maxsize=2)
def _counted_degrees(spec: LdaSpec, corpus: Corpus, cut: Cut, seed: int, span: int) -> Degrees:
    return _numerics(spec, corpus, cut, seed).degrees(span)


class Lda:
    def __init__(self, spec: LdaSpec, seed: int) -> None:
        self._spec, self._seed = spec, seed

    def settled(self, shares_documents: bool) -> LdaSpec:
        """With the sampler that `auto` stands for."""
        spec = self._spec
        if spec.sampler != "auto":
            return spec
        data = spec.shape or self._corpus
        tokens = data.tokens * (1 - spec.holdout)
        length = tokens / (data.vocabulary if shares_documents else data.documents)
        return spec.model_copy(update={"sampler": fastest_sampler(spec.topics, length)})

    @cached_property
    def _corpus(self) -> Corpus:
        return corpus_of(self._spec, self._seed)

    def sizes(self, cut: Cut) -> Sizes:
        spec = self.settled(cut.shares_documents)
        if spec.shape:
            return expected_sizes(spec, spec.shape, cut, self._seed)
        return _counted_sizes(spec, self._corpus, cut, self._seed)

    def numerics(self, cut: Cut) -> LdaNumerics:
        return _numerics(self.settled(cut.shares_documents), self._corpus, cut, self._seed)

    def degrees(self, cut: Cut, span: int) -> Degrees:
        if self._spec.shape:
            return expected_degrees(self._spec, self._spec.shape, cut, span)
        return _counted_degrees(self._spec, self._corpus, cut, self._seed, span)

    def plan_device(self, request: DeviceRequest) -> LdaDevicePlan:
        if isinstance(request.numerics, LdaNumerics):
            degrees = request.numerics.degrees(request.span)
        else:
            degrees = self.degrees(request.cut, request.span)
        shape = CorpusShape(documents=1, vocabulary=2, tokens=2)
        tiny = Lda(LdaSpec(kind="lda", shape=shape, topics=request.sizes.width), 0)
        return LdaDevicePlan(request, degrees, tiny.numerics)

    @property
    def loading_bytes(self) -> float:
        return _LOADING_BYTES_A_TOKEN * (self._spec.shape or self._corpus).tokens

    def warm_up(self, threads: int = 1) -> None:
        shape = CorpusShape(documents=1, vocabulary=2, tokens=2)
        own = self._spec.model_copy(update={"shape": shape, "data": None, "holdout": 0.0})
        tiny = Lda(own, 0).numerics(Cut(1, 1))
        tiny.initial_rows(0, 2)
        tiny.initial_totals()
        tiny.shard(0).warm_up(threads)
        encoding.warm_up_encoding()
        rows.warm_up(np.int32)


_LIST_ENTRIES = (8, 48, 192, 768)
_LISTED_TOKENS = 250_000
_SWEPT_SHARE = 0.12
"""The sparse sampler goes over a small share of the words. So its lists are more than a core's
cache holds, as a real corpus's are, and they keep the length that is being measured."""
_PRIOR_SHARE = 0.2
"""Kα over a document's length. It decides how often a draw falls outside the document's topics."""


def _input(
    sampler: Literal["gibbs", "sparse"], topics: int, documents: int, tokens: int, many_rows: bool
) -> LdaSpec:
    skew = 0 if sampler == "sparse" else 1
    shape = CorpusShape.pure_zipf(documents=documents, vocabulary=1000, tokens=tokens, skew=skew)
    if many_rows:
        shape = CorpusShape.pure_zipf(
            documents=documents, vocabulary=tokens // 8, tokens=tokens, skew=0
        )
    alpha = _PRIOR_SHARE * tokens / documents / topics
    return LdaSpec(
        kind="lda", topics=topics, shape=shape, sampler=sampler, alpha=alpha, iterations=1
    )


def _tokens(topics: int) -> int:
    return max(4000, int(6e7 / (topics + 450)))


def _dense_input(topics: int, working_set: int, many_rows: bool) -> LdaSpec:
    documents, tokens = max(1, working_set // (2 * padded(topics))), _tokens(topics)
    # Only the sampler of many topics costs more where documents are all but empty.
    least = documents * (6 if topics > MOST_TOPICS_IN_FLOATS else 1)
    tokens = max(tokens // 4 if many_rows else tokens, least)
    return _input("gibbs", topics, documents, tokens, many_rows)


@functools.cache
def _length_for(topics: int, working_set: int) -> int:
    """Of documents whose lists of topics have about this size."""
    lengths = np.unique(np.geomspace(1, 8 * topics, 24).round().astype(int)).tolist()
    sizes = [list_bytes(_input("sparse", topics, 1, n, False), n) for n in lengths]
    return round(float(np.interp(working_set, sizes, lengths)))


def _sparse_input(topics: int, working_set: int, many_rows: bool) -> LdaSpec:
    length = _length_for(topics, working_set)
    tokens = _tokens(topics) // 4 if many_rows else _LISTED_TOKENS
    documents = max(4, tokens // length)
    return _input("sparse", topics, documents, documents * length, many_rows)


def _list_sizes(topics: int) -> tuple[int, ...]:
    """The sparse sampler's working set is one document's list, which is what a token costs."""
    entries = {min(each, 3 * topics // 4) for each in _LIST_ENTRIES}
    return tuple(LIST_ENTRY_BYTES * each for each in sorted(entries))


def _contended_input(topics: int, words: int) -> LdaSpec:
    shape = CorpusShape.pure_zipf(
        documents=500, vocabulary=words, tokens=int(4e7 / (topics + 300)), skew=0
    )
    return LdaSpec(kind="lda", topics=topics, shape=shape, sampler="gibbs")


PROBES = {
    "lda.gibbs": Probing(_dense_input, (16, 32, 128, 512, 2048), contended=_contended_input),
    "lda.sparse": Probing(_sparse_input, (16, 2048), _list_sizes, _SWEPT_SHARE),
}


def _with_sampler(spec: LdaSpec, strategy: StrategySpec, seed: int) -> tuple[LdaSpec, list[str]]:
    """Choose the sampler that `auto` stands for. A device has only the dense one."""
    if strategy.device != "cpu" and spec.sampler == "sparse":
        problem = f"a device has only the gibbs sampler; choose it, or the cpu for {spec.sampler}"
        raise InputError(problem, key=("workload", "sampler"))
    if spec.sampler != "auto":
        return spec, []
    if strategy.device != "cpu":
        return spec.model_copy(update={"sampler": "gibbs"}), []
    spec = Lda(spec, seed).settled(strategy.shared == "doc-topic")
    note = "The sparse sampler was chosen: most counts are zero with so many topics."
    return spec, [note] * (spec.sampler == "sparse")


_EXAMPLE = {
    "kind": "lda",
    "shape": {"documents": 120, "vocabulary": 60, "tokens": 4000},
    "topics": 8,
    "holdout": 0.1,
}

KIND = Kind(
    Lda,
    scaling=ShapeScaling,
    examples=tuple(_EXAMPLE | {"sampler": sampler} for sampler in ("gibbs", "sparse")),
    probes=PROBES,
    resolve=_with_sampler,
    strategy_keys=("shared", "encoding"),
    plan_device=Lda.plan_device,
    has_growth_law=True,
    heavy_row=partial(heavy_row, "tokens"),
)
