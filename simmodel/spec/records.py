"""Reads the JSON records that `--out` saves.

CSV in which text stays text when a spreadsheet opens it.
"""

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


_adapters: dict[type, TypeAdapter[Any]] = {}


def adapter(kind: type[R]) -> TypeAdapter[R]:
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]


def read_fields(path: Path) -> dict[str, Any]:
    fields = read_json(path)
    if not isinstance(fields, dict):
        raise InputError("not a record that simmodel saved", where=str(path))
    return fields


def record_of(kind: type[R], version: int, fields: dict[str, Any], path: Path) -> R:
    name = kind.__name__.lower()
    if (found := fields.get("version")) != version:
        problem = f"found version {found!r:.40}, and this simmodel reads a {name} of {version}"
        raise InputError(problem, where=str(path))
    try:
        return adapter(kind).validate_python(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = f"not a simmodel {name}: {dotted(fault['loc'])}: {fault['msg'].lower()}"
        raise InputError(problem, where=str(path)) from None


# A spreadsheet set to another separator also begins a cell after a semicolon or a tab.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])""")


def _cell(value: object) -> object:
    if isinstance(value, bool | dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub("'", value) if isinstance(value, str) else value


def to_csv(columns: Mapping[str, Sequence[object]]) -> str:
    """An apostrophe goes before any text that would be taken for a formula."""
    stream = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(stream, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return stream.getvalue()
