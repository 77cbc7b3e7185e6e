"""Model D: each worker pulls rows and pushes its changes at its own pace, with no barrier.

Each partition has a server, which runs beside a worker or in a process of its own. The first
server also holds the totals. A server takes each client's requests in order, so a pull includes the
client's own earlier changes, and no count in a copy can go below zero.

Model D as a strategy, with its closed form and its lower bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.hockney import brief_seconds, message_times
from ..cost.lower_bound import least_message
from ..cost.machine import Machine
from ..cost.queueing import Requests, Turn, keeping_within, turns
from ..program import rows
from ..program.expansion import decoding, encoding
from ..program.kernels import Codec
from ..program.operations import Compute, Payload, Program
from ..program.server import PULL, PUSH, Client, Request, Servers
from ..program.tables import GlobalTable, Need
from ..program.workload import Cut
from ..protocols import Mode
from ..spec.arrays import Floats, Ints
from ..spec.results import Term
from ..spec.strategy import ParameterServerSettings, StrategySpec
from .base import SimulationSize
from .copies import Round, memory_with_copies, rounds_of
from .costs import (
    FETCHING,
    HANDLING,
    MERGING,
    Span,
    WireBytes,
    add_compute_round,
    coding_seconds,
    count_bytes,
    handling_seconds,
    least_on_copies,
    of_pairs,
)
from .offloading import DeviceScripts
from .setting import OPERATION_EFFORT, Holdings, Setting, Totals
from .table import TableStrategy, estimate_by_spans
from .table_state import TableState
from .thread_costs import update_formula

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


class ParameterServerStrategy(TableStrategy[ParameterServerSettings]):
    """Model D: each worker fetches rows and returns changes at its own pace, with no barrier."""

    Settings = ParameterServerSettings
    has_servers = depends_on_timing = reads_stale_rows = True

    @classmethod
    def servers(cls, spec: StrategySpec) -> int:
        return spec.servers

    def _cut(self) -> Cut:
        workers, settings = self.site.workers, self.settings
        partitions = settings.servers or workers
        return Cut(workers, partitions, settings.syncs_per_iteration, in_step=False)

    def _build(self, setting: Setting) -> ParameterServer:
        return ParameterServer(setting, self.settings.staleness)

    def estimate(self, machine: Machine) -> ClosedForm:
        return estimate_by_spans(self, machine, self._add_terms)

    def _add_terms(self, form: ClosedForm, span: Span) -> None:
        _add_requests(form, span, self.settings.staleness)

    def lower_bound(self, machine: Machine) -> float:
        setting, iterations = self.setting, self.iterations
        return least_on_copies(machine, setting, iterations, _least_requests, broadcasts=False)

    @property
    def greatest_lead(self) -> float:
        return np.inf if self.settings.staleness is None else self.settings.staleness

    def simulation_size(self) -> SimulationSize:
        connections = self.site.workers * self.setting.layout.workers
        return replace(super().simulation_size(), steps=0, programs=connections)

    def _own_notes(self) -> Iterator[str]:
        if self.setting.evaluation and self.mode is Mode.REAL:
            yield "Each evaluation paused all workers, which model D otherwise never does."


def _ask_for_rows(
    requests: Requests, machine: Machine, need: Need, turn: Turn, wire_bytes: Floats, fetching: bool
) -> None:
    leaves, dense = (
        turn.clients != turn.servers,
        of_pairs(need.size_bytes, turn.clients, turn.homes),
    )
    sizes = dense, np.where(leaves, of_pairs(wire_bytes, turn.clients, turn.homes), dense)
    ends = (turn.servers, turn.clients) if fetching else (turn.clients, turn.servers)
    kernels = FETCHING if fetching else MERGING
    handling = handling_seconds(machine, need.layout, ends, sizes, kernels)
    (requests.fetch if fetching else requests.push)(turn, sizes[1], *handling)


def _add_requests(form: ClosedForm, span: Span, staleness: int | None) -> None:
    machine, setting, requests = form.machine, span.setting, Requests(form)
    workers, totals_bytes = setting.workers, 8 * setting.sizes.totals
    servers = np.arange(machine.workers)[-setting.layout.workers :]
    listed, (keeper,) = turns(workers, servers), turns(workers, servers[:1])
    totals, nothing = np.full(workers, totals_bytes), np.zeros(workers)
    if staleness is not None:
        asking = 2 * message_times(machine, keeper.clients, keeper.servers, 0).seconds
        form.follow(keeping_within(staleness, workers, asking))
    compute = np.zeros(machine.workers)
    for number, need in enumerate(setting.needs):
        fetched, changed = span.need_bytes(number)
        with_totals = totals_bytes * (servers == servers[0])
        count_bytes(form, setting, fetched + with_totals, changed + with_totals)
        for turn in listed:
            _ask_for_rows(requests, machine, need, turn, fetched, fetching=True)
        if totals_bytes:
            requests.fetch(keeper, totals, nothing, nothing)
        compute += add_compute_round(form, setting, number)
        for turn in listed:
            _ask_for_rows(requests, machine, need, turn, changed, fetching=False)
        if totals_bytes:
            requests.push(keeper, totals, nothing, nothing)
    own_pace = compute + requests.latency + requests.transfer + requests.handling
    slowest, in_step_waits = own_pace.argmax(), requests.at_links + requests.at_servers
    form.terms += [
        Term("fetch and push", "latency", "3 s S α", requests.latency[slowest]),
        Term("fetch and push", "bandwidth", "2 s L β", requests.transfer[slowest]),
        Term("fetch and push", "compute", HANDLING, requests.handling[slowest]),
        Term("update", "compute", update_formula(setting), compute[slowest]),
    ]
    form.worker_seconds = np.where(own_pace, own_pace, own_pace.max()) + in_step_waits
    if form.follows:
        form.follow_path(len(span.iterations), requests.waits)
    else:
        form.adjust_to(form.seconds + in_step_waits, requests.waits)


def _least_requests(
    machine: Machine, need: Need, workers: Ints, homes: Ints, fetched: WireBytes, changed: WireBytes
) -> Floats:
    own, layout, kernel = workers[:, None], need.layout, need.layout.row_kernel
    dense = np.broadcast_to(need.size_bytes, changed.least.shape)[workers]
    fetched, changed = fetched[workers], changed[workers]
    pushed = least_message(machine, own, homes, changed.least)
    seconds = (
        least_message(machine, own, homes, 0).whole
        + brief_seconds(machine, homes, kernel(rows.GATHER), dense)
        + np.add(*coding_seconds(machine, layout, (homes, own), dense, fetched))
        + least_message(machine, homes, own, fetched.least).whole
        + brief_seconds(machine, own, kernel(rows.STORE), dense)
        + brief_seconds(machine, own, kernel(rows.SUBTRACT), dense)
        + coding_seconds(machine, layout, (own, homes), dense, changed)[0]
        + pushed.sending
        + pushed.awaited
    )
    return np.asarray(seconds.sum(axis=1))
