"""Rewrites a `steps` workload for strong and weak scaling to other numbers of workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...spec.collectives import COLLECTIVES
from ...spec.formulas import parse_formula, replace_names
from ...spec.steps import StepsSpec

Fields = dict[str, Any]

_PARTS = ("load", "steps", "evaluate")
_SIZES = ("shift", "send", "push", "pull", "read", "write", *sorted({*COLLECTIVES} - {"barrier"}))


def _fields(spec: StepsSpec) -> Fields:
    return spec.model_dump(mode="json", exclude_defaults=True)


def _all_steps(steps: list[Fields], skip: str = "") -> Iterator[Fields]:
    """Yield the steps and those inside them, except for any that has the key `skip`."""
    for step in steps:
        if skip not in step:
            yield step
            yield from _all_steps(step.get("steps", []), skip)


def _compute_of(step: Fields) -> Fields:
    """Return a step's `compute` keys, after expanding a bare time in place."""
    if not isinstance(step.get("compute", {}), dict):
        step["compute"] = {"each": step["compute"]}
    return step.get("compute", {})  # type: ignore[no-any-return]


def _dependents(spec: StepsSpec) -> set[str]:
    """Return the names whose values depend on the number of workers."""
    names = {"workers"}
    for name, value in (spec.let or {}).items():
        if parse_formula(str(value)).names & names:
            names.add(name)
    return names


def shared_out(spec: StepsSpec, planned: int, workers: int) -> StepsSpec:
    """Return the job for strong scaling, in which the total work stays the same.

    If the computation depends on the number of workers, the job already says how it divides.
    Otherwise the workers divide what the `planned` number compute and read, except under `only`.
    """
    fields, dependents = _fields(spec), _dependents(spec)
    steps = [step for part in _PARTS for step in _all_steps(fields.get(part, []))]
    computes = [_compute_of(step) for step in steps]
    formulas = [value for each in computes for key, value in each.items() if key != "kernel"]
    formulas += [step.get("repeat", 1) for step in steps if "compute" in step or "steps" in step]
    if any("total" in each for each in computes) or any(
        parse_formula(str(text)).names & dependents for text in formulas
    ):
        return spec
    for step in (each for part in _PARTS for each in _all_steps(fields.get(part, []), "only")):
        _scale(_compute_of(step), lambda text: f"({text}) * {planned} / {workers}")
        if "read" in step and not parse_formula(str(step["read"])).names & dependents:
            step["read"] = f"({step['read']}) * {planned} / {workers}"
    return StepsSpec.model_validate(fields)


def grown(spec: StepsSpec, planned: int) -> StepsSpec:
    """Return the job for weak scaling, in which the work per worker stays the same.

    Each worker computes, sends and reads as much per iteration as one of the `planned` number.
    Only its peers and the number of rounds change.
    """
    fields, let = _fields(spec), spec.let or {}
    names = {"workers": f"({planned})", "worker": f"(worker % {planned})"}
    names |= {name: f"{name}_as_planned" for name in let}
    fields["let"] = let | {names[name]: replace_names(str(let[name]), names) for name in let}
    if "memory" in fields:
        fields["memory"] = replace_names(fields["memory"], names)
    for part in _PARTS:
        _keep_amounts(fields.get(part, []), names, "")
    return StepsSpec.model_validate(fields)


def _keep_amounts(steps: list[Fields], names: Mapping[str, str], outer: str) -> None:
    """Fix each amount at its planned value. `outer` makes up for changes in the enclosing repeats.

    Under `only` a worker takes just some of the repeats, as in a pipeline, so nothing is made up.
    """
    for step in steps:
        factor, compute = outer, _compute_of(step)
        if "only" in step:
            factor = ""
        elif isinstance(repeat := step.get("repeat"), str):
            factor += f" * ({replace_names(repeat, names)}) / max(1, {repeat})"

        def kept(text: object, factor: str = factor) -> str:
            return f"({replace_names(str(text), names)}){factor}"

        if "total" in compute:
            compute["each"] = f"({compute.pop('total')}) / workers"
        _scale(compute, kept)
        for key in compute.keys() & {"width", "working_set"}:
            compute[key] = replace_names(str(compute[key]), names)
        step |= {key: kept(step[key]) for key in _SIZES if key in step}
        _keep_amounts(step.get("steps", []), names, factor)


def _scale(compute: Fields, scaled: Callable[[object], str]) -> None:
    if "each" in compute:
        compute["each"] = scaled(compute["each"])
    for key in compute.keys() & {"units", "rows"}:
        compute[key] = f"ceil({scaled(compute[key])})"


@dataclass(frozen=True)
class StepsScaling:
    """The scaling of steps that were written for so many workers."""

    spec: StepsSpec
    workers: int

    def strong(self, workers: int) -> StepsSpec:
        return shared_out(self.spec, self.workers, workers)

    def weak(self, workers: int) -> StepsSpec:
        return self.spec if workers == self.workers else grown(self.spec, self.workers)
