"""Model D: each worker fetches rows and returns changes at its own pace, with no barrier.

Each partition has a server: beside its worker, or in a process of its own. The first keeps the
totals, and the clocks of bounded staleness. A server has
a program for each client, so that it takes one client's requests in order: a fetch always
includes the client's own earlier changes, and no count in a copy can go below zero.

Bounded staleness (Ho and others, 2013): no worker gets more than so many iterations ahead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

from ..program import rows
from ..program.expansion import decoding, encoding
from ..program.kernels import Codec
from ..program.operations import (
    ANY_SOURCE,
    DEDICATED_SERVER,
    Compute,
    Payload,
    Program,
    Spawn,
    Wait,
    ask,
    receive,
    send,
)
from ..program.tables import GlobalTable
from ..program.workload import Cut, Stateful
from ..spec.arrays import Array, Floats, Ints
from ..spec.scenario import Strategy
from .copies import Round, memory_with_copies, rounds_of
from .iterating import iterate
from .keeping import Held
from .setting import OPERATION_EFFORT, Holdings, Setting
from .totals import Totals

_REPORT, _GO_ON = 3, 4
_GONE = 2**62


def wait_for_the_slowest(keeper: int, ended: int) -> Program[None]:
    """Before an iteration, by a worker that has ended this many."""
    yield from ask(keeper, _REPORT, _GO_ON, (ended,))


def leave(keeper: int) -> Program[None]:
    yield from send(keeper, _REPORT, header=(_GONE,))


def keep_clocks(workers: int, staleness: int) -> Program[None]:
    ended, waiting = [0] * workers, list[int]()
    while min(ended) < _GONE:
        report = yield from receive(ANY_SOURCE, _REPORT)
        ended[report.source] = report.header[0]
        waiting += [report.source] * (report.header[0] < _GONE)
        allowed = min(ended) + staleness
        for worker in [worker for worker in waiting if ended[worker] <= allowed]:
            waiting.remove(worker)
            yield from send(worker, _GO_ON)


_REQUEST, _REPLY = 1, 2
_FETCH, _PUSH, _FETCH_TOTALS, _PUSH_TOTALS, _DONE, _SETTLE = range(6)


class _Rows(NamedTuple):
    """Which rows a fetch or a push has."""

    piece: int
    iteration: int
    client: int
    home: int

    def of(self, size_bytes: Ints) -> int:
        """From a table of clients × homes."""
        return int(size_bytes.item(self.client % len(size_bytes), self.home))


class ParameterServer:
    keys: ClassVar[tuple[str, ...]] = ("syncs_per_iteration", "staleness", "servers", "encoding")
    has_servers: ClassVar[bool] = True

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._real = setting.numerics is not None
        self._first_server = setting.workers if setting.spec.own_servers else 0
        self._wire = cache(
            lambda piece, epoch: setting.wire.need_bytes(setting.needs[piece], piece, epoch)
        )
        self._totals_bytes = 8 * setting.sizes.totals
        names = (rows.GATHER, rows.STORE, rows.SUBTRACT, rows.ADD)
        self._kernels = {name: setting.layout.row_kernel(name) for name in names}

    @staticmethod
    def cut(spec: Strategy, workers: int) -> Cut:
        return Cut(workers, spec.servers or workers, spec.syncs_per_iteration, in_step=False)

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting, home = self.setting, worker - self._first_server
        table, kept = setting.table(home) if home >= 0 else None, Totals(setting)
        held = Held(worker, table, kept, None, partial(self._settle, worker))
        client, shard = (
            self._client(held, iterations)
            if worker < setting.workers
            else (iterate(setting, held, iterations, None), None)
        )
        if table:
            for need in setting.needs:
                table.expect(need)

        def process() -> Program[Holdings]:
            servers = []
            if table:
                name = "server" if worker < setting.workers else DEDICATED_SERVER
                for other in range(setting.workers):
                    servers.append((yield Spawn(self._serve(table, kept.values, other), name)))
            if home == 0 and (bound := setting.spec.staleness) is not None:
                servers.append((yield Spawn(keep_clocks(setting.workers, bound), "clock server")))
            samples = yield from client
            yield Wait(tuple(servers))
            return Holdings.of(table.partitions if table else {}, shard, samples)

        return process()

    def _settle(self, worker: int) -> Program[None]:
        """A server answers this after it has added all the changes that came before."""
        for home in range(self.setting.layout.workers) if worker < self.setting.workers else ():
            yield from ask(self._first_server + home, _REQUEST, _REPLY, (_SETTLE, 0, 0))

    def _client(self, held: Held, iterations: int) -> tuple[Program[list[Any]], Stateful | None]:
        worker = held.process
        setting, servers, totals = self.setting, self.setting.layout.workers, Totals(self.setting)
        rounds, shard = rounds_of(setting, worker, totals)
        bounded = setting.spec.staleness is not None
        homes = [(worker + distance) % servers for distance in range(servers)]

        def iteration(number: int) -> Program[None]:
            if bounded and number:
                yield from wait_for_the_slowest(self._first_server, number)
            for piece, turn in enumerate(rounds):
                yield from self._fetch((piece, number), turn, worker, homes, totals)
                yield from turn.compute()
                yield from self._push((piece, number), turn, worker, homes, totals)

        def own_pace() -> Program[list[Any]]:
            samples = yield from iterate(setting, replace(held, shard=shard), iterations, iteration)
            if bounded:
                yield from leave(self._first_server)
            for home in homes:
                yield from send(self._first_server + home, _REQUEST, header=(_DONE, 0, 0))
            return samples

        return own_pace(), shard

    def _fetch(
        self, when: tuple[int, int], turn: Round, worker: int, homes: list[int], totals: Totals
    ) -> Program[None]:
        for home in homes:
            reply = (
                yield from ask(self._first_server + home, _REQUEST, _REPLY, (_FETCH, *when))
            ).payload
            store = None
            if turn.local and reply.array is not None:
                store = partial(turn.local.store, home, reply.array)
            yield from self._unpacked(rows.STORE, _Rows(*when, worker, home), reply, store)
        if self._totals_bytes:
            reply = (
                yield from ask(self._first_server, _REQUEST, _REPLY, (_FETCH_TOTALS, *when))
            ).payload
            if reply.array is not None:
                totals.store(reply.array)

    def _push(
        self, when: tuple[int, int], turn: Round, worker: int, homes: list[int], totals: Totals
    ) -> Program[None]:
        for home in homes:
            changes = partial(turn.local.changes, home) if turn.local else None
            payload = yield from self._packed(rows.SUBTRACT, _Rows(*when, worker, home), changes)
            yield from send(self._first_server + home, _REQUEST, payload, (_PUSH, *when))
        if self._totals_bytes:
            payload = Payload(self._totals_bytes, totals.changes() if self._real else None)
            yield from send(self._first_server, _REQUEST, payload, (_PUSH_TOTALS, *when))

    def _serve(self, table: GlobalTable, totals: Array, client: int) -> Program[None]:
        while True:
            request = yield from receive(client, _REQUEST)
            (action, piece, number), array = request.header, request.payload.array
            need, which = self.setting.needs[piece], _Rows(piece, number, client, table.worker)
            if action == _FETCH:
                gather = partial(table.gather, need, client) if self._real else None
                yield from send(
                    client, _REPLY, (yield from self._packed(rows.GATHER, which, gather))
                )
            elif action == _PUSH:
                add = None if array is None else partial(table.add, need, client, array)
                yield from self._unpacked(rows.ADD, which, request.payload, add)
            elif action == _FETCH_TOTALS:
                payload = Payload(self._totals_bytes, totals.copy() if self._real else None)
                yield from send(client, _REPLY, payload)
            elif action == _SETTLE:
                yield from send(client, _REPLY)
            elif action == _DONE:
                return
            elif array is not None:
                totals += array

    def _codec(self, which: _Rows) -> Codec | None:
        stays = self._first_server + which.home == which.client
        return None if stays else self.setting.layout.codec

    def _packed(
        self, name: str, which: _Rows, pack: Callable[[], Array] | None
    ) -> Program[Payload]:
        dense_bytes = which.of(self.setting.needs[which.piece].size_bytes)
        array = yield Compute(self._kernels[name], dense_bytes, run=pack, brief=True)
        payload = Payload(dense_bytes) if array is None else Payload.of(array)
        if codec := self._codec(which):
            if array is None:
                fetched, changed = self._wire(which.piece, self.setting.wire.epoch(which.iteration))
                payload = Payload(which.of(fetched if name == rows.GATHER else changed))
            yield from encoding(codec, dense_bytes, payload)
        return payload

    def _unpacked(
        self, name: str, which: _Rows, payload: Payload, unpack: Callable[[], None] | None
    ) -> Program[None]:
        dense_bytes = which.of(self.setting.needs[which.piece].size_bytes)
        if codec := self._codec(which):
            yield from decoding(codec, dense_bytes, payload)
        yield Compute(self._kernels[name], dense_bytes, run=unpack, brief=True)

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
