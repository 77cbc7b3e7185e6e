"""Delimited text, parsed by pandas. Every line is a whole row, a comment or blank."""

from __future__ import annotations

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...spec.errors import InputError
from .layout import (
    SEPARATORS,
    content_lines,
    filled,
    layout_of,
    records,
    separator_of,
    without_comments,
)
from .source import Source
from .table import Table, column_titles, require_room
from .text import Text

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
