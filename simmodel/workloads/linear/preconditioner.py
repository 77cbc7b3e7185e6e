"""The metric in which `linear` takes its steps, so that they suit features in any units.

A step along a row x moves the weights along M⁻¹x, with M = floor × (I + strength × C). C holds
the features' second moments: among the dense columns with their correlations, and for a sparse
column the mean square of its nonzeros. With M⁻¹ = TT', a kernel sees the features T'x and the
weights T⁻¹w. The objective stays in the user's units, and so do the shared weights of sparse
columns. Those of dense columns are shared as the kernel sees them: under model D a worker may read
only part of another's update, and in the user's units its parts are large and cancel.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...data.sparse_rows import SparseRows
from ...spec.arrays import Floats, Ints

_MAX_CORRELATED = 256
"""With more dense columns than this, only their means and variances are removed."""
_OUTLIER_FACTOR, _USUAL_SHARE = 10.0, 0.9
_LOG_STRENGTHS, _HALVINGS = (-250.0, 250.0), 16


@dataclass(frozen=True, eq=False)
class Whitening:
    """T = diag(scale) (I + U diag(shrink − 1) U') on the dense columns, where U has the `axes`."""

    scale: Floats
    axes: Floats
    shrink: Floats

    def _stretched(self, vectors: Floats, factors: Floats) -> Floats:
        return np.asarray(vectors + (vectors @ self.axes * (factors - 1)) @ self.axes.T)

    def features(self, rows: Floats) -> Floats:
        return self._stretched(rows * self.scale, self.shrink)

    def from_weights(self, weights: Floats) -> Floats:
        return self._stretched(weights / self.scale, 1 / self.shrink)

    def to_weights(self, inner: Floats) -> Floats:
        return np.asarray(self.scale * self._stretched(inner, self.shrink))

    def penalty_slope(self, inner: Floats) -> Floats:
        """Return the gradient of ‖w‖² / 2, which is T'T times the weights as a kernel sees them."""
        return self.features(self.to_weights(inner))


@dataclass(frozen=True, eq=False)
class Centring:
    """Moves the means of the dense columns into the intercept, which is the last of them.

    Unlike whitening, this keeps the lasso's penalty a sum over the weights.
    """

    means: Floats

    def features(self, rows: Floats) -> Floats:
        return np.asarray(rows - self.means)

    def from_weights(self, weights: Floats) -> Floats:
        return np.append(weights[:-1], weights[-1] + self.means @ weights)

    def to_weights(self, inner: Floats) -> Floats:
        return np.append(inner[:-1], inner[-1] - self.means @ inner)


@dataclass(frozen=True, eq=False)
class Metric:
    """The transform T: `mixing` on the `dense` columns, and then `scale` on every column."""

    scale: Floats
    dense: Ints
    mixing: Whitening | Centring | None
    step: float
    """The unit of sgd's step: 1 over a row's mean squared length, as a kernel sees it."""

    def weights(self, shared: Floats) -> Floats:
        """Return the shared weights in the user's units."""
        weights = shared.copy()
        if self.mixing:
            weights[self.dense] = self.mixing.to_weights(shared[self.dense])
        return weights


def _dense_block(rows: SparseRows, dense: Ints) -> Floats:
    return rows.values[np.isin(rows.columns, dense)].reshape(rows.shape[0], len(dense))


def _column_squares(rows: SparseRows) -> tuple[Floats, Floats]:
    """Return each column's mean square over its nonzeros, and its share of nonzeros."""
    counts = np.bincount(rows.columns, minlength=rows.shape[1])
    sums = np.bincount(rows.columns, rows.values**2, rows.shape[1])
    return sums / counts.clip(1), counts / rows.shape[0]


def _typical_squares(rows: SparseRows) -> Floats:
    """Return the geometric mean of the squares of each column's nonzeros."""
    logs = np.log(np.abs(rows.values), where=rows.values != 0, out=np.zeros(len(rows.values)))
    counts = np.bincount(rows.columns, minlength=rows.shape[1])
    return np.asarray(np.exp(2 * np.bincount(rows.columns, logs, rows.shape[1]) / counts.clip(1)))


def _without_outliers(block: Floats) -> Floats:
    """Pull outlying rows towards the median, which preserves the columns' correlations."""
    middle = np.median(block, axis=0)
    distances = np.abs(block - middle)
    usual = _OUTLIER_FACTOR * np.quantile(distances, _USUAL_SHARE, axis=0)
    distances /= np.where(usual > 0, usual, np.inf)
    outlying = distances.max(axis=1, initial=1)
    far = outlying > 1
    block[far] = middle + (block[far] - middle) / outlying[far, None]
    return block


def standard_metric(rows: SparseRows, dense: Ints) -> Metric:
    """Return the lasso's metric: dense columns get mean 0, and nonzeros a mean square of 1."""
    (squares, shares), mixing = _column_squares(rows), None
    if len(dense):
        block = _dense_block(rows, dense)
        mixing = Centring(np.append(block[:, :-1].mean(axis=0), 0))
        varies = np.ptp(block, axis=0) > 0
        squares[dense[varies]] = block.var(axis=0)[varies]
    scale = np.where(squares > 0, squares, 1.0) ** -0.5
    return Metric(scale, dense, mixing, 1 / (float(shares[squares > 0].sum()) or 1.0))


class Moments:
    """The second moments of rows that all hold the `dense` columns, in that order.

    Outliers count less. One wild value would otherwise shrink its column until it has no effect.
    """

    def __init__(self, rows: SparseRows, dense: Ints, floor: float) -> None:
        self._dense, self._floor, self._root = dense, floor, None
        self._squares, shares = _column_squares(rows)
        self._squares = np.minimum(self._squares, _OUTLIER_FACTOR**2 * _typical_squares(rows))
        self._squares[dense] = 0
        block = _without_outliers(_dense_block(rows, dense))
        self._means, self._variances = block.mean(axis=0), block.var(axis=0)
        spectrum = np.append(self._variances, self._means @ self._means)
        if 0 < len(dense) <= _MAX_CORRELATED:
            self._root = np.asarray(np.linalg.qr(block, mode="r")) / math.sqrt(len(block))
            spectrum = np.linalg.svd(self._root, compute_uv=False) ** 2
        used = self._squares > 0
        self._spectrum = np.append(self._squares[used], spectrum)
        self._shares = np.append(shares[used], np.ones(len(spectrum)))

    def mean_square(self, strength: float = 0.0) -> float:
        """Return the mean squared length of a row in a metric of this strength and floor 1."""
        return float(self._shares @ (self._spectrum / (1 + strength * self._spectrum)))

    def _strength(self, mean_square: float) -> float:
        if self.mean_square() <= mean_square:
            return 0.0
        low, high = _LOG_STRENGTHS
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            too_long = self.mean_square(math.exp(middle)) > mean_square
            low, high = (middle, high) if too_long else (low, middle)
        return math.exp(high)

    def _whitening(self, strength: float) -> Whitening:
        if self._root is None:
            scale = (1 + strength * self._variances) ** -0.5
            root = math.sqrt(strength) * (scale * self._means)[None, :]
            _, lengths, axes = np.linalg.svd(root, full_matrices=False)
            shrink = 1 / np.hypot(1, lengths)
        else:  # scaled first, so that small columns keep their digits beside large ones
            scale = (1 + strength * np.square(self._root).sum(axis=0)) ** -0.5
            root = np.vstack([math.sqrt(strength) * self._root * scale, np.diag(scale)])
            _, lengths, axes = np.linalg.svd(root, full_matrices=False)
            shrink = 1 / lengths
        return Whitening(scale / math.sqrt(self._floor), axes.T, shrink)

    def metric(self, mean_square: float) -> Metric:
        """Return the weakest metric in which rows have at most this `mean_square`."""
        strength = self._strength(mean_square)
        step = self._floor / (self.mean_square(strength) or 1.0)
        scale = (self._floor * (1 + strength * self._squares)) ** -0.5
        if not (strength and len(self._dense)):
            return Metric(scale, self._dense, None, step)
        scale[self._dense] = 1
        return Metric(scale, self._dense, self._whitening(strength), step)
