"""Model A: lock a row, compute on it, and unlock it.

Each worker is the lock server for one partition of the rows. It sends a row to the worker that
gets its lock, and that worker returns the changed row when it unlocks. Each worker visits its rows
in its own random order, which is derived from the seed.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ...program.operations import Acquire, Compute, Payload, Program, Release
from ...program.server import LOCK, UNLOCK, Client, Request, Servers
from ...program.tables import GlobalTable
from ...spec.arrays import Array, Floats, Ints
from ...spec.seeds import generator
from ..setting import OPERATION_EFFORT, Holdings, Setting
from ..table_state import TableState
from ..threads import side_by_side
from ..totals import Totals

_ONLY_ROW = np.zeros(1, np.int64)

_MOST_VISITS, _BATCHED_VISITS = 100_000, 6000
"""Beyond the first number of locks per iteration, a simulation batches them into the second."""

_Visit = tuple[int, int, int, float, int]
"""The visit's number, the row's position and server, the work, and the locks that it stands for."""


class _LockedRows:
    """The store of model A: one worker's partition, and the row that it has locked elsewhere."""

    def __init__(self, table: GlobalTable) -> None:
        self._partition = table.partitions.get(table.worker)
        self._first = table.layout.edges.item(table.worker)
        self._row_bytes = table.layout.row_bytes
        self._size_only = self.borrowed = Payload(self._row_bytes)

    def own_row(self, position: int) -> Array | None:
        """Return a view of the row as a table of one row, if there is real data."""
        index = position - self._first
        return None if self._partition is None else self._partition[index : index + 1]

    def pack(self, request: Request) -> Program[Payload]:
        yield from ()  # the calibrated cost of a lock includes copying its row
        if request.kind == UNLOCK:
            return self.borrowed
        if self._partition is None and request.times == 1:
            return self._size_only
        row, times = self.own_row(request.key), request.times
        return Payload(times * self._row_bytes, None if row is None else row.flatten(), times)

    def unpack(self, request: Request, payload: Payload) -> Program[None]:
        yield from ()
        if request.kind == LOCK:
            self.borrowed = payload
        elif self._partition is not None:
            self._partition[request.key - self._first] = payload.array


class Locking:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        table, shard, totals = setting.table(worker), setting.shard(worker), Totals(setting)
        visits, rows = self._visits(worker), _LockedRows(table)
        servers = Servers(range(setting.workers), setting.workers, local_locks=True)
        client, kernel = Client(servers, worker, rows), setting.sizes.kernel

        def iteration(_: int) -> Program[None]:
            for number, position, server, amount, times in visits:
                if server == worker:
                    yield Acquire(position, worker, times)
                    row = rows.own_row(position)
                else:
                    yield from client.request(LOCK, server, position, times=times)
                    row = None if rows.borrowed.array is None else rows.borrowed.array[None, :]
                update = None
                if shard and row is not None:
                    update = partial(shard.update, 0, number, row, _ONLY_ROW, totals.values)
                yield Compute(kernel, amount, times, update, brief=True, calls=times)
                if server == worker:
                    yield Release(position)
                else:
                    yield from client.request(UNLOCK, server, position)
            yield from totals.allreduce()

        state = TableState(setting, worker, table, totals, shard, client)
        return state.train(iteration, iterations)

    @property
    def _locks_per_iteration(self) -> float:
        return self.setting.workers * float(self.setting.sizes.demand[0].rows.sum(axis=1).mean())

    @property
    def in_batches(self) -> bool:
        return not self.setting.every_lock and self._locks_per_iteration > _MOST_VISITS

    def _visits(self, worker: int) -> list[_Visit]:
        setting, visits = self.setting, self.setting.sizes.visits(worker, 0)
        positions, amounts = visits.positions, visits.amounts
        times = amounts.astype(np.int64) if setting.sizes.by_unit else np.ones(len(amounts), int)
        if not self.in_batches:
            positions, amounts = np.repeat(positions, times), np.repeat(amounts / times, times)
            times = np.ones(len(amounts), int)
        amounts = amounts / setting.spec.thread_count ** side_by_side(
            setting.spec, setting.sizes, amounts
        )
        homes = np.searchsorted(setting.layout.edges, positions, side="right") - 1
        columns: list[Array] = [positions, homes, amounts, times]
        if self.in_batches:
            columns = self._batched(worker, *columns)
        order = generator(setting.seed, "locks", worker).permutation(len(columns[0]))
        return list(
            zip(order.tolist(), *(column[order].tolist() for column in columns), strict=True)
        )

    def _batched(
        self, worker: int, positions: Ints, homes: Ints, amounts: Floats, times: Ints
    ) -> list[Array]:
        """Keep the heaviest rows single, and group the other rows of each server in batches."""
        workers = self.setting.workers
        kept = min(len(amounts), max(16, _BATCHED_VISITS // workers))
        heavy = np.argpartition(-amounts, kept - 1)[:kept]
        light = np.delete(np.arange(len(amounts)), heavy)
        each = max(1, _BATCHED_VISITS // workers**2)
        batch = homes[light] * each + np.arange(len(light)) % each
        counts = np.bincount(batch, times[light]).astype(np.int64)
        used = np.flatnonzero(counts)
        batches = (
            np.full(len(used), ~worker),
            used // each,
            np.bincount(batch, amounts[light])[used],
            counts[used],
        )
        own = (positions, homes, amounts, times)
        return [np.append(column[heavy], more) for column, more in zip(own, batches, strict=True)]

    def memory_bytes(self) -> Floats:
        return self.setting.resident_bytes + self.setting.workers * self.setting.sizes.row_bytes

    @property
    def visits_played(self) -> float:
        """The visits that all workers simulate in one iteration. A batch counts as one."""
        batched = _BATCHED_VISITS + max(_BATCHED_VISITS, self.setting.workers**2)
        return batched if self.in_batches else self._locks_per_iteration

    def effort(self) -> float:
        return 5 * OPERATION_EFFORT * (self.visits_played + self.setting.workers)
