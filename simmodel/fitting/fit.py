"""`fit`: set a scenario's numeric keys so that it reproduces a table of measured runs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..calibration.run_table import MeasuredRun, read_runs
from ..planning.rank_pool import on_launched_ranks, open_pool
from ..program.executor import Progress, silent
from ..spec.arrays import Floats
from ..spec.errors import InputError
from ..spec.fit import Fit, FittedRun, FittedValue, Holdout, NextRun
from ..spec.fit_summary import FitSummary, FittedKey, JobSize
from ..spec.loading import Overrides, ScenarioDraft, Source, read_scenario
from ..spec.outputs import check_new
from ..spec.units import format_count, show_seconds
from .confirmation import TOLERANCE, Confirmed, confirm
from .free_keys import FreeKey, free_keys, with_values
from .holdout import largest_runs
from .identifiability import indistinguishable_groups, leverages, new_settings
from .least_squares import Noise, Problem, prior_deviations
from .predictions import Predictions, Predictor, RunFacts

_DIGITS = 5
_FIGURES = tuple(JobSize.model_fields)
_OUTLIER_DEVIATIONS, _LEAST_OUTLIER, _NAMED_OUTLIERS = 4, math.log(1.2), 3
_POOR_FIT = 0.15


@on_launched_ranks
def fit(
    scenario: Source,
    runs: str | Path,
    free: str | Iterable[str],
    *,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    out: str | Path | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Fit:
    """Fit the `free` keys of a scenario to measured runs, starting from their values in it.

    `runs` is a CSV file with a column `seconds`, and a column for each dotted key that differs
    between runs. `out` is a scenario file to write, whose predictions carry the fit's uncertainty,
    and `force` replaces it. `jobs` is the number of processes, by default one per core.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("runs.csv").write_text("strategy.workers,seconds\\n1,60\\n2,30\\n4,15\\n")
        >>> cluster = {"nodes": [{"count": 8}], "network": {"bandwidth": "1 GB/s"}}
        >>> workload = {"kind": "steps", "steps": [{"compute": {"total": "1 s"}}]}
        >>> scenario = {"cluster": cluster, "workload": workload}
        >>> fitted = simmodel.fit(scenario, "runs.csv", ["workload.steps.0.compute.total"])
        >>> round(fitted.values[0].value), fitted.values[0].unit
        (60, 's')
    """
    check_new(out, force)
    draft = read_scenario(scenario, overrides, cluster).changed({"fit": None})
    draft.load()
    table = read_runs(runs, draft)
    if out is not None and os.path.exists(out) and Path(out).samefile(runs):
        raise InputError(f"{out} is the table of runs; name another file", where="--out")
    keys = free_keys(free, draft, table)
    _require_enough(table, len(keys), runs)
    predictor = Predictor(draft, keys)
    with open_pool(predictor, jobs, partial(predictor.warm_up, table[0])) as pool:
        fitted = _Fitting(draft, keys, table, Predictions(pool, progress)).record()
    if out is not None:
        fitted.save(out, force=force)
    return fitted


def _require_enough(runs: Sequence[MeasuredRun], keys: int, path: str | Path) -> None:
    count = sum(len(run.repeat_seconds) for run in runs)
    if count <= keys or len(runs) < keys:
        found = format_count(count, "run")
        if count > len(runs):
            found += f" with {format_count(len(runs), 'setting')}"
        needed = f"{keys + 1} runs" + (f" with {keys} different settings" if keys > 1 else "")
        problem = f"too few runs: found {found}, and fitting {format_count(keys, 'key')} needs "
        raise InputError(f"{problem}at least {needed}", where=str(path))


def _compared(runs: Sequence[MeasuredRun], log_seconds: Floats) -> list[FittedRun]:
    return [
        FittedRun(run.settings, run.seconds, seconds, seconds / run.seconds - 1)
        for run, seconds in zip(runs, np.exp(log_seconds).tolist(), strict=True)
    ]


def _errors(runs: Sequence[FittedRun]) -> dict[str, Any]:
    errors = [abs(run.error) for run in runs]
    return {"median_error": float(np.median(errors)), "worst_error": max(errors)}


@dataclass
class _Fitting:
    """The stages of one fit. Each is worked out when the record first needs it."""

    draft: ScenarioDraft
    keys: Sequence[FreeKey]
    runs: Sequence[MeasuredRun]
    predictions: Predictions

    def problem(self, runs: Sequence[MeasuredRun]) -> Problem:
        lowest, highest = np.array([(key.lowest, key.highest) for key in self.keys]).T
        measured = np.log([run.seconds for run in runs])
        return Problem(partial(self.predictions.estimates, runs), measured, lowest, highest)

    @cached_property
    def search(self) -> tuple[Floats, bool]:
        """The best point for the estimate, and whether the search for it converged."""
        problem, start = self.problem(self.runs), np.zeros(len(self.keys))
        if refused := np.flatnonzero(np.isnan(problem.predict([start])[0])).tolist():
            self.predictions.each(Predictor.facts, [self.runs[refused[0]]], start)  # raises why
        self.predictions.activity = "fitting"
        return problem.solve(start)

    @cached_property
    def facts(self) -> list[RunFacts]:
        return self.predictions.each(Predictor.facts, self.runs, self.search[0])

    @property
    def sizes(self) -> list[JobSize]:
        return [each.size for each in self.facts]

    @cached_property
    def confirmed(self) -> Confirmed:
        problem = self.problem(self.runs)
        return confirm(problem, self.search[0], self.predictions, self.runs, self.facts)

    @cached_property
    def log_seconds(self) -> Floats:
        (estimated,) = self.predictions.estimates(self.runs, [self.confirmed.point])
        return np.asarray(estimated + self.confirmed.offsets)

    @cached_property
    def elasticities(self) -> Floats:
        return self.problem(self.runs).local_model(self.confirmed.point).elasticities

    @cached_property
    def residuals(self) -> Floats:
        """One for each row of the table, so repeats count separately."""
        pairs = zip(self.log_seconds, self.runs, strict=True)
        return np.concatenate([own - np.log(run.repeat_seconds) for own, run in pairs])

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.residuals, len(self.keys))

    @cached_property
    def precision(self) -> Floats:
        """Repeats count once here, because they share the model's error at their settings."""
        return self.noise.precision(self.elasticities, prior_deviations(self.elasticities))

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.inv(self.precision)

    def record(self) -> Fit:
        runs, holdout = _compared(self.runs, self.log_seconds), self.holdout()
        groups = indistinguishable_groups(self.elasticities, self.precision)
        return Fit(
            values=[
                self.value(n, self.elasticities, self.covariance) for n in range(len(self.keys))
            ],
            runs=runs,
            **_errors(runs),
            holdout=holdout,
            indistinguishable=[[self.keys[number].name for number in group] for group in groups],
            next_run=self.next_run(),
            simulated_runs=self.confirmed.simulated_runs,
            simulation_difference=self.confirmed.difference,
            notes=[*self.key_notes({n for group in groups for n in group}), *self.run_notes(runs)],
            scenario=self.scenario(holdout),
        )

    def value(self, number: int, elasticities: Floats, covariance: Floats) -> FittedValue:
        """The interval is symmetric in the key's cost, which for a rate is in its inverse."""
        key, effect = self.keys[number], elasticities[:, number].sum()
        value = key.at(self.confirmed.point[number]).number
        reach = 1.96 * math.sqrt(covariance[number, number])
        low, high = value * (1 - reach), value * (1 + reach) if effect else math.inf
        if effect < 0:
            low, high = value / (1 + reach), value / (1 - reach) if reach < 1 else math.inf
        value, low, high = (float(f"{key.clip(each):.{_DIGITS}g}") for each in (value, low, high))
        bounded = high if high < math.inf else None
        return FittedValue(key.name, key.start.unit, key.start.number, value, low, bounded)

    def holdout(self) -> Holdout | None:
        """Fit again from the starting values, so that nothing of the largest runs carries over."""
        offsets = self.confirmed.offsets
        is_held, description = largest_runs(self.runs, self.sizes)
        kept, held = (list(compress(self.runs, mask)) for mask in (~is_held, is_held))
        if len(kept) < len(self.keys):
            return None
        self.predictions.activity = "fitting without the largest runs"
        point, _ = self.problem(kept).corrected(offsets[~is_held]).solve(np.zeros(len(self.keys)))
        (log_seconds,) = self.predictions.estimates(held, [point]) + offsets[is_held]
        if np.isnan(log_seconds).any():
            return None
        runs = _compared(held, log_seconds)
        return Holdout(description, **_errors(runs), runs=runs)

    @cached_property
    def candidates(self) -> tuple[list[MeasuredRun], Floats]:
        """The table's runs and some that it lacks, with the elasticities of each.

        A run on one node has other costs than runs on several, so it cannot narrow a fit to those.
        """
        self.predictions.activity = "choosing the next run"
        point, workers = self.confirmed.point, [size.processes for size in self.sizes]
        others = new_settings(self.runs, leverages(self.elasticities, self.covariance), workers)
        (log_seconds,) = self.predictions.estimates(others, [point])
        others = list(compress(others, np.isfinite(log_seconds)))
        others = list(compress(others, self.predictions.each(Predictor.fits, others, point)))
        if min(size.nodes for size in self.sizes) > 1:
            facts = self.predictions.each(Predictor.facts, others, point)
            others = list(compress(others, (each.size.nodes > 1 for each in facts)))
        if not others:
            return [*self.runs], self.elasticities
        predict = partial(self.predictions.estimates, others)
        model = replace(self.problem(self.runs), predict=predict).local_model(point)
        return [*self.runs, *others], np.vstack([self.elasticities, model.elasticities])

    def next_run(self) -> NextRun:
        runs, slopes = self.candidates
        best = int(leverages(slopes, self.covariance).argmax())
        extended = np.vstack([self.elasticities, slopes[best]])
        after = np.linalg.inv(self.noise.precision(extended, prior_deviations(self.elasticities)))
        number = int((self.covariance.diagonal() / after.diagonal()).argmax())
        value = self.value(number, extended, after)
        return NextRun(runs[best].settings, best < len(self.runs), value.key, value.low, value.high)

    def key_notes(self, grouped: set[int]) -> Iterator[str]:
        slopes = self.candidates[1]
        precision = self.noise.precision(slopes, prior_deviations(self.elasticities))
        for group in indistinguishable_groups(slopes, precision):
            names = ", ".join(self.keys[number].name for number in group)
            yield f"No further run of this kind would separate {names}. Leave one out of --free."
        for number, (key, at) in enumerate(zip(self.keys, self.confirmed.point, strict=True)):
            if not self.elasticities[:, number].any():
                yield (
                    f"{key.name} does not change the time of any run at this value, so the runs "
                    "do not measure it. If it should matter, start it from another value."
                )
            elif min(at - key.lowest, key.highest - at) < TOLERANCE:
                yield f"{key.name} is at the limit of its range, and may stand in for another cost."
            elif number not in grouped and 1.96**2 * self.covariance[number, number] > 1:
                yield (
                    f"The runs do not pin down {key.name}: its effect on them is too small "
                    "beside their scatter."
                )

    def run_notes(self, compared: Sequence[FittedRun]) -> Iterator[str]:
        for note in dict.fromkeys(note for each in self.facts for note in each.assumptions):
            yield f"{note} Any error in that goes into the fitted values."
        if not self.search[1]:
            yield "The search stopped before it settled. Fit the written scenario again to go on."
        if (gap := float(np.abs(np.expm1(self.confirmed.offsets)).max())) > TOLERANCE:
            yield (
                f"The estimate and the simulation of these runs differ by up to {gap:.0%}. The "
                "values were fitted to the simulation, so predict with `simulate`."
            )
        if _errors(compared)["median_error"] > _POOR_FIT:
            yield "The fit is poor: the runs are noisy, or the scenario lacks one of their costs."
        for run in [run for run in self.runs if run.stray_seconds][:_NAMED_OUTLIERS]:
            strays = " and ".join(map(show_seconds, run.stray_seconds))
            yield f"Far from the other repeats of {run.place}, and left out: {strays}."
        limit = max(_LEAST_OUTLIER, _OUTLIER_DEVIATIONS * self.noise.outlier_scale)
        pairs = sorted(zip(compared, self.runs, strict=True), key=lambda pair: -_log_error(pair[0]))
        if far := [pair for pair in pairs if _log_error(pair[0]) > limit]:
            named = (f"{run.place} ({own.error:+.0%})" for own, run in far[:_NAMED_OUTLIERS])
            more = f", and {len(far) - _NAMED_OUTLIERS} more" if far[_NAMED_OUTLIERS:] else ""
            yield f"Far from the fit, and given little weight: {', '.join(named)}{more}."

    def scenario(self, holdout: Holdout | None) -> dict[str, Any]:
        point, noise = self.confirmed.point, self.noise
        tail = float(np.percentile(np.abs(self.residuals), 95, method="lower"))
        scatter = math.expm1(min(max(noise.quantile * noise.deviation, tail), math.log(100)))
        smallest, largest = (
            JobSize.model_construct(
                **{name: of(getattr(size, name) for size in self.sizes) for name in _FIGURES}
            )
            for of in (min, max)
        )
        covariance = [tuple(float(f"{x:.9g}") for x in row) for row in self.covariance.tolist()]
        summary = FitSummary.model_construct(
            runs=len(self.residuals),
            scatter=float(f"{scatter:.3g}"),
            holdout_error=float(f"{holdout.median_error:.3g}") if holdout else None,
            smallest=smallest,
            largest=largest,
            keys=tuple(
                FittedKey(key=key.name, value=key.written(at, _DIGITS), covariance=row)
                for key, at, row in zip(self.keys, point, covariance, strict=True)
            ),
        )
        fitted = with_values(self.draft, self.keys, point, _DIGITS).standalone()
        return fitted | {"fit": summary.model_dump(mode="json", exclude_none=True)}


def _log_error(run: FittedRun) -> float:
    return abs(math.log1p(run.error))
