"""What every workload promises, checked under every strategy and driver.

The built-in workloads pass it, and so should a plugin:

    def test_contract():
        simmodel.contract.check({"kind": "mine", "size": 100})
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .api.predict import estimate, simulate
from .api.saving import model_folder
from .execution.measurement import measured_result, task_of
from .job.building import job_of
from .plugins import Workload
from .program.executor import find_executor, silent
from .program.workload import Cut, Numerics, Quality, Shard
from .spec.errors import InputError
from .spec.loading import load_scenario
from .spec.results import Result
from .spec.scenario import Scenario
from .spec.workloads import FactorizationSpec, TrainingSpec
from .workloads.catalogue import kind_of, workload_of

__all__ = ["ContractError", "check"]

_ITERATIONS, _WORKERS = 2, 3
_EXPECTED_BYTES = 0.1
"""How far the bytes that are expected of a shape may be from those of generated data."""
_ESTIMATED_BYTES = 0.05
_RISING = ("log_likelihood_per_token",)
_MODELS: tuple[dict[str, Any], ...] = (
    *({"model": letter} for letter in "ABCD"),
    {"model": "C", "workers": 2, "threads": 2, "syncs_per_iteration": 2},
)
_SCHEMES: tuple[dict[str, Any], ...] = (
    {"scheme": 1, "workers": 2},
    *({"scheme": scheme} for scheme in (2, 3, "grid")),
)


class ContractError(AssertionError):
    """Its message has a line for each broken promise."""


@dataclass(frozen=True)
class _Case:
    workload: Mapping[str, Any]
    strategy: Mapping[str, Any]

    def written(self, **changes: Any) -> dict[str, Any]:
        if self.workload.get("kind") == "traffic":  # its flows name the nodes, and run once
            return {"workload": dict(self.workload), "cluster": "ethernet-tree"}
        workload = {"iterations": _ITERATIONS, **self.workload, **changes}
        return {"workload": workload, "strategy": {"workers": _WORKERS, **self.strategy}}

    @cached_property
    def scenario(self) -> Scenario:
        return load_scenario(self.written()).scenario

    @property
    def name(self) -> str:
        words = [value for value in self.workload.values() if isinstance(value, str)]
        settings = [f"{key} {value}" for key, value in self.strategy.items()]
        return ", ".join([" ".join(word for word in words if len(word) < 20), *settings])

    @property
    def trains(self) -> bool:
        return isinstance(self.scenario.workload, TrainingSpec | FactorizationSpec)

    @property
    def has_exact_sizes(self) -> bool:
        spec = self.scenario.workload
        if isinstance(spec, Workload):
            return spec.expected() is None
        return getattr(spec, "shape", None) is None

    @property
    def is_repeatable(self) -> bool:
        """Under A and D the order of updates follows the clock."""
        return self.strategy.get("model") not in ("A", "D")

    @cached_property
    def simulated(self) -> Result:
        """With the data, if it has any."""
        return simulate(self.written(), numerics=self.trains)

    def alone(self, spec: TrainingSpec) -> Numerics:
        """Freshly loaded, for one worker."""
        if settle := kind_of(spec).settled:
            spec = settle(spec, self.scenario.strategy, self.scenario.seed)[0]
        return workload_of(spec, self.scenario.seed).numerics(Cut(1, 1))

    @cached_property
    def first_quality(self) -> Quality:
        """Before training, or of a factorization after one iteration."""
        if not isinstance(spec := self.scenario.workload, TrainingSpec):
            return simulate(self.written(iterations=1), numerics=True).quality or {}
        numerics = self.alone(spec)
        return numerics.quality([numerics.shard(0).snapshot()])


def check(
    *workloads: Mapping[str, Any], executors: Sequence[str] = ("threads", "mpi")
) -> list[str]:
    """Each is the `workload` of a scenario, and should be small. Gives the cases that passed.

    Raises ContractError. Each executor is started once, for all cases.
    """
    cases = [case for workload in workloads for case in _cases(workload)]
    broken = [f"{case.name}: {fault}" for case in cases for fault in _predicted(case)]
    for workload in workloads:
        whole = _Case(workload, {})
        broken += [f"{whole.name}: {fault}" for fault in _restored(whole)]
    for name in executors:
        broken += _run(cases, name)
    if broken:
        raise ContractError("\n".join(broken))
    return [case.name for case in cases]


def _run(cases: Sequence[_Case], name: str) -> Iterator[str]:
    executor = find_executor(name)
    with ExitStack() as stack:
        tasks = [
            replace(
                task_of(case.name, job_of(case.scenario), executor),
                model_folder=stack.enter_context(model_folder()),
            )
            for case in cases
        ]
        for case, task, tally in zip(cases, tasks, executor.execute(tasks, silent), strict=True):
            faults = _measured(case, measured_result(task, [tally], executor))
            yield from (f"{case.name}, on {name}: {fault}" for fault in faults)


def _cases(workload: Mapping[str, Any]) -> list[_Case]:
    """A model that the workload calls unsound is passed over."""
    spec = _Case(workload, {}).scenario.workload
    if isinstance(spec, FactorizationSpec):
        schemes = _SCHEMES if spec.kind == "nmf" else [{"scheme": 3}]
        return [_Case(workload, strategy) for strategy in schemes]
    if not isinstance(spec, TrainingSpec):
        return [_Case(workload, {})]
    sound = [each for each in _MODELS if not kind_of(spec).unsound(spec, each["model"])]
    if not sound:
        raise InputError("no model is sound for it", key=("workload", "kind"))
    return [_Case(workload, strategy) for strategy in sound]


def _traffic(result: Result) -> list[tuple[int, int]]:
    return [(each.bytes_sent, each.bytes_received) for each in (*result.workers, *result.servers)]


def _predicted(case: _Case) -> Iterator[str]:
    sized, sent = simulate(case.written()), case.simulated.bytes_sent
    if case.has_exact_sizes and _traffic(sized) != _traffic(case.simulated):
        yield f"sizes alone move {_traffic(sized)} bytes, and the data {_traffic(case.simulated)}"
    elif abs(sized.bytes_sent - sent) > _EXPECTED_BYTES * sent:
        yield f"the expected sizes send {sized.bytes_sent:,} bytes, and the data {sent:,}"
    estimated = estimate(case.written())
    if abs(estimated.bytes_sent - sized.bytes_sent) > _ESTIMATED_BYTES * sized.bytes_sent:
        yield f"the estimate sends {estimated.bytes_sent:,} bytes, not {sized.bytes_sent:,}"
    if case.trains:
        yield from _improved(case, case.simulated)


def _improved(case: _Case, result: Result) -> Iterator[str]:
    """On any of its measures, since one of held-out data may get worse."""
    before, after = case.first_quality, result.quality or {}
    gains = []
    for name in getattr(case.scenario.workload, "measures", ("relative_error",)):
        first, last = before.get(name), after.get(name)
        if first is not None and last is not None and np.isfinite(last):
            gains.append(last > first if name in _RISING else last < first)
    if not any(gains):
        yield f"its quality did not improve: {dict(before)} at first, and {after} at last"


def _measured(case: _Case, result: Result) -> Iterator[str]:
    if _traffic(result) != _traffic(case.simulated):
        yield f"it moved {_traffic(result)} bytes, and the simulation {_traffic(case.simulated)}"
    if not case.trains:
        return
    yield from _improved(case, result)
    simulated = case.simulated.model or {}
    if case.is_repeatable and (name := _differing(result.model or {}, simulated)):
        yield f"its '{name}' is not the simulation's; does all its randomness come from the seed?"


def _differing(arrays: Mapping[str, Any], others: Mapping[str, Any]) -> str | None:
    def same(one: Any, other: Any) -> bool:
        if np.shape(one) != np.shape(other) or np.asarray(one).dtype.kind != "f":
            return bool(np.array_equal(one, other))
        return bool(np.allclose(one, other, rtol=1e-5, atol=1e-8, equal_nan=True))

    names = sorted({*arrays, *others})
    return next((name for name in names if not same(arrays.get(name), others.get(name))), None)


def _sweep(numerics: Numerics, shard: Shard, rows: Any, totals: Any) -> None:
    for piece in range(len(numerics.sizes.demand)):
        shard.update(piece, 0, rows, numerics.sizes.visits(0, piece).positions, totals)


def _restored(case: _Case) -> Iterator[str]:
    """A shard that takes up another's saved state goes on as that one does."""
    if not isinstance(spec := case.scenario.workload, TrainingSpec):
        return
    first, second = case.alone(spec), case.alone(spec)
    shard, fresh = first.shard(0), second.shard(0)
    rows, totals = first.initial_rows(0, first.sizes.edges.item(-1)), first.initial_totals()
    _sweep(first, shard, rows, totals)
    fresh.restore({name: np.array(array) for name, array in shard.save().items()})
    _sweep(second, fresh, others := rows.copy(), totals.copy())
    _sweep(first, shard, rows, totals)
    if name := _differing(shard.save() | {"rows": rows}, fresh.save() | {"rows": others}):
        yield f"after a checkpoint its '{name}' differs; is all its state in the model or values?"
