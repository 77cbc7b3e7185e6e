"""Puts what was measured between and within nodes into a cluster, whose topology stays."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...cluster.fabric import Fabric
from ...cluster.nodes import Nodes
from ...spec.calibration import Channel
from ...spec.cluster import Cluster
from ...spec.errors import InputError
from ...spec.network import Network, WithinNode
from ...spec.units import parse_rate, parse_seconds, show_rate, show_seconds
from .channels import Measured, channel
from .repeats import written_rate, written_seconds

_UNLIKE = 1.05


@dataclass
class NetworkFit:
    """Starts as the cluster describes it."""

    cluster: Cluster
    network: Network
    between_nodes: Channel | None
    within_node: Channel | None
    notes: list[str] = field(default_factory=list)

    def _change(self, **keys: object) -> None:
        self.network = self.network.model_copy(update=keys)

    def route(self) -> tuple[float, float | None]:
        """The latency and bandwidth between the first two nodes, where a pair of ranks lands."""
        nodes, network = Nodes(self.cluster.nodes), self.network
        own = network.links and all(link.bandwidth for link in network.links)
        if nodes.count == 1 or not (network.bandwidth or own):
            return 2 * network.link_latency, network.bandwidth
        fabric = Fabric(network.model_copy(update={"degraded": ()}), nodes)
        fabric.require_connected(np.arange(2))
        latency, bandwidth = fabric.paths(np.array([0]), np.array([1]))
        return float(latency[0]), float(bandwidth[0])

    def message(self) -> tuple[float, float | None]:
        """The same, as an empty message and a large one now find them."""
        latency, bandwidth = self.route()
        ranges = (self.between_nodes or Channel()).ranges
        latency += ranges[0].overhead + 2 * ranges[0].processor
        return latency, bandwidth and bandwidth * max(each.efficiency for each in ranges)

    def fit_between_nodes(self, found: Measured) -> None:
        """A bandwidth that the cluster states stays, and the logs give its efficiency."""
        measured, stated = found.latency_seconds, self.route()[1]
        if stated is None:
            if not found.peak:
                problem = "no message in the logs is large enough to show the bandwidth; add a log "
                problem += "with large ones, or --set cluster.network.bandwidth=100Gbit/s"
                raise InputError(problem, where="--logs")
            self._change(bandwidth=parse_rate(written_rate(found.peak)))
            if measured and self.network.kind == "star" and not self.network.link_latency:
                self._change(link_latency=parse_seconds(written_seconds(measured / 2)))
        elif found.peak > _UNLIKE * stated:
            self.notes.append(
                f"The logs show {show_rate(found.peak)} on links that are described as "
                f"{show_rate(stated)}. Predictions use the rate of the logs."
            )
        if measured is None:
            self.notes.append(
                "No fitted log gives the latency between nodes; set network.link_latency."
            )
        else:
            self._shorten_links(measured)
        latency, bandwidth = self.route()
        eager_limit = (self.between_nodes or Channel()).eager_limit
        self.between_nodes = channel(found, latency, bandwidth or found.peak, eager_limit)

    def _shorten_links(self, measured: float) -> None:
        if (stated := self.route()[0]) <= _UNLIKE * measured:
            return
        shorter = self.network.link_latency * measured / stated
        self._change(link_latency=parse_seconds(written_seconds(shorter)))
        outcome = f"network.link_latency is lowered to {show_seconds(shorter)}"
        if self.route()[0] > _UNLIKE * measured:
            outcome = "the links' own latencies stay, so small messages are predicted too slow"
        self.notes.append(
            f"A message took {show_seconds(measured)} in the logs, less than the "
            f"{show_seconds(stated)} of its route as described; {outcome}."
        )

    def widen_within_node(self, rate: float) -> None:
        """For a channel that is neither described nor measured alone, yet carried this rate."""
        if self.network.within_node is None and rate > WithinNode().bandwidth:
            self._change(within_node=WithinNode(bandwidth=written_rate(rate)))
            self.notes.append(
                f"Assumed: {show_rate(rate)} within a node, the least that the logs' ring of "
                "messages allows (network.within_node)."
            )

    def fit_within_node(self, found: Measured) -> None:
        port = self.network.within_node or WithinNode()
        if self.network.within_node is None and found.peak:
            port = WithinNode(bandwidth=written_rate(found.peak))
        if (measured := found.latency_seconds) is not None and port.latency > measured:
            port = port.model_copy(update={"latency": parse_seconds(written_seconds(measured))})
        self._change(within_node=port)
        eager_limit = (self.within_node or Channel()).eager_limit
        self.within_node = channel(found, port.latency, port.bandwidth, eager_limit)
