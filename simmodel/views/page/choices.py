"""Names, tables and bars for the rows that sweeps, plans and comparisons consist of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...spec.study_results import (
    Plan,
    Row,
    currencies,
    setting_text,
    settings_beyond_layout,
    short_keys,
)
from ...spec.units import format_count, show_cost, show_count, show_number, show_seconds
from . import charts
from .charts import bytes_cell, cost_cell, count_cell, seconds_cell, share_cell
from .html import Number, Panel, Table
from .results import learning_curve_panels

_MAX_BARS, _MAX_ROWS, _MAX_TEXT_LENGTH = 16, 1000, 200
_STATUS_ORDER = ("ok", "pruned", "too_large", "invalid")


def row_seconds(row: Row) -> float:
    return row.total_seconds or 0.0


def row_cost(row: Row) -> float:
    """Return a choice's cost, or its node-hours if it has no price."""
    return (row.nodes or 0) * row_seconds(row) / 3600 if row.cost is None else row.cost


def settings_label(settings: Mapping[str, object], without: str | None = None) -> str:
    """Return settings as short text, leaving out the key `without`."""
    return ", ".join(
        f"{word}={setting_text(value)}".removeprefix("=")
        for word, (key, value) in zip(short_keys([*settings]), settings.items(), strict=True)
        if key != without
    )


def row_label(row: Row, without: str | None = None) -> str:
    return settings_label(row.settings, without)


def beyond_layout(row: Row) -> str:
    """Return the settings that a row's layout does not state, such as its cluster."""
    return settings_label(settings_beyond_layout(row)).removeprefix("cluster=")


def ranked_rows(plan: Plan) -> list[Row]:
    """Return a plan's rows from its choice down, with those that have no time last."""

    def rank(row: Row) -> tuple[bool, int, bool, float]:
        seconds, cost = row.total_seconds or row.least_seconds, row.cost or row.least_cost
        objective = (cost if plan.minimize == "cost" else seconds) or 0.0
        is_other = row != (plan.best or plan.closest)
        return is_other, _STATUS_ORDER.index(row.status), row.feasible is False, objective

    return sorted(plan.rows, key=rank)


def hover_label(row: Row) -> str:
    cost = "" if row.cost is None else f", cost {show_cost(row.cost, row.currency)}"
    names = (beyond_layout(row), row.layout) if row.layout else (row_label(row),)
    lines = [charts.shorten(name, _MAX_TEXT_LENGTH) for name in names if name]
    return "\n".join([*lines, f"{show_seconds(row_seconds(row))}{cost}"])


def all_priced(rows: Sequence[Row]) -> bool:
    return all(row.cost is not None for row in rows) and len(currencies(rows)) < 2


def cost_title(rows: Sequence[Row]) -> str:
    return "cost" + "".join(f" ({currency})" for currency in currencies(rows))


def without_costs(rows: Sequence[Row]) -> list[Row]:
    """Drop the costs, so that an axis never mixes costs with node-hours."""
    return [replace(row, cost=None) for row in rows]


def choice_count(rows: Sequence[Row]) -> str:
    counts = Counter(row.status.replace("_", " ") for row in rows if row.status != "ok")
    details = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    return format_count(len(rows), "choice") + (f" ({details})" if counts else "")


def winner_sentences(rows: Sequence[Row]) -> Iterator[str]:
    fastest, slowest = min(rows, key=row_seconds), max(rows, key=row_seconds)
    cost = (
        ""
        if fastest.cost is None
        else f" and a cost of {show_cost(fastest.cost, fastest.currency)}"
    )
    yield f"The fastest is {row_label(fastest)}, at {show_seconds(row_seconds(fastest))}{cost}."
    cheapest = min(rows, key=lambda row: (row_cost(row), row_seconds(row)))
    if cheapest is not fastest and cheapest.cost is not None and all_priced(rows):
        yield (
            f"The cheapest is {row_label(cheapest)}, at "
            f"{show_cost(cheapest.cost, cheapest.currency)} and "
            f"{show_seconds(row_seconds(cheapest))}."
        )
    if row_seconds(slowest) > row_seconds(fastest) > 0:
        times = row_seconds(slowest) / row_seconds(fastest)
        shown = f"{times:.3g}" if times < 100 else f"{times:,.0f}"
        yield f"The slowest, {row_label(slowest)}, takes {shown} times as long as the fastest."


def target_panels(rows: Sequence[Row]) -> Iterator[Panel]:
    """Yield quality against time on the way to a target, for the choices that reach it first."""
    ranked = sorted(rows, key=lambda row: (not row.target_reached, row_seconds(row)))
    curves = {row_label(row): row.curve for row in ranked if row.curve and len(row.curve) > 1}
    fields = dict.fromkeys(name for curve in curves.values() for name in curve[0])
    return learning_curve_panels(curves, [n for n in fields if n not in ("iteration", "seconds")])


def split_panel(rows: Sequence[Row]) -> Iterator[Panel]:
    shown = sorted(rows, key=row_seconds)[:_MAX_BARS]
    columns = {key: [getattr(row, key) or 0.0 for row in shown] for key in charts.SPLIT}
    caption = "The mean worker's training time, excluding other phases and failures."
    if len(rows) > len(shown):
        caption += f" These are the {len(shown)} fastest of {len(rows):,}."
    if any(map(any, columns.values())):
        chart = charts.split_bars([row_label(row) for row in shown], columns)
        yield Panel("splits", "Where the time goes", caption, [chart])


def _interval_cell(row: Row) -> Number | str:
    return row.time_interval and Number(row.time_interval, row.low_total_seconds or 0.0)


def _throughput_columns(rows: Sequence[Row]) -> list[tuple[str, Sequence[Number | str]]]:
    """Return the tokens, their rate and the MFU. All are empty if no row counts tokens."""
    rates = [row.tokens_per_second for row in rows]
    return [
        ("tokens", [Number(show_count(r.tokens), r.tokens) if r.tokens else "" for r in rows]),
        ("tokens per second", [Number(show_number(rate), rate) if rate else "" for rate in rates]),
        ("MFU", [share_cell(row.mfu, ".1%") for row in rows]),
    ]


def rows_table(rows: Sequence[Row], keys: Sequence[str]) -> Table:
    def setting(value: object) -> Number | str:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return Number(setting_text(value), value)
        return "" if value is None else charts.shorten(setting_text(value), 80)

    def remark(row: Row) -> str:
        if row.status != "ok":
            return f"{row.status.replace('_', ' ')}: {row.reason}"
        return (row.reason or "not feasible") if row.feasible is False else row.reason or ""

    shown = rows[:_MAX_ROWS]
    columns: list[tuple[str, Sequence[Number | str]]] = [
        *(
            (word or "result", [setting(row.settings.get(key)) for row in shown])
            for word, key in zip(short_keys(keys), keys, strict=True)
        ),
        ("nodes used", [count_cell(row.nodes) for row in shown]),
        (
            "iterations",
            [count_cell(row.iterations if row.target_reached else None) for row in shown],
        ),
        ("95% interval of the iterations", [row.iterations_interval for row in shown]),
        ("time", [seconds_cell(row.total_seconds) for row in shown]),
        ("95% interval of the time", [_interval_cell(row) for row in shown]),
        ("cost", [cost_cell(row.cost, row.currency) for row in shown]),
        *_throughput_columns(shown),
        ("traffic", [bytes_cell(row.bytes_sent) for row in shown]),
        ("memory", [bytes_cell(row.peak_memory_bytes or None) for row in shown]),
        ("remark", [remark(row) for row in shown]),
    ]
    return Table.of_columns(columns)


def rows_panel(rows: Sequence[Row], keys: Sequence[str]) -> Panel:
    caption = ""
    if len(rows) > _MAX_ROWS:
        rows = sorted(rows, key=lambda row: (row.status != "ok", row_seconds(row)))
        caption = f"These are the {_MAX_ROWS:,} fastest of {len(rows):,}; rows.csv has them all."
    return Panel("rows", "All choices", caption, [rows_table(rows, keys)])
