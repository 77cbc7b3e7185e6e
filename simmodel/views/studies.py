"""Sweeps and plans as tables in a terminal."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from ..cost.hockney import spread
from ..spec.results import Result
from ..spec.study_results import (
    NO_PRICES,
    Plan,
    Row,
    ScalingPoint,
    Sweep,
    brief_keys,
    is_unjudged,
    setting_text,
    show_cost,
)
from ..spec.units import show_bytes, show_seconds
from .console import facts, plain, show, table

_FRONTIER_ROWS, _REASONS, _LONGEST_VALUE = 10, 20, 60
_PHASES, _MOSTLY = ("load", "train", "evaluate"), 0.95
_STATUSES = {"ok": "simulated", "pruned": "pruned", "too_large": "too large", "invalid": "invalid"}


def _value(value: object) -> str:
    text = setting_text(value.get("description") or value if isinstance(value, dict) else value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def _figures(row: Row) -> dict[str, str]:
    split = [row.compute_seconds or 0.0, row.wait_seconds or 0.0, row.lock_wait_seconds or 0.0]
    iterations = f"{'' if row.target_reached else 'over '}{row.iterations or 0:,}"
    return {
        "nodes": f"{row.nodes:,}" if row.nodes else "",
        "iterations": "" if row.target_reached is None else iterations,
        "time": _STATUSES[row.status]
        if row.status != "ok"
        else show_seconds(row.total_seconds or 0),
        "cost": "" if row.cost is None else show_cost(row.cost),
        "computing": f"{split[0] / sum(split):.0%}" if sum(split) else "",
        "memory": show_bytes(row.peak_memory_bytes) if row.peak_memory_bytes else "",
    }


def _rows(
    keys: Sequence[str], rows: Sequence[Row], title: str = "", marks: Sequence[str] = ()
) -> Table:
    figures = [_figures(row) for row in rows]
    names = [name for name in figures[0] if any(each[name] for each in figures)]
    cells = [
        [*(_value(row.settings.get(key)) for key in keys), *(each[name] for name in names)]
        for row, each in zip(rows, figures, strict=True)
    ]
    if not marks:
        return table([*brief_keys(keys), *names], cells, left=len(keys))
    marked = ([mark, *each] for mark, each in zip(marks, cells, strict=True))
    return table([title, *brief_keys(keys), *names], marked, left=1 + len(keys))


def _reasons(rows: Sequence[Row]) -> Iterator[Table]:
    """Rows with one reason share a line, and so do those too large by different amounts."""
    alike: dict[str, list[Row]] = {}
    for row in rows:
        if row.reason:
            kind = re.sub(r"[\d.,]+ ?\w*", "", row.reason) if row.status == "too_large" else None
            alike.setdefault(kind or row.reason, []).append(row)
    lines = [
        (
            "left out" if first.reason == NO_PRICES else _STATUSES[first.status],
            f"{first.label:.120}{f' and {len(rest):,} more' * bool(rest)}: {first.reason}",
        )
        for first, *rest in list(alike.values())[:_REASONS]
    ]
    if len(alike) > _REASONS:
        lines.append(("", f"--json and --csv have the other {len(alike) - _REASONS:,} reasons."))
    yield from [facts(lines)] * bool(lines)


def show_sweep(sweep: Sweep) -> None:
    if sweep.rows:
        show([_rows(sweep.varied, sweep.rows), *_reasons(sweep.rows)], sweep.notes)


def failure_facts(result: Result) -> Iterator[tuple[str, str]]:
    if result.phases.checkpoint.seconds:
        yield "checkpoints", show_seconds(result.phases.checkpoint.seconds)
    if (outlook := result.failures) is None:
        return
    line = f"one every {show_seconds(outlook.mtbf_seconds)}, so {outlook.expected_failures:,.3g} "
    line += f"are expected, and {show_seconds(outlook.expected_seconds)} in all"
    if outlook.likely_within_seconds is not None:
        line += f"; 19 of 20 runs end within {show_seconds(outlook.likely_within_seconds)}"
    yield "failures", line
    every, iterations = outlook.best_interval_iterations, len(result.iteration_seconds)
    best = f"{show_seconds(outlook.best_interval_seconds)}, which is checkpoint.every={every}"
    best = best if every < iterations else "no checkpoint"
    yield "best interval", f"{best}: {show_seconds(outlook.seconds_at_best)} in all"


def _summary(plan: Plan) -> Iterator[tuple[str, str]]:
    counts = Counter[str](row.status for row in plan.rows)
    yield (
        "choices",
        ", ".join(f"{counts[s]:,} {word}" for s, word in _STATUSES.items() if counts[s]),
    )
    yield from [("binds", ", ".join(plan.binds))] * bool(plan.binds)
    if result := plan.result:
        phases = {name: getattr(result.phases, name).seconds for name in _PHASES}
        if phases["train"] < _MOSTLY * sum(phases.values()):
            yield "phases", ", ".join(f"{n} {show_seconds(s)}" for n, s in phases.items() if s)
            yield "bottleneck", f"In training: {result.bottleneck}"
        else:
            yield "bottleneck", result.bottleneck
        yield from [("why", result.critical_path.summary)] if result.critical_path else []
        yield from failure_facts(result)


def _frontier(plan: Plan) -> Table:
    picked = [plan.frontier[n] for n in spread(len(plan.frontier), _FRONTIER_ROWS).tolist()]
    rows = [row for row in plan.frontier if row in (*picked, plan.best, plan.knee)]
    marks = []
    for row in rows:
        words = {"best": row == plan.best, "knee": row == plan.knee, "infeasible": not row.feasible}
        marks.append(", ".join(word for word, holds in words.items() if holds))
    drawn = _rows(plan.varied, rows, "frontier", marks)
    if len(rows) < len(plan.frontier):
        drawn.caption = f"{len(rows)} of {len(plan.frontier):,}; --json has all"
    return drawn


def _time(seconds: float, source: str) -> str:
    return "estimated " * (source == "estimated") + show_seconds(seconds)


def _scaling(plan: Plan) -> Table:
    def cells(points: Sequence[ScalingPoint], workers: int) -> tuple[str, str]:
        found = next((point for point in points if point.workers == workers), None)
        return (
            (_time(found.total_seconds, found.source), f"{found.efficiency:.0%}")
            if found
            else ("", "")
        )

    strong, weak = plan.scaling.strong, plan.scaling.weak
    counts = sorted({point.workers for point in (*strong, *weak)})
    rows = ([f"{n:,}", *cells(strong, n), *cells(weak, n)][: 5 if weak else 3] for n in counts)
    headings = [
        "workers",
        "same data",
        "efficiency",
        *["same data each", "efficiency"] * bool(weak),
    ]
    return table(headings, rows, left=0)


def _details(plan: Plan) -> Iterator[RenderableType]:
    if plan.best:
        marks = ["best", *["runner-up"] * len(plan.runners_up)]
        yield _rows(plan.varied, [plan.best, *plan.runners_up], "", marks)
    if len(plan.frontier) > 1:
        yield _frontier(plan)
    if plan.sensitivity:
        rows = (
            (e.change, _time(e.total_seconds, e.source), f"{e.saving:z.1%}")
            for e in plan.sensitivity
        )
        yield table(("what if", "time", "saves"), rows)
    if len(plan.scaling.strong) > 1:
        yield _scaling(plan)
    yield from _reasons([row for row in plan.rows if is_unjudged(row) or not plan.frontier])


def show_plan(plan: Plan) -> None:
    show([plain(plan.answer, "bold"), facts(_summary(plan)), *_details(plan)], plan.notes)
