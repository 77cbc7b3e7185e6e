"""Simulates a job whole, or, if that is long, enough iterations to know the steady pace."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..job.base import Job
from ..job.figures import Figures, from_tally
from ..program.executor import Progress
from ..program.tally import Tally
from ..spec.arrays import Floats
from .driver import Simulation
from .duration import EFFORT_A_SECOND, announcing

Simulator: TypeAlias = Callable[[Job, int, Progress], Tally]
"""Is given the number of iterations."""

_WORTH_EXTRAPOLATING = EFFORT_A_SECOND
_WORTH_SETTLING = 4 * EFFORT_A_SECOND
_FIRST_TRIAL, _SETTLING_TRIAL = 4, 16
_STEADY = 0.02
_IN_STEP = 0.01
"""The share of a trial by which a worker may end early, or its lead may grow."""
_TIMES = ("worker_seconds", "compute_seconds", "lock_wait_seconds", "phase_seconds")


def simulated_tally(job: Job, iterations: int, progress: Progress) -> Tally:
    simulation = Simulation(job.machine, plain=job.scenario.simulation.solver == "plain")
    return simulation.run(job.programs(range(job.workers), iterations), iterations, progress)


def simulated_figures(
    job: Job, progress: Progress, simulator: Simulator = simulated_tally
) -> tuple[Figures, int]:
    """The figures, and how many iterations were played for them."""

    def simulate(iterations: int, by: Simulator = simulator) -> Figures:
        return from_tally(job, by(job, iterations, announcing(job, iterations, progress)))

    if (
        job.scenario.simulation.extrapolate
        and job.is_periodic()
        and job.effort() * job.iterations > _WORTH_EXTRAPOLATING
    ):
        trial = max(_FIRST_TRIAL, int(_WORTH_EXTRAPOLATING / 4 / job.effort()))
        while 2 * trial <= job.iterations:
            whole = _extrapolated(job, simulate(trial), lambda n: simulate(n, simulated_tally))
            if whole:
                return whole, trial
            trial *= 4
    return simulate(job.iterations), job.iterations


def shortcut_note(job: Job, played: int) -> str | None:
    if played == job.iterations:
        return None
    return (
        f"Extrapolated from {played} steady iterations to {job.iterations}. "
        "simulation.extrapolate: false simulates them all."
    )


def _extrapolated(job: Job, trial: Figures, simulate: Callable[[int], Figures]) -> Figures | None:
    """The whole run, or None if the trial does not show how it goes on.

    A trial has a start and an end unlike the rest. The pace is steady when the two halves of
    what lies between them agree. If the workers also end together, every figure grows in
    proportion. If not, a second trial of half the length tells what grows from what happens once.
    """
    played = len(trial.iteration_seconds)
    inner = trial.iteration_seconds[max(1, played // 8) : played - max(1, played // 8)]
    early, late = (half.mean() for half in np.array_split(inner, 2))
    if not math.isclose(early, late, rel_tol=_STEADY) or _may_settle_later(job, trial, inner):
        return None
    more = job.evaluations(job.iterations) / job.evaluations(played)
    whole = trial.stretched(job.iterations, float(inner.mean()), more)
    if _leads(job, trial).max() <= _IN_STEP * trial.seconds:
        return whole
    half = simulate(played // 2)
    gained, added_seconds = _leads(job, trial) - _leads(job, half), trial.seconds - half.seconds
    if not math.isclose(added_seconds, (played - played // 2) * inner.mean(), rel_tol=_STEADY):
        return None
    # A worker that pulls ahead may be held up later, by a wait that has not yet reached it.
    if job.greatest_lead() is None and np.abs(gained).max() > _IN_STEP * added_seconds:
        return None
    return _with_leads_bounded(job, _continued(job, half, trial, whole), float(inner.mean()))


def _may_settle_later(job: Job, trial: Figures, inner: Floats) -> bool:
    """Workers that start together queue at the servers, until they have drifted apart.

    A short or irregular trial cannot rule that out, so a longer one is tried if it is affordable.
    """
    played = len(trial.iteration_seconds)
    waits = trial.compute_seconds.max() < (1 - 2 * _STEADY) * trial.seconds
    doubtful = played < _SETTLING_TRIAL or inner.std() > _STEADY * inner.mean()
    affordable = 4 * played * job.effort() <= _WORTH_SETTLING
    return bool(job.has_servers and job.greatest_lead() and waits and doubtful and affordable)


def _leads(job: Job, figures: Figures) -> Floats:
    """How long before the end of the run each worker ends."""
    return figures.seconds - figures.worker_seconds[: len(job.site.ring)]


def _continued(job: Job, half: Figures, trial: Figures, whole: Figures) -> Figures:
    """`whole`, with each worker's times on the straight line through the two trials."""
    first, second = len(half.iteration_seconds), len(trial.iteration_seconds)
    onward = (job.iterations - second) / (second - first)

    def line(short: Floats, long: Floats) -> Floats:
        return np.asarray(long + onward * np.maximum(long - short, 0))

    times = {name: line(getattr(half, name), getattr(trial, name)) for name in _TIMES}
    # A steady pace is better known than the difference of two ends, so it sets the length.
    ends = times["worker_seconds"]
    ends *= (whole.seconds - trial.seconds + trial.worker_seconds.max()) / ends.max()
    ends[len(job.site.ring) :] = whole.worker_seconds[len(job.site.ring) :]
    working = times["compute_seconds"] + times["lock_wait_seconds"]
    times["worker_seconds"] = np.maximum(ends, np.minimum(working, whole.seconds))
    earlier = np.zeros_like(trial.locks)
    _, here, there = np.intersect1d(trial.lock_rows, half.lock_rows, return_indices=True)
    earlier[here] = half.locks[there]
    return replace(whole, locks=line(earlier, trial.locks), **times)


def _with_leads_bounded(job: Job, whole: Figures, steady_seconds: float) -> Figures:
    """Under bounded staleness s, a last iteration waits until the slowest has s + 1 left."""
    lead, workers = job.greatest_lead(), len(job.site.ring)
    if lead is None or lead + 1 >= job.iterations:
        return whole
    ends = whole.worker_seconds.copy()
    may_start = ends[:workers].max() - (lead + 1) * steady_seconds
    ends[:workers] = np.maximum(ends[:workers], may_start + ends[:workers] / job.iterations)
    return replace(whole, worker_seconds=ends)
