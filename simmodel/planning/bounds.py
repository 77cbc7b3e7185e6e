"""What a job takes at the least, and what it takes this machine to simulate it."""

from __future__ import annotations

import numpy as np

from ..cost.bounds.models import least_training_seconds
from ..cost.bounds.programs import least_phase_seconds
from ..engine.duration import EFFORT_A_SECOND, expected_seconds
from ..job.base import Job
from ..job.building import job_of
from ..job.training import TrainingJob
from ..program.operations import PhaseName
from ..spec.seeds import derived_seed
from ..spec.steps import StepsSpec

_ROUNDING = 1e-6
_TRIAL_ITERATIONS, _TRIAL_ERROR = 4, 0.05
"""An extrapolated simulation plays at least so many, and may be so far below a whole one."""
_SETTING_UP_SECONDS = 0.02


def _extrapolates(job: Job) -> bool:
    is_long = job.effort() * job.iterations > EFFORT_A_SECOND
    may = job.scenario.simulation.extrapolate and job.is_periodic()
    return may and is_long and job.iterations >= 2 * _TRIAL_ITERATIONS


def _least(job: Job) -> float:
    machine, spec, workers = job.machine, job.scenario.workload, len(job.site.ring)
    if isinstance(job, TrainingJob):
        return least_training_seconds(job.letter, job.setting, machine, job.iterations)
    jitter = max(step.jitter for step in spec.all_steps()) if isinstance(spec, StepsSpec) else 0.0
    likely = sorted({0, workers - 1, int(machine.slowdown[:workers].argmax())})
    walked = [
        least_phase_seconds(machine, worker, program, jitter)
        for worker, program in zip(likely, job.programs(likely, 1), strict=True)
    ]
    # All workers enter a phase together, so each phase may take its own slowest.
    times: dict[PhaseName, int] = {"load": 1, "train": job.iterations}
    times["evaluate"] = job.evaluations(job.iterations)
    return sum(n * max(each.get(phase, 0.0) for each in walked) for phase, n in times.items())


def least_seconds(job: Job) -> float:
    """Never above the `total_seconds` that `simulate` gives. Failures only add to those."""
    scenario, bounds = job.scenario, [_least(job)]
    for number in range(1, scenario.replications):
        seed = derived_seed(scenario.seed, "replication", number)
        bounds.append(_least(job_of(scenario.model_copy(update={"seed": seed}))))
    return float(np.mean(bounds)) * (1 - (_TRIAL_ERROR if _extrapolates(job) else _ROUNDING))


def simulating_seconds(job: Job) -> float:
    """By a count of its messages and not by a clock, so that a plan is the same every time."""
    played = job.iterations
    if _extrapolates(job):
        played = max(_TRIAL_ITERATIONS, int(EFFORT_A_SECOND / 4 / job.effort()))
    return expected_seconds(job, played) + _SETTING_UP_SECONDS * job.scenario.replications
