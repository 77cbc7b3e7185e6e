"""The generated corpora on which calibration times the samplers."""

from __future__ import annotations

import functools
from typing import Literal

import numpy as np

from ...program.kind import Probing
from ...spec.workloads import CorpusShape, LdaSpec
from .loading import MOST_TOPICS_IN_FLOATS
from .sizes import LIST_ENTRY_BYTES, list_bytes
from .tokens import padded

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
    shape = CorpusShape.plain(documents=documents, vocabulary=1000, tokens=tokens, skew=skew)
    if many_rows:
        shape = CorpusShape.plain(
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
    shape = CorpusShape.plain(
        documents=500, vocabulary=words, tokens=int(4e7 / (topics + 300)), skew=0
    )
    return LdaSpec(kind="lda", topics=topics, shape=shape, sampler="gibbs")


PROBES = {
    "lda.gibbs": Probing(_dense_input, (16, 32, 128, 512, 2048), contended=_contended_input),
    "lda.sparse": Probing(_sparse_input, (16, 2048), _list_sizes, _SWEPT_SHARE),
}
