"""Dense and sparse points, behind the same few operations.

First centroids: given, random, or by greedy k-means++ (Arthur and Vassilvitskii, 2007).
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ...data.partition import balance_ranges, even_cuts
from ...data.reading import read_points
from ...data.sparse import Entries
from ...spec.arrays import Array, Floats, Ints
from ...spec.errors import InputError
from . import kernels
from .kernels import BLOCK, in_blocks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

POINT_NONZEROS = 4
"""Choosing among a sparse point's products takes as long as this many more nonzeros."""
_CHUNK_CELLS = 2**18


class Search:
    """Points as their kernels take them, with each one's nearest centroid so far."""

    def __init__(
        self,
        count: int,
        arrays: tuple[Array, ...],
        approach: Callable[..., None],
        reassign: Callable[..., None],
    ) -> None:
        self._arrays, self._approach, self._reassign = arrays, approach, reassign
        room = -(-count // BLOCK) * BLOCK
        self._best, self._labels = np.full(room, np.inf), np.zeros(room, np.int64)
        self.best, self.labels = self._best[:count], self._labels[:count]

    def approach(self, centroids: Floats, first: int) -> None:
        self._approach(*self._arrays, centroids, first, self._best, self._labels)

    def reassign(self, counted: Ints, sums: Floats) -> None:
        """And begin anew."""
        self._reassign(*self._arrays, self._labels, counted, sums)
        self._best[:] = np.inf


@dataclass(frozen=True)
class DensePoints:
    """Held as offsets from an origin near them, so that ‖c‖² − 2 x·c keeps its digits."""

    matrix: Floats
    origin: Floats

    @classmethod
    def of(cls, points: Floats) -> DensePoints:
        origin = points.mean(axis=0, dtype=float)
        return cls(np.ascontiguousarray(points - origin), origin)

    def cuts(self, parts: int) -> Ints:
        return even_cuts(len(self.matrix), parts)

    def take_rows(self, rows: Ints) -> DensePoints:
        return DensePoints(self.matrix[rows], self.origin)

    def dense(self, rows: Ints) -> Floats:
        return self.matrix[rows]

    def squares(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self.matrix, self.matrix))

    def search(self) -> Search:
        arrays = (in_blocks(self.matrix),)
        return Search(len(self.matrix), arrays, kernels.approach_dense, kernels.reassign_dense)

    def objective(self, centroids: Floats, best: Floats, labels: Ints) -> float:
        """From the differences, which are exact even where clusters are tight and far apart."""
        step = max(1, _CHUNK_CELLS // self.matrix.shape[1])
        chunks = (slice(low, low + step) for low in range(0, len(labels), step))
        return float(sum(np.square(self.matrix[c] - centroids[labels[c]]).sum() for c in chunks))


@dataclass(frozen=True)
class SparsePoints:
    matrix: csr_array[np.float64, tuple[int, int]]
    origin: float = 0.0

    @classmethod
    def of(cls, entries: Entries) -> SparsePoints:
        from scipy.sparse import csr_array

        (rows, columns), (row_of, column_of) = entries.dimensions, entries.indices
        starts = np.searchsorted(row_of, np.arange(rows + 1))
        return cls(csr_array((entries.values.astype(float), column_of, starts), (rows, columns)))

    def cuts(self, parts: int) -> Ints:
        starts = self.matrix.indptr.astype(np.int64)
        return balance_ranges(starts + POINT_NONZEROS * np.arange(len(starts)), parts)

    def take_rows(self, rows: Ints) -> SparsePoints:
        return SparsePoints(self.matrix[rows])

    def dense(self, rows: Ints) -> Floats:
        return np.asarray(self.matrix[rows].toarray())

    def squares(self) -> Floats:
        return np.asarray(self.matrix.power(2).sum(axis=1))

    def search(self) -> Search:
        """SciPy picks the indices' type by their size, and each type would compile anew."""
        matrix = self.matrix
        arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
        return Search(matrix.shape[0], arrays, kernels.approach_sparse, kernels.reassign_sparse)

    def objective(self, centroids: Floats, best: Floats, labels: Ints) -> float:
        return float(np.maximum(self.squares() + best, 0).sum())


Points: TypeAlias = DensePoints | SparsePoints


def points_of(data: Entries | Floats) -> Points:
    return SparsePoints.of(data) if isinstance(data, Entries) else DensePoints.of(data)


_SAMPLE, _SAMPLE_A_CLUSTER = 20_000, 64
_ADVICE_OF_A_KEY = re.compile(r"; [^;]*\bset `.*")


def read_start(file: Path, column_names: tuple[str, ...]) -> Floats:
    """Keys such as `ignore` apply to the data alone, so a refusal gives other advice."""
    try:
        return read_points(file, column_names)
    except InputError as error:
        advice = "; save the centroids as numbers alone, a row for each"
        error.problem = _ADVICE_OF_A_KEY.sub(advice, error.problem)
        raise


def random_rows(points: Points, clusters: int, draws: np.random.Generator) -> Floats:
    return points.dense(draws.choice(points.matrix.shape[0], clusters, replace=False))


def spread_rows(points: Points, clusters: int, draws: np.random.Generator) -> Floats:
    """Of a sample, if the points are many, since every process works the same start out.

    Each next centroid is the best of a few points, drawn in proportion to their squared distance
    from the nearest centroid so far.
    """
    count = points.matrix.shape[0]
    if count > (most := max(_SAMPLE, _SAMPLE_A_CLUSTER * clusters)):
        points, count = points.take_rows(np.sort(draws.choice(count, most, replace=False))), most
    squares, trials = points.squares(), 2 + int(math.log(clusters))

    def distances(rows: Ints) -> Floats:
        products = points.matrix @ points.dense(rows).T
        return np.asarray(np.maximum(squares[:, None] - 2 * products + squares[rows], 0))

    chosen = [int(draws.integers(count))]
    least = distances(np.array(chosen))[:, 0]
    while len(chosen) < clusters:
        ends = np.cumsum(least)
        rows = np.searchsorted(ends, draws.random(trials) * ends[-1], side="right")
        rows = rows.clip(max=count - 1)
        nearer = np.minimum(distances(rows), least[:, None])
        best = int(nearer.sum(axis=0).argmin())
        chosen.append(int(rows[best]))
        least = nearer[:, best]
    return points.dense(np.array(chosen))
