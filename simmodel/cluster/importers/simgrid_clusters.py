"""The cables inside a SimGrid <cluster>: flat, torus, fat-tree or dragonfly."""

from __future__ import annotations

import itertools
import math

from ...spec.network import Network
from ...spec.units import write_rate
from ..wiring import MAX_LISTED_CABLES
from .elements import Element
from .networks import link_keys
from .simgrid_units import counts, rate, seconds
from .site import UNLIMITED, Backplane, Cable, Site

_MAX_DIMENSIONS = 8
FATPIPE_NOTE = "Flows share a FATPIPE link here, where SimGrid gives each its whole bandwidth."


class ClusterWiring:
    def __init__(self, element: Element, hosts: list[str], site: Site) -> None:
        self.element, self.hosts, self.site = element, hosts, site
        self.bandwidth = element.parsed("bw", rate)
        self.latency_seconds = element.parsed("lat", seconds)
        policy = element.one_of("sharing_policy", "SPLITDUPLEX", "FULLDUPLEX", "SHARED", "FATPIPE")
        self.half_duplex = policy == "SHARED"
        self.limiter = element.optional("limiter_link", lambda text: Backplane(rate(text)))
        if policy == "FATPIPE":
            site.note(FATPIPE_NOTE)

    def wire(self, *, alone: bool) -> str | None:
        """Returns the switch of a flat cluster. One that is `alone` may become a regular kind."""
        topology = self.element.one_of("topology", "FLAT", "TORUS", "FAT_TREE", "DRAGONFLY")
        if topology == "FLAT":
            return self._flat()
        if self.element.get("bb_bw"):
            self.site.note(f"The backbone of a {topology} cluster is dropped.")
        regular = alone and not self.half_duplex and not self.limiter
        if topology == "TORUS":
            self._torus(regular)
        elif topology == "FAT_TREE":
            self._fat_tree(regular)
        else:
            self._dragonfly()
        if not self.site.regular:
            self.site.note(
                f"Flows in a {topology} cluster are hashed over the shortest paths, "
                "where SimGrid has a fixed rule."
            )
        return None

    def _cable(self, tail: str, head: str, width: int = 1) -> None:
        cable = Cable(tail, head, width * self.bandwidth, self.latency_seconds, self.half_duplex)
        self.site.cables.append(cable)

    def _switch(self, *place: int) -> str:
        name = "-".join([self.element["id"], *map(str, place)])
        return self.site.add_switch(name, self.limiter)

    def _ports(self) -> list[str]:
        """Where the hosts' cables end. A limiter caps all that enters, leaves or crosses a host."""
        if not self.limiter:
            return self.hosts
        ports = [self.site.add_switch(f"{host}-limiter", self.limiter) for host in self.hosts]
        self.site.cables += [
            Cable(host, port, UNLIMITED, 0.0) for host, port in zip(self.hosts, ports, strict=True)
        ]
        return ports

    def _parameters(self, example: str) -> list[list[int]]:
        parts = self.element.parsed("topo_parameters", lambda t: list(map(counts, t.split(";"))))
        if len(parts) != example.count(";") + 1:
            raise self._bad_parameters(example)
        return parts

    def _bad_parameters(self, example: str) -> Exception:
        found = self.element["topo_parameters"]
        return self.element.error(f"topo_parameters: found '{found:.40}', expected as in {example}")

    def _check_size(self, places: int, cables: int) -> None:
        if places != len(self.hosts):
            problem = (
                f"topo_parameters has {places:,} places, and radical {len(self.hosts):,} hosts"
            )
            raise self.element.error(problem)
        if len(self.site.cables) + cables > MAX_LISTED_CABLES:
            raise self.element.error(f"this cluster needs more than {MAX_LISTED_CABLES:,} cables")

    def _regular(self, **keys: object) -> None:
        usual = Cable("", "", self.bandwidth, self.latency_seconds)
        self.site.regular = Network.model_validate(link_keys(usual) | keys)

    def _flat(self) -> str:
        bandwidth = self.element.optional("bb_bw", rate) or UNLIMITED
        backbone = Backplane(bandwidth, self.element.parsed("bb_lat", seconds, "0"))
        if self.element.one_of("bb_sharing_policy", "SHARED", "FATPIPE") == "FATPIPE":
            if bandwidth >= self.bandwidth:  # no single flow can fill it
                backbone = backbone._replace(bandwidth=UNLIMITED)
            else:
                self.site.note(FATPIPE_NOTE)
        is_limit = backbone != Backplane(UNLIMITED)
        switch = self.site.add_switch(self.element["id"], backbone if is_limit else None)
        for port in self._ports():
            self._cable(port, switch)
        return switch

    def _torus(self, regular: bool) -> None:
        (written,) = self._parameters("4,4,2")
        lengths = [length for length in written if length > 1] or [1]
        regular &= len(lengths) <= _MAX_DIMENSIONS
        self._check_size(math.prod(lengths), 0 if regular else len(self.hosts) * len(lengths))
        if regular:
            self._regular(kind="torus", dimensions=lengths)
            self.site.note("Half-way round the torus, a flow may go the other way than in SimGrid.")
            return
        ports, stride = self._ports(), 1
        for length in lengths:
            for index, port in enumerate(ports if length > 1 else []):
                step = 1 if index // stride % length + 1 < length else 1 - length
                self._cable(port, ports[index + step * stride])
            stride *= length

    def _fat_tree(self, regular: bool) -> None:
        """Levels; then for each its children, parents and parallel cables, from the hosts up."""
        example = "2;4,4;1,2;1,2"
        levels, down, up, parallel = self._parameters(example)
        if any(levels != [len(column)] for column in (down, up, parallel)) or len(down) > 32:
            raise self._bad_parameters(example)
        sizes = [math.prod(up[:level]) * math.prod(down[level:]) for level in range(len(up) + 1)]
        self._check_size(sizes[0], sum(map(math.prod, zip(sizes, up, parallel, strict=False))))
        spines = up[-1] * parallel[-1]
        if regular and len(up) == 2 and up[0] * parallel[0] == 1 and spines <= 4 * down[0]:
            self._regular(
                kind="fat-tree",
                nodes_per_switch=down[0],
                uplink=write_rate(self.bandwidth),
                oversubscription=down[0] / spines,
                routing="destination",
            )
            if parallel[1] > 1:
                self.site.note("Each of the parallel cables to a spine gets a spine of its own.")
            return
        below = self._ports()
        for level, size in enumerate(sizes[1:]):
            above = [self._switch(level + 1, index) for index in range(size)]
            # A parent's place differs from its child's in this level's digit alone.
            stride = math.prod(up[:level])
            for index, child in enumerate(below):
                first = index // (stride * down[level]) * stride * up[level] + index % stride
                for parent, _ in itertools.product(range(up[level]), range(parallel[level])):
                    self._cable(child, above[first + parent * stride])
            below = above

    def _dragonfly(self) -> None:
        """Groups, chassis and routers, each with the width of its links; then hosts a router."""
        example = "3,4;4,3;5,1;2"
        parts = self._parameters(example)
        if list(map(len, parts)) != [2, 2, 2, 1]:
            raise self._bad_parameters(example)
        (groups, blue), (chassis, black), (blades, green), (hosts,) = parts
        size = groups * chassis * blades
        self._check_size(size * hosts, (size * (chassis + blades) + groups**2) // 2)
        if groups > chassis * blades:
            raise self.element.error(f"{groups} groups need at least as many routers in each")
        places = list(itertools.product(range(groups), range(chassis), range(blades)))
        routers = {place: self._switch(*place) for place in places}
        for index, port in enumerate(self._ports()):
            self._cable(port, routers[places[index // hosts]])
        for (group, shelf, blade), router in routers.items():
            for other in range(blade):
                self._cable(routers[group, shelf, other], router, green)
            for other in range(shelf):
                self._cable(routers[group, other, blade], router, black)
        # Router n of each group holds the link to group n.
        for one, other in itertools.combinations(range(groups), 2):
            ends = routers[one, *divmod(other, blades)], routers[other, *divmod(one, blades)]
            self._cable(*ends, blue)
