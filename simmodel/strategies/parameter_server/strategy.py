"""Model D as a strategy, with its closed form and its lower bound."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...cost.closed_form import ClosedForm
from ...cost.hockney import brief_seconds, message_times
from ...cost.lower_bound import least_message
from ...cost.machine import Machine
from ...cost.queueing import Requests, Turn, keeping_within, turns
from ...program import rows
from ...program.tables import Need
from ...program.workload import Cut
from ...protocols import Mode
from ...spec.arrays import Floats, Ints
from ...spec.results import Term
from ...spec.strategy import (
    ParameterServerSettings,
    StrategySpec,
)
from ..base import SimulationSize
from ..bounds import (
    WireBytes,
    coding_seconds,
    least_on_copies,
)
from ..row_costs import (
    FETCHING,
    HANDLING,
    MERGING,
    Span,
    add_compute_round,
    count_bytes,
    handling_seconds,
    of_pairs,
)
from ..setting import Setting
from ..table import TableStrategy, estimate_by_spans
from ..thread_costs import update_formula
from .program import ParameterServer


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
