"""The layouts that a plan tries on one cluster: nodes, ranks, threads, device and strategy.

This module chooses the ranks that are worth offering. The strategy's own `SearchSpace` says what
can be done with them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cluster.nodes import Nodes
from ..cluster.placement import shares_one_machine
from ..cluster.site import site_of
from ..cost.accelerators import resolve_profile
from ..job import search_space_of, servers_of
from ..spec.accelerators import Profile
from ..spec.cluster import MAX_NODES
from ..spec.scenario import Scenario
from ..strategies.layouts import Layout, Ranks, divisors
from ..workloads.catalogue import kind_of
from .scaling import with_workers

WORKERS, NODES = "strategy.workers", "strategy.nodes"
PER_NODE, THREADS, DEVICE = "strategy.workers_per_node", "strategy.threads", "strategy.device"
_SMALL_CLUSTER = 16
"""Up to this many nodes, a plan tries every size, and every even share of a node's GPUs."""
_FEW_LAYOUTS, _EVERY_SIZE_WITH_FEW, _STEPS_WITH_FEW = 4, 32, 4
"""With few layouts of each size, it tries every size up to a limit, and then several a doubling."""
_DEVICE_NAMES = {"cpu": "processors", "cuda": "GPUs", "opencl": "OpenCL devices"}
_MAX_DIVISORS = 8
_MAX_THREADED_RANKS = 2048
"""Beyond this many ranks, a plan fills the cores with threads and not with more ranks."""


@dataclass(frozen=True)
class Candidate:
    """A layout on some ranks, with all the keys that select each of its variants."""

    size: int
    """Its nodes, or its workers where the scenario leaves no choice of their nodes."""
    name: str
    """Its strategy and device in words."""
    variants: tuple[dict[str, Any], ...]


def _sizes(most: int, layouts: int, trains: bool) -> set[int]:
    """Return the sizes to start from, with this many layouts each. With a target, each is a run."""
    every, steps = (_EVERY_SIZE_WITH_FEW, _STEPS_WITH_FEW) if layouts <= _FEW_LAYOUTS else (4, 1)
    if trains:
        every, steps = 4, 1
    elif most <= _SMALL_CLUSTER:
        every = most
    powers = np.round(2 ** np.arange(0, np.log2(most), 1 / steps)).astype(int).tolist()
    between = () if trains else (6, 12)
    return {size for size in (*range(1, every + 1), *between, *powers, most) if size <= most}


def _even_shares(count: int) -> list[int]:
    """Return the divisors. If there are many, keep the powers of two and the largest two."""
    shares = divisors(count)
    if len(shares) <= _MAX_DIVISORS:
        return shares
    return [each for each in shares if each.bit_count() == 1 or each >= shares[-2]]


class Grid:
    """The layouts for a scenario on its cluster. They never change the keys in `fixed`."""

    def __init__(self, scenario: Scenario, fixed: Collection[str]) -> None:
        self._scenario, self._written, self._fixed = scenario, scenario.strategy, fixed
        self._space = search_space_of(scenario, fixed)
        self._nodes = Nodes(scenario.cluster.nodes)
        self._trains = bool(getattr(scenario.workload, "target", None))
        self._is_listed = isinstance(self._written.placement, tuple)
        self._is_one_machine = shares_one_machine(scenario.cluster, self._nodes)
        self._counts_workers = self._is_listed or self._is_one_machine
        self._has_fixed_size = WORKERS in fixed or NODES in fixed
        per_size = 1 if self._counts_workers else self._written.workers_per_node
        self._written_size = -(-(self._written.workers or 0) // per_size)

    def sizes(self) -> list[int]:
        """Return the sizes to start from. Any size between them may be tried too."""
        if self._has_fixed_size or kind_of(self._scenario.workload).names_nodes:
            return [1]
        if self._is_listed:
            most = site_of(with_workers(self._scenario, None)).workers
        elif self._is_one_machine:
            threads = self._written.thread_count if THREADS in self._fixed else 1
            most = max(self._nodes.cores.item(0) // threads, self._accelerators([0])[1], 1)
        else:
            most = self._nodes.count
        sizes = _sizes(most, len(self.candidates(1)), self._trains)
        return sorted(sizes | {min(most, self._written_size or most)})

    def candidates(self, size: int) -> list[Candidate]:
        """Return the layouts of one size."""
        if kind_of(self._scenario.workload).names_nodes:
            return [Candidate(size, "as written", ({},))]
        return [
            candidate
            for ranks in self._ranks(size)
            for layout in self._space.layouts(ranks)
            if (candidate := self._candidate(size, ranks, layout))
        ]

    def _candidate(self, size: int, ranks: Ranks, layout: Layout) -> Candidate | None:
        """Return None if the workers leave no nodes for the layout's servers."""
        keys: dict[str, Any] = {}
        by_nodes = self._written.nodes and not self._counts_workers
        if not self._has_fixed_size:
            keys = {NODES: size} if by_nodes else {WORKERS: ranks.workers}
        if not self._counts_workers:
            keys[PER_NODE] = ranks.per_node
        keys |= {THREADS: ranks.threads, DEVICE: ranks.device}
        variants = tuple(
            {key: value for key, value in (keys | own).items() if key not in self._fixed}
            for own in layout.variants
        )
        counts_nodes = not (self._counts_workers or self._has_fixed_size)
        if counts_nodes and size > max(1, self._nodes.count - layout.servers):
            return None
        device = _DEVICE_NAMES[ranks.device]
        return Candidate(size, f"{layout.name} on {device}" if layout.name else device, variants)

    def _used_nodes(self, size: int) -> list[int]:
        """Return the nodes that a job of this size may get."""
        written, count = self._written, self._nodes.count
        if self._is_listed:
            workers = written.workers if self._has_fixed_size else size
            return list(site_of(with_workers(self._scenario, workers)).used_nodes)
        if self._has_fixed_size:
            size = written.nodes if NODES in self._fixed and written.nodes else 0
            size = size or -(-(written.workers or count) // written.workers_per_node)
        return list(range(min(size, count) if written.placement == "block" else count))

    def _profiles(self, used: list[int]) -> list[Profile]:
        return [
            resolve_profile(written, ("cluster", "nodes", group, "accelerator"))
            for group in np.unique(self._nodes.group_of[used]).tolist()
            if (written := self._nodes.groups[group].accelerator)
        ]

    def _accelerators(self, used: list[int]) -> tuple[str | None, int]:
        """Return the `strategy.device` of the accelerators of all these nodes, and their count."""
        cluster, device = self._scenario.cluster, self._written.device
        groups = np.unique(self._nodes.group_of[used]).tolist()
        found = {group: each for group in groups if (each := cluster.nodes[group].accelerator)}
        if len(found) < len(groups):
            is_measured = cluster.calibration and device in cluster.calibration.devices
            is_processor = device == "opencl" and self._is_one_machine
            return (device, 1) if is_measured or is_processor else (None, 0)
        processors = {each.processor for each in self._profiles(used)}
        takes_cuda = processors == {"gpu"} and device != "opencl"
        return "cuda" if takes_cuda else "opencl", min(each.count for each in found.values())

    def _ranks(self, size: int) -> Iterator[Ranks]:
        written, used = self._written, self._used_nodes(size)
        cores = int(self._nodes.cores[used].min())
        accelerator, accelerators = self._accelerators(used)
        for device in (
            [written.device] if DEVICE in self._fixed else self._space.devices(accelerator)
        ):
            slots = cores if device == "cpu" else max(1, accelerators)
            placements = self._placements(size, device, slots, used)
            densest = max((per_node for _, per_node in placements), default=1)
            for workers, per_node in placements:
                memory_bytes = self._memory_bytes(device, per_node, used)
                is_spread = device != "cpu" and per_node < min(workers, densest)
                for threads in self._threads(device, max(1, cores // per_node), per_node, size):
                    yield Ranks(workers, per_node, threads, device, memory_bytes, is_spread)

    def _memory_bytes(self, device: str, per_node: int, used: list[int]) -> float:
        profiles = self._profiles(used) if device != "cpu" else []
        own = [each.memory for each in profiles if each.processor != "cpu"]
        return min(own, default=float(self._nodes.memory_bytes[used].min()) / per_node)

    def _threads(self, device: str, share: int, per_node: int, size: int) -> list[int]:
        """Return a worker's share of the cores, and fewer threads if the scenario has it so."""
        written = self._written
        own = share if written.threads == "all" else written.thread_count
        if THREADS in self._fixed:
            return [own]
        if not self._space.has_threads(device):
            return [1]
        is_as_written = self._counts_workers or per_node == written.workers_per_node
        is_as_written &= size in (1, self._written_size or self._nodes.count)
        return [share, own] if is_as_written and own < share else [share]

    def _placements(
        self, size: int, device: str, slots: int, used: list[int]
    ) -> list[tuple[int, int]]:
        """Return numbers of workers, with how many share a node of `slots` cores or devices."""
        written, fixed = self._written, self._fixed
        if self._counts_workers:
            workers = (written.workers or size) if self._has_fixed_size else size
            if self._is_listed:
                node_of = site_of(with_workers(self._scenario, workers)).node_of
                return [(workers, int(np.bincount(node_of).max()))]
            return [(workers, workers)] if workers <= slots or self._has_fixed_size else []
        if PER_NODE in fixed or (NODES in fixed and WORKERS in fixed):
            shares = [written.workers_per_node]
        else:
            shares = self._ranks_per_node(device, slots, used)
        if WORKERS in fixed and (workers := written.workers or 0):
            room = max(1, self._nodes.count - servers_of(self._scenario))
            fewest = -(-workers // room)
            fitting = {min(each, workers) for each in shares if each >= fewest}
            fitting = set(shares) if PER_NODE in fixed else fitting or {fewest}
            return [(workers, each) for each in sorted(fitting)]
        nodes = (written.nodes or size) if NODES in fixed else size
        return [(nodes * each, each) for each in shares if nodes * each <= MAX_NODES]

    def _ranks_per_node(self, device: str, slots: int, used: list[int]) -> list[int]:
        written, has_threads = self._written, self._space.has_threads(device)
        if device == "cpu" and has_threads and THREADS in self._fixed:
            slots, has_threads = max(1, slots // written.thread_count), written.threads == "all"
        shares = _even_shares(slots)
        if device == "cpu" and has_threads:
            sockets = min(slots, int(self._nodes.sockets[used].min()))
            most = max(sockets, _MAX_THREADED_RANKS // len(used))
            shares = [sockets] if self._trains else [each for each in shares if each <= most]
        elif self._trains:
            shares = [slots]
        elif device != "cpu" and len(used) > _SMALL_CLUSTER:
            shares = [1, slots]
        own = [written.workers_per_node] if written.workers_per_node <= slots else []
        return sorted({*shares, *own})
