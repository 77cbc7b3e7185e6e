"""A traced simulation also records the programs' operations and the compiled schedules."""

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
from .limits import max_spans


def _holds(machine: Machine, sources: Ints, destinations: Ints) -> Array:
    together = machine.node_of[sources] == machine.node_of[destinations]
    return ~np.where(together, machine.within_node.stream, machine.between_nodes.stream)


class Watcher:
    """Simulates with tracing, and keeps the last run if there are several trials."""

    seen: Watched

    def tally(self, job: Job, iterations: int, progress: Progress) -> Tally:
        simulation = Simulation(job.machine, plain=job.scenario.simulation.solver == "plain")
        of_programs, of_schedules = max_spans(job.strategy.effort())
        simulation.keep_log(of_schedules)
        recorder = Recorder(of_programs, measured=False, open_play=simulation.opened)
        programs = job.programs(range(job.processes), iterations)
        traced = [recorder.program(worker, program) for worker, program in enumerate(programs)]
        tally = simulation.run(traced, iterations, progress)
        log = build_log([recorder], simulation.log(), partial(_holds, job.machine))
        self.seen = Watched(job, tally, [recorder], log)
        return tally
