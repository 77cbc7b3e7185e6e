"""The text of a table, held in pieces so that no step has to copy all of it."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Text:
    pieces: Sequence[str]
    """Each is whole lines, so a pattern within a line can be applied to one piece at a time."""

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def __contains__(self, part: str) -> bool:
        return any(part in piece for piece in self.pieces)

    @cached_property
    def signs(self) -> set[str]:
        """Which of space, quotation mark, point and comma occur. One pass finds them all."""
        return {sign for piece in self.pieces for sign in ' ".,' if sign in piece}

    @property
    def line_count(self) -> int:
        return sum(piece.count("\n") for piece in self.pieces)

    def lines(self) -> Iterator[str]:
        """Each with its line end."""
        return (found[0] for piece in self.pieces for found in re.finditer(".*\n|.+", piece))

    def below(self, line: int) -> Text:
        """The text after so many lines."""
        for n, piece in enumerate(self.pieces):
            *above, rest = piece.split("\n", line)
            if not (line := line - len(above)):
                return Text([rest, *self.pieces[n + 1 :]])
        return Text([])

    def map(self, change: Callable[[str], str]) -> Text:
        return Text([change(piece) for piece in self.pieces])

    def find(self, pattern: str) -> tuple[str, int] | None:
        """The first match, and the number of lines above it."""
        for n, piece in enumerate(self.pieces):
            if found := re.search(pattern, piece):
                return found[0], Text([*self.pieces[:n], piece[: found.start()]]).line_count
        return None

    def stream(self) -> io.TextIOBase:
        return _Stream(self.pieces)


class _Stream(io.TextIOBase):
    """A file for pandas to read. `io.StringIO` would copy the text, at four bytes a character."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self._pieces, self._piece, self._at = filter(None, pieces), "", 0

    def read(self, size: int | None = -1, /) -> str:
        if size is None or size < 0:
            return "".join(iter(lambda: self.read(2**20), ""))
        if self._at >= len(self._piece):
            self._piece, self._at = next(self._pieces, ""), 0
        self._at += size
        return self._piece[self._at - size : self._at]
