"""Model C: compute on a copy, then merge everyone's changes, in stages if memory is short.

Model C as a strategy, with its closed form and its lower bound.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.hockney import brief_seconds
from ..cost.lower_bound import least_message
from ..cost.machine import Machine
from ..cost.paths import in_step
from ..cost.rounds import RoundSeconds, Routes, add_round, sampled_rounds
from ..program import rows
from ..program.collectives import Moves, binomial_broadcast
from ..program.operations import Program
from ..program.schedule import NOBODY, Schedule
from ..program.tables import Need
from ..program.workload import Cut
from ..spec.arrays import Array, Floats, Ints
from ..spec.errors import InputError
from ..spec.results import Term
from ..spec.strategy import SynchronousSettings
from ..spec.units import show_bytes
from .copies import memory_with_copies, rounds_of
from .costs import (
    FETCHING,
    HANDLING,
    MERGING,
    Span,
    WireBytes,
    add_compute_round,
    add_totals,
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


class Synchronous:
    def __init__(self, setting: Setting) -> None:
        self.setting, self._device = setting, DeviceScripts.of(setting)
        self._schedules = cache(self._fetch_and_push)

    def _fetch_and_push(self, round_number: int, epoch: int | None) -> tuple[Schedule, Schedule]:
        need, piece = self.setting.needs[round_number], round_number // self.setting.layout.slices
        fetched, changed = self.setting.wire.need_bytes(need, piece, epoch)
        return need.fetch_of(fetched), need.push_of(changed)

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        table, totals = setting.table(worker), Totals(setting)
        rounds, shard = rounds_of(setting, worker, totals, self._device)
        for need in setting.needs:
            table.expect(need)

        def iteration(number: int) -> Program[None]:
            for index, turn in enumerate(rounds):
                fetch, push = self._schedules(index, setting.wire.epoch(number))
                yield from table.sync_local_with_global(fetch, turn.local)
                yield from turn.compute()
                yield from table.sync_global_with_local(push, turn.local)
                if setting.sizes.totals and turn.need.slice == setting.layout.slices - 1:
                    yield from totals.allreduce()

        return TableState(setting, worker, table, totals, shard).train(iteration, iterations)

    def memory_bytes(self) -> Floats:
        return memory_with_copies(self.setting)

    def effort(self) -> float:
        workers = self.setting.workers
        return 4 * workers * len(self.setting.needs) * (workers + OPERATION_EFFORT)


_MAX_STAGES = 4096
_USABLE = 0.75
"""The share of a memory limit for arrays. The allocator and small objects need the rest."""


class SynchronousStrategy(TableStrategy[SynchronousSettings]):
    """Model C: fetch the needed rows, compute, and merge all workers' changes."""

    Settings = SynchronousSettings
    reads_stale_rows = True
    memory_advice = ""

    def _cut(self) -> Cut:
        return Cut(self.site.workers, self.site.workers, self.settings.syncs_per_iteration)

    def _build(self, setting: Setting) -> Synchronous:
        return Synchronous(setting)

    def _stages(self) -> int:
        """Return the fewest stages in which a worker keeps within `memory_limit`."""

        def peak_bytes(stages: int) -> float:
            return float(Synchronous(self._host_setting(stages, False)).memory_bytes().max())

        limit = self.spec.memory_limit
        if not limit or self._host_setting(1, False).sizes.all_at_once:
            return 1
        return _fewest_stages(limit, peak_bytes)

    def estimate(self, machine: Machine) -> ClosedForm:
        return estimate_by_spans(self, machine, self._add_terms)

    def _add_terms(self, form: ClosedForm, span: Span) -> None:
        _add_rounds(form, span)

    def lower_bound(self, machine: Machine) -> float:
        setting, iterations = self.setting, self.iterations
        return least_on_copies(machine, setting, iterations, _least_exchanges, broadcasts=True)

    def _own_notes(self) -> Iterator[str]:
        if (stages := self.setting.layout.slices) > 1:
            yield f"Model C goes in {stages} stages, to stay within memory_limit."


def _fewest_stages(limit_bytes: int, peak_bytes: Callable[[int], float]) -> int:
    too_few, enough = 0, 1
    while peak_bytes(enough) > _USABLE * limit_bytes:
        if enough >= _MAX_STAGES:
            least = show_bytes(peak_bytes(enough) / _USABLE)
            problem = f"a worker's data and own partition need a limit of {least}, "
            problem += "in any number of stages"
            raise InputError(problem, key=("strategy", "memory_limit"))
        too_few, enough = enough, 4 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        fits = peak_bytes(middle) <= _USABLE * limit_bytes
        too_few, enough = (too_few, middle) if fits else (middle, enough)
    return enough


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
    kernels = FETCHING if fetching else MERGING
    for distance in (0, *(1 + numbers)):
        senders = np.delete(every, need.broadcast_homes) if fetching and distance else every
        ends = senders, (senders + distance) % workers
        at = ends[::-1] if fetching else ends
        sizes = (
            of_pairs(need.size_bytes, *at),
            of_pairs(wire_bytes if distance else need.size_bytes, *at),
        )
        total += _rows_round(form, need, ends, kernels, sizes, count if distance else 1)
        if count > 1 and not distance:
            form.follow(in_step(every[None, :]))
    form.terms += total.terms(part, "s (P−1) α", "s (P−1)/P · L β", HANDLING)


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
    form.terms += total.terms("fetch: binomial broadcast", "⌈log₂P⌉ α", "⌈log₂P⌉ n β", HANDLING)


def _add_rounds(form: ClosedForm, span: Span) -> None:
    setting = span.setting
    for number, need in enumerate(setting.needs):
        fetched, changed = span.need_bytes(number)
        count_bytes(form, setting, fetched, changed)
        _pairwise(form, "fetch", need, fetched, fetching=True)
        for home in need.broadcast_homes:
            _relay(form, need, home, fetched[0, home])
        slowest = float(add_compute_round(form, setting, number).max())
        form.terms.append(
            Term("update", "compute", f"{update_formula(setting)}, at the slowest", slowest)
        )
        _pairwise(form, "merge", need, changed, fetching=False)
        if setting.sizes.totals and need.slice == need.layout.slices - 1:
            add_totals(form, setting)
    form.follow_path(len(span.iterations))


def _least_exchanges(
    machine: Machine, need: Need, workers: Ints, homes: Ints, fetched: WireBytes, changed: WireBytes
) -> Floats:
    own, seconds, layout = workers[:, None], np.zeros(len(workers)), need.layout
    in_memory = np.broadcast_to(need.size_bytes, changed.least.shape)
    for wire, dense, pack, unpack, relayed in (
        (fetched.turned, in_memory.T, rows.GATHER, rows.STORE, need.broadcast_homes),
        (changed, in_memory, rows.SUBTRACT, rows.ADD, homes[:0]),
    ):
        leaving, arriving = wire[workers], wire.turned[workers]
        sent = least_message(machine, own, homes, leaving.least)
        sending = brief_seconds(machine, own, layout.row_kernel(pack), dense[workers])
        sending += coding_seconds(machine, layout, (own, homes), dense[workers], leaving)[0]
        sending += sent.sending + sent.awaited
        taking = brief_seconds(machine, own, layout.row_kernel(unpack), dense.T[workers])
        taking += coding_seconds(machine, layout, (homes, own), dense.T[workers], arriving)[1]
        taking += least_message(machine, homes, own, arriving.least).receiving
        each = sending * ~np.isin(own, relayed) + taking * ~np.isin(homes, relayed)
        seconds += each.sum(axis=1)
    return seconds
