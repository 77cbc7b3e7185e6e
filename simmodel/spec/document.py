"""YAML as plain values that remember the file and line they came from."""

from __future__ import annotations

import copy
import functools
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from .errors import InputError, Key, dotted
from .files import read_text
from .yaml_reading import parse_yaml, spelled_key

_MAX_FILE_BYTES = 16 * 10**6
_LISTS_OF_ONE = (("cluster", "nodes"), ("cluster", "stragglers"))
"""A file may give their only item bare, and a path may still number it."""


@dataclass
class Origins:
    """Where each key was written: a file and line, or a flag."""

    places: dict[Key, str] = field(default_factory=dict)

    def of(self, key: Key) -> str | None:
        """A key that was never written gets the place of its nearest parent."""
        parents = (key[:length] for length in range(len(key), -1, -1))
        return next((self.places[parent] for parent in parents if parent in self.places), None)

    def replaced(self, key: Key, part: Origins) -> Origins:
        """These places, after the value at `key` was replaced by one that comes from `part`."""
        kept = {old: at for old, at in self.places.items() if old[: len(key)] != key}
        return Origins(kept | {key + new: at for new, at in part.places.items()})

    @contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.where is None and error.key:
                error.where = self.of(error.key)
            raise


@dataclass
class Document:
    value: Any
    origins: Origins

    @classmethod
    def given(cls, value: object, place: str) -> Document:
        return cls(_plain(value), Origins({(): place}))

    def put(self, key: Key, part: Document) -> None:
        """Set the value at `key`, making the mappings that lead to it. None removes it."""
        place = part.origins.of(())
        holder, path = self.value, list[str | int]()
        for depth, name in enumerate(key, start=1):
            slot = _slot(holder, name, tuple(path), place)
            if (*path, slot) in _LISTS_OF_ONE and isinstance(holder.get(slot), dict):
                following = str(key[depth]) if depth < len(key) else ""
                holder[slot] = [holder[slot]] if following.isdigit() else holder[slot]
            path.append(slot)
            if depth == len(key) and part.value is None and isinstance(holder, dict):
                holder.pop(slot, None)
                return
            if depth == len(key):
                holder[slot] = part.value
            elif isinstance(holder, dict) and holder.get(slot) is None:
                holder[slot] = {}
                self.origins.places[tuple(path)] = str(place)
            holder = holder[slot]
        self.origins = self.origins.replaced(tuple(path), part.origins)


def _slot(holder: object, name: str | int, path: Key, place: str | None) -> str | int:
    if isinstance(holder, dict):
        return spelled_key(str(name), path)
    if not isinstance(holder, list):
        raise InputError(f"{dotted(path)} is {holder!r:.60}, and has no keys inside", where=place)
    if not re.fullmatch("[0-9]{1,9}", str(name)) or int(name) >= len(holder):
        problem = f"{dotted(path)} is a list of {len(holder)}, counted from 0; found '{name}'"
        raise InputError(problem, where=place)
    return int(name)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


@functools.lru_cache(maxsize=64)
def _parse(text: str, name: str) -> Document:
    value, places = parse_yaml(text, name)
    return Document(value, Origins({(): f"{name}:1"} | places))


def read_document(path: Path) -> Document:
    parsed = _parse(read_text(path, _MAX_FILE_BYTES), str(path))
    if not isinstance(parsed.value, dict):
        found = "nothing" if parsed.value is None else f"{str(parsed.value)[:40]!r}"
        raise InputError(f"expected keys with values, found {found}", where=f"{path}:1")
    return Document(_plain(parsed.value), Origins(dict(parsed.origins.places)))


def parse_value(text: str, flag: str) -> Any:
    """A value from the command line, read as it would be in a file."""
    try:
        return copy.deepcopy(_parse(text, flag).value)
    except InputError as error:
        raise InputError(error.problem, where=flag) from None


def _sequence(representer: Any, items: list[Any]) -> Any:
    """Sentences and mappings get a line each; short lists of values share one."""
    in_line = all(not isinstance(item, dict | list) and len(str(item)) < 40 for item in items)
    return representer.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=in_line)


class _Representer(SafeRepresenter):
    """A class of its own, since representers are registered on the class."""


_Representer.add_representer(list, _sequence)


def to_yaml(value: object) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 400
    stream = io.StringIO()
    yaml.dump(_plain(value), stream)
    return stream.getvalue()
