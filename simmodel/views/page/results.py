"""One result as a section, and the quality curves of one or several."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...spec.choices import show_cost
from ...spec.document import to_yaml
from ...spec.results import Provenance, Result
from ...spec.units import counted, show_bytes, show_seconds
from ..terminal import headline, summary
from . import drawing as draw
from . import network, workers
from .blocks import Chart, Listing, Panel, Section, Table, Tile

_MOST_POINTS, _MOST_LISTED, _MOST_TOPICS = 500, 60, 100
_SAID_ELSEWHERE = ("time", "traffic", "memory", "cost", "bottleneck", "why")
_VERBS = {
    "simulated": "Training takes",
    "estimated": "Training takes about",
    "measured": "Training took",
}


def origin(provenance: Provenance) -> str:
    hosts = provenance.hosts
    where = hosts[0] if len(hosts) == 1 else counted(len(hosts), "host")
    calibration = provenance.calibration
    costs = "" if calibration in (None, "none") else f" Calibration: {calibration}."
    return f"{provenance.date[:10]}, on {where}.{costs}"


def result_section(title: str, result: Result) -> Section:
    subtitle = f"{headline(result)}. {result.source.capitalize()} {origin(result.provenance)}"
    subtitle = subtitle.removeprefix(f"{title}: ")
    return Section(
        title, subtitle, [*_answer(result)], [*_tiles(result)], [*_panels(result)], result.notes
    )


def _answer(result: Result) -> Iterator[str]:
    if result.warning:
        yield result.warning
    takes = f"{_VERBS[result.source]} {show_seconds(result.seconds)}"
    if result.flows:
        takes = takes.replace("Training", "The traffic")
    if result.total_seconds > 1.01 * result.seconds:
        takes += f", and the whole job {show_seconds(result.total_seconds)}"
    if result.cost is not None:
        takes += f", at a cost of {show_cost(result.cost)}"
    yield (
        f"{takes}." if result.fits else f"This does not fit in memory. If it did: {takes.lower()}."
    )
    yield result.bottleneck
    if result.critical_path:
        yield result.critical_path.summary


def _tiles(result: Result) -> Iterator[Tile]:
    count = len(result.iteration_seconds)
    pace = f"{count:,} × {show_seconds(result.seconds / count)}" if count > 1 else ""
    yield Tile("time", show_seconds(result.seconds), pace)
    if result.cost is not None:
        yield Tile("cost", show_cost(result.cost), counted(len(set(result.placement)), "node"))
    computing = sum(worker.compute_seconds for worker in result.workers)
    if computing and result.seconds:
        share = computing / len(result.workers) / result.seconds
        yield Tile("computing", f"{share:.0%}", "on average")
    yield Tile("traffic", show_bytes(result.bytes_sent), "between workers")
    if peak := max(worker.peak_memory_bytes for worker in result.workers):
        yield Tile("memory", show_bytes(peak), "a worker's peak" if result.fits else "too much")
    known = [(name, value) for name, value in (result.quality or {}).items() if value is not None]
    for name, value in known[:1]:
        yield Tile(name.replace("_", " "), f"{value:,.6g}", "at the end")


def _panels(result: Result) -> Iterator[Panel]:
    if result.critical_path:
        yield workers.path_panel(result.critical_path)
    yield from workers.terms_panel(result)
    if result.timeline:
        yield workers.timeline_panel(result, result.timeline)
    elif result.source != "estimated":
        hint = "With --explain, a result also has its timeline, critical path and traffic matrix."
        yield Panel("unwatched", "What each worker does", hint)
    yield from network.network_panel(result)
    if result.seconds:
        yield workers.split_panel(result)
    if result.traffic:
        yield from network.traffic_panel(result.traffic)
    yield from workers.locks_panel(result)
    yield from workers.iterations_panel(result)
    yield from quality_panels({result.name: result})
    yield from workers.flows_panel(result)
    yield from _tables(result)
    scenario = Listing(to_yaml(_abridged(result.scenario)))
    yield Panel("scenario", "The scenario, with every default", "", [scenario], folded=True)


def _tables(result: Result) -> Iterator[Panel]:
    if phases := result.named_phases:
        chart = draw.ranking(
            [phase.name for phase in phases],
            [phase.seconds for phase in phases],
            [f"{show_seconds(p.seconds)} · {show_seconds(p.longest_seconds)}" for p in phases],
            [draw.BLUE] * len(phases),
        )
        yield Panel("phases", "Phases", "A worker's mean, and the longest.", [chart], narrow=True)
    if rest := [row for row in summary(result) if row[0] not in _SAID_ELSEWHERE]:
        yield Panel("facts", "More figures", "", [Table(("figure", "value"), rest)], folded=True)
    if topics := result.top_words[:_MOST_TOPICS]:
        rows = [(draw.count_cell(topic), ", ".join(words)) for topic, words in enumerate(topics)]
        yield Panel(
            "topics", "Topics", "", [Table(("topic", "likeliest words"), rows)], folded=True
        )


def _abridged(value: object) -> object:
    """A cluster may list thousands of links."""
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items()}
    if isinstance(value, list):
        more = [f"… and {len(value) - _MOST_LISTED:,} more"] * (len(value) > _MOST_LISTED)
        return [*map(_abridged, value[:_MOST_LISTED]), *more]
    return value


def quality_panels(results: Mapping[str, Result]) -> Iterator[Panel]:
    """One for each measure, with a line for each result that has a curve of it."""
    curved = {label: result for label, result in results.items() if len(result.curve) > 1}
    unit = draw.TimeUnit.suiting(result.seconds for result in curved.values())
    for name in dict.fromkeys(name for result in curved.values() for name in result.quality or ()):
        traces, targets = [], set()
        for (label, result), colour in zip(curved.items(), draw.SERIES, strict=False):
            points = [point for point in result.curve if point.get(name) is not None]
            points = points[::-1][:: -(-len(points) // _MOST_POINTS) or 1][::-1]
            times = unit.of(point["seconds"] or 0.0 for point in points)
            texts = (f"{label}\niteration {p['iteration']:.0f}: {p[name]:,.6g}" for p in points)
            values = [point[name] for point in points]
            if points:
                traces.append(draw.line(label, times, values, colour, **draw.hovering(texts)))
                targets.add((result.scenario["workload"].get("target") or {}).get(name))
        if traces:
            end = max(trace["x"][-1] for trace in traces)
            traces += [
                draw.guide("target", [0, end], [t, t]) for t in sorted(filter(None, targets))
            ]
            words = name.replace("_", " ")
            chart = Chart(traces, {"xaxis": unit.axis(), "yaxis": draw.axis(words)})
            caption = "Against the time of training, without that of the evaluations."
            yield Panel("quality", words.capitalize(), caption, [chart], narrow=True)
