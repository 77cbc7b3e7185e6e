"""One rank's part in a list of tasks. As a program, it is what the `mpi` executor launches."""

from __future__ import annotations

import os
import pickle
import platform
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from simmodel.data.scratch import using_disk
from simmodel.program.executor import Progress, Task, share_of, silent
from simmodel.program.metrics import Tally
from simmodel.program.ranks import warming_turns
from simmodel.spec.errors import SimmodelError
from simmodel.spec.host import own_seat, usable_cores

from . import launcher
from .launcher import FAILURE_PREFIX, PROGRESS_MARK, TALLIES_FILE, TASKS_FILE
from .loop import WorkerError
from .mpi_transport import MpiTransport
from .process import host, libraries_frozen
from .world import exchange, join, meet, status_of, unname_shared_memory

_FORWARDING_SECONDS = 0.1
"""For the launcher to pass a message on, before the job is torn down."""


def _warm_up(tasks: Sequence[Task], world: MPI.Intracomm) -> None:
    seats = exchange(own_seat())
    unname_shared_memory()
    for turn in warming_turns(seats):
        for task in tasks if world.rank in turn else ():
            task.warm_up()
        meet(world)


@contextmanager
def _own_cores(team: MPI.Intracomm) -> Iterator[bool]:
    """Ranks that the launcher has not bound share the cores out, so that two kernels never meet
    on one. Gives whether the host has more ranks than cores."""
    usable, hosts = usable_cores(), team.allgather(platform.node())
    here = [rank for rank, name in enumerate(hosts) if name == platform.node()]
    allowed = [cores for rank, cores in enumerate(team.allgather(usable)) if rank in here]
    crowded = len(here) > len(set().union(*allowed))
    binds = not crowded and allowed == [usable] * len(here) and hasattr(os, "sched_setaffinity")
    if binds:
        shares = np.array_split(sorted(usable), len(here))
        os.sched_setaffinity(0, shares[here.index(team.rank)].tolist())
    try:
        yield crowded
    finally:
        if binds:
            os.sched_setaffinity(0, usable)


def _run(task: Task, team: MPI.Intracomm, progress: Progress) -> Tally:
    def start_together() -> None:
        meet(team)
        unname_shared_memory()
        team.Barrier()

    with _own_cores(team) as crowded:
        transport = MpiTransport(team, crowded)
        tally = host(task, [team.rank], transport, start_together, progress)
    meet(team)
    transport.close()
    team.Free()
    return tally


def _run_all(tasks: Sequence[Task], progress: Progress) -> list[Tally]:
    """Ranks beyond a task's workers sit it out. The first rank gets the whole tallies."""
    world = MPI.COMM_WORLD
    shares: list[Tally | None] = []
    for number, task in enumerate(tasks):
        takes_part = world.rank < task.workers
        team = MPI.Intracomm(world.Split(0 if takes_part else MPI.UNDEFINED, world.rank))
        told = share_of(progress, number, len(tasks)) if world.rank == 0 else silent
        shares.append(_run(task, team, told) if takes_part else None)
        meet(world)
    tallies = [Tally({}) for _ in tasks]
    for of_rank in pkl5.Intracomm(world).gather(shares) or ():
        for tally, share in zip(tallies, of_rank, strict=True):
            if share is not None:
                tally.absorb(share)
    return tallies


def take_part(
    tasks: Sequence[Task], progress: Progress, report: Callable[[str], None]
) -> list[Tally]:
    """A failure here is reported and ends the job, since the others would wait for ever."""
    world = MPI.COMM_WORLD
    try:
        with launcher.heeding_signals():
            _warm_up(tasks, world)
            with libraries_frozen():
                return _run_all(tasks, progress)
    except Exception as error:
        known = isinstance(error, SimmodelError)
        report(str(error if known else WorkerError(world.rank, error)))
        time.sleep(_FORWARDING_SECONDS)
        world.Abort(1)
    except BaseException as stop:
        world.Abort(status_of(stop))


def everyone(tasks: Sequence[Task], tallies: list[Tally]) -> list[Tally]:
    """The first rank's, on every rank; less a trained model, which one host may barely hold."""
    shown = [
        replace(tally, workers={n: replace(w, returned=None) for n, w in tally.workers.items()})
        if getattr(task, "for_first_rank", False)
        else tally
        for task, tally in zip(tasks, tallies, strict=True)
    ]
    shown = pkl5.Intracomm(MPI.COMM_WORLD).bcast(shown)
    return shown if MPI.COMM_WORLD.rank else tallies


def main(folder: Path) -> None:
    def report(message: str) -> None:
        try:
            (folder / f"{FAILURE_PREFIX}{os.getpid()}").write_text(message, "utf-8", "replace")
        except OSError:
            print(message, flush=True)

    def progress(activity: str, done: float) -> None:
        with suppress(BrokenPipeError):
            print(PROGRESS_MARK, done, *activity.splitlines(), flush=True)

    launcher.follow(folder)
    tasks: list[Task] = pickle.loads((folder / TASKS_FILE).read_bytes())
    try:
        join(max(task.workers for task in tasks))
        tallies = take_part(tasks, progress, report)
        if MPI.COMM_WORLD.rank == 0:
            with using_disk("what the ranks found"), (folder / TALLIES_FILE).open("wb") as stream:
                pickle.dump(tallies, stream, pickle.HIGHEST_PROTOCOL)
    except SimmodelError as error:
        report(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
