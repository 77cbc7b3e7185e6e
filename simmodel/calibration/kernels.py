"""Probes of kernels, on generated data of sizes that are fixed here.

From the timings of kernels to their curves.

Probes of a user's kernel, which has no standard input: they time one worker's batch.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..job import Job
from ..program import rows
from ..program import rows as encoding
from ..program.kernels import FREE_LOCK, HANDED_LOCK, Kernel
from ..program.operations import Clock, Compute, Program
from ..program.tables import GlobalTable, Layout, LocalTable, Need
from ..program.workload import Cut, Numerics, Workload
from ..spec.calibration import KernelCurve, KernelPoint
from ..spec.host import require_memory
from ..spec.seeds import generator
from ..spec.strategy import StrategySpec
from ..spec.units import write_bytes
from ..spec.workloads import TrainingSpec
from ..strategies.threads import Team
from ..workloads.catalogue import KINDS, workload_of
from .probe import Probe, Samples, Timings, doing, evicting, seconds_text, timed, typical

_SEED = 20240229
_ROW_WORKING_SETS = (2**17, 2**21, 2**24)
_LARGEST_SET = 2**27
_FILLED_SHARES = (0.01, 0.2)
_PROBES = {name: each for kind in KINDS.values() for name, each in kind.probes.items()}
WIDTHS = {name: probing.widths for name, probing in _PROBES.items()}
_CONTENDED = next(probing.contended for probing in _PROBES.values() if probing.contended)


@dataclass(frozen=True)
class Trial:
    """What one timed call did. Trials that differ in `rows` alone tell its cost from the units'."""

    kernel: Kernel
    amount: float
    rows: float = 0
    crowded: bool = False


def standard_working_sets(kind: str, width: int) -> tuple[int, ...]:
    return _PROBES[kind].working_sets(width)


@functools.lru_cache(maxsize=128)
def _numerics(spec: TrainingSpec) -> Numerics:
    workload: Workload = workload_of(spec, _SEED)
    return workload.numerics(Cut(1, 1))


def _sweep(spec: TrainingSpec, visits: int | None = None) -> Compute:
    """One call over the share of the rows that its kernel is timed on, or over so many."""
    numerics, settling = _numerics(spec), 0
    if visits is None:
        probing = _PROBES[numerics.sizes.kernel.name]
        visits = math.ceil(probing.swept_share * int(numerics.sizes.edges[-1]))
        settling = probing.settling_calls
    sizes, model = numerics.sizes, numerics.initial_rows(0, int(numerics.sizes.edges[-1]))
    slots, totals = sizes.visits(0, 0).positions[:visits], numerics.initial_totals()
    run = partial(numerics.shard(0).update, 0, 0, model, slots, totals)
    for _ in range(settling):
        run()
    amount = float(sizes.visits(0, 0).amounts[:visits].sum())
    return Compute(sizes.kernel, amount, len(slots), run, brief=True)


@dataclass(frozen=True)
class WorkloadProbe(Probe):
    """A workload's kernel at one width, on a core of an otherwise idle machine."""

    kind: str
    width: int
    working_sets: tuple[int, ...]
    repeats: int = 3

    def _input(self, working_set: int, many_rows: bool = False) -> TrainingSpec:
        return _PROBES[self.kind].input(self.width, min(working_set, _LARGEST_SET), many_rows)

    def warm_up(self) -> None:
        workload_of(self._input(0), _SEED).warm_up()

    def program(self, worker: int) -> Program[Timings]:
        smallest, kernel = self.working_sets[0], None
        calls = [(self._input(smallest), 0, 200), (self._input(smallest, True), None, self.repeats)]
        calls += [(self._input(size), None, self.repeats) for size in self.working_sets]
        timings: Timings = {}
        for spec, visits, repeats in calls:
            sweep = _sweep(spec, visits)
            # The input with many rows stands beside the first, though its size may differ a little.
            kernel = kernel if kernel and len(timings) == 1 else sweep.kernel
            timings[Trial(kernel, sweep.amount, sweep.rows)] = yield from timed(
                doing(sweep), repeats
            )
        return timings


@dataclass(frozen=True)
class CrowdingProbe(WorkloadProbe):
    """The same kernel on every core, in step."""

    def program(self, worker: int) -> Program[Timings]:
        sweep = _sweep(self._input(self.working_sets[0]))
        seconds = yield from self.in_step(worker, sweep, self.repeats)
        return {Trial(sweep.kernel, sweep.amount, sweep.rows, crowded=True): seconds}


@dataclass(frozen=True)
class TokenLockProbe(Probe):
    """A token under a lock of its own: one that is free, and one handed over by another thread."""

    width: int

    def warm_up(self) -> None:
        workload_of(_CONTENDED(self.width, 1), _SEED).warm_up(threads=2)

    def program(self, worker: int) -> Program[Timings]:
        timings: Timings = {}
        spec = StrategySpec(model="A", threads=2, lock={"hold": "token"})
        for name, vocabulary, sharing in ((FREE_LOCK, 400, 2), (HANDED_LOCK, 1, 1)):
            workload = workload_of(_CONTENDED(self.width, vocabulary), _SEED)
            numerics = workload.numerics(Cut(1, 1, threads=2))
            team = Team(numerics.shard(0), numerics.sizes, spec, 0, None)
            slots = numerics.sizes.visits(0, 0).positions
            run = partial(
                team.update,
                0,
                0,
                numerics.initial_rows(0, vocabulary),
                slots,
                numerics.initial_totals(),
            )
            kernel, tokens = Kernel(name, self.width), numerics.sizes.demand[0].amount.item()
            timings[Trial(kernel, tokens / sharing)] = yield from timed(
                doing(Compute(kernel, 0, run=run, brief=True)), 4
            )
            timings[Trial(kernel, 0)] = 0.0
            team.state()
        return timings


@dataclass(frozen=True)
class RowProbe(Probe):
    """Moving nine tenths of a partition's rows, and encoding a partition."""

    row_bytes: tuple[int, ...]
    working_sets: tuple[int, ...] = _ROW_WORKING_SETS

    def warm_up(self) -> None:
        rows.warm_up(np.int32)
        encoding.warm_up_encoding()

    def program(self, worker: int) -> Program[Timings]:
        timings: Timings = {}
        for width in self.row_bytes:
            for size in (0, *self.working_sets):
                timings |= yield from self._rows(width, min(size, _LARGEST_SET))
                for filled in _FILLED_SHARES:
                    timings |= yield from self._coding(width, min(size, _LARGEST_SET), filled)
        return timings

    def _coding(self, row_bytes: int, size: int, filled: float) -> Program[Timings]:
        """Two shares of non-zeros tell what the entries cost from what the rows do."""
        count, width = -(-size // row_bytes), min(row_bytes // 4, encoding.MAX_WIDTH)
        layout = Layout(np.zeros(1, int), np.array([count]), width, np.dtype(np.int32), "sparse")
        draws = generator(_SEED, "entries").random(count * width, np.float32)
        dense = (draws < filled).astype(np.int32)
        wire = layout.encoding.encode(dense)
        calls: dict[str, tuple[int, Callable[[], object]]] = {
            encoding.ENCODE: (wire.nbytes, partial(layout.encoding.encode, dense)),
            encoding.DECODE: (wire.nbytes, partial(layout.encoding.decode, wire, count)),
            encoding.COUNT: (0, partial(np.count_nonzero, dense)),
        }
        timings: Timings = {}
        for name, (wire_bytes, run) in calls.items():
            call = Compute(layout.row_kernel(name), dense.nbytes, wire_bytes, run, brief=True)
            trial = Trial(call.kernel, call.amount, call.rows)
            timings[trial] = yield from timed(doing(call), 1 if size else 30)
        return timings

    def _rows(self, row_bytes: int, size: int) -> Program[Timings]:
        count, width = -(-size // row_bytes), row_bytes // 4
        wanted = np.flatnonzero(generator(_SEED, "rows").random(count) < 0.9)
        layout = Layout(np.zeros(1, int), np.array([count]), width, np.dtype(np.int32))
        need = Need(layout, 0, 1, np.array([[len(wanted)]]), lambda worker: wanted)
        table = GlobalTable(layout, 0, lambda first, last: np.ones((count, width), np.int32))
        local, amount = LocalTable(need, 0), len(wanted) * row_bytes
        actions = {
            rows.GATHER: lambda _: table.gather(need, 0),
            rows.STORE: lambda array: local.store(0, array),
            rows.SUBTRACT: lambda _: local.changes(0),
            rows.ADD: lambda array: table.add(need, 0, array),
        }
        timings: Timings = {Trial(layout.row_kernel(name), amount): 0.0 for name in actions}
        repeats, array = 3 if size else 30, None
        evict = evicting()
        for repeat in range(1 + repeats):
            for name, action in actions.items():
                if size and name in (rows.GATHER, rows.SUBTRACT):
                    yield evict
                kernel, began = layout.row_kernel(name), (yield Clock())
                array = yield Compute(kernel, amount, run=partial(action, array), brief=True)
                timings[Trial(kernel, amount)] += bool(repeat) * ((yield Clock()) - began) / repeats
        return timings


def _curve(trials: Mapping[Trial, float], crowding: float, uncertainty: str) -> KernelCurve:
    per_call = typical(seconds for trial, seconds in trials.items() if not trial.amount)
    alike: dict[tuple[int, int], list[tuple[float, float, float]]] = defaultdict(list)
    for trial, seconds in trials.items():
        if trial.amount:
            size = trial.kernel.width, trial.kernel.working_set_bytes
            alike[size].append((trial.amount, trial.rows, max(seconds - per_call, 0.0)))
    per_row: dict[int, float] = defaultdict(float)
    for (width, _), timings in alike.items():
        if len({row[:2] for row in timings}) > 1:
            table = np.array(timings)
            per_row[width] = max(0.0, np.linalg.lstsq(table[:, :2], table[:, 2])[0][1])
    points = [
        KernelPoint(
            width=width,
            working_set=write_bytes(working_set),
            per_unit=seconds_text((seconds - per_row[width] * rows) / amount),
            per_row=seconds_text(per_row[width]),
        )
        for (width, working_set), trials_of_size in sorted(alike.items())
        for amount, rows, seconds in [max(trials_of_size)]
    ]
    return KernelCurve(
        per_call=seconds_text(per_call),
        crowding=round(crowding, 3),
        uncertainty=uncertainty,
        points=points,
    )


def fit_kernels(samples: Samples) -> dict[str, KernelCurve]:
    trials = {trial: seconds for trial, seconds in samples.items() if isinstance(trial, Trial)}
    curves = {}
    for name in sorted({trial.kernel.name for trial in trials}):
        own = {trial: seconds for trial, seconds in trials.items() if trial.kernel.name == name}
        ratios = [own[t] / own[replace(t, crowded=False)] for t in own if t.crowded]
        alone = {trial: seconds for trial, seconds in own.items() if not trial.crowded}
        uncertainty = samples.uncertainty(trial for trial in own if trial.amount)
        curves[name] = _curve(alone, max(1.0, typical(ratios or [1.0])), uncertainty)
    return curves


_REPEATS, _LIGHT_REPEATS = 4, 50


@dataclass(frozen=True, eq=False)
class PluginProbe(Probe):
    """With several workers it is timed on all, in step."""

    plugin: TrainingSpec
    parts: int

    def warm_up(self) -> None:
        workload_of(self.plugin, _SEED).warm_up()

    def _calls(self) -> tuple[Compute, Compute]:
        """On all the rows of the largest part, and on its least used row alone."""
        numerics = workload_of(self.plugin, _SEED).numerics(Cut(self.parts, 1))
        sizes, totals = numerics.sizes, numerics.initial_totals()
        part = int(sizes.demand[0].amount.argmax())
        visits, rows = sizes.visits(part, 0), numerics.initial_rows(0, sizes.edges.item(-1))
        shard, lightest = numerics.shard(part), int(visits.amounts.argmin())

        def call(first: int, last: int) -> Compute:
            run = partial(shard.update, 0, first, rows, visits.positions[first:last], totals)
            return Compute(sizes.kernel, float(visits.amounts[first:last].sum()), 0, run, True)

        return call(0, len(visits.amounts)), call(lightest, lightest + 1)

    def program(self, worker: int) -> Program[Timings]:
        whole, light = self._calls()
        trial = Trial(whole.kernel, whole.amount)
        if self.workers > 1:
            return {
                replace(trial, crowded=True): (yield from self.in_step(worker, whole, _REPEATS))
            }
        long = yield from timed(doing(whole), _REPEATS)
        if light.amount == whole.amount:  # one row, so no call is ever smaller
            return {trial: long, Trial(whole.kernel, 0): 0.0}
        short = yield from timed(doing(light), _LIGHT_REPEATS)
        per_unit = max(0.0, long - short) / (whole.amount - light.amount)
        return {trial: long, Trial(whole.kernel, 0): max(0.0, short - per_unit * light.amount)}


def plugin_probes(job: Job, crowd: int) -> list[Probe]:
    """Return the probes of a kernel that has no generated input. Other kernels need none."""
    if job.kind.probe_input is None:
        return []
    plugin = job.strategy.workload_spec
    small, parts = job.kind.probe_input(plugin), job.strategy.primitives().parts
    needed = crowd * workload_of(small, _SEED).loading_bytes
    require_memory(needed, f"timing {plugin.kind}, unless its `reduced` gives a smaller one,")
    return [PluginProbe(n, small, parts if small == plugin else 1) for n in sorted({1, crowd})]
