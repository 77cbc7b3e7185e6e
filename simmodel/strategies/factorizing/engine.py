"""The steps of an update as stages on the processor. A device's engine overrides them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...program import factors
from ...program.kernels import Kernel
from ...program.script import Callback, Compute, Label, Script
from ...spec.arrays import Array, Floats, Ints
from .plan import Plan
from .stages import Act
from .worker import Worker

PRODUCT_LABEL = Label("product C = S·B", "nonzeros · k / P")
GRAM_LABEL = Label("Gram matrix K = BᵀB", "rows · k² / P")
UPDATE_LABEL = Label("update of A from C and K", "rows · k² / P")


class Engine:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def kernel(
        self, name: str, width: int, working_set_items: int = 0, itemsize: int = 0
    ) -> Kernel:
        """Costs are measured in float32, and a double counts as two of those."""
        itemsize = itemsize or self.plan.itemsize
        return Kernel(name, width * itemsize // 4, working_set_items * itemsize)

    def run(
        self,
        label: Label,
        kernel: Kernel,
        amount: Array,
        entries: Array,
        act: Act,
        rows: Array | int = 0,
    ) -> Compute:
        """`entries` of factors are read, which says whether the threads share the work."""
        threads = factors.threads_for(entries, self.plan.threads)
        return Compute(label, kernel, amount / threads, act, rows / threads)

    def loaded(self) -> Script:
        """Once the data and the first factors are in place."""
        return ()

    def published(self) -> Script:
        """Before the processor reads the factors."""
        return ()

    def gram(self, mode: int, rows: Ints) -> Script:
        """Adds that of the first block to the mode's."""
        rank = self.plan.problem.rank

        def add(worker: Worker) -> None:
            worker.arithmetic.add_gram(worker.blocks[0], worker.blocks[0], worker.grams[mode])

        kernel = self.kernel(factors.GRAM, rank, int(rows.max()) * rank)
        yield self.run(GRAM_LABEL, kernel, rows * rank, rows * rank, add)

    def inputs_ready(self, mode: int, widths: Ints) -> Script:
        """Once for all the products with a slab of the other factors."""
        return ()

    def open_product(self, rows: Ints, widths: Ints, out: Callable[[Worker], Floats]) -> Script:
        """Before the chunks of a tile, whose products add up."""
        if self.plan.blocking.chunk_entries:
            yield Callback(lambda worker: out(worker).fill(0))

    def multiply(
        self,
        mode: int,
        round_: int,
        entries: Ints,
        rows: Ints,
        widths: Ints,
        out: Callable[[Worker], Floats],
    ) -> Script:
        """The tile of a round, or its current chunk, with the inputs."""
        plan, problem = self.plan, self.plan.problem
        teams, others = plan.teams(mode, mode), problem.others(mode)

        def multiply(worker: Worker) -> None:
            tile = worker.share.tiles[mode, teams.seat(worker.number, round_)]
            worker.arithmetic.multiply(
                tile, [worker.inputs[other] for other in others], out(worker)
            )

        amount, width = entries * len(others) * (widths > 0), int(widths.max())
        name = self.product_name(mode)
        scatters = name == factors.COLUMN_PRODUCT
        items = int(rows.max()) * width if scatters else self.input_items(mode, width)
        kernel = self.kernel(name, width, items)
        if scatters or name == factors.LOOSE_PRODUCT:
            yield Compute(PRODUCT_LABEL, kernel, amount, multiply)
        else:
            rows = rows * (widths > 0)
            yield self.run(PRODUCT_LABEL, kernel, amount, amount * width, multiply, rows)

    def close_product(
        self, mode: int, rows: Ints, widths: Ints, out: Callable[[Worker], Floats]
    ) -> Script:
        return ()

    def product_name(self, mode: int) -> str:
        problem = self.plan.problem
        if self.plan.blocking.chunk_entries:
            return factors.LOOSE_PRODUCT
        if self.plan.reads_by_columns(mode):
            return factors.COLUMN_PRODUCT
        if len(problem.dimensions) > 2:
            return factors.TENSOR_PRODUCT
        return factors.DENSE_PRODUCT if problem.dense else factors.MATRIX_PRODUCT

    def input_items(self, mode: int, width: int) -> int:
        rows = [self.plan.input_rows[mode, other] for other in self.plan.problem.others(mode)]
        return int(np.sum(rows, axis=0).max()) * width

    def combined_ready(self, mode: int) -> Script:
        """Once for all the blocks of an update."""
        return ()

    def update(self, mode: int, rows: Ints) -> Script:
        """The first block is of A, and the second of C."""
        problem = self.plan.problem

        def update(worker: Worker) -> None:
            factor, product = worker.blocks
            worker.inner += worker.arithmetic.update(factor, product, worker.combined)

        items = rows * problem.rank
        kernel = self.kernel(f"factors.{problem.solver}", problem.rank, 2 * int(items.max()))
        yield self.run(UPDATE_LABEL, kernel, items, items, update)
