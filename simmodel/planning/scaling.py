"""A scenario on other numbers of workers, with the same data or with the same for each."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, get_args

from pydantic import ValidationError

from ..data.reading import DataFile
from ..job.site import site_of
from ..job.steps import own_servers
from ..spec.data import READING_KEYS, DataKeys
from ..spec.errors import InputError
from ..spec.scenario import Scenario
from ..spec.section import Section
from ..spec.steps import StepsSpec
from ..spec.workloads import LinearSpec, MfSpec, NmfSpec, NtfSpec
from . import scaled_steps


def on_workers(scenario: Scenario, workers: int | None) -> Scenario:
    changes = {"workers": workers, "grid": None}
    return scenario.model_copy(update={"strategy": scenario.strategy.model_copy(update=changes)})


def most_workers(scenario: Scenario) -> int:
    return len(site_of(on_workers(scenario, None), own_servers(scenario)).ring)


def doublings(most: int, also: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {also, most})


def _shape_of(workload: Section) -> Section | None:
    """Its own, or one fitted to its data."""
    from ..data.shapes import shape_of  # SciPy is slow to import

    if given := getattr(workload, "shape", None):
        return given if isinstance(given, Section) else None
    if not isinstance(workload, DataKeys):
        return None
    kind = get_args(type(workload).model_fields["shape"].annotation)[0]
    try:
        sizes = vars(shape_of(DataFile.of(workload), getattr(workload, "kind", None)))
        fitted: Section = kind(**{key: sizes[key] for key in sizes.keys() & kind.model_fields})
    except (InputError, ValidationError):
        return None
    return fitted


def _divided_sides(workload: Section) -> tuple[str, ...]:
    """The sides of a matrix whose work is divided among the workers."""
    if isinstance(workload, NmfSpec) or (isinstance(workload, MfSpec) and workload.solver == "ccd"):
        return "rows", "columns"
    if isinstance(workload, LinearSpec) and (workload.solver, workload.loss) == ("cd", "lasso"):
        return ("columns",)
    return ("rows",)


def _grown_sizes(workload: Section, shape: Section, factor: float) -> dict[str, Any]:
    """Every size grows whose work the workers divide, or else each would have less to do."""

    def grown(size: int, by: float = factor) -> int:
        return max(1, round(size * by))

    sizes = {key: value for key, value in vars(shape).items() if value is not None}
    sides = _divided_sides(workload)
    if isinstance(workload, NtfSpec):
        sizes["dimensions"] = tuple(map(grown, sizes["dimensions"]))
    elif len(sides) == 2 and "nonzeros" not in sizes:  # each worker keeps its number of cells
        columns = grown(sizes["columns"], math.sqrt(factor))
        rows = grown(sizes["rows"], factor * sizes["columns"] / columns)
        return sizes | {"rows": rows, "columns": columns}
    growing = sizes.keys() & {"documents", "tokens", "nonzeros", *sides}
    return sizes | {key: grown(sizes[key]) for key in growing}


class Growth:
    """Of the data of a scenario that has so many workers. What would not be valid is None."""

    def __init__(self, scenario: Scenario, workers: int) -> None:
        self._scenario, self._workers = scenario, workers
        self._shape = _shape_of(scenario.workload)

    def _with(self, workload: Callable[[], Section], workers: int) -> Scenario | None:
        try:
            return on_workers(self._scenario.model_copy(update={"workload": workload()}), workers)
        except ValidationError:
            return None

    def strong(self, workers: int) -> Scenario | None:
        if workers == self._workers:
            return self._scenario
        if isinstance(spec := self._scenario.workload, StepsSpec):
            return self._with(
                lambda: scaled_steps.shared_out(spec, self._workers, workers), workers
            )
        return on_workers(self._scenario, workers)

    def weak(self, workers: int) -> Scenario | None:
        """None also where the data has no shape to grow."""
        spec = self._scenario.workload
        as_written = isinstance(spec, StepsSpec) or (
            self._shape and not getattr(spec, "data", None)
        )
        if workers == self._workers and as_written:
            return self._scenario
        if isinstance(spec, StepsSpec):
            return self._with(lambda: scaled_steps.grown(spec, self._workers), workers)
        if self._shape is None:
            return None
        sizes = _grown_sizes(spec, self._shape, workers / self._workers)
        files = {"data", "vocabulary", "start", *READING_KEYS}
        fields = spec.model_dump(mode="json", exclude_unset=True, exclude=files) | {"shape": sizes}
        return self._with(lambda: type(spec).model_validate(fields), workers)
