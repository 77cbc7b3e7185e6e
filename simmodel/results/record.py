"""Builds the `Result` of a job from the metrics of its runs."""

from __future__ import annotations

import functools
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import metadata
from itertools import repeat
from typing import Any, Literal

import numpy as np

from ..cost.pricing import Bill
from ..job import Job
from ..program.metrics import COUNTERS, Metrics, PhaseMetrics
from ..program.trained import Stored, TrainedModel
from ..spec import results
from ..spec.arrays import Ints
from ..spec.host import launch
from ..spec.results import Result, Source
from .bottleneck import largest_part
from .failures import Overhead, predicted_overhead
from .metrics import RunMetrics, mean_of
from .notes import (
    memory_limit_notes,
    memory_shortfall,
    message_notes,
    training_warning,
    unused_key_notes,
    uses_file_system,
)
from .uncertainty import confidence_interval, prediction_uncertainty

_HOTTEST_LOCKS = 20
_MAX_LOADED_MODEL_BYTES = 2**28


@functools.cache
def _versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in ("simmodel", "numpy", "numba", "simpy")}
    return packages | {"python": platform.python_version()}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def provenance(
    calibration: str | None, executor: str | None = None, hosts: Iterable[str] = ()
) -> results.Provenance:
    return results.Provenance(
        dict(_versions()), sorted(hosts) or [platform.node()], timestamp(), calibration, executor
    )


def build_bill(job: Job) -> Bill:
    site, cluster = job.site, job.scenario.cluster
    # A node's accelerators are paid for only as far as it has workers that use them.
    on_nodes = np.bincount(site.node_of[: job.workers], minlength=site.fabric.nodes.count)
    wanted = on_nodes * job.uses_accelerators
    stores = bool(cluster.filesystem) and uses_file_system(job)
    return Bill(site.fabric.nodes, cluster, site.used_nodes, wanted, site.fabric.nics, stores)


def _cost_breakdown(
    bill: Bill, metrics: RunMetrics, added: Overhead
) -> results.CostBreakdown | None:
    if (prices := bill.prices_per_hour()) is None:
        return None
    seconds = {
        "start-up": added.startup.seconds,
        "loading": metrics.load.seconds,
        "training": metrics.seconds,
        "evaluation": metrics.evaluate.seconds,
        "checkpoints": added.checkpoint.seconds,
        "failures": added.lost_seconds,
    }
    hours, price = float(sum(seconds.values())) / 3600, sum(prices.values())
    return results.CostBreakdown(
        {name: each * hours for name, each in prices.items() if each * hours},
        {name: float(price * each / 3600) for name, each in seconds.items() if price * each},
    )


@dataclass(frozen=True)
class DataFacts:
    """The parts of a result that follow from the data itself."""

    dependency: results.Dependency | None
    lock_rows: Ints | None


def data_facts(job: Job) -> DataFacts:
    return DataFacts(job.strategy.dependency(), job.strategy.lock_rows())


def build_result(
    job: Job,
    name: str,
    source: Source,
    runs: Sequence[RunMetrics],
    notes: Iterable[str],
    origin: results.Provenance,
    facts: DataFacts | None = None,
    **fields: Any,
) -> Result:
    """Return the result for the mean of `runs`. `fields` are further fields of `Result`.

    A real run passes the `facts` of its data, of which the job may know only the shape.
    """
    metrics, site = mean_of(runs), job.site
    seconds, sent = metrics.seconds, round(float(metrics.bytes_sent.sum()))
    if source == "measured":
        added, uncertainty = Overhead(checkpoint=metrics.checkpoint), None
    else:
        added = predicted_overhead(job, metrics, source == "simulated")
        uncertainty, fit_notes = prediction_uncertainty(job, metrics)
        notes = [*fit_notes, *notes, *message_notes(job, metrics)]
    total_seconds = metrics.total_seconds + added.seconds
    price = (bill := build_bill(job)).price_per_hour()
    notes = [*bill.notes(), *notes, *memory_limit_notes(job, metrics)]
    shortfall = memory_shortfall(job, metrics.peak_memory_bytes, metrics.training_memory_bytes)
    counted = (metrics.compute_seconds, metrics.bytes_sent, metrics.bytes_received, *metrics.moved)
    train = PhaseMetrics(seconds, np.sum(counted, axis=1))
    links, locks = _links(job, metrics), _locks(job, metrics, facts)
    phases = metrics.load, train, metrics.evaluate, added.checkpoint, added.startup
    names, processes = site.fabric.nodes.names, _workers(metrics, job.threads)
    return Result(
        source=source,
        name=name,
        seconds=seconds,
        total_seconds=total_seconds,
        bytes_sent=sent,
        fits=shortfall is None,
        **_throughput(job, metrics),
        cost=None if price is None else price * total_seconds / 3600,
        currency=job.scenario.cluster.currency,
        cost_breakdown=_cost_breakdown(bill, metrics, added),
        bottleneck=largest_part(job, metrics),
        notes=[*([shortfall] if shortfall else []), *notes, *added.notes, *unused_key_notes(job)],
        failures=added.outlook,
        interval=confidence_interval([run.seconds for run in runs], uncertainty),
        phases=results.Phases(*(_phase(phase, job.processes) for phase in phases)),
        named_phases=[
            results.NamedPhase(name, float(each.mean()), float(each.max()))
            for name, each in zip(job.strategy.phase_names, metrics.phase_seconds, strict=True)
        ],
        iteration_seconds=metrics.iteration_seconds.tolist(),
        workers=processes[: len(site.ring)],
        servers=processes[len(site.ring) :],
        dependency=facts.dependency if facts else job.strategy.dependency(),
        placement=[names[node] for node in site.node_of.tolist()],
        locks=locks,
        links=links,
        flows=[results.FlowResult(end) for end in metrics.flow_ends.tolist()],
        scenario=_resolved_scenario(job),
        provenance=origin,
        **fields,
    )


def _throughput(job: Job, metrics: RunMetrics) -> dict[str, Any]:
    if (work := job.strategy.token_work()) is None:
        return {}
    rate = work.tokens * len(metrics.iteration_seconds) / metrics.seconds
    mfu = work.peak_flops and rate * work.flops_per_token / work.peak_flops
    return {"tokens_per_second": rate, "mfu": mfu}


def _phase(phase: PhaseMetrics, workers: int) -> results.Phase:
    counts = dict(zip(COUNTERS, phase.counts.tolist(), strict=True))
    return results.Phase(
        float(phase.seconds),
        round(counts["bytes_sent"]),
        counts["compute_seconds"] / workers,
        round(counts["disk_bytes_read"]),
        round(counts["disk_bytes_written"]),
    )


def _resolved_scenario(job: Job) -> dict[str, Any]:
    """Write out every default, so that the scenario describes the same job on any machine."""
    fields = job.scenario.model_dump(mode="json", exclude_none=True)
    if "workers" in job.strategy.keys:
        settled = job.strategy.spec.model_dump(mode="json", exclude_none=True)
        fields["strategy"] = settled | {"workers": job.workers}
    fields["workload"] |= job.strategy.resolved_workload_keys()
    return fields


def _workers(metrics: RunMetrics, count: int) -> list[results.WorkerResult]:
    @functools.cache  # thousands of workers are often alike
    def worker(
        waits: tuple[float, ...], seconds: float, compute: float, locked: float, *sizes: float
    ) -> results.WorkerResult:
        sent, received, peak, *moved = map(round, sizes)
        wait = max(0.0, seconds - compute - locked)
        mean = sum(waits) / count
        threads = tuple(
            results.ThreadResult(max(0.0, compute + mean - own), locked - mean + own)
            for own in waits
        )
        alike = (results.ThreadResult(compute, locked),) * count
        return results.WorkerResult(
            seconds, compute, wait, locked, sent, received, peak, threads or alike, *moved
        )

    thread_waits = metrics.thread_wait_seconds
    waits = map(tuple, thread_waits.tolist()) if thread_waits.size else repeat(())
    columns = (
        metrics.worker_seconds,
        metrics.compute_seconds,
        metrics.lock_wait_seconds,
        *np.rint([metrics.bytes_sent, metrics.bytes_received, metrics.peak_memory_bytes]),
        *np.rint(metrics.moved),
    )
    return list(map(worker, waits, *(column.tolist() for column in columns)))


def _links(job: Job, metrics: RunMetrics) -> list[results.LinkResult]:
    """Return the links that carried any bytes, the busiest first."""
    fabric, used = job.site.fabric, np.flatnonzero(metrics.link_bytes)
    carried = metrics.link_bytes[used]
    utilization = carried / fabric.bandwidth[used] / metrics.seconds
    order = np.argsort(-utilization.round(12), kind="stable")
    sizes, shares = map(round, carried[order].tolist()), utilization[order].clip(max=1)
    rows = zip(fabric.ends(used[order]), sizes, shares.tolist(), strict=True)
    return [results.LinkResult(*ends, size, share) for ends, size, share in rows]


def _locks(job: Job, metrics: RunMetrics, facts: DataFacts | None) -> list[results.LockResult]:
    if not len(metrics.locks):
        return []
    if (ids := facts.lock_rows if facts else job.strategy.lock_rows()) is None:
        return []
    hottest = np.lexsort(-metrics.locks.T)[:_HOTTEST_LOCKS]
    return [
        results.LockResult(int(ids[row]), round(acquired), round(contended), waited)
        for row, (acquired, contended, waited) in zip(
            metrics.lock_rows[hottest], metrics.locks[hottest].tolist(), strict=True
        )
    ]


def _returned(job: Job, tally: Metrics) -> list[Any]:
    return [tally.workers[worker].returned for worker in range(job.processes)]


def trained_model(job: Job, tally: Metrics) -> TrainedModel | None:
    """Return the model of a simulation with real data and its quality, if the job trains one."""
    trained = job.strategy.trained(_returned(job, tally))
    return trained and trained.collected()


def opened(job: Job, arrays: Mapping[str, Any], for_saving: bool = False) -> dict[str, Any]:
    """Return a model's arrays. Those that may not fit this process stay mapped to their files.

    The pages of a mapping that is only `for_saving` can be dropped as soon as they are written.
    """
    stored = {name: each for name, each in arrays.items() if isinstance(each, Stored)}
    is_large = sum(each.path.stat().st_size for each in stored.values()) > _MAX_LOADED_MODEL_BYTES
    mapping: Literal["r", "c"] | None = "r" if for_saving else None
    if not for_saving and (is_large or job.strategy.uses_disk or launch()):
        mapping = "c"
    return {**arrays, **{name: each.open(mapping) for name, each in stored.items()}}


def with_training(result: Result, job: Job, tally: Metrics, trained: TrainedModel | None) -> Result:
    """Add what a run with real data produced: the model and its quality, or programs' values."""
    if trained is None:
        return replace(result, returned=_returned(job, tally)) if job.context.program else result
    iterations, target = len(tally.iteration_ends), getattr(job.scenario.workload, "target", None)
    curve = [point for point in tally.curve if point["iteration"] != iterations]
    curve.append({"iteration": iterations, "seconds": tally.seconds, **trained.quality})
    reached = [point["seconds"] for point in curve if target and target.reached(point)]
    warning = training_warning(job, trained)
    return replace(
        result,
        warning=warning,
        notes=[warning, *result.notes] if warning else result.notes,
        quality=dict(trained.quality),
        curve=curve,
        model=opened(job, trained.arrays) or None,
        top_words=trained.top_words,
        target_reached=bool(reached) if target else None,
        target_seconds=reached[0] if reached else None,
    )
