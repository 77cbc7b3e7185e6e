"""Reading the JSON of saved records, and writing CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from .errors import InputError, dotted
from .files import read_json

R = TypeVar("R")

# A spreadsheet set to another separator also begins a cell after a semicolon or a tab.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])""")
_adapters: dict[type, TypeAdapter[Any]] = {}


def adapter(kind: type[R]) -> TypeAdapter[R]:
    """Return the cached pydantic adapter of a record class."""
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]


def read_fields(path: Path) -> dict[str, Any]:
    """Return the JSON object in a saved record."""
    fields = read_json(path)
    if not isinstance(fields, dict):
        raise InputError("not a record that simmodel saved", where=str(path))
    return fields


def parse_record(kind: type[R], version: int, fields: dict[str, Any], path: Path) -> R:
    """Check the version and the fields of a saved record, and return it as a `kind`."""
    name = kind.__name__.lower()
    if (found := fields.get("version")) != version:
        problem = f"found version {found!r:.40}, and this simmodel reads version {version}"
        raise InputError(problem, where=str(path))
    try:
        return adapter(kind).validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"not a simmodel {name}: {dotted(first['loc'])}: {first['msg'].lower()}"
        raise InputError(problem, where=str(path)) from None


def _cell(value: object) -> object:
    if isinstance(value, bool | dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub("'", value) if isinstance(value, str) else value


def to_csv(columns: Mapping[str, Sequence[object]]) -> str:
    """Return columns as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    stream = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(stream, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return stream.getvalue()
