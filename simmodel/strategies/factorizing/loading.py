"""The first phase: the first worker deals the data out, and each draws its first factors."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...data.partition import Holding
from ...program.kernels import BUFFER_COPY
from ...program.script import Callback, Compute, Label, Repeat, Script, SendRecv
from ...spec.arrays import Array
from .plan import Plan, part_sizes
from .row_split import RowSplit
from .stages import block_stored, stored, to_one
from .worker import Worker

_DATA = Label("the data to its holders", "nonzeros β")
_LISTS = Label("lists of the rows needed", "rows β")
_DRAWING = Label("drawing the first factors", "copying")


def loading(split: RowSplit) -> Script:
    plan, problem = split.plan, split.problem

    def arrange(worker: Worker) -> None:
        worker.deal = None
        worker.share.arrange()

    def drawn(worker: Worker) -> None:
        worker.arithmetic.forget_start()
        if worker.on_drawn:
            worker.on_drawn()

    for holding in plan.layout.distinct:
        yield Repeat(range(plan.workers), partial(_dealing, plan, holding))
    yield Callback(arrange)
    yield stored(plan, "write", plan.data_bytes, lambda worker: worker.share.put_away())
    for holding in plan.layout.distinct if plan.needed_only else ():
        for mode, teams in enumerate(holding.teams):
            yield Repeat(teams.remote_rounds, partial(_listing, plan, holding, mode))
    for mode in problem.modes:
        yield Repeat(range(plan.blocks(mode)), partial(_drawing, plan, mode))
    yield Callback(drawn)
    yield from split.engine.loaded()
    for mode in problem.order[1:-1]:  # an iteration finds the others itself before it needs them
        yield from split.gram(mode)


def _dealing(plan: Plan, holding: Holding, holder: int) -> Script:
    def pack(worker: Worker) -> Array:
        assert worker.deal is not None
        return worker.deal.parcel(holding, holder, plan.problem.dtype).reshape(-1).view(np.uint8)

    def unpack(worker: Worker, array: Array) -> None:
        worker.share.receive(holding, array)

    if not len(holding.teams[0].owners_for(holder)):
        return
    if holder == 0:
        yield Callback(lambda worker: None if worker.number else unpack(worker, pack(worker)))
    else:
        size = np.full(plan.workers, plan.counts[holding].held[holder] * plan.record_bytes)
        yield SendRecv(_DATA, *to_one(plan.workers, 0, holder), size, pack, unpack, unpacking=None)


def _listing(plan: Plan, holding: Holding, mode: int, round_: int) -> Script:
    teams = holding.teams[mode]

    def pack(worker: Worker) -> Array:
        return worker.share.wanted.pop((holding, mode, teams.seat(worker.number, round_)))

    def unpack(worker: Worker, array: Array) -> None:
        worker.asked[holding, mode, round_] = array

    size = 4 * teams.in_round(plan.counts[holding].rows[mode], round_)
    yield SendRecv(
        _LISTS, teams.owner(round_), teams.holder(round_), size, pack, unpack, None, None
    )


def _drawing(plan: Plan, mode: int, number: int) -> Script:
    blocks = plan.blocks(mode)

    def draw(worker: Worker) -> None:
        span = worker.span(mode, blocks, number)
        block = worker.blocks[0] = worker.store.room_for(mode, span, worker.room(0, span))
        worker.arithmetic.first_rows(mode, worker.input_ids(mode, span), worker.columns, block)

    def put(worker: Worker) -> None:
        worker.store.put_block(mode, worker.span(mode, blocks, number), worker.blocks[0])

    rows = part_sizes(plan.rows[mode], blocks, number)
    yield Compute(_DRAWING, BUFFER_COPY, rows * plan.columns * plan.itemsize, draw)
    yield block_stored(plan, "write", rows, put)
