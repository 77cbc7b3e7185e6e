"""The script that computes ‖V − model‖² = ‖V‖² − 2⟨V, model⟩ + ‖model‖², in double precision.

The last update provides ⟨V, model⟩. ‖model‖² comes from the Gram matrices by the trace identity,
or, with `metric: cells`, from visiting every cell as in the paper.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...program import factors
from ...program.script import Callback, Label, Repeat, Script, SendRecv, Step
from ...spec.arrays import Array, Floats, Ints
from .iteration import RankSplit, RowSplit
from .memory import CELL_BLOCKS
from .plan import part_sizes, part_slice
from .steps import GRAM_LABEL, fetch_block, shift_ends, sum_over_workers
from .worker import Worker

_CELLS = Label("every cell of W·H", "rows · columns · k / P")
_FACTORS = Label("both factors to every worker", "(P−1)/P · (W + H) β")
_TURN = Label("columns of the factors to rows", "(P−1)/P² · (W + H) β")
_DOUBLE = 8


def error_script(split: RowSplit) -> Script:
    """Yield the steps that leave the relative error on every worker."""
    plan, rank = split.plan, split.problem.rank
    count = 1 + (1 if plan.by_cells else len(plan.rows) * rank**2)

    def begin(worker: Worker) -> None:
        worker.sums = np.zeros(count)
        worker.sums[0] = worker.inner

    def end(worker: Worker) -> None:
        squared = worker.sums[1] if plan.by_cells else _grams(worker).prod(axis=0).sum()
        worker.relative_error = worker.arithmetic.relative_error(worker.sums[0], float(squared))
        worker.whole_rows.clear()

    yield from split.engine.published()
    yield Callback(begin)
    if plan.by_cells:
        yield from _Cells(split).script()
    else:
        for mode in split.problem.modes:
            yield from _exact_gram(split, mode)
    yield from sum_over_workers(
        plan, "sums of the metric", count, _DOUBLE, lambda worker: worker.sums
    )
    yield Callback(end)


def _grams(worker: Worker) -> Floats:
    return worker.sums[1:].reshape(worker.grams.shape)


def _exact_gram(split: RowSplit, mode: int) -> Script:
    plan, rank, blocks = split.plan, split.problem.rank, split.plan.blocks(mode)

    def add(worker: Worker) -> None:
        worker.arithmetic.add_gram(worker.blocks[0], worker.blocks[0], _grams(worker)[mode])

    def of_block(number: int) -> Script:
        items = part_sizes(plan.rows[mode], blocks, number) * rank
        kernel = split.engine.kernel(factors.GRAM, rank, int(items.max()), _DOUBLE)
        yield fetch_block(plan, 0, mode, mode, blocks, number)
        yield split.engine.run(GRAM_LABEL, kernel, items, items, add)

    if isinstance(split, RankSplit):
        yield from split.gram_blocks(mode, _DOUBLE, lambda worker: _grams(worker)[mode])
    else:
        yield Repeat(range(blocks), of_block)


class _Cells:
    """Multiplies each block of W with each of H. Both are sent, as in the paper's Table 2."""

    def __init__(self, split: RowSplit) -> None:
        self._plan = plan = split.plan
        self._engine, self._rank = split.engine, split.problem.rank
        self._blocks = [plan.blocks(mode) if plan.on_disk else 1 for mode in (0, 1)]
        self._parts = 1 if plan.on_disk else CELL_BLOCKS
        self._rows = plan.rows
        if plan.splits_rank:
            self._rows = part_sizes(plan.rows, plan.workers, np.arange(plan.workers))

    def script(self) -> Script:
        for mode in (0, 1) if self._plan.splits_rank else ():
            yield Callback(partial(self._take_rows, mode, 0, array=None))
            yield Repeat(range(1, self._plan.workers), partial(self._turn, mode))
        yield Repeat(range(self._blocks[0]), self._of_left)

    def _take_rows(self, mode: int, distance: int, worker: Worker, array: Array | None) -> None:
        plan = self._plan
        if array is None:
            array = worker.factor(mode)[part_slice(worker.rows[mode], plan.workers, worker.number)]
            worker.whole_rows[mode] = np.empty((len(array), self._rank), array.dtype)
        place = worker.whole_rows[mode][
            :, plan.own_columns((worker.number - distance) % plan.workers)
        ]
        place[:] = array.reshape(place.shape)

    def _turn(self, mode: int, distance: int) -> Script:
        plan = self._plan
        to, source = shift_ends(plan.workers, distance)

        def pack(worker: Worker) -> Array:
            return worker.factor(mode)[
                part_slice(worker.rows[mode], plan.workers, to[worker.number])
            ].copy()

        size = self._rows[mode][to] * plan.columns * plan.itemsize
        yield SendRecv(_TURN, to, source, size, pack, partial(self._take_rows, mode, distance))

    def _fetch(self, mode: int, number: int) -> tuple[Step, Ints]:
        rows = part_sizes(self._rows[mode], self._blocks[mode], number)
        if self._plan.splits_rank:
            return Callback(lambda w: w.blocks.__setitem__(mode, w.whole_rows[mode])), rows
        return fetch_block(self._plan, mode, mode, mode, self._blocks[mode], number), rows

    def _of_left(self, number: int) -> Script:
        def passing(distance: int) -> Script:
            yield Repeat(range(self._parts), lambda piece: [self._pass(0, left, distance, piece)])

        fetch, left = self._fetch(0, number)
        yield fetch
        yield Repeat(range(1, self._plan.workers), passing)
        yield Repeat(range(self._blocks[1]), partial(self._of_right, left))

    def _of_right(self, left: Ints, number: int) -> Script:
        def of_piece(distance: int, piece: int) -> Script:
            arriving = np.roll(part_sizes(right, self._parts, piece), distance)
            yield self._pass(1, right, distance, piece)
            yield self._squares(left * arriving, Worker.take_partial)

        def of_peer(distance: int) -> Script:
            yield Repeat(range(self._parts), partial(of_piece, distance))

        fetch, right = self._fetch(1, number)
        yield fetch
        yield self._squares(left * right, lambda worker: worker.blocks[1])
        yield Repeat(range(1, self._plan.workers), of_peer)

    def _pass(self, mode: int, rows: Ints, distance: int, piece: int) -> SendRecv:
        def pack(worker: Worker) -> Array:
            worker.take_partial()
            return worker.blocks[mode][part_slice(rows[worker.number], self._parts, piece)].copy()

        def unpack(worker: Worker, array: Array) -> None:
            worker.partial = array.reshape(-1, self._rank)

        size = part_sizes(rows, self._parts, piece) * self._rank * self._plan.itemsize
        to, source = shift_ends(self._plan.workers, distance)
        return SendRecv(_FACTORS, to, source, size, pack, unpack, unpacking=None)

    def _squares(self, cells: Ints, right: Callable[[Worker], Floats]) -> Step:
        def add(worker: Worker) -> None:
            worker.sums[1] += worker.arithmetic.squared_cells(worker.blocks[0], right(worker))

        kernel = self._engine.kernel(factors.CELLS, self._rank)
        return self._engine.run(_CELLS, kernel, cells, cells * float(self._rank), add)
