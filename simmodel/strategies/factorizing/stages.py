"""Stages that all schemes use: reading from the store, and summing over the workers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...program.collectives.selection import Call
from ...program.kernels import BUFFER_ADD, BUFFER_COPY, Kernel
from ...program.operations import Way
from ...program.schedule import NOBODY, LibraryCall
from ...program.script import (
    Callback,
    Collective,
    Compute,
    Label,
    Repeat,
    Script,
    SendRecv,
    Step,
    Transfer,
)
from ...spec.arrays import Array, Floats, Ints
from .plan import Plan, part, part_sizes, pieces
from .worker import Worker

Act = Callable[[Worker], object]
_DISK = {
    "read": Label("reading the disk", "bytes / D"),
    "write": Label("writing the disk", "bytes / D"),
}
_SLABS = Label("cutting slabs", "copying")


def stored(plan: Plan, way: Way, size_bytes: Ints, act: Act, calls: int = 1) -> Step:
    """An action on the store, which in memory only takes a view."""
    if not plan.on_disk:
        return Callback(act)

    def counted(worker: Worker) -> int:
        act(worker)
        return worker.store.moved()

    return Transfer(_DISK[way], way, size_bytes, counted, calls)


def slab_stored(plan: Plan, way: Way, size_bytes: Ints, act: Act) -> Step:
    if plan.on_disk:
        return stored(plan, way, size_bytes, act)
    return Compute(_SLABS, BUFFER_COPY, size_bytes, act)


def block_stored(plan: Plan, way: Way, rows: Ints, act: Act) -> Step:
    size = rows * plan.problem.rank * plan.itemsize
    return stored(plan, way, size, act, plan.blocking.slabs)


def fetching(plan: Plan, place: int, table: int, mode: int, blocks: int, number: int) -> Step:
    """A block of a table that has the rows of `mode`, into one of a worker's two places."""
    rows = part_sizes(plan.rows[mode], blocks, number)
    return block_stored(
        plan, "read", rows, lambda w: w.fetch(place, table, w.span(mode, blocks, number))
    )


def to_one(workers: int, sender: int, receiver: int) -> tuple[Ints, Ints]:
    """The `to` and `source` of a single message."""
    to, source = np.full((2, workers), NOBODY, np.int32)
    to[sender], source[receiver] = receiver, sender
    return to, source


def shifted(workers: int, distance: int) -> tuple[Ints, Ints]:
    everyone = np.arange(workers)
    return np.roll(everyone, -distance), np.roll(everyone, distance)


def in_pieces(
    label: Label,
    ends: tuple[Ints, Ints],
    rows: Ints,
    row_bytes: Ints | int,
    rounds: int,
    sent: Callable[[Worker, slice], Array],
    arrived: Callable[[Worker, slice, Array], object],
    unpacking: Kernel = BUFFER_COPY,
    call: LibraryCall | None = None,
) -> Repeat:
    """One of some `rounds`, in which each worker sends so many rows. `sent` gives a new array."""
    (to, source), count = ends, pieces(float((rows * row_bytes).max()), rounds)

    def piece(number: int) -> Script:
        def pack(worker: Worker) -> Array:
            return sent(worker, part(rows[worker.number], count, number))

        def unpack(worker: Worker, array: Array) -> None:
            span = part(rows[source[worker.number]], count, number)
            if array.size:
                arrived(worker, span, array.reshape(span.stop - span.start, -1))

        size = part_sizes(rows, count, number) * row_bytes
        share = call.part(count) if call else None
        yield SendRecv(label, to, source, size, pack, unpack, unpacking=unpacking, call=share)

    return Repeat(range(count), piece)


def summed(
    plan: Plan, name: str, count: int, itemsize: int, buffer: Callable[[Worker], Floats]
) -> Script:
    """Every worker's flat buffer becomes the sum of all."""
    label, size = (
        Label(name, "2(P−1) k² β, by an aggregator"),
        np.full(plan.workers, count * itemsize),
    )
    if not plan.aggregator:
        yield Collective(label, Call("allreduce", count, itemsize), buffer)
        return

    def pack(worker: Worker) -> Array:
        return buffer(worker).copy()

    def add(worker: Worker, array: Array) -> None:
        buffer(worker)[:] += array

    def take(worker: Worker, array: Array) -> None:
        buffer(worker)[:] = array

    def inward(other: int) -> Script:
        yield SendRecv(
            label, *to_one(plan.workers, other, 0), size, pack, add, unpacking=BUFFER_ADD
        )

    def outward(other: int) -> Script:
        yield SendRecv(label, *to_one(plan.workers, 0, other), size, pack, take)

    yield Repeat(range(1, plan.workers), inward)
    yield Repeat(range(1, plan.workers), outward)
