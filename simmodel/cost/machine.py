"""A cluster with workers placed on it, as the simulator and the closed forms see it.

Everything that can be shared is a link: the network's cables, then each worker's channel within
its node, each loop thread, each pool of cores, each disk, and each way of each accelerator's bus.
Processor time flows over loops and cores at no more than one second a second.

What a message costs beyond the links' own latency and bandwidth.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..cluster.fabric import Fabric
from ..cluster.placement import shares_one_machine, slowdowns
from ..program.kernels import Kernel
from ..program.operations import Way
from ..spec.arrays import Array, Floats, Ints
from ..spec.calibration import Calibration, Channel
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.network import WithinNode
from ..spec.seeds import derived_seed
from ..spec.strategy import StrategySpec
from ..spec.units import show_rate
from .accelerators import Accelerators
from .kernels import KernelCosts, reference_calibration
from .library import Library


class MessageCosts:
    """A message takes processor time, a delay, its share of the links, and processor time again."""

    def __init__(self, channel: Channel) -> None:
        self.eager_limit, self.stream = channel.eager_limit, channel.stream
        self._sizes = [entry.size for entry in channel.ranges]
        self.ranges = [
            (r.size, r.overhead, r.efficiency, r.processor, 1 / (r.processor_rate or np.inf))
            for r in channel.ranges
        ]

    def of(self, size_bytes: float) -> tuple[float, float, float]:
        """Processor seconds at each end, the delay, and the bytes that the links must carry."""
        index = bisect.bisect_right(self._sizes, size_bytes) - 1
        start, overhead, efficiency, processor, per_byte = self.ranges[index]
        return processor + (size_bytes - start) * per_byte, overhead, size_bytes / efficiency

    def of_many(self, sizes: Floats) -> tuple[Floats, Floats, Floats]:
        index = np.searchsorted(self._sizes, sizes, side="right") - 1
        start, overhead, efficiency, processor, per_byte = np.array(self.ranges).T[:, index]
        return processor + (sizes - start) * per_byte, overhead, sizes / efficiency


NO_LINK = -1
RESUME_SHARE = 0.25
"""A short kernel displaces little from the caches, so `resume` is at most this much of it."""


@dataclass(frozen=True)
class Background:
    source_node: int
    destination_node: int
    bytes_per_second: float


@dataclass(frozen=True)
class TransferPath:
    """To a disk or device: a link where the cluster describes one, and else measured copying."""

    latency_seconds: float
    link: int | None = None
    processor_seconds_a_byte: float = 0.0


class Machine:
    def __init__(
        self,
        cluster: Cluster,
        fabric: Fabric,
        node_of: Ints,
        has_servers: bool,
        seed: int,
        threads: int = 1,
        strategy: StrategySpec | None = None,
        servers: int = 0,
        cached_bytes: Callable[[], Floats] | None = None,
    ) -> None:
        """With `has_servers`, a worker's loop runs beside its long kernels, and competes with them.

        The last `servers` of the processes only serve. `cached_bytes` returns the memory that each
        process needs to keep its files in the file cache, with all else that it holds.
        """
        self.cluster, self.fabric, self.node_of = cluster, fabric, node_of
        self.workers = len(node_of)
        nodes = fabric.nodes
        self.all_borrowed = cluster.calibration is None and shares_one_machine(cluster, nodes)
        own = reference_calibration() if self.all_borrowed else cluster.calibration or Calibration()
        self.borrows_disk = own.disk is None
        if self.borrows_disk:
            own = own.model_copy(update={"disk": reference_calibration().disk})
        self.calibration, self.loop = own, own.loop
        self.kernels = KernelCosts(
            own.kernels, reference_calibration().kernels, lambda k: self.accelerators.rates(0, k)
        )
        self.within_node = MessageCosts(own.within_node or Channel())
        self.between_nodes = MessageCosts(own.between_nodes or Channel())
        self.slowdown = slowdowns(cluster.stragglers, nodes, node_of, seed)
        self.jitter, self.jitter_seed = cluster.jitter, derived_seed(seed, "jitter")
        self.background = self._background()
        self._cached_bytes = cached_bytes
        self._paths: dict[Way, tuple[Floats, Ints, Floats]] = {}
        self.library = Library(cluster, node_of, bool(strategy and strategy.device != "cpu"))

        host_of = np.zeros_like(node_of) if own.testbed else node_of
        self.neighbours = np.bincount(host_of)[host_of]
        self.cores = cores = (
            np.full_like(node_of, own.testbed.cores) if own.testbed else nodes.cores[node_of]
        )
        """For each worker: the cores that it shares with its `neighbours`."""
        self.busy = (np.minimum(self.neighbours * threads, cores) - 1) / np.maximum(cores - 1, 1)
        offloads = has_servers or (self.loop.shared and self.workers > 1)
        self.handoff_seconds = self.loop.handoff if offloads else 0.0
        self.polls = has_servers and not self.loop.shared
        crowded = self.neighbours * (1 + has_servers) > cores
        # Threads beyond a worker's share of the cores stretch its long kernels, as polling does.
        sharing = np.maximum(1, threads / np.maximum(1, cores / self.neighbours))
        self.long_stretch = sharing * (1 + self.loop.busy_load * (crowded & self.polls))

        # A measured channel within a node is all processor time, unless a bandwidth is stated.
        port = cluster.network.within_node or WithinNode()
        has_port = own.within_node is None or cluster.network.within_node is not None
        self.port_latency_seconds = port.latency
        self.port_bandwidth = port.bandwidth if has_port else np.inf
        worker = np.arange(self.workers)
        ports, loops, pools = len(fabric.bandwidth) + self.workers * np.arange(3)
        self.port_link = ports + worker if has_port else np.full(self.workers, NO_LINK)
        _, first_on_node, node_rank = np.unique(node_of, return_index=True, return_inverse=True)
        loop_of = first_on_node[node_rank] if self.loop.shared else worker
        self.loop_link = np.where(offloads, loops + loop_of, NO_LINK)
        # Processes that are no more than the cores are bound to equal shares of them.
        bound = (self.neighbours <= cores) & (not self.loop.shared)
        pool_of = np.where(bound, worker, 0 if own.testbed else first_on_node[node_rank])
        self.core_link = np.where(crowded, pools + pool_of, NO_LINK)
        pool_cores = np.where(bound, cores / self.neighbours, cores)
        own_links = np.full(self.workers, port.bandwidth), np.ones(self.workers), pool_cores
        # Each node has a link for reading and one for writing. A stated disk takes the first alone.
        assert own.disk
        self._disk_link, measured = pools + self.workers + 2 * node_rank, own.disk
        disks = np.array(
            [(g.disk.bandwidth if g.disk else measured.read, measured.write) for g in nodes.groups]
        )
        disk_links = disks[nodes.group_of[node_of[first_on_node]]].ravel()
        self.capacity = np.concatenate([fabric.bandwidth, *own_links, disk_links])
        self.processors = range(loops, pools + self.workers)
        """The links that are loops and cores."""
        self._servers = servers
        self._first_bus, self._strategy = len(self.capacity), strategy or StrategySpec()
        if self._strategy.device != "cpu":
            self.capacity = np.append(self.capacity, self.accelerators.link_bandwidths())

    @cached_property
    def accelerators(self) -> Accelerators:
        """Only a job on a device has them. Servers use none."""
        node_of = self.node_of[: self.workers - self._servers]
        return Accelerators(self.cluster, self.fabric.nodes, node_of, self._strategy)

    @cached_property
    def outgrows_cache(self) -> Array:
        """For each worker, whether its node's files are too large for the memory that is free."""
        if self._cached_bytes is None:
            return np.zeros(self.workers, bool)
        needed = np.bincount(self.node_of, self._cached_bytes())[self.node_of]
        return np.asarray(needed > self.fabric.nodes.memory_bytes[self.node_of])

    def runs_apart(self, worker: int, kernel: Kernel) -> bool:
        """Whether it takes none of the node's cores, so that their speed does not matter."""
        return kernel.footprint is not None and not self.accelerators.model(worker).on_host

    def apart_stretch(self, worker: int) -> float:
        """A straggler's accelerator is slow too."""
        straggling = self.slowdown[worker] * self.fabric.nodes.speed[self.node_of[worker]]
        return float(straggling * self.accelerators.sharers[worker])

    def _background(self) -> list[Background]:
        flows = []
        for index, flow in enumerate(self.cluster.network.background):
            key = ("cluster", "network", "background", index)
            source = self.fabric.nodes.number(flow.source, (*key, "source"))
            destination = self.fabric.nodes.number(flow.destination, (*key, "destination"))
            if source == destination:
                raise InputError(f"goes from {flow.source} to itself", key=key)
            self.fabric.require_connected(np.array([source, destination]), key)
            flows.append(Background(source, destination, flow.rate or np.inf))
        return flows

    def channel(self, worker: int, other: int) -> MessageCosts:
        same_node = self.node_of[worker] == self.node_of[other]
        return self.within_node if same_node else self.between_nodes

    def latency_seconds(self, worker: int, other: int) -> float:
        """Of a small message."""
        overhead = self.channel(worker, other).of(0)[1]
        nodes = self.node_of[[worker, other]].tolist()
        if nodes[0] == nodes[1]:
            return overhead + self.port_latency_seconds
        return overhead + float(self.fabric.latency_seconds[self.fabric.route(*nodes)].sum())

    def processor_seconds(self, worker: int, other: int, size_bytes: int) -> float:
        """On the reference core, at either end of a message."""
        if worker == other:
            return self.loop.own_message
        return self.channel(worker, other).of(size_bytes)[0]

    def kernel_seconds(
        self, worker: int, kernel: Kernel, amount: float, rows: float, brief: bool
    ) -> float:
        """With no jitter: on the reference core and alone there, or else on the accelerator."""
        rates = (
            self.accelerators.rates(worker, kernel)
            if kernel.footprint
            else self.kernels.rates(kernel)
        )
        if self.runs_apart(worker, kernel):
            seconds = rates.seconds(amount, rows, 0) * self.apart_stretch(worker)
            return seconds + self.handoff_seconds * (not brief)
        seconds = rates.seconds(amount, rows, self.busy.item(worker))
        if brief:
            return seconds
        return float(seconds * self.long_stretch.item(worker) + self.around_long(seconds))

    def around_long(self, seconds: Any, calls: Any = 1) -> Any:
        """What the loop spends on long kernels that take so many seconds in all."""
        resuming = np.minimum(calls * self.loop.resume, RESUME_SHARE * seconds)
        return calls * self.handoff_seconds + resuming

    def disk_notes(self) -> Iterator[str]:
        """For a job that reads or writes files."""
        nodes = self.fabric.nodes
        unstated = np.array([not group.disk for group in nodes.groups])[
            nodes.group_of[self.node_of]
        ]
        if (unstated & ~self.outgrows_cache).any():
            yield "A node with no `disk` reads and writes at the measured speed of a file cache."
        if (unstated & self.outgrows_cache).any() and (disk := self.calibration.disk):
            whose = "the bundled reference disk" if self.borrows_disk else "the measured disk"
            yield (
                f"The files outgrow the file cache, so a node with no `disk` has {whose}: it reads "
                f"at {show_rate(disk.read)} and writes at {show_rate(disk.write)}."
            )

    def transfer_path(self, worker: int, way: Way) -> TransferPath:
        if way in ("upload", "download"):
            devices = self.accelerators
            latency, bandwidth = devices.model(worker).copying(way)
            if devices.model(worker).on_host:
                return TransferPath(latency, None, 1 / bandwidth)
            bus = devices.device_of.item(worker) + devices.count * (way == "download")
            return TransferPath(latency, self._first_bus + bus)
        nodes = self.fabric.nodes
        if disk := nodes.groups[nodes.group_of[self.node_of[worker]]].disk:
            return TransferPath(disk.latency, self._disk_link.item(worker))
        if self.outgrows_cache[worker] and (measured := self.calibration.disk):
            return TransferPath(measured.latency, self._disk_link.item(worker) + (way == "write"))
        rates = self.kernels.rates(Kernel(f"disk.{way}"))
        return TransferPath(rates.per_call, None, rates.per_unit)

    def transfer_paths(self, way: Way) -> tuple[Floats, Ints, Floats]:
        """The three fields of each worker's `transfer_path`, with NO_LINK for none."""
        if way not in self._paths:
            paths = [self.transfer_path(worker, way) for worker in range(self.workers)]
            self._paths[way] = (
                np.array([path.latency_seconds for path in paths]),
                np.array([NO_LINK if path.link is None else path.link for path in paths]),
                np.array([path.processor_seconds_a_byte for path in paths]),
            )
        return self._paths[way]

    def processor_links(self, worker: int, on_loop: bool) -> list[int]:
        links = (self.loop_link.item(worker) if on_loop else NO_LINK, self.core_link.item(worker))
        return [link for link in links if link != NO_LINK]
