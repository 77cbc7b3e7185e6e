"""An iteration of scheme 2, where each worker has all the data and some columns of the factors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...data.sparse import Dense
from ...program import factors
from ...program.kernels import BUFFER_ADD
from ...program.script import Callback, Label, Repeat, Script
from ...spec.arrays import Array, Floats, Ints
from .engine import GRAM_LABEL, UPDATE_LABEL, Engine
from .row_split import RowSplit
from .stages import in_pieces, shifted, summed
from .stores import PRODUCT
from .worker import Worker

_CROSS = Label("columns for the Gram matrix's cross blocks", "(P−1)/2P · rows · k β")
_MODEL = Label("partial D = A·K to its owners", "(P−1)/P · rows · k β")


class RankSplit(RowSplit):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._widest = int(self.plan.columns.max())

    def _room(self, worker: Worker, mode: int, peer: int) -> Floats:
        """For a factor's rows with the columns of a peer, or, apart from that, the worker's own."""
        rows, columns = worker.rows[mode], self.plan.columns
        shapes = [(rows, int(columns[each])) for each in dict.fromkeys((worker.number, peer))]
        return worker.lay_out(*shapes)[-1]

    def iteration(self) -> Script:
        for mode in self.problem.order:
            yield from self._half(mode)

    def _half(self, mode: int) -> Script:
        plan, other = self.plan, 1 - mode

        def lay_out(worker: Worker) -> None:
            worker.grams[other].fill(0)
            worker.inputs = {other: worker.factor(other)}
            worker.total = worker.factor(PRODUCT)[: worker.rows[mode]]

        def rescale(worker: Worker) -> None:
            model = self._room(worker, mode, worker.number)
            worker.inner = worker.arithmetic.rescale(worker.factor(mode), worker.total, model)

        yield Callback(lay_out)
        yield from self.gram_blocks(other, plan.itemsize, lambda worker: worker.grams[other])
        count = self.problem.rank**2
        yield from summed(plan, "Gram sums", count, plan.itemsize, lambda w: w.grams[other].ravel())
        yield from self.engine.inputs_ready(mode, plan.columns)
        yield from self.tile_product(mode, 0, plan.columns, lambda worker: worker.total)
        yield Callback(partial(self.combine, mode))
        yield from self._model_part(mode, 0)
        yield Repeat(range(1, plan.workers), partial(self._model_round, mode))
        items = plan.rows[mode] * plan.columns
        kernel = self.engine.kernel("factors.mu", 1, 3 * int(items.max()))
        yield self.engine.run(UPDATE_LABEL, kernel, items, items, rescale)

    def gram_blocks(self, mode: int, itemsize: int, out: Callable[[Worker], Floats]) -> Script:
        """Each pair of workers computes its cross block once. The sum over workers is whole."""
        plan = self.plan

        def own(worker: Worker) -> None:
            factor, columns = worker.factor(mode), worker.columns
            worker.arithmetic.add_gram(factor, factor, out(worker)[columns, columns])

        items = plan.rows[mode] * plan.columns
        kernel = self.engine.kernel(factors.GRAM, self._widest, int(items.max()), itemsize)
        yield self.engine.run(GRAM_LABEL, kernel, items, items, own)
        yield Repeat(range(1, plan.workers // 2 + 1), partial(self._cross, mode, itemsize, out))

    def _cross(
        self, mode: int, itemsize: int, out: Callable[[Worker], Floats], distance: int
    ) -> Script:
        """Workers half the ring apart meet each other twice, so each sends half its rows."""
        plan, size = self.plan, self.problem.dimensions[mode]
        to, source = shifted(plan.workers, distance)
        first, last = np.zeros(plan.workers, int), np.full(plan.workers, size)
        if 2 * distance == plan.workers:
            first[:distance] = last[distance:] = size // 2

        def sent(worker: Worker, span: slice) -> Array:
            return worker.factor(mode)[first[worker.number] :][span].copy()

        def arrived(worker: Worker, span: slice, array: Array) -> None:
            self._room(worker, mode, int(source[worker.number]))[span] = array

        def cross(worker: Worker) -> None:
            sender = int(source[worker.number])
            own = worker.factor(mode)[first[sender] : last[sender]]
            theirs = self._room(worker, mode, sender)[: len(own)]
            block = out(worker)[worker.columns, plan.own_columns(sender)]
            worker.arithmetic.add_gram(own, theirs, block)
            out(worker)[plan.own_columns(sender), worker.columns] = block.T

        row_bytes = plan.columns * plan.itemsize
        yield in_pieces(_CROSS, (to, source), last - first, row_bytes, plan.workers, sent, arrived)
        yield from self._small_product(GRAM_LABEL, (last - first)[source], source, cross, itemsize)

    def _small_product(
        self, label: Label, rows: Ints, peers: Ints, act: Callable[[Worker], None], itemsize: int
    ) -> Script:
        """Of a worker's columns with a peer's. It is priced as a dense product of that size."""
        cells = rows * self.plan.columns * (self.plan.columns[peers] > 0)
        kernel = self.engine.kernel(factors.DENSE_PRODUCT, self._widest, 0, itemsize)
        yield self.engine.run(label, kernel, cells, cells, act)

    def _model_part(self, mode: int, distance: int) -> Script:
        """What a worker's columns of A add to the columns of D that a peer has."""
        plan, to = self.plan, shifted(self.plan.workers, distance)[0]

        def multiply(worker: Worker) -> None:
            peer = int(to[worker.number])
            block = worker.combined[worker.columns, plan.own_columns(peer)]
            out = self._room(worker, mode, peer)
            worker.arithmetic.multiply(Dense.of(worker.factor(mode)), [block], out)

        yield from self._small_product(UPDATE_LABEL, plan.rows[mode], to, multiply, plan.itemsize)

    def _model_round(self, mode: int, distance: int) -> Script:
        plan = self.plan
        to, source = shifted(plan.workers, distance)

        def sent(worker: Worker, span: slice) -> Array:
            room = self._room(worker, mode, int(to[worker.number]))[span]
            return room.copy() if plan.columns[worker.number] else room[:0].copy()

        def add(worker: Worker, span: slice, array: Array) -> None:
            self._room(worker, mode, worker.number)[span] += array

        yield from self._model_part(mode, distance)
        row_bytes = plan.columns[to] * (plan.columns > 0) * plan.itemsize
        yield in_pieces(
            _MODEL, (to, source), plan.rows[mode], row_bytes, plan.workers, sent, add, BUFFER_ADD
        )
