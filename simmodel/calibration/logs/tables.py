"""The table of one benchmark, among whatever else the job printed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...spec.errors import InputError
from .runs import Row

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_INSERTED = re.compile(
    r"\x1b\[[0-9;]*m"
    rf"|\[?\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?\]?"
    rf"|[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} +\d\d? {_CLOCK} \d{{4}}"
    r"|(?:\[[\w@.,-]{1,80}\])?<std(?:out|err)>:|\[\d+\](?= )"
)
"""Colours, dates, and the tags of `mpirun --tag-output` and `mpiexec -l`. A launcher tags each
write, and nccl-tests writes a row in three parts, so they may stand anywhere in a line."""
_LABEL = re.compile(rf"^(?:(?:[A-Z][a-z]{{2}} \d\d )?\[?{_CLOCK}\]?)?(?:\s*\d+:)?")
"""What `ts` and `srun -l` put before each line."""
_NUMBERS = re.compile(r"\d+\s+[\d.]+(?:\s|$)")
_LARGEST_BYTES, _RANGE = 2**46, (1e-6, 1e15)


def unlabelled(text: str) -> list[str]:
    """The last line is empty, unless the job was ended in the middle of it."""
    lines = _INSERTED.sub("", text).replace("\N{NO-BREAK SPACE}", " ").split("\n")
    return [_LABEL.sub("", line).strip() for line in lines]


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def _layout(row: str) -> tuple[int, int]:
    """Its values, and the decimals of the last."""
    words = row.split()
    return len(words), len(words[-1].partition(".")[2])


@dataclass(frozen=True)
class Table:
    """The lines from a benchmark's title up to the next one's."""

    file: str
    first_line: int
    lines: Sequence[str]
    ends_the_file: bool = False
    before: Sequence[str] = ()
    """The lines since the last title."""
    imb_version: float | None = None
    """From the last banner of the Intel MPI Benchmarks above it."""

    def find(self, pattern: str) -> tuple[int, re.Match[str]] | None:
        matches = enumerate(map(re.compile(pattern).match, self.lines))
        return next(((index, match) for index, match in matches if match), None)

    def lines_of_numbers(self) -> list[int]:
        return [at for at, line in enumerate(self.lines, self.first_line) if _NUMBERS.match(line)]

    def column(
        self, heading: int, columns: Sequence[str], wanted: int, optional: int = 0
    ) -> tuple[list[Row], dict[int, str]]:
        """The rows with a column's microseconds, and why each other line of numbers is no row.

        The last `optional` columns may be missing. The sizes start again for each data type,
        operation or root, and such rows are repeats. But a narrow row is like any other line of
        numbers, so there the table ends where its sizes stop rising.
        """
        rows, skipped, last = list[Row](), dict[int, str](), -1
        sized = columns[0].lower() in ("size", "#bytes")
        for index in range(heading + 1, len(self.lines)):
            line, words = self.first_line + index, self.lines[index].split()
            if self.lines[index].startswith("# Datatype"):
                last = -1
            if not words or not re.fullmatch(r"[0-9]+" if sized else r"[0-9.,]+", words[0]):
                continue
            size = int(words[0][:20]) if sized else 0
            numeric = all(_number(word) is not None for word in words)
            complete = len(words) in (len(columns), len(columns) - optional)
            if self._is_cut_short(index):
                skipped[line] = "the log ends in the middle of this row"
            elif size <= last and not (complete and len(columns) > 3):
                skipped[line] = "it follows the end of the table, under no title of its own"
                last = _LARGEST_BYTES if numeric and size < last else last
            elif not complete and not numeric:
                skipped[line] = "it has other text in place of the table's columns"
            elif not complete:
                problem = f"this row has {len(words)} values, and its heading {len(columns)}"
                raise InputError(problem, where=f"{self.file}:{line}")
            elif value := self._value(line, last := size, words[wanted]):
                rows.append(Row(line, size, value * 1e-6))
            else:
                skipped[line] = "its value is rounded to zero"
        return rows, skipped

    def _is_cut_short(self, index: int) -> bool:
        """A last line with no end counts only if it has all that the row above it has."""
        if not (self.ends_the_file and index == len(self.lines) - 1):
            return False
        above, row = self.lines[index - 1 : index + 1]
        return above[:1].isdigit() and _layout(row) != _layout(above)

    def _value(self, line: int, size: int, word: str) -> float:
        if size > _LARGEST_BYTES:
            raise InputError(f"no message has {size} bytes", where=f"{self.file}:{line}")
        value = _number(word)
        if value is None or (value and not _RANGE[0] < value < _RANGE[1]):
            problem = f"found '{word}', expected a positive number such as 12.5"
            raise InputError(problem, where=f"{self.file}:{line}")
        return value


def without_empty_rows(
    rows: list[Row], skipped: dict[int, str]
) -> tuple[list[Row], dict[int, str]]:
    empty = {row.line: "a call with no data returns at once" for row in rows if not row.size_bytes}
    return [row for row in rows if row.size_bytes], skipped | empty
