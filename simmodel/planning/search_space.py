"""What a plan searches when nothing is varied: numbers of workers, and strategies."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ..cost.hockney import spread
from ..job import search_space_of
from ..spec.scenario import Scenario
from ..spec.studies import combinations
from ..workloads.catalogue import kind_of
from .scaling import most_workers
from .search import Choice, Search
from .study_runner import Desk

WORKERS, _MODEL = "strategy.workers", "strategy.model"
_EVERY_COUNT_UP_TO, _EVERY_COUNT_WITH_A_TARGET = 32, 4
_STEPS_A_DOUBLING, _FINER_COUNTS = 4, 8
_ALLOWANCE_SECONDS = 8.0
"""Of one core, for models A and D. Their messages go through Python, and many take minutes."""


def _counts(most: int, trains: bool) -> list[int]:
    """Each count of a target costs a training run, so there are fewer."""
    every, steps = (
        (_EVERY_COUNT_WITH_A_TARGET, 1) if trains else (_EVERY_COUNT_UP_TO, _STEPS_A_DOUBLING)
    )
    powers = np.round(2 ** np.arange(0, np.log2(most), 1 / steps)).astype(int).tolist()
    return sorted({*range(1, min(most, every) + 1), *powers, most})


def own_search(scenario: Scenario, fixed: Collection[str]) -> dict[str, list[Any]]:
    """A key that the user has set for this plan stays as it is."""
    workload = scenario.workload
    vary: dict[str, list[Any]] = {}
    if not kind_of(workload).names_nodes:
        vary[WORKERS] = _counts(most_workers(scenario), bool(getattr(workload, "target", None)))
    vary |= search_space_of(scenario)
    if "strategy.preset" in fixed:
        vary.pop(_MODEL, None)
    return {key: values for key, values in vary.items() if key not in fixed}


def _finer_counts(tried: Collection[int], best: int) -> list[int]:
    """Some that lie between the best and its nearest neighbours."""
    low = max((count for count in tried if count < best), default=best)
    high = min((count for count in tried if count > best), default=best)
    between = [count for count in range(low + 1, high) if count != best]
    return [between[number] for number in spread(len(between), _FINER_COUNTS).tolist()]


def climb(
    desk: Desk, search: Search, vary: dict[str, list[Any]], with_targets: bool, thorough: bool
) -> None:
    """Finds the best, and adds counts until none is left between the best and its neighbours."""

    def is_slow(choice: Choice) -> bool:
        return choice.tier > 0 and choice.is_slow and _MODEL in vary

    tried, allowance = set(vary.get(WORKERS, ())), math.inf if thorough else _ALLOWANCE_SECONDS
    while True:
        search.find_best(lambda choice: not is_slow(choice), math.inf)
        allowance -= search.find_best(is_slow, allowance)
        ranked = search.ranked()
        if not (tried and ranked) or ranked[0].shortfall:
            break
        best = ranked[0].row.settings
        if not (counts := _finer_counts(tried, best[WORKERS])):
            break
        tried.update(counts)
        keys = {key: [value] for key, value in best.items()} if with_targets else vary
        search.add(desk.points(combinations(keys | {WORKERS: counts}), with_targets))
    search.choices.sort(key=lambda choice: choice.row.settings.get(WORKERS, 0))
