"""Evaluate one point of a study: check that it is valid and fits, bound it, and simulate it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..api.predict import simulate_loaded
from ..api.scenarios import simulate
from ..job import Job, resolve
from ..prediction.limits import EFFORT_PER_SECOND
from ..prediction.simulation import replications_of, shortest_trial
from ..results.failures import predicted_overhead
from ..results.metrics import from_closed_form
from ..results.notes import memory_shortfall, node_bytes
from ..results.record import build_bill
from ..spec.errors import InputError, SimmodelError, TooLargeError
from ..spec.loading import LoadedScenario
from ..spec.results import Result
from ..spec.studies import Goal, Study
from ..spec.study_results import Row
from .journal import Entry, IterationsNeeded, fingerprint
from .layout_words import layout_words
from .risk import DeadlineRisk, deadline_risk, growth_with_failures, time_spread
from .targets import can_train_to_target, convergence_key, iterations_needed, with_iterations

_ROUNDING = 1e-6
_TRIAL_ERROR, _ERROR_WITH_SERVERS, _ERROR_IN_STEP = 0.02, 0.05, 0.002
"""How far an extrapolated simulation may underestimate."""
_SETUP_SECONDS = 0.02
_TIME_LIMIT = ("simulation", "time_limit")
_NO_NUMERICS_NOTE = "Without --numerics"


@functools.cache
def load_kernels() -> None:
    """Load the kernels before forking, so that the processes do not all compile them at once."""
    cluster = {"nodes": [{"count": 2}], "network": {"bandwidth": "1 GB/s"}}
    simulate({"cluster": cluster, "workload": {"kind": "steps", "steps": [{"shift": "1 B"}]}})


def _extrapolates(job: Job) -> bool:
    is_long = job.strategy.rough_effort() * job.iterations > EFFORT_PER_SECOND
    may = job.scenario.simulation.extrapolate and job.is_periodic
    return may and is_long and job.iterations >= 2 * shortest_trial(job)


def least_seconds(job: Job, of_variants: bool = False) -> float:
    """Return a lower bound on the simulated `total_seconds`. Failures can only add to it.

    With `of_variants`, it also holds for the other variants of the job's layout.
    """
    scenario, jobs = job.scenario, list(replications_of(job))
    played = np.mean(
        [each.variants_bound() if of_variants else each.lower_bound() for each in jobs]
    )
    unplayed = [sum(p.seconds for p in each.unplayed_phases(job.iterations)) for each in jobs]
    error = _ERROR_WITH_SERVERS if job.strategy.has_servers else _TRIAL_ERROR
    error = _ERROR_IN_STEP if job.strategy.meets_every_iteration else error
    seconds = played * (1 - error * _extrapolates(job)) + np.mean(unplayed)
    return float(seconds + scenario.cluster.startup) * (1 - _ROUNDING)


def estimated_seconds(job: Job) -> float:
    metrics = from_closed_form(job, job.estimate())
    return metrics.total_seconds + predicted_overhead(job, metrics, drawn=False).seconds


def crowding(job: Job) -> float:
    """Return the factor by which workers that share a node slow the simulation."""
    return 1 + job.strategy.effort_per_neighbour * int(np.bincount(job.site.node_of).max() - 1)


def simulation_seconds(job: Job) -> float:
    """Estimate how long a simulation takes, from message counts, so that plans are repeatable."""
    strategy, played, effort = job.strategy, job.iterations, job.strategy.rough_effort()
    if _extrapolates(job):
        played = max(shortest_trial(job), int(EFFORT_PER_SECOND / 4 / effort))
        if strategy.greatest_lead:  # workers at their own pace mostly need two longer trials
            played = min(job.iterations, 16 * played)
    if job.scenario.simulation.solver == "plain":
        effort = strategy.python_effort()
    whole = strategy.setup_effort() + crowding(job) * effort * played
    return (whole / EFFORT_PER_SECOND + _SETUP_SECONDS) * job.scenario.replications


@dataclass(frozen=True)
class Point:
    """One combination of the varied values, and how to simulate it."""

    settings: dict[str, Any]
    needed: IterationsNeeded | None = None
    rejection: Row | None = None
    """The row to report if training to its target failed."""
    timeout_seconds: float = np.inf
    """A simulation that takes longer is abandoned, and the row stays `pruned`."""
    what_ifs: bool = True
    """Whether to find its bottleneck. A plan does so for its answer alone."""
    option: str = ""
    """In a plan, the name of the option that it belongs to."""
    variants: tuple[dict[str, Any], ...] = ()
    """The settings of all the points that it stands for, until their common bound is not enough."""


@dataclass(eq=False)
class Choice:
    """A point in a plan's search. Until it is simulated, its seconds and cost are lower bounds."""

    point: Point
    row: Row
    effort_seconds: float = 0.0
    """The expected time to simulate it."""
    overflow: float = np.inf
    """The memory needed divided by the memory available, if it does not fit."""
    unpriced: str | None = None
    """Why it has no cost, if only some of the cluster's parts have prices."""
    notes: tuple[str, ...] = ()
    timed_out: bool = False
    _risk: DeadlineRisk | None = None

    def risk(self, goal: Goal) -> DeadlineRisk | None:
        """Return its risk of missing the plan's deadline, once it is simulated."""
        if self._risk is None and self.done and goal.deadline:
            self._risk = deadline_risk(self.row, goal.deadline, goal.confidence)
        return self._risk

    def needed_seconds(self, goal: Goal) -> float:
        """Return the time that is held against the deadline, or a lower bound on it."""
        return risk.needed_seconds if (risk := self.risk(goal)) else self.seconds

    @property
    def seconds(self) -> float:
        return (self.row.total_seconds if self.done else self.row.least_seconds) or 0.0

    @property
    def cost(self) -> float:
        price = self.row.price_per_hour
        return math.inf if price is None else price * self.seconds / 3600

    @property
    def done(self) -> bool:
        return self.row.status == "ok"

    @property
    def shortfall(self) -> float:
        return self.point.needed.shortfall if self.point.needed else 0.0

    @property
    def tier(self) -> int:
        """The effort's order of magnitude. Quick simulations go first, to rule out long ones."""
        return max(0, math.ceil(math.log10(self.effort_seconds)))


class _RejectedError(Exception):
    def __init__(self, row: Row, overflow: float = np.inf) -> None:
        self.row, self.overflow = row, overflow


def out_of_memory_row(point: Point) -> Row:
    reason = "This machine ran out of memory while simulating it."
    return Row(settings=point.settings, status="too_large", reason=reason)


def unsimulated_row(job: Job, settings: dict[str, Any]) -> Row:
    """Return a row with everything that is known before the job is simulated."""
    work = job.strategy.token_work()
    return Row(
        settings=settings,
        status="pruned",
        nodes=len(job.site.used_nodes),
        workers=job.workers,
        strategy=job.strategy.label,
        layout=layout_words(job),
        iterations=job.iterations,
        tokens=work.tokens * job.iterations if work else None,
        price_per_hour=build_bill(job).price_per_hour(),
        currency=job.scenario.cluster.currency,
        peak_memory_bytes=round(float(job.strategy.memory().peak_bytes.max())),
    )


def shortfall_of(job: Job) -> str | None:
    memory = job.strategy.memory()
    return memory_shortfall(job, memory.peak_bytes, memory.training_bytes)


def _overflow(job: Job) -> float:
    memory, limit = job.strategy.memory(), job.scenario.strategy.memory_limit or np.inf
    on_nodes = node_bytes(job, memory.peak_bytes) / np.maximum(
        job.site.fabric.nodes.memory_bytes, 1
    )
    ratio = max(on_nodes.max(), memory.training_bytes.max() / limit)
    return float(ratio) if ratio > 1 else np.inf


def simulate_with_timeout(
    loaded: LoadedScenario, job: Job, seconds: float, what_ifs: bool = False
) -> Result | None:
    """Simulate, or return None after `seconds`. A job that never steadies can take very long."""
    scenario = loaded.scenario
    if seconds >= scenario.simulation.time_limit:
        return simulate_loaded(loaded, what_ifs=what_ifs)
    # The simulator checks each trial against its limit, and counts no crowding.
    preparing = job.strategy.setup_effort() * scenario.replications / EFFORT_PER_SECOND
    limit = min(seconds, preparing + (seconds - preparing) / crowding(job))
    update = {"simulation": scenario.simulation.model_copy(update={"time_limit": limit})}
    try:
        limited = replace(loaded, scenario=scenario.model_copy(update=update))
        return simulate_loaded(limited, what_ifs=what_ifs)
    except InputError as error:
        if error.key != _TIME_LIMIT:
            raise
    return None


def _time_interval(row: Row, result: Result) -> tuple[float | None, float | None]:
    """Return the 95% interval of the total time, from those of the training and its iterations.

    The two add in quadrature, as logarithms. The start-up is stated, and so is certain. Loading is
    taken to be as uncertain as training, but it does not grow with the iterations.
    """
    if not result.seconds or (result.interval is None and row.low_iterations is None):
        return None, None
    startup, load = result.phases.startup.seconds, result.phases.load.seconds
    repeated = result.total_seconds - startup - load

    def end(way: int, seconds: float, iterations: float) -> float:
        if not (pace := seconds / result.seconds):
            return startup
        more = math.log(iterations / (row.iterations or 1))
        length = math.exp(way * math.hypot(math.log(pace), more))
        if row.spread and row.spread.failures:
            return startup + (load + repeated) * growth_with_failures(row.spread, pace, length)
        return startup + load * pace + repeated * length

    low, high = result.seconds, result.seconds
    if result.interval:
        low, high = result.interval.low_seconds, result.interval.high_seconds
    fewest, most = row.low_iterations, row.high_iterations
    if fewest is None:
        fewest = most = row.iterations or 1
    longest = math.inf if most is None else end(1, high, most)
    return end(-1, low, fewest), longest if longest < math.inf else None


def with_result(row: Row, result: Result) -> Row:
    if not result.fits:
        return replace(row, status="too_large", reason=result.notes[0])
    times = [(w.compute_seconds, w.wait_seconds, w.lock_wait_seconds) for w in result.workers]
    compute, wait, lock_wait = np.mean(times, axis=0).tolist()
    low, high = _time_interval(row, result)
    return replace(
        row,
        status="ok",
        seconds=result.seconds,
        total_seconds=result.total_seconds,
        low_total_seconds=low,
        high_total_seconds=high,
        cost=result.cost,
        compute_seconds=compute,
        wait_seconds=wait,
        lock_wait_seconds=lock_wait,
        bytes_sent=result.bytes_sent,
        load_seconds=result.phases.load.seconds,
        evaluate_seconds=result.phases.evaluate.seconds,
        bottleneck=result.bottleneck,
        tokens_per_second=result.tokens_per_second,
        mfu=result.mfu,
    )


@dataclass(frozen=True)
class PointEvaluator:
    """The tasks that a study's processes run on its points."""

    study: Study
    earlier: Mapping[str, Entry]

    def loaded(self, point: Point) -> LoadedScenario:
        loaded = self.study.load(point.settings)
        return with_iterations(loaded, point.needed.iterations) if point.needed else loaded

    @contextmanager
    def _rejecting(self, point: Point) -> Iterator[None]:
        if point.rejection:
            raise _RejectedError(replace(point.rejection, settings=point.settings))
        try:
            yield
        except MemoryError:
            raise _RejectedError(out_of_memory_row(point)) from None
        except SimmodelError as error:
            cause = error
            if isinstance(error, InputError):  # a saved row is read without its command
                cause = self.study.locate_error(error).without_flag()
            too_large = isinstance(error, TooLargeError) or getattr(error, "key", ()) == _TIME_LIMIT
            row = Row(settings=point.settings, status="invalid", reason=str(cause))
            raise _RejectedError(replace(row, status="too_large") if too_large else row) from None

    def _resolve_and_check(self, point: Point, loaded: LoadedScenario) -> tuple[Job, Row]:
        with loaded.origins.locating():
            job = resolve(loaded.scenario)
            row = unsimulated_row(job, point.settings)
            if reason := shortfall_of(job):
                raise _RejectedError(
                    replace(row, status="too_large", reason=reason), _overflow(job)
                )
        if needed := point.needed:
            away = f"{needed.shortfall:.{2 if needed.shortfall < 0.1 else 0}%}"
            away = away if needed.shortfall < 10 else f"a factor of {1 + needed.shortfall:.2g}"
            missed = f"After {row.iterations:,} iterations its quality misses the target by {away}."
            reached = not needed.shortfall
            row = replace(
                row,
                target_reached=reached,
                reason=None if reached else missed,
                low_iterations=needed.low_iterations,
                high_iterations=needed.high_iterations,
            )
        return job, row

    def convergence_key(self, point: Point) -> str | None:
        """Return a key shared by points that need equal iterations, or None without a target."""
        try:
            with self._rejecting(point):
                loaded = self.loaded(point)
                if not can_train_to_target(loaded.scenario):
                    return None
                return convergence_key(self._resolve_and_check(point, loaded)[0])
        except _RejectedError:
            return None

    def train(self, task: tuple[str, Point]) -> Entry:
        key, point = task
        try:
            with self._rejecting(point):
                return Entry(key=key, needed=iterations_needed(self.loaded(point)))
        except _RejectedError as rejected:
            return Entry(row=rejected.row)

    def bound(self, point: Point) -> Choice:
        try:
            with self._rejecting(point):
                loaded = self.loaded(point)
                job, row = self._resolve_and_check(point, loaded)
                with loaded.origins.locating():
                    least, effort = (
                        least_seconds(job, bool(point.variants)),
                        simulation_seconds(job),
                    )
        except _RejectedError as rejected:
            return Choice(point, rejected.row, overflow=rejected.overflow)
        cost = None if row.price_per_hour is None else row.price_per_hour * least / 3600
        row = replace(row, least_seconds=least, least_cost=cost)
        return Choice(point, row, effort, unpriced=self._unpriced(job, loaded))

    def estimate(self, point: Point) -> float:
        """Return the closed form's `total_seconds`, which is no bound."""
        try:
            with self._rejecting(point):
                return estimated_seconds(resolve(self.loaded(point).scenario))
        except _RejectedError:
            return math.inf

    def _unpriced(self, job: Job, loaded: LoadedScenario) -> str | None:
        if (found := build_bill(job).unpriced()) is None:
            return None
        problem = f"{found.words}, so costs cannot be compared; set a price, or 0 if it is free"
        error = InputError(problem, where=loaded.origins.of(found.key), key=found.key)
        return str(self.study.locate_error(error).without_flag())

    def simulate(self, point: Point) -> Entry:
        try:
            with self._rejecting(point):
                loaded = self.loaded(point)
                key = fingerprint(loaded.scenario, point.needed)
                if (entry := self.earlier.get(key)) and entry.row:
                    row = replace(entry.row, settings=point.settings, spread=entry.spread)
                    return replace(entry, row=row)
                job, row = self._resolve_and_check(point, loaded)
                result = simulate_with_timeout(loaded, job, point.timeout_seconds, point.what_ifs)
                if result is None:
                    return Entry(row=row)
        except _RejectedError as rejected:
            return Entry(row=rejected.row)
        if point.needed and result.fits:
            row = replace(row, curve=point.needed.timed_curve(result.iteration_seconds))
        row = with_result(replace(row, spread=time_spread(row, result)), result)
        return Entry(key=key, row=row, notes=notes_of(result, point), spread=row.spread)


def notes_of(result: Result, point: Point) -> tuple[str, ...]:
    if point.needed is None:
        return tuple(result.notes)
    kept = (note for note in result.notes if not note.startswith(_NO_NUMERICS_NOTE))
    return (*point.needed.notes, *kept)
