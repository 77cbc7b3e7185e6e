"""Finds the resource that limits a job, by predicting it again with each one doubled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from ..program.operations import Way
from ..program.tally import MOVED
from ..spec.limits import Limit, Resource
from .base import Job
from .figures import Figures
from .upgrades import UPGRADES

_ALL_SAVINGS = 0.7
"""A half, and a margin: a faster resource can also change the order in a queue for the better."""


def limit_of(
    job: Job,
    figures: Figures,
    predict: Callable[[Job], float],
    seconds: float,
    source: Literal["simulated", "estimated"],
) -> Limit | None:
    """`predict` gives `seconds` for the job as it is. None if the job takes no time.

    A run is as long as its longest chain of operations, and doubling a resource halves at most its
    part of that chain. So all the savings together are about a half at most, and the search ends
    once the best one is larger than all that is left.
    """
    if not (seconds and figures.seconds):
        return None
    savings: dict[Resource, float] = {}
    for resource in _likeliest_first(job, figures):
        upgraded = job.with_hardware(UPGRADES[resource](job))
        savings[resource] = max(0.0, 1 - predict(upgraded) / seconds)
        if max(savings.values()) >= _ALL_SAVINGS - sum(savings.values()):
            break
    best = max(savings, key=lambda resource: round(savings[resource], 6))
    return Limit(best, round(savings[best], 6), source)


def estimated_limit(job: Job, figures: Figures, iteration_seconds: float) -> Limit | None:
    """`iteration_seconds` is the job's own closed form."""
    return limit_of(
        job, figures, lambda other: other.closed_form().seconds, iteration_seconds, "estimated"
    )


def _likeliest_first(job: Job, figures: Figures) -> list[Resource]:
    """The resources that the job uses, by a rough guess at how long each is busy."""
    machine, computing = job.machine, float(figures.compute_seconds[: len(job.site.ring)].max())
    busy: dict[Resource, float] = {}
    if job.uses("accelerator") and not machine.accelerators.on_host.all():
        busy["accelerator"] = computing
        busy["device_link"] = _moving_seconds(job, figures, ("upload", "download"))
    has_disks = machine.outgrows_cache.any() or any(group.disk for group in machine.cluster.nodes)
    if has_disks and (moving := _moving_seconds(job, figures, ("read", "write"))):
        busy["disk"] = moving
    busy["compute"] = computing
    if job.workers > len(job.site.ring):
        busy["servers"] = (figures.seconds - computing) / 2
    if job.workers > 1:
        fabric, sent = job.site.fabric, figures.bytes_sent.max()
        if figures.link_bytes.any():
            busy["bandwidth"] = float((figures.link_bytes / fabric.bandwidth).max())
        else:
            apart = len(job.site.used_nodes) > 1
            busy["bandwidth"] = sent / (fabric.bandwidth.min() if apart else machine.port_bandwidth)
        busy["latency"] = 0.0
    return sorted(busy, key=lambda resource: -busy[resource])


def _moving_seconds(job: Job, figures: Figures, ways: tuple[Way, ...]) -> float:
    """Of the worker that moves the most, were it alone on its link."""
    seconds = 0.0
    for way, sizes in zip(MOVED, figures.moved, strict=True):
        if way in ways and sizes.any():
            path = job.machine.transfer_path(int(sizes.argmax()), way)
            on_link = 0 if path.link is None else 1 / job.machine.capacity[path.link]
            seconds += sizes.max() * (path.processor_seconds_a_byte + on_link)
    return seconds
