"""The operations of a factorization on a device, as uploads, launches and downloads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...program import factors
from ...program.kernels import BUFFER_ADD, Footprint, Kernel
from ...program.offload import download, upload
from ...program.script import Compute, Label, Script, Transfer
from ...spec.arrays import Array, Floats, Ints
from .places import Places
from .plan import Plan
from .steps import GRAM_LABEL, PRODUCT_LABEL, UPDATE_LABEL, Engine
from .worker import PRODUCT, Worker

_INNER = Label("⟨A, C⟩ for the metric", "rows · k / P")
Operand = Callable[[Worker], Array]


def device_kernel(name: str, width: int, itemsize: int, working_set_items: int = 0) -> Kernel:
    """Return a kernel with its roofline footprint. A double counts as two floats."""
    wide, row = width * itemsize // 4, width * itemsize
    sparse = factors.MATRIX_PRODUCT, factors.TENSOR_PRODUCT, factors.LOOSE_PRODUCT
    if name in (*sparse, factors.COLUMN_PRODUCT):
        footprint = Footprint(2 * wide, 4 + itemsize, 0, row, scattered_bytes=(row,))
    elif name in (factors.DENSE_PRODUCT, factors.GRAM):
        footprint = Footprint(2 * wide, itemsize)
    elif name == factors.CLEAR:
        footprint = Footprint(0, itemsize)
    else:  # an update reads A twice and C once, writes A, and passes D through memory
        footprint = Footprint(2 * wide + 2, 6 * itemsize)
    return Kernel(name, wide, working_set_items * itemsize, footprint)


def _input(mode: int, worker: Worker) -> Floats:
    return worker.inputs[mode]


class DeviceEngine(Engine):
    """Runs the products and updates on a device, and copies only what does not stay there."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.places = Places(plan)
        self._rank, self._resident = plan.problem.rank, self.places.resident
        self._square = np.full(plan.workers, self._rank**2)
        self._origin = np.zeros(plan.workers, int)

    def _upload(self, items: Ints, operand: Operand, places: Ints) -> Transfer:
        def copy(worker: Worker) -> int:
            return worker.device.upload(operand(worker), int(places[worker.number]))

        return upload(items * self.plan.itemsize, copy)

    def _download(self, items: Ints, operand: Operand, places: Ints) -> Transfer:
        def copy(worker: Worker) -> int:
            return worker.device.download(operand(worker), int(places[worker.number]))

        return download(items * self.plan.itemsize, copy)

    def _factor(self, move: Callable[[Ints, Operand, Ints], Transfer], mode: int) -> Transfer:
        items = self.plan.rows[mode] * self._rank
        return move(items, lambda worker: worker.factor(mode), self.places.factors[mode])

    def _scratch(self, worker: Worker) -> slice:
        return slice(
            *(int(n[worker.number]) for n in (self.places.scratch, self.places.scratch_end))
        )

    def _product_stays(self, mode: int) -> bool:
        return self._resident and not self.plan.teams(mode, mode).remote_rounds

    def _is_gathered(self, mode: int) -> bool:
        return not all(self.plan.in_place(other, mode) for other in self.plan.problem.others(mode))

    def loaded(self) -> Script:
        places, chunk = self.places, self.plan.blocking.chunk_entries or 0

        def reserve(worker: Worker) -> int:
            own = int(places.items[worker.number]), places.inputs[worker.number], chunk
            return worker.device.reserve(*own)

        def hold(worker: Worker) -> int:
            return sum(map(worker.device.hold, worker.shard.tiles.values()))

        yield upload(np.full(self.plan.workers, 8 * places.inputs[0].size), reserve)
        if not chunk:
            yield upload(places.data_bytes, hold)
        for mode in self.plan.problem.modes if self._resident else ():
            yield self._factor(self._upload, mode)

    def published(self) -> Script:
        last = self.plan.problem.order[-1]
        rows = self.plan.rows[last]

        def product(worker: Worker) -> Floats:
            return worker.factor(PRODUCT)[: worker.rows[last]]

        def inner(worker: Worker) -> None:
            worker.inner = worker.arithmetic.inner(worker.factor(last), product(worker))

        if not self._resident:
            return
        for mode in self.plan.problem.modes:
            if not self._is_gathered(mode):
                yield self._factor(self._download, mode)
        if self._product_stays(last):
            yield self._download(rows * self._rank, product, self.places.out)
        yield Compute(_INNER, BUFFER_ADD, rows * self._rank * self.plan.itemsize, inner)

    def gram(self, mode: int, rows: Ints) -> Script:
        items, place = rows * self._rank, self.places.factors[mode]

        def multiply(worker: Worker) -> None:
            own = int(place[worker.number]), int(rows[worker.number])
            worker.device.gram(*own, 0, self._scratch(worker))

        def add(worker: Worker) -> int:
            size = worker.device.download(part := np.empty_like(worker.grams[mode]), 0)
            worker.grams[mode] += part
            return size

        if not self._resident:
            yield self._upload(items, lambda worker: worker.blocks[0], place)
        kernel = device_kernel(factors.GRAM, self._rank, self.plan.itemsize, int(items.max()))
        yield Compute(GRAM_LABEL, kernel, items, multiply)
        yield download(self._square * (rows > 0) * self.plan.itemsize, add)

    def inputs_ready(self, mode: int, widths: Ints) -> Script:
        for number, other in enumerate(self.plan.problem.others(mode)):
            if not self.places.stays(mode, other):
                items = self.plan.input_rows[mode, other] * widths
                yield self._upload(
                    items, partial(_input, other), self.places.inputs[:, mode, number]
                )

    def open_product(self, rows: Ints, widths: Ints, out: Callable[[Worker], Floats]) -> Script:
        def clear(worker: Worker) -> None:
            worker.device.clear(int(self.places.out[worker.number]), out(worker).size)

        if self.plan.blocking.chunk_entries:
            kernel = device_kernel(factors.CLEAR, 1, self.plan.itemsize)
            yield Compute(PRODUCT_LABEL, kernel, rows * widths, clear)

    def multiply(
        self,
        mode: int,
        round_: int,
        entries: Ints,
        rows: Ints,
        widths: Ints,
        out: Callable[[Worker], Floats],
    ) -> Script:
        plan, teams, others = self.plan, self.plan.teams(mode, mode), self.plan.problem.others(mode)

        def hold(worker: Worker) -> int:
            return worker.device.hold(worker.shard.tiles[mode, teams.seat(worker.number, round_)])

        def multiply(worker: Worker) -> None:
            tile = worker.shard.tiles[mode, teams.seat(worker.number, round_)]
            heights = [len(worker.inputs[other]) for other in others]
            place = int(self.places.out[worker.number])
            worker.device.multiply(
                tile, mode, heights, len(out(worker)), out(worker).shape[1], place
            )

        width, used = int(widths.max()), widths > 0
        kernel = device_kernel(
            self.product_name(mode), width, plan.itemsize, self.input_items(mode, width)
        )
        if chunked := bool(plan.blocking.chunk_entries):
            yield upload(entries * plan.record_bytes * used, hold)
        yield Compute(
            PRODUCT_LABEL,
            kernel,
            entries * len(others) * used,
            multiply,
            rows * used * (not chunked),
        )

    def close_product(
        self, mode: int, rows: Ints, widths: Ints, out: Callable[[Worker], Floats]
    ) -> Script:
        if not self._product_stays(mode):
            yield self._download(rows * widths, out, self.places.out)

    def combined_ready(self, mode: int) -> Script:
        yield self._upload(
            self._square * (self.plan.rows[mode] > 0), lambda w: w.combined, self._origin
        )

    def update(self, mode: int, rows: Ints) -> Script:
        places, items = self.places, rows * self._rank
        name, itemsize = f"factors.{self.plan.problem.solver}", self.plan.itemsize

        def update(worker: Worker) -> None:
            factor, product = (
                int(n[worker.number]) for n in (places.factors[mode], places.product)
            )
            worker.device.update(
                factor, product, int(rows[worker.number]), 0, self._scratch(worker)
            )

        def inner(worker: Worker) -> None:
            worker.inner += worker.arithmetic.inner(*worker.blocks)

        if not self._resident:
            yield self._upload(items, lambda worker: worker.blocks[0], places.factors[mode])
        if not self._product_stays(mode):
            yield self._upload(items, lambda worker: worker.blocks[1], places.product)
        yield Compute(
            UPDATE_LABEL,
            device_kernel(name, self._rank, itemsize, 2 * int(items.max())),
            items,
            update,
        )
        if not self._resident or self._is_gathered(mode):
            yield self._download(items, lambda worker: worker.blocks[0], places.factors[mode])
        if not self._resident and mode == self.plan.problem.order[-1]:
            yield Compute(_INNER, BUFFER_ADD, items * itemsize, inner)
