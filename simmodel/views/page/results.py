"""The report's section for one result: its headline figures, and where its time goes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...spec.results import (
    CAUSE_LABELS,
    TIMELINE_LETTERS,
    CriticalPath,
    Provenance,
    Result,
    Timeline,
)
from ...spec.token_words import parallelism_words, per_worker_words, tokens_words
from ...spec.units import format_count, show_bytes, show_cost, show_count, show_seconds
from ...spec.yaml_files import to_yaml
from ..results import dominant_phases, headline, phase_share, phase_split, summary
from . import charts, network
from .charts import TimeUnit, axis, count_cell, hover_text, seconds_cell, share_cell
from .html import Chart, Listing, Panel, Plotly, Section, Table, Tile

_MAX_BARS, _MAX_ITERATION_POINTS, _MAX_LOCKS, _MAX_FLOWS = 250, 1000, 10, 200
_CAUSE_COLOURS: dict[str, str] = {
    "compute": charts.BLUE,
    "memory": charts.PURPLE,
    "latency": charts.AMBER,
    "bandwidth": charts.AMBER,
    "contention": charts.ORANGE,
    "messages": charts.AMBER,
    "overhead": charts.PURPLE,
    "lock": charts.RED,
    "disk": charts.GREEN,
    "copy": charts.TEAL,
    "sleep": charts.GREY,
    "serving": charts.BLUE,
}
_LETTER_COLOURS = (
    charts.BLUE,
    charts.AMBER,
    charts.PURPLE,
    charts.RED,
    charts.GREEN,
    charts.TEAL,
    charts.PALE,
)
_DOTTED = {"color": charts.INK, "width": 1, "dash": "dot"}
_MAX_CURVE_POINTS, _MAX_LISTED, _MAX_TOPICS = 500, 60, 100
_SHOWN_ELSEWHERE = {
    *("time", "traffic", "memory", "cost", "bottleneck", "why"),
    *("throughput", "MFU", "layout"),
}
_TIME_PHRASES = {
    "simulated": "Training takes",
    "estimated": "Training takes about",
    "measured": "Training took",
}


def shared_description(scenarios: Iterable[Mapping[str, Any] | None]) -> str | None:
    """Return the description of these scenarios, if they all have the same."""
    found = {(scenario or {}).get("description") for scenario in scenarios}
    return found.pop() if len(found) == 1 else None


def provenance_text(provenance: Provenance) -> str:
    """Return when and where a record was made, and with which calibration."""
    hosts = provenance.hosts
    where = hosts[0] if len(hosts) == 1 else format_count(len(hosts), "host")
    calibration = provenance.calibration
    costs = "" if calibration in (None, "none") else f" Calibration: {calibration}."
    return f"{provenance.date[:10]}, on {where}.{costs}"


def result_overview(name: str, result: Result) -> Section:
    """Return a result's section without its charts, some of which take a while to lay out."""
    title = result.scenario.get("description") or name
    subtitle = (
        f"{headline(result)}. {result.source.capitalize()} {provenance_text(result.provenance)}"
    )
    subtitle = subtitle.removeprefix(f"{title}: ")
    answer, tiles, facts = [*_answer(result)], [*_tiles(result)], [*_facts_panel(result)]
    return Section(title, subtitle, answer, tiles, facts, result.notes, name)


def result_section(name: str, result: Result) -> Section:
    """Return the section for a simulated, estimated or measured result."""
    overview = result_overview(name, result)
    return replace(overview, panels=[*overview.panels, *_panels(result)])


def _answer(result: Result) -> Iterator[str]:
    if result.warning:
        yield result.warning
    takes = f"{_TIME_PHRASES[result.source]} {show_seconds(result.seconds)}"
    if result.flows:
        takes = takes.replace("Training", "The traffic")
    if result.tokens_per_second is not None:
        takes += f" for {tokens_words(result)}"
    if result.total_seconds > 1.01 * result.seconds:
        takes += (
            f", and the whole job {show_seconds(result.total_seconds)}{dominant_phases(result)}"
        )
    if result.cost is not None:
        takes += f", at a cost of {show_cost(result.cost, result.currency)}"
    yield (
        f"{takes}." if result.fits else f"This does not fit in memory. If it did: {takes.lower()}."
    )
    if result.tokens_per_second is not None:
        yield f"It uses {parallelism_words(result)}."
        yield f"Its time is {phase_split(result)}."
    yield result.bottleneck
    if result.critical_path:
        yield result.critical_path.summary


def _tiles(result: Result) -> Iterator[Tile]:
    count = len(result.iteration_seconds)
    pace = f"{count:,} × {show_seconds(result.seconds / count)}" if count > 1 else ""
    yield Tile("time", show_seconds(result.seconds), pace)
    if result.total_seconds > 1.01 * result.seconds:
        yield Tile("total time", show_seconds(result.total_seconds), "with all phases")
    if result.cost is not None:
        yield Tile(
            "cost",
            show_cost(result.cost, result.currency),
            format_count(len(set(result.placement)), "node"),
        )
    if result.tokens_per_second is not None:
        yield Tile(
            "tokens per second", show_count(result.tokens_per_second), per_worker_words(result)
        )
    if result.mfu is not None:
        yield Tile("MFU", f"{result.mfu:.1%}", "of the peak FLOP/s")
    computing = sum(worker.compute_seconds for worker in result.workers)
    if computing and result.seconds and result.mfu is None:
        share = computing / len(result.workers) / result.seconds
        yield Tile("computing", f"{share:.0%}", "of the time, on average")
    yield Tile("traffic", show_bytes(result.bytes_sent), "between workers")
    if peak := max(worker.peak_memory_bytes for worker in result.workers):
        yield Tile("memory", show_bytes(peak), "peak per worker" if result.fits else "does not fit")
    known = [(name, value) for name, value in (result.quality or {}).items() if value is not None]
    for name, value in known[:1]:
        yield Tile(name.replace("_", " "), f"{value:,.6g}", "at the end")


def _panels(result: Result) -> Iterator[Panel]:
    yield from _phases_panel(result)
    if result.critical_path:
        yield _path_panel(result.critical_path)
    yield from _terms_panel(result)
    if result.timeline:
        yield _timeline_panel(result, result.timeline)
    elif result.source != "estimated":
        hint = "With --explain, this also shows a timeline, the critical path and the traffic."
        yield Panel("no-timeline", "What each worker does", hint)
    yield from network.network_panel(result)
    if result.seconds:
        yield _split_panel(result)
    if result.traffic:
        yield from network.traffic_panel(result.traffic)
    yield from _locks_panel(result)
    yield from _iterations_panel(result)
    yield from quality_panels({result.name: result})
    yield from _flows_panel(result)
    yield from _topics_panel(result)
    scenario = Listing(to_yaml(_abridged(result.scenario)))
    yield Panel("scenario", "The scenario, with defaults filled in", "", [scenario], folded=True)


def _path_panel(path: CriticalPath) -> Panel:
    chart = charts.ranked_bars(
        [CAUSE_LABELS[part.cause] for part in path.parts],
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
        "The critical path is the chain of dependent steps that sets the total time. It passes "
        f"through {format_count(path.workers, 'worker')} and "
        f"{format_count(path.messages, 'message')} in {show_seconds(path.seconds)}."
    )
    table = Table(("longest parts of the path", "count", "time", "share"), places)
    return Panel("path", "Why it takes this long", caption, [chart, table])


def _timeline_panel(result: Result, timeline: Timeline) -> Panel:
    unit, letters = TimeUnit.fitting([timeline.seconds]), "".join(TIMELINE_LETTERS)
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
        charts.line(name, [None], [None], colour, mode="markers", marker=_square(colour))
        for (letter, name), colour in zip(TIMELINE_LETTERS.items(), _LETTER_COLOURS, strict=True)
        if letter in used
    ]
    first_server = len(result.workers)
    labels = [f"{'worker' if w < first_server else 'server'} {w}" for w in timeline.workers]
    marks = [
        {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": _DOTTED}
        for x in unit.convert(timeline.iteration_ends[:-1])
    ]
    layout = {
        "xaxis": unit.axis() | {"range": [0, length], "showgrid": False},
        "yaxis": charts.category_axis(labels) | {"tickfont": {"size": 10 if rows > 16 else 11}},
        "shapes": marks,
        "legend": {"itemclick": False, "itemdoubleclick": False},
    }
    height = 84 + rows * (13 if rows > 16 else 22 if rows > 6 else 36)
    chart = Chart([cells, *keys, _path_line(timeline, step)], layout, height)
    return Panel("timeline", "What each worker does", _timeline_caption(result, timeline), [chart])


def _square(colour: str) -> Plotly:
    return {"symbol": "square", "size": 12, "color": colour}


def _path_line(timeline: Timeline, step: float) -> Plotly:
    x: list[float | None] = []
    y: list[float | None] = []
    for place, row in enumerate(timeline.rows):
        for run in re.finditer("[A-Z]+", row):
            x += [run.start() * step, run.end() * step, None]
            y += [place, place, None]
    bold = {"color": charts.INK, "width": 3}
    return charts.line("critical path", x, y, charts.INK, mode="lines", line=bold, hoverinfo="skip")


def _timeline_caption(result: Result, timeline: Timeline) -> str:
    count, worker_count = len(timeline.iteration_ends), len(result.placement)
    caption = f"The first {count} iterations." if count > 1 else "The first iteration."
    if count == len(result.iteration_seconds):
        caption = "All of training."
    elif not count:
        caption = f"The first {show_seconds(timeline.seconds)}."
    if len(timeline.workers) < worker_count:
        caption += (
            f" It shows {len(timeline.workers)} of {worker_count:,} workers: an even sample, and "
            "those most often on the critical path."
        )
    slice_seconds = show_seconds(timeline.seconds / len(timeline.rows[0]))
    return f"{caption} Steps shorter than {slice_seconds} appear as stripes, in true proportion."


def _group_means(values: Sequence[float], size: int) -> list[float]:
    starts = np.arange(0, len(values), size)
    return list((np.add.reduceat(values, starts) / np.diff([*starts, len(values)])).tolist())


def _split_panel(result: Result) -> Panel:
    count = len(result.workers)
    size = -(-count // _MAX_BARS)
    unit, firsts = TimeUnit.fitting(w.seconds for w in result.workers), range(0, count, size)
    names = [
        f"workers {first} to {min(first + size, count) - 1}"
        if size > 1
        else f"worker {first} on {result.placement[first]}"
        for first in firsts
    ]
    traces = []
    for key, (name, colour) in charts.SPLIT.items():
        means = _group_means([getattr(worker, key) for worker in result.workers], size)
        if any(means):
            texts = (f"{n}\n{name}: {show_seconds(s)}" for n, s in zip(names, means, strict=True))
            bars = {"type": "bar", "name": name, "x": list(firsts), "y": unit.convert(means)}
            marker = {"color": colour, "line": {"width": 0}}
            traces.append(bars | {"marker": marker} | hover_text(texts))
    layout = {
        "barmode": "stack",
        "bargap": 0.2 if count <= 64 else 0,
        "showlegend": True,
        "xaxis": axis("worker", **charts.integer_ticks(count)),
        "yaxis": unit.axis(),
    }
    caption = "The wait includes messages, other workers, the disk and device copies."
    if size > 1:
        caption += f" Each bar is the mean of {size} workers."
    return Panel("split", "Time per worker", caption, [Chart(traces, layout)], narrow=True)


def _iterations_panel(result: Result) -> Iterator[Panel]:
    """Yield the time of each iteration, unless they are all about the same."""
    times = result.iteration_seconds
    if len(times) > 2 and max(times) > 1.02 * min(times):
        size = -(-len(times) // _MAX_ITERATION_POINTS)
        means, unit = _group_means(times, size), TimeUnit.fitting(times)
        trace = charts.line(
            "iteration", range(1, len(times) + 1, size), unit.convert(means), charts.BLUE
        )
        chart = Chart(
            [trace],
            {"xaxis": axis("iteration", **charts.integer_ticks(len(times))), "yaxis": unit.axis()},
        )
        caption = f"From {show_seconds(min(times))} to {show_seconds(max(times))}."
        if size > 1:
            caption += f" Each point is the mean of {size} iterations."
        yield Panel("iterations", "Time per iteration", caption, [chart], narrow=True)


def _locks_panel(result: Result) -> Iterator[Panel]:
    if locks := [lock for lock in result.locks if lock.contended][:_MAX_LOCKS]:
        chart = charts.ranked_bars(
            [f"row {lock.row}" for lock in locks],
            [lock.wait_seconds for lock in locks],
            [
                f"{show_seconds(n.wait_seconds)} · {n.contended / max(n.acquisitions, 1):.0%}"
                for n in locks
            ],
            [charts.RED] * len(locks),
        )
        caption = (
            "The total time spent waiting for each row's lock, and how often it was contended."
        )
        yield Panel("locks", "Most contended locks", caption, [chart], narrow=True)


def _terms_panel(result: Result) -> Iterator[Panel]:
    if terms := result.terms:
        chart = charts.ranked_bars(
            [f"{term.part}: {term.kind}" for term in terms],
            [term.seconds for term in terms],
            [show_seconds(term.seconds) for term in terms],
            [_CAUSE_COLOURS[term.kind] for term in terms],
        )
        rows = [(term.part, term.formula, seconds_cell(term.seconds)) for term in terms]
        table = Table(("part", "formula per iteration", "total time"), rows)
        caption = "The terms of the estimate, which add up to the training time."
        yield Panel("terms", "Why it takes this long", caption, [chart, table])


def _flows_panel(result: Result) -> Iterator[Panel]:
    if result.flows:
        flows = zip(result.scenario["workload"]["flows"][:_MAX_FLOWS], result.flows, strict=False)
        keys = ("source", "destination", "size", "start")
        rows = [
            (*(str(flow[key]) for key in keys), seconds_cell(end.finish_seconds))
            for flow, end in flows
        ]
        count = len(result.flows)
        caption = f"The first {_MAX_FLOWS} of {count:,}." if count > _MAX_FLOWS else ""
        table = Table(("from", "to", "size", "start", "finish"), rows)
        yield Panel("flows", "Flows", caption, [table], narrow=True)


def _facts_panel(result: Result) -> Iterator[Panel]:
    if rest := [row for row in summary(result) if row[0] not in _SHOWN_ELSEWHERE]:
        yield Panel("facts", "More figures", "", [Table(("figure", "value"), rest)], folded=True)


def _phases_panel(result: Result) -> Iterator[Panel]:
    if phases := result.named_phases:
        texts = [
            (phase_share(result, p.seconds), *map(show_seconds, (p.seconds, p.longest_seconds)))
            for p in phases
        ]
        chart = charts.ranked_bars(
            [phase.name for phase in phases],
            [phase.seconds for phase in phases],
            [*map(" · ".join, texts)],
            [charts.BLUE] * len(phases),
        )
        caption = "Each phase's share of the time, its mean per worker, and the slowest worker's."
        yield Panel("phases", "Phases", caption, [chart])


def _topics_panel(result: Result) -> Iterator[Panel]:
    if topics := result.top_words[:_MAX_TOPICS]:
        rows = [(count_cell(topic), ", ".join(words)) for topic, words in enumerate(topics)]
        yield Panel("topics", "Topics", "", [Table(("topic", "top words"), rows)], folded=True)


def _abridged(value: object) -> object:
    """Shorten long lists, because a cluster may list thousands of links."""
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [_abridged(item) for item in value[:_MAX_LISTED]]
        if len(value) > _MAX_LISTED:
            items.append(f"… and {len(value) - _MAX_LISTED:,} more")
        return items
    return value


def quality_panels(results: Mapping[str, Result]) -> Iterator[Panel]:
    """Yield a panel per quality metric, with a line for each result that has a curve of it."""
    drawn = {label: result for label, result in results.items() if len(result.curve) > 1}
    targets = [result.scenario["workload"].get("target") or {} for result in drawn.values()]
    names = dict.fromkeys(name for result in drawn.values() for name in result.quality or ())
    return learning_curve_panels({label: r.curve for label, r in drawn.items()}, names, targets)


def learning_curve_panels(
    curves: Mapping[str, Sequence[Mapping[str, float | None]]],
    names: Iterable[str],
    targets: Sequence[Mapping[str, float]] = (),
) -> Iterator[Panel]:
    """Yield a panel for each of the metrics in `names`, with a line for each curve that has it."""
    unit = TimeUnit.fitting(curve[-1]["seconds"] or 0.0 for curve in curves.values())
    for name in names:
        traces = []
        for (label, curve), colour in zip(curves.items(), charts.SERIES, strict=False):
            points = [point for point in curve if point.get(name) is not None]
            points = points[::-1][:: -(-len(points) // _MAX_CURVE_POINTS) or 1][::-1]
            times = unit.convert(point["seconds"] or 0.0 for point in points)
            texts = (f"{label}\niteration {p['iteration']:.0f}: {p[name]:,.6g}" for p in points)
            values = [point[name] for point in points]
            if points:
                traces.append(charts.line(label, times, values, colour, **hover_text(texts)))
        if traces:
            end = max(trace["x"][-1] for trace in traces)
            traces += [
                charts.reference_line("target", [0, end], [t, t])
                for t in sorted(filter(None, {target.get(name) for target in targets}))
            ]
            words = name.replace("_", " ")
            chart = Chart(traces, {"xaxis": unit.axis(), "yaxis": axis(words)})
            caption = "The time is that of training, and excludes evaluation."
            yield Panel("quality", words.capitalize(), caption, [chart], narrow=True)
