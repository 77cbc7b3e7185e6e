"""Predicts the runs of a table at trial values of the free keys, in a pool of processes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ..calibration.run_table import MeasuredRun
from ..job import Job, resolve
from ..planning.points import load_kernels, shortfall_of, simulation_seconds
from ..planning.pool import TaskPool
from ..prediction.simulation import replications_of, simulated_metrics
from ..program.executor import Progress, silent
from ..results.fit_uncertainty import job_size
from ..results.notes import prediction_notes
from ..spec.arrays import Floats
from ..spec.errors import InputError
from ..spec.fit_summary import JobSize
from ..spec.loading import ScenarioDraft
from .free_keys import FreeKey, with_values

T = TypeVar("T")
_Task = tuple[MeasuredRun, tuple[float, ...]]


@dataclass(frozen=True)
class RunFacts:
    size: JobSize
    effort_seconds: float
    """The expected time to simulate it."""
    assumptions: list[str]
    """The notes on costs that neither the scenario states nor a calibration measured."""


@dataclass(frozen=True)
class Predictor:
    """The tasks that the pool's processes run, each on one run at one point."""

    draft: ScenarioDraft
    keys: Sequence[FreeKey]

    @contextmanager
    def _job(self, task: _Task) -> Iterator[Job]:
        run, point = task
        with run.locating():
            loaded = run.load(with_values(self.draft, self.keys, point))
            with loaded.origins.locating():
                yield resolve(loaded.scenario)

    def warm_up(self, run: MeasuredRun) -> None:
        """Load the kernels and any data before forking, so that each process need not."""
        load_kernels()
        self.facts((run, (0.0,) * len(self.keys)))

    def estimate(self, task: _Task) -> float:
        """Return the log seconds, or NaN if the scenario refuses the values."""
        try:
            with self._job(task) as job:
                seconds = job.iteration_seconds() * job.iterations
        except InputError:
            return math.nan
        return math.log(seconds) if 0 < seconds < math.inf else math.nan

    def simulate(self, task: _Task) -> float:
        with self._job(task) as job:
            seconds = [simulated_metrics(each, silent)[0].seconds for each in replications_of(job)]
        return math.log(np.mean(seconds))

    def fits(self, task: _Task) -> bool:
        with self._job(task) as job:
            return shortfall_of(job) is None

    def facts(self, task: _Task) -> RunFacts:
        """Unlike `estimate`, this raises the reason why a run cannot be predicted."""
        with self._job(task) as job:
            form = job.estimate()
            if not form.seconds:
                raise InputError("the scenario takes no time at all", where=task[0].place)
            size = job_size(job, form.seconds, float(np.max(form.bytes_sent)))
            assumed = [note for note in prediction_notes(job) if note.startswith("Assumed:")]
            return RunFacts(size, simulation_seconds(job), assumed)


@dataclass
class Predictions:
    """Calls the `Predictor`, and remembers every estimate."""

    pool: TaskPool[Predictor]
    progress: Progress
    activity: str = "estimating the runs"
    _known: dict[_Task, float] = field(default_factory=dict)

    def each(
        self, task: Callable[[Predictor, _Task], T], runs: Sequence[MeasuredRun], point: Floats
    ) -> list[T]:
        return self._map(task, [(run, tuple(point.tolist())) for run in runs])

    def estimates(self, runs: Sequence[MeasuredRun], points: Sequence[Floats]) -> Floats:
        """Return a row of log seconds for each point."""
        tasks = [(run, tuple(point.tolist())) for point in points for run in runs]
        new = [task for task in tasks if task not in self._known]
        self._known.update(zip(new, self._map(Predictor.estimate, new), strict=True))
        return np.reshape([self._known[task] for task in tasks], (len(points), -1))

    def _map(self, task: Callable[[Predictor, _Task], T], items: Sequence[_Task]) -> list[T]:
        found: dict[int, T] = {}
        for number, result in self.pool.map(task, items):
            found[number] = result
            self.progress(self.activity, len(found) / len(items))
        return [found[number] for number in range(len(items))]
