"""Chooses how to predict a simulation's what-ifs, so that they take little time beside it."""

from __future__ import annotations

from ..job.base import Job
from ..job.figures import Figures
from ..job.what_ifs import estimated_limit, limit_of
from ..program.executor import Progress
from ..spec.limits import Limit
from .driver import Simulation
from .duration import EFFORT_A_SECOND

_ALWAYS_AFFORDABLE = EFFORT_A_SECOND / 10
_SHARE_OF_THE_SIMULATION = 0.25
"""One what-if may take this much of the effort of the simulation that it explains."""
_AGREES = 0.02


def simulated_limit(
    job: Job, figures: Figures, played: int, progress: Progress, with_data: bool = False
) -> Limit | None:
    """`figures` come from `played` iterations of this job, or of its twin `with_data`.

    A short job is simulated again. For a long one, its closed form stands in if that agrees with
    the simulation. Otherwise a few iterations do, if they come closer to it.
    """

    def by_simulating(iterations: int, seconds: float) -> Limit | None:
        return limit_of(
            job, figures, lambda other: _seconds(other, iterations, progress), seconds, "simulated"
        )

    if not figures.seconds:
        return None
    effort, pace = job.effort(), figures.seconds / len(figures.iteration_seconds)
    if effort * job.iterations <= _ALWAYS_AFFORDABLE:
        seconds = _seconds(job, job.iterations, progress) if with_data else figures.seconds
        return by_simulating(job.iterations, seconds)
    formula = job.closed_form().seconds
    few = int(max(_ALWAYS_AFFORDABLE / effort, _SHARE_OF_THE_SIMULATION * played))
    if few and abs(formula - pace) > _AGREES * pace:
        few = min(few, max(1, int(EFFORT_A_SECOND / effort)))
        seconds = _seconds(job, few, progress)
        if abs(seconds / few - pace) < abs(formula - pace):
            return by_simulating(few, seconds)
    return estimated_limit(job, figures, formula)


def _seconds(job: Job, iterations: int, progress: Progress) -> float:
    programs = job.programs(range(job.workers), iterations)
    simulation = Simulation(job.machine)
    return simulation.run(programs, iterations, lambda *_: progress("trying what-ifs", 1.0)).seconds
