"""One process's part in keeping a checkpoint, whatever it has to save.

Carries what a run has measured over a checkpoint, so that a resumed result covers all of it.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..spec.arrays import Array
from ..spec.checkpoints import (
    Account,
    Manifest,
    Part,
    opened_part,
    part_file,
    remove_parts,
    write_manifest,
    write_part,
)
from .metrics import COUNTERS, PhaseTally, Tally, WorkerTally
from .operations import Payload, PhaseName, Program, Tallied, Transfer, ask, receive, send

_CARRIED_PHASES: tuple[PhaseName, ...] = ("evaluate", "checkpoint")
"""Each start loads anew."""


def account_of(tally: Tally) -> Account:
    phases = {name: tally.phases[name] for name in _CARRIED_PHASES}
    phases["evaluate"] += PhaseTally(tally.evaluate_seconds)
    return Account(
        tally.seconds,
        tally.iteration_ends,
        tally.curve,
        {
            number: {name: getattr(worker, name) for name in COUNTERS}
            | {"lock_wait_seconds": tally.lock_wait_seconds.get(number, 0.0)}
            for number, worker in tally.workers.items()
        },
        {
            name: dict(zip(COUNTERS, each.counts.tolist(), strict=True), seconds=each.seconds)
            for name, each in phases.items()
        },
    )


def after(earlier: Account, later: Tally) -> Tally:
    """The tally of a run that took up where the account ends."""
    workers, waits = {}, defaultdict(float, later.lock_wait_seconds)
    for number, worker in later.workers.items():
        before = earlier.workers.get(number, {})
        sums = {name: getattr(worker, name) + before.get(name, 0) for name in COUNTERS}
        workers[number] = replace(worker, seconds=earlier.seconds + worker.seconds, **sums)
        waits[number] += before.get("lock_wait_seconds", 0.0)
    phases = later.phases.copy()
    for name in _CARRIED_PHASES:
        spent = earlier.phases.get(name, {})
        counts = np.array([spent.get(counter, 0.0) for counter in COUNTERS])
        phases[name] += PhaseTally(spent.get("seconds", 0.0), counts)
    points = [p | {"seconds": earlier.seconds + (p["seconds"] or 0.0)} for p in later.curve]
    ends = [earlier.seconds + end for end in later.iteration_ends]
    return replace(
        later,
        workers=workers,
        seconds=earlier.seconds + later.seconds,
        iteration_ends=[*earlier.iteration_ends, *ends],
        curve=[*earlier.curve, *points],
        lock_wait_seconds=waits,
        phases=phases,
    )


def counters_of(tally: Tally) -> Tally:
    """What the first process needs of another's, which does not grow with the iterations."""
    workers = {
        number: WorkerTally(**{name: getattr(worker, name) for name in COUNTERS})
        for number, worker in tally.workers.items()
    }
    return Tally(workers, lock_wait_seconds=tally.lock_wait_seconds, phases=tally.phases)


_WRITTEN, _COMMITTED = 1001, 1002


@dataclass(frozen=True)
class Checkpointing:
    folder: Path
    start: Manifest
    """At iteration 0, unless the run is resumed."""
    stamp: str
    processes: int


class Keeper:
    def __init__(self, checkpointing: Checkpointing, process: int) -> None:
        self._plan, self._process = checkpointing, process
        self.start = checkpointing.start.iteration
        self.due = self._next(self.start, None)
        """The iteration that ends with the next checkpoint. All processes agree on it."""

    def _next(self, iteration: int, pace_seconds: float | None) -> int:
        """An interval in seconds begins with one iteration, which gives the pace."""
        if isinstance(every := self._plan.start.every, int):
            return iteration + every - iteration % every
        return iteration + (int(np.clip(every / pace_seconds, 1, 2**40)) if pace_seconds else 1)

    def saved(self) -> AbstractContextManager[Part]:
        """What this process had at the start."""
        path = part_file(self._plan.folder, self._process, self.start)
        return opened_part(path, self._plan.start.stamp)

    def keep(self, arrays: Iterable[tuple[str, Array]]) -> Program[None]:
        """All processes call this at the end of the iteration that is due."""
        plan = self._plan
        path = part_file(plan.folder, self._process, self.due)
        yield Transfer("write", 0, partial(write_part, path, plan.stamp, arrays))
        self.due = yield from self._report() if self._process else self._commit()
        remove_parts(plan.folder, self._process, keep=path)

    def _report(self) -> Program[int]:
        """Workers that share a tally leave it to the first of them."""
        tally: Tally = yield Tallied()
        payload = Payload()
        if self._process == min(tally.workers):
            payload = Payload.of(np.frombuffer(pickle.dumps(counters_of(tally)), np.uint8))
        return (yield from ask(0, _WRITTEN, _COMMITTED, (), payload)).header[0]

    def _commit(self) -> Program[int]:
        plan, shares = self._plan, []
        for other in range(1, plan.processes):
            if (array := (yield from receive(other, _WRITTEN)).payload.array) is not None:
                shares.append(pickle.loads(array.tobytes()))
        tally: Tally = yield Tallied()
        for share in shares:
            tally.absorb(share)
        account = account_of(after(plan.start.account, tally))
        write_manifest(
            plan.folder, replace(plan.start, iteration=self.due, stamp=plan.stamp, account=account)
        )
        due = self._next(self.due, tally.seconds / (self.due - self.start))
        for other in range(1, plan.processes):
            yield from send(other, _COMMITTED, header=(due,))
        return due
