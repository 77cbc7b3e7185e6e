"""`kind: cvb`, as the catalogue lists it."""

from __future__ import annotations

from ...program.kind import Kind, Probing
from ...spec.workloads import CorpusShape, CvbSpec
from .workload import KERNEL, Cvb

_LENGTH, _MOST_TOKENS = 32, 400_000


def _input(topics: int, working_set: int, many_rows: bool) -> CvbSpec:
    """Short documents seldom have a word twice, so there are about as many pairs as tokens."""
    tokens = min(max(working_set // (4 * topics + 8), 8 * _LENGTH), _MOST_TOKENS)
    words = tokens // 4 if many_rows else min(2000, tokens // 32)
    shape = CorpusShape.plain(documents=tokens // _LENGTH, vocabulary=words, tokens=tokens, skew=0)
    return CvbSpec(kind="cvb", topics=topics, shape=shape)


_SHAPE = {"documents": 120, "vocabulary": 60, "tokens": 4000}

KIND = Kind(
    Cvb,
    examples=({"kind": "cvb", "shape": _SHAPE, "topics": 8, "alpha": 0.2, "holdout": 0.1},),
    probes={KERNEL: Probing(_input, (16, 128), lambda topics: (2**21, 2**25))},
    strategy_keys=("shared",),
)
