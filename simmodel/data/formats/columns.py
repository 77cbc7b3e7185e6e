"""Which columns of a table are ids, values or labels. A table that can mean two things is refused.

The rules are those of docs/data.md.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ...spec.arrays import Array, Floats, Ints
from ...spec.data_keys import Columns
from ...spec.errors import InputError
from ..entries import Entries
from .contents import Cells, canonical, require_nonzero
from .layout import VALUE_NAME, is_word
from .source import Purpose
from .table import Table

_ROWS = "row|user|customer|doc(ument)?|source|src|from|i"
_COLUMNS = "col(umn)?|item|movie|product|artist|track|song|book|word|term|target|dst|to|j"
_ENDING = "s?[ _.-]?(id|idx|ind|index)?"
_ROW_NAME, _COLUMN_NAME = (re.compile(rf"(?i)({words}){_ENDING}") for words in (_ROWS, _COLUMNS))
_KEY_NAME = re.compile(r"(?i:id|index|.+[ _.-]id)|.*[a-z]I[dD]")
_ID_NAME = re.compile(
    rf"(?i:({_ROWS}|{_COLUMNS}|[kl]){_ENDING}|.+[ _.-]id|asin|isbn|(mode|dim|index)[ _]?\d)"
    r"|.*[a-z]I[dD]"
)
_LABEL_NAME = re.compile(r"(?i)(label|class|target|outcome|response|y)([ _.-]?id)?")
_TIME = re.compile(r"\d{9,}(\.\d*)?|\d+[-/.]\d+[-/.]\d+.*")
_WIDEST_IN_DOUBT = 6


class TableReader:
    def __init__(self, table: Table) -> None:
        self.table, self.source, self.purpose = table, table.source, table.source.purpose
        self.given = self.source.keys.columns or Columns()
        ignored = {table.find(each, "ignore") for each in self.source.keys.ignore or ()}
        ignored |= {n for n in table.empty_columns() if not any(table.header[n : n + 1])}
        if table.header[:1] == [""] and table.width > 1:  # the index of pandas or R
            ignored.add(0)
        self.kept = [column for column in range(table.width) if column not in ignored]
        if not self.kept or not len(table):
            raise self.source.fault("the table has no rows, or no column that is not ignored")

    def read(self, is_dense: bool = False) -> tuple[Entries | Floats, Array | None]:
        """The array, and a dense table's labels. With `is_dense`, only a key makes it sparse."""
        self._refuse_a_row_as_header()
        keys = self.source.keys
        is_told = is_dense or keys.format or self.source.file.label
        if keys.format == "triplets" or keys.columns or (not is_told and self._is_sparse()):
            return self._sparse(), None
        return self._dense()

    def _named(self, name: re.Pattern[str], columns: Sequence[int] | None = None) -> list[int]:
        header = self.table.header
        columns = self.kept if columns is None else columns
        return [n for n in columns if n < len(header) and name.fullmatch(header[n])]

    def _listed(self, columns: Sequence[int]) -> str:
        *first, last = [self.table.titles[n] for n in columns[:6]] or ["no column"]
        last = f"{len(columns) - 5:,} more" if len(columns) > 6 else last
        return f"{', '.join(first)} and {last}" if first else last

    def _holds_times(self, column: int) -> bool:
        return all(map(_TIME.fullmatch, self.table.sample(column)))

    def _may_hold_ids(self, column: int) -> bool:
        numbers = (cell for cell in self.table.sample(column) if not is_word(cell))
        return not any(re.match(r"-\d|\d*[.,]0*[1-9]|.*e-", cell) for cell in numbers)

    def _is_unique(self, columns: list[int]) -> bool:
        return not self.table.frame.duplicated(columns).any()

    def _in_doubt(self, problem: str) -> InputError:
        return self.source.fault(problem, self.table.line_of(0))

    def _refuse_a_row_as_header(self) -> None:
        """Where ids are text, a first row whose value is a word looks like a header."""
        if self.source.keys.header or self._named(_ID_NAME) or self._named(VALUE_NAME):
            return
        for column, name in enumerate(self.table.header[:_WIDEST_IN_DOUBT]):
            if self.table.holds_text(column) and self.table.frame[column].eq(name).any():
                problem = f"the header's {name[:30]!r} is also a cell of column {column + 1}, so "
                problem += "it may be a row; mend it, or set `header: true`"
                raise self.source.fault(problem, (self.table.line_of(0) or 1) - 1)

    def _is_sparse(self) -> bool:
        table, kept = self.table, self.kept
        ids, values = self._named(_ID_NAME), self._named(VALUE_NAME)
        if self.purpose in (Purpose.POINTS, Purpose.LABELLED):
            return len(ids) >= 2 and bool(values) and len(kept) <= 4
        if self.purpose is Purpose.TENSOR or (len(ids) >= 2 and (values or ids[:2] == kept[:2])):
            return True
        if len(kept) < 2 or not all(map(self._may_hold_ids, kept[:2])):
            return False
        names_one_id = self._named(_ROW_NAME, kept[:2]) or self._named(_COLUMN_NAME, kept[:2])
        if table.holds_text(kept[1]) or (names_one_id and values and values[:1] == kept[2:3]):
            return True
        if not table.header and self._shows_its_values():
            return True
        has_row_names = len(kept) > 3 and self._names_rows() and self._is_unique(kept[:1])
        if len(kept) > _WIDEST_IN_DOUBT or has_row_names:
            return False
        # As triplets, no row and no column would have two entries, and no job learns from those.
        is_scattered = all(self._is_unique([column]) for column in kept[:2])
        if self.purpose is Purpose.ANY and table.header and is_scattered:
            self.source.notes.append("To train nmf or mf on this table, set `format: dense`.")
            return False
        raise self._may_be_either()

    def _shows_its_values(self) -> bool:
        """Whether two ids are followed by fractions, or by one column and then time stamps."""
        if len(kept := self.kept) == 3:
            return not self._may_hold_ids(kept[2]) and self._is_unique(kept[:2])
        return len(kept) == 4 and self._holds_times(kept[3])

    def _may_be_either(self) -> InputError:
        table, width = self.table, len(self.kept)
        problem = (
            f"{self._listed(self.kept[:2])} may hold ids, or the values of a dense table; set "
        )
        problem += "`format: triplets`" if width > 2 else "`columns: {value: none}`"
        problem += " or `format: dense`"
        if width > 3 and self.purpose is Purpose.ANY:
            problem += ", or `format: tns` for a tensor"
        elif not table.header and width == 3 and table.sample(2)[:1] == [str(len(table) - 1)]:
            problem += ", or `format: uci` if the first line holds the sizes"
        return self._in_doubt(problem)

    def _names_rows(self) -> bool:
        """Whether the first column is an id or an index. In a matrix it may also be any text."""
        if self.kept[0] != 0 or len(self.kept) < 2 or not self.table.header:
            return False
        in_matrix = self.purpose not in (Purpose.POINTS, Purpose.LABELLED, Purpose.ANY)
        is_name = self._named(_ID_NAME, [0]) or self.table.holds_text(0)
        return bool(self._named(_KEY_NAME, [0]) or (in_matrix and is_name))

    def _dense(self) -> tuple[Floats, Array | None]:
        table, label = self.table, self._label() if self.purpose is Purpose.LABELLED else None
        used = [n for n in self.kept[self._names_rows() :] if n != label]
        is_matrix = self.purpose in (Purpose.MATRIX, Purpose.RATINGS, Purpose.CORPUS)
        if is_matrix and len(used) == 1 and table.header and not self.source.keys.format:
            problem = f"expected two columns of ids beside {self._listed(used)}; for a matrix of "
            raise self._in_doubt(f"{problem}one column, set `format: dense`")
        if not used:
            raise self.source.fault("a table needs a column of labels and at least one more")
        text = [n for n in used if table.holds_text(n)]
        advice = f"; to leave it out, set `ignore: [{', '.join(str(n + 1) for n in text[:20])}]`"
        if text and self.purpose in (Purpose.LABELLED, Purpose.ANY):
            advice += f", or if it holds the labels, `label: {text[0] + 1}`"
        values = table.values(used, self.purpose, advice if text else "")
        require_nonzero(values, self.source)
        what = "a dense table" + (
            f" whose labels are {table.titles[label]}" if label is not None else ""
        )
        self._note(what, [*used, label])
        return values, None if label is None else table.targets(label)

    def _label(self) -> int:
        if (given := self.source.file.label) is not None:
            return self.table.find(given, "label")
        named, last = self._named(_LABEL_NAME), self.kept[-1]
        first = self.kept[self._names_rows() and self.kept[0] not in named]
        if side := self.source.file.label_column:
            return first if side == "first" else last
        if not named or last in named:
            return last
        if named[0] != first and (name := self.table.header[named[0]]).lower() != "y":
            problem = f"the labels may be {name} or the last column; set `label: {name}`"
            raise self._in_doubt(f"{problem} or `label: {last + 1}`")
        return first if named[0] == first else last

    def _note(self, what: str, used: Sequence[int | None]) -> None:
        unused = sorted(set(range(self.table.width)) - set(used))
        without = f", without {self._listed(unused)}" if unused else ""
        self.source.notes.append(f"The data is read as {what}{without}.")

    def roles(self, is_tensor: bool) -> tuple[list[int], int | None]:
        """The columns of the ids, and that of the values."""
        given, table = self.given, self.table
        ids = [table.find(each, "columns") for each in given.ids]
        value = None
        if given.value is not None and not given.has_no_value:
            value = table.find(given.value, "columns")
        if len({*ids, value}) <= len(ids):
            raise InputError("this names one column twice", key=("workload", "columns"))
        free = [n for n in self.kept if n != value]
        # An id may be named like a value, so a later column goes first.
        named = sorted(self._named(VALUE_NAME, free), key=lambda n: n in free[:2])
        ids = ids or self._ids(free, named[0] if named and not given.value else value, is_tensor)
        if given.value is None:
            value = self._value([n for n in free if n not in ids], ids)
        return ids, value

    def _ids(self, free: list[int], value: int | None, is_tensor: bool) -> list[int]:
        free = [n for n in free if n != value]
        named = self._named(_ID_NAME, free)
        if is_tensor:
            if value is None and not self.given.has_no_value:
                return named if len(named) > 2 and named == free[: len(named)] else free[:-1]
            return [n for n in free if n < (value or self.table.width)]
        before = [n for n in named if n < (value or 0)]
        ids = before if len(before) >= 2 else named if len(named) >= 2 else free[:2]
        if len(ids) > 2 and self.purpose is not Purpose.ANY:
            example = f"{{row: {ids[0] + 1}, column: {ids[1] + 1}}}"
            raise self._in_doubt(
                f"{self._listed(ids)} are all ids; choose two, as in `columns: {example}`"
            )
        is_turned = self._named(_COLUMN_NAME, ids[:1]) and self._named(_ROW_NAME, ids[1:])
        return ids[::-1] if is_turned and len(ids) == 2 else ids

    def _value(self, rest: list[int], ids: list[int]) -> int:
        table = self.table
        found = self._named(VALUE_NAME, rest) or [n for n in rest if not self._holds_times(n)]
        found = [n for n in found if not table.holds_text(n)] or found
        is_told = self.source.keys.format or self.source.keys.columns
        if len(found) == 1 or (found and is_told and not table.header):
            return found[0]
        named = "".join(f"{key}: {n + 1}, " for key, n in zip(("row", "column"), ids, strict=False))
        start = "`columns: {" + (named if self.given.ids and len(ids) == 2 else "") + "value: "
        if found:
            problem = f"any of {self._listed(found)} may hold the values; choose one, as in "
            raise self._in_doubt(f"{problem}{start}{found[0] + 1}}}`")
        problem = f"no column holds values for the ids in {self._listed(ids)}; if each entry is 1, "
        raise self._in_doubt(f"{problem}set {start}none}}`")

    def _sparse(self) -> Entries:
        table = self.table
        ids, value = self.roles(self.purpose is Purpose.TENSOR)
        if len(ids) < 2:
            raise self._in_doubt("expected two or more columns of ids, and found fewer")
        self.note_roles(ids, value)
        texts = [table.labels(column) for column in ids]
        numbers = {
            n: table.whole_numbers(n) for n, text in zip(ids, texts, strict=True) if not text
        }
        first = int(all(each.all() for each in numbers.values()))
        axes = [text or _positions(numbers[n], first) for n, text in zip(ids, texts, strict=True)]
        for column, (_, labels) in zip(ids, axes, strict=True):
            if labels is not None:
                kind = "numbers with wide gaps" if column in numbers else "text"
                self.source.notes.append(
                    f"The ids in {table.titles[column]} are {kind}, so its {len(labels):,} labels, "
                    f"{labels[0]!s:.30} to {labels[-1]!s:.30}, are renumbered in sorted order."
                )
            if labels is not None and column not in numbers and (twins := _twins(labels)):
                self.source.notes.append(f"{twins} are two labels, since text is compared exactly.")
        indices, all_labels = zip(*axes, strict=True)
        cells = Cells([int(each.max()) + 1 for each in indices], indices, self.values(value))
        has_labels = any(labels is not None for labels in all_labels)
        return self.entries(cells, value, all_labels if has_labels else ())

    def note_roles(self, ids: list[int], value: int | None) -> None:
        values = (
            "a value of 1 for each" if value is None else f"values in {self.table.titles[value]}"
        )
        self._note(f"entries with ids in {self._listed(ids)}, and {values}", [*ids, value])

    def values(self, column: int | None) -> Floats:
        table = self.table
        return np.ones(len(table)) if column is None else table.values([column], self.purpose)[:, 0]

    def entries(
        self, cells: Cells, value: int | None, ids: tuple[Array | None, ...] = ()
    ) -> Entries:
        """A tensor's whole values may be one more id. Positions that repeat are a sign of that."""
        entries = canonical(self.source, [cells], ids)
        is_assumed = self.given.value is None and not self._named(VALUE_NAME)
        if (
            value is None
            or not is_assumed
            or len(cells.indices) < 3 - (self.purpose is Purpose.TENSOR)
        ):
            return entries
        is_whole = self.table.frame[value].dtype.kind in "iu"
        if is_whole and len(entries.values) < np.count_nonzero(cells.values):
            import pandas as pd

            row = int(pd.DataFrame(dict(enumerate(cells.indices))).duplicated().argmax())
            problem = (
                f"this position is repeated, so {self.table.titles[value]} may be one more id; "
            )
            problem += (
                f"set `columns: {{value: none}}` if it is, or `columns: {{value: {value + 1}}}`"
            )
            raise self.table.fault(row, f"{problem} to add up the repeats")
        return entries


def _twins(labels: Array) -> str:
    """Two that differ only in letter case, if there are any."""
    seen: dict[str, str] = {}
    twins = (x for x in labels.tolist() if seen.setdefault(x.lower(), x) is not x)
    return next((f"{seen[x.lower()][:30]!r} and {x[:30]!r}" for x in twins), "")


def _positions(ids: Ints, first: int) -> tuple[Ints, Array | None]:
    """The indices of whole numbers, and their labels if they use less than half of their range."""
    if (largest := int(ids.max())) <= 2 * len(ids) + 1:
        is_used = np.zeros(largest + 1, bool)
        is_used[ids] = True
        if 2 * np.count_nonzero(is_used) >= largest + 1 - first:
            return ids - first, None
    import pandas as pd

    codes, labels = pd.factorize(ids, sort=True, size_hint=2**10)
    return codes, np.asarray(labels)
