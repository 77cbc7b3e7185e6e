"""Brings the trained factors to the first worker's files, in the input's order, piece by piece."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...data.scratch import using_disk
from ...program.operations import Payload, Program, receive, send
from ...spec.arrays import Floats, Ints
from .worker import Worker

_TAG = 1
_PIECE_BYTES = 2**19


def factor_file(folder: Path, mode: int) -> Path:
    return folder / f"factor{mode}.npy"


def collect(worker: Worker, folder: Path) -> Program[None]:
    plan, problem = worker.plan, worker.plan.problem
    height = max(1, _PIECE_BYTES // (problem.rank * plan.itemsize))
    height = min(height, -(-(plan.blocking.block_rows or 2 * height) // 2))
    if not worker.number:
        with using_disk("the trained factors"):
            folder.mkdir(mode=0o700, exist_ok=True)
    for mode, size in enumerate(problem.dimensions):
        spans = (slice(first, min(first + height, size)) for first in range(0, size, height))
        if worker.number:
            for span in spans:
                for array in _own(worker, mode, span):
                    yield from send(0, _TAG, Payload.of(array))
            continue
        with using_disk("the trained factors"), factor_file(folder, mode).open("wb") as stream:
            header = {"descr": problem.dtype.str, "fortran_order": False}
            np.lib.format.write_array_header_1_0(stream, header | {"shape": (size, problem.rank)})
            for span in spans:
                piece = yield from _assembled(worker, mode, span)
                stream.write(worker.arithmetic.restored(mode, piece).data)


def _own(worker: Worker, mode: int, span: slice) -> tuple[Ints, Floats]:
    """Those of a span of the input's rows that this worker has."""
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
