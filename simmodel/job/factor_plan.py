"""From a strategy's keys to the plan of a factorization: its layout, its sizes and its blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.partition import Deal, ExpectedDeal
from ..spec.errors import InputError
from ..spec.scenario import Strategy
from ..spec.workloads import FactorizationSpec, NmfSpec
from ..strategies.factorizing import memory as footprint
from ..strategies.factorizing import places
from ..strategies.factorizing import plan as layouts
from ..strategies.factorizing.plan import Plan
from ..workloads.factors.workload import Factorization

_MOST_WORKERS_IN_PAIRS = 4096


def refuse_unsound(spec: FactorizationSpec, strategy: Strategy, workers: int) -> None:
    key = ("strategy", "scheme")
    if strategy.scheme != 3 and not isinstance(spec, NmfSpec):
        raise InputError(f"found {strategy.scheme}, and a tensor has only scheme 3", key=key)
    if strategy.scheme == 1 and workers % 2:
        problem = f"scheme 1 takes two workers, or two equal groups; found {workers}"
        raise InputError(problem, key=("strategy", "workers"))
    if strategy.scheme == 2 and spec.solver != "mu":
        problem = f"scheme 2 splits the rank, and {spec.solver} updates its columns in turn; "
        raise InputError(problem + "use solver: mu, or another scheme", key=key)
    if strategy.scheme == 2 and strategy.storage == "disk":
        raise InputError("scheme 2 keeps its factors in memory; use scheme 3", key=key)
    grid = strategy.grid if strategy.scheme == "grid" else None
    if grid and grid[0] * grid[1] != workers:
        problem = f"{grid[0]} × {grid[1]} is not the {workers} workers"
        raise InputError(problem, key=("strategy", "grid"))
    if strategy.scheme != "grid" and workers > _MOST_WORKERS_IN_PAIRS:
        problem = f"under scheme {strategy.scheme} all pairs of workers exchange rows, and "
        problem += f"simmodel takes {_MOST_WORKERS_IN_PAIRS:,} at most; use scheme: grid"
        raise InputError(problem, key=("strategy", "workers"))


def settled(
    strategy: Strategy, dimensions: tuple[int, ...], workers: int, threads: int
) -> Strategy:
    changes: dict[str, object] = {"threads": threads}
    if workers > 1 and not strategy.gram:
        changes["gram"] = "aggregator" if strategy.scheme in (1, 3) else "allreduce"
    if strategy.scheme == "grid" and not strategy.grid:
        changes["grid"] = layouts.best_grid(dimensions[0], dimensions[1], workers)
    return strategy.model_copy(update=changes)


def _layout(strategy: Strategy, dimensions: tuple[int, ...], workers: int) -> layouts.Layout:
    if strategy.scheme == 1:
        return layouts.by_factor(workers)
    if strategy.scheme == 2:
        return layouts.by_rank(workers)
    if strategy.scheme == "grid" and strategy.grid:
        return layouts.on_grid(*strategy.grid)
    return layouts.by_rows(dimensions, workers)


@dataclass(frozen=True)
class Limits:
    memory_bytes: float
    device_bytes: float


def planned(
    workload: Factorization, strategy: Strategy, workers: int, limits: Limits, real: bool
) -> tuple[Plan, ExpectedDeal]:
    """Of a settled strategy. A dense matrix that cannot stay whole becomes its non-zeros."""
    spec, problem = workload.spec, workload.problem
    if max(problem.dimensions) * problem.rank * 8 + workload.nonzeros * 64 > 2**60:
        raise InputError("the data would be larger than an exabyte", key=("workload", "shape"))
    workload.start  # noqa: B018 - a bad start is refused before any work
    layout = _layout(strategy, problem.dimensions, workers)
    if spec.shape and not real:
        deal = ExpectedDeal(problem.dimensions, workload.nonzeros, layout.owners, workers)
    else:
        deal = Deal(workload.data, layout.owners, workers, strategy.balance)
    needed_only = strategy.encoding != "dense" and not problem.dense
    needed_only &= workers > 1 and strategy.scheme != 2
    plan = Plan(
        problem,
        layout,
        deal.rows,
        {each: deal.counts(each, problem.dense, needed_only) for each in layout.distinct},
        threads=strategy.thread_count,
        on_disk=strategy.storage == "disk",
        on_device=strategy.device != "cpu",
        needed_only=needed_only,
        aggregator=strategy.gram == "aggregator",
        by_cells=isinstance(spec, NmfSpec) and spec.metric == "cells",
    )
    fitted = places.fitted(plan, limits.device_bytes) if plan.on_device else plan
    if problem.dense and (plan.on_disk or fitted is None):
        workload.keep_as_entries()
        return planned(workload, strategy, workers, limits, real)
    if fitted is None:
        raise places.too_small(plan, limits.device_bytes)
    if limits.memory_bytes < np.inf:
        fitted = footprint.fit_to_memory(fitted, limits.memory_bytes)
    return fitted, deal
