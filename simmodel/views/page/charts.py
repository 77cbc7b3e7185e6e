"""The colours, units, axes and plain charts that all panels share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...spec.study_results import show_cost
from ...spec.units import show_bytes, show_seconds
from .html import Chart, Number, Plotly

BLUE, AMBER, PURPLE, RED, GREEN, TEAL, ORANGE = (
    "#3b7dc4", "#f3c05a", "#9b7fc7", "#d1495b", "#59a14f", "#3fb0ac", "#e8833a",
)  # fmt: skip
INK, GREY, PALE = "#1c2430", "#a9b2bf", "#eef1f5"
SERIES = (BLUE, ORANGE, GREEN, RED, PURPLE, TEAL, "#8c6d4f", "#d883b7")
SPLIT = {
    "compute_seconds": ("compute", BLUE),
    "wait_seconds": ("wait", AMBER),
    "lock_wait_seconds": ("locks", RED),
}
"""The fields into which a worker's time is divided."""

_TIMES = {"days": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6}
_LABEL, _FAR_APART, _MOST_TICKS = 44, 8, 12


@dataclass(frozen=True)
class TimeUnit:
    name: str
    seconds: float

    @classmethod
    def suiting(cls, seconds: Iterable[float]) -> TimeUnit:
        longest = max(seconds, default=0.0)
        suits = (n for n, size in _TIMES.items() if longest >= size * (3 if size > 1 else 1))
        name = next(suits, "µs" if longest else "s")
        return cls(name, _TIMES[name])

    def of(self, seconds: Iterable[float]) -> list[float]:
        return [each / self.seconds for each in seconds]

    def axis(self, title: str = "time") -> Plotly:
        return axis(f"{title} ({self.name})", rangemode="tozero")


def axis(title: str, **more: object) -> Plotly:
    return {"title": {"text": title}, **more}


def whole_ticks(count: int) -> Plotly:
    """Plotly would put ticks between a few things that are counted."""
    return {"dtick": 1} if count <= _MOST_TICKS else {}


def wide_axis(title: str, values: Sequence[float], ticks: Mapping[str, float] = {}) -> Plotly:
    """Logarithmic if the values are far apart. It has round ticks, unless it is given a few."""
    least, most = min(values, default=0.0), max(values, default=0.0)
    marks = {"tickvals": [*ticks.values()], "ticktext": [shortened(text, 20) for text in ticks]}
    if not 0 < _FAR_APART * least <= most < math.inf:
        plain = marks if 0 < len(ticks) <= _MOST_TICKS else {"rangemode": "tozero"}
        return axis(title) | plain
    if not 0 < len(ticks) <= _MOST_TICKS:
        powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
        rounds = [
            n * 10.0**power for power in powers for n in (1, 2, 5)[: 1 + 2 * (len(powers) < 6)]
        ]
        marks = {"tickvals": rounds, "ticktext": [f"{tick:,g}" for tick in rounds]}
    return axis(title, type="log") | marks


def shortened(label: str, length: int = _LABEL) -> str:
    half = length // 2
    return label if len(label) <= length else f"{label[: half - 1]}…{label[-half:]}"


def named_rows(labels: Sequence[str]) -> Plotly:
    """An axis of rows, the first on top. They are numbered, so equal labels stay apart."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [shortened(label) for label in labels],
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
    }


def hovering(texts: Iterable[str]) -> Plotly:
    return {"hovertext": list(texts), "hoverinfo": "text"}


def line(
    name: str, x: Sequence[object], y: Sequence[float | None], colour: str, **more: object
) -> Plotly:
    mode = "lines+markers" if len(x) <= 40 else "lines"
    trace = {"type": "scatter", "name": shortened(name), "x": list(x), "y": list(y), "mode": mode}
    return trace | {"line": {"color": colour, "width": 2}} | more


def guide(name: str, x: Sequence[float], y: Sequence[float], colour: str = GREY) -> Plotly:
    dashed = {"color": colour, "width": 1.5, "dash": "dash"}
    return line(name, x, y, colour, mode="lines", line=dashed, hoverinfo="skip")


def ranking(
    labels: Sequence[str], values: Sequence[float], texts: Sequence[str], colours: Sequence[str]
) -> Chart:
    """A bar for each label, with its text at the end in place of an axis."""
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(values),
        "y": list(range(len(labels))),
        "text": list(texts),
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": list(colours)},
    }
    extent = [min(0, *values), max(0, *values)]
    room = 0.3 * (extent[1] - extent[0]) or 1
    extent = [extent[0] - room * (extent[0] < 0), extent[1] + room]
    layout = {"xaxis": {"visible": False, "range": extent}, "yaxis": named_rows(labels)}
    trace = bars | hovering(f"{label}: {text}" for label, text in zip(labels, texts, strict=True))
    return Chart(
        [trace], layout | {"margin": {"t": 8, "r": 40}, "bargap": 0.3}, 20 + 32 * len(labels)
    )


def split_bars(labels: Sequence[str], columns: Mapping[str, Sequence[float]]) -> Chart:
    """`columns` has each field of SPLIT, for each label."""
    unit = TimeUnit.suiting(map(sum, zip(*columns.values(), strict=True)))
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": unit.of(columns[key]),
            "y": list(range(len(labels))),
            "marker": {"color": colour},
        }
        | hovering(
            f"{label}\n{name}: {show_seconds(seconds)}"
            for label, seconds in zip(labels, columns[key], strict=True)
        )
        for key, (name, colour) in SPLIT.items()
        if any(columns[key])
    ]
    layout = {"barmode": "stack", "showlegend": True, "xaxis": unit.axis()}
    return Chart(traces, layout | {"yaxis": named_rows(labels)}, 90 + 26 * len(labels))


def seconds_cell(seconds: float | None) -> Number | str:
    return "" if seconds is None else Number(show_seconds(seconds), seconds)


def bytes_cell(size: float | None) -> Number | str:
    return "" if size is None else Number(show_bytes(size), size)


def count_cell(count: int | None) -> Number | str:
    return "" if count is None else Number(f"{count:,}", count)


def share_cell(share: float | None, form: str = ".0%") -> Number | str:
    return "" if share is None else Number(format(share, form), share)


def cost_cell(cost: float | None) -> Number | str:
    return "" if cost is None else Number(show_cost(cost), cost)
