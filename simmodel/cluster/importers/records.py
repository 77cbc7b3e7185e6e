"""The lines and elements of a file to import, as named values that know their place."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ...spec.errors import InputError, suggestion
from ...spec.files import read_text

T = TypeVar("T")

_MAX_FILE_BYTES, _MAX_LINES = 50 * 10**6, 2**20
_PAIR = re.compile(r'(\w++)\s*+[-+*/]?=\s*+(?:"([^"]*+)"(?!\S)|(\S++))|(\S++)')


@dataclass
class Record:
    values: dict[str, str]
    where: str

    def error(self, problem: str) -> InputError:
        return InputError(problem, where=self.where)

    def __getitem__(self, name: str) -> str:
        if name not in self.values:
            raise self.error(f"this entry needs the attribute {name}")
        return self.values[name]

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name) or default

    def parsed(self, name: str, parse: Callable[[str], T], default: str = "") -> T:
        try:
            return parse(self.get(name, default) or self[name])
        except ValueError as error:
            raise self.error(f"{name}: {error}") from None

    def optional(self, name: str, parse: Callable[[str], T]) -> T | None:
        return self.parsed(name, parse) if self.get(name) else None

    def one_of(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        if (value := self.get(name, choices[0]).upper()) not in choices:
            raise self.error(f"{name}: found '{self[name]}', expected one of {', '.join(choices)}")
        return value

    def allow_only(self, known: Collection[str]) -> None:
        for name in self.values:
            if name not in known:
                raise self.error(f"unknown key '{name:.40}'; {suggestion(name, known)}")

    def define(self, name: str, value: T, table: dict[str, T], things: str) -> None:
        if name in table:
            raise self.error(f"two {things} are called {name}")
        table[name] = value

    def look_up(self, name: str, table: Mapping[str, T], thing: str) -> T:
        if name not in table:
            raise self.error(f"there is no {thing} '{name}'; {suggestion(name, table)}")
        return table[name]


def read_source(path: Path) -> str:
    text = read_text(path, _MAX_FILE_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    if text.count("\n") > _MAX_LINES:
        raise InputError(f"a file to import may have {_MAX_LINES:,} lines at most", where=str(path))
    return text


def parse_pairs(line: str, where: str, expected: str) -> Record:
    """Read a line such as `Name=a Reason="no power"`. The keys come in lower case."""
    record = Record({}, where)
    for pair in _PAIR.finditer(line):
        key, quoted, plain, stray = pair.groups("")
        if stray:
            raise record.error(f"found {stray[:40]!r}, expected {expected}")
        if key.lower() in record.values:
            raise record.error(f"this line gives {key} twice")
        record.values[key.lower()] = quoted or plain
    return record
