"""Before and after a real run: the checks, the task, and the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..cluster.placement import shares_one_machine
from ..job.base import Job
from ..job.building import JobTask
from ..job.steps import own_servers
from ..program.checkpoints import resumed_tally
from ..program.executor import Executor
from ..program.metrics import Tally
from ..program.ranks import seats
from ..results.metrics import from_tally
from ..results.record import provenance, result_of, with_training
from ..spec.errors import InputError
from ..spec.host import launch, local_cores
from ..spec.results import Result
from ..spec.scenario import Scenario
from .memory_check import cores_a_rank, require_room_here, require_room_on, seating_notes

_MAX_LOCAL_WORKERS = 256


def with_launchers_workers(scenario: Scenario) -> Scenario:
    """Under a launcher, a scenario that states no count of workers takes the launcher's. On
    `local`, all threads are the cores that the launcher gave a rank."""
    if (place := launch()) is None:
        return scenario
    given, taken = scenario.strategy, {}
    if given.workers is None:
        taken["workers"] = max(1, place.size - own_servers(scenario))
    if given.threads == "all" and scenario.cluster.single_machine:
        taken["threads"] = cores_a_rank(seats())
    return scenario.model_copy(update={"strategy": given.model_copy(update=taken)})


def task_of(name: str, job: Job, executor: Executor) -> JobTask:
    """`job` has sizes only. Bad data, and a job too large to run here, are refused now."""
    key = ("strategy", "workers")
    job.check_runnable()
    if (place := launch()) is None:
        if job.workers > _MAX_LOCAL_WORKERS:
            problem = f"one machine runs {_MAX_LOCAL_WORKERS} workers at most; found {job.workers}"
            raise InputError(problem, key=key)
        require_room_here(job, executor.shared_loop)
    elif job.workers > place.size:
        problem = f"the job has {job.workers} workers, and the launcher started {place.size} ranks"
        raise InputError(problem, key=key)
    else:
        require_room_on(job, seats())
    return JobTask(
        name,
        job.scenario,
        job.workers,
        job.iterations,
        executor.native_collectives,
        getattr(job, "program", None),
    )


def measured_result(task: JobTask, tallies: Sequence[Tally], executor: Executor) -> Result:
    """The model and its quality are those of the last run."""
    if task.checkpoints:
        tallies = [resumed_tally(task.checkpoints.start.account, tally) for tally in tallies]
    job, last = task.job(real=True), tallies[-1]
    runs = [from_tally(job, tally) for tally in tallies]
    origin = provenance(None, executor.name, last.hosts)
    notes = _notes(job, executor)
    result = result_of(job, task.name, "measured", runs, notes, origin)
    return with_training(result, job, last)


def _notes(job: Job, executor: Executor) -> Iterator[str]:
    yield from job.notes()
    cluster = job.scenario.cluster
    if job.checkpoints and (start := job.checkpoints.start.iteration):
        yield (
            f"It was resumed after iteration {start}. Times and bytes include the earlier "
            "iterations; loading, peak memory and the counts of locks are those of this start."
        )
    elif job.scenario.checkpoint and not job.checkpoints:
        yield "No checkpoint was kept: that takes --out, and a workload that trains a model."
    if launch():
        yield from seating_notes(job, seats())
    else:
        if own := getattr(executor, "notes", None):
            yield from own
        elif not shares_one_machine(cluster, job.site.fabric.nodes):
            yield "All workers ran on this machine; the cluster gave only their number and prices."
        if job.workers * job.threads > local_cores():
            yield f"{job.workers * job.threads} threads shared {local_cores()} cores."
    if cluster.stragglers or cluster.jitter:
        yield "The cluster's stragglers and jitter have no effect on a real run."
    if executor.shared_loop and job.workers > 1:
        yield "Threads share one process, so each worker is given an equal share of its memory."
