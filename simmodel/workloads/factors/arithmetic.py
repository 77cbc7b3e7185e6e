"""The steps of a factorization on one worker's threads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ...compiled.vectors import LANES
from ...data.partition import balance_ranges, even_cuts
from ...data.tiles import Compressed, Dense, Loose, Tile
from ...program.factors import SCRATCH_BYTES, Problem, threads_for
from ...spec.arrays import Array, Floats, Ints
from ...spec.errors import RunError
from . import products, updates
from .fibres import Spikes

T = TypeVar("T")
_CELL_SIDE = 256


@dataclass(frozen=True)
class Givens:
    """What all workers know of the whole data before they start."""

    squared_norm: float
    unit: float
    """The data was divided by this, and the factor that is updated first takes it back."""
    regularization: float
    seed: int
    first_scale: float
    spikes: tuple[Spikes, ...] = ()


def _blocks(rows: slice, width: int) -> Iterator[slice]:
    """Small enough to stay in the cache from one step to the next, but not too flat for BLAS."""
    height = max(64, SCRATCH_BYTES // 8 // max(width, 1))
    return (slice(at, min(at + height, rows.stop)) for at in range(rows.start, rows.stop, height))


class Kernels:
    def __init__(
        self, problem: Problem, givens: Givens, threads: int, start: Sequence[Floats] | None
    ) -> None:
        self._problem, self._givens, self._threads, self._start = problem, givens, threads, start
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def _shared(
        self, work: Callable[[slice], T], rows: int, entries: int, starts: Ints | None = None
    ) -> list[T]:
        """Rows are cut evenly among the threads, or else by the `starts` of their non-zeros."""
        if self._pool is None or threads_for(entries, self._threads) == 1:
            return [work(slice(0, rows))]
        cuts = (
            even_cuts(rows, self._threads)
            if starts is None
            else balance_ranges(starts + np.arange(len(starts)), self._threads)
        )
        own, *spans = itertools.starmap(slice, itertools.pairwise(cuts.tolist()))
        others = [self._pool.submit(work, span) for span in spans]
        return [work(own), *(other.result() for other in others)]

    def first_rows(self, mode: int, ids: Ints, columns: slice, out: Floats) -> None:
        givens = self._givens
        if self._start is None:
            updates.draw_rows(givens.seed, mode, ids, columns.start, self._problem.rank, out)
            out *= givens.first_scale
            if givens.spikes:
                givens.spikes[mode].add_to(out, ids, columns)
        else:
            out[:] = self._start[mode][ids, columns]

    def forget_start(self) -> None:
        self._start = None

    def multiply(self, tile: Tile, inputs: Sequence[Floats], out: Floats) -> None:
        rows, width = out.shape
        if isinstance(tile, Compressed):
            kernel = products.wide_rows if width > LANES else products.narrow_rows
            kernel, factors = (
                kernel if out.dtype == np.float32 else products.plain_rows,
                tuple(inputs),
            )

            def sparse(span: slice) -> None:
                starts = tile.starts[span.start : span.stop + 1]
                kernel(starts, tile.others, tile.values, factors, out[span])

            self._shared(sparse, rows, tile.others.size * width, tile.starts)
        elif isinstance(tile, Dense):
            self._shared(
                lambda span: np.matmul(tile.cells[span], inputs[0], out=out[span]),
                rows,
                tile.cells.size * width,
            )
        elif isinstance(tile, Loose):
            at, values = tile.records["at"], tile.records["value"]
            products.add_loose(at, values, tile.mode, tuple(inputs), out)
        else:
            matrix = tile.matrix
            products.by_columns(matrix.starts, matrix.others, matrix.values, inputs[0], out)

    def add_gram(self, left: Floats, right: Floats, out: Floats) -> None:
        precision = np.result_type(left, out)

        def gram(rows: slice) -> Floats:
            total = np.zeros(out.shape)
            for span in _blocks(rows, left.shape[1]):
                one = left[span].astype(precision, copy=False)
                total += one.T @ (one if right is left else right[span].astype(precision))
            return total

        out += sum(self._shared(gram, len(left), left.size))

    def combined(self, grams: Sequence[Floats]) -> Floats:
        """A column that another factor has zeroed gets a zero diagonal, and is left alone."""
        gram = np.prod(grams, axis=0, dtype=np.float64)
        if not gram.max() < np.finfo(self._problem.dtype).max:
            raise RunError(f"the factors overflowed {self._problem.dtype}; raise regularization")
        alive = gram.diagonal() > np.finfo(self._problem.dtype).tiny / updates.FLOOR**0.5
        gram += self._givens.regularization * np.eye(len(gram))
        if self._problem.solver != "mu":
            gram *= np.outer(alive, alive)
        if self._problem.solver == "als":
            # Columns of very different lengths would look like a lack of rank.
            scale = np.outer(*[alive / np.sqrt(gram.diagonal() + ~alive)] * 2)
            least = 8 * np.finfo(self._problem.dtype).eps
            gram = np.linalg.pinv(gram * scale, rtol=least, hermitian=True) * scale
        return np.asarray(gram, self._problem.dtype)

    def update(self, factor: Floats, product: Floats, combined: Floats) -> float:
        solver, alive = self._problem.solver, combined.diagonal().copy()

        def step(rows: Floats, wanted: Floats) -> float:
            if solver == "mu":
                return updates.rescale(rows.ravel(), wanted.ravel(), (rows @ combined).ravel())
            if solver == "hals":
                single = rows.dtype == np.float32
                (updates.sweep_columns if single else updates.sweep_plainly)(rows, wanted, combined)
            else:
                updates.project(rows, wanted @ combined, alive)
            return self.inner(rows, wanted)

        def steps(rows: slice) -> float:
            return sum(step(factor[span], product[span]) for span in _blocks(rows, len(combined)))

        return sum(self._shared(steps, len(factor), factor.size))

    def rescale(self, factor: Floats, product: Floats, model: Floats) -> float:
        def steps(rows: slice) -> float:
            return updates.rescale(*(each[rows].ravel() for each in (factor, product, model)))

        return sum(self._shared(steps, len(factor), factor.size))

    def inner(self, factor: Floats, product: Floats) -> float:
        return updates.inner(factor.ravel(), product.ravel())

    def squared_cells(self, left: Floats, right: Floats) -> float:
        def squares(rows: slice) -> float:
            total = 0.0
            for top in range(rows.start, rows.stop, _CELL_SIDE):
                strip = left[top : min(top + _CELL_SIDE, rows.stop)]
                for side in range(0, len(right), _CELL_SIDE):
                    cells = (strip @ right[side : side + _CELL_SIDE].T).ravel()
                    total += updates.inner(cells, cells)
            return total

        return sum(self._shared(squares, len(left), left.size * len(right)))

    def relative_error(self, inner: float, model_squared: float) -> float:
        whole = self._givens.squared_norm
        # Python's max would turn NaN into a perfect fit.
        return math.sqrt(np.maximum(0.0, whole - 2 * inner + model_squared) / whole)

    def restored(self, mode: int, rows: Array) -> Array:
        unit = self._givens.unit
        return rows * unit if unit != 1 and mode == self._problem.order[0] else rows
