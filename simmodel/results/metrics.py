"""A run's numbers as columns, which can be averaged and stretched before they become a result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..cost.closed_form import ClosedForm
from ..job import Job
from ..program.metrics import MOVED, PhaseTally, Tally
from ..spec.arrays import Array, Floats
from ..strategies.threads import ThreadLocks

_PER_WORKER = ("compute_seconds", "lock_wait_seconds", "bytes_sent", "bytes_received", "moved")
_PHASES = ("load", "evaluate", "checkpoint")


def _nothing(*shape: int) -> Floats:
    return np.zeros(shape or 0)


@dataclass(frozen=True)
class Figures:
    iteration_seconds: Floats
    worker_seconds: Floats
    compute_seconds: Floats
    lock_wait_seconds: Floats
    bytes_sent: Array
    bytes_received: Array
    moved: Floats
    """A row for each of MOVED, and a column for each worker."""
    peak_memory_bytes: Floats
    flow_ends: Floats = field(default_factory=_nothing)
    link_bytes: Floats = field(default_factory=_nothing)
    lock_rows: Array = field(default_factory=_nothing)
    locks: Floats = field(default_factory=lambda: _nothing(0, 3))
    """For each of `lock_rows`: acquisitions, contended ones, and seconds waited."""
    load: PhaseTally = field(default_factory=PhaseTally)
    evaluate: PhaseTally = field(default_factory=PhaseTally)
    checkpoint: PhaseTally = field(default_factory=PhaseTally)
    thread_wait_seconds: Floats = field(default_factory=_nothing)
    """Workers × threads, where threads take locks."""
    phase_seconds: Floats = field(default_factory=_nothing)
    """Named phases × workers."""

    @property
    def seconds(self) -> float:
        return float(self.iteration_seconds.sum())

    def stretched(self, iterations: int, steady_seconds: float, evaluations: float) -> Figures:
        """As if the run had gone on at a steady pace, with so many times the evaluations."""
        more = iterations - len(self.iteration_seconds)
        longer = np.append(self.iteration_seconds, np.full(more, steady_seconds))
        scaled = {
            name: getattr(self, name) / len(self.iteration_seconds) * iterations
            for name in (
                *_PER_WORKER,
                "link_bytes",
                "locks",
                "thread_wait_seconds",
                "phase_seconds",
            )
        }
        ends = self.worker_seconds * (longer.sum() / self.seconds if self.seconds else 0)
        evaluate = self.evaluate * evaluations
        return replace(
            self, iteration_seconds=longer, worker_seconds=ends, evaluate=evaluate, **scaled
        )


def from_tally(job: Job, tally: Tally) -> Figures:
    workers = [tally.workers[worker] for worker in range(job.processes)]
    measured = [worker.peak_memory_bytes for worker in workers]
    rows = sorted(tally.locks)
    locks = [tally.locks[row] for row in rows]
    iterations = max(1, len(tally.iteration_ends))
    details = job.strategy.details([worker.returned for worker in workers], iterations)
    figures = Figures(
        # Whatever follows the last mark, such as a server's last merge, ends the last iteration.
        iteration_seconds=np.diff([0.0, *tally.iteration_ends[:-1], tally.seconds]),
        worker_seconds=np.array([worker.seconds for worker in workers]),
        compute_seconds=np.array([worker.compute_seconds for worker in workers]),
        lock_wait_seconds=np.array(
            [tally.lock_wait_seconds.get(w, 0.0) for w in range(job.processes)]
        ),
        bytes_sent=np.array([worker.bytes_sent for worker in workers]),
        bytes_received=np.array([worker.bytes_received for worker in workers]),
        moved=np.array([[getattr(worker, name) for worker in workers] for name in MOVED.values()]),
        peak_memory_bytes=job.strategy.memory().peak_bytes
        if None in measured
        else np.array(measured, float),
        flow_ends=np.array(details.flow_ends),
        phase_seconds=details.phase_seconds,
        link_bytes=_nothing() if tally.link_bytes is None else tally.link_bytes,
        lock_rows=np.array(rows, int),
        locks=np.array([(n.acquisitions, n.contended, n.wait_seconds) for n in locks]).reshape(
            -1, 3
        ),
        load=tally.phases["load"] + PhaseTally(max(worker.load_seconds for worker in workers)),
        evaluate=tally.phases["evaluate"] + PhaseTally(tally.evaluate_seconds),
        checkpoint=tally.phases["checkpoint"],
    )
    return _with_threads(figures, details.thread_locks)


def _with_threads(figures: Figures, teams: Sequence[ThreadLocks]) -> Figures:
    """What a worker's threads wait on average was part of its kernels' time."""
    if not teams:
        return figures
    waits = np.zeros((len(figures.compute_seconds), len(teams[0].thread_wait_seconds)))
    waits[: len(teams)] = [team.thread_wait_seconds for team in teams]
    alike = Counter(teams)
    positions = np.concatenate([figures.lock_rows, *(team.positions for team in alike)])
    rows, places = np.unique(positions.astype(int), return_inverse=True)
    locks = np.zeros((len(rows), 3))
    np.add.at(
        locks, places, np.concatenate([figures.locks, *(t.counts * n for t, n in alike.items())])
    )
    mean = np.minimum(waits.mean(axis=1), figures.compute_seconds)
    return replace(
        figures,
        compute_seconds=figures.compute_seconds - mean,
        lock_wait_seconds=figures.lock_wait_seconds + mean,
        thread_wait_seconds=waits,
        lock_rows=rows,
        locks=locks,
    )


def from_closed_form(job: Job, form: ClosedForm) -> Figures:
    def total(each_iteration: Array | float) -> Floats:
        return np.broadcast_to(np.asarray(each_iteration, float) * job.iterations, job.processes)

    details = job.strategy.details(None, job.iterations)
    figures = Figures(
        iteration_seconds=np.full(job.iterations, form.seconds),
        worker_seconds=total(form.seconds if form.worker_seconds is None else form.worker_seconds),
        peak_memory_bytes=job.strategy.memory().peak_bytes,
        flow_ends=np.array(form.flow_ends),
        compute_seconds=total(form.compute_seconds),
        lock_wait_seconds=total(form.lock_wait_seconds),
        bytes_sent=total(form.bytes_sent),
        bytes_received=total(form.bytes_received),
        moved=np.array([total(form.moved[way]) for way in MOVED]),
        phase_seconds=form.phase_seconds * job.iterations,
        load=form.load,
        evaluate=form.evaluate,
    )
    return _with_threads(figures, details.thread_locks)


def mean_of(runs: Sequence[Figures]) -> Figures:
    if len(runs) == 1:
        return runs[0]
    rows = np.unique(np.concatenate([run.lock_rows for run in runs]))
    locks = np.zeros((len(rows), 3))
    for run in runs:
        locks[np.searchsorted(rows, run.lock_rows)] += run.locks / len(runs)
    longest = max(len(run.iteration_seconds) for run in runs)  # a target can end some sooner
    runs = [
        replace(
            run,
            iteration_seconds=np.pad(
                run.iteration_seconds, (0, longest - len(run.iteration_seconds))
            ),
        )
        for run in runs
    ]
    names = vars(runs[0]).keys() - {"lock_rows", "locks", *_PHASES}
    means: dict[str, Any]
    means = {name: np.mean([getattr(run, name) for run in runs], axis=0) for name in names}
    for name in _PHASES:
        means[name] = sum((getattr(run, name) for run in runs), PhaseTally()) * (1 / len(runs))
    return Figures(lock_rows=rows, locks=locks, **means)
