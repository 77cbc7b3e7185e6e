"""Chooses how to predict a simulation's what-ifs, so that they take little time beside it."""

from __future__ import annotations

from ..job.base import Job
from ..job.figures import Figures
from ..job.what_ifs import estimated_limit, limit_of
from ..program.executor import Progress
from ..spec.limits import Limit
from .driver import Simulation
from .duration import EFFORT_A_SECOND

_SHORT, _LONGEST = EFFORT_A_SECOND / 10, 3 * EFFORT_A_SECOND
"""The effort of one what-if that nobody notices, and the most that it may have."""
_AGREES = 0.02
_CLEAR_SAVING = 0.35
"""No other resource is then likely to save more than 15%."""


def simulated_limit(
    job: Job, figures: Figures, played: int, progress: Progress, with_data: bool = False
) -> Limit | None:
    """`figures` come from `played` iterations of this job, or of its twin `with_data`.

    A short job is simulated again. For a longer one the closed form stands in, if it agrees with
    the simulation and its answer is clear. Otherwise a quarter of the iterations do, unless the
    closed form comes closer than they.
    """

    def seconds_of(other: Job, iterations: int) -> float:
        if other is job and iterations == played == job.iterations and not with_data:
            return figures.seconds
        programs, simulation = (
            other.programs(range(job.workers), iterations),
            Simulation(other.machine),
        )
        return simulation.run(programs, iterations, lambda *_: progress("what-ifs", 1.0)).seconds

    def simulated(iterations: int, seconds: float) -> Limit | None:
        return limit_of(
            job, figures, lambda other: seconds_of(other, iterations), seconds, "simulated"
        )

    if not figures.seconds:
        return None
    effort, pace = job.effort(), figures.seconds / len(figures.iteration_seconds)
    if effort * job.iterations <= _SHORT:
        return simulated(job.iterations, seconds_of(job, job.iterations))
    formula = job.closed_form().seconds
    estimated, error = estimated_limit(job, figures, formula), abs(formula / pace - 1)
    if effort > _LONGEST or (estimated and error <= _AGREES and estimated.saving >= _CLEAR_SAVING):
        return estimated
    few = max(1, int(_SHORT / effort), min(played // 4, int(EFFORT_A_SECOND / effort)))
    seconds = seconds_of(job, few)
    return (
        simulated(few, seconds)
        if abs(seconds / few / pace - 1) <= max(error, _AGREES)
        else estimated
    )
