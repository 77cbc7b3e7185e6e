"""Checks on the values and dimensions in a data file, and the canonical order of its entries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...compiled.jit import kernel
from ...spec.arrays import Array, Floats, Ints
from ...spec.host import require_memory
from ..sparse import Entries
from .source import Purpose, Source

_MAX_INDEX = 2**31 - 1
_MAX_VALUE = float(np.finfo(np.float32).max)
_BYTES_PER_INDEX = 16
"""The minimum that a factorization needs per row: an offset and one factor value."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A batch of a file's entries in the file's order, with the dimensions known so far."""

    dimensions: Sequence[int]
    indices: Sequence[Ints]
    """The indices along each mode, counted from 0."""
    values: Floats
    labels: Sequence[str] = ()
    """The label that starts each line of an svmlight file."""


def first_invalid(values: Array, purpose: Purpose) -> int | None:
    """Return the flat index of the first value that the workload cannot use, if any."""
    least = -_MAX_VALUE if purpose.is_signed else 0
    most = _MAX_INDEX if purpose is Purpose.CORPUS else _MAX_VALUE
    if purpose is Purpose.CORPUS:
        values = np.where(np.floor(values, dtype=float) == values, values, np.nan)
    if not values.size or least <= float(values.min()) <= float(values.max()) <= most:
        return None
    values = np.asarray(values, float)
    return int(((values >= least) & (values <= most)).argmin())


def value_problem(place: str, value: float) -> str:
    """Return the message for a value that `first_invalid` found."""
    need = f"a corpus holds counts, which are whole numbers up to {_MAX_INDEX:,}"
    if not math.isfinite(value):
        need = "values must be finite"
    elif abs(value) > _MAX_VALUE:
        need = f"values must fit float32, whose maximum is {_MAX_VALUE:.2g}"
    elif value < 0:
        need = "values must not be negative"
    return f"{place} is {value:g}; {need}"


def require_nonzero(values: Array, source: Source) -> None:
    """Refuse data that is empty or all zero."""
    if not (values.flat[:1000].any() or values.any()):
        problem = "all values are zero" if values.size else "the file holds no entries"
        raise source.fault(f"{problem}, so there is nothing to train on")


def require_dimensions(dimensions: Sequence[int], source: Source, line: int | None = None) -> None:
    """Refuse dimensions that are empty, too large for int32 indices, or too large for memory."""
    array = "an array of " + " × ".join(f"{size:,}" for size in dimensions)[:200]
    if min(dimensions) < 1:
        raise source.fault(f"{array} is empty", line)
    if max(dimensions) > _MAX_INDEX:
        raise source.fault(f"{array} is too large; a dimension is at most {_MAX_INDEX:,}", line)
    require_memory(_BYTES_PER_INDEX * sum(dimensions), array, where=source.fault("", line).where)


@kernel
def _is_sorted(indices: Ints) -> bool:
    for n in range(1, indices.shape[1]):
        for mode in range(len(indices)):
            if indices[mode, n] < indices[mode, n - 1]:
                return False
            if indices[mode, n] > indices[mode, n - 1]:
                break
    return True


@kernel
def _merge(indices: Ints, values: Floats, adding: bool) -> tuple[int, int]:
    """Merge duplicate positions in place. Return the numbers of entries kept and of duplicates."""
    kept, repeats = 0, 0
    for n in range(len(values)):
        if adding and values[n] == 0:
            continue
        same = kept > 0
        for mode in range(len(indices)):
            same = same and indices[mode, n] == indices[mode, kept - 1]
        if same:
            values[kept - 1] = values[n] + adding * values[kept - 1]
            repeats += 1
        else:
            for mode in range(len(indices)):
                indices[mode, kept] = indices[mode, n]
            values[kept] = values[n]
            kept += 1
    return kept, repeats


def _sort_order(indices: Ints, dimensions: Sequence[int]) -> Ints:
    """Return the stable sort order, so that duplicates are summed alike on every machine.

    Sorting keys that include their own position is several times faster than an argsort. If one key
    cannot hold all modes, the last modes are sorted first.
    """
    count, end, order = indices.shape[1], len(indices), None
    bits = count.bit_length()
    while end:
        fitting = (n for n in range(end) if math.prod(dimensions[n:end]) << bits < 2**63)
        start, keys = next(fitting, end - 1), np.zeros(count, np.int64)
        for mode in range(start, end):
            keys *= dimensions[mode]
            keys += indices[mode]
        keys = keys if order is None else keys[order]
        keys <<= bits
        keys += np.arange(count)
        keys.sort()
        keys &= (1 << bits) - 1
        order, end = keys if order is None else order[keys], start
    return np.asarray(order)


def canonical_entries(
    source: Source, pieces: Sequence[Cells], ids: tuple[Array | None, ...] = ()
) -> Entries:
    """Sort checked cells into `Entries`. Duplicates are summed, but the last of a rating wins."""
    values = np.concatenate([np.empty(0), *(piece.values for piece in pieces)])
    require_nonzero(values, source)
    require_dimensions(dimensions := tuple(pieces[-1].dimensions), source)
    indices = np.empty((len(dimensions), len(values)), np.int32)
    for mode, row in enumerate(indices):
        np.concatenate([piece.indices[mode] for piece in pieces], out=row, casting="unsafe")
    if not _is_sorted(indices):
        order = _sort_order(indices, dimensions)
        for array in (*indices, values):
            array[:] = array.take(order, mode="wrap")  # which checks no bounds
        del order
    kept, repeats = _merge(indices, values, adding := source.purpose is not Purpose.RATINGS)
    if (entry := first_invalid(values[:kept], source.purpose)) is not None:
        place = f"the value at {indices[:, entry].tolist()}, counted from 0 and summed,"
        raise source.fault(value_problem(place, values[entry]))
    if repeats:
        action = "are added to it" if adding else "replace the earlier ones"
        source.notes.append(f"Entries that repeat a position {action} ({repeats:,} in all).")
    if kept < len(values):
        indices, values = indices[:, :kept].copy(), values[:kept].copy()
    return Entries(dimensions, indices, values, ids)
