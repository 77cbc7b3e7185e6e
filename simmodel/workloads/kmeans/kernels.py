"""Kernels that find each point's nearest centroid, and keep the sums of the clusters.

Centroids are compared by ‖c‖² − 2 x·c, which is the squared distance less ‖x‖². Each kernel brings
`best` and `labels` up to date with some centroids, numbered from `first`. Ties go to the first.

A block of eight dense points against a few centroids, all in vector registers.

A block has its points' first numbers, then their second, and so on. BLAS would lay the points out
like this anew in every call, which with few centroids takes as long as the products do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ...compiled.jit import fastmath_subroutine, kernel
from ...spec.arrays import Floats, Ints

BLOCK = 8
_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), BLOCK)

Meeting = Callable[[Floats, int, Floats, Floats, int, int, Floats, Ints], None]
"""Of the blocks and one's number; the centroids, their squared lengths, the number of the first to
meet and the label of the first of all; and each point's least score so far, and its label."""


def in_blocks(points: Floats) -> Floats:
    """Blocks × columns × BLOCK. Zeros fill the last."""
    whole, rest = divmod(len(points), BLOCK)
    blocks = np.zeros((whole + bool(rest), points.shape[1], BLOCK))
    by_point = blocks.swapaxes(1, 2)
    by_point[:whole] = points[: whole * BLOCK].reshape(by_point[:whole].shape)
    by_point[whole:, :rest] = points[whole * BLOCK :]
    return blocks


def _spread(builder: Any, value: Any) -> Any:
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
            value = _spread(builder, builder.load(builder.gep(centroids.data, [at])))
            builder.store(_multiply_add(builder, points, value, builder.load(product)), product)
    places = [_lanes_at(builder, array, block) for array in (best, labels)]
    least, label = (builder.load(place, align=8) for place in places)
    for number, product in zip(numbers, products, strict=True):
        square = _spread(builder, builder.load(builder.gep(squares.data, [number])))
        score = _multiply_add(builder, builder.load(product), _DOUBLES([-2.0] * BLOCK), square)
        nearer = builder.fcmp_ordered("<", score, least)
        least = builder.select(nearer, score, least)
        label = builder.select(nearer, _spread(builder, builder.add(first, number)), label)
    for value, place in zip((least, label), places, strict=True):
        builder.store(value, place, align=8)


def _meeting(count: int) -> Meeting:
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
        """Each array must be contiguous, and the labels of 64 bits."""
        real, whole = types.float64, types.int64
        shapes = (
            real[:, :, ::1],
            whole,
            real[:, ::1],
            real[::1],
            whole,
            whole,
            real[::1],
            whole[::1],
        )
        return types.none(*shapes), generate

    return cast(Meeting, intrinsic(typed))


meet_four, meet_one = _meeting(4), _meeting(1)


TILE = 8
"""Centroids that a sparse point meets at once: each of its columns is then one line of cache."""


@fastmath_subroutine
def _square(vector: Floats) -> float:
    total = 0.0
    for place in range(len(vector)):
        total += vector[place] * vector[place]
    return total


@kernel
def approach_dense(
    blocks: Floats, centroids: Floats, first: int, best: Floats, labels: Ints
) -> None:
    squares, whole = np.empty(len(centroids)), len(centroids) // 4 * 4
    for centroid in range(len(centroids)):
        squares[centroid] = _square(centroids[centroid])
    for block in range(len(blocks)):
        for start in range(0, whole, 4):
            meet_four(blocks, block, centroids, squares, start, first, best, labels)
        for start in range(whole, len(centroids)):
            meet_one(blocks, block, centroids, squares, start, first, best, labels)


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
def approach_sparse(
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
def reassign_dense(blocks: Floats, labels: Ints, counted: Ints, sums: Floats) -> None:
    """Moves each point to its label's sum, from the one where it is `counted`, if any."""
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
def reassign_sparse(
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
