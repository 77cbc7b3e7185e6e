"""Chooses how strong a metric the data needs.

A pass of dual coordinate descent does best if a step on one row moves its margin by about 1. The
step is the row's dual variable, whose mean is near the objective, times its squared length over
the penalty. So rows should have a squared length of penalty / objective. That objective is near 1
for noisy labels and can be 10⁻⁵ for separable ones, and a few short trials on a sample find its
order of magnitude.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...program.workload import Cut
from ...spec.arrays import Ints
from ..sparse.cutting import CutCorpus
from .examples import Examples
from .metric import Metric, Moments, standardizing
from .passes import OverRows

_FLOORS = {"logistic": 1.0, "hinge": 10.0}
"""The hinge has no curvature, and needs the momentum of a metric on features of any scale."""
_SHORT_ENOUGH = 4.0
"""Rows up to this mean squared length, over the penalty, are left as they are."""
_TRIALS, _PASSES, _MOST_GROWTH, _LEAST_GROWTH = 6, 20, 10.0, 2.0
_SAMPLE_NONZEROS, _SAMPLE_ROWS_A_COLUMN = 2**18, 20
_FADED = 20.0
_STRETCHES = np.geomspace(0.1, 10, 11)


def _sample(examples: Examples) -> Examples:
    """With many more rows than columns, or it could be separable where the whole is not."""
    features, count = examples.features, len(examples.targets)
    rows = max(
        count * _SAMPLE_NONZEROS // len(features.values), _SAMPLE_ROWS_A_COLUMN * features.shape[1]
    )
    if rows >= count:
        return examples
    taken = np.random.default_rng(0).choice(count, rows, replace=False)
    spec = examples.spec.model_copy(update={"regularization": examples.penalty / count})
    return replace(
        examples, spec=spec, features=features.taken(taken), targets=examples.targets[taken]
    )


def _trial_objective(sample: Examples, data: CutCorpus, metric: Metric) -> float:
    """After a few passes on one worker, with the best multiple of the weights."""
    part = OverRows(sample, data, metric, 0).part(0, len(sample.targets))
    rows, shared = np.zeros((len(part.positions), 1)), np.zeros(sample.features.shape[1])
    for _ in range(_PASSES):
        part.update(0, rows, part.positions, np.zeros(0), None)
    shared[data.words[part.positions]] = rows[:, 0]
    weights = metric.weights(shared)
    outputs = sample.features.times(weights)
    return min(sample.objective(each * weights, each * outputs) for each in _STRETCHES)


def metric_for(examples: Examples, dense: Ints) -> Metric:
    """Every row holds the `dense` columns. All processes come to the same metric."""
    spec = examples.spec
    if spec.loss == "lasso":
        return standardizing(examples.features, dense)
    moments = Moments(examples.features, dense, _FLOORS[spec.loss])
    if moments.mean_square() <= _SHORT_ENOUGH * examples.penalty:
        return moments.metric(np.inf)
    sample = _sample(replace(examples, spec=spec.model_copy(update={"solver": "cd"})))
    data, length = CutCorpus(sample.features.pattern, Cut(1, 1)), 1.0
    for _ in range(_TRIALS):
        objective = _trial_objective(sample, data, moments.metric(length * examples.penalty))
        tried, length = length, min(1 / objective, _MOST_GROWTH * length)
        if length < _LEAST_GROWTH * tried or length * examples.penalty > moments.mean_square():
            break
    metric = moments.metric(length * examples.penalty)
    if spec.loss == "logistic":  # its slope fades as the objective does, so sgd needs longer steps
        return replace(metric, step=metric.step * np.clip(length / _FADED, 1, _FADED))
    return metric
