"""What all probes share. A probe is a task that times one primitive through the real loop.

Repeated timings of the same things: what is typical of each, and how much they vary.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ..program.collectives import Buffer, Call, collective_steps
from ..program.kernels import BURN
from ..program.metrics import Tally
from ..program.operations import Clock, Compute, Play, Program
from ..program.schedule import Groups, Schedule
from ..spec.units import write_seconds

_EVICTED_BYTES = 2**25

Timings: TypeAlias = dict[Hashable, float]
"""What a probe's program returns: mean seconds, by what was timed."""


@dataclass(frozen=True)
class Probe:
    workers: int
    name: ClassVar[str] = "calibrating"
    iterations: ClassVar[int] = 1

    def warm_up(self) -> None:
        """Most probes run no compiled kernel."""

    def programs(self, workers: Sequence[int]) -> list[Program[Any]]:
        return [self.program(worker) for worker in workers]

    def program(self, worker: int) -> Program[Timings]:
        raise NotImplementedError

    @property
    def members(self) -> Sequence[int]:
        """The workers that take part."""
        return range(self.workers)

    def barrier(self) -> Play:
        group = Groups(np.array([self.members]))
        steps = collective_steps(Call("barrier", 0), group, np.arange(self.workers))
        return Play(Schedule(steps), Buffer(np.zeros(0)))

    def in_step(self, worker: int, call: Compute, repeats: int) -> Program[float]:
        """Mean seconds of a call that all workers make at once, less those of keeping in step.

        Keeping in step is slower after a kernel, so it is timed after the first worker's alone.
        """
        call, inside = replace(call, brief=False), list[float]()

        def first_alone() -> None:
            began = time.perf_counter()
            if worker == 0 and call.run:
                call.run()
            inside.append(time.perf_counter() - began)

        yield self.barrier()
        busy = yield from timed(doing(call, self.barrier()), repeats)
        alone = yield from timed(doing(replace(call, run=first_alone), self.barrier()), 4)
        return busy - (alone - float(np.mean(inside[1:])))


def timed(once: Callable[[], Program[Any]], repeats: int) -> Program[float]:
    """Mean seconds, after one more time to warm the caches."""
    yield from once()
    began: float = yield Clock()
    for _ in range(repeats):
        yield from once()
    ended: float = yield Clock()
    return (ended - began) / repeats


def doing(*operations: Any) -> Callable[[], Program[None]]:
    def program() -> Program[None]:
        for operation in operations:  # noqa: UP028 - a tuple's iterator has no send()
            yield operation

    return program


def evicting() -> Compute:
    """Fills the caches with other data, as a job's own kernel does between its messages."""
    other = np.zeros(_EVICTED_BYTES // 8)[::8]
    return Compute(BURN, 0, run=partial(np.add, other, 1, out=other), brief=True)


def typical(samples: Iterable[float]) -> float:
    """The mean of the middle half: as robust as a median, but it does not jump between modes."""
    ordered = np.sort(list(samples))
    weights = np.diff(np.clip(np.linspace(0, 1, len(ordered) + 1), 0.25, 0.75))
    return float(ordered @ weights / weights.sum())


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def seconds_text(value: float) -> str:
    return write_seconds(rounded(max(value, 0.0)))


class Samples(Mapping[Hashable, float]):
    """Gives the typical seconds of each thing that was timed."""

    def __init__(self, timings: Iterable[tuple[Hashable, float]]) -> None:
        repeats: dict[Hashable, list[float]] = defaultdict(list)
        for key, seconds in timings:
            repeats[key].append(seconds)
        self.repeats = dict(repeats)

    @classmethod
    def of_probes(cls, timed: Iterable[tuple[object, Tally]]) -> Samples:
        returned = (tally.workers[0].returned for task, tally in timed if isinstance(task, Probe))
        return cls(pair for timings in returned for pair in timings.items())

    def __getitem__(self, key: Hashable) -> float:
        return typical(self.repeats[key])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.repeats)

    def __len__(self) -> int:
        return len(self.repeats)

    def uncertainty(self, keys: Iterable[Hashable]) -> str:
        """Half of Student's 95% interval for one more timing of these things, as a share.

        Its spread is the median of theirs, so that one disturbed timing does not decide it.
        """
        from scipy.special import chdtri, stdtrit

        logs = [
            np.log(each) for key in keys if len(each := self.repeats[key]) > 1 and min(each) > 0
        ]
        if not logs:
            return "0%"
        # A sample's variance has its median below its mean, by a factor that χ² gives.
        variances = [
            each.var(ddof=1) * (len(each) - 1) / chdtri(len(each) - 1, 0.5) * (1 + 1 / len(each))
            for each in logs
        ]
        freedom = sum(len(each) - 1 for each in logs)
        return f"{stdtrit(freedom, 0.975) * np.sqrt(np.median(variances)):.1%}"
