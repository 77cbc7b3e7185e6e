"""The lines and XML elements of a file to import, as named values with their file and line.

XML is read with lxml, within limits of size and depth. No entity is expanded, and nothing is
fetched.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lxml import etree

from ...spec.errors import InputError, suggestion
from ...spec.files import read_text

T = TypeVar("T")

_MAX_FILE_BYTES, _MAX_LINES = 50 * 10**6, 2**20
_PAIR = re.compile(r'(\w++)\s*+[-+*/]?=\s*+(?:"([^"]*+)"(?!\S)|(\S++))|(\S++)')

_MAX_DEPTH, _MAX_ELEMENTS, _LARGE_CHARACTERS = 100, 2**20, 4 * 10**6
_DEPTH_STEPS = {"<": 1, "</": -1, "/>": -1}
_TOO_DEEP = f"elements are nested more than {_MAX_DEPTH} deep"
_LATE_DECLARATION = re.compile(r"\A(\s++)<\?xml\s[^<>\n]*>")
"""XML allows nothing before its declaration, but a pasted file often has a blank line there."""


@dataclass
class Record:
    """The values of one line or element. Its errors name the file and line in `where`."""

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

    def parse_value(self, name: str, parse: Callable[[str], T], default: str = "") -> T:
        try:
            return parse(self.get(name, default) or self[name])
        except ValueError as error:
            raise self.error(f"{name}: {error}") from None

    def parse_optional(self, name: str, parse: Callable[[str], T]) -> T | None:
        return self.parse_value(name, parse) if self.get(name) else None

    def choice(self, name: str, *choices: str) -> str:
        """Return a value in upper case, which must be among `choices`; the first is the default."""
        if (value := self.get(name, choices[0]).upper()) not in choices:
            raise self.error(f"{name}: found '{self[name]}', expected one of {', '.join(choices)}")
        return value

    def check_keys(self, known: Collection[str]) -> None:
        for name in self.values:
            if name not in known:
                raise self.error(f"unknown key '{name:.40}'; {suggestion(name, known)}")

    def define(self, name: str, value: T, table: dict[str, T], things: str) -> None:
        """Add a name to `table`, unless it is taken. `things` is the plural noun for the error."""
        if name in table:
            raise self.error(f"two {things} are called {name}")
        table[name] = value

    def look_up(self, name: str, table: Mapping[str, T], thing: str) -> T:
        if name not in table:
            raise self.error(f"there is no {thing} '{name}'; {suggestion(name, table)}")
        return table[name]


def read_source(path: Path) -> str:
    """Return the text of a file to import, within the limits on its size."""
    text = read_text(path, _MAX_FILE_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    if text.count("\n") > _MAX_LINES:
        raise InputError(f"a file to import may have {_MAX_LINES:,} lines at most", where=str(path))
    return text


def parse_pairs(line: str, where: str, expected: str) -> Record:
    """Read a line such as `Name=a Reason="no power"`, with the keys in lower case."""
    record = Record({}, where)
    for pair in _PAIR.finditer(line):
        key, quoted, unquoted, stray = pair.groups("")
        if stray:
            raise record.error(f"found {stray[:40]!r}, expected {expected}")
        if key.lower() in record.values:
            raise record.error(f"this line gives {key} twice")
        record.values[key.lower()] = quoted or unquoted
    return record


class Element(Record):
    """An XML element as a record of its attributes. Namespaces are ignored."""

    def __init__(self, node: Any, path: Path) -> None:
        super().__init__(dict(node.items()), f"{path}:{node.sourceline}")
        self.node, self.path, self.tag = node, path, node.tag.rpartition("}")[2]

    def children(self, *tags: str) -> list[Element]:
        nodes = self.node.iterchildren(*(f"{{*}}{tag}" for tag in tags))
        return [Element(node, self.path) for node in nodes]

    def descendants(self, *tags: str) -> list[Element]:
        nodes = self.node.iterdescendants(*(f"{{*}}{tag}" for tag in tags))
        return [Element(node, self.path) for node in nodes]


def _require_shallow(text: str, path: Path) -> None:
    """Check the depth without building the tree, which takes up to 40 times the text's memory."""
    depth = 0
    for mark in re.finditer(r"(?s)<!--.*?(?:-->|\Z)|<!\[.*?(?:]]>|\Z)|<[!?/]?|/>", text):
        if (depth := depth + _DEPTH_STEPS.get(mark[0], 0)) > _MAX_DEPTH:
            line = text.count("\n", 0, mark.start()) + 1
            raise InputError(_TOO_DEEP, where=f"{path}:{line}")


def read_xml(text: str, path: Path, root_tag: str) -> Element:
    """Parse XML and return its root element, which must be a `root_tag`."""
    if text.count("<") - text.count("</") > _MAX_ELEMENTS:
        raise InputError(f"XML may have {_MAX_ELEMENTS:,} elements at most", where=str(path))
    if (entity := text.find("<!ENTITY")) >= 0:
        line = text.count("\n", 0, entity) + 1
        problem = "XML entities are not read; write their values in place"
        raise InputError(problem, where=f"{path}:{line}")
    if len(text) > _LARGE_CHARACTERS:
        _require_shallow(text, path)
    parser = etree.XMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, remove_blank_text=True
    )
    try:
        root = Element(etree.fromstring(_LATE_DECLARATION.sub(r"\1", text).encode(), parser), path)
    except etree.XMLSyntaxError as error:
        problem = _TOO_DEEP if "depth" in error.msg else f"not valid XML: {error.msg:.200}"
        raise InputError(problem, where=f"{path}:{error.lineno}") from None
    for node in root.node.xpath("/*" * (_MAX_DEPTH + 1)):
        raise Element(node, path).error(_TOO_DEEP)
    if root.tag != root_tag:
        raise root.error(f"found <{root.tag}>, expected <{root_tag}>; is --format right?")
    return root
