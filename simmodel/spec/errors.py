"""The errors that users see. Each is a whole message, and needs no traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

Key = tuple[str | int, ...]
_COMPARED_NAMES = 2000


class SimmodelError(Exception):
    """Anything that simmodel reports on purpose."""


class InputError(SimmodelError):
    """A file, key or flag is wrong.

    `where` is a file and line, or a flag. Code that sees only parsed values gives the `key`, and
    the loader's `Origins.locating` fills in where that key was written.
    """

    def __init__(self, problem: str, *, where: str | None = None, key: Key = ()) -> None:
        super().__init__(problem)
        self.problem = problem
        self.where = where
        self.key = key

    def __str__(self) -> str:
        key = "" if self.where == f"--set {dotted(self.key)}" else dotted(self.key)
        return ": ".join(part for part in (self.where, key, self.problem) if part)


class TooLargeError(InputError):
    """The input is sound, but this machine lacks the memory for it."""


class RunError(SimmodelError):
    """A simulation or a real run started and failed."""


class DeadlockError(RunError):
    """Programs wait for each other. The message says who waits for what."""


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def suggestion(found: str, known: Iterable[str]) -> str:
    """A hint to end a message with: the nearest known name, or else the first few."""
    names = list(known)
    lowered = {name.lower(): name for name in names[:_COMPARED_NAMES]}
    if nearest := difflib.get_close_matches(found.lower()[:100], lowered, n=1, cutoff=0.7):
        return f"did you mean '{lowered[nearest[0]]}'?"
    if len(alike := [n for n in lowered if len(found) > 3 and n[:4] == found.lower()[:4]]) == 1:
        return f"did you mean '{lowered[alike[0]]}'?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:16]) + (", …" if len(names) > 16 else "")
