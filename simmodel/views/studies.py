"""Prints sweeps and plans in the terminal."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from rich.console import Group, RenderableType
from rich.table import Table

from ..cost.primitives import evenly_spaced
from ..planning.study_notes import EQUAL_QUALITY, is_caveat, short_label, without_numbers
from ..spec.study_results import (
    NO_PRICES,
    Plan,
    PlanOption,
    Row,
    ScalingPoint,
    Sweep,
    is_unevaluated,
    setting_text,
    settings_beyond_layout,
    short_keys,
)
from ..spec.units import (
    as_sentence,
    format_count,
    show_bytes,
    show_chance,
    show_cost,
    show_number,
    show_seconds,
)
from .console import Columns, Unbroken, facts_table, literal, make_table, print_blocks
from .results import failure_facts

_MAX_FRONTIER_ROWS, _MAX_REASONS, _MAX_VALUE_LENGTH = 10, 20, 60
_FEW_OPTIONS, _FEW_REASONS, _FEW_NOTES = 6, 2, 3
"""How many of each a plan shows without `--details`."""
_HEADLINE_SENTENCES = 2
_PHASES = ("startup", "load", "train", "evaluate")
_PHASE_WORDS = ("start-up", "loading", "training", "evaluation")
_DOMINANT_SHARE = 0.95
"""Below this share of the time, what is said of the training is not said of the whole job."""
_MOSTLY_TRAINING = 0.5
"""Below this share of the time, the training's own time is shown."""
_STATUSES = {"ok": "simulated", "pruned": "pruned", "too_large": "too large", "invalid": "invalid"}
_LIMITS = {
    "deadline": "the deadline",
    "budget": "the budget",
    "memory": "the memory",
    "target": "the quality target",
    "validity": "invalid values",
}
_SPARE_COLUMNS = ("memory", "training", "computing")
"""These are left out, in this order, while a table is wider than the terminal."""
_SPARE_BESIDE_TOKENS = ("computing", "training", "95% interval", "memory", "tokens/s", "MFU")
"""The MFU tells more than the share of computing, and a GPU's memory decides a layout."""


def _setting_cell(value: object) -> str:
    if value is None:
        return ""
    text = setting_text(value.get("description") or value if isinstance(value, dict) else value)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 1] + "…"


def _interval_cell(interval: str) -> str:
    """Shorten `1.2 s to 3.4 s` to `1.2 to 3.4 s`."""
    low, _, high = interval.partition(" to ")
    number, _, unit = low.partition(" ")
    return f"{number} to {high}" if unit and high.endswith(f" {unit}") else interval


def _outcome_cells(row: Row) -> dict[str, str]:
    """Return what a buyer compares. A row that was only bounded shows its lower bounds."""
    time, cost = _STATUSES[row.status], ""
    if row.status == "ok":
        time = show_seconds(row.total_seconds or 0)
        cost = "" if row.cost is None else show_cost(row.cost, row.currency)
    elif row.status == "pruned" and row.least_seconds is not None:
        time = f"≥ {show_seconds(row.least_seconds)}"
        cost = "" if row.least_cost is None else f"≥ {show_cost(row.least_cost, row.currency)}"
    iterations = f"{'' if row.target_reached else 'over '}{row.iterations or 0:,}"
    return {
        "nodes": f"{row.nodes:,}" if row.nodes else "",
        "iterations": "" if row.target_reached is None else iterations,
        "their 95%\ninterval": row.iterations_interval,
        "time": time,
        "95% interval": _interval_cell(row.time_interval),
        "cost": cost,
        "tokens/s": show_number(row.tokens_per_second) if row.tokens_per_second else "",
        "MFU": "" if row.mfu is None else f"{row.mfu:.1%}",
    }


def _metric_cells(row: Row) -> dict[str, str]:
    split = [row.compute_seconds or 0.0, row.wait_seconds or 0.0, row.lock_wait_seconds or 0.0]
    return _outcome_cells(row) | {
        "training": show_seconds(row.seconds) if row.seconds else "",
        "computing": f"{split[0] / sum(split):.0%}" if sum(split) else "",
        "memory": show_bytes(row.peak_memory_bytes) if row.peak_memory_bytes else "",
    }


def _filled(cells: Sequence[dict[str, str]]) -> list[tuple[str, list[str]]]:
    """Turn rows of cells into columns, without the empty ones."""
    columns = ((name, [each[name] for each in cells]) for name in cells[0])
    return [(name, column) for name, column in columns if any(column)]


def _sweep_table(keys: Sequence[str], rows: Sequence[Row]) -> Columns:
    settings = [
        (short, [_setting_cell(row.settings.get(key)) for row in rows])
        for key, short in zip(keys, short_keys(keys), strict=True)
    ]
    metrics = dict(_filled([_metric_cells(row) for row in rows]))
    if "nodes" in short_keys(keys):
        metrics.pop("nodes", None)
    if all((row.seconds or 0) >= _MOSTLY_TRAINING * (row.total_seconds or 0) for row in rows):
        metrics.pop("training", None)
    spare = _SPARE_BESIDE_TOKENS if "tokens/s" in metrics else _SPARE_COLUMNS
    return Columns([*settings, *metrics.items()], len(keys), spare=spare)


def _refusals(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Say why rows have no time, with one line for all the rows that share a reason."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row.reason:
            groups.setdefault(without_numbers(row.reason), []).append(row)
    lines = []
    for first, *rest in groups.values():
        status = "left out" if first.reason == NO_PRICES else _STATUSES[first.status]
        status = "missed" if first.target_reached is False else status
        reason = as_sentence(str(first.reason))
        if first.settings:
            alike = f", and {format_count(len(rest), 'more row')} like it" if rest else ""
            reason += f" This applies to {short_label(first)}{alike}."
        lines.append((status, reason))
    return lines


def _refusal_tables(rows: Sequence[Row], most: int, flags: str) -> Iterator[Table]:
    lines = _refusals(rows)
    if len(lines) > most + 1:
        lines[most:] = [("", f"Use {flags} for the other {len(lines) - most:,} reasons.")]
    if lines:
        yield facts_table(lines)


def show_sweep(sweep: Sweep) -> None:
    """Print a row for each point of a sweep, and why any could not be simulated."""
    if rows := sweep.rows:
        refusals = _refusal_tables(rows, _MAX_REASONS, "--json or --csv")
        print_blocks([_sweep_table(sweep.varied, rows), *refusals], sweep.notes)


def _chance_cell(row: Row) -> str:
    return "" if row.deadline_probability is None else show_chance(row.deadline_probability)


def _choices_table(
    plan: Plan, title: str, names: Sequence[str], rows: Sequence[Row], remarks: Sequence[str]
) -> Columns:
    heading = "chance to\nbe on time" if plan.confidence else "runs\non time"
    cells = [_outcome_cells(row) | {heading: _chance_cell(row)} for row in rows]
    columns = dict(_filled(cells))
    spare = _SPARE_BESIDE_TOKENS if "tokens/s" in columns else ()
    return Columns([(title, names), *columns.items()], 1, remarks, spare)


def _described(plan: Plan, row: Row) -> str:
    """Describe a choice by its layout. Released plans have none."""
    if not row.layout:
        return short_label(row)
    stated = row.settings.keys() - settings_beyond_layout(row)
    apart = [key for key in plan.varied if not (key.startswith("strategy.") or key in stated)]
    others = short_label(Row(settings={k: row.settings.get(k) for k in apart}, status=row.status))
    return f"{row.layout}; {others}" if others else row.layout


def _option_remark(plan: Plan, option: PlanOption, details: bool) -> str:
    """Say why an option lost, and on which layout, unless the answer has said so."""
    row, reason = option.row, as_sentence(option.reason)
    if row in (plan.best, plan.closest) or (
        row.status == "invalid" and option.reason in plan.answer
    ):
        return ""
    is_alternative = "cluster" in plan.varied and option.outcome == "feasible"
    if row.status == "ok" and row.layout and (details or is_alternative):
        return f"{reason} It uses {row.layout}."
    return reason


def _options_table(plan: Plan, options: Sequence[PlanOption], details: bool) -> Columns:
    """Return a row for each option. Refusals that differ only in numbers are given once."""
    remarks = []
    for _, (first, *rest) in groupby(options, _refusal_or_name):
        remark = _option_remark(plan, first, details)
        alike = "The next option fails" if len(rest) == 1 else f"The next {len(rest):,} fail"
        remarks.append(f"{remark} {alike} in the same way." if rest and remark else remark)
        remarks += [""] * len(rest)
    names = [_setting_cell(option.name) for option in options]
    return _choices_table(plan, "option", names, [option.row for option in options], remarks)


def _refusal_or_name(option: PlanOption) -> str:
    is_refused = option.outcome in ("invalid", "too_large")
    return without_numbers(option.reason) if is_refused else option.name


def _runners_up_table(plan: Plan, best: Row) -> Columns:
    rows = [best, *plan.runners_up]
    names = ["best", *["runner-up"] * len(plan.runners_up)]
    return _choices_table(plan, "", names, rows, [_described(plan, row) for row in rows])


def _answer(plan: Plan) -> Group:
    """Return the headline, which is the choice with its time and cost, and then the reasoning."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", plan.answer)
    count = _HEADLINE_SENTENCES + (plan.best is None)
    headline, rest = " ".join(sentences[:count]), " ".join(sentences[count:])
    return Group(literal(headline, "bold"), *([literal(rest)] if rest else []))


def _commands(plan: Plan) -> Iterator[RenderableType]:
    lines: list[RenderableType] = []
    if plan.flags:
        lines += [literal("To simulate or run this choice, add these flags:", "dim")]
        lines += [Unbroken(plan.flags)]
    if plan.sbatch:
        lines += [literal("To allocate its nodes with Slurm:", "dim"), Unbroken(plan.sbatch)]
    if lines:
        yield Group(*lines)


def _facts(plan: Plan, details: bool) -> Iterator[tuple[str, str]]:
    row = plan.best or plan.closest
    if row and row.time_interval and row.time_interval not in plan.answer:
        yield "95% interval", row.time_interval
    if details:
        counts = Counter[str](row.status for row in plan.rows)
        words = (f"{counts[s]:,} {word}" for s, word in _STATUSES.items() if counts[s])
        yield "choices", ", ".join(words)
        if plan.binds:
            yield "limited by", " and ".join(_LIMITS[limit] for limit in plan.binds)
    if (result := plan.result) is None:
        return
    seconds = [getattr(result.phases, name).seconds for name in _PHASES]
    bottleneck = result.bottleneck
    if (training := result.phases.train.seconds) < _DOMINANT_SHARE * result.total_seconds:
        phases = zip(_PHASE_WORDS, seconds, strict=True)
        if details or training < _MOSTLY_TRAINING * sum(seconds):
            yield "phases", ", ".join(f"{name} {show_seconds(s)}" for name, s in phases if s)
        bottleneck = bottleneck.replace("this job", "the training", 1)
        bottleneck = bottleneck.replace("of the time", "of the training time")
    yield "bottleneck", bottleneck
    if details:
        if result.critical_path:
            yield "why", result.critical_path.summary
        yield from failure_facts(result)


def _frontier(plan: Plan) -> Iterator[RenderableType]:
    picked = [
        plan.frontier[n] for n in evenly_spaced(len(plan.frontier), _MAX_FRONTIER_ROWS).tolist()
    ]
    rows = [row for row in plan.frontier if row in (*picked, plan.best, plan.knee)]
    marks = []
    for row in rows:
        words = {
            "best": row == plan.best,
            "scaling knee": row == plan.knee,
            "infeasible": not row.feasible,
        }
        marks.append(", ".join(word for word, holds in words.items() if holds) or "feasible")
    yield _choices_table(
        plan, "time-cost frontier", marks, rows, [_described(plan, r) for r in rows]
    )
    if len(rows) < len(plan.frontier):
        yield literal(f"Showing {len(rows)} of {len(plan.frontier):,}. Use --json for all.", "dim")


def _time(seconds: float, source: str) -> str:
    return f"estimated {show_seconds(seconds)}" if source == "estimated" else show_seconds(seconds)


def _scaling_table(plan: Plan) -> Table:
    def cells(points: Sequence[ScalingPoint], workers: int) -> tuple[str, str]:
        found = next((point for point in points if point.workers == workers), None)
        if found is None:
            return "", ""
        return _time(found.total_seconds, found.source), f"{found.efficiency:.0%}"

    strong, weak = plan.scaling.strong, plan.scaling.weak
    counts = sorted({point.workers for point in (*strong, *weak)})
    headings = ["workers", "strong scaling", "efficiency"]
    if weak:
        headings += ["weak scaling", "efficiency"]
    rows = ([f"{n:,}", *cells(strong, n), *cells(weak, n)][: len(headings)] for n in counts)
    return make_table(headings, rows, left=0)


def _analyses(plan: Plan) -> Iterator[RenderableType]:
    if len(plan.frontier) > 1:
        yield Group(*_frontier(plan))
    if plan.sensitivity:
        rows = (
            (e.change, _time(e.total_seconds, e.source), f"{e.saving:z.1%}")
            for e in plan.sensitivity
        )
        yield make_table(("what if", "time", "time saved"), rows)
    if len(plan.scaling.strong) > 1:
        yield _scaling_table(plan)


def _refused_rows(plan: Plan, options: Sequence[PlanOption], details: bool) -> list[Row]:
    """Return the refused choices whose reason neither the answer nor an option gives."""
    said = {without_numbers(option.row.reason or "") for option in options}
    refused = (row for row in plan.rows if is_unevaluated(row) or row.status == "too_large")
    return [
        row
        for row in refused
        if details or is_unevaluated(row)
        if without_numbers(row.reason or "") not in said
        if without_numbers(row.reason or "") not in without_numbers(plan.answer)
    ]


def _caveats(plan: Plan) -> Iterator[str]:
    """Yield the reasons to doubt the answer. That stale models need more iterations may be none."""
    chosen = plan.best or plan.closest
    is_stale = chosen and plan.result and re.match("model .*[CD]", chosen.strategy or "")
    return (n for n in plan.notes if is_caveat(n) and (is_stale or EQUAL_QUALITY not in n))


def _left_out(plan: Plan, options: int, notes: int) -> Iterator[RenderableType]:
    parts = {
        format_count(options, "more option"): options,
        "the time-cost frontier": len(plan.frontier) > 1,
        "what-ifs": plan.sensitivity,
        "scaling": len(plan.scaling.strong) > 1,
        format_count(notes, "more note"): notes,
    }
    if named := [words for words, exists in parts.items() if exists]:
        listed = " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
        yield literal(f"Add --details for {listed}.", "dim")


def show_plan(plan: Plan, details: bool = False) -> None:
    """Print a plan's answer, options and commands. `details` adds the analyses and all notes."""
    options = plan.options if len(plan.options) > 1 else []
    shown = options if details else options[:_FEW_OPTIONS]
    blocks: list[RenderableType] = [_answer(plan)]
    if shown:
        blocks.append(_options_table(plan, shown, details))
    if plan.best and (details or not shown):
        blocks.append(_runners_up_table(plan, plan.best))
    blocks += _commands(plan)
    if facts := list(_facts(plan, details)):
        blocks.append(facts_table(facts))
    refused = _refused_rows(plan, shown, details)
    if details:
        blocks += [*_analyses(plan), *_refusal_tables(refused, _MAX_REASONS, "--json or --csv")]
        print_blocks(blocks, plan.notes)
        return
    blocks += _refusal_tables(refused, _FEW_REASONS, "--details")
    if notes := list(islice(_caveats(plan), _FEW_NOTES)):
        blocks.append(facts_table(("note", note) for note in notes))
    blocks += _left_out(plan, len(options) - len(shown), len(plan.notes) - len(notes))
    print_blocks(blocks)
