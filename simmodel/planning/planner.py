"""`plan`: the best choice under a deadline, a budget and memory, and what surrounds it.

A plan's verdict: why a choice was ruled out, what binds, and the answer in words.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..program.executor import Progress, silent
from ..results.record import provenance
from ..spec.errors import InputError
from ..spec.loading import Overrides, Source
from ..spec.results import Result
from ..spec.scenario import Scenario
from ..spec.studies import Study, Variations, load_study
from ..spec.study_results import (
    NO_PRICES,
    Constraint,
    Plan,
    Row,
    Scaling,
    UpgradeEffect,
    is_unevaluated,
    show_cost,
)
from ..spec.units import format_count, show_seconds
from .points import notes_of
from .search import RUNNERS_UP, Choice, Search
from .search_space import WORKERS, climb, own_search
from .sensitivity import Surroundings, surroundings
from .study_runner import (
    check_jobs,
    may_have_targets,
    open_desk,
    require_some_valid,
    sample_scenario,
    shared_notes,
    study_folder,
)
from .sweep import ignored_keys
from .targets import require_something_to_learn_from

_WORTH_SAYING = 0.02


def _misses(search: Search, choice: Choice) -> list[str]:
    goal, excess = search.goal, search.excess(choice)
    words = {
        "deadline": f"the deadline of {show_seconds(goal.deadline or 0)}",
        "budget": f"the budget of {show_cost(goal.budget or 0)}",
    }
    return [
        f"{ratio - 1:.1%} over {words[limit]}"
        if ratio < 3
        else f"{ratio:,.{int(ratio < 10)}f} times {words[limit]}"
        for limit, ratio in excess.items()
        if limit in words
    ]


def judged(search: Search, choice: Choice, unsettled: bool = False) -> Row:
    """With whether it is feasible, and if it is not or was never simulated, why."""
    row = choice.row
    if row.status in ("invalid", "too_large"):
        return replace(row, feasible=False)
    if choice.shortfall:
        return replace(row, feasible=False)
    if row.price_per_hour is None and (search.goal.budget or search.goal.minimize == "cost"):
        return replace(row, feasible=False, reason=NO_PRICES)
    misses = " and ".join(_misses(search, choice))
    if choice.done:
        return replace(row, feasible=not misses, reason=f"It is {misses}." if misses else None)
    if misses:
        return replace(row, feasible=False, reason=f"It is at least {misses}.")
    if unsettled:
        return replace(row, reason="It was too slow to simulate, and might be the best.")
    if search.goal.minimize == "cost":
        return replace(
            row, reason=f"It costs at least {show_cost(choice.cost)}, more than the best."
        )
    least = show_seconds(choice.seconds)
    return replace(row, reason=f"It takes at least {least}, longer than the best.")


def binding(search: Search, chosen: Choice | None) -> list[Constraint]:
    """The limits that the closest choice misses, or that a better one than the best does."""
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


def _named(row: Row) -> str:
    """In words, and then the settings that those do not tell."""
    words = f"{format_count(row.workers, 'worker')} on {format_count(row.nodes, 'node')}"
    words += f" under {row.strategy}" if row.strategy else ""
    told = ("strategy.workers", "strategy.model", "strategy.scheme")
    others = replace(row, settings={k: v for k, v in row.settings.items() if k not in told}).label
    return f"{words}, with {others:.200}" if others else words


def _figures(row: Row) -> str:
    words = show_seconds(row.total_seconds or 0.0)
    words += f" for {row.iterations:,} iterations to the target" if row.target_reached else ""
    return words if row.cost is None else f"{words}, at a cost of {show_cost(row.cost)}"


def _limits(search: Search) -> str:
    goal = search.goal
    limits = [f"the deadline of {show_seconds(goal.deadline)}"] if goal.deadline else []
    limits += [f"the budget of {show_cost(goal.budget)}"] if goal.budget else []
    return f" that meets {' and '.join(limits)}" if limits else ""


def _nothing_feasible(search: Search, closest: Choice | None) -> str:
    if closest is None:
        return f"No choice is valid. The first: {search.choices[0].row.reason}"
    row = judged(search, closest)
    if not closest.done:
        named = _named(row) if row.workers else row.label
        return f"Every valid choice is too large. The closest is {named}. {row.reason}"
    return f"No choice is feasible. The closest is {_named(row)}: {_figures(row)}. {row.reason}"


def answer(
    search: Search, chosen: Choice | None, knee: Row | None, sensitivity: Sequence[UpgradeEffect]
) -> str:
    if chosen is None or not (chosen.done and search.feasible(chosen)):
        sentences = [_nothing_feasible(search, chosen)]
    else:
        sentences = [f"Use {_named(chosen.row)}: {_figures(chosen.row)}."]
        least = "cheapest" if search.goal.minimize == "cost" else "fastest"
        among = f"Of {len(search.choices):,} choices it is the {least}{_limits(search)}."
        sentences += [among] * (len(search.choices) > 1)
    if unsettled := len(search.contenders()):
        slow = f"{format_count(unsettled, 'choice')} under models A and D, too slow to simulate,"
        sentences.append(f"But {slow} might be better; --thorough settles that.")
    if unjudged := sum(is_unevaluated(judged(search, choice)) for choice in search.choices):
        left_out = f"Left out as invalid or without prices: {format_count(unjudged, 'choice')}."
        sentences += [left_out] * (chosen is not None)
    if knee:
        gain = "twice as many are under 1.41 times as fast"
        sentences.append(
            f"Beyond {format_count(knee.workers, 'worker')}, more stop paying: {gain}."
        )
    if sensitivity and (lever := sensitivity[0]).saving >= _WORTH_SAYING:
        sentences.append(f"{lever.change.capitalize()} would save most: {lever.saving:.0%}.")
    return " ".join(sentences)


_ALLOWANCE_SECONDS, _LONGEST_WHAT_IF_SECONDS = 15.0, 2.0
"""Of one core, beyond what finding the best takes."""
_SIZING_KEY = re.compile(r"strategy\.workers|cluster\.nodes\.\d+\.count")


def _require_prices(study: Study, priced: bool) -> None:
    if not priced and (study.goal.minimize == "cost" or study.goal.budget):
        raise InputError(
            "the cluster has no prices; give its nodes a price_per_hour, as in "
            "--set cluster.nodes.0.price_per_hour=0.85",
            where="--minimize cost" if study.goal.minimize == "cost" else "--budget",
        )


def _may_have_prices(study: Study, scenario: Scenario) -> bool:
    cluster = scenario.cluster
    parts = [*cluster.nodes, *filter(None, (group.accelerator for group in cluster.nodes))]
    prices = [cluster.network.price_per_port_hour, *(vars(p)["price_per_hour"] for p in parts)]
    varied = any(key == "option" or key.startswith("cluster") for key in study.vary)
    return varied or set(prices) != {None}


def _chosen(search: Search) -> Choice | None:
    """The best or the closest. Where nothing fits, the one that lacks least."""
    too_large = [choice for choice in search.choices if choice.row.status == "too_large"]
    nearest = min(too_large, key=lambda c: (c.overflow, c.row.peak_memory_bytes or 0), default=None)
    return next(iter(search.ranked()), nearest)


def _family(search: Search, chosen: Choice | None) -> list[Choice]:
    """The choices that differ from it in their size alone."""

    def rest(choice: Choice) -> list[object]:
        return [v for key, v in choice.row.settings.items() if not _SIZING_KEY.fullmatch(key)]

    alike = [each for each in search.choices if chosen and rest(each) == rest(chosen)]
    return [each for each in alike if each.row.status in ("ok", "pruned") and not each.shortfall]


def _knee(rows: Sequence[Row]) -> Row | None:
    """Where workers × time² is least, unless that is the largest size."""
    done = [row for row in rows if row.status == "ok"]
    knee = min(done, key=lambda r: (r.workers or 0) * (r.total_seconds or 0) ** 2, default=None)
    return knee if knee and any((row.workers or 0) > (knee.workers or 0) for row in rows) else None


def _notes(study: Study, search: Search, doubts: int, searched: bool) -> Iterator[str]:
    rows = [choice.row for choice in search.choices]
    if doubts:
        yield (
            f"{doubts:,} pruned choices cannot be the best, but might belong among the runners-up, "
            "at the knee or on the frontier. --thorough simulates them."
        )
    models = {row.strategy for row in rows if (row.strategy or "").startswith("model")}
    if len(models) > 1 and not any(choice.point.needed for choice in search.choices):
        yield (
            "All choices run the same iterations, though models C and D need more for the same "
            "quality. workload.target compares them at one quality."
        )
    if not search.priced and search.frontier():
        yield "Without a price for every choice, the frontier weighs time against nodes × time."
    if not searched:
        yield from ignored_keys(study, rows)
    yield from shared_notes([choice.notes for choice in search.choices if choice.done])


def _idle_cores(study: Study, result: Result | None) -> Iterator[str]:
    """Whole nodes are paid for, and the search leaves threads as they are."""
    keys = ("strategy.threads", "strategy.workers_per_node")
    if result is None or any(key in study.vary for key in keys):
        return
    scenario, groups = result.scenario, result.scenario["cluster"]["nodes"]
    threads, cores = scenario["strategy"].get("threads", 1), min(g.get("cores", 1) for g in groups)
    used = max(Counter(result.placement).values()) * (threads if type(threads) is int else cores)
    on_cores = scenario["strategy"].get("device", "cpu") == "cpu"
    if on_cores and 2 * used <= cores and not scenario["cluster"].get("single_machine"):
        yield f"This uses {used} of a node's {cores} cores. Vary {' or '.join(keys)} to use more."


def plan(
    scenario: Source,
    vary: Variations | None = None,
    *,
    minimize: str | None = None,
    deadline: str | None = None,
    budget: float | str | None = None,
    thorough: bool = False,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    out: str | Path | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Plan:
    """The choice of least "seconds" or "cost" that fits, within a deadline ("2 h") and a budget.

    `scenario`, `vary`, `out` and `jobs` are as for `sweep`. With nothing to vary, it searches
    numbers of workers and strategies. Among given values, the best is what a sweep would find.
    The runners-up, the frontier and the what-ifs share a limited effort, unless it is `thorough`.
    """
    goal = {"minimize": minimize, "deadline": deadline, "budget": budget}
    asked = study = load_study(scenario, vary, overrides, cluster, **goal)
    if searches := not study.vary:
        with (loaded := study.load({})).origins.locating():
            study = replace(study, vary=own_search(loaded.scenario, study.overrides))
    if sample := sample_scenario(study):
        _require_prices(study, _may_have_prices(study, sample))
        require_something_to_learn_from(sample)
    goal_given = asked.goal.model_copy(update={"minimize": asked.goal.minimize or "seconds"})
    with_targets, asked = may_have_targets(study, sample), replace(asked, goal=goal_given)

    check_jobs(jobs)
    with (
        study_folder(out, "plan", asked, force) as folder,
        open_desk(study, folder, jobs, progress) as desk,
    ):
        search = Search(desk, asked.goal)
        search.add(desk.points(study.points(), with_targets))
        valid = any(choice.row.status != "invalid" for choice in search.choices)
        _require_prices(study, search.priced or not valid)
        if searches:
            climb(desk, search, study.vary, with_targets, thorough)
        else:
            search.find_best(lambda choice: True, math.inf)
        require_some_valid(study, [choice.row for choice in search.choices])
        doubts = search.complete(
            _family(search, _chosen(search)), math.inf if thorough else _ALLOWANCE_SECONDS
        )
        chosen = _chosen(search)
        around = Surroundings(None, [], Scaling(), [], [])
        if chosen and chosen.done:
            longest = math.inf if thorough else _LONGEST_WHAT_IF_SECONDS
            around = surroundings(desk, desk.judge.loaded(chosen.point), chosen.row, longest)
            if around.result:
                told = replace(around.result, notes=list(notes_of(around.result, chosen.point)))
                around = replace(around, result=told)

        notes = [
            *_idle_cores(study, around.result),
            *around.notes,
            *_notes(study, search, doubts, searches),
        ]
        return folder.save(_record(study, search, around, notes, desk.resumed))


def _record(
    study: Study,
    search: Search,
    around: Surroundings,
    notes: list[str],
    resumed: int,
) -> Plan:
    unsettled = set(search.contenders())
    rows = {choice: judged(search, choice, choice in unsettled) for choice in search.choices}
    chosen = _chosen(search)
    sizes = [rows[choice] for choice in _family(search, chosen)]
    feasible = [rows[choice] for choice in search.ranked() if search.feasible(choice)]
    if chosen and len({row.workers for row in sizes}) < 2:
        own = chosen.row.settings
        sizes = [replace(row, settings=own | {WORKERS: row.workers}) for row in around.strong_rows]
    knee = _knee(sizes)
    return Plan(
        name=study.name,
        varied=list(study.vary),
        rows=list(rows.values()),
        resumed=resumed,
        notes=notes,
        provenance=around.result.provenance if around.result else provenance(None),
        answer=answer(search, chosen, knee, around.sensitivity),
        minimize=search.goal.minimize or "seconds",
        deadline_seconds=search.goal.deadline,
        budget=search.goal.budget,
        best=feasible[0] if feasible else None,
        runners_up=feasible[1 : 1 + RUNNERS_UP],
        frontier=[rows[choice] for choice in search.frontier()],
        knee=knee,
        closest=rows[chosen] if chosen and not feasible else None,
        binds=binding(search, chosen),
        sensitivity=around.sensitivity,
        scaling=around.scaling,
        result=around.result,
    )
