"""Says in a sentence what limits a job, and what would help.

Tells when one frequent word or item, and not the amount of work, sets a job's time.

Under models A and B a row has one holder at a time. So all the work on it is done in sequence,
and a row with more than a fair share of the work keeps everyone else waiting.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..job import Job
from ..program.metrics import MOVED
from ..spec.results import Limit, Reason, Resource, Result
from ..spec.units import show_seconds
from ..strategies.base import HeavyRow
from .metrics import Figures

_OVER_A_FAIR_SHARE = 1.15
_LONG = 0.25
"""A share of the job's time."""


@dataclass(frozen=True)
class FrequentRow:
    share: float
    """Of all the work."""
    sentence: str


def limiting_row(job: Job, figures: Figures, resource: Resource) -> FrequentRow | None:
    """`resource` is the one whose doubling saves most."""
    if (row := job.strategy.heavy_row()) is None:
        return None
    workers, share = job.workers, row.share
    if share * row.rival_workers * row.rival_threads < _OVER_A_FAIR_SHARE:
        return None
    if row.rival_threads > 1:  # the threads' turns are part of a worker's kernel
        each = job.machine.kernels.rates(row.kernel).per_unit * job.machine.slowdown.mean()
        computing = len(figures.iteration_seconds) * row.amount / workers * each
    else:
        computing = float(figures.compute_seconds[:workers].mean())
    in_sequence = computing * share * row.rival_workers
    computes = resource in ("compute", "accelerator") and in_sequence > _LONG * figures.seconds
    if not (computes or _has_most_lock_waits(figures, workers)):
        return None
    return FrequentRow(share, _sentence(row))


def _has_most_lock_waits(figures: Figures, workers: int) -> bool:
    """Whether those waits are long, and mostly for one row. An estimate has no other row's."""
    if figures.lock_wait_seconds[:workers].mean() < _LONG * figures.seconds:
        return False
    waits = figures.locks[:, 2]
    return not len(waits) or bool(2 * waits.max() > waits.sum())


def _sentence(row: HeavyRow) -> str:
    who = "thread" if row.rival_threads > 1 else "worker"
    among = " among threads" if row.rival_workers == 1 else ""
    return (
        f"One {row.name} limits this job: it has {row.share:.1%} of the {row.unit}, and only one "
        f"{who} at a time can update it. Models C and D have no such wait{among}."
    )


_WORDS: dict[Resource, tuple[str, str]] = {
    "compute": ("Compute limits", "cores twice as fast"),
    "servers": ("The servers' processor time limits", "servers twice as fast"),
    "bandwidth": ("Bandwidth limits", "twice the bandwidth"),
    "latency": ("Latency limits", "half the latency"),
    "disk": ("The disk limits", "disks twice as fast"),
    "accelerator": ("The device's kernels limit", "accelerators twice as fast"),
    "device_link": ("Copies to and from the device limit", "a link to it twice as fast"),
}
"""What is said of each resource, and what its doubling is called."""
_WORTH_DOUBLING, _BUSY_LINK, _LONG_WAIT = 0.05, 0.4, 0.25
"""Shares of the time."""


def largest_part(job: Job, figures: Figures) -> str:
    """Where the workers' time goes. That needs no what-if, and so names no limit."""
    if not (seconds := figures.seconds):
        return "There is nothing to do: no step takes any time."
    computing, locked = (
        float(each[: job.workers].mean())
        for each in (figures.compute_seconds, figures.lock_wait_seconds)
    )
    moved = {way for way, sizes in zip(MOVED, figures.moved, strict=True) if sizes.any()}
    awaited = {
        "the disk": moved & {"read", "write"},
        "device copies": moved & {"upload", "download"},
        "messages and other workers": job.processes > 1,
    }
    waiting = " or ".join(name for name, used in awaited.items() if used)
    parts = {
        "Computing": computing,
        "Waiting for locks": locked,
        f"Waiting for {waiting}" if waiting else "Overhead": seconds - computing - locked,
    }
    largest = max(parts, key=lambda name: parts[name])
    return f"{largest} takes the largest share of the time ({parts[largest] / seconds:.0%})."


def with_limit(result: Result, job: Job, figures: Figures, limit: Limit | None) -> Result:
    """With what the what-ifs found, the reason for it, and both in words."""
    if limit is None:
        return result
    subject, upgrade = _WORDS[limit.resource]
    about = "about " * (limit.source == "estimated" and result.source != "estimated")
    gain = f"{upgrade} would save {about}{limit.saving:.0%} of the time"
    if row := limiting_row(job, figures, limit.resource):
        limit = replace(limit, reason="frequent_row", row_share=row.share)
        sentence = f"{row.sentence} Of the hardware, {gain}."
    elif found := _reason(result, job, figures, limit):
        limit = replace(limit, reason=found[0])
        sentence = f"{found[1]} Of the hardware, {gain}."
    elif limit.saving < _WORTH_DOUBLING:
        sentence = f"No one resource limits this job: at best, {gain}."
    else:
        sentence = f"{subject} this job: {gain}.{_detail(result, limit)}"
    return replace(result, limit=limit, bottleneck=sentence)


def _reason(result: Result, job: Job, figures: Figures, limit: Limit) -> tuple[Reason, str] | None:
    """Why workers stand idle, where they wait for one another and not for the hardware itself."""
    workers, seconds = job.workers, figures.seconds
    computing = figures.compute_seconds[:workers]
    mean, slowest = float(computing.mean()), int(computing.argmax())
    locked = float(figures.lock_wait_seconds[:workers].mean())
    if locked > max(mean, _LONG_WAIT * seconds):
        hottest = f", most of all for row {result.locks[0].row}" if result.locks else ""
        share = f"{locked / seconds:.0%} of the time{hottest}"
        return "locks", f"Lock waits limit this job ({share})."
    if limit.resource not in ("compute", "accelerator"):
        return None
    if computing[slowest] - mean > _LONG_WAIT * seconds:
        return "uneven_work", (
            f"Uneven work limits this job: worker {slowest} computes for "
            f"{show_seconds(computing[slowest])}, and the average one for {show_seconds(mean)}."
        )
    # Doubling saves at most half of the processor time on the critical path.
    if 2 * limit.saving * seconds - computing[slowest] - locked < _LONG_WAIT * seconds:
        return None
    costs, talks = job.machine.calibration, bool(figures.bytes_sent.any())
    possible = {
        "copying data": figures.moved.any(),
        "handling messages": talks and (costs.within_node or costs.between_nodes),
        "serving other workers": job.strategy.has_servers and workers == job.processes > 1,
        "waiting while others compute": workers > 1 and workers * mean > _LONG_WAIT * seconds,
    }
    others = [activity for activity, happens in possible.items() if happens] or ["overhead"]
    return "outside_kernels", (
        f"Processor time limits this job, though a worker's own kernels take only "
        f"{mean / seconds:.0%} of the time: much of the rest goes to {' or '.join(others)}."
    )


def _detail(result: Result, limit: Limit) -> str:
    if limit.resource != "bandwidth" or not result.links:
        return ""
    if (link := result.links[0]).utilization < _BUSY_LINK:
        return ""
    return f" The link from {link.source} to {link.destination} is {link.utilization:.0%} busy."
