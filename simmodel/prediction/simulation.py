"""Simulates a job in full or, if that would be slow, until its pace is steady enough to extend.

A traced simulation also records the programs' operations and the compiled schedules.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ..engine.driver import Simulation
from ..job import Job, resolve
from ..program.executor import Progress
from ..program.metrics import Metrics
from ..program.operations import Program
from ..results.metrics import RunMetrics, from_tally
from ..results.traces import TracedRun
from ..spec.arrays import Floats
from ..spec.seeds import derived_seed
from ..tracing.recorder import Recorder, build_log
from .limits import EFFORT_PER_SECOND, check_duration, effort_of, max_spans

Simulator: TypeAlias = Callable[[Job, int, Progress], Metrics]
"""Simulates a job for a number of iterations."""

_WORTH_EXTRAPOLATING = EFFORT_PER_SECOND
_WORTH_SETTLING = 4 * EFFORT_PER_SECOND
_FIRST_TRIAL, _SETTLING_TRIAL = 4, 16
_STEADY_TOLERANCE, _DRIFT_TOLERANCE = 0.02, 0.08
"""The relative tolerance of a steady pace, for workers in step and for workers that drift."""
_IN_STEP = 0.01
"""The share of a trial by which a worker may end early, or its lead may grow."""
_TIMES = ("worker_seconds", "compute_seconds", "lock_wait_seconds", "phase_seconds")


def _programs(job: Job, iterations: int) -> list[Program[Any]]:
    programs = job.programs(range(job.processes), iterations)
    if job.mode.has_data:
        job.strategy.end_loading()
    return programs


def replications_of(job: Job) -> Iterator[Job]:
    """Yield the job, and then the same job with the seed of each further replication."""
    yield job
    for number in range(1, job.scenario.replications):
        seed = derived_seed(job.scenario.seed, "replication", number)
        yield resolve(job.scenario.model_copy(update={"seed": seed}))


def simulated_tally(job: Job, iterations: int, progress: Progress) -> Metrics:
    simulation = Simulation(job.machine, plain=job.scenario.simulation.solver == "plain")
    return simulation.run(_programs(job, iterations), iterations, progress)


def shortest_trial(job: Job) -> int:
    """Return the fewest iterations from which a longer run is extrapolated."""
    return 2 if job.strategy.meets_every_iteration else _FIRST_TRIAL


def simulated_metrics(
    job: Job, progress: Progress, simulator: Simulator = simulated_tally
) -> tuple[RunMetrics, int]:
    """Return a job's metrics, and the number of iterations that were simulated for them."""

    def simulate(iterations: int, by: Simulator = simulator) -> RunMetrics:
        return from_tally(job, by(job, iterations, check_duration(job, iterations, progress)))

    if (
        job.scenario.simulation.extrapolate
        and job.is_periodic
        and job.strategy.effort() * job.iterations > _WORTH_EXTRAPOLATING
    ):
        trial = max(shortest_trial(job), int(_WORTH_EXTRAPOLATING / 4 / job.strategy.effort()))
        while 2 * trial <= job.iterations:
            whole = _extrapolated(job, simulate(trial), lambda n: simulate(n, simulated_tally))
            if whole:
                return whole, trial
            trial *= 4
    return simulate(job.iterations), job.iterations


def extrapolation_note(job: Job, simulated: int) -> str | None:
    if simulated == job.iterations:
        return None
    return (
        f"Extrapolated from {simulated:,} steady iterations to {job.iterations:,}. "
        "Set simulation.extrapolate: false to simulate them all."
    )


def _extrapolated(
    job: Job, trial: RunMetrics, simulate: Callable[[int], RunMetrics]
) -> RunMetrics | None:
    """Return the metrics of the whole run, or None if the trial does not show how it continues.

    A trial has a start and an end unlike the rest. The pace is steady when the two halves of
    what lies between them agree. If the workers also end together, every metric grows in
    proportion. If not, a second trial of half the length tells what grows from what happens once.
    """
    simulated = len(trial.iteration_seconds)
    inner = trial.iteration_seconds[max(1, simulated // 8) : simulated - max(1, simulated // 8)]
    if job.strategy.meets_every_iteration and len(inner) < 2:
        inner = trial.iteration_seconds[[-1, -1]]
    early, late = (half.mean() for half in np.array_split(inner, 2))
    pace, tolerance = float(inner.mean()), _STEADY_TOLERANCE
    if _drifts(job, trial):
        if 4 * simulated * job.strategy.effort() > _WORTH_SETTLING:
            tolerance = _DRIFT_TOLERANCE
        elif simulated < _SETTLING_TRIAL or inner.std() > _STEADY_TOLERANCE * pace:
            return None
    if not math.isclose(early, late, rel_tol=tolerance):
        return None
    more = job.strategy.evaluations(job.iterations) / job.strategy.evaluations(simulated)
    if _lead_seconds(job, trial).max() <= _IN_STEP * trial.seconds:
        return trial.extrapolated(job.iterations, pace, more)
    half = simulate(simulated // 2)
    gained, added_seconds = (
        _lead_seconds(job, trial) - _lead_seconds(job, half),
        trial.seconds - half.seconds,
    )
    added_pace = added_seconds / (simulated - simulated // 2)
    if not math.isclose(added_pace, pace, rel_tol=tolerance):
        return None
    # A worker that pulls ahead may be held up later, by a wait that has not yet reached it.
    if job.strategy.greatest_lead is None and np.abs(gained).max() > _IN_STEP * added_seconds:
        return None
    # The last iterations are quicker once some workers have ended, and only this pace has those.
    whole = _continued(job, half, trial, trial.extrapolated(job.iterations, added_pace, more))
    return _with_leads_bounded(job, whole, added_pace)


def _drifts(job: Job, trial: RunMetrics) -> bool:
    """Return whether workers go at their own pace, and the slowest waits for servers or links.

    They then start by queueing together and drift apart only slowly, so a short or irregular
    trial is lengthened. Their pace may never be exact, so that ends when it would take long.
    """
    waits = trial.compute_seconds.max() < (1 - 2 * _STEADY_TOLERANCE) * trial.seconds
    return bool(job.strategy.has_servers and job.strategy.greatest_lead and waits)


def _lead_seconds(job: Job, metrics: RunMetrics) -> Floats:
    """Return how long before the end of the run each worker finishes."""
    return metrics.seconds - metrics.worker_seconds[: job.workers]


def _continued(job: Job, half: RunMetrics, trial: RunMetrics, whole: RunMetrics) -> RunMetrics:
    """Return `whole` with each worker's times on the straight line through the two trials."""
    first, second = len(half.iteration_seconds), len(trial.iteration_seconds)
    onward = (job.iterations - second) / (second - first)

    def line(short: Floats, long: Floats) -> Floats:
        return np.asarray(long + onward * np.maximum(long - short, 0))

    times: dict[str, Any] = {
        name: line(getattr(half, name), getattr(trial, name)) for name in _TIMES
    }
    ends = np.minimum(times["worker_seconds"], whole.seconds)
    ends[job.workers :] = whole.worker_seconds[job.workers :]
    working = times["compute_seconds"] + times["lock_wait_seconds"]
    times["worker_seconds"] = np.maximum(ends, np.minimum(working, whole.seconds))
    earlier = np.zeros_like(trial.locks)
    _, here, there = np.intersect1d(trial.lock_rows, half.lock_rows, return_indices=True)
    earlier[here] = half.locks[there]
    return replace(whole, locks=line(earlier, trial.locks), **times)


def _with_leads_bounded(job: Job, whole: RunMetrics, steady_seconds: float) -> RunMetrics:
    """Under bounded staleness s, a last iteration waits until the slowest has s + 1 left."""
    lead, workers = job.strategy.greatest_lead, job.workers
    if lead is None or lead + 1 >= job.iterations:
        return whole
    ends = whole.worker_seconds.copy()
    may_start = ends[:workers].max() - (lead + 1) * steady_seconds
    ends[:workers] = np.maximum(ends[:workers], may_start + ends[:workers] / job.iterations)
    return replace(whole, worker_seconds=ends)


class TracingSimulator:
    """Simulates with tracing, and keeps the last run if there are several trials."""

    last_run: TracedRun

    def simulate(self, job: Job, iterations: int, progress: Progress) -> Metrics:
        simulation = Simulation(job.machine, plain=job.scenario.simulation.solver == "plain")
        of_programs, of_schedules = max_spans(effort_of(job))
        simulation.keep_log(of_schedules)
        recorder = Recorder(of_programs, measured=False, open_play=simulation.open_play)
        programs = _programs(job, iterations)
        traced = [recorder.program(worker, program) for worker, program in enumerate(programs)]
        tally = simulation.run(traced, iterations, progress)
        played = simulation.log(first_track=len(recorder.tracks))
        log = build_log([recorder], played, job.machine.is_rendezvous)
        self.last_run = TracedRun(job, tally, [recorder], log, played.served if played else None)
        return tally
