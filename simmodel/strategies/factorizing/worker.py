"""The state of one worker of a factorization: its store, its shard of the data and its workspace.

A store has a table for each factor, numbered by mode, and a last one for the product. A method that
takes `room` returns either that array, filled, or a view of the table.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ...compiled.jit import nonallocating_kernel
from ...compiled.vectors import LANES, aligned_zeros
from ...data.partition import Assignment, DataPartition, record_type
from ...data.scratch import SpillFile
from ...data.sparse import (
    Compressed,
    Dense,
    Tile,
    Transposed,
    Uncompressed,
    compress_records,
    split_records,
)
from ...program.factors import SCRATCH_BYTES, Arithmetic, DeviceSteps
from ...spec.arrays import Array, Floats, Ints
from .memory import workspace_items
from .plan import Plan, part_slice

PRODUCT = -1
_WIDE = 32


@nonallocating_kernel
def _copy_narrow(source: Floats, target: Floats) -> None:
    for row in range(len(source)):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


def copy_rows(source: Floats, target: Floats) -> None:
    """Copy a matrix. NumPy has a high cost per row, so narrow ones take a compiled loop."""
    if 1 < source.shape[1] < _WIDE and source.flags.c_contiguous != target.flags.c_contiguous:
        _copy_narrow(source, target)
    else:
        target[:] = source


def warm_up(dtype: np.dtype[np.generic]) -> None:
    slab, block = np.zeros((2, 2), dtype), np.zeros((2, 3), dtype)[:, :2]
    copy_rows(slab, block)
    copy_rows(block, slab)


def _table_rows(plan: Plan, worker: int) -> list[int]:
    rows = plan.rows[:, worker].tolist()
    return [*rows, max(rows)]


class MemoryStore:
    """Keeps the factors, their product with the data, and the data in memory."""

    def __init__(self, plan: Plan, worker: int) -> None:
        width, dtype = int(plan.columns[worker]), plan.problem.dtype
        self._tables = [aligned_zeros((rows, width), dtype) for rows in _table_rows(plan, worker)]
        self._kept: list[Array] = []

    def room_for(self, table: int, rows: slice, room: Floats | None) -> Floats:
        """Return a block for the caller to fill and pass to `put_block`."""
        return self._tables[table][rows]

    def block(self, table: int, rows: slice, room: Floats | None) -> Floats:
        return self._tables[table][rows]

    def put_block(self, table: int, rows: slice, block: Floats) -> None:
        """Do nothing, since the block is a view of the table."""

    def read_slab(self, table: int, columns: slice, into: Floats) -> None:
        copy_rows(self._tables[table][:, columns], into)

    def put_slab(self, table: int, columns: slice, slab: Floats) -> None:
        copy_rows(slab, self._tables[table][: len(slab), columns])

    def keep(self, array: Array) -> int:
        """Store an array, and return the number by which `chunk` finds it."""
        self._kept.append(array.copy())
        return len(self._kept) - 1

    def chunk(self, kept: int, span: slice, room: Array | None) -> Array:
        return self._kept[kept][span]

    def moved(self) -> int:
        return 0


class DiskStore:
    """Keeps them in a scratch file, slab by slab, so that slabs and blocks take few requests."""

    def __init__(self, plan: Plan, worker: int) -> None:
        self._rows, self._itemsize = _table_rows(plan, worker), plan.itemsize
        self._slabs = [plan.slab(number) for number in range(plan.blocking.slabs)]
        sizes = [rows * plan.problem.rank * plan.itemsize for rows in self._rows]
        *self._starts, self._end = itertools.accumulate(sizes, initial=0)
        self._file = SpillFile(self._end + int(plan.data_bytes[worker]))
        block = (plan.blocking.block_rows or 0) * plan.problem.rank // len(self._slabs)
        items = max(plan.problem.rank, min(block, SCRATCH_BYTES // plan.itemsize))
        self._bounce = np.empty(items, plan.problem.dtype)

    def _offset(self, table: int, row: int, columns: slice) -> int:
        items = self._rows[table] * columns.start + row * (columns.stop - columns.start)
        return int(self._starts[table] + items * self._itemsize)

    def _pieces(
        self, table: int, first: int, block: Floats
    ) -> Iterator[tuple[Floats, Floats, int]]:
        """Yield the pieces of a block, each with a contiguous buffer and its offset in the file."""
        for columns in self._slabs:
            height = len(self._bounce) // (columns.stop - columns.start)
            for row in range(0, len(block), height):
                piece = block[row : row + height, columns]
                room = self._bounce[: piece.size].reshape(piece.shape)
                yield piece, room, self._offset(table, first + row, columns)

    def room_for(self, table: int, rows: slice, room: Floats | None) -> Floats:
        assert room is not None
        return room

    def block(self, table: int, rows: slice, room: Floats | None) -> Floats:
        assert room is not None
        for piece, bounce, offset in self._pieces(table, rows.start, room):
            self._file.read(bounce, offset)
            copy_rows(bounce, piece)
        return room

    def put_block(self, table: int, rows: slice, block: Floats) -> None:
        for piece, bounce, offset in self._pieces(table, rows.start, block):
            copy_rows(piece, bounce)
            self._file.write(bounce, offset)

    def read_slab(self, table: int, columns: slice, into: Floats) -> None:
        self._file.read(into, self._offset(table, 0, columns))

    def put_slab(self, table: int, columns: slice, slab: Floats) -> None:
        self._file.write(slab, self._offset(table, 0, columns))

    def keep(self, array: Array) -> int:
        self._file.write(array, self._end)
        self._end += array.nbytes
        return self._end - array.nbytes

    def chunk(self, kept: int, span: slice, room: Array | None) -> Array:
        assert room is not None
        self._file.read(room[: span.stop - span.start], kept + span.start * room.itemsize)
        return room[: span.stop - span.start]

    def moved(self) -> int:
        """Return the bytes read and written since the last call."""
        return self._file.moved()


class Shard:
    """A worker's part of the data. A mode has one tile for each owner that its product goes to."""

    def __init__(self, plan: Plan, worker: int, store: MemoryStore | DiskStore) -> None:
        self._plan, self._worker, self._store = plan, worker, store
        self.tiles: dict[tuple[int, int], Tile] = {}
        self.wanted: dict[tuple[Assignment, int, int], Ints] = {}
        """By holding, mode and owner: which of that owner's rows the entries here touch."""
        self._parcels: dict[Assignment, Array] = {}
        self._unwritten: dict[tuple[int, int], Array] = {}
        self._kept: dict[tuple[int, int], int] = {}
        self._rereads: list[tuple[int, Array]] = []
        self._record = record_type(len(plan.rows), plan.problem.dtype)
        entries = plan.blocking.chunk_entries
        self._room = np.empty(entries, self._record) if entries and plan.on_disk else None

    def edges(self, holding: Assignment, mode: int) -> Ints:
        """Return where each owner's rows begin, in this worker's numbering."""
        return np.append(0, np.cumsum(self._plan.counts[holding].rows[mode][self._worker]))

    def receive(self, holding: Assignment, parcel: Array) -> None:
        self._parcels[holding] = parcel.reshape(-1).view(np.uint8)

    def arrange(self) -> None:
        """Turn the data that has been received into tiles."""
        plan = self._plan
        while self._parcels:
            holding, parcel = self._parcels.popitem()
            modes = [mode for mode, each in enumerate(plan.layout.holdings) if each is holding]
            if plan.problem.dense:
                self._arrange_dense(holding, modes, parcel.view(plan.problem.dtype))
                continue
            records = parcel.view(self._record)
            for mode in plan.problem.modes if plan.needed_only else ():
                self._number_needed(holding, mode, records["at"][:, mode])
            for mode in modes:
                self._arrange_sparse(mode, records, self.edges(holding, mode))

    def _arrange_dense(self, holding: Assignment, modes: list[int], cells: Array) -> None:
        edges = [self.edges(holding, mode) for mode in (0, 1)]
        block = cells.reshape(edges[0][-1], edges[1][-1])
        for mode in modes:
            for seat, (first, last) in enumerate(itertools.pairwise(edges[mode])):
                self.tiles[mode, seat] = Dense((block.T if mode else block)[first:last], block)

    def _number_needed(self, holding: Assignment, mode: int, positions: Ints) -> None:
        """Renumber the rows, leaving out those of other owners that no entry here touches."""
        teams, rows = holding.teams[mode], self._plan.rows[mode]
        owners = teams.owners_for(self._worker)
        edges = np.append(0, np.cumsum(rows[owners]))
        needed = np.zeros(edges[-1], bool)
        needed[positions] = True
        for seat, owner in enumerate(owners.tolist()):
            of_seat = needed[edges[seat] : edges[seat + 1]]
            if owner == self._worker:
                of_seat[:] = True
            else:
                self.wanted[holding, mode, seat] = np.flatnonzero(of_seat).astype(np.int32)
        positions[:] = (np.cumsum(needed) - 1)[positions]

    def _arrange_sparse(self, mode: int, records: Array, edges: Ints) -> None:
        if self._plan.reads_by_columns(mode) and not self._plan.blocking.chunk_entries:
            matrix = self.tiles[0, 0]
            assert isinstance(matrix, Compressed)
            self.tiles[mode, 0] = Transposed(matrix)
            return
        for seat, seated in enumerate(split_records(records, mode, edges)):
            if self._plan.blocking.chunk_entries:
                self._unwritten[mode, seat] = seated
            elif rows := int(edges[seat + 1] - edges[seat]):
                self.tiles[mode, seat] = compress_records(seated, mode, rows)

    def put_away(self) -> None:
        """Write the tiles to the store."""
        while self._unwritten:
            key, records = self._unwritten.popitem()
            self._kept[key] = self._store.keep(records)
        for tile in self.tiles.values() if self._plan.on_disk else ():
            for array in tile.arrays if isinstance(tile, Compressed) else ():
                self._rereads.append((self._store.keep(array), array.reshape(-1)))

    def read_whole(self) -> None:
        for kept, array in self._rereads:
            self._store.chunk(kept, slice(0, len(array)), array)

    def take_chunk(self, mode: int, seat: int, number: int) -> None:
        """Read one chunk from the store, and make it the current tile for that owner."""
        entries = self._plan.of(mode).entries[mode][self._worker, seat]
        span = part_slice(entries, self._plan.chunks(mode), number)
        records = self._store.chunk(self._kept[mode, seat], span, self._room)
        self.tiles[mode, seat] = Uncompressed(records, mode)


class Worker:
    """All that the actions of a factorization's scripts work on."""

    device: DeviceSteps
    """Set only if the plan uses a device."""
    on_drawn: Callable[[], None] | None = None
    """Called once the factors are initialized, which it may overwrite from a checkpoint."""

    def __init__(
        self, plan: Plan, number: int, arithmetic: Arithmetic, deal: DataPartition
    ) -> None:
        problem = plan.problem
        self.plan, self.number, self.arithmetic = plan, number, arithmetic
        self.store = (DiskStore if plan.on_disk else MemoryStore)(plan, number)
        self.shard = Shard(plan, number, self.store)
        self.deal = deal if number == 0 else None
        """The whole data, which rank 0 keeps until it has scattered it."""
        self.ids = [deal.ids(mode, number) for mode in problem.modes]
        self.rows: list[int] = plan.rows[:, number].tolist()
        self.columns = plan.own_columns(number)
        self.asked: dict[tuple[Assignment, int, int], Ints] = {}
        """By holding, mode and round: which of this worker's rows that round's holder touches."""
        self.grams = np.zeros((len(problem.modes), problem.rank, problem.rank), problem.dtype)
        self.inner = 0.0
        """This worker's part of ⟨A, C⟩ for the factor updated last, which is ⟨V, model⟩."""
        self.relative_error = math.nan
        self._workspace: Floats = aligned_zeros(
            (1, int(workspace_items(plan)[number])), problem.dtype
        )[0]
        nothing = np.zeros((0, 0), problem.dtype)
        self.inputs: dict[int, Floats] = {}
        self.blocks = [nothing, nothing]
        self.total = self.partial = self.combined = self.sums = nothing
        self.whole_rows: dict[int, Floats] = {}
        """Under scheme 2, some rows of each factor with all their columns."""

    def lay_out(self, *shapes: tuple[int, int]) -> list[Floats]:
        """Return arrays side by side in the workspace, overwriting those of the last call."""
        arrays, first = [], 0
        for rows, width in shapes:
            arrays.append(self._workspace[first : first + rows * width].reshape(rows, width))
            first += -(-rows * width // LANES) * LANES
        return arrays

    def room(self, place: int, rows: slice) -> Floats | None:
        """Return one of two buffers for a block, or None if the store is in memory."""
        if not self.plan.on_disk:
            return None
        rank, half = self.plan.problem.rank, len(self._workspace) // 2
        return self._workspace[place * half :][: (rows.stop - rows.start) * rank].reshape(-1, rank)

    def span(self, mode: int, blocks: int, number: int) -> slice:
        return part_slice(self.rows[mode], blocks, number)

    def fetch(self, place: int, table: int, rows: slice) -> None:
        self.blocks[place] = self.store.block(table, rows, self.room(place, rows))

    def factor(self, mode: int) -> Floats:
        """Return all of this worker's rows of a factor that is in memory."""
        return self.store.block(mode, slice(None), None)

    def take_partial(self) -> Floats:
        partial, self.partial = self.partial, np.zeros((0, 0), self.partial.dtype)
        return partial

    def input_ids(self, mode: int, rows: slice) -> Ints:
        ids = self.ids[mode]
        return np.arange(rows.start, rows.stop, dtype=np.int32) if ids is None else ids[rows]

    def end_training(self) -> None:
        """Free memory for collecting the factors."""
        self.inputs, self.total, self.blocks = {}, self.take_partial(), []
        del self._workspace, self.shard
