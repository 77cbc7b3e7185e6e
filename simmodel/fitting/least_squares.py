"""Robust least squares for predictions that are too slow to call thousands of times.

Everything is a logarithm here: a *point* has each key's value over its starting value, and a
residual is a predicted time over the measured one. SciPy minimizes a local model of the predictions
within a trust region, and the model is built again wherever it proved wrong. A time is mostly a sum
of terms that each grow or shrink in proportion to one key. The local model has that form, so it is
often exact, and one step reaches the optimum from far away.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares
from scipy.special import stdtrit

from ..results.fit_uncertainty import FINE_STEP, elasticity
from ..spec.arrays import Floats

Predict = Callable[[Sequence[Floats]], Floats]
"""Returns a row of log seconds for each point, with NaN where the scenario refuses its values."""

_PRIOR_DEVIATION = math.log(100) / 1.96
"""A value is taken to be within a factor of 100 of its start, unless the runs say otherwise."""
_MAX_PRIOR_DEVIATION = 1e4
_MAX_PULLING_NOISE = 0.02
"""The start pulls harder on noisy runs, but only up to this noise. It is meant to break ties."""
_FAINT_SHARE = 0.05
_SCAN = math.log(4) * np.array([1, -1, 2, -2, 3, -3, 4, -4])
_MIN_OUTLIER_SCALE = 0.02
"""Residuals below this always count in full."""
_MIN_NOISE = 0.002
_MEDIAN_TO_DEVIATION = 1.4826
_COARSE_STEP, _FIRST_RADIUS, _MIN_RADIUS = 0.5, math.log(100), 0.005
_MAX_STEPS, _RESCALINGS = 25, 6
_NEGLIGIBLE_GAIN = 0.02
"""Per key, in units of the noise's variance: a step that is a fifth of a standard error."""


@dataclass(frozen=True)
class LocalModel:
    """The predictions at a point, and how they respond to each key."""

    point: Floats
    log_seconds: Floats
    elasticities: Floats
    """A row for each run, with the relative change in its time per relative change in each key."""
    step: float
    """The change in a key by which its elasticity was measured."""

    def __call__(self, point: Floats) -> Floats:
        """Return the log seconds if each key scales its share of the time, or its inverse does."""
        shares = np.abs(self.elasticities)
        power = np.maximum(1, shares.sum(axis=1))  # above 1 where keys multiply each other
        grown = np.expm1(np.sign(self.elasticities) * (point - self.point))
        change = (shares * grown).sum(axis=1) / power
        return np.asarray(self.log_seconds + power * np.log(np.maximum(1 + change, 1e-12)))


@dataclass(frozen=True)
class Noise:
    """How far runs lie from a fit."""

    outlier_scale: float
    """Beyond this, a residual's pull on the fit stops growing."""
    deviation: float
    """The standard deviation for the covariance: the RMS of the loss's slope over its curvature."""
    freedom: int

    @classmethod
    def of(cls, residuals: Floats, keys: int) -> Noise:
        scale = max(_MIN_OUTLIER_SCALE, _MEDIAN_TO_DEVIATION * float(np.median(np.abs(residuals))))
        damping, freedom = (1 + (residuals / scale) ** 2) ** -0.5, max(1, len(residuals) - keys)
        deviation = math.sqrt(np.sum((residuals * damping) ** 2) / freedom) / np.mean(damping**3)
        return cls(scale, max(_MIN_NOISE, float(deviation)), freedom)

    @property
    def quantile(self) -> float:
        """The half-width of a 95% interval, in standard deviations."""
        return float(stdtrit(self.freedom, 0.975))

    def precision(self, elasticities: Floats, prior: Floats) -> Floats:
        """Return the inverse covariance of the keys' relative changes, for normal quantiles."""
        deviation = self.deviation * self.quantile / 1.96
        return np.asarray(elasticities.T @ elasticities / deviation**2 + np.diag(prior**-2))


def prior_deviations(elasticities: Floats) -> Floats:
    """Return how far each key could change if no run said otherwise, relative to its value.

    A cost that was fitted to be tiny could still be as large as a whole run.
    """
    shares = np.abs(elasticities).max(axis=0)
    whole_run = np.divide(0.5, shares, out=np.zeros_like(shares), where=shares > 0)
    return np.asarray(whole_run.clip(_PRIOR_DEVIATION, _MAX_PRIOR_DEVIATION))


@dataclass(frozen=True)
class Problem:
    """Runs to fit, and the range of each key."""

    predict: Predict
    log_measured: Floats
    lowest: Floats
    highest: Floats

    def local_model(self, point: Floats, step: float = FINE_STEP) -> LocalModel:
        """Raise each key in turn. Lower it instead if that is refused or changes nothing."""
        unit = np.eye(len(point))
        steps = np.where(point + step <= self.highest, step, -step)
        here, *moved = self.predict([point, *(point + steps * unit)])
        slopes = elasticity(np.array(moved) - here, steps[:, None])
        stuck = np.flatnonzero(np.isnan(slopes).any(axis=1) | ~slopes.any(axis=1))
        if len(stuck):
            moved_back = self.predict([*(point - steps * unit)[stuck]])
            slopes[stuck] = np.nan_to_num(elasticity(moved_back - here, -steps[stuck, None]))
        return LocalModel(point, here, slopes.T, step)

    def solve(self, start: Floats) -> tuple[Floats, bool]:
        """Return the best point, and whether the search converged.

        Overlap can hide a cost, so the search starts again where such a key has an effect.
        """
        first = self.descend(start)
        model = self.local_model(first[0])
        hidden = np.flatnonzero(~model.elasticities.any(axis=0))
        restart = model.point + sum(self._uncovering_step(model, key) for key in hidden.tolist())
        if np.array_equal(restart, model.point) or np.isnan(self.predict([restart])).any():
            return first
        second = self.descend(restart)
        noise = Noise.of(model.log_seconds - self.log_measured, len(start))
        costs = [self._cost(end, self.predict([end])[0], noise) for end, _ in (first, second)]
        return second if costs[1] < costs[0] else first

    def _uncovering_step(self, model: LocalModel, key: int) -> Floats:
        for step in np.outer(_SCAN, np.arange(len(model.point)) == key):
            moved = (model.point + step).clip(self.lowest, self.highest)
            if np.abs(self.predict([moved]) - model.log_seconds).max() > _FAINT_SHARE:
                return np.asarray(moved - model.point)
        return np.zeros(len(model.point))

    def descend(self, start: Floats, is_near: bool = False) -> tuple[Floats, bool]:
        """Return the nearest optimum, and whether the search converged."""
        model = self.local_model(start, FINE_STEP if is_near else _COARSE_STEP)
        radius = _FIRST_RADIUS
        for _ in range(_MAX_STEPS):
            point, noise = self._minimize(model, radius)
            (actual,), expected = self.predict([point]), model(point)
            cost = self._cost(model.point, model.log_seconds, noise)
            gain = cost - self._cost(point, actual, noise)
            promised = cost - self._cost(point, expected, noise)
            moved = float(np.abs(point - model.point).max())
            is_small = promised < _NEGLIGIBLE_GAIN * len(point) * noise.deviation**2
            is_exact = np.abs(actual - expected).max() < 0.05 * noise.deviation
            if (is_exact and moved < 0.99 * radius and gain > 0) or (
                is_small and model.step == FINE_STEP
            ):
                return point if gain > 0 else model.point, True
            if gain > 0:
                model = self.local_model(point, _COARSE_STEP if moved > 1 else FINE_STEP)
                if gain < 0.25 * promised:
                    radius = moved / 2
                elif gain > 0.75 * promised:
                    radius = min(_FIRST_RADIUS, max(radius, 2 * moved))
            elif model.step > FINE_STEP and (is_small or moved < 2 * _COARSE_STEP):
                model = self.local_model(model.point)
            elif (radius := moved / 3) < _MIN_RADIUS:
                return model.point, True
        return model.point, False

    def corrected(self, offsets: Floats) -> Problem:
        """Return the problem in which each run's log seconds are higher by its offset."""
        return replace(self, predict=lambda points: self.predict(points) + offsets)

    def _residuals(self, point: Floats, log_seconds: Floats, noise: Noise) -> Floats:
        prior = point * min(noise.deviation, _MAX_PULLING_NOISE) / _PRIOR_DEVIATION
        return np.concatenate([log_seconds - self.log_measured, prior])

    def _cost(self, point: Floats, log_seconds: Floats, noise: Noise) -> float:
        """Return SciPy's `soft_l1` cost, which is NaN at a point that was refused."""
        scaled = self._residuals(point, log_seconds, noise) / noise.outlier_scale
        return float(noise.outlier_scale**2 * np.sum(np.sqrt(1 + scaled**2) - 1))

    def _minimize(self, model: LocalModel, radius: float) -> tuple[Floats, Noise]:
        """Return the local model's optimum.

        A key that scales almost nothing is on a plateau, so a second search starts off it.
        """
        bounds = (
            np.maximum(self.lowest, model.point - radius),
            np.minimum(self.highest, model.point + radius),
        )
        found = [self._minimize_from(model, model.point, bounds)]
        shares = np.abs(model.elasticities).max(axis=0)
        if (faint := (shares > 0) & (shares < _FAINT_SHARE)).any():
            growth = np.log(_FAINT_SHARE / np.where(faint, shares, _FAINT_SHARE))
            raised = model.point + np.sign(model.elasticities.sum(axis=0)) * growth
            found.append(self._minimize_from(model, raised, bounds))
        return min(found, key=lambda end: self._cost(end[0], model(end[0]), found[0][1]))

    def _minimize_from(
        self, model: LocalModel, start: Floats, bounds: tuple[Floats, Floats]
    ) -> tuple[Floats, Noise]:
        """The noise depends on the optimum and the optimum on the noise, so they alternate."""

        def residuals(trial: Floats) -> Floats:
            return self._residuals(trial, model(trial), noise)

        # SciPy's first step is in proportion to its start, so it never leaves a bound at 0.
        margin = np.minimum(_MIN_RADIUS, (bounds[1] - bounds[0]) / 2)
        point = start.clip(bounds[0] + margin, bounds[1] - margin)
        for _ in range(_RESCALINGS):
            noise, previous = Noise.of(model(point) - self.log_measured, len(point)), point
            point = least_squares(
                residuals,
                point,
                bounds=bounds,
                loss="soft_l1",
                f_scale=noise.outlier_scale,
                gtol=1e-12,
            ).x
            if np.abs(point - previous).max() < 1e-4:
                break
        return point, noise
