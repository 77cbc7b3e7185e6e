"""Where the ranks of the probes run, and a cluster that describes those hosts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ..cluster.nodes import Nodes
from ..cluster.site import Site
from ..program.executor import seats
from ..spec.cluster import Cluster, NodeGroup
from ..spec.errors import InputError
from ..spec.host import HostResources, launch, local_cores
from ..spec.network import Network
from ..spec.units import write_bytes, write_rate

_CROWD_AT_MOST = 64
_ANY_RATE = 1e9
"""Stands for the bandwidth between hosts that nobody has described, until it is measured."""


@dataclass(frozen=True)
class Seating:
    node_of: tuple[int, ...]
    """For each rank, its node in `cluster`."""
    crowd: int
    """How many of the first ranks can compute at once on one machine."""
    cluster: Cluster
    on_testbed: bool = False
    network_is_stated: bool = True

    @property
    def near(self) -> int | None:
        """A rank on the first one's node."""
        return self._first(same=True)

    @property
    def far(self) -> int | None:
        return self._first(same=False)

    def _first(self, same: bool) -> int | None:
        ranks = range(1, len(self.node_of))
        return next((r for r in ranks if (self.node_of[r] == self.node_of[0]) == same), None)


def on_testbed(cluster: Cluster, site: Site) -> Seating:
    crowd = min(len(site.node_of), local_cores())
    return Seating(tuple(site.node_of.tolist()), crowd, cluster, on_testbed=True)


def where_launched(described: Cluster) -> Seating:
    """On this machine, or on the launcher's hosts. Every rank must call it."""
    if launch() is None:
        return Seating((0, 0), min(local_cores(), _CROWD_AT_MOST), described)
    if len(taken := seats()) < 2:
        raise InputError("measuring messages takes two ranks, and the launcher started one")
    hosts = list(dict.fromkeys(seat.host for seat in taken))
    first = list(itertools.takewhile(lambda seat: seat.host == hosts[0], taken))
    crowd = min(len(first), _cores(first), _CROWD_AT_MOST)
    nodes = Nodes(described.nodes)
    stated = nodes.count >= len(hosts)
    if described.single_machine and nodes.count == 1:
        described = _of_hosts(described, [[s for s in taken if s.host == h] for h in hosts])
    elif not stated:
        problem = f"the ranks are on {len(hosts)} hosts, and the cluster has {nodes.count} nodes"
        raise InputError(problem, key=("cluster", "nodes"))
    named = [nodes.numbers.get(host, nodes.numbers.get(host.partition(".")[0])) for host in hosts]
    known = [node for node in named if node is not None]
    numbers = known if len(set(known)) == len(hosts) else list(range(len(hosts)))
    node_of = tuple(numbers[hosts.index(seat.host)] for seat in taken)
    return Seating(node_of, crowd, described, network_is_stated=stated)


def _cores(of_host: Sequence[HostResources]) -> int:
    """A launcher may have bound each rank to a few."""
    return len(frozenset().union(*(seat.cores for seat in of_host)))


def _of_hosts(local: Cluster, hosts: list[list[HostResources]]) -> Cluster:
    """`local`, as large as the allocation, and with its prices."""
    sizes = [(_cores(ranks), ranks[0].memory_bytes // 2**20 * 2**20) for ranks in hosts]
    kept = local.nodes[0].model_dump(mode="json", exclude_defaults=True)
    groups = tuple(
        NodeGroup(
            **kept | {"count": len(list(alike)), "cores": cores, "memory": write_bytes(memory)}
        )
        for (cores, memory), alike in itertools.groupby(sizes)
    )
    if len(hosts) == 1:
        return local.model_copy(update={"nodes": groups})
    return local.model_copy(
        update={
            "description": f"{len(hosts)} hosts, from {hosts[0][0].host} on",
            "single_machine": False,
            "nodes": groups,
            "network": Network(bandwidth=write_rate(_ANY_RATE)),
            "assumptions": ("Assumed: all nodes are on one switch, and like the first two.",),
        }
    )
