"""Readers of the sparse text formats.

UCI, Matrix Market and .tns have one line of coordinates per entry. svmlight and LDA-C have one line
of `column:value` pairs per row, after a label or the number of pairs. scikit-learn's reader refuses
LDA-C's unsorted pairs and labels that are words, so the pairs are parsed here as a table.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...spec.arrays import Array, Floats, Ints
from ...spec.errors import InputError, suggestion
from ..sparse import Entries
from .columns import ColumnRoles, checked_entries
from .contents import Cells, canonical_entries, require_dimensions, require_nonzero
from .dialect import Line, Text, cells_of, separator_of, without_comments
from .source import BANNER, Purpose, Source
from .table import Table, column_titles, parse_table, table_of

_BANNER_WORDS = (
    ("matrix",),
    ("coordinate", "array"),
    ("real", "double", "integer", "unsigned-integer", "pattern"),
    ("general", "symmetric", "hermitian"),
)


def _rows_below(source: Source, line: int) -> tuple[str, int]:
    """Return the separator of the lines below `line`, and the number of cells in the first."""
    if not (lines := [each for each in source.head if each.number > line]):
        return " ", 0
    separator = separator_of(lines).replace("\t", " ")
    return separator, len(cells_of(lines[0], separator))


def _table(source: Source, line: int, text: Text, separator: str, titles: Sequence[str]) -> Table:
    text = text.map(lambda piece: without_comments(piece, separator))
    return parse_table(source, text, separator, titles, lambda above: line + above)


def _declared_rows(
    source: Source, header: Line, titles: Sequence[str], count: int
) -> Iterator[Table]:
    """Yield the rows below a header in pieces, and check their number against the header's."""
    separator, found = _rows_below(source, header.number)[0], 0
    declared = f"the header declares {count:,} entries, and the file has"
    for line, piece in source.pieces(header.number + 1):
        table = _table(source, line, Text([piece]), separator, titles)
        if found + len(table) > count:
            raise table.fault(count - found, f"{declared} more")
        found += len(table)
        yield table
    if found < count:
        raise source.fault(f"{declared} {found:,}; it may be cut short", header.number)


def _cells(table: Table, sizes: Sequence[int], has_values: bool = True) -> Cells:
    indices = [table.whole_numbers(mode, 1, size) - 1 for mode, size in enumerate(sizes)]
    return Cells(sizes, indices, table.entry_values(2 if has_values else None))


def uci_cells(source: Source) -> Iterator[Cells]:
    """Yield the entries of a UCI bag of words in pieces.

    Three sizes (documents, words, entries) precede lines of `document word count`, counted from 1.
    """
    lines = source.skip_titles()
    header = lines[:1] if len(lines[0].sizes) == 3 else lines[:3]
    if len(sizes := [size for line in header for size in line.sizes]) != 3:
        problem = "a UCI file starts with three lines: documents, words, and entries"
        raise source.fault(problem, header[0].number)
    if len(header) == 1:
        source.notes.append(f"Line {header[0].number} is read as documents, words and entries.")
    require_dimensions(sizes[:2], source, header[0].number)
    titles = "the document", "the word", "the count"
    try:
        yield from (
            _cells(rows, sizes[:2]) for rows in _declared_rows(source, header[-1], titles, sizes[2])
        )
    except InputError as error:
        if len(header) == 1 and not source.keys.format:
            error.problem += f"; if line {header[0].number} is an entry, set `format: triplets`"
        raise


def _banner(source: Source) -> list[str]:
    found = BANNER.search(source.start)
    line = source.start.count("\n", 0, found.end()) + 1 if found else 1
    if len(words := found[1].lower().split() if found else []) != len(_BANNER_WORDS):
        example = "%%MatrixMarket matrix coordinate real general"
        raise source.fault(f"expected a banner such as '{example}'", line)
    for word, choices in zip(words, _BANNER_WORDS, strict=True):
        if word in ("complex", "skew-symmetric"):
            raise source.fault(f"a {word} matrix is not read; save it as real and general", line)
        if word not in choices:
            raise source.fault(f"the banner says {word[:30]!r}; {suggestion(word, choices)}", line)
    return words


def read_matrix_market(source: Source) -> Entries | Floats:
    """Read a Matrix Market file.

    SciPy's reader takes 2,5 for 2 and the integer 1e5 for 1, and can crash on a truncated file.
    """
    _, layout, field, symmetry = _banner(source)
    is_array, is_symmetric = layout == "array", symmetry != "general"
    header = source.skip_titles()[0]
    if len(header.sizes) != 3 - is_array:
        expected = "rows and columns" if is_array else "rows, columns and entries"
        raise source.fault(f"found {header.text[:40]!r}, expected {expected}", header.number)
    rows, columns = sizes = header.sizes[:2]
    require_dimensions(sizes, source, header.number)
    if is_symmetric and rows != columns:
        problem = f"a symmetric matrix is square, and this is {rows:,} × {columns:,}"
        raise source.fault(problem, header.number)
    if is_array:
        return _dense_matrix(source, header, is_symmetric)
    width = 3
    if field == "pattern" and (width := max(2, _rows_below(source, header.number)[1])) > 2:
        source.notes.append("The banner says pattern, so each entry is 1, whatever its line says.")
    titles = ("the row", "the column", "the value")[:width]
    tables = _declared_rows(source, header, titles, header.sizes[2])
    pieces = [_cells(table, sizes, field != "pattern") for table in tables]
    return _symmetric_entries(source, pieces) if is_symmetric else canonical_entries(source, pieces)


def _symmetric_entries(source: Source, pieces: list[Cells]) -> Entries:
    given = canonical_entries(source, pieces)
    (row, column), size = given.indices.astype(np.int64), given.dimensions[0]
    off = row != column
    if (both := off & np.isin(column * size + row, row * size + column)).any():
        i, j = given.indices[:, both.argmax()] + 1
        problem = f"({i}, {j}) and ({j}, {i}) are both given; keep one, or write 'general'"
        raise source.fault(f"{problem} in the banner")
    mirror = Cells(given.dimensions, [column[off], row[off]], given.values[off])
    return canonical_entries(source, [Cells(given.dimensions, [row, column], given.values), mirror])


def _dense_matrix(source: Source, header: Line, is_symmetric: bool) -> Floats:
    """Read the array layout: column by column, and from the diagonal down if it is symmetric."""
    rows, columns = header.sizes
    count = rows * (rows + 1) // 2 if is_symmetric else rows * columns
    tables = _declared_rows(source, header, ["the value"], count)
    values = np.concatenate([table.entry_values(0) for table in tables])
    require_nonzero(values, source)
    if not is_symmetric:
        return np.ascontiguousarray(values.reshape(columns, rows).T)
    matrix, upper = np.empty((rows, rows)), ~np.tri(rows, k=-1, dtype=bool)
    matrix[upper] = matrix.T[upper] = values
    return matrix


def _tns_header(source: Source) -> tuple[int, list[int], int | None]:
    """Return the header's last line, the dimensions and the number of entries, where given.

    The dimensions are a line with one number fewer than an entry has. The number of modes may be
    above it, and the number of entries next to that or, in the Tensor Toolbox's format, below.
    """
    lines = source.skip_titles()
    first, second, third = ([line.sizes for line in lines[:3]] + [[], []])[:3]
    if source.head[0].words == ["sptensor"] and len(second) > 1 == len(third):
        return lines[2].number, second, third[0]
    if 0 < len(first) <= 2 <= first[0] == len(second) < _rows_below(source, lines[1].number)[1]:
        return lines[1].number, second, first[1] if len(first) == 2 else None
    if 2 <= len(first) == _rows_below(source, lines[0].number)[1] - 1:
        note = f"Line {lines[0].number} is read as the dimensions, since it is one number short."
        source.notes.append(note)
        return lines[0].number, first, None
    return lines[0].number - 1, [], None


def read_tns(source: Source) -> Entries:
    """Read a FROSTT .tns file. Its indices are positions, and are never renumbered."""
    line, sizes, count = _tns_header(source)
    separator, width = _rows_below(source, line)
    if width < 3:
        raise source.fault("expected two or more coordinates and a value", line + 1)
    text = source.text().below(line)
    table = _table(source, line + 1, text, separator, column_titles((), width))
    if count not in (None, len(table)):
        problem = f"the header declares {count:,} entries, and the file has {len(table):,}"
        if len(table) < (count or 0):
            problem += "; it may be cut short"
        raise source.fault(problem, line)
    roles = ColumnRoles(table)
    ids, value = roles.triplets(is_tensor=source.purpose is Purpose.TENSOR or width > 3)
    indices = [table.whole_numbers(column) for column in ids]
    if not (first := int(all(each.all() for each in indices))):
        source.notes.append("Indices are counted from 0, since a 0 occurs.")
    dimensions = [int(each.max()) + 1 - first for each in indices]
    for mode, column in enumerate(ids):
        if column < len(sizes):
            dimensions[mode] = sizes[column]
            table.whole_numbers(column, first, sizes[column] - 1 + first)
    cells = Cells(dimensions, [each - first for each in indices], table.entry_values(value))
    return checked_entries(table, roles, value, cells)


def _split_pairs(text: str, first_line: int) -> tuple[list[int], list[str], list[int], str]:
    """Return each row's line, label and number of pairs, and a text with one pair per line."""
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


def _pairs_table(source: Source, pairs: str, lines: Ints) -> Table:
    titles = "the number before a colon", "the value"
    table = parse_table(
        source, Text([pairs]), ":", titles, lambda above: int(lines[min(above, len(lines) - 1)])
    )
    if len(table) != len(lines):
        line = lines[pairs.count("\n", 0, max(0, f"\n{pairs}".find("\n:")))]
        raise source.fault("found a colon with no numbers, expected a pair such as 7:1", line)
    return table


def pair_cells(source: Source) -> Iterator[tuple[Cells, list[int]]]:
    """Yield svmlight or LDA-C in pieces, with the file's own column numbers and each row's line."""
    rows = columns = 0
    for first_line, text in source.pieces(source.skip_titles()[0].number):
        lines, labels, lengths, pairs = _split_pairs(text, first_line)
        for line, label, length in zip(lines, labels, lengths, strict=True):
            if source.format == "lda-c" and not re.fullmatch(rf"{length}(\.0*)?", label):
                problem = f"the line declares {label[:30] or 'no number of'} entries, and has "
                problem += f"{length}; if it starts with a label, set `format: svmlight`"
                raise source.fault(problem, line)
        table = _pairs_table(source, pairs, np.repeat(np.array(lines, np.int32), lengths))
        row = np.repeat(np.arange(rows, rows + len(lines), dtype=np.int32), lengths)
        column = table.whole_numbers(0)
        rows, columns = rows + len(lines), max(columns, int(column.max(initial=0)) + 1)
        yield Cells((rows, columns), (row, column), table.entry_values(1), labels), lines


def read_pairs(source: Source) -> tuple[Entries, Array | None]:
    """Read svmlight or LDA-C. Return the matrix, and its labels if they are needed."""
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
    entries = canonical_entries(source, pieces)
    if source.purpose is not Purpose.LABELLED:
        return entries, None
    if source.file.label or source.file.label_column:
        source.notes.append("Each line starts with its label, so no column holds the labels.")
    words = table_of(np.array([[x] for piece in pieces for x in piece.labels], object), source)
    return entries, replace(words, titles=["the label"], line_of=lines.__getitem__).targets(0)
