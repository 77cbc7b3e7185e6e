"""A scenario with one part of its hardware twice as good."""

from __future__ import annotations

from collections.abc import Iterator

from ..job.base import Job
from ..job.upgrades import UPGRADES, changed, ranges_scaled, scaled
from ..spec.choices import LeverName
from ..spec.cluster import Cluster
from ..spec.scenario import Scenario


def _wider(job: Job) -> Cluster:
    """A measured channel within a node is all copying, which goes twice as fast too."""
    costs = job.machine.calibration
    within = ranges_scaled(costs.within_node, 2, "processor_rate")
    return changed(UPGRADES["bandwidth"](job), calibration=changed(costs, within_node=within))


def levers(job: Job) -> Iterator[tuple[LeverName, str, Scenario]]:
    """Of the parts that its nodes have."""
    scenario, cluster, groups = job.scenario, job.scenario.cluster, job.scenario.cluster.nodes

    def on(better: Cluster) -> Scenario:
        return changed(scenario, cluster=better, strategy=job.settled_strategy())

    yield "bandwidth", "twice the bandwidth", on(_wider(job))
    yield "latency", "half the latency", on(UPGRADES["latency"](job))
    wider = on(changed(cluster, nodes=tuple(scaled(group, 2, "cores") for group in groups)))
    if "threads" in job.strategy_keys() and not job.uses("accelerator"):
        strategy = changed(wider.strategy, threads=2 * job.threads)
        yield "cores", "twice the cores and threads", changed(wider, strategy=strategy)
    else:
        yield "cores", "twice the cores", wider
    faster = changed(cluster, nodes=tuple(scaled(group, 2, "speed") for group in groups))
    yield "speed", "cores twice as fast", on(faster)
    if any(group.disk for group in groups) or job.uses("disk"):
        yield "disk", "disks twice as fast", on(UPGRADES["disk"](job))
    if any(group.accelerator for group in groups) or job.uses("accelerator"):
        yield "accelerator", "accelerators twice as fast", on(UPGRADES["accelerator"](job))
