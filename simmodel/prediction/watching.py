"""Simulates a job with a watch on its programs, and a log of the kernel's schedules."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..cost.machine import Machine
from ..engine.driver import Simulation
from ..job import Job
from ..program.executor import Progress
from ..program.metrics import Tally
from ..results.traces import Watched
from ..spec.arrays import Array, Ints
from ..tracing.recorder import Recorder, build_log

# Spans for each unit of an iteration's effort, and the least and most that are kept.
_OF_PROGRAMS = (0.25, 100_000, 1_000_000)
_OF_SCHEDULES = (8.0, 300_000, 3_000_000)


def most_spans(effort: float) -> list[int]:
    """Of the programs and of the schedules: those of a whole iteration, if that can be."""
    bounds = _OF_PROGRAMS, _OF_SCHEDULES
    return [int(min(max(per_effort * effort, least), most)) for per_effort, least, most in bounds]


def _holds(machine: Machine, sources: Ints, destinations: Ints) -> Array:
    together = machine.node_of[sources] == machine.node_of[destinations]
    return ~np.where(together, machine.within_node.stream, machine.between_nodes.stream)


class Watcher:
    """Of several trials, it keeps the last."""

    seen: Watched

    def tally(self, job: Job, iterations: int, progress: Progress) -> Tally:
        simulation = Simulation(job.machine, plain=job.scenario.simulation.solver == "plain")
        of_programs, of_schedules = most_spans(job.strategy.effort())
        simulation.keep_log(of_schedules)
        watch = Recorder(of_programs, measured=False, open_play=simulation.opened)
        programs = job.programs(range(job.processes), iterations)
        watched = [watch.program(worker, program) for worker, program in enumerate(programs)]
        tally = simulation.run(watched, iterations, progress)
        self.seen = Watched(
            job, tally, [watch], build_log([watch], simulation.log(), partial(_holds, job.machine))
        )
        return tally
