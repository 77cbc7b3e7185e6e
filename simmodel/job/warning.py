"""Says when training has failed although the run ended, so that nobody uses its model unawares."""

from __future__ import annotations

import math

import numpy as np

from ..program.workload import Trained
from ..spec.arrays import Array
from .base import Job

_ROUNDING = 1e-6
_RISING = "log_likelihood_per_token"
_OF_TRAINING = ("objective", _RISING, "relative_error")
"""These go before a measure of held-out data, which overfitting can make worse."""


def training_warning(job: Job, trained: Trained) -> str | None:
    """One sentence on what is wrong with the model, if anything is."""
    names = trained.arrays if trained.parameters is None else trained.parameters
    parameters = [trained.arrays[name] for name in names]
    measures = getattr(job.scenario.workload, "measures", ("relative_error",))
    measure = next((name for name in (*_OF_TRAINING, *measures) if name in measures), None)
    last = trained.quality.get(measure) if measure else None
    words = str(measure).replace("_", " ")
    if not all(map(_is_finite, parameters)):
        return "Training failed: the model holds numbers that are not finite."
    if measure in _OF_TRAINING and (last is None or not math.isfinite(last)):
        return f"Training failed: the {words} at the end is not a finite number."
    if parameters and not any(array.any() for array in parameters):
        is_lasso = getattr(job.scenario.workload, "loss", None) == "lasso"
        hint = " A smaller workload.regularization keeps more features." if is_lasso else ""
        return f"Training learned nothing: the model's weights are all zero.{hint}"
    if measure is None or last is None:
        return None
    if measure == "relative_error" and last > 1 - _ROUNDING:
        return (
            f"Training learned nothing: the relative error is {last:.4g}, "
            "and that of all-zero factors is 1."
        )
    if (first := job.first_quality().get(measure)) is None:
        return None
    loss = first - last if measure == _RISING else last - first
    change = f"the {words} went from {first:.6g} to {last:.6g}"
    return (
        f"Training ended worse than it began: {change}." if loss > _ROUNDING * abs(first) else None
    )


def _is_finite(array: Array) -> bool:
    if array.dtype.kind != "f" or not array.size:
        return True
    return bool(np.isfinite([array.min(), array.max()]).all())
