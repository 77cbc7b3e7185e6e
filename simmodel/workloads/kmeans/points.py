"""Dense and sparse points, and the compiled kernels that find their nearest centroids.

Centroids are compared by ‖c‖² − 2 x·c, which is the squared distance minus ‖x‖². A search updates
`best` and `labels` with some centroids, numbered from `first`. Ties go to the lowest number.

Dense points are stored in blocks of eight, column by column, and a block is compared with a few
centroids in vector registers. BLAS would rearrange the points like this in every call, which with
few centroids takes as long as the products do.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ...compiled.jit import fastmath_subroutine, kernel
from ...data.partition import balance_ranges, even_cuts
from ...data.sparse import Entries
from ...spec.arrays import Array, Floats, Ints

BLOCK = 8
_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), BLOCK)

_Comparison = Callable[[Floats, int, Floats, Floats, int, int, Floats, Ints], None]
"""Takes the blocks and a block's number; the centroids, their squared lengths, the first one to
compare and the label of centroid 0; and each point's lowest score so far, with its label."""
TILE = 8
"""The centroids compared with a sparse point at once, so that each column is one cache line."""
POINT_NONZEROS = 4
"""Choosing among a sparse point's products takes as long as this many more nonzeros."""
_CHUNK_CELLS = 2**18


def _to_blocks(points: Floats) -> Floats:
    """Return the points as blocks × columns × BLOCK, with the last block padded by zeros."""
    whole, rest = divmod(len(points), BLOCK)
    blocks = np.zeros((whole + bool(rest), points.shape[1], BLOCK))
    by_point = blocks.swapaxes(1, 2)
    by_point[:whole] = points[: whole * BLOCK].reshape(by_point[:whole].shape)
    by_point[whole:, :rest] = points[whole * BLOCK :]
    return blocks


def _broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, BLOCK)(ir.Undefined), value, _LANE(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, BLOCK)([0] * BLOCK))


def _lanes_at(builder: Any, array: Any, number: Any) -> Any:
    lanes = ir.VectorType(array.data.type.pointee, BLOCK).as_pointer()
    return builder.bitcast(builder.gep(array.data, [builder.mul(number, _INDEX(BLOCK))]), lanes)


def _multiply_add(builder: Any, *three: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{BLOCK}f64")
    return builder.call(function, three)


def _emit(builder: Any, count: int, *arguments: Any) -> None:
    blocks, block, centroids, squares, start, first, best, labels = arguments
    columns = builder.extract_value(centroids.shape, 1)
    numbers = [builder.add(start, _INDEX(n)) for n in range(count)]
    products = [cgutils.alloca_once_value(builder, _DOUBLES([0.0] * BLOCK)) for _ in numbers]
    with cgutils.for_range(builder, columns) as loop:
        place = builder.add(builder.mul(block, columns), loop.index)
        points = builder.load(_lanes_at(builder, blocks, place), align=8)
        for number, product in zip(numbers, products, strict=True):
            at = builder.add(builder.mul(number, columns), loop.index)
            value = _broadcast(builder, builder.load(builder.gep(centroids.data, [at])))
            builder.store(_multiply_add(builder, points, value, builder.load(product)), product)
    places = [_lanes_at(builder, array, block) for array in (best, labels)]
    least, label = (builder.load(place, align=8) for place in places)
    for number, product in zip(numbers, products, strict=True):
        square = _broadcast(builder, builder.load(builder.gep(squares.data, [number])))
        score = _multiply_add(builder, builder.load(product), _DOUBLES([-2.0] * BLOCK), square)
        nearer = builder.fcmp_ordered("<", score, least)
        least = builder.select(nearer, score, least)
        label = builder.select(nearer, _broadcast(builder, builder.add(first, number)), label)
    for value, place in zip((least, label), places, strict=True):
        builder.store(value, place, align=8)


def _comparison(count: int) -> _Comparison:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        _emit(builder, count, *values)
        return context.get_dummy_value()

    def typed(context: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
        """Each array must be contiguous, and the labels must have 64 bits."""
        real, whole = types.float64, types.int64
        centroids = real[:, ::1], real[::1], whole, whole
        return types.none(real[:, :, ::1], whole, *centroids, real[::1], whole[::1]), generate

    return cast(_Comparison, intrinsic(typed))


_compare_four, _compare_one = _comparison(4), _comparison(1)


@fastmath_subroutine
def _square(vector: Floats) -> float:
    total = 0.0
    for place in range(len(vector)):
        total += vector[place] * vector[place]
    return total


@kernel
def _nearest_dense(
    blocks: Floats, centroids: Floats, first: int, best: Floats, labels: Ints
) -> None:
    squares, whole = np.empty(len(centroids)), len(centroids) // 4 * 4
    for centroid in range(len(centroids)):
        squares[centroid] = _square(centroids[centroid])
    for block in range(len(blocks)):
        for start in range(0, whole, 4):
            _compare_four(blocks, block, centroids, squares, start, first, best, labels)
        for start in range(whole, len(centroids)):
            _compare_one(blocks, block, centroids, squares, start, first, best, labels)


@fastmath_subroutine
def _tile_products(
    columns: Ints, values: Floats, low: int, high: int, tile: Floats, products: Floats
) -> None:
    a = b = c = d = e = f = g = h = 0.0
    for entry in range(np.uint64(low), np.uint64(high)):
        value, at = values[entry], np.uint64(columns[entry])
        a, b = a + value * tile[at, 0], b + value * tile[at, 1]
        c, d = c + value * tile[at, 2], d + value * tile[at, 3]
        e, f = e + value * tile[at, 4], f + value * tile[at, 5]
        g, h = g + value * tile[at, 6], h + value * tile[at, 7]
    products[0], products[1], products[2], products[3] = a, b, c, d
    products[4], products[5], products[6], products[7] = e, f, g, h


@kernel
def _nearest_sparse(
    starts: Ints,
    columns: Ints,
    values: Floats,
    centroids: Floats,
    first: int,
    best: Floats,
    labels: Ints,
) -> None:
    tile = np.zeros((centroids.shape[1], TILE))
    squares, products = np.empty(TILE), np.empty(TILE)
    for start in range(0, len(centroids), TILE):
        count = min(TILE, len(centroids) - start)
        for lane in range(count):
            squares[lane] = _square(centroids[start + lane])
            for column in range(len(tile)):
                tile[column, lane] = centroids[start + lane, column]
        for point in range(len(starts) - 1):
            _tile_products(columns, values, starts[point], starts[point + 1], tile, products)
            least, label = best[point], labels[point]
            for lane in range(count):
                score = squares[lane] - 2 * products[lane]
                label = first + start + lane if score < least else label
                least = min(least, score)
            best[point], labels[point] = least, label


@kernel
def _reassign_dense(blocks: Floats, labels: Ints, counted: Ints, sums: Floats) -> None:
    """Move each point into its label's sum, and out of the one where it is `counted`, if any."""
    columns = blocks.shape[1]
    for point in range(len(counted)):
        new, old = labels[point], counted[point]
        if new != old:
            block, lane = point // BLOCK, point % BLOCK
            for column in range(columns):
                sums[new, column] += blocks[block, column, lane]
            sums[new, columns] += 1
            if old >= 0:
                for column in range(columns):
                    sums[old, column] -= blocks[block, column, lane]
                sums[old, columns] -= 1
            counted[point] = new


@kernel
def _reassign_sparse(
    starts: Ints, columns: Ints, values: Floats, labels: Ints, counted: Ints, sums: Floats
) -> None:
    for point in range(len(counted)):
        new, old = labels[point], counted[point]
        if new != old:
            for entry in range(starts[point], starts[point + 1]):
                sums[new, columns[entry]] += values[entry]
                if old >= 0:
                    sums[old, columns[entry]] -= values[entry]
            sums[new, -1] += 1
            if old >= 0:
                sums[old, -1] -= 1
            counted[point] = new


if TYPE_CHECKING:
    from scipy.sparse import csr_array


class NearestSearch:
    """Points in their kernels' layout, with each one's nearest centroid so far."""

    def __init__(
        self,
        count: int,
        arrays: tuple[Array, ...],
        compare: Callable[..., None],
        reassign: Callable[..., None],
    ) -> None:
        self._arrays, self._compare, self._reassign = arrays, compare, reassign
        room = -(-count // BLOCK) * BLOCK
        self._best, self._labels = np.full(room, np.inf), np.zeros(room, np.int64)
        self.best, self.labels = self._best[:count], self._labels[:count]

    def compare(self, centroids: Floats, first: int) -> None:
        self._compare(*self._arrays, centroids, first, self._best, self._labels)

    def reassign(self, counted: Ints, sums: Floats) -> None:
        """Move the points into their clusters' sums, and start a new search."""
        self._reassign(*self._arrays, self._labels, counted, sums)
        self._best[:] = np.inf


@dataclass(frozen=True)
class DensePoints:
    """Dense points, held as offsets from their mean so that ‖c‖² − 2 x·c stays accurate."""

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

    def search(self) -> NearestSearch:
        arrays = (_to_blocks(self.matrix),)
        return NearestSearch(len(self.matrix), arrays, _nearest_dense, _reassign_dense)

    def objective(self, centroids: Floats, best: Floats, labels: Ints) -> float:
        """Sum the squared differences, which stay accurate for tight, distant clusters."""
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

    def search(self) -> NearestSearch:
        """SciPy picks the indices' type by their size, and each type would compile anew."""
        matrix = self.matrix
        arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
        return NearestSearch(matrix.shape[0], arrays, _nearest_sparse, _reassign_sparse)

    def objective(self, centroids: Floats, best: Floats, labels: Ints) -> float:
        return float(np.maximum(self.squares() + best, 0).sum())


Points: TypeAlias = DensePoints | SparsePoints


def build_points(data: Entries | Floats) -> Points:
    return SparsePoints.of(data) if isinstance(data, Entries) else DensePoints.of(data)
