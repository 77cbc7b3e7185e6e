"""A parsed table, and its columns as numbers or labels. A faulty cell is named by its line.

Delimited text, parsed by pandas. Every line is a whole row, a comment or blank.
"""

from __future__ import annotations

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...spec.arrays import Array, Floats, Ints
from ...spec.data import Column
from ...spec.errors import InputError, suggestion
from ...spec.host import require_memory
from .contents import first_bad, value_problem
from .dialect import (
    MISSING,
    SEPARATORS,
    Text,
    content_lines,
    filled,
    is_word,
    layout_of,
    records,
    separator_of,
    without_comments,
)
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


MAX_COLUMNS = 200_000
_DOUBLE_COLONS = re.compile(r"[^\s,;:]++::[^\s,;:]++::")
"""The larger MovieLens sets part their cells so."""


def _shows_decimal(mark: str, text: Text) -> bool:
    """In 1,234 the mark may part thousands. In 1,5 or 0,234 it cannot, and a date shows nothing."""
    fraction = r"(?<=\d.)(?<!\.\d.)(?<!\.\d\d.)(?:\d\d?|\d{4,}|(?<!\d\d.)(?<=0.)\d+|\d+(?=[eE]))"
    return bool(text.find(rf'[{mark}]{fraction}(?:[eE][-+]?\d+)?["\s;|]'))


def _decimal_mark(text: Text, separator: str, fault: Callable[[str, int], InputError]) -> str:
    if separator == ",":
        quoted_number = r'"-?(0,\d+|\d++,(\d\d?|\d{4,}))([eE][-+]?\d+)?"'
        return "," if '"' in text.signs and text.find(quoted_number) else "."
    mark = "," if "," in text.signs and _shows_decimal(",", text) else "."
    has_points = (mark == "," or separator == ";") and "." in text.signs
    may_group = has_points and not _shows_decimal(".", text)
    if may_group and (found := text.find(r'(?<![^;|\s"])-?[1-9]\d{0,2}\.\d{3}["\s;|]')):
        number, above = found
        problem = f"the point in {number[:-1]!r} is ambiguous; leave it out or use a comma"
        raise fault(problem, above)
    return mark


def _is_padded(text: Text, separator: str) -> bool:
    """Whether any cell starts with a space."""
    if separator == " " or " " not in text.signs:
        return False
    starts_padded = any(piece.startswith(" ") for piece in text.pieces)
    return starts_padded or f"{separator} " in text or "\n " in text


def parse(
    source: Source, text: Text, separator: str, titles: Sequence[str], line_at: Callable[[int], int]
) -> Table:
    """Rows with a cell for each title. `line_at` gives the line that has so many above it."""
    import pandas as pd

    def fault(problem: str, above: int) -> InputError:
        return source.fault(problem, line_at(above))

    def line_of(row: int) -> int:
        return line_at(next(itertools.islice(records(text, separator), row, None), (0,))[0])

    width, start = len(titles), "".join(piece[: 2**16] for piece in text.pieces[:2])
    cells = min(len(start), width * (start.count("\n") + 1))
    require_room(source, cells * len(text) / max(1, len(start)), len(text))
    first_rows = itertools.islice(records(text, separator), 10)
    decimal = _decimal_mark(text, separator, fault)
    read: Any = functools.partial(
        pd.read_csv,
        sep=r"\s+" if separator == " " else separator,
        decimal=decimal,
        names=range(max([width, *(len(row) for _, row in first_rows)])),
        na_values=[""],
        keep_default_na=False,
        skipinitialspace=_is_padded(text, separator),  # which halves the speed
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                frame = read(text.stream())
            except pd.errors.ParserError:  # a later row may end in more empty cells than these
                _require_whole_rows(text, separator, titles, fault)
                read = functools.partial(read, usecols=range(width))
                frame = read(text.stream())
            # Where text begins far down a column, an id such as 007 above it has lost its zeros.
            if mixed := [n for n, dtype in enumerate(frame.dtypes) if dtype == np.dtype(object)]:
                frame = read(text.stream(), dtype=dict.fromkeys(mixed, str))
    except (ValueError, OverflowError) as error:
        _require_whole_rows(text, separator, titles, fault)
        raise source.fault(f"this is not a table ({str(error).strip():.200})") from None
    if frame[width - 1].hasnans:
        frame = frame.dropna(how="all", ignore_index=True)
    # pandas fills a short row with blanks, and a stray quotation mark joins two rows in one.
    may_be_long = frame.shape[1] > width and frame.iloc[:, width:].notna().any(axis=None)
    may_be_joined = '"' in text.signs and len(frame) < text.line_count
    if frame[width - 1].hasnans or may_be_long or may_be_joined:
        _require_whole_rows(text, separator, titles, fault)
    return Table(source, frame, titles, line_of, decimal)


def _require_whole_rows(
    text: Text, separator: str, titles: Sequence[str], fault: Callable[[str, int], InputError]
) -> None:
    for above, cells in records(text, separator, strict=True):
        if not cells:
            raise fault("a quotation mark on this line is not closed where its cell ends", above)
        if not len(filled(cells)) <= len(titles) <= len(cells):
            found = separator.join(cells)[:40]
            problem = f"found {found!r}, expected {len(titles):,} cells"
            problem += (
                f" separated by {SEPARATORS[separator]}" if separator != ":" else ", as in 7:1"
            )
            is_cut = above + 1 >= text.line_count and len(cells) < len(titles)
            raise fault(f"{problem}; the file may be cut short" if is_cut else problem, above)


def _uncomment_header(text: Text) -> Text:
    """NumPy's savetxt writes its header as the last line of a comment."""
    comment = list(itertools.takewhile(lambda line: line.startswith("#"), text.lines()))
    if not comment or not comment[-1].startswith("# "):
        return text
    return Text(["".join(comment[:-1]), comment[-1][2:], *text.below(len(comment)).pieces])


def read_delimited(source: Source) -> Table:
    text = source.text()
    if _DOUBLE_COLONS.match(source.head[-1].text):
        text = text.map(lambda piece: piece.replace("::", "\t"))
    if source.keys.header:
        text = _uncomment_header(text)
    separator = separator_of(head := content_lines(text))
    # Below one word, 0,5 is one number if that is a header, and two if it is a title.
    is_paired = len(head) > 1 and all(re.fullmatch(r"-?\d++,\d++", x.text) for x in head[1:])
    may_be_one_column = (
        is_paired and "," not in head[0].text and head[1].number == head[0].number + 1
    )
    separator = ";" if may_be_one_column and source.keys.header else separator
    if len(head[-1].text.split(separator.strip() or None, MAX_COLUMNS)) > MAX_COLUMNS:
        raise source.fault(f"a table may have {MAX_COLUMNS:,} columns; save it as .npy")
    layout = layout_of(head, separator, source.keys.header)
    if layout.may_have_header or (may_be_one_column and source.keys.header is None):
        problem = "this line may be the header or not; set `header: true` or `header: false`"
        raise source.fault(problem, head[len(layout.titles) * layout.may_have_header].number)
    first, width = layout.first_line, max(1, layout.width)
    id_columns = width * layout.has_text_ids
    text = text.below(first - 1).map(lambda piece: without_comments(piece, separator, id_columns))
    titles = column_titles(layout.header, width)
    if not len(table := parse(source, text, separator, titles, lambda above: first + above)):
        raise source.fault("the file holds no rows of numbers", head[0].number)
    source.note_titles(layout.titles)
    commas = ", with decimal commas" if table.decimal == "," else ""
    header = f"line {layout.header_line} is its header" if layout.header else "it has no header"
    source.notes.append(f"The data is separated by {SEPARATORS[separator]}{commas}, and {header}.")
    return replace(table, header=layout.header, header_line=layout.header_line)
