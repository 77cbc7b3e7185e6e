"""A sparse matrix of real values, row by row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..compiled.jit import lean
from ..spec.arrays import Array, Floats, Ints
from .corpus import Corpus


@lean
def _deal(keys: Ints, places: Ints, order: Ints) -> None:
    for number in range(len(keys)):
        order[places[keys[number]]] = number
        places[keys[number]] += 1


def grouped(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """Where each key's run starts, and the stable order by key, of keys below `size`."""
    starts = np.append(0, np.cumsum(np.bincount(keys, minlength=size)))
    order = np.empty(len(keys), np.int64)
    _deal(np.ascontiguousarray(keys, np.int32), starts[:-1].copy(), order)
    return starts, order


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Its rows are the pattern's documents, and its columns the words. None has a column twice."""

    pattern: Corpus
    values: Floats

    @classmethod
    def of(cls, shape: tuple[int, ...], rows: Ints, columns: Ints, values: Array) -> SparseRows:
        starts, order = grouped(rows, shape[0])
        pattern = Corpus(shape[1], starts, columns[order].astype(np.int32, copy=False))
        return cls(pattern, values[order].astype(float, copy=False))

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.documents, self.pattern.vocabulary

    @property
    def rows(self) -> Ints:
        """Of each value."""
        return self.pattern.document_of_tokens()

    @property
    def columns(self) -> Ints:
        return self.pattern.words

    def transposed(self) -> SparseRows:
        return SparseRows.of(self.shape[::-1], self.columns, self.rows, self.values)

    def taken(self, rows: Ints) -> SparseRows:
        """These rows, in this order."""
        lengths = np.diff(self.pattern.starts)[rows]
        starts = np.append(0, np.cumsum(lengths))
        places = np.arange(starts[-1]) + np.repeat(self.pattern.starts[rows] - starts[:-1], lengths)
        return SparseRows(Corpus(self.shape[1], starts, self.columns[places]), self.values[places])

    def where(self, kept: Array) -> SparseRows:
        """With only the values that a mask keeps."""
        starts = np.append(0, np.cumsum(kept))[self.pattern.starts]
        return SparseRows(Corpus(self.shape[1], starts, self.columns[kept]), self.values[kept])

    def with_columns(self, columns: Ints, block: Floats) -> SparseRows:
        """Each row ends with its row of `block`, in these columns, which must be empty or new."""
        starts, count = self.pattern.starts, len(columns)
        places, width = starts[1:].repeat(count), max(self.shape[1], int(columns.max()) + 1)
        words = np.insert(self.columns, places, np.tile(columns, self.shape[0]))
        pattern = Corpus(width, starts + count * np.arange(len(starts)), words)
        return SparseRows(pattern, np.insert(self.values, places, block.ravel()))

    def with_ones(self) -> SparseRows:
        """With one more column, of ones."""
        return self.with_columns(np.array([self.shape[1]]), np.ones((self.shape[0], 1)))

    def times(self, vector: Floats) -> Floats:
        products = self.values * vector[self.columns]
        return np.bincount(self.rows, products, self.shape[0]).astype(float)
