"""Lines of `column:value` pairs after a label: svmlight, and LDA-C, whose label counts them.

scikit-learn's reader refuses unsorted pairs, which LDA-C has, and labels that are words. So the
pairs are put one on a line, and parsed as a table.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...spec.arrays import Array, Ints
from ..entries import Entries
from .contents import Cells, canonical
from .delimited import parse
from .source import Purpose, Source
from .table import Table, table_of
from .text import Text


def _split(text: str, first_line: int) -> tuple[list[int], list[str], list[int], str]:
    """Each row's line, label and number of pairs, and all the pairs with one on a line."""
    lines, labels, lengths, pairs = [], [], [], []
    for number, line in enumerate(text.replace('"', "").split("\n"), first_line):
        words = line.partition("#")[0].rstrip(",;").split()
        if words and not words[0].startswith("%"):
            lines.append(number)
            labels.append("" if ":" in words[0] else words.pop(0))
            words = words[bool(words and words[0].startswith("qid:")) :]
            lengths.append(len(words))
            pairs += words
    return lines, labels, lengths, "\n".join([*pairs, ""])


def _table(source: Source, pairs: str, lines: Ints) -> Table:
    titles = "the number before a colon", "the value"
    table = parse(
        source, Text([pairs]), ":", titles, lambda above: int(lines[min(above, len(lines) - 1)])
    )
    if len(table) != len(lines):
        line = lines[pairs.count("\n", 0, max(0, f"\n{pairs}".find("\n:")))]
        raise source.fault("found a colon with no numbers, expected a pair such as 7:1", line)
    return table


def pair_cells(source: Source) -> Iterator[tuple[Cells, list[int]]]:
    """With columns as the file counts them, and the line of each row."""
    rows = columns = 0
    for first_line, text in source.pieces(source.skip_titles()[0].number):
        lines, labels, lengths, pairs = _split(text, first_line)
        for line, label, length in zip(lines, labels, lengths, strict=True):
            if source.format == "lda-c" and not re.fullmatch(rf"{length}(\.0*)?", label):
                problem = f"the line declares {label[:30] or 'no number of'} entries, and has "
                problem += f"{length}; if it starts with a label, set `format: svmlight`"
                raise source.fault(problem, line)
        table = _table(source, pairs, np.repeat(np.array(lines, np.int32), lengths))
        row = np.repeat(np.arange(rows, rows + len(lines), dtype=np.int32), lengths)
        column = table.whole_numbers(0)
        rows, columns = rows + len(lines), max(columns, int(column.max(initial=0)) + 1)
        yield Cells((rows, columns), (row, column), table.entry_values(1), labels), lines


def read_pairs(source: Source) -> tuple[Entries, Array | None]:
    """The matrix, and its labels if they are needed."""
    pieces, lines = [], []
    for cells, own_lines in pair_cells(source):
        pieces.append(cells)
        lines += own_lines
    has_zero = not all(piece.indices[1].all() for piece in pieces)
    if source.format == "lda-c":
        if source.purpose is Purpose.LABELLED:
            problem = "each line starts with its number of entries, so this is a corpus with no "
            raise source.fault(f"{problem}labels; if they are labels, set `format: svmlight`")
        if not has_zero and not source.keys.format:
            source.notes.append("Each line counts its entries, so this is LDA-C, counted from 0.")
    elif has_zero:
        source.notes.append("Columns are counted from 0, since a 0 occurs.")
    else:
        for n, piece in enumerate(pieces):
            (rows, columns), (row, column) = piece.dimensions, piece.indices
            pieces[n] = replace(piece, dimensions=(rows, columns - 1), indices=(row, column - 1))
    entries = canonical(source, pieces)
    if source.purpose is not Purpose.LABELLED:
        return entries, None
    if source.file.label or source.file.label_column:
        source.notes.append("Each line starts with its label, so no column is taken for it.")
    words = table_of(np.array([[x] for piece in pieces for x in piece.labels], object), source)
    return entries, replace(words, titles=["the label"], line_of=lines.__getitem__).targets(0)
