"""A cluster with workers placed on it, as the simulator and the closed forms see it.

Every resource that can be shared is a link with a capacity: the network's cables, each worker's
port within its node, each event loop, each pool of cores, each socket's memory, each disk, the file
system, and each direction of each accelerator's host link and peer link.

Processor time flows over loops and cores at up to one second per second.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..cluster.endpoints import Endpoints, build_endpoints, measure_routes, message_stripes
from ..cluster.fabric import Fabric
from ..cluster.placement import shares_one_machine, slowdowns
from ..program.kernels import Kernel
from ..program.operations import Route
from ..spec.arrays import Array, Floats, Ints
from ..spec.calibration import Calibration, Channel
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.network import WithinNode
from ..spec.seeds import derived_seed
from ..spec.strategy import StrategySpec
from .attachment import attach_devices, attach_processors, device_channels
from .flow_plans import Hardware
from .kernels import KernelCosts, Rates, reference_calibration
from .library import Library
from .links import NO_LINK, LinkTable, TransferPath
from .memory import Memory, crowding_shares
from .storage import Storage

if TYPE_CHECKING:
    from .accelerators import Accelerators

RESUME_SHARE = 0.25
"""A short kernel displaces little from the caches, so `resume` is at most this much of it."""


class MessageCosts:
    """What a message costs beyond its links: processor time at each end, and a delay."""

    def __init__(self, channel: Channel) -> None:
        self.eager_limit, self.stream = channel.eager_limit, channel.stream
        self._sizes = [entry.size for entry in channel.ranges]
        self.ranges = [
            (r.size, r.overhead, r.efficiency, r.processor, 1 / (r.processor_rate or np.inf))
            for r in channel.ranges
        ]

    def of(self, size_bytes: float) -> tuple[float, float, float]:
        """Return the processor seconds at each end, the delay, and the bytes on the links."""
        index = bisect.bisect_right(self._sizes, size_bytes) - 1
        start, overhead, efficiency, processor, per_byte = self.ranges[index]
        return processor + (size_bytes - start) * per_byte, overhead, size_bytes / efficiency

    def of_many(self, sizes: Floats) -> tuple[Floats, Floats, Floats]:
        index = np.searchsorted(self._sizes, sizes, side="right") - 1
        start, overhead, efficiency, processor, per_byte = np.array(self.ranges).T[:, index]
        return processor + (sizes - start) * per_byte, overhead, sizes / efficiency


@dataclass(frozen=True)
class Background:
    source_node: int
    destination_node: int
    bytes_per_second: float


class Machine:
    """The resources of one job, and the costs of using them.

    With `has_servers`, a worker's event loop runs beside its long kernels and competes with them.
    The last `servers` of the processes only serve. `cached_bytes` returns the memory that each
    process needs to keep its files in the file cache, with all else that it holds.
    """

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
        self.cluster, self.fabric, self.node_of = cluster, fabric, node_of
        self.workers = len(node_of)
        nodes = fabric.nodes
        self.all_borrowed = cluster.calibration is None and shares_one_machine(cluster, nodes)
        own = reference_calibration() if self.all_borrowed else cluster.calibration or Calibration()
        borrows_disk = own.disk is None
        if borrows_disk:
            own = own.model_copy(update={"disk": reference_calibration().disk})
        self.calibration, self.loop = own, own.loop
        self.kernels = KernelCosts(
            own.kernels, reference_calibration().kernels, lambda k: self.accelerators.rates(0, k)
        )
        self.slowdown = slowdowns(cluster.stragglers, nodes, node_of, seed)
        self.jitter, self.jitter_seed = cluster.jitter, derived_seed(seed, "jitter")
        self.background = self._background()
        self._path_of: dict[tuple[int, Route], TransferPath] = {}
        self._paths: dict[Route, tuple[Floats, Ints, Floats]] = {}

        host_of = np.zeros_like(node_of) if own.testbed else node_of
        self.neighbours = np.bincount(host_of)[host_of]
        self.cores = cores = (
            np.full_like(node_of, own.testbed.cores) if own.testbed else nodes.cores[node_of]
        )
        """For each worker, the cores that it shares with its `neighbours`."""
        at_work = np.minimum(self.neighbours * threads, cores)
        self.busy = crowding_shares(own, nodes, node_of, at_work, cores)
        """For each worker, how much of a kernel's `crowding` it suffers, from 0 to 1."""
        offloads = has_servers or (self.loop.shared and self.workers > 1)
        self.handoff_seconds = self.loop.handoff if offloads else 0.0
        self.polls = has_servers and not self.loop.shared
        crowded = self.neighbours * (1 + has_servers) > cores
        self.own_cores = np.maximum(1, cores / self.neighbours)
        self.long_stretch = self.sharing(threads) * (
            1 + self.loop.busy_load * (crowded & self.polls)
        )

        self._servers, self._strategy = servers, strategy or StrategySpec()
        _, first_on_node, node_rank = np.unique(node_of, return_index=True, return_inverse=True)
        self.links = LinkTable()
        self.links.append("cables", fabric.bandwidth)
        self._add_processors(first_on_node[node_rank], offloads, crowded)
        self.memory = Memory(cluster, own, nodes, node_of, threads, self.links, self.kernels)
        self.waits_for_memory = False
        """Whether a closed form has found a kernel that the memory's bandwidth holds back."""
        self.storage = Storage(
            cluster, own, borrows_disk, fabric, node_of, self.kernels, cached_bytes, self.links
        )
        if self._strategy.device != "cpu":
            for way in ("upload", "download"):
                self.links.append(way, self.accelerators.link_bandwidths(way))
        self.direct = self._strategy.gpu_direct and not (
            self._strategy.device == "cpu" or self.accelerators.on_host.any()
        )
        """Whether messages start and end at the workers' devices."""
        self.endpoints = self._attach()
        self.capacity = self.links.capacity
        within, between = own.within_node, own.between_nodes
        if self.direct:
            within, between = device_channels(own)
        self.within_node = MessageCosts(within or Channel())
        self.between_nodes = MessageCosts(between or Channel())
        devices = self.accelerators if self.direct else None
        self.library = Library(
            Hardware(cluster, fabric, self.endpoints, self.links, self.memory, devices),
        )

    def sharing(self, threads: float, workers: Any = slice(None)) -> Any:
        """Return the factor by which threads beyond a worker's share of the cores stretch work."""
        return np.maximum(1, threads / self.own_cores[workers])

    def _attach(self) -> Endpoints:
        """A measured channel within a node is all processor time, unless a bandwidth is stated."""
        stated, node_of = self.cluster.network.within_node, self.node_of
        port = stated or (None if self.calibration.within_node else WithinNode())
        # A test bed has one route between two hosts.
        nics = np.ones_like(node_of) if self.calibration.testbed else self.fabric.nics[node_of]
        workers = attach_processors(node_of, nics, port, self.memory, self.links)
        self.copies_messages = port is None and not self.direct
        """Whether the memory traffic of a message within a node is part of its processor time."""
        if self.direct:
            count = self.workers - self._servers
            copy_links = np.array([self._host_links(way) for way in ("upload", "download")])
            workers[:count] = attach_devices(
                node_of[:count], nics[:count], self.accelerators, copy_links, stated, self.links
            )
            workers["slot"][count:] = 0
        return build_endpoints(self.fabric, workers, self.direct, (stated or WithinNode()).latency)

    def _host_links(self, way: Route) -> Ints:
        return np.asarray(self.links.ranges[way].start + self.accelerators.host_link_of)

    def _add_processors(self, first_on_node: Ints, offloads: bool, crowded: Array) -> None:
        """Workers that share an event loop or a pool of cores use the link of the first of them."""
        worker, shared = np.arange(self.workers), self.loop.shared
        loops = self.links.append("loops", np.ones(self.workers))
        loop_of = first_on_node if shared else worker
        self.loop_link = np.where(offloads, loops.start + loop_of, NO_LINK)
        # Processes that are no more than the cores are bound to equal shares of them.
        bound = (self.neighbours <= self.cores) & (not shared)
        pools = self.links.append("cores", self.cores / np.where(bound, self.neighbours, 1))
        pool_of = np.where(bound, worker, 0 if self.calibration.testbed else first_on_node)
        self.core_link = np.where(crowded, pools.start + pool_of, NO_LINK)
        self.processors = range(loops.start, pools.stop)
        """The links that carry processor time."""

    @cached_property
    def accelerators(self) -> Accelerators:
        """The workers' accelerators, in a job that uses a device. Servers use none."""
        from .accelerators import Accelerators

        node_of = self.node_of[: self.workers - self._servers]
        return Accelerators(self.cluster, self.fabric.nodes, node_of, self._strategy)

    def runs_off_host(self, worker: int, kernel: Kernel) -> bool:
        """Return whether a kernel uses none of the node's cores, whose speed then has no effect."""
        return kernel.footprint is not None and not self.accelerators.model(worker).on_host

    @cached_property
    def device_slowdown(self) -> Floats:
        """Each worker's factor on a device's kernels, from its sharers and from straggling."""
        straggling = self.slowdown * self.fabric.nodes.speed[self.node_of]
        if self._strategy.device == "cpu":
            return straggling
        return straggling * np.resize(self.accelerators.sharers, self.workers)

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

    def paths(
        self, senders: Ints, receivers: Ints, striped: ArrayLike = False
    ) -> tuple[Array, Floats, Floats]:
        """Return whether each pair is on one node, and the latency and bandwidth between them."""
        within = self.node_of[senders] == self.node_of[receivers]
        paths = measure_routes(self.endpoints, senders, receivers, striped, self.capacity)
        return within, paths[0].reshape(within.shape), paths[1].reshape(within.shape)

    def stripes(
        self, source: int, destination: int, striped: bool
    ) -> list[tuple[list[int], float]]:
        """Return the links and the latency of each flow of one message."""
        return message_stripes(self.endpoints, source, destination, striped)

    def channel(self, worker: int, other: int) -> MessageCosts:
        same_node = self.node_of[worker] == self.node_of[other]
        return self.within_node if same_node else self.between_nodes

    def is_rendezvous(self, sources: Ints, destinations: Ints) -> Array:
        """Return between which workers a large message moves only once its receive is posted."""
        together = self.node_of[sources] == self.node_of[destinations]
        return ~np.where(together, self.within_node.stream, self.between_nodes.stream)

    def latency_seconds(self, worker: int, other: int) -> float:
        """Return the latency of a small message."""
        return self.channel(worker, other).of(0)[1] + self.stripes(worker, other, False)[0][1]

    def processor_seconds(self, worker: int, other: int, size_bytes: int) -> float:
        """Return the time at either end of a message, on the reference core."""
        if worker == other:
            return self.loop.own_message
        return self.channel(worker, other).of(size_bytes)[0]

    def message_traffic(self, worker: int, other: int, size_bytes: int) -> int:
        """Return the bytes that one end of a message moves through memory in its processor time."""
        is_local = worker != other and self.node_of.item(worker) == self.node_of.item(other)
        return size_bytes if self.copies_messages and is_local else 0

    def rates(self, worker: int, kernel: Kernel) -> Rates:
        if kernel.footprint:
            return self.accelerators.rates(worker, kernel)
        return self.kernels.rates(kernel)

    @cached_property
    def kinds(self) -> tuple[Ints, Ints]:
        """One worker of each kind, and every worker's kind. A kind has one cache and one device."""
        device = np.zeros(self.workers, int)
        if self._strategy.device != "cpu":
            device = np.resize(self.accelerators.model_of, self.workers)
        both = device * self.workers + self.memory.cache_class
        _, examples, kind_of = np.unique(both, return_index=True, return_inverse=True)
        return examples, kind_of

    def kernel_seconds(
        self, worker: int, kernel: Kernel, amount: float, rows: float, brief: bool
    ) -> float:
        """Return a kernel's time without jitter, alone on the reference core or on its device."""
        rates = self.rates(worker, kernel)
        if self.runs_off_host(worker, kernel):
            seconds = rates.seconds(amount, rows, 0) * self.device_slowdown.item(worker)
            return seconds + self.handoff_seconds * (not brief)
        seconds = rates.seconds(amount, rows, self.busy.item(worker))
        if brief:
            return seconds * (1 if kernel.threads == 1 else self.sharing(kernel.threads, worker))
        return float(seconds * self.long_stretch.item(worker) + self.long_kernel_overhead(seconds))

    def kernel_traffic(self, worker: int, kernel: Kernel, amount: float, rows: float) -> float:
        """Return the bytes that one call moves through the worker's memory."""
        if not (kernel.accesses or kernel.footprint):
            return 0.0
        traffic, kind = self.memory.traffic(kernel), self.memory.cache_class.item(worker)
        return traffic.item(kind, 0) * amount + traffic.item(kind, 1) * rows

    def held_by_memory(self, seconds: Floats, memory_seconds: Floats) -> Floats:
        """Return the longer of the two times, and record whether memory set any of them."""
        self.waits_for_memory |= bool((memory_seconds > seconds).any())
        return np.asarray(np.maximum(seconds, memory_seconds))

    def long_kernel_overhead(self, seconds: Any, calls: Any = 1) -> Any:
        """Return what the event loop spends on long kernels that take `seconds` in all."""
        resuming = np.minimum(calls * self.loop.resume, RESUME_SHARE * seconds)
        return calls * self.handoff_seconds + resuming

    def transfer_path(self, worker: int, way: Route) -> TransferPath:
        if (path := self._path_of.get((worker, way))) is None:
            path = self._path_of[worker, way] = self._find_path(worker, way)
        return path

    def _find_path(self, worker: int, way: Route) -> TransferPath:
        if way in ("upload", "download"):
            devices = self.accelerators
            latency, bandwidth = devices.model(worker).copying(way)
            if devices.model(worker).on_host:
                return TransferPath(latency, (), 1 / bandwidth)
            link = self.links.ranges[way][devices.host_link_of.item(worker)]
            return TransferPath(latency, (link,))
        return self.storage.path(worker, way)

    def transfer_paths(self, way: Route) -> tuple[Floats, Ints, Floats]:
        """Return the fields of all workers' `transfer_path` as arrays.

        The links have a row for each hop, with NO_LINK where a worker's path is shorter.
        """
        if way not in self._paths:
            paths = [self._find_path(worker, way) for worker in range(self.workers)]
            hops = max(1, *(len(path.links) for path in paths))
            self._paths[way] = (
                np.array([path.latency_seconds for path in paths]),
                np.array([(*path.links, *[NO_LINK] * hops)[:hops] for path in paths]).T,
                np.array([path.processor_seconds_per_byte for path in paths]),
            )
        return self._paths[way]

    def processor_links(self, worker: int, on_loop: bool) -> list[int]:
        links = (self.loop_link.item(worker) if on_loop else NO_LINK, self.core_link.item(worker))
        return [link for link in links if link != NO_LINK]
