"""Finds the resource that limits a job, by predicting the job again with each resource doubled."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from ..job import Job
from ..program.kernels import DOWNLOAD, UPLOAD
from ..program.metrics import TRANSFER_COUNTERS
from ..program.operations import Direction
from ..results.metrics import RunMetrics
from ..spec.accelerators import Accelerator
from ..spec.calibration import Channel, DeviceCalibration, KernelCurve
from ..spec.cluster import Cluster, Straggler
from ..spec.network import Network, WithinNode
from ..spec.results import Limit, Resource
from ..spec.section import Section
from .limits import EFFORT_PER_SECOND

if TYPE_CHECKING:
    from ..program.executor import Progress

S = TypeVar("S", bound=Section)
_MAX_TOTAL_SAVING = 0.7
"""A half, and a margin: a faster resource can also change the order in a queue for the better."""
_SHORT_EFFORT, _MAX_EFFORT = EFFORT_PER_SECOND / 10, 3 * EFFORT_PER_SECOND
"""The effort of one what-if that nobody notices, and the most that it may have."""
_LONG_EFFORT = EFFORT_PER_SECOND / 3
_TOLERANCE, _EXACT = 0.02, 1e-9
_CLEAR_SAVING = 0.35
"""No other resource is then likely to save more than 15%."""


def changed(section: S, **changes: object) -> S:
    return section.model_copy(update=changes)


def scaled(section: S, factor: float, *keys: str) -> S:
    """Return a section with these keys multiplied by `factor`, where they exist and are set."""
    values = {key: getattr(section, key, None) for key in keys}
    return changed(section, **{key: factor * v for key, v in values.items() if v is not None})


def ranges_scaled(channel: Channel | None, factor: float, key: str) -> Channel | None:
    ranges = channel and tuple(scaled(each, factor, key) for each in channel.ranges)
    return channel and changed(channel, ranges=ranges)


def _links_scaled(network: Network, factor: float, *keys: str) -> Network:
    listed = {
        name: tuple(scaled(each, factor, *keys) for each in getattr(network, name))
        for name in ("links", "switches", "degraded")
    }
    within = network.within_node and scaled(network.within_node, factor, *keys)
    return changed(scaled(network, factor, *keys), **listed, within_node=within)


def _wider_links(job: Job) -> Cluster:
    cluster = job.scenario.cluster
    network = cluster.network
    if not (network.within_node or job.machine.calibration.within_node or job.machine.direct):
        network = changed(network, within_node=WithinNode())
    return changed(cluster, network=_links_scaled(network, 2, "bandwidth", "uplink", "global_link"))


def _shorter_delays(job: Job) -> Cluster:
    cluster, costs = job.scenario.cluster, job.machine.calibration
    channels = {
        name: ranges_scaled(getattr(costs, name), 0.5, "overhead")
        for name in ("within_node", "between_nodes")
    }
    network = _links_scaled(cluster.network, 0.5, "link_latency", "global_latency", "latency")
    return changed(cluster, network=network, calibration=changed(costs, **channels))


def _servers_slowed(job: Job, cluster: Cluster, slowdown: float) -> Cluster:
    """Slow the servers by a factor. A file may not set one below 1, but the simulator takes any."""
    servers = range(job.workers, job.processes)
    slowed = (Straggler.model_construct(worker=each, slowdown=slowdown) for each in servers)
    return changed(cluster, stragglers=(*cluster.stragglers, *slowed))


def _faster_workers(job: Job) -> Cluster:
    cluster = job.scenario.cluster
    nodes = tuple(scaled(group, 2, "speed", "flops") for group in cluster.nodes)
    return _servers_slowed(job, changed(cluster, nodes=nodes), 2)


def _faster_servers(job: Job) -> Cluster:
    return _servers_slowed(job, job.scenario.cluster, 0.5)


def _faster_memory(job: Job) -> Cluster:
    """Double the measured curve, and state twice the bandwidth for the other nodes in use."""
    cluster, memory = job.scenario.cluster, job.machine.memory
    stated = np.zeros(len(cluster.nodes))
    groups = job.site.fabric.nodes.group_of[job.site.node_of]
    np.maximum.at(stated, groups, 2 * memory.node_bandwidth * ~memory.is_measured)
    nodes = tuple(
        changed(group, memory_bandwidth=bandwidth) if bandwidth else group
        for group, bandwidth in zip(cluster.nodes, stated.tolist(), strict=True)
    )
    if (costs := cluster.calibration) and costs.memory:
        points = tuple(scaled(point, 2, "bandwidth") for point in costs.memory.points)
        costs = changed(costs, memory=changed(costs.memory, points=points))
    return changed(cluster, nodes=nodes, calibration=costs)


def uses_memory_bandwidth(job: Job) -> bool:
    """Return whether the memory can limit a job that has been predicted."""
    machine = job.machine
    sends = job.processes > 1 and not machine.direct
    if sends and machine.memory.limits_messages.any():
        return True
    return machine.memory.may_limit_kernels(machine.slowdown)


def _faster_disks(job: Job) -> Cluster:
    rates = "bandwidth", "per_node", "read", "write"

    def faster(disk: S | None) -> S | None:
        return disk and scaled(scaled(disk, 2, *rates), 0.5, "latency")

    cluster, costs = job.scenario.cluster, job.machine.calibration
    nodes = tuple(changed(group, disk=faster(group.disk)) for group in cluster.nodes)
    shared = cluster.filesystem
    if (
        shared
        and shared.per_node is None
        and np.isfinite(nics := job.machine.storage.nic_bandwidth).all()
    ):
        shared = changed(shared, per_node=float(nics.max()))
    costs = changed(costs, disk=faster(costs.disk))
    return changed(cluster, nodes=nodes, filesystem=faster(shared), calibration=costs)


def _faster_devices(
    job: Job, rates: tuple[str, ...], delays: tuple[str, ...], copies: bool
) -> Cluster:
    """Double `rates` and halve `delays`, and the measured times of `copies` or of kernels."""
    from ..cost.accelerators import resolve_profile

    def described(accelerator: Accelerator) -> Accelerator:
        profile = resolve_profile(accelerator, ())
        faster = scaled(scaled(profile, 2, *rates), 0.5, *delays)
        matmul = profile.matmul and scaled(profile.matmul, 1 if copies else 0.5, "launch", "ramp")
        return changed(
            accelerator, **{key: getattr(faster, key) for key in rates + delays}, matmul=matmul
        )

    def halved(curve: KernelCurve) -> KernelCurve:
        points = tuple(scaled(point, 0.5, "per_unit", "per_row") for point in curve.points)
        return changed(curve, per_call=curve.per_call / 2, points=points)

    def measured(device: DeviceCalibration) -> DeviceCalibration:
        curves = {
            name: halved(curve) if (name in (UPLOAD, DOWNLOAD)) == copies else curve
            for name, curve in device.kernels.items()
        }
        return changed(device, kernels=curves)

    cluster, costs = job.scenario.cluster, job.machine.calibration
    nodes = tuple(
        changed(group, accelerator=group.accelerator and described(group.accelerator))
        for group in cluster.nodes
    )
    devices = {name: measured(device) for name, device in costs.devices.items()}
    return changed(cluster, nodes=nodes, calibration=changed(costs, devices=devices))


def _faster_accelerators(job: Job) -> Cluster:
    rates = "flops", "tensor_flops", "speed", "memory_bandwidth", "clock"
    return _faster_devices(job, rates, ("memory_latency", "launch", "dispatch"), copies=False)


def _faster_device_links(job: Job) -> Cluster:
    return _faster_devices(job, ("link_bandwidth",), ("link_latency",), copies=True)


def _faster_peer_links(job: Job) -> Cluster:
    from ..cost.accelerators import resolve_profile

    def faster(accelerator: Accelerator) -> Accelerator:
        peer = resolve_profile(accelerator, ()).peer_bandwidth
        return changed(accelerator, peer_bandwidth=2 * peer) if peer else accelerator

    cluster = job.scenario.cluster
    nodes = (changed(g, accelerator=g.accelerator and faster(g.accelerator)) for g in cluster.nodes)
    return changed(cluster, nodes=tuple(nodes))


def uses_peer_links(job: Job) -> bool:
    """Return whether messages pass between a node's accelerators over links such as NVLink."""
    machine = job.machine
    if not machine.direct or len(job.site.used_nodes) == job.processes:
        return False
    return any(model.profile.peer_bandwidth for model in machine.accelerators.models)


UPGRADES: dict[Resource, Callable[[Job], Cluster]] = {
    "compute": _faster_workers,
    "memory": _faster_memory,
    "servers": _faster_servers,
    "bandwidth": _wider_links,
    "latency": _shorter_delays,
    "disk": _faster_disks,
    "accelerator": _faster_accelerators,
    "device_link": _faster_device_links,
    "peer_link": _faster_peer_links,
}


def _find_limit(
    job: Job,
    metrics: RunMetrics,
    predict: Callable[[Job], float],
    seconds: float,
    source: Literal["simulated", "estimated"],
) -> Limit | None:
    """Return the resource whose doubling saves most, or None if the job takes no time.

    `seconds` is what `predict` returns for the job as it is.

    A run is as long as its longest chain of operations, and doubling a resource halves at most its
    part of that chain. So all the savings together are about a half at most, and the search ends
    once the best one is larger than all that is left.
    """
    if not (seconds and metrics.seconds):
        return None
    savings: dict[Resource, float] = {}
    for resource in _likeliest_first(job, metrics):
        upgraded = job.with_hardware(UPGRADES[resource](job))
        savings[resource] = max(0.0, 1 - predict(upgraded) / seconds)
        if max(savings.values()) >= _MAX_TOTAL_SAVING - sum(savings.values()):
            break
    best = max(savings, key=lambda resource: round(savings[resource], 6))
    return Limit(best, round(savings[best], 6), source)


def estimated_limit(job: Job, metrics: RunMetrics, iteration_seconds: float) -> Limit | None:
    """Find the limit by closed forms. `iteration_seconds` is the estimate of the job as it is."""
    return _find_limit(
        job, metrics, lambda other: other.iteration_seconds(), iteration_seconds, "estimated"
    )


def _likeliest_first(job: Job, metrics: RunMetrics) -> list[Resource]:
    """Return the resources that the job uses, sorted by a guess at how long each is busy."""
    machine, computing = job.machine, float(metrics.compute_seconds[: job.workers].max())
    busy: dict[Resource, float] = {}
    if job.uses_accelerators and not machine.accelerators.on_host.all():
        busy["accelerator"] = computing
        busy["device_link"] = _moving_seconds(job, metrics, ("upload", "download"))
    moving = _moving_seconds(job, metrics, ("read", "write"))
    if moving and not machine.storage.is_cached.all():
        busy["disk"] = moving
    busy["compute"] = computing
    if uses_memory_bandwidth(job):
        busy["memory"] = computing * bool(machine.memory.has_traffic().any())
    if job.processes > job.workers:
        busy["servers"] = (metrics.seconds - computing) / 2
    if job.processes > 1:
        fabric, sent = job.site.fabric, metrics.bytes_sent.max()
        if metrics.link_bytes.any():
            busy["bandwidth"] = float((metrics.link_bytes / fabric.bandwidth).max())
        else:
            ends = np.array([0]), np.array([job.processes - 1])
            busy["bandwidth"] = sent / machine.paths(*ends)[2].item()
        if uses_peer_links(job):
            busy["peer_link"] = metrics.seconds - computing - busy["bandwidth"]
        busy["latency"] = 0.0
    return sorted(busy, key=lambda resource: -busy[resource])


def _moving_seconds(job: Job, metrics: RunMetrics, ways: tuple[Direction, ...]) -> float:
    """Return the transfer time of the worker that moves the most, if it had its link to itself."""
    seconds = 0.0
    for way, sizes in zip(TRANSFER_COUNTERS, metrics.moved, strict=True):
        if way in ways and sizes.any():
            path = job.machine.transfer_path(int(sizes.argmax()), way)
            on_link = path.seconds_per_byte(job.machine.capacity)
            seconds += sizes.max() * (path.processor_seconds_per_byte + on_link)
    return seconds


def simulated_limit(
    job: Job, metrics: RunMetrics, played: int, progress: Progress, with_data: bool = False
) -> Limit | None:
    """Find the limit of a job whose `metrics` are of `played` iterations, perhaps `with_data`.

    A short job is simulated again. A longer one uses the closed form, if that agrees with the
    simulation exactly, or nearly and either its answer is clear or one iteration is slow to
    simulate. Otherwise a quarter of the iterations are simulated, unless the closed form is closer
    to the full run than they are.
    """
    from ..engine.driver import Simulation

    def seconds_of(other: Job, iterations: int) -> float:
        if other is job and iterations == played == job.iterations and not with_data:
            return metrics.seconds
        programs = other.programs(range(job.processes), iterations)
        simulation = Simulation(other.machine)
        return simulation.run(programs, iterations, lambda *_: progress("what-ifs", 1.0)).seconds

    def simulated(iterations: int, seconds: float) -> Limit | None:
        return _find_limit(
            job, metrics, lambda other: seconds_of(other, iterations), seconds, "simulated"
        )

    if not metrics.seconds:
        return None
    effort, pace = job.strategy.effort(), metrics.seconds / len(metrics.iteration_seconds)
    if effort * job.iterations <= _SHORT_EFFORT:
        return simulated(job.iterations, seconds_of(job, job.iterations))
    formula = job.iteration_seconds()
    estimated, error = estimated_limit(job, metrics, formula), abs(formula / pace - 1)
    is_clear = (estimated and estimated.saving >= _CLEAR_SAVING) or effort > _LONG_EFFORT
    if effort > _MAX_EFFORT or (is_clear and error <= _TOLERANCE) or error <= _EXACT:
        return estimated
    few = max(1, int(_SHORT_EFFORT / effort), min(played // 4, int(EFFORT_PER_SECOND / effort)))
    seconds = seconds_of(job, few)
    is_close = abs(seconds / few / pace - 1) <= max(error, _TOLERANCE)
    return simulated(few, seconds) if is_close else estimated
