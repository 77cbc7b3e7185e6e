"""A sweep, a plan, and several results side by side, each as a section.

Panels on many choices at once, which sweeps, plans and comparisons share.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ...spec.results import Result
from ...spec.study_results import (
    Lever,
    Plan,
    Row,
    Scaling,
    ScalingPoint,
    Sweep,
    brief_keys,
    setting_text,
    show_cost,
)
from ...spec.units import counted, show_seconds
from . import charts as draw
from .accuracy import paired_panels
from .charts import TimeUnit, cost_cell, count_cell, hovering, seconds_cell
from .html import Chart, Number, Panel, Plotly, Section, Table, Tile
from .results import origin, quality_panels

_MOST_BARS, _MOST_POINTS, _MOST_ROWS, _MOST_LEADS = 16, 3000, 1000, 5
_SYMBOLS = ("star", "diamond")


def time_of(row: Row) -> float:
    return row.total_seconds or 0.0


def price_of(row: Row) -> float:
    """Without prices, node-hours stand for cost."""
    return (row.nodes or 0) * time_of(row) / 3600 if row.cost is None else row.cost


def label_of(row: Row, without: str | None = None) -> str:
    return ", ".join(
        f"{word}={setting_text(value)}".removeprefix("=")
        for word, (key, value) in zip(
            brief_keys([*row.settings]), row.settings.items(), strict=True
        )
        if key != without
    )


def _described(row: Row) -> str:
    cost = "" if row.cost is None else f", cost {show_cost(row.cost)}"
    return f"{label_of(row)}\n{show_seconds(time_of(row))}{cost}"


def _is_numeric(rows: Sequence[Row], key: str) -> bool:
    return all(type(row.settings.get(key)) in (int, float) for row in rows)


def main_key(rows: Sequence[Row], keys: Sequence[str]) -> str | None:
    """The one to draw along: a number if there is one, and with the most values."""
    counts = {key: len({setting_text(row.settings.get(key)) for row in rows}) for key in keys}
    varied = [key for key in keys if counts[key] > 1]
    return max(varied, key=lambda key: (_is_numeric(rows, key), counts[key]), default=None)


def _along(rows: Sequence[Row], key: str) -> dict[str, float]:
    """Each value of the key, in order, and where it lies on the axis."""
    if _is_numeric(rows, key):
        return {setting_text(value): value for value in sorted({r.settings[key] for r in rows})}
    values = dict.fromkeys(setting_text(row.settings.get(key)) for row in rows)
    return {value: place for place, value in enumerate(values)}


def leads(rows: Sequence[Row], key: str) -> Iterator[str]:
    """Which of the other settings are fastest as the key grows, if that can be said briefly."""
    best = dict.fromkeys(_along(rows, key), "")
    for row in sorted(rows, key=time_of)[::-1]:
        best[setting_text(row.settings.get(key))] = label_of(row, key)
    runs = [(label, [*values]) for label, values in itertools.groupby(best, best.__getitem__)]
    word = key.rpartition(".")[2]
    if len({label_of(row, key) for row in rows}) == 1 or len(runs) > _MOST_LEADS:
        return
    if len(runs) == 1:
        yield f"For every value of {word}, the fastest is {runs[0][0]}."
        return
    spans = (f"{label} at {v[0]}{f' to {v[-1]}' * (len(v) > 1)}" for label, v in runs)
    yield f"The fastest changes with {word}: {'; '.join(spans)}."


def curve_panels(rows: Sequence[Row], key: str) -> Iterator[Panel]:
    """Time, and any cost, against one key, with a line for each choice of the others."""
    places, series = _along(rows, key), defaultdict[str, list[Row]](list)
    for row in sorted(rows, key=lambda row: places[setting_text(row.settings.get(key))]):
        series[label_of(row, key)].append(row)
    names = sorted(series, key=lambda name: min(map(time_of, series[name])))[: len(draw.SERIES)]
    shown = [row for name in names for row in series[name]]
    unit, word = TimeUnit.suiting(map(time_of, shown)), key.rpartition(".")[2]
    across = draw.wide_axis(key, [*places.values()], places)
    if not _is_numeric(rows, key):
        across |= {
            "tickvals": [*places.values()],
            "ticktext": [draw.shortened(p, 20) for p in places],
        }
    caption = f"The {len(names)} fastest of {len(series):,} lines." * (len(series) > len(names))
    measures: dict[str, tuple[str, Callable[[Row], float]]]
    measures = {"time": (f"time ({unit.name})", lambda row: time_of(row) / unit.seconds)}
    if all(row.cost is not None for row in shown):
        measures["cost"] = ("cost", price_of)
    for measure, (title, value_of) in measures.items():
        traces = [
            draw.line(
                name or measure,
                [places[setting_text(row.settings.get(key))] for row in series[name]],
                [value_of(row) for row in series[name]],
                colour,
                **hovering(map(_described, series[name])),
            )
            for name, colour in zip(sorted(names), draw.SERIES, strict=False)
        ]
        upward = draw.wide_axis(title, [value_of(row) for row in shown])
        if (
            measure == "time"
            and word == "workers"
            and upward.get("type") == across.get("type") == "log"
        ):
            first = series[names[0]][0]
            ends = [first.settings[key], max(places.values())]
            traces.append(
                draw.guide("perfect scaling", ends, [value_of(first) * ends[0] / n for n in ends])
            )
        chart = Chart(traces, {"xaxis": across, "yaxis": upward}, 340 + 18 * len(names))
        heading = f"{measure.capitalize()} against {key if word == 'every' else word}"
        yield Panel(f"{measure}-curves", heading, caption, [chart], narrow=True)


def split_panel(rows: Sequence[Row]) -> Iterator[Panel]:
    shown = sorted(rows, key=time_of)[:_MOST_BARS]
    columns = {key: [getattr(row, key) or 0.0 for row in shown] for key in draw.SPLIT}
    caption = f"The {len(shown)} fastest of {len(rows):,}. " * (len(rows) > len(shown))
    caption += "The average worker's time in training, without other phases or failures."
    if any(map(any, columns.values())):
        chart = draw.split_bars([label_of(row) for row in shown], columns)
        yield Panel("splits", "Where the time goes", caption, [chart])


def frontier_panel(
    rows: Sequence[Row],
    frontier: Sequence[Row],
    marked: Mapping[str, Row | None],
    deadline_seconds: float | None = None,
    budget: float | None = None,
) -> Panel:
    others = sorted((row for row in rows if row not in frontier), key=time_of)[:_MOST_POINTS]
    shown = [*frontier, *others]
    unit = TimeUnit.suiting(map(time_of, shown))

    def points(name: str, some: Sequence[Row], colour: str, **more: object) -> Plotly:
        x, y = unit.of(map(time_of, some)), [price_of(row) for row in some]
        return draw.line(name, x, y, colour, **hovering(map(_described, some)), **more)

    traces = [points("other choices", others, draw.GREY, mode="markers")] * bool(others)
    traces.append(points("frontier", frontier, draw.BLUE, mode="lines+markers"))
    for (name, row), symbol in zip(marked.items(), _SYMBOLS, strict=False):
        marker = {"symbol": symbol, "size": 15 if symbol == "star" else 10}
        colour = draw.RED if symbol == "star" else draw.GREEN
        traces += [points(name, [row], colour, mode="markers", marker=marker)] if row else []
    times = unit.of([*map(time_of, shown), *filter(None, [deadline_seconds])])
    prices = [*map(price_of, shown), *filter(None, [budget])]
    paid = "node-hours" if shown[0].cost is None else "cost"
    layout = {
        "xaxis": draw.wide_axis(f"time ({unit.name})", times),
        "yaxis": draw.wide_axis(paid, prices),
    }
    across, up = (
        [min(values) * ("type" in layout[side]), 1.05 * max(values)]
        for side, values in (("xaxis", times), ("yaxis", prices))
    )
    if deadline_seconds:
        traces.append(draw.guide("deadline", times[-1:] * 2, up, draw.RED))
    if budget:
        traces.append(draw.guide("budget", across, [budget] * 2, draw.ORANGE))
    caption = f"No choice beats one on the frontier in both time and {paid}."
    chart = Chart(traces, layout, 360)
    return Panel("frontier", f"{paid.capitalize()} against time", caption, [chart], narrow=True)


def rows_table(rows: Sequence[Row], keys: Sequence[str]) -> Table:
    def setting(value: object) -> Number | str:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return Number(setting_text(value), value)
        return "" if value is None else draw.shortened(setting_text(value), 80)

    def remark(row: Row) -> str:
        if row.status != "ok":
            return f"{row.status.replace('_', ' ')}: {row.reason}"
        return (row.reason or "not feasible") if row.feasible is False else row.reason or ""

    shown = rows[:_MOST_ROWS]
    columns: list[tuple[str, Sequence[Number | str]]] = [
        *(
            (word or "result", [setting(row.settings.get(key)) for row in shown])
            for word, key in zip(brief_keys(keys), keys, strict=True)
        ),
        ("nodes", [count_cell(row.nodes) for row in shown]),
        ("time", [seconds_cell(row.total_seconds) for row in shown]),
        ("cost", [cost_cell(row.cost) for row in shown]),
        ("traffic", [draw.bytes_cell(row.bytes_sent) for row in shown]),
        ("memory", [draw.bytes_cell(row.peak_memory_bytes or None) for row in shown]),
        ("remark", [remark(row) for row in shown]),
    ]
    filled = [(heading, cells) for heading, cells in columns if any(cells)]
    return Table([name for name, _ in filled], [*zip(*(c for _, c in filled), strict=True)])


def rows_panel(rows: Sequence[Row], keys: Sequence[str], folded: bool = False) -> Panel:
    caption = "Click a heading to sort by it."
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda row: (row.status != "ok", time_of(row)))
        caption += f" These are the {_MOST_ROWS:,} fastest of {len(rows):,}; rows.csv has all."
    return Panel("rows", "Every choice", caption, [rows_table(rows, keys)], folded=folded)


def _frontier(rows: Sequence[Row]) -> list[Row]:
    kept: list[Row] = []
    for row in sorted(rows, key=lambda row: (time_of(row), price_of(row))):
        if not kept or price_of(row) < price_of(kept[-1]):
            kept.append(row)
    return kept


def _winners(rows: Sequence[Row]) -> Iterator[str]:
    fastest, slowest = min(rows, key=time_of), max(rows, key=time_of)
    cost = "" if fastest.cost is None else f" and a cost of {show_cost(fastest.cost)}"
    yield f"The fastest is {label_of(fastest)}, at {show_seconds(time_of(fastest))}{cost}."
    cheapest = min(rows, key=lambda row: (price_of(row), time_of(row)))
    if cheapest is not fastest and cheapest.cost is not None and _all_priced(rows):
        yield (
            f"The cheapest is {label_of(cheapest)}, at {show_cost(cheapest.cost)} and "
            f"{show_seconds(time_of(cheapest))}."
        )
    if time_of(slowest) > time_of(fastest) > 0:
        times = time_of(slowest) / time_of(fastest)
        shown = f"{times:.3g}" if times < 100 else f"{times:,.0f}"
        yield f"The slowest, {label_of(slowest)}, takes {shown} times as long as the fastest."


def _all_priced(rows: Sequence[Row]) -> bool:
    return all(row.cost is not None for row in rows)


def _without_costs(rows: Sequence[Row]) -> list[Row]:
    """An axis has costs or node-hours, and never some of each."""
    return [replace(row, cost=None) for row in rows]


def _tally(rows: Sequence[Row]) -> str:
    counts = Counter(row.status.replace("_", " ") for row in rows if row.status != "ok")
    without = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    return counted(len(rows), "choice") + f" ({without})" * bool(counts)


def _sweep_answer(rows: Sequence[Row], key: str | None) -> list[str]:
    """Where the job itself grows, the smallest is no winner, so the lead comes first."""
    if not (rivals := [row for row in rows if row.target_reached is not False]):
        return ["No choice reaches the target within its iterations."]
    winners, leaders = [*_winners(rivals)], [*leads(rivals, key)] if key else []
    answer = leaders + winners if key and key.startswith("workload.") else winners + leaders
    if missing := len(rows) - len(rivals):
        answer.append(f"Left out of this for missing the target: {counted(missing, 'choice')}.")
    return answer


def sweep_section(title: str, sweep: Sweep) -> Section:
    rows = [row for row in sweep.rows if row.status == "ok"]
    subtitle = f"A sweep of {sweep.name} over {_tally(sweep.rows)}. {origin(sweep.provenance)}"
    answer, panels = ["No choice has a time. The table gives each one's reason."], list[Panel]()
    if rows:
        key = main_key(rows, sweep.varied)
        answer = _sweep_answer(rows, key)
        panels += curve_panels(rows, key) if key else ()
        if _all_priced(rows) or len({row.nodes for row in rows}) > 1:
            drawn = rows if _all_priced(rows) else _without_costs(rows)
            panels.append(frontier_panel(drawn, _frontier(drawn), {}))
        panels += split_panel(rows)
    panels.append(rows_panel(sweep.rows, sweep.varied))
    return Section(title, subtitle, answer, (), panels, sweep.notes)


def plan_section(title: str, plan: Plan) -> Section:
    aim = "time" if plan.minimize == "seconds" else "cost"
    subtitle = f"A plan for {plan.name}: the least {aim} among {_tally(plan.rows)}."
    return Section(
        title,
        f"{subtitle} {origin(plan.provenance)}",
        re.split(r"(?<=\.)\s+(?=[A-Z])", plan.answer, maxsplit=1),
        [*_plan_tiles(plan)],
        [*_plan_panels(plan)],
        plan.notes,
    )


def _plan_tiles(plan: Plan) -> Iterator[Tile]:
    if (row := plan.best or plan.closest) is None or row.total_seconds is None:
        return
    deadline = plan.deadline_seconds and f"the deadline is {show_seconds(plan.deadline_seconds)}"
    yield Tile("time", show_seconds(row.total_seconds), deadline or "")
    if row.cost is not None:
        budget = plan.budget and f"the budget is {show_cost(plan.budget)}"
        yield Tile("cost", show_cost(row.cost), budget or "")
    yield Tile("nodes", f"{row.nodes or 0:,}", counted(row.workers or 0, "worker"))
    if row.strategy:
        yield Tile("strategy", row.strategy, counted(row.iterations or 1, "iteration"))


def _frontier_panel(plan: Plan, rows: Sequence[Row]) -> Iterator[Panel]:
    """In the units that the plan weighed its choices in."""
    weighs_cost = plan.minimize == "cost" or bool(plan.budget)
    priced = weighs_cost or all(row.price_per_hour is not None for row in plan.rows if row.nodes)

    def drawn(some: Sequence[Row | None]) -> list[Row]:
        known = [row for row in some if row and row.status == "ok"]
        return [row for row in known if row.cost is not None] if priced else _without_costs(known)

    chosen = {"best": plan.best} if plan.best else {"closest": plan.closest}
    named = chosen | {"more nodes stop paying": plan.knee if plan.knee in rows else None}
    marked = {name: next(iter(drawn([row])), None) for name, row in named.items()}
    if shown := drawn(rows):
        limits = plan.deadline_seconds, plan.budget
        yield frontier_panel(shown, drawn(plan.frontier), marked, *limits)


def _plan_panels(plan: Plan) -> Iterator[Panel]:
    rows = [row for row in plan.rows if row.status == "ok"]
    yield from _frontier_panel(plan, rows)
    yield from _scaling_panel(plan.scaling)
    if plan.best and plan.runners_up:
        table = rows_table([plan.best, *plan.runners_up], plan.varied)
        yield Panel("runners-up", "The best, and the runners-up", "", [table])
    if plan.sensitivity:
        yield _levers_panel(plan.sensitivity)
    yield from split_panel(rows)
    yield rows_panel(plan.rows, plan.varied, folded=True)


def _time(what_if: Lever | ScalingPoint) -> str:
    seconds = show_seconds(what_if.total_seconds)
    return f"estimated {seconds}" if what_if.source == "estimated" else seconds


def _levers_panel(levers: Sequence[Lever]) -> Panel:
    chart = draw.ranking(
        [lever.change for lever in levers],
        [lever.saving for lever in levers],
        [f"{lever.saving:.0%} · {_time(lever)}" for lever in levers],
        [draw.GREEN] * len(levers),
    )
    caption = "The share of the time that each change would save, and the time that is left."
    return Panel("levers", "What better hardware would buy", caption, [chart])


def _scaling_panel(scaling: Scaling) -> Iterator[Panel]:
    kinds = {"the same data (strong)": scaling.strong, "the same for each (weak)": scaling.weak}
    fewest = min((point.workers for point in (*scaling.strong, *scaling.weak)), default=1)
    traces = [
        draw.line(
            name,
            [point.workers for point in points],
            [point.speedup * points[0].workers / fewest for point in points],
            colour,
            **draw.hovering(
                f"{p.workers:,} workers: {_time(p)}\n{p.efficiency:.0%} efficient" for p in points
            ),
        )
        for (name, points), colour in zip(kinds.items(), draw.SERIES, strict=False)
        if len(points) > 1
    ]
    if traces:
        counts = sorted({count for trace in traces for count in trace["x"]})
        ideal = [count / fewest for count in counts]
        speedups = [*ideal, *(value for trace in traces for value in trace["y"])]
        layout = {
            "xaxis": draw.wide_axis("workers", counts, {f"{count:,}": count for count in counts}),
            "yaxis": draw.wide_axis("speed-up", speedups),
        }
        chart = Chart([*traces, draw.guide("perfect", counts, ideal)], layout, 360)
        caption = f"Work done in a second, over that of {counted(fewest, 'worker')}."
        if any(trace["x"][0] > fewest for trace in traces):
            caption += " Where fewer do not fit, a line starts on the perfect one."
        yield Panel("scaling", "Scaling", caption, [chart], narrow=True)


def _row_of(label: str, result: Result) -> Row:
    workers, strategy = result.workers, result.scenario["strategy"]
    return Row(
        settings={"": label},
        status="ok",
        feasible=result.fits,
        reason=None if result.fits else "does not fit",
        total_seconds=result.total_seconds,
        cost=result.cost,
        nodes=len(set(result.placement)),
        workers=len(workers),
        strategy=str(strategy.get("model" if result.dependency else "scheme", "")),
        compute_seconds=fmean(worker.compute_seconds for worker in workers),
        wait_seconds=fmean(worker.wait_seconds for worker in workers),
        lock_wait_seconds=fmean(worker.lock_wait_seconds for worker in workers),
        bytes_sent=result.bytes_sent,
        peak_memory_bytes=max(worker.peak_memory_bytes for worker in workers),
    )


def _scaling_of(results: Sequence[Result], rows: Sequence[Row]) -> Iterator[Panel]:
    """Of results that do one job on different numbers of workers."""
    points = [
        replace(
            row, settings={"workers": row.workers, "": f"{result.source} {row.strategy}".strip()}
        )
        for result, row in zip(results, rows, strict=True)
    ]
    if len({row.label for row in points}) == len(points) and len({r.workers for r in rows}) > 1:
        yield from curve_panels(points, "workers")


def comparison_section(results: Mapping[str, Result], notes: Sequence[str]) -> Section:
    rows = [_row_of(label, result) for label, result in results.items()]
    answer, paired = paired_panels(results)
    rivals = [
        row
        for row, result in zip(rows, results.values(), strict=True)
        if result.fits and (result.source == "measured" or not paired)
    ]
    if len(rivals) > len(answer):
        answer += _winners(rivals)
    first, *others = (result.scenario["workload"] for result in results.values())
    if not (one_job := all(other == first for other in others)):
        answer.append("These results are of different workloads.")
    if too_large := [label for label, result in results.items() if not result.fits]:
        answer.append(f"Not fitting in memory: {', '.join(too_large)}.")
    panels = [
        *split_panel(rows),
        *(_scaling_of([*results.values()], rows) if one_job else ()),
        *quality_panels(results),
        *paired,
        Panel("rows", "Every result", "", [rows_table(rows, [""])]),
    ]
    answer[:0] = [f"{label}: {each.warning}" for label, each in results.items() if each.warning]
    return Section("Side by side", f"{len(results):,} results.", answer, (), panels, notes)
