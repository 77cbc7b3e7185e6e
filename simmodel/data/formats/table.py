"""A parsed table, and its columns as numbers or labels. A faulty cell is named by its line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...spec.arrays import Array, Floats, Ints
from ...spec.data_keys import Column
from ...spec.errors import InputError, suggestion
from ...spec.machine import require_memory
from .contents import first_bad, value_problem
from .layout import MISSING, is_word
from .source import Source

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_ROWS, _BYTES_A_CELL = 100, 24
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([\s,.'’])\d{3}(\1\d{3})*([.,]\d+)?")
_OTHER_SIGNS = str.maketrans("D−", "e-")  # Fortran writes 1D+03
_NO_ID = ("", "NA", "N/A", "#N/A")


@dataclass(frozen=True, eq=False)
class Table:
    source: Source
    frame: pd.DataFrame
    titles: Sequence[str]
    """What a message calls each column."""
    line_of: Callable[[int], int | None] = lambda _: None
    decimal: str = "."
    header: Sequence[str] = ()
    header_line: int = 0
    index: int = 0
    """How many of the first columns are known to be an index."""

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def width(self) -> int:
        return len(self.titles)

    def fault(self, row: int, problem: str) -> InputError:
        line = self.line_of(row)
        return self.source.fault(problem if line else f"in row {row + 1}, {problem}", line)

    def listed(self, columns: Sequence[int]) -> str:
        *first, last = (self.titles[n] for n in columns[:6])
        last = f"{len(columns) - 5:,} more" if len(columns) > 6 else last
        return f"{', '.join(first)} and {last}" if first else last

    def find(self, column: Column, key: str) -> int:
        """The place from 0 of a column that a key gives by its name, or by its position from 1."""
        if isinstance(column, int) and column <= self.width:
            return column - 1
        named = [n for n, name in enumerate(self.header) if name == str(column)]
        alike = [n for n, name in enumerate(self.header) if name.lower() == str(column).lower()]
        if len(found := named or alike) == 1:
            return found[0]
        hint = f"give a position from 1 to {self.width}"
        if self.header and not found and isinstance(column, str):
            hint = suggestion(column, [name[:30] for name in self.header])
        count = "more than one" if found else "no"
        problem = f"{self.source.path.name} has {count} column {column!r:.60}"
        raise InputError(f"{problem}; {hint}", key=("workload", key))

    def sample(self, column: int) -> list[str]:
        """The first cells that are not empty."""
        return [str(cell).strip() for cell in self.frame[column][:_SAMPLE_ROWS].dropna()]

    def empty_columns(self) -> list[int]:
        return [int(n) for n in np.flatnonzero(self.frame[:1].isna()) if not self.frame[n].count()]

    def holds_text(self, column: int) -> bool:
        sample = [] if self.holds_numbers(column) else self.sample(column)
        return 2 * sum(map(is_word, sample)) >= len(sample) > 0

    def holds_numbers(self, column: int) -> bool:
        return self.frame[column].dtype.kind in "biuf"

    def numbers(self, column: int, advice: str = "") -> Array:
        """Whole numbers stay whole."""
        cells = self.frame[column]
        if not self.holds_numbers(column):  # pandas leaves 1_000 as text, and any faulty cell
            codes, words = cells.astype(str).factorize()
            parsed = [_number(word, self.decimal) for word in words]
            numbers = np.array([*parsed, np.nan])[codes]
        else:
            numbers = cells.to_numpy()
        if numbers.dtype.kind == "f" and (faulty := np.isnan(numbers)).any():
            cell = cells.iloc[row := int(faulty.argmax())]
            word = "" if cells.isna().iloc[row] else str(cell).strip()
            problem = f"{self.titles[column]} is {_cell_problem(word, advice)}"
            if row == 0 and self.source.format == "table" and not self.header:
                problem += "; if this line is the header, set `header: true`"
            raise self.fault(row, problem)
        return np.asarray(numbers)

    def values(self, columns: Sequence[int], advice: str = "") -> Floats:
        """A row for each line, and in the range that the workload takes."""
        frame, purpose = self.frame[list(columns)], self.source.purpose
        if all(dtype.kind in "biuf" for dtype in frame.dtypes):
            values = np.ascontiguousarray(frame.to_numpy(float))
            if first_bad(values, purpose) is None:
                return values
        values = np.column_stack([self.numbers(n, advice) for n in columns]).astype(float)
        if (place := first_bad(values, purpose)) is not None:
            row, at = divmod(place, len(columns))
            raise self.fault(row, value_problem(self.titles[columns[at]], values[row, at]))
        return values

    def entry_values(self, column: int | None) -> Floats:
        """Of a table with an entry in each row. With no column, each is 1."""
        return np.ones(len(self)) if column is None else self.values([column])[:, 0]

    def whole_numbers(self, column: int, least: int = 0, most: int | None = None) -> Ints:
        """`most` is what the file's header declares, if it has one."""
        numbers = self.numbers(column)
        faulty = (numbers < least) | (numbers > (np.inf if most is None else most))
        if numbers.dtype.kind not in "iu":  # past 2⁵³, a float may stand for two ids
            faulty |= (np.floor(numbers, dtype=float) != numbers) | (numbers >= 2**53)
        if faulty.any():
            span = "up" if most is None else f"to {most:,}, as the header declares"
            found = f"{self.titles[column]} is {numbers[row := int(faulty.argmax())]:.15g}"
            raise self.fault(row, f"{found}, expected a whole number from {least} {span}")
        return numbers if numbers.dtype.kind in "iu" else numbers.astype(np.int64)

    def labels(self, column: int) -> tuple[Ints, Array] | None:
        """Each row's place among the sorted labels, and those. None for a column of numbers.

        One word among numbers, such as that of a row of totals, is a fault and no label.
        """
        if self.holds_numbers(column):
            return None
        cells: Any = self.frame[column].astype(str)
        codes, found = cells.fillna("").factorize()
        words = list(itertools.islice((n for n, x in enumerate(found) if is_word(x.strip())), 2))
        is_stray = len(words) == 1 and np.count_nonzero(codes == words[0]) == 1 < len(found) - 1
        if not words or (is_stray and not any(MISSING.fullmatch(x) for x in found)):
            return None
        found = found if found.str.isascii().all() else found.str.normalize("NFC")
        ranks, labels = found.str.strip().factorize(sort=True)
        if (missing := labels.isin(_NO_ID)[ranks]).any():
            row = int(missing[codes].argmax())
            raise self.fault(row, f"{self.titles[column]} is missing ({found[codes[row]]!r})")
        return ranks[codes], labels.to_numpy(object)

    def targets(self, column: int) -> Array:
        """The label of each row, as text or as numbers."""
        classes = self.labels(column)
        return classes[1][classes[0]] if classes else self.entry_values(column)


def _number(word: str, decimal: str) -> float:
    try:
        return float(word.replace(decimal, ".").translate(_OTHER_SIGNS))
    except ValueError:
        return np.nan


def _cell_problem(word: str, advice: str) -> str:
    if _THOUSANDS.fullmatch(word):
        return f"{word!r}, which is ambiguous; save numbers without thousands separators"
    return f"{word[:30]!r}, which is not a number{advice * is_word(word)}" if word else "empty"


def column_titles(header: Sequence[str], width: int) -> list[str]:
    names = itertools.zip_longest(range(1, width + 1), header)
    return [f"column {n} ({name[:30]})" if name else f"column {n}" for n, name in names]


def table_of(array: Array, source: Source) -> Table:
    import pandas as pd

    return Table(source, pd.DataFrame(array), column_titles((), array.shape[1]))


def require_room(source: Source, cells: float, text_bytes: int = 0) -> None:
    require_memory(2 * text_bytes + _BYTES_A_CELL * cells, "this table", where=str(source.path))
