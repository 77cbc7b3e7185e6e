"""Model A: lock a row, compute on it, unlock it.

A row's lock is at its home. Another worker requests it, is granted it with the row, and releases
it with the changed row. Each worker takes its rows in an order of its own, drawn from the seed.
"""

from __future__ import annotations

from functools import partial
from typing import ClassVar

import numpy as np

from ...program.operations import (
    Acquire,
    Compute,
    Payload,
    Program,
    Release,
    Spawn,
    Wait,
    ask,
    receive,
    send,
)
from ...program.tables import GlobalTable
from ...program.workload import Cut, Shard
from ...spec.arrays import Array, Floats, Ints
from ...spec.scenario import Strategy
from ...spec.seeds import generator
from ..iterating import iterate
from ..keeping import Held
from ..setting import OPERATION_EFFORT, Holdings, Setting
from ..threads import side_by_side
from ..totals import Totals

_REQUEST, _GRANT = 1, 2
_ONLY_ROW = np.zeros(1, np.int64)

_MOST_VISITS, _BATCHED_VISITS = 100_000, 6000

_Visit = tuple[int, int, int, float, int]
"""Its number, the row's position and home, the amount of work, and the locks that it stands for."""


class Locking:
    keys: ClassVar[tuple[str, ...]] = ("lock",)
    has_servers: ClassVar[bool] = True

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    @staticmethod
    def cut(spec: Strategy, workers: int) -> Cut:
        singly = spec.lock.hold == "token" and spec.thread_count == 1
        return Cut(workers, partitions=workers, singly=singly, a_call="row")

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        table, shard, totals = setting.table(worker), setting.shard(worker), Totals(setting)
        visits = self._visits(worker)
        others = [other for other in range(setting.workers) if other != worker]

        def iteration(number: int) -> Program[None]:
            yield from self._sweep(visits, table, shard, totals.values)
            yield from totals.agree()

        def settle() -> Program[None]:
            for home in others:
                yield from ask(home, _REQUEST, _GRANT, (0, 0))

        def locked_rows() -> Program[Holdings]:
            servers = []
            for client in others:
                servers.append((yield Spawn(self._serve(table, client), "lock server")))
            held = Held(worker, table, totals, shard, settle)
            samples = yield from iterate(setting, held, iterations, iteration)
            for home in others:
                yield from send(home, _REQUEST)
            yield Wait(tuple(servers))
            return Holdings.of(table.partitions, shard, samples)

        return locked_rows()

    @property
    def _locks_an_iteration(self) -> float:
        return self.setting.workers * float(self.setting.sizes.demand[0].rows.sum(axis=1).mean())

    @property
    def in_batches(self) -> bool:
        return not self.setting.every_lock and self._locks_an_iteration > _MOST_VISITS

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
        """The heaviest rows stay as they are. The rest of each home's go in a few batches."""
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

    def _sweep(
        self, visits: list[_Visit], table: GlobalTable, shard: Shard | None, totals: Array
    ) -> Program[None]:
        kernel, worker = self.setting.sizes.kernel, table.worker
        for number, position, home, amount, times in visits:
            if home == worker:
                yield Acquire(position, worker, times)
                row = self._row(table, position)
            else:
                request = (position, times), Payload(times=times)
                payload = (yield from ask(home, _REQUEST, _GRANT, *request)).payload
                row = None if payload.array is None else payload.array[None, :]
            update = None
            if shard and row is not None:
                update = partial(shard.update, 0, number, row, _ONLY_ROW, totals)
            yield Compute(kernel, amount, times, update, brief=True, calls=times)
            if home == worker:
                yield Release(position)
            else:
                yield from send(home, _REQUEST, payload)

    def _serve(self, table: GlobalTable, client: int) -> Program[None]:
        """A request with no row in its header says that the client is done.

        One for no locks is answered at once, which shows that all before it have been served.
        """
        row_bytes = self.setting.sizes.row_bytes
        while header := (yield from receive(client, _REQUEST)).header:
            position, times = header
            if not times:
                yield from send(client, _GRANT)
                continue
            yield Acquire(position, client, times)
            row = self._row(table, position)
            copy = None if row is None else row.flatten()
            yield from send(client, _GRANT, Payload(times * row_bytes, copy, times))
            changed = (yield from receive(client, _REQUEST)).payload.array
            if row is not None:
                row[0] = changed
            yield Release(position)

    def _row(self, table: GlobalTable, position: int) -> Array | None:
        if not table.partitions:
            return None
        index = position - table.layout.edges.item(table.worker)
        return table.partitions[table.worker][index : index + 1]

    def memory_bytes(self) -> Floats:
        return self.setting.resident_bytes + self.setting.workers * self.setting.sizes.row_bytes

    @property
    def visits_played(self) -> float:
        """By all workers in one iteration, where a batch counts as one."""
        batched = _BATCHED_VISITS + max(_BATCHED_VISITS, self.setting.workers**2)
        return batched if self.in_batches else self._locks_an_iteration

    def effort(self) -> float:
        return 5 * OPERATION_EFFORT * (self.visits_played + self.setting.workers)
