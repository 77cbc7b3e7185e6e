"""The part of a network that a job's messages cross, which is what a test bed has to build."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from ..spec.arrays import Ints
from ..spec.errors import InputError
from ..spec.network import Network
from .fabric import Fabric

MAX_HOSTS, MAX_VERTICES = 32, 128


@dataclass(frozen=True)
class Hop:
    """One direction of a cable, from the vertex that it `leaves` to the one that it `enters`.

    `link` is its number in the fabric, and `link ^ 1` is the opposite direction.
    """

    link: int
    leaves: int
    enters: int
    bytes_per_second: float


@dataclass(frozen=True)
class Blueprint:
    """The network of a test bed. Vertices are numbered from 0, with the hosts first."""

    vertices: int
    host_of: tuple[int, ...]
    """The host of each rank."""
    hops: tuple[Hop, ...]
    routes: tuple[tuple[Hop, ...], ...]
    """The route from each host to each other host."""
    links: int
    """The number of links in the whole fabric."""

    @property
    def hosts(self) -> int:
        return max(self.host_of) + 1


def build_blueprint(network: Network, fabric: Fabric, node_of: Ints) -> Blueprint:
    """Return the network that a test bed needs for ranks on the nodes `node_of`."""
    _check_supported(network)
    nodes = list(dict.fromkeys(node_of.tolist()))
    if len(nodes) > MAX_HOSTS:
        problem = f"a test bed has {MAX_HOSTS} hosts at most, and this job uses {len(nodes)} nodes"
        raise InputError(problem, key=("strategy", "workers"))
    routes = [fabric.route(*pair) for pair in itertools.permutations(nodes, 2)]
    links = sorted({link ^ way for route in routes for link in route for way in (0, 1)})
    ends = fabric.ends(links)
    names = dict.fromkeys([*(fabric.nodes.names[node] for node in nodes), *(e[0] for e in ends)])
    if len(names) > MAX_VERTICES:
        problem = (
            f"the routes cross {len(names)} nodes and switches; "
            f"a test bed has {MAX_VERTICES} at most"
        )
        raise InputError(problem, key=("cluster", "network"))
    number = {name: index for index, name in enumerate(names)}
    hops = {
        link: Hop(link, number[leaves], number[enters], fabric.bandwidth.item(link))
        for link, (leaves, enters) in zip(links, ends, strict=True)
    }
    return Blueprint(
        len(names),
        tuple(nodes.index(node) for node in node_of.tolist()),
        tuple(hops.values()),
        tuple(tuple(hops[link] for link in route) for route in routes),
        len(fabric.bandwidth),
    )


def _check_supported(network: Network) -> None:
    graph = network.kind == "graph"
    for key, present, what in (
        ("background", network.background, "background flows"),
        ("switches", graph and network.switches, "limits on switches"),
        ("links", graph and any(x.duplex == "half" for x in network.links), "half-duplex links"),
    ):
        if present:
            raise InputError(f"a test bed cannot emulate {what}", key=("cluster", "network", key))
