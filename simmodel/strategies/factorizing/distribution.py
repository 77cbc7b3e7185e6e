"""Scatters a factorization's data from rank 0 before training, and gathers the factors after it."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from ...data.partition import Assignment
from ...data.scratch import reporting_disk_errors
from ...program.kernels import BUFFER_COPY
from ...program.operations import Payload, Program, receive, send
from ...program.script import Callback, Compute, Label, Repeat, Script, SendRecv
from ...spec.arrays import Array, Floats, Ints
from .iteration import RowSplit
from .plan import Plan, part_sizes
from .steps import block_step, message_ends, store_step
from .worker import Worker

_DATA = Label("scattering the data", "nonzeros β")
_LISTS = Label("lists of the rows needed", "rows β")
_INITIALIZING = Label("initializing the factors", "copying")
_TAG = 1
_PIECE_BYTES = 2**19


def load_script(split: RowSplit) -> Script:
    """Yield the steps that distribute the data and initialize the factors."""
    plan, problem = split.plan, split.problem

    def arrange(worker: Worker) -> None:
        worker.deal = None
        worker.shard.arrange()

    def drawn(worker: Worker) -> None:
        worker.arithmetic.forget_start()
        if worker.on_drawn:
            worker.on_drawn()

    for holding in plan.layout.distinct:
        yield Repeat(range(plan.workers), partial(_scatter_data, plan, holding))
    yield Callback(arrange)
    yield store_step(plan, "write", plan.data_bytes, lambda worker: worker.shard.put_away())
    for holding in plan.layout.distinct if plan.needed_only else ():
        for mode, teams in enumerate(holding.teams):
            yield Repeat(teams.remote_rounds, partial(_request_rows, plan, holding, mode))
    for mode in problem.modes:
        yield Repeat(range(plan.blocks(mode)), partial(_initialize_block, plan, mode))
    yield Callback(drawn)
    yield from split.engine.loaded()
    for mode in problem.order[1:-1]:  # an iteration finds the others itself before it needs them
        yield from split.gram(mode)


def _scatter_data(plan: Plan, holding: Assignment, holder: int) -> Script:
    def pack(worker: Worker) -> Array:
        assert worker.deal is not None
        return worker.deal.data_for(holding, holder, plan.problem.dtype).reshape(-1).view(np.uint8)

    def unpack(worker: Worker, array: Array) -> None:
        worker.shard.receive(holding, array)

    if not len(holding.teams[0].owners_for(holder)):
        return
    if holder == 0:
        yield Callback(lambda worker: None if worker.number else unpack(worker, pack(worker)))
    else:
        size = np.full(plan.workers, plan.counts[holding].held[holder] * plan.record_bytes)
        yield SendRecv(
            _DATA, *message_ends(plan.workers, 0, holder), size, pack, unpack, unpacking=None
        )


def _request_rows(plan: Plan, holding: Assignment, mode: int, round_: int) -> Script:
    teams = holding.teams[mode]

    def pack(worker: Worker) -> Array:
        return worker.shard.wanted.pop((holding, mode, teams.slot(worker.number, round_)))

    def unpack(worker: Worker, array: Array) -> None:
        worker.asked[holding, mode, round_] = array

    size = 4 * teams.in_round(plan.counts[holding].rows[mode], round_)
    yield SendRecv(
        _LISTS, teams.owner(round_), teams.holder(round_), size, pack, unpack, None, None
    )


def _initialize_block(plan: Plan, mode: int, number: int) -> Script:
    blocks = plan.blocks(mode)

    def draw(worker: Worker) -> None:
        span = worker.span(mode, blocks, number)
        block = worker.blocks[0] = worker.store.room_for(mode, span, worker.room(0, span))
        worker.arithmetic.first_rows(mode, worker.input_ids(mode, span), worker.columns, block)

    def put(worker: Worker) -> None:
        worker.store.put_block(mode, worker.span(mode, blocks, number), worker.blocks[0])

    rows = part_sizes(plan.rows[mode], blocks, number)
    yield Compute(_INITIALIZING, BUFFER_COPY, rows * plan.columns * plan.itemsize, draw)
    yield block_step(plan, "write", rows, put)


def factor_file(folder: Path, mode: int) -> Path:
    return folder / f"factor{mode}.npy"


def collect(worker: Worker, folder: Path) -> Program[None]:
    """Write the factors to files on rank 0, piece by piece and in the order of the input's rows."""
    plan, problem = worker.plan, worker.plan.problem
    height = max(1, _PIECE_BYTES // (problem.rank * plan.itemsize))
    height = min(height, -(-(plan.blocking.block_rows or 2 * height) // 2))
    if not worker.number:
        with reporting_disk_errors("the trained factors"):
            folder.mkdir(mode=0o700, exist_ok=True)
    for mode, size in enumerate(problem.dimensions):
        spans = (slice(first, min(first + height, size)) for first in range(0, size, height))
        if worker.number:
            for span in spans:
                for array in _own(worker, mode, span):
                    yield from send(0, _TAG, Payload.of(array))
            continue
        with (
            reporting_disk_errors("the trained factors"),
            factor_file(folder, mode).open("wb") as stream,
        ):
            header = {"descr": problem.dtype.str, "fortran_order": False}
            np.lib.format.write_array_header_1_0(stream, header | {"shape": (size, problem.rank)})
            for span in spans:
                piece = yield from _assembled(worker, mode, span)
                stream.write(worker.arithmetic.restored(mode, piece).data)


def _own(worker: Worker, mode: int, span: slice) -> tuple[Ints, Floats]:
    """Return the ids and values of this worker's rows within a span of the input's rows."""
    if (ids := worker.ids[mode]) is not None:
        rows = slice(*np.searchsorted(ids, np.array([span.start, span.stop], ids.dtype)).tolist())
    else:
        rows = span if worker.rows[mode] else slice(0, 0)
    shape = rows.stop - rows.start, worker.columns.stop - worker.columns.start
    room = np.empty(shape, worker.plan.problem.dtype)
    room[:] = worker.store.block(mode, rows, room)
    return worker.input_ids(mode, rows).copy(), room


def _assembled(worker: Worker, mode: int, span: slice) -> Program[Floats]:
    plan = worker.plan
    piece = np.empty((span.stop - span.start, plan.problem.rank), plan.problem.dtype)
    ids, rows = _own(worker, mode, span)
    piece[ids - span.start, worker.columns] = rows
    for other in range(1, plan.workers):
        ids = np.asarray((yield from receive(other, _TAG)).payload.array)
        rows = np.asarray((yield from receive(other, _TAG)).payload.array)
        shape = len(ids), plan.columns[other]
        piece[ids - span.start, plan.own_columns(other)] = rows.reshape(shape)
    return piece
