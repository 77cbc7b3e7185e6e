"""Model D: each worker pulls rows and pushes its changes at its own pace, with no barrier.

Each partition has a server, which runs beside a worker or in a process of its own. The first
server also holds the totals. A server takes each client's requests in order, so a pull includes the
client's own earlier changes, and no count in a copy can go below zero.
"""

from __future__ import annotations

from functools import cache, partial

from ...program import rows
from ...program.expansion import decoding, encoding
from ...program.kernels import Codec
from ...program.operations import Compute, Payload, Program
from ...program.server import PULL, PUSH, Client, Request, Servers
from ...program.tables import GlobalTable
from ...spec.arrays import Floats, Ints
from ..copies import Round, memory_with_copies, rounds_of
from ..offloading import DeviceScripts
from ..setting import OPERATION_EFFORT, Holdings, Setting
from ..table_state import TableState
from ..totals import Totals

_TOTALS = -1
"""The key of a request for the totals. Any other key is a round, and its argument the iteration."""


class ParameterServer:
    def __init__(self, setting: Setting, staleness: int | None) -> None:
        self.setting, self._device = setting, DeviceScripts.of(setting)
        first = setting.workers if setting.servers else 0
        ranks = range(first, first + setting.layout.workers)
        self.servers = Servers(ranks, setting.workers, staleness)
        self.wire_bytes = cache(
            lambda piece, epoch: setting.wire.need_bytes(setting.needs[piece], piece, epoch)
        )
        names = (rows.GATHER, rows.STORE, rows.SUBTRACT, rows.ADD)
        self.kernels = {name: setting.layout.row_kernel(name) for name in names}

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting, totals, ranks = self.setting, Totals(self.setting), self.servers.ranks
        table = setting.table(ranks.index(worker)) if worker in ranks else None
        trains = worker < setting.workers
        rounds, shard = rounds_of(setting, worker, totals, self._device) if trains else ([], None)
        store = _SharedRows(self, table, rounds, totals)
        client = Client(self.servers, worker, store)
        if table:
            for need in setting.needs:
                table.expect(need)

        def exchange(kind: int, piece: int, number: int) -> Program[None]:
            for server in client.order:
                yield from client.request(kind, server, piece, number)
            if setting.sizes.totals:
                yield from client.request(kind, 0, _TOTALS)

        def iteration(number: int) -> Program[None]:
            yield from client.wait_for_slowest(number)
            for piece, turn in enumerate(rounds):
                yield from exchange(PULL, piece, number)
                yield from turn.compute()
                yield from exchange(PUSH, piece, number)

        state = TableState(setting, worker, table, store.server_totals, shard, client)
        return state.train(iteration if trains else None, iterations, in_step=not trains)

    def memory_bytes(self) -> Floats:
        return memory_with_copies(self.setting)

    def effort(self) -> float:
        workers = self.setting.workers
        return (
            7
            * OPERATION_EFFORT
            * workers
            * (self.setting.layout.workers + 1)
            * len(self.setting.needs)
        )


class _SharedRows:
    """The store of model D: one process's partition as a server, and its copies as a worker."""

    def __init__(
        self, model: ParameterServer, table: GlobalTable | None, rounds: list[Round], totals: Totals
    ) -> None:
        self._model, self._setting, self._table = model, model.setting, table
        self._rounds, self._worker_totals = rounds, totals
        self.server_totals = Totals(model.setting)

    def pack(self, request: Request) -> Program[Payload]:
        setting, pulls = self._setting, request.kind == PULL
        if request.key == _TOTALS:
            values = self.server_totals.values.copy if pulls else self._worker_totals.changes
            return Payload(8 * setting.sizes.totals, values() if setting.numerics else None)
        need, run = setting.needs[request.key], None
        if pulls and self._table and setting.numerics:
            run = partial(self._table.gather, need, request.client)
        elif not pulls and (local := self._rounds[request.key].local):
            run = partial(local.changes, request.server)
        kernel = self._model.kernels[rows.GATHER if pulls else rows.SUBTRACT]
        dense_bytes = _size_of(request, need.size_bytes)
        array = yield Compute(kernel, dense_bytes, run=run, brief=True)
        payload = Payload(dense_bytes) if array is None else Payload.of(array)
        if codec := self._codec(request):
            if array is None:
                epoch = setting.wire.epoch(request.argument)
                pulled, pushed = self._model.wire_bytes(request.key, epoch)
                payload = Payload(_size_of(request, pulled if pulls else pushed))
            yield from encoding(codec, dense_bytes, payload)
        return payload

    def unpack(self, request: Request, payload: Payload) -> Program[None]:
        array, pulls = payload.array, request.kind == PULL
        if request.key == _TOTALS:
            if array is not None and pulls:
                self._worker_totals.store(array)
            elif array is not None:
                self.server_totals.values += array
            return
        need, run = self._setting.needs[request.key], None
        if array is not None and pulls and (local := self._rounds[request.key].local):
            run = partial(local.store, request.server, array)
        elif array is not None and self._table:
            run = partial(self._table.add, need, request.client, array)
        dense_bytes = _size_of(request, need.size_bytes)
        if codec := self._codec(request):
            yield from decoding(codec, dense_bytes, payload)
        kernel = self._model.kernels[rows.STORE if pulls else rows.ADD]
        yield Compute(kernel, dense_bytes, run=run, brief=True)

    def _codec(self, request: Request) -> Codec | None:
        """Rows that stay within a process are not encoded."""
        stays = self._model.servers.ranks[request.server] == request.client
        return None if stays else self._setting.layout.codec


def _size_of(request: Request, size_bytes: Ints) -> int:
    """Look up a request in a table of clients × servers, where one row may stand for all."""
    return int(size_bytes.item(request.client % len(size_bytes), request.server))
