"""Panels on where a result's time goes: the critical path, timeline, split and locks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ...spec.activity import CAUSE_WORDS, LETTERS, Cause, CriticalPath, Timeline
from ...spec.results import Result
from ...spec.units import counted, show_seconds
from . import drawing as draw
from .blocks import Chart, Panel, Plotly, Table
from .drawing import TimeUnit, axis, count_cell, hovering, seconds_cell, share_cell

_MOST_BARS, _MOST_POINTS, _LOCKS, _FLOWS = 250, 1000, 10, 200
_CAUSE_COLOURS: dict[Cause, str] = {
    "compute": draw.BLUE,
    "latency": draw.AMBER,
    "bandwidth": draw.AMBER,
    "contention": draw.ORANGE,
    "messages": draw.AMBER,
    "overhead": draw.PURPLE,
    "lock": draw.RED,
    "disk": draw.GREEN,
    "copy": draw.TEAL,
    "sleep": draw.GREY,
    "serving": draw.BLUE,
}
_LETTER_COLOURS = (draw.BLUE, draw.AMBER, draw.PURPLE, draw.RED, draw.GREEN, draw.TEAL, draw.PALE)


def path_panel(path: CriticalPath) -> Panel:
    chart = draw.ranking(
        [CAUSE_WORDS[part.cause] for part in path.parts],
        [part.seconds for part in path.parts],
        [f"{show_seconds(p.seconds)} · {p.seconds / path.seconds:.0%}" for p in path.parts],
        [_CAUSE_COLOURS[part.cause] for part in path.parts],
    )
    places = [
        (p.what, count_cell(p.count), seconds_cell(p.seconds), share_cell(p.seconds / path.seconds))
        for p in path.places[:5]
        if p.seconds >= 0.005 * path.seconds
    ]
    caption = (
        "The critical path is the chain of steps that each wait for the one before. It has "
        f"{counted(path.workers, 'worker')} and {counted(path.messages, 'message')} in "
        f"{show_seconds(path.seconds)}."
    )
    table = Table(("where most of it is", "times", "time", "share"), places)
    return Panel("path", "Why it takes this long", caption, [chart, table])


def timeline_panel(result: Result, timeline: Timeline) -> Panel:
    unit, letters = TimeUnit.suiting([timeline.seconds]), "".join(LETTERS)
    length = timeline.seconds / unit.seconds
    step, rows = length / len(timeline.rows[0]), len(timeline.rows)
    cells = {
        "type": "heatmap",
        "z": [list(map(letters.find, row.lower())) for row in timeline.rows],
        "x0": step / 2,
        "dx": step,
        "zmin": -0.5,
        "zmax": len(letters) - 0.5,
        "colorscale": [
            [(place + side) / len(letters), colour]
            for place, colour in enumerate(_LETTER_COLOURS)
            for side in (0, 1)
        ],
        "showscale": False,
        "ygap": 2 if rows > 16 else 6,
        "hoverinfo": "skip",
    }
    used = set("".join(timeline.rows).lower())
    keys = [
        draw.line(name, [None], [None], colour, mode="markers", marker=_square(colour))
        for (letter, name), colour in zip(LETTERS.items(), _LETTER_COLOURS, strict=True)
        if letter in used
    ]
    first_server = len(result.workers)
    labels = [f"{'worker' if w < first_server else 'server'} {w}" for w in timeline.workers]
    marks = [
        {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": _DOTTED}
        for x in unit.of(timeline.iteration_ends[:-1])
    ]
    layout = {
        "xaxis": unit.axis() | {"range": [0, length], "showgrid": False},
        "yaxis": draw.named_rows(labels) | {"tickfont": {"size": 10 if rows > 16 else 12}},
        "shapes": marks,
        "legend": {"itemclick": False, "itemdoubleclick": False},
    }
    height = 84 + rows * (13 if rows > 16 else 22 if rows > 6 else 36)
    chart = Chart([cells, *keys, _path_line(timeline, step)], layout, height)
    return Panel("timeline", "What each worker does", _timeline_caption(result, timeline), [chart])


_DOTTED = {"color": draw.INK, "width": 1, "dash": "dot"}


def _square(colour: str) -> Plotly:
    return {"symbol": "square", "size": 12, "color": colour}


def _path_line(timeline: Timeline, step: float) -> Plotly:
    x: list[float | None] = []
    y: list[float | None] = []
    for place, row in enumerate(timeline.rows):
        for run in re.finditer("[A-Z]+", row):
            x += [run.start() * step, run.end() * step, None]
            y += [place, place, None]
    bold = {"color": draw.INK, "width": 3}
    return draw.line("critical path", x, y, draw.INK, mode="lines", line=bold, hoverinfo="skip")


def _timeline_caption(result: Result, timeline: Timeline) -> str:
    count, everyone = len(timeline.iteration_ends), len(result.placement)
    caption = f"The first {count} iterations." if count > 1 else "The first iteration."
    if count == len(result.iteration_seconds):
        caption = "All of training."
    elif not count:
        caption = f"The first {show_seconds(timeline.seconds)}."
    if len(timeline.workers) < everyone:
        caption += (
            f" These {len(timeline.workers)} of {everyone:,} workers are evenly spaced, or most on "
            "the critical path."
        )
    slice_seconds = show_seconds(timeline.seconds / len(timeline.rows[0]))
    return f"{caption} Steps shorter than {slice_seconds} show as stripes, in their true shares."


def _group_means(values: Sequence[float], size: int) -> list[float]:
    starts = np.arange(0, len(values), size)
    return list((np.add.reduceat(values, starts) / np.diff([*starts, len(values)])).tolist())


def split_panel(result: Result) -> Panel:
    count = len(result.workers)
    size = -(-count // _MOST_BARS)
    unit, firsts = TimeUnit.suiting(w.seconds for w in result.workers), range(0, count, size)
    names = [
        f"workers {first} to {min(first + size, count) - 1}"
        if size > 1
        else f"worker {first} on {result.placement[first]}"
        for first in firsts
    ]
    traces = []
    for key, (name, colour) in draw.SPLIT.items():
        means = _group_means([getattr(worker, key) for worker in result.workers], size)
        if any(means):
            texts = (f"{n}\n{name}: {show_seconds(s)}" for n, s in zip(names, means, strict=True))
            bars = {"type": "bar", "name": name, "x": list(firsts), "y": unit.of(means)}
            marker = {"color": colour, "line": {"width": 0}}
            traces.append(bars | {"marker": marker} | hovering(texts))
    layout = {
        "barmode": "stack",
        "bargap": 0.2 if count <= 64 else 0,
        "showlegend": True,
        "xaxis": axis("worker", **draw.whole_ticks(count)),
        "yaxis": unit.axis(),
    }
    caption = "Waiting is for messages, other workers, the disk and device copies."
    caption += f" Each bar is the mean of {size} workers." * (size > 1)
    return Panel("split", "Each worker's time", caption, [Chart(traces, layout)], narrow=True)


def iterations_panel(result: Result) -> Iterator[Panel]:
    """Unless all take the same time."""
    times = result.iteration_seconds
    if len(times) > 2 and max(times) > 1.02 * min(times):
        size = -(-len(times) // _MOST_POINTS)
        means, unit = _group_means(times, size), TimeUnit.suiting(times)
        trace = draw.line("iteration", range(1, len(times) + 1, size), unit.of(means), draw.BLUE)
        chart = Chart(
            [trace],
            {"xaxis": axis("iteration", **draw.whole_ticks(len(times))), "yaxis": unit.axis()},
        )
        caption = f"From {show_seconds(min(times))} to {show_seconds(max(times))}."
        caption += f" Each point is the mean of {size}." * (size > 1)
        yield Panel("iterations", "Each iteration's time", caption, [chart], narrow=True)


def locks_panel(result: Result) -> Iterator[Panel]:
    if locks := [lock for lock in result.locks if lock.contended][:_LOCKS]:
        chart = draw.ranking(
            [f"row {lock.row}" for lock in locks],
            [lock.wait_seconds for lock in locks],
            [
                f"{show_seconds(n.wait_seconds)} · {n.contended / max(n.acquisitions, 1):.0%}"
                for n in locks
            ],
            [draw.RED] * len(locks),
        )
        caption = "The time that all spent queueing for each, and how often it was found held."
        yield Panel("locks", "Hot locks", caption, [chart], narrow=True)


def terms_panel(result: Result) -> Iterator[Panel]:
    if terms := result.terms:
        chart = draw.ranking(
            [f"{term.part}: {term.kind}" for term in terms],
            [term.seconds for term in terms],
            [show_seconds(term.seconds) for term in terms],
            [_CAUSE_COLOURS[term.kind] for term in terms],
        )
        rows = [(term.part, term.formula, seconds_cell(term.seconds)) for term in terms]
        table = Table(("part", "formula for one iteration", "all iterations"), rows)
        caption = "The terms of the closed form, which add up to the time."
        yield Panel("terms", "Why it takes this long", caption, [chart, table])


def flows_panel(result: Result) -> Iterator[Panel]:
    if result.flows:
        flows = zip(result.scenario["workload"]["flows"][:_FLOWS], result.flows, strict=False)
        keys = ("source", "destination", "size", "start")
        rows = [
            (*(str(flow[key]) for key in keys), seconds_cell(end.finish_seconds))
            for flow, end in flows
        ]
        caption = f"The first {_FLOWS} of {len(result.flows):,}." * (len(result.flows) > _FLOWS)
        table = Table(("from", "to", "size", "start", "finish"), rows)
        yield Panel("flows", "Flows", caption, [table], narrow=True)
