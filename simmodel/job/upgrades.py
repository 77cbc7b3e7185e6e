"""A job's cluster with one of its resources twice as good."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..cost.accelerators import profile_of
from ..program.work import DOWNLOAD, UPLOAD
from ..spec.accelerators import Accelerator
from ..spec.calibration import Channel, DeviceCalibration, KernelCurve
from ..spec.cluster import Cluster, Straggler
from ..spec.limits import Resource
from ..spec.network import Network, WithinNode
from ..spec.section import Section
from .base import Job

S = TypeVar("S", bound=Section)


def changed(section: S, **changes: object) -> S:
    return section.model_copy(update=changes)


def scaled(section: S, factor: float, *keys: str) -> S:
    """With those of the keys that it has, and that are set, multiplied by the factor."""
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
    if network.within_node is None and job.machine.calibration.within_node is None:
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
    """A file may not give a slowdown below 1, but the simulator takes any."""
    servers = range(len(job.site.ring), job.workers)
    slowed = (Straggler.model_construct(worker=each, slowdown=slowdown) for each in servers)
    return changed(cluster, stragglers=(*cluster.stragglers, *slowed))


def _faster_workers(job: Job) -> Cluster:
    cluster = job.scenario.cluster
    nodes = tuple(scaled(group, 2, "speed") for group in cluster.nodes)
    return _servers_slowed(job, changed(cluster, nodes=nodes), 2)


def _faster_servers(job: Job) -> Cluster:
    return _servers_slowed(job, job.scenario.cluster, 0.5)


def _faster_disks(job: Job) -> Cluster:
    def faster(disk: S | None) -> S | None:
        return disk and scaled(scaled(disk, 2, "bandwidth", "read", "write"), 0.5, "latency")

    cluster, costs = job.scenario.cluster, job.machine.calibration
    nodes = tuple(changed(group, disk=faster(group.disk)) for group in cluster.nodes)
    return changed(cluster, nodes=nodes, calibration=changed(costs, disk=faster(costs.disk)))


def _faster_devices(
    job: Job, rates: tuple[str, ...], delays: tuple[str, ...], copies: bool
) -> Cluster:
    """Changes these figures of the profiles, and the measured curves of copies or of kernels."""

    def described(accelerator: Accelerator) -> Accelerator:
        profile = profile_of(accelerator, ())
        figures = {key: 2 * getattr(profile, key) for key in rates}
        return changed(accelerator, **figures, **{key: getattr(profile, key) / 2 for key in delays})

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
    rates = "flops", "memory_bandwidth", "clock"
    return _faster_devices(job, rates, ("memory_latency", "launch"), copies=False)


def _faster_device_links(job: Job) -> Cluster:
    return _faster_devices(job, ("link_bandwidth",), ("link_latency",), copies=True)


UPGRADES: dict[Resource, Callable[[Job], Cluster]] = {
    "compute": _faster_workers,
    "servers": _faster_servers,
    "bandwidth": _wider_links,
    "latency": _shorter_delays,
    "disk": _faster_disks,
    "accelerator": _faster_accelerators,
    "device_link": _faster_device_links,
}
