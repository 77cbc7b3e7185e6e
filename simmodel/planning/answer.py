"""The sentences of a plan: its answer, and the reason why each other choice was ruled out."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..spec.results import Result
from ..spec.study_results import (
    NO_PRICES,
    Constraint,
    Row,
    UpgradeEffect,
    is_unevaluated,
    settings_beyond_layout,
)
from ..spec.token_words import parallelism_words, throughput_sentence
from ..spec.units import as_sentence, format_count, show_chance, show_cost, show_seconds
from .points import Choice
from .risk import SHARE_OF_RUNS, DeadlineRisk, cannot_tell_apart, deadline_risk
from .search import Search
from .search_space import DEVICE

_MIN_REPORTED_SAVING = 0.02


def _limits(search: Search) -> dict[Constraint, str]:
    limits: dict[Constraint, str] = {}
    if deadline := search.goal.deadline:
        limits["deadline"] = f"the deadline of {show_seconds(deadline)}"
    if budget := search.goal.budget:
        limits["budget"] = f"the budget of {show_cost(budget, search.currency)}"
    return limits


def _over(search: Search, ratio: float, limit: Constraint) -> str:
    words = _limits(search)[limit]
    if ratio < 3:
        return f"{ratio - 1:.1%} over {words}"
    return f"{ratio:,.{int(ratio < 10)}f} times {words}"


def _too_risky(search: Search, risk: DeadlineRisk) -> str:
    """Say how likely a choice is to meet the deadline, and what deadline it would meet."""
    deadline, chance = _limits(search)["deadline"], show_chance(risk.probability)
    needed = show_seconds(risk.needed_seconds) if risk.needed_seconds < math.inf else None
    if confidence := search.goal.confidence:
        asked = f"a chance of {100 * confidence:g}%"
        enough = f"{asked} needs {needed}" if needed else f"no deadline gives it {asked}"
        return f"Its chance of meeting {deadline} is {chance}; {enough}."
    few = f"Only {chance} of its runs meet" if risk.probability else "None of its runs meets"
    enough = f"{SHARE_OF_RUNS:.0%} end within {needed}" if needed else "many never end"
    return f"{few} {deadline}; {enough}."


def _why_infeasible(search: Search, choice: Choice) -> str | None:
    excess, risk, sentences = search.excess(choice), choice.risk(search.goal), []
    if "deadline" in excess and risk and not math.isclose(risk.needed_seconds, choice.seconds):
        sentences.append(_too_risky(search, risk))
        del excess["deadline"]
    if over := [
        _over(search, excess[limit], limit) for limit in _limits(search) if limit in excess
    ]:
        sentences.append(f"It is {'' if choice.done else 'at least '}{' and '.join(over)}.")
    return " ".join(sentences) or None


def _final_row(search: Search, choice: Choice, best: Choice | None) -> Row:
    row, objective = choice.row, search.goal.minimize or "seconds"
    if row.status in ("invalid", "too_large") or choice.shortfall:
        return replace(row, feasible=False)
    if risk := choice.risk(search.goal):
        needed = risk.needed_seconds if risk.needed_seconds < math.inf else None
        row = replace(row, deadline_probability=risk.probability, needed_seconds=needed)
    if row.price_per_hour is None and (search.goal.budget or objective == "cost"):
        return replace(row, feasible=False, reason=NO_PRICES)
    if reason := _why_infeasible(search, choice):
        return replace(row, feasible=False, reason=reason)
    if choice.done:
        close = cannot_tell_apart(best.row, row, objective) if best and choice != best else None
        return replace(row, feasible=True, reason=None, close_to_best=close)
    least = _figure(search, choice)
    if best is None or search.score(choice) <= search.score(best):
        return replace(row, reason=f"It {least}, and would be slow to simulate.")
    worse = "more" if objective == "cost" else "longer"
    return replace(row, reason=f"It {least}, {worse} than the best.")


def final_rows(search: Search) -> dict[Choice, Row]:
    """Return each choice's row with its feasibility and risk, and any reason why it lost."""
    best = next(filter(search.feasible, search.ranked()[:1]), None)
    return {choice: _final_row(search, choice, best) for choice in search.choices}


def _figure(search: Search, choice: Choice) -> str:
    """Say what the choice costs or takes, whichever the plan minimizes."""
    least = "" if choice.done else "at least "
    if search.goal.minimize == "cost":
        return f"costs {least}{show_cost(choice.cost, choice.row.currency)}"
    return f"takes {least}{show_seconds(choice.seconds)}"


def _describe(choice: Choice, known: Mapping[str, Any] | None = None) -> str:
    """Describe a choice by its cluster, layout and other settings, except those already `known`."""
    row = choice.row
    others = {key: v for key, v in settings_beyond_layout(row).items() if v is not None}
    others = {key: v for key, v in others.items() if v != (known or {}).get(key)}
    names = []
    if isinstance(others.get("cluster"), str):
        names.append(Path(others.pop("cluster")).name.removesuffix(".yaml"))
    elif others.pop("cluster", None):  # a mapping, which its option numbers
        names += re.findall(r"cluster \d+", choice.point.option)[:1]
    if isinstance(others.get("cluster.spot"), bool):
        names.append("spot instances" if others.pop("cluster.spot") else "on-demand instances")
    words = f"{' '.join(names)} ({row.layout})" if names else row.layout or ""
    return f"{words}, with {replace(row, settings=others).label:.200}" if others else words


def _outcome(row: Row) -> str:
    words = f"It takes {show_seconds(row.total_seconds or 0.0)}"
    if row.target_reached:
        words += f" to reach the target in {format_count(row.iterations, 'iteration')}"
    if len(set(row.time_interval.split(" to "))) > 1 or row.time_interval.endswith("more"):
        words += f" (95% interval: {row.time_interval})"
    if row.cost is not None:
        words += f" and costs {show_cost(row.cost, row.currency)}"
        words += f" ({row.cost_interval})" if row.cost_interval else ""
    return f"{words}."


def _chance(search: Search, best: Choice) -> Iterator[str]:
    """Yield the chance of meeting the deadline, and whether the prediction's error may undo it."""
    if not ((deadline := search.goal.deadline) and (risk := best.risk(search.goal))):
        return
    row, chance = best.row, show_chance(risk.probability)
    if search.goal.confidence:
        yield f"Its chance of ending in time is {chance}, counting the prediction's own error."
        return
    share = f"{chance} of" if risk.probability < 1 else "all"
    yield f"If the prediction is right, {share} its runs end in time."
    if row.low_total_seconds is not None and (row.high_total_seconds or math.inf) > deadline:
        overall = show_chance(deadline_risk(row, deadline, SHARE_OF_RUNS).probability)
        yield f"Counting the prediction's own error, the chance of ending in time is {overall}."


def _close_choices(search: Search, best: Choice, rows: Mapping[Choice, Row]) -> Iterator[str]:
    """Yield a sentence each if the runner-up and the next best option may be just as good."""
    others = [each for each in search.ranked()[1:] if rows[each].feasible]
    rival = next((each for each in others if each.point.option != best.point.option), None)
    close = [c for c in dict.fromkeys(filter(None, [*others[:1], rival])) if rows[c].close_to_best]
    openings = "The predictions are too uncertain to tell it apart from", "The same holds for"
    for opening, other in zip(openings, close, strict=False):
        title = "the runner-up" if other is others[0] else "the next best option"
        shared = best.row.settings if other.point.option == best.point.option else None
        yield f"{opening} {title}: {_describe(other, shared)}, which {_figure(search, other)}."


def _training(result: Result | None) -> Iterator[str]:
    """Yield the throughput and the whole layout of a choice that counts tokens."""
    if result and result.tokens_per_second is not None:
        yield throughput_sentence(result)
        yield f"It has {parallelism_words(result)}."


def _recommendation(
    search: Search, best: Choice, rows: Mapping[Choice, Row], result: Result | None
) -> Iterator[str]:
    yield f"Use {_describe(best)}. {_outcome(best.row)}"
    yield from _training(result)
    limits = " and ".join(_limits(search).values())
    if search.count > 1:
        words = "cheapest" if search.goal.minimize == "cost" else "fastest"
        words += " found" if search.contenders() else ""
        words += f" that meets {limits}" if limits else ""
        yield f"Of the {search.count:,} choices, it is the {words}."
    elif limits:
        yield f"It meets {limits}."
    yield from _chance(search, best)
    yield from _close_choices(search, best, rows)


def idle_accelerators(search: Search, choice: Choice) -> str | None:
    """Say why a choice is on processors, if its cluster has accelerators that the job overflows."""

    def hardware(each: Choice) -> list[object]:
        return [v for key, v in each.row.settings.items() if not key.startswith("strategy.")]

    if choice.row.settings.get(DEVICE) != "cpu" or not choice.done:
        return None
    alike = (each for each in search.choices if hardware(each) == hardware(choice))
    on_devices = [each for each in alike if each.row.settings.get(DEVICE) != "cpu"]
    refused = [each for each in on_devices if each.row.status == "too_large"]
    if not refused or any(each.row.status in ("ok", "pruned") for each in on_devices):
        return None
    reason = max(refused, key=lambda each: each.row.workers or 0).row.reason
    return f"It leaves the accelerators idle, because no layout fits on them. {reason}"


def _skipped(rows: Mapping[Choice, Row]) -> Iterator[str]:
    """Yield a sentence on the choices that were not compared. A whole option is named."""
    skipped = [choice for choice, row in rows.items() if is_unevaluated(row)]
    compared = {choice.point.option for choice, row in rows.items() if not is_unevaluated(row)}
    names = list(dict.fromkeys(choice.point.option for choice in skipped))
    if len(names) == 1 and names[0] not in compared:
        reason = str(rows[skipped[0]].reason)
        yield f"The plan skips {names[0]}: {as_sentence(reason)}"
    elif skipped:
        count = format_count(len(skipped), "choice")
        yield f"The plan skips {count} with invalid values or no prices."


def _nothing_feasible(choice: Choice, closest: Row) -> str:
    if closest.status != "ok":
        named = _describe(choice) if closest.workers else closest.label
        return f"Every valid choice is too large. The closest is {named}. {closest.reason}"
    described = f"The closest is {_describe(choice)}. {_outcome(closest)}"
    return f"No choice is feasible. {described} {closest.reason}"


def answer(
    search: Search,
    rows: Mapping[Choice, Row],
    chosen: Choice | None,
    sensitivity: Sequence[UpgradeEffect],
    result: Result | None,
) -> str:
    """Return the plan's recommendation in words. `chosen` is the best or the closest choice."""
    if chosen is None:
        return f"No choice is valid. The first one fails with: {search.choices[0].row.reason}"
    if chosen.done and search.feasible(chosen):
        sentences = [*_recommendation(search, chosen, rows, result)]
    else:
        sentences = [_nothing_feasible(chosen, rows[chosen]), *_training(result)]
    sentences += [*filter(None, [idle_accelerators(search, chosen)]), *_skipped(rows)]
    if sensitivity and (top := sensitivity[0]).saving >= _MIN_REPORTED_SAVING:
        saving = f"which would save {top.saving:.0%} of the total time"
        sentences.append(f"The best upgrade is {top.change}, {saving}.")
    return " ".join(sentences)
