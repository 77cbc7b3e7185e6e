"""Quality against iterations, from numerics in virtual time."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..api.predicting import simulate
from ..spec.arrays import Floats
from ..spec.errors import InputError
from ..spec.scenario import Scenario
from ..spec.training import TrainingSpec

_DIVERGED = 1e30


def workload_key(scenario: Scenario, name: str) -> Any:
    """None where its kind of workload has no such key."""
    return getattr(scenario.workload, name, None)


def evaluated_every(scenario: Scenario) -> int:
    """As a run does."""
    most = 10 if isinstance(scenario.workload, TrainingSpec) else 5
    default = min(most, max(1, workload_key(scenario, "iterations") // 20))
    return int(workload_key(scenario, "evaluate_every") or default)


def trained_curve(scenario: Scenario, measure: str, **changes: object) -> tuple[Floats, Floats]:
    """The iterations that were evaluated, and the measure at each."""
    fields = scenario.model_dump(mode="json", exclude_none=True)
    workload = fields["workload"] | {"sample": None} | changes
    fields["workload"] = {key: value for key, value in workload.items() if value is not None}
    fields["cluster"].pop("failures", None)
    fields.pop("checkpoint", None)
    try:
        curve = simulate(fields, numerics=True).curve
    except InputError as error:
        in_sample = error.key == ("workload", "data") and "data" in changes
        where = None if error.where == "scenario" else error.where
        key = ("workload", "sample") if in_sample else error.key
        raise type(error)(error.problem, where=where, key=key) from None
    iterations, values = np.array(
        [(point["iteration"], point[measure]) for point in curve], float
    ).T
    return iterations, np.nan_to_num(values, nan=_DIVERGED)
