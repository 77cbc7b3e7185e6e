"""Tables: parsing delimited text with pandas, and reading columns as numbers or labels.

Every line must be a complete row, a comment or blank. An error names the line of the bad cell.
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
from .contents import first_invalid, value_problem
from .dialect import (
    MISSING,
    SEPARATORS,
    Text,
    content_lines,
    is_word,
    layout_of,
    separator_of,
    split_rows,
    without_comments,
    without_trailing_blanks,
)
from .source import Source

if TYPE_CHECKING:
    import pandas as pd

MAX_COLUMNS = 200_000
_SAMPLE_ROWS, _BYTES_PER_CELL = 100, 24
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([\s,.'’])\d{3}(\1\d{3})*([.,]\d+)?")
_OTHER_SIGNS = str.maketrans("D−", "e-")  # Fortran writes 1D+03
_MISSING_IDS = ("", "NA", "N/A", "#N/A")
_DOUBLE_COLONS = re.compile(r"[^\s,;:]++::[^\s,;:]++::")
"""The separator of the larger MovieLens data sets."""


@dataclass(frozen=True, eq=False)
class Table:
    """A parsed table, which knows the line of each row for error messages."""

    source: Source
    frame: pd.DataFrame
    titles: Sequence[str]
    """What a message calls each column."""
    line_of: Callable[[int], int | None] = lambda _: None
    decimal: str = "."
    header: Sequence[str] = ()
    header_line: int = 0
    index: int = 0
    """The number of leading columns that are known to be an index."""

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
        """Return the index of the column that `key` gives by name or by position from 1."""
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
        """Return a column's first cells that are not empty."""
        return [str(cell).strip() for cell in self.frame[column][:_SAMPLE_ROWS].dropna()]

    def empty_columns(self) -> list[int]:
        return [int(n) for n in np.flatnonzero(self.frame[:1].isna()) if not self.frame[n].count()]

    def holds_text(self, column: int) -> bool:
        sample = [] if self.holds_numbers(column) else self.sample(column)
        return 2 * sum(map(is_word, sample)) >= len(sample) > 0

    def holds_numbers(self, column: int) -> bool:
        return self.frame[column].dtype.kind in "biuf"

    def numbers(self, column: int, advice: str = "") -> Array:
        """Return a column as numbers. Integers stay integers."""
        cells = self.frame[column]
        if not self.holds_numbers(column):  # pandas leaves 1_000 as text, and any invalid cell
            codes, words = cells.astype(str).factorize()
            parsed = [_number(word, self.decimal) for word in words]
            numbers = np.array([*parsed, np.nan])[codes]
        else:
            numbers = cells.to_numpy()
        if numbers.dtype.kind == "f" and (invalid := np.isnan(numbers)).any():
            cell = cells.iloc[row := int(invalid.argmax())]
            word = "" if cells.isna().iloc[row] else str(cell).strip()
            problem = f"{self.titles[column]} is {_cell_problem(word, advice)}"
            if row == 0 and self.source.format == "table" and not self.header:
                problem += "; if this line is the header, set `header: true`"
            raise self.fault(row, problem)
        return np.asarray(numbers)

    def values(self, columns: Sequence[int], advice: str = "") -> Floats:
        """Return these columns as a matrix, after checking that the workload can use the values."""
        frame, purpose = self.frame[list(columns)], self.source.purpose
        if all(dtype.kind in "biuf" for dtype in frame.dtypes):
            values = np.ascontiguousarray(frame.to_numpy(float))
            if first_invalid(values, purpose) is None:
                return values
        values = np.column_stack([self.numbers(n, advice) for n in columns]).astype(float)
        if (place := first_invalid(values, purpose)) is not None:
            row, at = divmod(place, len(columns))
            raise self.fault(row, value_problem(self.titles[columns[at]], values[row, at]))
        return values

    def entry_values(self, column: int | None) -> Floats:
        """Return the values of a table with one entry per row. With no column, all are 1."""
        return np.ones(len(self)) if column is None else self.values([column])[:, 0]

    def whole_numbers(self, column: int, least: int = 0, most: int | None = None) -> Ints:
        """Return a column as integers from `least` to `most`, which the header declares."""
        numbers = self.numbers(column)
        invalid = (numbers < least) | (numbers > (np.inf if most is None else most))
        if numbers.dtype.kind not in "iu":  # past 2⁵³, a float may stand for two ids
            invalid |= (np.floor(numbers, dtype=float) != numbers) | (numbers >= 2**53)
        if invalid.any():
            span = "up" if most is None else f"to {most:,}, as the header declares"
            found = f"{self.titles[column]} is {numbers[row := int(invalid.argmax())]:.15g}"
            raise self.fault(row, f"{found}, expected a whole number from {least} {span}")
        return numbers if numbers.dtype.kind in "iu" else numbers.astype(np.int64)

    def labels(self, column: int) -> tuple[Ints, Array] | None:
        """Return each row's index among the sorted labels, and the labels. None for numbers.

        A single word among numbers, such as that of a row of totals, is an error and not a label.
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
        if (missing := labels.isin(_MISSING_IDS)[ranks]).any():
            row = int(missing[codes].argmax())
            raise self.fault(row, f"{self.titles[column]} is missing ({found[codes[row]]!r})")
        return ranks[codes], labels.to_numpy(object)

    def targets(self, column: int) -> Array:
        """Return the label of each row, as text or as numbers."""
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
    if not word:
        return "empty"
    return f"{word[:30]!r}, which is not a number{advice if is_word(word) else ''}"


def column_titles(header: Sequence[str], width: int) -> list[str]:
    """Return the name by which messages refer to each column."""
    names = itertools.zip_longest(range(1, width + 1), header)
    return [f"column {n} ({name[:30]})" if name else f"column {n}" for n, name in names]


def table_of(array: Array, source: Source) -> Table:
    """Wrap a two-dimensional array as a table without a header."""
    import pandas as pd

    return Table(source, pd.DataFrame(array), column_titles((), array.shape[1]))


def require_table_memory(source: Source, cells: float, text_bytes: int = 0) -> None:
    require_memory(2 * text_bytes + _BYTES_PER_CELL * cells, "this table", where=str(source.path))


def _shows_decimal(mark: str, text: Text) -> bool:
    """Return whether `mark` is provably decimal, as in 1,5 or 0,234, but not 1,234 or a date."""
    fraction = r"(?<=\d.)(?<!\.\d.)(?<!\.\d\d.)(?:\d\d?|\d{4,}|(?<!\d\d.)(?<=0.)\d+|\d+(?=[eE]))"
    return bool(text.find(rf'[{mark}]{fraction}(?:[eE][-+]?\d+)?["\s;|]'))


def _decimal_mark(text: Text, separator: str, fault: Callable[[str, int], InputError]) -> str:
    if separator == ",":
        quoted_number = r'"-?(0,\d+|\d++,(\d\d?|\d{4,}))([eE][-+]?\d+)?"'
        return "," if '"' in text.punctuation and text.find(quoted_number) else "."
    mark = "," if "," in text.punctuation and _shows_decimal(",", text) else "."
    has_points = (mark == "," or separator == ";") and "." in text.punctuation
    may_group = has_points and not _shows_decimal(".", text)
    if may_group and (found := text.find(r'(?<![^;|\s"])-?[1-9]\d{0,2}\.\d{3}["\s;|]')):
        number, above = found
        problem = f"the point in {number[:-1]!r} is ambiguous; leave it out or use a comma"
        raise fault(problem, above)
    return mark


def _is_padded(text: Text, separator: str) -> bool:
    """Return whether any cell starts with a space."""
    if separator == " " or " " not in text.punctuation:
        return False
    starts_padded = any(piece.startswith(" ") for piece in text.pieces)
    return starts_padded or f"{separator} " in text or "\n " in text


def parse_table(
    source: Source, text: Text, separator: str, titles: Sequence[str], line_at: Callable[[int], int]
) -> Table:
    """Parse rows with one cell per title. `line_at` maps a line's offset in `text` to the file."""
    import pandas as pd

    def fault(problem: str, above: int) -> InputError:
        return source.fault(problem, line_at(above))

    def line_of(row: int) -> int:
        return line_at(next(itertools.islice(split_rows(text, separator), row, None), (0,))[0])

    width, start = len(titles), "".join(piece[: 2**16] for piece in text.pieces[:2])
    cells = min(len(start), width * (start.count("\n") + 1))
    require_table_memory(source, cells * len(text) / max(1, len(start)), len(text))
    first_rows = itertools.islice(split_rows(text, separator), 10)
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
    may_be_joined = '"' in text.punctuation and len(frame) < text.line_count
    if frame[width - 1].hasnans or may_be_long or may_be_joined:
        _require_whole_rows(text, separator, titles, fault)
    return Table(source, frame, titles, line_of, decimal)


def _require_whole_rows(
    text: Text, separator: str, titles: Sequence[str], fault: Callable[[str, int], InputError]
) -> None:
    for above, cells in split_rows(text, separator, strict=True):
        if not cells:
            raise fault("a quotation mark on this line is not closed where its cell ends", above)
        if not len(without_trailing_blanks(cells)) <= len(titles) <= len(cells):
            found = separator.join(cells)[:40]
            problem = f"found {found!r}, expected {len(titles):,} cells"
            problem += (
                f" separated by {SEPARATORS[separator]}" if separator != ":" else ", as in 7:1"
            )
            is_truncated = above + 1 >= text.line_count and len(cells) < len(titles)
            raise fault(f"{problem}; the file may be cut short" if is_truncated else problem, above)


def _uncomment_header(text: Text) -> Text:
    """Uncomment a header, which NumPy's savetxt writes as the last line of a comment."""
    comment = list(itertools.takewhile(lambda line: line.startswith("#"), text.lines()))
    if not comment or not comment[-1].startswith("# "):
        return text
    return Text(["".join(comment[:-1]), comment[-1][2:], *text.below(len(comment)).pieces])


def read_delimited(source: Source) -> Table:
    """Read a table of delimited text, detecting its separator, header and decimal mark."""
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
        problem = "this line may be a header or a row; set `header: true` or `header: false`"
        raise source.fault(problem, head[len(layout.titles) * layout.may_have_header].number)
    first, width = layout.first_line, max(1, layout.width)
    id_columns = width * layout.has_text_ids
    text = text.below(first - 1).map(lambda piece: without_comments(piece, separator, id_columns))
    titles = column_titles(layout.header, width)
    if not len(table := parse_table(source, text, separator, titles, lambda above: first + above)):
        raise source.fault("the file holds no rows of numbers", head[0].number)
    source.note_titles(layout.titles)
    commas = ", with decimal commas" if table.decimal == "," else ""
    header = f"line {layout.header_line} is its header" if layout.header else "it has no header"
    source.notes.append(f"The data is separated by {SEPARATORS[separator]}{commas}, and {header}.")
    return replace(table, header=layout.header, header_line=layout.header_line)
