"""Sparse matrices that are known only by their shape, with columns that follow Zipf's law."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ..spec.arrays import Floats, Ints
from ..spec.workloads import CorpusShape, SkewedShape
from .zipf import split_vocabulary, word_shares

_HALVINGS = 64


def column_law(shape: SkewedShape) -> CorpusShape:
    return CorpusShape.plain(
        documents=shape.rows, vocabulary=shape.columns, tokens=1, skew=shape.skew
    )


@functools.lru_cache(maxsize=16)
def column_lengths(shape: SkewedShape) -> Callable[[Floats], Floats]:
    """From a column's share in the law. What a full column cannot hold goes to the others."""
    law = split_vocabulary(column_law(shape), 1)

    def lengths(log_scale: float, shares: Floats) -> Floats:
        return np.asarray(np.minimum(shape.rows, np.exp(log_scale) * shares))

    low, high = -1.0, 300.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        total = float(lengths(middle, law.head_shares).sum())
        total += float(lengths(middle, law.tail_shares) @ law.tail_words)
        low, high = (middle, high) if total < shape.entries else (low, middle)
    return functools.partial(lengths, high)


def generate_cells(shape: SkewedShape, draws: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows and columns, with no cell twice: a column of n cells has one in each n-th of the rows,
    before the rows are shuffled."""
    ends = np.cumsum(column_lengths(shape)(word_shares(column_law(shape))))
    lengths = np.diff(np.rint(ends * (shape.entries / ends[-1])), prepend=0).astype(np.int64)
    lengths = draws.permutation(lengths.clip(max=shape.rows))
    columns = np.repeat(np.arange(shape.columns, dtype=np.int32), lengths)
    stratum = np.arange(len(columns)) - (np.cumsum(lengths) - lengths)[columns]
    low, high = ((stratum + side) * shape.rows // lengths[columns] for side in (0, 1))
    places = low + (draws.random(len(columns)) * (high - low)).astype(np.int64)
    places += draws.integers(shape.rows, size=shape.columns)[columns]
    return np.tile(draws.permutation(shape.rows).astype(np.int32), 2)[places], columns
