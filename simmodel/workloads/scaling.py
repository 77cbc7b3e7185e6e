"""Scales a workload's shape with the number of workers, for a plan's weak scaling."""

from __future__ import annotations

import math
from typing import Any, get_args

from pydantic import ValidationError

from ..data.reading import DataFile
from ..spec.data import READING_KEYS, DataKeys
from ..spec.errors import InputError
from ..spec.section import Section


class ShapeScaling:
    """The scaling of a workload that has a `shape`, or data to which one can be fitted."""

    def __init__(self, spec: Section, workers: int, divided: tuple[str, ...] = ("rows",)) -> None:
        """`divided` names the sides of the shape whose work is divided among the workers."""
        self._spec, self._workers, self._divided = spec, workers, divided
        self._shape = _shape_of(spec)

    def strong(self, workers: int) -> Section:
        return self._spec

    def weak(self, workers: int) -> Section | None:
        spec = self._spec
        if self._shape is None:
            return None
        if workers == self._workers and not getattr(spec, "data", None):
            return spec
        sizes = _grown_sizes(self._shape, self._divided, workers / self._workers)
        files = {"data", "vocabulary", "start", *READING_KEYS}
        fields = spec.model_dump(mode="json", exclude_unset=True, exclude=files) | {"shape": sizes}
        return type(spec).model_validate(fields)


def _shape_of(workload: Section) -> Section | None:
    """Return its own shape, or one fitted to its data."""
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


def _grown_sizes(shape: Section, sides: tuple[str, ...], factor: float) -> dict[str, Any]:
    """Every size grows whose work the workers divide, or else each would have less to do."""

    def grown(size: int, by: float = factor) -> int:
        return max(1, round(size * by))

    sizes = {key: value for key, value in vars(shape).items() if value is not None}
    if "dimensions" in sides:
        sizes["dimensions"], sides = tuple(map(grown, sizes["dimensions"])), ()
    elif len(sides) == 2 and "nonzeros" not in sizes:  # each worker keeps its number of cells
        columns = grown(sizes["columns"], math.sqrt(factor))
        rows = grown(sizes["rows"], factor * sizes["columns"] / columns)
        return sizes | {"rows": rows, "columns": columns}
    growing = sizes.keys() & {"documents", "tokens", "nonzeros", *sides}
    return sizes | {key: grown(sizes[key]) for key in growing}
