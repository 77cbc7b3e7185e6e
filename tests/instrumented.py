"""Run programs with instruments that record when each iteration ends and each row is updated."""

import time

from scenes import Script
from simmodel.executors.threads import ThreadsExecutor

from simmodel.engine.driver import Simulation
from simmodel.job import resolve
from simmodel.program.executor import silent
from simmodel.program.operations import Clock, Mark
from simmodel.protocols import Mode
from simmodel.spec.loading import load_scenario


def marks(scenario):
    """Workers × iterations: when each ended each, in virtual time."""
    job = resolve(load_scenario(scenario).scenario)
    seen = [[] for _ in range(job.processes)]

    def watched(worker, program):
        value = None
        while True:
            try:
                operation = program.send(value)
            except StopIteration:
                return
            value = yield operation
            if isinstance(operation, Mark):
                seen[worker].append((yield Clock()))

    programs = job.programs(range(job.processes), job.iterations)
    Simulation(job.machine).run([watched(*each) for each in enumerate(programs)])
    return seen


def row_holds(scenario):
    """(position, start, end) of every real update of a row, in a run on threads."""
    job, holds = resolve(load_scenario(scenario).scenario, Mode.REAL), []
    numerics = job.strategy.setup.numerics
    make = numerics.shard

    def shard(worker):
        own = make(worker)
        update, positions = own.update, numerics.sizes.visits(worker, 0).positions

        def watched(piece, first, rows, slots, totals):
            began, before = time.perf_counter(), rows[slots].copy()
            time.sleep(0.001 * (len(slots) > 1))
            update(piece, first, rows, slots, totals)
            span = began, time.perf_counter()
            for position, old, new in zip(positions[first:], before, rows[slots], strict=False):
                holds.append((int(position), *span, old, new))

        own.update = watched
        return own

    numerics.shard = shard
    programs = job.programs(range(job.processes), job.iterations)
    ThreadsExecutor().execute([Script(programs.__getitem__, job.processes)], silent)
    return holds
