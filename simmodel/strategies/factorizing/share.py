"""A worker's share of the data, made from the parcels that it is sent."""

from __future__ import annotations

import itertools

import numpy as np

from ...data.partition import Holding, record_type
from ...data.sparse import Compressed, Dense, Loose, Tile, Transposed, by_seat, compressed
from ...spec.arrays import Array, Ints
from .plan import Plan, part
from .stores import DiskStore, MemoryStore


class Share:
    """A mode has a tile for each seat that its product goes to."""

    def __init__(self, plan: Plan, worker: int, store: MemoryStore | DiskStore) -> None:
        self._plan, self._worker, self._store = plan, worker, store
        self.tiles: dict[tuple[int, int], Tile] = {}
        self.wanted: dict[tuple[Holding, int, int], Ints] = {}
        """By holding, mode and seat: which of that owner's rows the entries here touch."""
        self._parcels: dict[Holding, Array] = {}
        self._unwritten: dict[tuple[int, int], Array] = {}
        self._kept: dict[tuple[int, int], int] = {}
        self._rereads: list[tuple[int, Array]] = []
        self._record = record_type(len(plan.rows), plan.problem.dtype)
        entries = plan.blocking.chunk_entries
        self._room = np.empty(entries, self._record) if entries and plan.on_disk else None

    def edges(self, holding: Holding, mode: int) -> Ints:
        """Where each seat's rows begin, as this worker numbers them."""
        return np.append(0, np.cumsum(self._plan.counts[holding].rows[mode][self._worker]))

    def receive(self, holding: Holding, parcel: Array) -> None:
        self._parcels[holding] = parcel.reshape(-1).view(np.uint8)

    def arrange(self) -> None:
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

    def _arrange_dense(self, holding: Holding, modes: list[int], cells: Array) -> None:
        edges = [self.edges(holding, mode) for mode in (0, 1)]
        block = cells.reshape(edges[0][-1], edges[1][-1])
        for mode in modes:
            for seat, (first, last) in enumerate(itertools.pairwise(edges[mode])):
                self.tiles[mode, seat] = Dense((block.T if mode else block)[first:last], block)

    def _number_needed(self, holding: Holding, mode: int, positions: Ints) -> None:
        """Rows of other owners that no entry touches lose their number."""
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
        for seat, seated in enumerate(by_seat(records, mode, edges)):
            if self._plan.blocking.chunk_entries:
                self._unwritten[mode, seat] = seated
            elif rows := int(edges[seat + 1] - edges[seat]):
                self.tiles[mode, seat] = compressed(seated, mode, rows)

    def put_away(self) -> None:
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
        """It becomes the seat's tile."""
        entries = self._plan.of(mode).entries[mode][self._worker, seat]
        span = part(entries, self._plan.chunks(mode), number)
        records = self._store.chunk(self._kept[mode, seat], span, self._room)
        self.tiles[mode, seat] = Loose(records, mode)
