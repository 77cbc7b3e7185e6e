"""One point of a study: whether it is valid and fits, its bounds, and its simulated row.

What a job takes at the least, and what it takes this machine to simulate it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..api.predict import simulate_loaded
from ..job import Job, resolve
from ..prediction.limits import EFFORT_A_SECOND, expected_seconds
from ..results.notes import memory_shortfall
from ..results.record import bill_of
from ..spec.errors import InputError, SimmodelError, TooLargeError
from ..spec.loading import LoadedScenario
from ..spec.results import Result
from ..spec.seeds import derived_seed
from ..spec.studies import Study
from ..spec.study_results import Row
from .journal import Entry, Needed, fingerprint
from .targets import iterations_needed, learning_key, learns, with_iterations

_ROUNDING = 1e-6
_TRIAL_ITERATIONS, _TRIAL_ERROR = 4, 0.05
"""An extrapolated simulation plays at least so many, and may be so far below a whole one."""
_SETTING_UP_SECONDS = 0.02


def _extrapolates(job: Job) -> bool:
    is_long = job.strategy.effort() * job.iterations > EFFORT_A_SECOND
    may = job.scenario.simulation.extrapolate and job.is_periodic
    return may and is_long and job.iterations >= 2 * _TRIAL_ITERATIONS


def least_seconds(job: Job) -> float:
    """Never above the `total_seconds` that `simulate` gives. Failures only add to those."""
    scenario, bounds = job.scenario, [job.lower_bound()]
    for number in range(1, scenario.replications):
        seed = derived_seed(scenario.seed, "replication", number)
        bounds.append(resolve(scenario.model_copy(update={"seed": seed})).lower_bound())
    return float(np.mean(bounds)) * (1 - (_TRIAL_ERROR if _extrapolates(job) else _ROUNDING))


def simulating_seconds(job: Job) -> float:
    """By a count of its messages and not by a clock, so that a plan is the same every time."""
    played = job.iterations
    if _extrapolates(job):
        played = max(_TRIAL_ITERATIONS, int(EFFORT_A_SECOND / 4 / job.strategy.effort()))
    return expected_seconds(job, played) + _SETTING_UP_SECONDS * job.scenario.replications


_TIME_LIMIT = ("simulation", "time_limit")
_LEFT_TO_NUMERICS = "Without --numerics"


@dataclass(frozen=True)
class Point:
    settings: dict[str, Any]
    needed: Needed | None = None
    refusal: Row | None = None
    """Where numerics for its target could not run."""
    patience_seconds: float = np.inf
    """A simulation that turns out to be longer is given up, and the row stays `pruned`."""
    what_ifs: bool = True
    """Whether to find its bottleneck. A plan does so for its answer alone."""


@dataclass(frozen=True)
class Bounded:
    """Its row is `pruned`, with lower bounds, if it is valid and fits."""

    row: Row
    effort_seconds: float = 0.0
    """To simulate it."""
    overflow: float = np.inf
    """The memory that it needs over what it has, where it does not fit."""
    unpriced: str | None = None
    """Why it has no cost, where the cluster's prices are given only in part."""
    is_slow: bool = False
    """Whether its messages are simulated one by one in Python, which may take minutes."""


class _RefusedError(Exception):
    def __init__(self, row: Row, overflow: float = np.inf) -> None:
        self.row, self.overflow = row, overflow


def too_large_here(point: Point) -> Row:
    reason = "This machine ran out of memory in simulating it."
    return Row(settings=point.settings, status="too_large", reason=reason)


def described(job: Job, settings: dict[str, Any]) -> Row:
    """All that is known of it before a simulation."""
    return Row(
        settings=settings,
        status="pruned",
        nodes=len(job.site.used_nodes),
        workers=job.workers,
        strategy=job.strategy.label,
        iterations=job.iterations,
        price_per_hour=bill_of(job).price_per_hour(),
        peak_memory_bytes=round(float(job.strategy.memory().peak_bytes.max())),
    )


def shortfall_of(job: Job) -> str | None:
    return memory_shortfall(job, job.strategy.memory().peak_bytes)


def _overflow(job: Job) -> float:
    peaks, nodes = job.strategy.memory().peak_bytes, job.site.fabric.nodes
    on_nodes = np.bincount(job.site.node_of, peaks, nodes.count) / np.maximum(nodes.memory_bytes, 1)
    ratio = max(on_nodes.max(), peaks.max() / (job.scenario.strategy.memory_limit or np.inf))
    return float(ratio) if ratio > 1 else np.inf


def simulated_within(
    loaded: LoadedScenario, seconds: float, what_ifs: bool = False
) -> Result | None:
    """A job whose pace never steadies takes far longer to simulate than was foreseen."""
    scenario = loaded.scenario
    if seconds >= scenario.simulation.time_limit:
        return simulate_loaded(loaded, what_ifs=what_ifs)
    hurried = {"simulation": scenario.simulation.model_copy(update={"time_limit": seconds})}
    try:
        limited = replace(loaded, scenario=scenario.model_copy(update=hurried))
        return simulate_loaded(limited, what_ifs=what_ifs)
    except InputError as error:
        if error.key != _TIME_LIMIT:
            raise
    return None


def with_result(row: Row, result: Result) -> Row:
    if not result.fits:
        return replace(row, status="too_large", reason=result.notes[0])
    times = [(w.compute_seconds, w.wait_seconds, w.lock_wait_seconds) for w in result.workers]
    compute, wait, lock_wait = np.mean(times, axis=0).tolist()
    return replace(
        row,
        status="ok",
        seconds=result.seconds,
        total_seconds=result.total_seconds,
        cost=result.cost,
        compute_seconds=compute,
        wait_seconds=wait,
        lock_wait_seconds=lock_wait,
        bytes_sent=result.bytes_sent,
        bottleneck=result.bottleneck,
    )


@dataclass(frozen=True)
class Judge:
    """What each process of a study needs. Its methods are the tasks."""

    study: Study
    earlier: Mapping[str, Entry]

    def loaded(self, point: Point) -> LoadedScenario:
        loaded = self.study.load(point.settings)
        return with_iterations(loaded, point.needed.iterations) if point.needed else loaded

    @contextmanager
    def _refusing(self, point: Point) -> Iterator[None]:
        if point.refusal:
            raise _RefusedError(replace(point.refusal, settings=point.settings))
        try:
            yield
        except MemoryError:
            raise _RefusedError(too_large_here(point)) from None
        except SimmodelError as error:
            cause = self.study.locate_error(error) if isinstance(error, InputError) else error
            too_large = isinstance(error, TooLargeError) or getattr(error, "key", ()) == _TIME_LIMIT
            row = Row(settings=point.settings, status="invalid", reason=str(cause))
            raise _RefusedError(replace(row, status="too_large") if too_large else row) from None

    def _fitting(self, point: Point, loaded: LoadedScenario) -> tuple[Job, Row]:
        with loaded.origins.locating():
            job = resolve(loaded.scenario)
            row = described(job, point.settings)
            if reason := shortfall_of(job):
                raise _RefusedError(replace(row, status="too_large", reason=reason), _overflow(job))
        if needed := point.needed:
            away = f"{needed.shortfall:.{2 if needed.shortfall < 0.1 else 0}%}"
            missed = f"After {row.iterations:,} iterations its quality is {away} off the target."
            reached = not needed.shortfall
            row = replace(row, target_reached=reached, reason=None if reached else missed)
        return job, row

    def learning_key(self, point: Point) -> str | None:
        """Points with one key need the same iterations. None where no numerics are to run."""
        try:
            with self._refusing(point):
                loaded = self.loaded(point)
                if not learns(loaded.scenario):
                    return None
                return learning_key(self._fitting(point, loaded)[0])
        except _RefusedError:
            return None

    def learn(self, task: tuple[str, Point]) -> Entry:
        key, point = task
        try:
            with self._refusing(point):
                return Entry(key=key, needed=iterations_needed(self.loaded(point)))
        except _RefusedError as refused:
            return Entry(row=refused.row)

    def bound(self, point: Point) -> Bounded:
        try:
            with self._refusing(point):
                loaded = self.loaded(point)
                job, row = self._fitting(point, loaded)
                with loaded.origins.locating():
                    least, effort = least_seconds(job), simulating_seconds(job)
        except _RefusedError as refused:
            return Bounded(refused.row, overflow=refused.overflow)
        cost = None if row.price_per_hour is None else row.price_per_hour * least / 3600
        row = replace(row, least_seconds=least, least_cost=cost)
        is_slow = job.strategy.depends_on_timing  # so its messages follow no schedule
        return Bounded(row, effort, unpriced=self._unpriced(job, loaded), is_slow=is_slow)

    def _unpriced(self, job: Job, loaded: LoadedScenario) -> str | None:
        if (found := bill_of(job).unpriced()) is None:
            return None
        problem = f"{found.words}, so costs cannot be compared; give one, or 0 for what is free"
        error = InputError(problem, where=loaded.origins.of(found.key), key=found.key)
        return str(self.study.locate_error(error))

    def simulate(self, point: Point) -> Entry:
        try:
            with self._refusing(point):
                loaded = self.loaded(point)
                key = fingerprint(loaded.scenario, point.needed)
                if (entry := self.earlier.get(key)) and entry.row:
                    return replace(entry, row=replace(entry.row, settings=point.settings))
                row = self._fitting(point, loaded)[1]
                result = simulated_within(loaded, point.patience_seconds, point.what_ifs)
                if result is None:
                    return Entry(row=row)
        except _RefusedError as refused:
            return Entry(row=refused.row)
        return Entry(key=key, row=with_result(row, result), notes=notes_of(result, point))


def notes_of(result: Result, point: Point) -> tuple[str, ...]:
    if point.needed is None:
        return tuple(result.notes)
    kept = (note for note in result.notes if not note.startswith(_LEFT_TO_NUMERICS))
    return (*point.needed.notes, *kept)
