"""A sweep, a plan, and several results side by side, each as a section."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ...spec.choices import Lever, Plan, Row, Scaling, ScalingPoint, Sweep, show_cost
from ...spec.results import Result
from ...spec.units import counted, show_seconds
from . import drawing as draw
from . import rows as many
from .accuracy import paired_panels
from .blocks import Chart, Panel, Section, Tile
from .results import origin, quality_panels
from .rows import label_of, time_of


def _frontier(rows: Sequence[Row]) -> list[Row]:
    kept: list[Row] = []
    for row in sorted(rows, key=lambda row: (time_of(row), many.price_of(row))):
        if not kept or many.price_of(row) < many.price_of(kept[-1]):
            kept.append(row)
    return kept


def _winners(rows: Sequence[Row]) -> Iterator[str]:
    fastest, slowest = min(rows, key=time_of), max(rows, key=time_of)
    cost = "" if fastest.cost is None else f" and a cost of {show_cost(fastest.cost)}"
    yield f"The fastest is {label_of(fastest)}, at {show_seconds(time_of(fastest))}{cost}."
    cheapest = min(rows, key=lambda row: (many.price_of(row), time_of(row)))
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
    winners, leads = [*_winners(rivals)], [*many.leads(rivals, key)] if key else []
    answer = leads + winners if key and key.startswith("workload.") else winners + leads
    if missing := len(rows) - len(rivals):
        answer.append(f"Left out of this for missing the target: {counted(missing, 'choice')}.")
    return answer


def sweep_section(title: str, sweep: Sweep) -> Section:
    rows = [row for row in sweep.rows if row.status == "ok"]
    subtitle = f"A sweep of {sweep.name} over {_tally(sweep.rows)}. {origin(sweep.provenance)}"
    answer, panels = ["No choice has a time. The table gives each one's reason."], list[Panel]()
    if rows:
        key = many.main_key(rows, sweep.varied)
        answer = _sweep_answer(rows, key)
        panels += many.curve_panels(rows, key) if key else ()
        if _all_priced(rows) or len({row.nodes for row in rows}) > 1:
            drawn = rows if _all_priced(rows) else _without_costs(rows)
            panels.append(many.frontier_panel(drawn, _frontier(drawn), {}))
        panels += many.split_panel(rows)
    panels.append(many.rows_panel(sweep.rows, sweep.varied))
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
        yield many.frontier_panel(shown, drawn(plan.frontier), marked, *limits)


def _plan_panels(plan: Plan) -> Iterator[Panel]:
    rows = [row for row in plan.rows if row.status == "ok"]
    yield from _frontier_panel(plan, rows)
    yield from _scaling_panel(plan.scaling)
    if plan.best and plan.runners_up:
        table = many.rows_table([plan.best, *plan.runners_up], plan.varied)
        yield Panel("runners-up", "The best, and the runners-up", "", [table])
    if plan.sensitivity:
        yield _levers_panel(plan.sensitivity)
    yield from many.split_panel(rows)
    yield many.rows_panel(plan.rows, plan.varied, folded=True)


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
        yield from many.curve_panels(points, "workers")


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
        *many.split_panel(rows),
        *(_scaling_of([*results.values()], rows) if one_job else ()),
        *quality_panels(results),
        *paired,
        Panel("rows", "Every result", "", [many.rows_table(rows, [""])]),
    ]
    answer[:0] = [f"{label}: {each.warning}" for label, each in results.items() if each.warning]
    return Section("Side by side", f"{len(results):,} results.", answer, (), panels, notes)
