"""The array that a table stands for: dense, or entries whose ids become indices."""

from __future__ import annotations

import numpy as np

from ...spec.arrays import Array, Floats, Ints
from ..entries import Entries
from .contents import Cells, canonical, require_nonzero
from .roles import Roles
from .source import Purpose
from .table import Table


def array_of(table: Table, is_dense: bool = False) -> tuple[Entries | Floats, Array | None]:
    """With a dense table's labels, if they are needed. `is_dense` rules out triplets."""
    roles, purpose = Roles(table), table.source.purpose
    if not is_dense and roles.are_triplets():
        return _renumbered(table, roles), None
    columns, label = roles.dense()
    text, advice = [str(n + 1) for n in columns if table.holds_text(n)][:20], ""
    if text:
        advice = f"; to leave it out, set `ignore: [{', '.join(text)}]`"
    if text and purpose in (Purpose.LABELLED, Purpose.ANY):
        advice += f", or if it holds the labels, `label: {text[0]}`"
    table.source.column_names = tuple(table.header[n] for n in columns if n < len(table.header))
    require_nonzero(values := table.values(columns, advice), table.source)
    return values, None if label is None else table.targets(label)


def _renumbered(table: Table, roles: Roles) -> Entries:
    ids, value = roles.triplets(table.source.purpose is Purpose.TENSOR)
    texts = {column: table.labels(column) for column in ids}
    numbers = {column: table.whole_numbers(column) for column in ids if not texts[column]}
    first = int(all(each.all() for each in numbers.values()))
    indices, labels = zip(*(texts[n] or _positions(numbers[n], first) for n in ids), strict=True)
    for column, names in zip(ids, labels, strict=True):
        if names is not None:
            kind = "numbers with wide gaps" if column in numbers else "text, compared exactly"
            table.source.notes.append(
                f"The ids in {table.titles[column]} are {kind}, so its {len(names):,} labels, "
                f"{names[0]!s:.30} to {names[-1]!s:.30}, are renumbered in sorted order."
            )
    cells = Cells([int(each.max()) + 1 for each in indices], indices, table.entry_values(value))
    has_labels = any(names is not None for names in labels)
    return entries_in(table, roles, value, cells, labels if has_labels else ())


def _positions(ids: Ints, first: int) -> tuple[Ints, Array | None]:
    """The indices of whole numbers, and their labels if they use less than half of their range."""
    import pandas as pd

    if (largest := int(ids.max())) <= 2 * len(ids) + 1:
        is_used = np.zeros(largest + 1, bool)
        is_used[ids] = True
        if 2 * np.count_nonzero(is_used) >= largest + 1 - first:
            return ids - first, None
    indices, labels = pd.factorize(ids, sort=True, size_hint=2**10)
    return indices, np.asarray(labels)


def entries_in(
    table: Table, roles: Roles, value: int | None, cells: Cells, ids: tuple[Array | None, ...] = ()
) -> Entries:
    """A tensor's whole values may be one more id. Positions that repeat are a sign of that."""
    entries = canonical(table.source, [cells], ids)
    is_tensor = len(cells.indices) > 2 or table.source.purpose is Purpose.TENSOR
    if value is None or not is_tensor or not roles.is_value_assumed:
        return entries
    has_repeats = len(entries.values) < np.count_nonzero(cells.values)
    if has_repeats and table.frame[value].dtype.kind in "iu":
        row = int(table.frame.duplicated(list(range(value))).argmax())
        problem = f"this position is repeated, so {table.titles[value]} may be one more id; set "
        problem += f"`columns: {{value: none}}` if it is, or `columns: {{value: {value + 1}}}`"
        raise table.fault(row, f"{problem} to add up the repeats")
    return entries
