"""`plan`: find the best choice within a deadline, a budget and memory, and explain the answer."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from ..program.executor import Progress, silent
from ..results.record import provenance
from ..spec.errors import InputError
from ..spec.loading import Overrides, Source
from ..spec.results import Result
from ..spec.studies import Study, Variations, load_study
from ..spec.study_results import (
    Constraint,
    Plan,
    Row,
    currencies,
)
from ..spec.units import format_count, show_seconds
from .answer import answer, final_rows
from .commands import flags_for, sbatch_for
from .layout_search import LayoutSearch, searches_layouts
from .options import SIZING_KEY, closest_of, option_names, plan_options
from .points import Choice, Point, notes_of
from .rank_pool import on_launched_ranks
from .search import RUNNERS_UP, Search, count_of
from .search_space import NODES, WORKERS
from .sensitivity import WhatIfs, predict_what_ifs
from .study_notes import ignored_keys, plan_notes
from .study_runner import open_study, require_some_valid, sample_scenario
from .targets import require_data_for_target

_ALLOWANCE_SECONDS, _MAX_WHAT_IF_SECONDS = 15.0, 2.0
"""Core-seconds to spend after the best choice is found, and on each what-if."""


def _binding_limits(search: Search, chosen: Choice | None) -> list[Constraint]:
    """Return the limits that the closest choice misses, or that rule out a better choice."""
    if chosen is None or not chosen.done:
        return ["memory" if chosen else "validity"]
    if not search.feasible(chosen):
        return list(search.excess(chosen))
    objective = search.score(chosen)[2]
    better = [each for each in search.ranked() if search.score(each)[2] < objective]
    limits: list[Constraint] = [limit for each in better for limit in search.excess(each)]
    workers = [each.row.workers or 0 for each in search.ranked()]
    fewer_do_not_fit = any(
        each.row.status == "too_large" and (each.row.workers or 0) < min(workers)
        for each in search.choices
    )
    if search.goal.minimize == "cost" and chosen.row.workers == min(workers) and fewer_do_not_fit:
        limits.append("memory")
    return sorted(set(limits))


def _no_prices(study: Study) -> InputError:
    return InputError(
        "the cluster has no prices; give its nodes a price_per_hour, as in "
        "--set cluster.nodes.0.price_per_hour=0.85",
        where=study.place_of_cost_goal(),
    )


def _may_have_prices(study: Study) -> bool:
    """Return False if no cluster of the study states a price, without predicting anything."""
    keys = [key for key in study.vary if key == "option" or key.startswith("cluster")]
    for settings in {repr([each[key] for key in keys]): each for each in study.points()}.values():
        try:
            cluster = study.load(settings).scenario.cluster
        except InputError:
            return True
        parts = [*cluster.nodes, *filter(None, (group.accelerator for group in cluster.nodes))]
        prices = [cluster.network.price_per_port_hour, *(vars(p)["price_per_hour"] for p in parts)]
        if set(prices) != {None}:
            return True
    return False


def _chosen(search: Search) -> Choice | None:
    """Return the best or closest choice, or if none fits in memory, the one that nearly does."""
    closest = closest_of(search, search.choices)
    return closest if closest.row.status in ("ok", "too_large") else None


def _listed_points(study: Study) -> list[Point]:
    listed = study.points()
    return [
        Point(each, option=name) for each, name in zip(listed, option_names(listed), strict=True)
    ]


def _family(search: Search, chosen: Choice | None) -> list[Choice]:
    """Return the choices that differ from the chosen one only in their size."""

    def rest(settings: dict[str, Any]) -> list[object]:
        return [value for key, value in settings.items() if not SIZING_KEY.fullmatch(key)]

    wanted = rest(chosen.row.settings) if chosen else []
    return [
        each
        for each in search.choices
        if chosen and each.row.status in ("ok", "pruned") and not each.shortfall
        if wanted in map(rest, each.point.variants or [each.row.settings])
    ]


def _knee(rows: Sequence[Row]) -> Row | None:
    """Return the row with the least workers × time², unless it is the largest size."""
    done = [row for row in rows if row.status == "ok"]
    knee = min(done, key=lambda r: (r.workers or 0) * (r.total_seconds or 0) ** 2, default=None)
    return knee if knee and any((row.workers or 0) > (knee.workers or 0) for row in rows) else None


def _slow_contenders(search: Search) -> Iterator[str]:
    """Yield a note if choices that might be the best were left out, because they are too slow."""
    if not (left := search.contenders()):
        return
    best, first = search.ranked()[0], min(left, key=search.score)
    note = f"The plan leaves out {format_count(count_of(left), 'layout')} that would be slow to "
    note += "simulate and might be better"
    if search.feasible(best):
        gain = 1 - search.score(first)[2] / search.score(best)[2]
        note += f", by {max(gain, 0.001):.1%} at most"
    estimated = {c: search.score_if(c, search.estimates[c]) for c in left if c in search.estimates}
    if estimated and min(estimated.values()) < search.score(best):
        hope = min(estimated, key=estimated.__getitem__)
        note += f". A formula expects {show_seconds(search.estimates[hope])} on {hope.row.layout}"
    elif estimated:
        note += f". A formula expects none of the {len(estimated)} most promising to win"
    yield f"{note}. --thorough simulates them."


def _notes(study: Study, search: Search, undecided: set[Choice], searched: bool) -> Iterator[str]:
    rows = [choice.row for choice in search.choices]
    if count := count_of(undecided - set(search.contenders())):
        yield (
            f"{count:,} choices were not simulated. None is the best, but they might change the "
            "other options, the runners-up, the knee or the time-cost frontier. --thorough "
            "simulates them."
        )
    models = {row.strategy for row in rows if (row.strategy or "").startswith("model")}
    if len(models) > 1 and not any(choice.point.needed for choice in search.choices):
        yield (
            "All choices run the same number of iterations, but an iteration on stale rows may "
            "gain less. With data or a sample, workload.target compares them at equal quality."
        )
    if not search.priced and search.frontier():
        price = "a price in the same currency" if len(currencies(rows)) > 1 else "a price"
        yield f"Not every choice has {price}, so nodes × time is used in place of cost."
    if not searched:
        yield from ignored_keys(study, rows)


def _idle_cores(study: Study, result: Result | None) -> Iterator[str]:
    """Point out idle cores: whole nodes are paid for, and listed values may leave some unused."""
    keys = ("strategy.threads", "strategy.workers_per_node")
    if result is None or any(key in study.vary for key in keys):
        return
    scenario, groups = result.scenario, result.scenario["cluster"]["nodes"]
    threads, cores = scenario["strategy"].get("threads", 1), min(g.get("cores", 1) for g in groups)
    used = max(Counter(result.placement).values()) * (threads if type(threads) is int else cores)
    on_cores = scenario["strategy"].get("device", "cpu") == "cpu"
    if on_cores and 2 * used <= cores and not scenario["cluster"].get("single_machine"):
        yield f"This uses {used} of a node's {cores} cores. Vary {' or '.join(keys)} to use more."


@on_launched_ranks
def plan(
    scenario: Source,
    vary: Variations | None = None,
    *,
    minimize: str | None = None,
    deadline: str | float | timedelta | None = None,
    confidence: str | float | None = None,
    budget: float | str | None = None,
    thorough: bool = False,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    out: str | Path | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Plan:
    """Find the fastest or cheapest choice that fits in memory and meets a deadline and a budget.

    `minimize` is "seconds" (the default) or "cost". `deadline` is a time such as "2 h", a number of
    seconds or a `timedelta`. A choice meets it if 90% of its runs do, given failures and jitter.
    A `confidence` such as "95%" sets that chance, and also counts the prediction's error.

    Without `vary`, the plan searches nodes, ranks per node, threads, the device and the strategy,
    except for keys in `overrides`. If `vary` has `cluster` and no key of `strategy`, it does so for
    each combination. Otherwise it compares the combinations as they are, as a sweep would. Slow
    simulations in the search, the runners-up, the time-cost frontier and the what-ifs get a limited
    time, unless `thorough` is set. The other arguments are those of `sweep`.

    Example:
        >>> plan = simmodel.plan("allreduce", {"strategy.workers": [2, 4]}, deadline="1 h", jobs=1)
        >>> plan.answer
        'Use 2 nodes, each with 1 rank... it is the fastest that meets the deadline of 1 h...'
    """
    goal = {"minimize": minimize, "deadline": deadline, "confidence": confidence, "budget": budget}
    study = load_study(scenario, vary, overrides, cluster, **goal)
    needs_prices = study.goal.minimize == "cost" or bool(study.goal.budget)
    if sample := sample_scenario(study):
        if needs_prices and not _may_have_prices(study):
            raise _no_prices(study)
        require_data_for_target(sample)
    minimizing = study.goal.model_copy(update={"minimize": study.goal.minimize or "seconds"})
    study = replace(study, goal=minimizing)
    layouts = LayoutSearch(study) if searches_layouts(study) else None

    with open_study("plan", study, sample, out, force, jobs, progress) as runner:
        search = Search(runner, study.goal, thorough)
        search.add(layouts.first_points() if layouts else _listed_points(study))
        valid = any(choice.row.status != "invalid" for choice in search.choices)
        if needs_prices and valid and not search.priced:
            raise _no_prices(study)
        if layouts:
            layouts.run(search)
        else:
            search.find_best()
        require_some_valid(study, [choice.row for choice in search.choices])
        search.expand([each for each in _family(search, _chosen(search)) if each.point.variants])
        allowance = math.inf if thorough else _ALLOWANCE_SECONDS
        undecided = search.complete(_family(search, _chosen(search)), allowance)
        if layouts:
            layouts.sort(search.choices)
        chosen = _chosen(search)
        what_ifs = WhatIfs()
        if chosen and chosen.done:
            timeout = math.inf if thorough else _MAX_WHAT_IF_SECONDS
            what_ifs = predict_what_ifs(
                runner, runner.evaluator.loaded(chosen.point), chosen.row, timeout
            )
            if what_ifs.result:
                shown = replace(
                    what_ifs.result, notes=list(notes_of(what_ifs.result, chosen.point))
                )
                what_ifs = replace(what_ifs, result=shown)

        notes = [*(_slow_contenders(search) if layouts else _idle_cores(study, what_ifs.result))]
        notes += what_ifs.notes
        notes += _notes(study, search, undecided, bool(layouts))
        noted = [(choice.row, choice.notes) for choice in search.choices if choice.done]
        notes = plan_notes(notes, chosen.notes if chosen else (), noted)
        return runner.folder.save(_build_plan(study, search, what_ifs, notes, runner.resumed))


def _build_plan(
    study: Study, search: Search, what_ifs: WhatIfs, notes: list[str], resumed: int
) -> Plan:
    rows = final_rows(search)
    chosen = _chosen(search)
    sizes = [rows[choice] for choice in _family(search, chosen)]
    feasible = [rows[choice] for choice in search.ranked() if search.feasible(choice)]
    best, evaluator = chosen if feasible else None, search.runner.evaluator
    if chosen and len({row.workers for row in sizes}) < 2:
        own = {key: value for key, value in chosen.row.settings.items() if key != NODES}
        sizes = [
            replace(row, settings=own | {WORKERS: row.workers}) for row in what_ifs.strong_rows
        ]
    return Plan(
        name=study.name,
        description=study.description,
        varied=list(dict.fromkeys(key for row in rows.values() for key in row.settings)),
        rows=list(rows.values()),
        resumed=resumed,
        notes=notes,
        provenance=what_ifs.result.provenance if what_ifs.result else provenance(None),
        answer=answer(search, rows, chosen, what_ifs.sensitivity, what_ifs.result),
        minimize=search.goal.minimize or "seconds",
        deadline_seconds=search.goal.deadline,
        confidence=search.goal.confidence,
        budget=search.goal.budget,
        best=feasible[0] if feasible else None,
        runners_up=feasible[1 : 1 + RUNNERS_UP],
        frontier=[rows[choice] for choice in search.frontier()],
        knee=_knee(sizes),
        closest=rows[chosen] if chosen and not feasible else None,
        binds=_binding_limits(search, chosen),
        sensitivity=what_ifs.sensitivity,
        scaling=what_ifs.scaling,
        options=list(plan_options(study, search, rows)),
        flags=flags_for(evaluator, best) if best else None,
        sbatch=sbatch_for(evaluator, best, search.goal) if best else None,
        result=what_ifs.result,
    )
