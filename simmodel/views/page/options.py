"""What a buyer needs from a plan: a row for each option, the parts of the cost, and commands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ...spec.study_results import Plan, PlanOption, Row
from ...spec.units import format_count, show_chance, show_cost, show_number, show_seconds
from . import charts
from .charts import cost_cell, seconds_cell, share_cell
from .choices import beyond_layout, ranked_rows, row_label
from .html import Cell, Listing, Number, Panel, Table, Words

_MAX_OPENING_ROWS, _MAX_FOLDED_ROWS, _MAX_ROWS_AS_OPTIONS = 24, 500, 12
_MAX_NAME_LENGTH, _MAX_REASON_LENGTH = 120, 400
_VERDICTS = {
    "best": ("Best", "good"),
    "feasible": ("Feasible", "plain"),
    "infeasible": ("Ruled out", "bad"),
    "too_large": ("Does not fit", "bad"),
    "invalid": ("Invalid", "bad"),
}


def options_of(plan: Plan) -> list[PlanOption]:
    """Return a plan's options. If it was saved without any, its leading rows stand in for them."""

    def option(row: Row) -> PlanOption:
        name, reason = row_label(row), row.reason or ""
        if row.status == "too_large" or row.status == "invalid":
            return PlanOption(name=name, row=row, outcome=row.status, reason=reason)
        if row == plan.best:
            return PlanOption(name=name, row=row, outcome="best", reason=reason)
        if row.feasible is False:
            return PlanOption(name=name, row=row, outcome="infeasible", reason=reason)
        reason = reason or f"It {'costs more' if plan.minimize == 'cost' else 'takes longer'}."
        return PlanOption(name=name, row=row, outcome="feasible", reason=reason)

    return plan.options or [*map(option, ranked_rows(plan)[:_MAX_ROWS_AS_OPTIONS])]


def _layout(row: Row) -> str:
    if row.layout or not row.nodes:
        return row.layout or ""
    size = f"{format_count(row.workers or 0, 'worker')} on {format_count(row.nodes, 'node')}"
    return f"{size}, under {row.strategy}" if row.strategy else size


def _time(row: Row) -> Cell:
    if row.total_seconds is None:
        least = row.least_seconds
        return Number(f"at least {show_seconds(least)}", least) if least else ""
    remarks = [row.time_interval]
    if row.target_reached and row.iterations_interval:
        remarks.append(f"{row.iterations_interval} iterations")
    return Number(show_seconds(row.total_seconds), row.total_seconds, "\n".join(remarks).strip())


def _cost(row: Row) -> Cell:
    if row.cost is None and row.least_cost:
        return Number(f"at least {show_cost(row.least_cost, row.currency)}", row.least_cost)
    if row.cost is None:
        return ""
    return Number(show_cost(row.cost, row.currency), row.cost, row.cost_interval)


def _throughput(row: Row) -> Cell:
    if (rate := row.tokens_per_second) is None:
        return ""
    return Number(show_number(rate), rate, "" if row.mfu is None else f"MFU {row.mfu:.1%}")


def _chance(row: Row) -> Cell:
    chance = row.deadline_probability
    return "" if chance is None else Number(show_chance(chance), chance)


def _chance_heading(plan: Plan) -> str:
    return "chance to be on time" if plan.confidence else "runs on time"


def _outcome_columns(plan: Plan, rows: Sequence[Row]) -> list[tuple[str, Sequence[Cell]]]:
    return [
        ("layout", [*map(_layout, rows)]),
        ("time", [*map(_time, rows)]),
        (_chance_heading(plan), [*map(_chance, rows)]),
        ("cost", [*map(_cost, rows)]),
        ("tokens per second", [*map(_throughput, rows)]),
    ]


def _verdict(option: PlanOption) -> Words:
    verdict, tone = _VERDICTS[option.outcome]
    reason = charts.shorten(option.reason, _MAX_REASON_LENGTH)
    if option.row.close_to_best:
        reason += " The predictions are too uncertain to tell it apart from the best."
    return Words(verdict, reason, tone)


def _options_table(plan: Plan, options: Sequence[PlanOption]) -> Table:
    names = [Words(charts.shorten(o.name, _MAX_NAME_LENGTH), o.description or "") for o in options]
    outcomes = _outcome_columns(plan, [option.row for option in options])
    verdicts = [*map(_verdict, options)]
    return Table.of_columns([("option", names), *outcomes, ("verdict", verdicts)], cards=True)


def _explanations(plan: Plan, rows: Sequence[Row]) -> Iterator[str]:
    if any(row.time_interval for row in rows):
        yield "Under each time and cost is its 95% interval."
    if plan.deadline_seconds and any(row.deadline_probability is not None for row in rows):
        deadline = show_seconds(plan.deadline_seconds)
        if plan.confidence:
            yield (
                f"The chance of ending within {deadline} allows for failures, jitter and the "
                "prediction's own error."
            )
        else:
            yield (
                f"The runs on time are those that end within {deadline} despite failures and "
                "jitter, if the prediction is right."
            )
    priced = [row for row in rows if row.cost is not None]
    if any(row.currency is None for row in priced):
        yield "A cost without a currency is in that of the cluster's prices."


def options_panels(plan: Plan) -> Iterator[Panel]:
    """Yield the table of options. If there are many, the later ones are in a folded panel."""
    options = options_of(plan)
    first, rest = options[:_MAX_OPENING_ROWS], options[_MAX_OPENING_ROWS:]
    sentences = [*_explanations(plan, [option.row for option in first])]
    if rest or (not plan.options and len(options) < len(plan.rows)):
        count = len(plan.options or plan.rows)
        sentences.append(f"These are the first {len(first)} of {count:,}; more are listed below.")
    yield Panel("options", "The options", " ".join(sentences), [_options_table(plan, first)])
    if rest:
        caption = "result.json has them all." if len(rest) > _MAX_FOLDED_ROWS else ""
        table = _options_table(plan, rest[:_MAX_FOLDED_ROWS])
        yield Panel("more-options", "The other options", caption, [table], folded=True)


def runners_up_panel(plan: Plan) -> Iterator[Panel]:
    """Yield the choices that come next after the best, unless the options show them all."""
    listed = [option.row for option in options_of(plan)]
    if plan.best and any(row not in listed for row in plan.runners_up):
        rows = [plan.best, *plan.runners_up]
        names = [charts.shorten(beyond_layout(row), _MAX_NAME_LENGTH) for row in rows]
        table = Table.of_columns([("choice", names), *_outcome_columns(plan, rows)], cards=True)
        yield Panel("runners-up", "The best choice and the runners-up", "", [table])


def cost_panel(plan: Plan) -> Iterator[Panel]:
    """Yield the cost of the plan's choice, split by phase and by what is paid for."""
    if not ((result := plan.result) and result.cost_breakdown and (total := result.cost)):
        return
    currency, seconds = result.currency, result.total_seconds

    def table(
        headings: Sequence[str], parts: Mapping[str, float], basis: Callable[[float], Cell]
    ) -> Table:
        def cells(cost: float) -> tuple[Cell, ...]:
            rounded = round(cost, 2) if total >= 1 else cost  # to cents, like the total
            return basis(cost), Number(show_cost(rounded, currency), cost), share_cell(cost / total)

        rows = [(name, *cells(cost)) for name, cost in parts.items()]
        return Table((*headings, "cost", "share"), [*rows, (Words("total"), *cells(total))])

    # The price is the same throughout a job, so a phase has the same share of its time and cost.
    phases, resources = result.cost_breakdown.by_phase, result.cost_breakdown.by_resource
    tables = [
        table(("phase", "time"), phases, lambda cost: seconds_cell(seconds * cost / total)),
        table(
            ("item", "per hour"), resources, lambda cost: cost_cell(3600 * cost / seconds, currency)
        ),
    ]
    caption = f"The {'best' if plan.best else 'closest'} choice, by phase and by what is paid for."
    if "storage" not in resources:
        caption += " It includes no separate price for storage."
    yield Panel("costs", "What the cost consists of", caption, tables)


def commands_panel(plan: Plan) -> Iterator[Panel]:
    """Yield the flags that select the best choice, and the command that allocates its nodes."""
    commands = {"The flags for simulate and run": plan.flags, "The nodes, on Slurm": plan.sbatch}
    if listings := [Listing(text, title) for title, text in commands.items() if text]:
        yield Panel("commands", "How to run it", "", listings)
