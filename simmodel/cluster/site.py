"""A scenario's workers on its cluster."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..spec.arrays import Ints
from ..spec.scenario import Scenario
from ..spec.seeds import derived_seed
from ..spec.strategy import StrategySpec
from .fabric import Fabric
from .nodes import Nodes
from .placement import place_workers, ring_order


@dataclass(frozen=True)
class Site:
    """The network of a cluster, and the node of each of a job's processes."""

    fabric: Fabric
    node_of: Ints
    """Of every process: the workers, and then any servers."""
    ring: Ints
    """The workers, in the order in which rings pass through them."""
    used_nodes: Ints

    @property
    def processes(self) -> int:
        return len(self.node_of)

    @property
    def workers(self) -> int:
        return len(self.ring)

    @property
    def servers(self) -> int:
        """The processes that only serve."""
        return self.processes - self.workers

    def threads_of(self, strategy: StrategySpec) -> int:
        """Return the threads per worker. `all` is the least share of cores that any worker has."""
        if strategy.threads != "all":
            return strategy.thread_count
        shares = self.fabric.nodes.cores[self.node_of] // np.bincount(self.node_of)[self.node_of]
        return max(1, int(shares.min()))


def fabric_of(scenario: Scenario) -> Fabric:
    """Build the network of a scenario's cluster."""
    nodes = Nodes(scenario.cluster.nodes)
    return Fabric(scenario.cluster.network, nodes, derived_seed(scenario.seed, "routes"))


def site_of(scenario: Scenario, servers: int = 0) -> Site:
    """Place a scenario's workers on its cluster, and then this many servers."""
    fabric = fabric_of(scenario)
    node_of = place_workers(
        scenario.strategy, scenario.cluster, fabric.nodes, scenario.seed, servers
    )
    used = np.flatnonzero(np.bincount(node_of))
    fabric.require_connected(used)
    return Site(
        fabric,
        node_of,
        ring_order(scenario.strategy, fabric, node_of[: len(node_of) - servers]),
        used,
    )
