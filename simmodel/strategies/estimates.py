"""Closed forms of models A to D."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.collectives import add_collective
from ..cost.hockney import long_seconds, message_times
from ..cost.machine import Machine
from ..cost.paths import in_step
from ..cost.queueing import Requests, Turn, keeping_within, turns
from ..cost.rounds import RoundSeconds, Routes, add_round, sampled_rounds
from ..program import rows
from ..program.collectives.algorithms import Moves, binomial_broadcast
from ..program.collectives.selection import phases
from ..program.kernels import ELAPSED
from ..program.schedule import NOBODY, Groups
from ..program.tables import Need
from ..spec.arrays import Array, Floats, Ints
from ..spec.results import Term
from .locking.estimate import add_locking
from .rotation.estimate import UNEVEN_BLOCKS, add_rotation
from .row_costs import Span, handling_seconds, spans
from .setting import Setting
from .thread_costs import update_formula

_HANDLING = "s L (pack + unpack)"
_FETCHING, _MERGING = (rows.GATHER, rows.STORE), (rows.SUBTRACT, rows.ADD)


def _add_totals(form: ClosedForm, setting: Setting) -> None:
    everyone = Groups(setting.ring[None, :])
    add_collective(form, "totals", phases(setting.totals_call, everyone, setting.node_of))


def _compute(form: ClosedForm, setting: Setting, number: int) -> Floats:
    """Of a round of model C or D."""
    piece, stage = divmod(number, setting.layout.slices)
    work = setting.work(piece, setting.layout.workers)
    amount, visits = (
        np.resize(m[:, stage], form.machine.workers) for m in (work.amount, work.rows)
    )
    seconds = long_seconds(form.machine, work.kernel, amount, visits)
    seconds[setting.workers :] = 0
    form.follow(form.work(seconds, work.kernel != ELAPSED, [form.machine.jitter]))
    return seconds


def _at(matrix: Array, clients: Ints, homes: Ints) -> Array:
    return np.asarray(matrix[clients % len(matrix), homes])


def _count_bytes(form: ClosedForm, setting: Setting, fetched: Floats, changed: Floats) -> None:
    """Both are clients × homes. What stays within a process is not sent."""
    workers, homes = setting.workers, np.arange(fetched.shape[1])
    for sizes, at_clients, at_homes in (
        (fetched, form.bytes_received, form.bytes_sent),
        (changed, form.bytes_sent, form.bytes_received),
    ):
        own = 0 if setting.spec.own_servers else _at(sizes, homes, homes)
        at_clients[:workers] += sizes.sum(axis=1) - own
        at_homes[-len(homes) :] += sizes.mean(axis=0) * workers - own


def _locking(form: ClosedForm, span: Span) -> None:
    add_locking(form, span.setting)
    _add_totals(form, span.setting)


def _rotation(form: ClosedForm, span: Span) -> None:
    add_rotation(form, span.setting, span.partition_bytes())
    if span.setting.sizes.totals:
        _add_totals(form, span.setting)
    form.follow_path(len(span.iterations), UNEVEN_BLOCKS)


def _rows_round(
    form: ClosedForm,
    need: Need,
    ends: tuple[Ints, Ints],
    kernels: tuple[str, str],
    sizes: tuple[Array, Array],
    count: float = 1.0,
) -> RoundSeconds:
    handling = handling_seconds(form.machine, need.layout, ends, sizes, kernels)
    return add_round(form, Routes(form.machine, *ends), sizes[1], handling, count)


def _pairwise(form: ClosedForm, part: str, need: Need, wire_bytes: Floats, fetching: bool) -> None:
    """P rounds, the first with oneself."""
    workers, total = form.machine.workers, RoundSeconds()
    every, (numbers, count) = np.arange(workers), sampled_rounds(workers - 1, workers)
    kernels = _FETCHING if fetching else _MERGING
    for distance in (0, *(1 + numbers)):
        senders = np.delete(every, need.broadcast_homes) if fetching and distance else every
        ends = senders, (senders + distance) % workers
        at = ends[::-1] if fetching else ends
        sizes = _at(need.size_bytes, *at), _at(wire_bytes if distance else need.size_bytes, *at)
        total += _rows_round(form, need, ends, kernels, sizes, count if distance else 1)
        if count > 1 and not distance:
            form.follow(in_step(every[None, :]))
    form.terms += total.terms(part, "s (P−1) α", "s (P−1)/P · L β", _HANDLING)


def _relay(form: ClosedForm, need: Need, home: int, size_bytes: float) -> None:
    """A partition that all need whole goes down a tree."""
    workers, total = form.machine.workers, RoundSeconds()
    ranks = np.arange(workers)
    form.bytes_sent[home] -= size_bytes * (workers - 1)
    for exchange in binomial_broadcast(Moves(workers, 0)):
        sending = ranks[exchange.to.of(ranks) != NOBODY]
        ends = (sending + home) % workers, (exchange.to.of(sending) + home) % workers
        sizes = np.full(len(sending), need.size_bytes[0, home]), np.full(len(sending), size_bytes)
        form.bytes_sent[ends[0]] += size_bytes
        total += _rows_round(form, need, ends, (rows.STORE, rows.STORE), sizes)
    form.terms += total.terms("fetch: binomial broadcast", "⌈log₂P⌉ α", "⌈log₂P⌉ n β", _HANDLING)


def _synchronous(form: ClosedForm, span: Span) -> None:
    setting = span.setting
    for number, need in enumerate(setting.needs):
        fetched, changed = span.need_bytes(number)
        _count_bytes(form, setting, fetched, changed)
        _pairwise(form, "fetch", need, fetched, fetching=True)
        for home in need.broadcast_homes:
            _relay(form, need, home, fetched[0, home])
        slowest = float(_compute(form, setting, number).max())
        form.terms.append(
            Term("update", "compute", f"{update_formula(setting)}, at the slowest", slowest)
        )
        _pairwise(form, "merge", need, changed, fetching=False)
        if setting.sizes.totals and need.slice == need.layout.slices - 1:
            _add_totals(form, setting)
    form.follow_path(len(span.iterations))


def _ask_for_rows(
    requests: Requests, machine: Machine, need: Need, turn: Turn, wire_bytes: Floats, fetching: bool
) -> None:
    leaves, dense = turn.clients != turn.servers, _at(need.size_bytes, turn.clients, turn.homes)
    sizes = dense, np.where(leaves, _at(wire_bytes, turn.clients, turn.homes), dense)
    ends = (turn.servers, turn.clients) if fetching else (turn.clients, turn.servers)
    kernels = _FETCHING if fetching else _MERGING
    handling = handling_seconds(machine, need.layout, ends, sizes, kernels)
    (requests.fetch if fetching else requests.push)(turn, sizes[1], *handling)


def _parameter_server(form: ClosedForm, span: Span) -> None:
    machine, setting, requests = form.machine, span.setting, Requests(form)
    workers, totals_bytes = setting.workers, 8 * setting.sizes.totals
    servers = np.arange(machine.workers)[-setting.layout.workers :]
    listed, (keeper,) = turns(workers, servers), turns(workers, servers[:1])
    totals, nothing = np.full(workers, totals_bytes), np.zeros(workers)
    if (staleness := setting.spec.staleness) is not None:
        asking = 2 * message_times(machine, keeper.clients, keeper.servers, 0).seconds
        form.follow(keeping_within(staleness, workers, asking))
    compute = np.zeros(machine.workers)
    for number, need in enumerate(setting.needs):
        fetched, changed = span.need_bytes(number)
        with_totals = totals_bytes * (servers == servers[0])
        _count_bytes(form, setting, fetched + with_totals, changed + with_totals)
        for turn in listed:
            _ask_for_rows(requests, machine, need, turn, fetched, fetching=True)
        if totals_bytes:
            requests.fetch(keeper, totals, nothing, nothing)
        compute += _compute(form, setting, number)
        for turn in listed:
            _ask_for_rows(requests, machine, need, turn, changed, fetching=False)
        if totals_bytes:
            requests.push(keeper, totals, nothing, nothing)
    own_pace = compute + requests.latency + requests.transfer + requests.handling
    slowest, in_step_waits = own_pace.argmax(), requests.at_links + requests.at_servers
    form.terms += [
        Term("fetch and push", "latency", "3 s S α", requests.latency[slowest]),
        Term("fetch and push", "bandwidth", "2 s L β", requests.transfer[slowest]),
        Term("fetch and push", "compute", _HANDLING, requests.handling[slowest]),
        Term("update", "compute", update_formula(setting), compute[slowest]),
    ]
    form.worker_seconds = np.where(own_pace, own_pace, own_pace.max()) + in_step_waits
    if form.follows:
        form.follow_path(len(span.iterations), requests.waits)
    else:
        form.adjust_to(form.seconds + in_step_waits, requests.waits)


_FORMS: dict[str, Callable[[ClosedForm, Span], None]] = {
    "A": _locking,
    "B": _rotation,
    "C": _synchronous,
    "D": _parameter_server,
}


def training_form(letter: str, setting: Setting, machine: Machine, iterations: int) -> ClosedForm:
    form, ends = ClosedForm(machine), np.zeros(machine.workers)
    for span in spans(setting, iterations):
        part, share = ClosedForm(machine), len(span.iterations) / iterations
        _FORMS[letter](part, span)
        part.respect_busiest_link()
        form.add(part, share)
        ends += share * (part.seconds if part.worker_seconds is None else part.worker_seconds)
    form.worker_seconds = ends
    return form
