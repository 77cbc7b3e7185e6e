"""An iteration where each row of a factor has one owner: schemes 1 and 3, and the grid."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ...data.partition import Teams
from ...program.kernels import BUFFER_ADD
from ...program.schedule import Groups, LibraryCall
from ...program.script import Callback, Label, Repeat, Script
from ...spec.arrays import Array, Floats, Ints
from ...spec.collectives import Collective as CollectiveName
from .engine import Engine
from .plan import part_sizes
from .stages import block_stored, fetching, in_pieces, slab_stored, stored, summed
from .stores import PRODUCT
from .worker import Worker

_GATHER = Label("rows of the other factors", "(team − 1) · rows · k / P · β")
_SCATTER = Label("partial products to their owners", "(team − 1) · rows · k / P · β")


class RowSplit:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.plan, self.problem = engine, engine.plan, engine.plan.problem

    def iteration(self) -> Script:
        plan, order = self.plan, self.problem.order
        if plan.on_disk and not plan.blocking.chunk_entries:
            yield stored(plan, "read", plan.data_bytes, lambda worker: worker.share.read_whole())
        for place, mode in enumerate(order):
            yield from self.gram(order[place - 1])
            yield Repeat(range(plan.blocking.slabs), partial(self._product, mode))
            yield from self._update(mode)

    def gram(self, mode: int) -> Script:
        plan, blocks = self.plan, self.plan.blocks(mode)

        def of_block(number: int) -> Script:
            yield fetching(plan, 0, mode, mode, blocks, number)
            yield from self.engine.gram(mode, part_sizes(plan.rows[mode], blocks, number))

        yield Callback(lambda worker: worker.grams[mode].fill(0))
        yield Repeat(range(blocks), of_block)
        count = self.problem.rank**2
        yield from summed(plan, "Gram sums", count, plan.itemsize, lambda w: w.grams[mode].ravel())

    def _product(self, mode: int, slab: int) -> Script:
        plan, columns = self.plan, self.plan.slab(slab)
        width = columns.stop - columns.start
        widths = np.full(plan.workers, width)
        yield Callback(partial(self._lay_out, mode, width))
        for other in self.problem.others(mode):
            if not plan.in_place(mode, other):
                size = plan.rows[other] * width * plan.itemsize
                yield slab_stored(
                    plan, "read", size, partial(self._own_input, mode, other, columns)
                )
            rounds = plan.teams(mode, other).remote_rounds
            yield Repeat(rounds, partial(self._gather, mode, other, width))
        yield from self.engine.inputs_ready(mode, widths)
        teams = plan.teams(mode, mode)
        if teams.are_own:
            yield from self.tile_product(mode, 0, widths, lambda worker: worker.total)
        else:
            yield Callback(lambda worker: worker.total.fill(0))
        yield Repeat(teams.remote_rounds, partial(self._scatter, mode, widths))
        if not plan.whole:
            size = plan.rows[mode] * width * plan.itemsize
            yield slab_stored(
                plan, "write", size, lambda w: w.store.put_slab(PRODUCT, columns, w.total)
            )

    def _lay_out(self, mode: int, width: int, worker: Worker) -> None:
        plan, others = self.plan, self.problem.others(mode)
        copied = [other for other in others if not plan.in_place(mode, other)]
        heights = [plan.input_rows[mode, other][worker.number] for other in copied]
        heights += [plan.partial_rows[mode][worker.number], worker.rows[mode] * (not plan.whole)]
        *inputs, worker.partial, total = worker.lay_out(*((int(n), width) for n in heights))
        worker.inputs = dict(zip(copied, inputs, strict=True))
        worker.inputs |= {other: worker.factor(other) for other in others if other not in copied}
        worker.total = worker.factor(PRODUCT)[: worker.rows[mode]] if plan.whole else total

    def _seated(self, mode: int, other: int, round_: int, worker: Worker) -> Floats:
        """The place, among a worker's inputs, of the rows of a round's owner."""
        holding = self.plan.layout.holdings[mode]
        edges = worker.share.edges(holding, other)
        seat = holding.teams[other].seat(worker.number, round_)
        return worker.inputs[other][edges[seat] : edges[seat + 1]]

    def _own_input(self, mode: int, other: int, columns: slice, worker: Worker) -> None:
        worker.store.read_slab(other, columns, self._seated(mode, other, 0, worker))

    def _gather(self, mode: int, other: int, width: int, round_: int) -> Script:
        plan, holding = self.plan, self.plan.layout.holdings[mode]
        teams = holding.teams[other]

        def sent(worker: Worker, span: slice) -> Array:
            own = self._seated(mode, other, 0, worker)
            if plan.needed_only:
                return own[worker.asked[holding, other, round_][span]]
            return own[span].copy()

        def arrived(worker: Worker, span: slice, array: Array) -> None:
            self._seated(mode, other, round_, worker)[span] = array

        ends = teams.holder(round_), teams.owner(round_)
        rows = teams.in_round(plan.of(mode).rows[other], round_)[ends[0]]
        row_bytes = width * plan.itemsize
        call = self._round_of("allgather", teams, other, row_bytes)
        yield in_pieces(_GATHER, ends, rows, row_bytes, teams.size, sent, arrived, call=call)

    def _round_of(
        self, name: CollectiveName, teams: Teams, mode: int, row_bytes: int
    ) -> LibraryCall | None:
        """Where all rows travel within each team, the rounds add up to a library's collective."""
        if self.plan.needed_only or not teams.are_own:
            return None
        size = int(self.plan.rows[mode][teams.owners].sum(axis=1).max()) * row_bytes
        return LibraryCall(name, size, Groups(teams.owners)).part(teams.size - 1)

    def tile_product(
        self, mode: int, round_: int, widths: Ints, out: Callable[[Worker], Floats]
    ) -> Script:
        plan, engine, teams = self.plan, self.engine, self.plan.teams(mode, mode)
        entries = teams.in_round(plan.of(mode).entries[mode], round_)
        rows, chunks = teams.in_round(plan.of(mode).rows[mode], round_), plan.chunks(mode)

        def of_chunk(number: int) -> Script:
            def take(worker: Worker) -> None:
                worker.share.take_chunk(mode, teams.seat(worker.number, round_), number)

            some = part_sizes(entries, chunks, number)
            yield stored(plan, "read", some * plan.record_bytes, take)
            yield from engine.multiply(mode, round_, some, rows, widths, out)

        yield from engine.open_product(rows, widths, out)
        if plan.blocking.chunk_entries:
            yield Repeat(range(chunks), of_chunk)
        else:
            yield from engine.multiply(mode, round_, entries, rows, widths, out)
        yield from engine.close_product(mode, rows, widths, out)

    def _scatter(self, mode: int, widths: Ints, round_: int) -> Script:
        plan, holding, width = self.plan, self.plan.layout.holdings[mode], int(widths[0])
        teams = holding.teams[mode]
        rows = teams.in_round(plan.of(mode).rows[mode], round_)

        def sent(worker: Worker, span: slice) -> Array:
            return worker.partial[span].copy()

        def add(worker: Worker, span: slice, array: Array) -> None:
            places = worker.asked[holding, mode, round_][span] if plan.needed_only else span
            worker.total[places] += array

        yield from self.tile_product(mode, round_, widths, lambda w: w.partial[: rows[w.number]])
        ends, row_bytes = (teams.owner(round_), teams.holder(round_)), width * plan.itemsize
        call = self._round_of("reduce_scatter", teams, mode, row_bytes)
        yield in_pieces(_SCATTER, ends, rows, row_bytes, teams.size, sent, add, BUFFER_ADD, call)

    def combine(self, mode: int, worker: Worker) -> None:
        grams = [worker.grams[other] for other in self.problem.others(mode)]
        worker.combined, worker.inner = worker.arithmetic.combined(grams), 0.0

    def _update(self, mode: int) -> Script:
        plan, blocks = self.plan, self.plan.blocks(mode)

        def of_block(number: int) -> Script:
            def put(worker: Worker) -> None:
                worker.store.put_block(mode, worker.span(mode, blocks, number), worker.blocks[0])

            rows = part_sizes(plan.rows[mode], blocks, number)
            yield fetching(plan, 0, mode, mode, blocks, number)
            yield fetching(plan, 1, PRODUCT, mode, blocks, number)
            yield from self.engine.update(mode, rows)
            yield block_stored(plan, "write", rows, put)

        yield Callback(partial(self.combine, mode))
        yield from self.engine.combined_ready(mode)
        yield Repeat(range(blocks), of_block)
