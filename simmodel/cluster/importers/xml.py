"""XML through lxml, within limits. No entity is expanded, and nothing is fetched."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from lxml import etree

from ...spec.errors import InputError
from .site import Record

_MAX_DEPTH, _MAX_ELEMENTS, _LARGE_CHARACTERS = 100, 2**20, 4 * 10**6
_DEPTH_STEPS = {"<": 1, "</": -1, "/>": -1}
_TOO_DEEP = f"elements are nested more than {_MAX_DEPTH} deep"
_LATE_DECLARATION = re.compile(r"\A(\s++)<\?xml\s[^<>\n]*>")
"""XML allows nothing before it, and a pasted file often has a blank line there."""


class Element(Record):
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
    """Without building the tree, which takes up to forty times the memory of its text."""
    depth = 0
    for mark in re.finditer(r"(?s)<!--.*?(?:-->|\Z)|<!\[.*?(?:]]>|\Z)|<[!?/]?|/>", text):
        if (depth := depth + _DEPTH_STEPS.get(mark[0], 0)) > _MAX_DEPTH:
            line = text.count("\n", 0, mark.start()) + 1
            raise InputError(_TOO_DEEP, where=f"{path}:{line}")


def read_xml(text: str, path: Path, root_tag: str) -> Element:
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
