"""Resize a scenario to other numbers of workers, for strong and weak scaling."""

from __future__ import annotations

from collections.abc import Callable

from pydantic import ValidationError

from ..cluster.site import site_of
from ..job import servers_of
from ..spec.scenario import Scenario
from ..workloads.catalogue import kind_of


def with_workers(scenario: Scenario, workers: int | None) -> Scenario:
    changes = {"workers": workers, "nodes": None, "grid": None}
    return scenario.model_copy(update={"strategy": scenario.strategy.model_copy(update=changes)})


def max_workers(scenario: Scenario) -> int:
    return site_of(with_workers(scenario, None), servers_of(scenario)).workers


def doublings(most: int, also: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {also, most})


def halvings_and_doublings(workers: int, most: int) -> list[int]:
    """Return the counts that a layout may divide, even if it is not a power of two."""
    odd_part = workers // (workers & -workers)
    return [odd_part << power for power in range((most // odd_part).bit_length())]


class Scaler:
    """Scales a scenario that has `workers` workers. Its methods return None for invalid results."""

    def __init__(self, scenario: Scenario, workers: int) -> None:
        self._scenario, self._workers = scenario, workers
        scaling = kind_of(scenario.workload).scaling
        self._scaling = scaling(scenario.workload, workers) if scaling else None

    def strong(self, workers: int) -> Scenario | None:
        """Return the scenario in which these workers share the same total work."""
        if workers == self._workers:
            return self._scenario
        if self._scaling is None:
            return with_workers(self._scenario, workers)
        return self._scaled(self._scaling.strong, workers)

    def weak(self, workers: int) -> Scenario | None:
        """Return the scenario in which each of these workers has the same work as before."""
        return self._scaled(self._scaling.weak, workers) if self._scaling else None

    def _scaled(self, scale: Callable[[int], object], workers: int) -> Scenario | None:
        try:
            workload = scale(workers)
        except ValidationError:
            return None
        if workload is None:
            return None
        if workload is self._scenario.workload and workers == self._workers:
            return self._scenario
        return with_workers(self._scenario.model_copy(update={"workload": workload}), workers)
