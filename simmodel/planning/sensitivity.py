"""What-ifs for one choice: better hardware, and other numbers of workers.

A what-if that would be slow to simulate is estimated instead. An estimate is shown only if the
same formula agrees with the nearest simulations.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..api.predict import simulate_loaded
from ..job import Job, resolve
from ..prediction.what_ifs import (
    UPGRADES,
    changed,
    ranges_scaled,
    scaled,
    uses_memory_bandwidth,
    uses_peer_links,
)
from ..spec.cluster import Cluster
from ..spec.errors import SimmodelError
from ..spec.loading import LoadedScenario
from ..spec.results import Result, Source
from ..spec.scenario import Scenario
from ..spec.study_results import Row, Scaling, ScalingPoint, UpgradeEffect, UpgradeName
from .points import (
    PointEvaluator,
    estimated_seconds,
    least_seconds,
    shortfall_of,
    simulate_with_timeout,
    simulation_seconds,
    unsimulated_row,
    with_result,
)
from .scaling import Scaler, doublings, halvings_and_doublings, max_workers
from .study_runner import StudyRunner

_MAX_ESTIMATE_ERROR = 0.15
"""The largest relative error at which an estimate still agrees with a simulation."""
_CHECKED_POINTS = 2
_SCALED_WORKERS = 1024
"""Scaling ends here, or at four times the choice's workers. Even estimates are slow beyond that."""


def _with_twice_the_bandwidth(job: Job) -> Cluster:
    """Double the bandwidth, including the copy rate of a calibrated channel within a node."""
    costs = job.machine.calibration
    within = ranges_scaled(costs.within_node, 2, "processor_rate")
    return changed(UPGRADES["bandwidth"](job), calibration=changed(costs, within_node=within))


def _with_twice_the_cores(cluster: Cluster) -> Cluster:
    """Double the cores. A measured memory keeps its bandwidth, as a stated one does."""
    if (costs := cluster.calibration) and (memory := costs.memory):
        last = memory.points[-1]
        wider = changed(last, cores=2 * last.cores, slowdown=2 * last.slowdown - 1)
        costs = changed(costs, memory=changed(memory, points=(*memory.points, wider)))
    nodes = tuple(scaled(group, 2, "cores", "flops") for group in cluster.nodes)
    return changed(cluster, nodes=nodes, calibration=costs)


def _upgrades(job: Job) -> Iterator[tuple[UpgradeName, str, Scenario]]:
    """Yield a name, a description and a scenario for each part that could be twice as good."""
    scenario, cluster, groups = job.scenario, job.scenario.cluster, job.scenario.cluster.nodes

    def on(better: Cluster) -> Scenario:
        return changed(scenario, cluster=better, strategy=job.strategy.spec)

    yield "bandwidth", "twice the bandwidth", on(_with_twice_the_bandwidth(job))
    yield "latency", "half the latency", on(UPGRADES["latency"](job))
    wider = on(_with_twice_the_cores(cluster))
    if "threads" in job.strategy.keys and not job.uses_accelerators:
        strategy = changed(wider.strategy, threads=2 * job.threads)
        yield "cores", "twice the cores and threads", changed(wider, strategy=strategy)
    else:
        yield "cores", "twice the cores", wider
    faster = changed(cluster, nodes=tuple(scaled(group, 2, "speed", "flops") for group in groups))
    yield "speed", "cores twice as fast", on(faster)
    if uses_memory_bandwidth(job):
        yield "memory", "twice the memory bandwidth", on(UPGRADES["memory"](job))
    if cluster.filesystem or any(group.disk for group in groups) or job.strategy.uses_disk:
        what = "disks and a file system" if cluster.filesystem else "disks"
        yield "disk", f"{what} twice as fast", on(UPGRADES["disk"](job))
    if any(group.accelerator for group in groups) or job.uses_accelerators:
        yield "accelerator", "accelerators twice as fast", on(UPGRADES["accelerator"](job))
    if uses_peer_links(job):
        yield (
            "peer_link",
            "twice the bandwidth between accelerators",
            on(UPGRADES["peer_link"](job)),
        )


@dataclass(frozen=True)
class _WhatIf:
    loaded: LoadedScenario
    timeout_seconds: float
    """A simulation that would take longer is left out."""


@dataclass(frozen=True)
class _Outcome:
    """A what-if's estimate and lower bound. Its row has a time only if it was simulated."""

    row: Row
    estimate_seconds: float
    least_seconds: float = 0.0

    @property
    def agrees(self) -> bool:
        simulated = self.row.total_seconds or 0.0
        return abs(self.estimate_seconds - simulated) <= _MAX_ESTIMATE_ERROR * simulated

    def seconds(self, checks: Sequence[_Outcome]) -> float | None:
        """Return the simulated time, or the estimate scaled to the first check if all agree."""
        if self.row.total_seconds:
            return self.row.total_seconds
        if not checks or not all(each.agrees for each in checks):
            return None
        scale = (checks[0].row.total_seconds or 0.0) / checks[0].estimate_seconds
        seconds = scale * self.estimate_seconds
        is_possible = seconds >= (1 - _MAX_ESTIMATE_ERROR) * self.least_seconds
        return max(seconds, self.least_seconds) if is_possible else None

    @property
    def source(self) -> Source:
        return "simulated" if self.row.total_seconds else "estimated"


@dataclass(frozen=True)
class WhatIfs:
    """The chosen scenario's full result, and its what-ifs. All are empty if nothing was chosen."""

    result: Result | None = None
    sensitivity: list[UpgradeEffect] = field(default_factory=list)
    scaling: Scaling = field(default_factory=Scaling)
    strong_rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _predicted(what_if: _WhatIf) -> _Outcome | None:
    job = resolve(what_if.loaded.scenario)
    if shortfall_of(job):
        return None
    row = unsimulated_row(job, {})
    quick = simulation_seconds(job) <= what_if.timeout_seconds
    if quick and (result := simulate_with_timeout(what_if.loaded, job, what_if.timeout_seconds)):
        row = with_result(row, result)
        return _Outcome(row, estimated_seconds(job)) if row.total_seconds else None
    return _Outcome(row, estimated_seconds(job), least_seconds(job))


def _task(_: PointEvaluator, item: _WhatIf | LoadedScenario) -> _Outcome | Result | None:
    """Predict a what-if, or explain the choice itself. Return None if invalid or too large."""
    try:
        if isinstance(item, _WhatIf):
            return _predicted(item)
        return simulate_loaded(item, explain=True)
    except (SimmodelError, MemoryError):
        return None


def _series(outcomes: Sequence[_Outcome], grows: bool) -> Iterator[ScalingPoint]:
    """Yield a scaling curve. Estimates are checked against the simulations nearest in size."""
    simulated, first = [each for each in outcomes if each.row.total_seconds], None
    for outcome in outcomes:
        row, workers = outcome.row, outcome.row.workers or 1
        nearest = sorted(simulated, key=lambda o: abs(math.log((o.row.workers or 1) / workers)))
        if not (row.nodes and (seconds := outcome.seconds(nearest[:_CHECKED_POINTS]))):
            continue
        throughput = (workers if grows else 1) / seconds
        first = first or (throughput, workers)
        speedup = throughput / first[0]
        cost = None if row.price_per_hour is None else row.price_per_hour * seconds / 3600
        efficiency = speedup * first[1] / workers
        yield ScalingPoint(workers, row.nodes, seconds, cost, speedup, efficiency, outcome.source)


def _notes(
    sensitivity: Sequence[UpgradeEffect], scaling: Scaling, left_out: Sequence[int]
) -> Iterator[str]:
    shown: list[UpgradeEffect | ScalingPoint] = [*sensitivity, *scaling.strong, *scaling.weak]
    if any(each.source == "estimated" for each in shown):
        yield (
            "Times marked as estimated would be slow to simulate. They come from a formula that is "
            f"within {_MAX_ESTIMATE_ERROR:.0%} of the nearest simulations, and are scaled to match "
            "those. --thorough simulates them."
        )
    if left_out:
        yield (
            f"Scaling leaves out {' and '.join(f'{count:,}' for count in left_out)} workers, which "
            "would be slow to simulate and cannot be estimated reliably. "
            "--thorough simulates them."
        )


def _kept_layout_note(unworkable: Sequence[int]) -> str:
    note = (
        "Scaling changes only the number of data-parallel replicas, and weak scaling grows the "
        "batch with it. Another layout may be faster at another size."
    )
    if unworkable:
        counts = " or ".join(f"{count:,}" for count in unworkable)
        note += f" With {counts} as the number of workers, this layout does not divide the job or "
        note += "does not fit in memory."
    return note


def predict_what_ifs(
    runner: StudyRunner, loaded: LoadedScenario, row: Row, timeout_seconds: float
) -> WhatIfs:
    """Predict the hardware upgrades and the scaling of a choice that was simulated as `row`."""
    job, seconds = resolve(loaded.scenario), row.total_seconds or 0.0
    own = _Outcome(row, estimated_seconds(job))

    def what_if(scenario: Scenario, timeout: float = timeout_seconds) -> _WhatIf:
        return _WhatIf(replace(loaded, scenario=scenario), timeout)

    # If the estimate is off, simulate the upgrades: each takes about as long as the choice did.
    better = list(_upgrades(job)) if seconds else []
    items: dict[tuple[str, object], _WhatIf | LoadedScenario] = {("own", None): loaded}
    for name, _, upgraded in better:
        items["upgrade", name] = what_if(upgraded, timeout_seconds if own.agrees else math.inf)
    outcomes: dict[tuple[str, object], _Outcome] = {}
    counts = []
    if "workers" in job.strategy.keys and row.workers:
        most = min(max_workers(loaded.scenario), max(_SCALED_WORKERS, 4 * row.workers))
        counts = doublings(most, row.workers)
        if row.tokens is not None:
            counts = halvings_and_doublings(row.workers, most)
        scaler = Scaler(loaded.scenario, row.workers)
        for kind, resized in (("strong", scaler.strong), ("weak", scaler.weak)):
            for count in counts:
                if (scenario := resized(count)) is loaded.scenario:
                    outcomes[kind, count] = own
                elif scenario:
                    items[kind, count] = what_if(scenario)
    ended = dict(runner.map("predicted what-if", _task, [*items.values()], lambda item: None))
    for number, key in enumerate(items):
        if isinstance(outcome := ended[number], _Outcome):
            outcomes[key] = outcome

    sensitivity = [
        UpgradeEffect(name, change, time, round(1 - time / seconds, 6) + 0.0, found.source)
        for name, change, _ in better
        if (found := outcomes.get(("upgrade", name))) and (time := found.seconds([own]))
    ]
    strong, weak = (
        [outcomes[kind, count] for count in counts if (kind, count) in outcomes]
        for kind in ("strong", "weak")
    )
    scaling = Scaling(list(_series(strong, False)), list(_series(weak, True)))
    left_out = {
        count
        for tried, shown in ((strong, scaling.strong), (weak, scaling.weak))
        for count in {o.row.workers or 1 for o in tried} - {point.workers for point in shown}
    }
    notes = list(_notes(sensitivity, scaling, sorted(left_out) if seconds else []))
    if row.tokens is not None and counts:
        notes.append(_kept_layout_note([n for n in counts if ("strong", n) not in outcomes]))
    if weak and getattr(loaded.scenario.workload, "data", None):
        notes.append("Weak scaling uses a synthetic shape that was fitted to the data.")
    return WhatIfs(
        ended[0] if isinstance(ended[0], Result) else None,
        sorted(sensitivity, key=lambda effect: -effect.saving),
        scaling,
        [each.row for each in strong if each.row.total_seconds],
        notes,
    )
