"""A job that is described in steps, on another number of workers than it was planned for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..spec.collectives import COLLECTIVES
from ..spec.formulas import parse_formula, with_names
from ..spec.steps import StepsSpec

Fields = dict[str, Any]

_PARTS = ("load", "steps", "evaluate")
_SIZES = ("shift", "send", "push", "pull", "read", "write", *sorted({*COLLECTIVES} - {"barrier"}))


def _fields(spec: StepsSpec) -> Fields:
    return spec.model_dump(mode="json", exclude_defaults=True)


def _all_steps(steps: list[Fields]) -> Iterator[Fields]:
    for step in steps:
        yield step
        yield from _all_steps(step.get("steps", []))


def _compute_of(step: Fields) -> Fields:
    """In its long form, which then stands in the step."""
    if not isinstance(step.get("compute", {}), dict):
        step["compute"] = {"each": step["compute"]}
    return step.get("compute", {})  # type: ignore[no-any-return]


def _dependents(spec: StepsSpec) -> set[str]:
    """The names whose values depend on the number of workers."""
    names = {"workers"}
    for name, value in (spec.let or {}).items():
        if parse_formula(str(value)).names & names:
            names.add(name)
    return names


def shared_out(spec: StepsSpec, planned: int, workers: int) -> StepsSpec:
    """For strong scaling. A job whose computation depends on the number of workers says itself how
    it divides. In any other, the workers share out what the planned number compute and read."""
    fields, dependents = _fields(spec), _dependents(spec)
    steps = [step for part in _PARTS for step in _all_steps(fields.get(part, []))]
    computes = [_compute_of(step) for step in steps]
    formulas = [value for each in computes for key, value in each.items() if key != "kernel"]
    formulas += [step.get("repeat", 1) for step in steps if "compute" in step or "steps" in step]
    if any("total" in each for each in computes) or any(
        parse_formula(str(text)).names & dependents for text in formulas
    ):
        return spec
    for compute in computes:
        _scale(compute, lambda text: f"({text}) * {planned} / {workers}")
    for step in steps:
        if "read" in step and not parse_formula(str(step["read"])).names & dependents:
            step["read"] = f"({step['read']}) * {planned} / {workers}"
    return StepsSpec.model_validate(fields)


def grown(spec: StepsSpec, planned: int) -> StepsSpec:
    """For weak scaling: on any number of workers, each computes, sends and reads in an iteration
    what one of the planned number does. Only who talks to whom, and in how many rounds, changes."""
    fields, let = _fields(spec), spec.let or {}
    names = {"workers": f"({planned})", "worker": f"(worker % {planned})"}
    names |= {name: f"{name}_as_planned" for name in let}
    fields["let"] = let | {names[name]: with_names(str(let[name]), names) for name in let}
    if "memory" in fields:
        fields["memory"] = with_names(fields["memory"], names)
    for part in _PARTS:
        _keep_amounts(fields.get(part, []), names, "")
    return StepsSpec.model_validate(fields)


def _keep_amounts(steps: list[Fields], names: Mapping[str, str], outer: str) -> None:
    """`outer` is a factor that makes up for the repeats around these steps."""
    for step in steps:
        factor, compute = outer, _compute_of(step)
        if isinstance(repeat := step.get("repeat"), str):
            factor += f" * ({with_names(repeat, names)}) / max(1, {repeat})"

        def kept(text: object, factor: str = factor) -> str:
            return f"({with_names(str(text), names)}){factor}"

        if "total" in compute:
            compute["each"] = f"({compute.pop('total')}) / workers"
        _scale(compute, kept)
        for key in compute.keys() & {"width", "working_set"}:
            compute[key] = with_names(str(compute[key]), names)
        step |= {key: kept(step[key]) for key in _SIZES if key in step}
        _keep_amounts(step.get("steps", []), names, factor)


def _scale(compute: Fields, scaled: Callable[[object], str]) -> None:
    if "each" in compute:
        compute["each"] = scaled(compute["each"])
    for key in compute.keys() & {"units", "rows"}:
        compute[key] = f"ceil({scaled(compute[key])})"
