"""The parts of a report, and the template that renders them as HTML.

Every string in these parts is plain text, and is escaped only when the page is rendered. Names from
users' files therefore stay text, in the page and inside its charts.
"""

from __future__ import annotations

import base64
import hashlib
import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, TypeAlias

Plotly: TypeAlias = dict[str, Any]
"""A trace or a layout, as plotly.js takes it."""


@dataclass(frozen=True)
class Chart:
    """A Plotly figure, with its height in pixels."""

    traces: Sequence[Plotly]
    layout: Plotly
    height: int = 320


@dataclass(frozen=True, slots=True)
class Number:
    """A table cell that is shown rounded, and sorted by its exact value."""

    text: str
    value: float


@dataclass(frozen=True)
class Table:
    """A table that the reader can sort by any column."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str | Number]]


@dataclass(frozen=True)
class Listing:
    """Preformatted text."""

    text: str


@dataclass(frozen=True)
class Panel:
    """A titled box in a section. `key` is its CSS class, and narrow panels share a row."""

    key: str
    title: str
    caption: str
    content: Sequence[Chart | Table | Listing] = ()
    narrow: bool = False
    folded: bool = False


@dataclass(frozen=True, slots=True)
class Tile:
    """One headline figure at the top of a section."""

    label: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Section:
    """The part of a page that shows one result, sweep, plan, validation or comparison."""

    title: str
    subtitle: str
    answer: Sequence[str]
    """The main findings, as sentences. The first is shown in large type."""
    tiles: Sequence[Tile] = ()
    panels: Sequence[Panel] = ()
    notes: Sequence[str] = field(default_factory=list)


def _printable(value: Any) -> Any:
    """Replace the control characters in plain text. What is already markup stays as it is."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in value)


def _for_plotly(value: Any) -> Any:
    """Escape strings, which Plotly reads as HTML, and replace NaN, which JSON cannot hold."""
    if isinstance(value, str):
        return html.escape(_printable(value), quote=False).replace("\n", "<br>")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _for_plotly(item) for key, item in value.items()}
    return list(map(_for_plotly, value)) if isinstance(value, list | tuple) else value


def _content_security_policy(scripts: Sequence[str]) -> str:
    """Return a policy under which the browser loads nothing, and runs only these scripts."""
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data: blob:"
    )


def render_page(sections: Sequence[Section], footer: str) -> str:
    """Return the whole page as HTML, with its styles and scripts inline."""
    import jinja2
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["for_plotly"] = _for_plotly
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    folder = resources.files(__package__)
    template, style, script = (
        (folder / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
    )
    scripts = [get_plotlyjs(), script]
    return environment.from_string(template).render(
        sections=sections,
        footer=footer,
        style=style,
        scripts=scripts,
        policy=_content_security_policy(scripts),
    )
