"""The cables inside a SimGrid <cluster>: flat, torus, fat-tree or dragonfly.

Finds the wiring behind SimGrid's routes, which list links and never say where a link ends.

A link whose neighbours along the routes fall on two sides is a cable, and cable ends that follow
each other meet at a switch. Any other link is a bus: a switch whose backplane all its routes cross.

SimGrid's units and number lists. Unlike ours, a bare number is allowed and `m` is minutes.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

import networkx as nx
from networkx.utils import UnionFind

from ...spec.network import Network
from ...spec.units import write_rate
from ..topologies import MAX_LISTED_CABLES
from .assembly import link_keys
from .site import UNLIMITED, Backplane, Cable, Site
from .xml import Element

_CHECKED_SOURCES = 64


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    bandwidth: float
    latency_seconds: float
    half_duplex: bool


@dataclass(frozen=True)
class Route:
    source: str
    target: str
    links: tuple[Link, ...]

    @property
    def stops(self) -> tuple[_Stop, ...]:
        return (self.source, *self.links, self.target)


_Stop = str | Link
_End = tuple[Link, int]
_Point = str | Link | _End
"""A host or switch, a bus, or one end of a cable."""
_Sides = dict[Link, dict[_Stop, int]]


def wire_routes(routes: list[Route], site: Site) -> None:
    sides = _sides(routes)
    links = list(dict.fromkeys(link for route in routes for link in route.links))
    while True:
        junctions, joints = _junctions(routes, sides)
        if not (faulty := _short_circuits(junctions, sides)):
            break
        sides = {link: side for link, side in sides.items() if link not in faulty}

    vertices: dict[_Point, str] = {}
    for link in links:
        if link not in sides:
            limit = Backplane(link.bandwidth, link.latency_seconds)
            vertices[link] = site.add_switch(link.name, limit)
            if not link.half_duplex:
                site.note("A duplex link that joins more than two places is shared by both ways.")
    for route in routes:
        vertices |= {junctions[end]: end for end in (route.source, route.target)}
    _plug_into_buses(junctions, joints, vertices)

    def vertex(point: _Point) -> str:
        if (junction := junctions[point]) not in vertices:
            vertices[junction] = site.add_switch(f"junction{len(vertices)}")
        return vertices[junction]

    cables: dict[Link | frozenset[str], Cable] = {}
    for link in sides:
        ends = vertex((link, 0)), vertex((link, 1))
        cables[link] = Cable(*ends, link.bandwidth, link.latency_seconds, link.half_duplex)
    for one, other in joints:
        if (ends := (vertex(one), vertex(other)))[0] != ends[1]:
            cables.setdefault(frozenset(ends), Cable(*ends, UNLIMITED, 0.0))
    site.cables += cables.values()
    buses = {vertices[link]: link for link in links if link not in sides}
    _note_detours(routes, cables, buses, site)


def _sides(routes: list[Route]) -> _Sides:
    """For each link that can be a cable, the end at which each of its neighbours lies."""
    passages: dict[Link, list[tuple[_Stop, _Stop]]] = defaultdict(list)
    for route in routes:
        stops = route.stops
        for before, link, after in zip(stops, route.links, stops[2:], strict=False):
            passages[link].append((before, after))
    sides: _Sides = {}
    for link, pairs in passages.items():
        neighbours = nx.from_edgelist(pairs)
        if link not in neighbours and nx.is_bipartite(neighbours):
            sides[link] = {stop: 1 - side for stop, side in nx.bipartite.color(neighbours).items()}
    return sides


def _touching(routes: list[Route], sides: _Sides) -> Iterator[tuple[_Point, _Point]]:
    def facing(stop: _Stop, neighbour: _Stop) -> _Point:
        if isinstance(stop, Link) and stop in sides:
            return stop, sides[stop][neighbour]
        return stop

    for route in routes:
        for one, other in itertools.pairwise(route.stops):
            yield facing(one, other), facing(other, one)


def _junctions(
    routes: list[Route], sides: _Sides
) -> tuple[UnionFind[_Point], list[tuple[_Point, _Point]]]:
    """The points that are one place, and the pairs that need an unlimited cable to join them."""
    junctions: UnionFind[_Point] = UnionFind()
    joints = []
    for pair in dict.fromkeys(_touching(routes, sides)):
        if any(isinstance(p, Link) for p in pair) or all(isinstance(p, str) for p in pair):
            joints.append(pair)
        else:
            junctions.union(*pair)
    return junctions, joints


def _short_circuits(junctions: UnionFind[_Point], sides: _Sides) -> set[Link]:
    """Links that, as cables, would make one place of two hosts, or of their own two ends."""
    crowded = {
        link
        for link, side in sides.items()
        for end in (0, 1)
        if sum(isinstance(stop, str) and side[stop] == end for stop in side) > 1
    }
    looped = {link for link in sides if junctions[link, 0] == junctions[link, 1]}
    return (crowded or looped) or {
        point[0]
        for points in junctions.to_sets()
        if sum(isinstance(point, str) for point in points) > 1
        for point in points
        if isinstance(point, tuple)
    }


def _plug_into_buses(
    junctions: UnionFind[_Point], joints: list[tuple[_Point, _Point]], vertices: dict[_Point, str]
) -> None:
    """A cable end that touches one bus and nothing else needs no switch of its own."""
    touched: dict[_Point, set[_Point]] = defaultdict(set)
    for one, other in joints:
        touched[one].add(other)
        touched[other].add(one)
    met = {point for points in junctions.to_sets() if len(points) > 1 for point in points}
    for point, buses in touched.items():
        if isinstance(point, tuple) and len(buses) == 1 and point not in met:
            vertices[point] = vertices[buses.pop()]


def _note_detours(
    routes: list[Route],
    cables: dict[Link | frozenset[str], Cable],
    buses: dict[str, Link],
    site: Site,
) -> None:
    """A graph routes by fewest hops, then least latency, which need not be the file's choice."""
    shape: nx.MultiGraph[str] = nx.MultiGraph()
    for key, cable in cables.items():
        weight = 1e6 + (cable.latency_seconds or 0.0)
        shape.add_edge(cable.tail, cable.head, link=key, weight=weight)
    sources = list(dict.fromkeys(route.source for route in routes))
    sample = sources[:: 1 + len(sources) // _CHECKED_SOURCES]
    nearer = {source: nx.dijkstra_predecessor_and_distance(shape, source)[0] for source in sample}

    def is_only_path(route: Route) -> bool:
        vertex, crossed = route.target, set[object]()
        while vertex != route.source:
            choices = nearer[route.source][vertex]
            if len(choices) > 1 or shape.number_of_edges(choices[0], vertex) > 1:
                return False
            crossed |= {edge["link"] for edge in shape[choices[0]][vertex].values()}
            crossed.add(buses.get(vertex := choices[0]))
        return {link for link in crossed if isinstance(link, Link)} == set(route.links)

    checked = [route for route in routes if route.source in nearer]
    if detours := [route for route in checked if not is_only_path(route)]:
        site.note(
            f"Flows take the fewest hops, which may differ from the file's route for "
            f"{len(detours):,} of {len(checked):,} routes checked, such as "
            f"{detours[0].source} to {detours[0].target}."
        )


_QUANTITY = re.compile(r"\+?((?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([A-Za-z]*)")
_DECIMAL = {prefix: 1000**n for n, prefix in enumerate(["", *"kMGTPEZY"])}
_BINARY = {f"{prefix}i": 1024**n for n, prefix in enumerate("KMGTPEZY", start=1)}
_SPELLED = ("", "kilo", "mega", "giga", "tera", "peta", "exa", "zeta", "yotta")
_RATES = {"": Decimal(1)} | {
    prefix + unit: Decimal(size) / per_byte
    for prefix, size in (_DECIMAL | _BINARY).items()
    for unit, per_byte in (("Bps", 1), ("bps", 8))
}
_SPEEDS = (
    {"": 1}
    | {f"{prefix}f": size for prefix, size in _DECIMAL.items()}
    | {f"{prefix}flops": 1000**n for n, prefix in enumerate(_SPELLED)}
)
_TIMES = {"": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800} | {
    f"{prefix}s": Decimal(1000) ** -n for n, prefix in enumerate(["", *"munp"])
}


def _quantity(text: str, units: Mapping[str, Decimal | int], example: str, least: float) -> float:
    found = _QUANTITY.fullmatch(text.strip())
    if not found or found[2] not in units:
        raise ValueError(f"found '{text:.40}', expected something like {example}")
    if not least <= (value := float(Decimal(found[1]) * units[found[2]])) < 1e29:
        raise ValueError(f"'{text:.40}' is too {'small' if value < least else 'large'}")
    return value


def rate(text: str) -> float:
    return _quantity(text, _RATES, "125MBps or 1Gbps", least=1e-6)


def seconds(text: str) -> float:
    return _quantity(text, _TIMES, "50us", least=0.0)


def flops(text: str) -> list[float]:
    """A speed for each power state."""
    return [_quantity(part, _SPEEDS, "1Gf", least=0.0) for part in text.split(",")]


def counts(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(re.fullmatch(r"[0-9]{1,9}", part) and int(part) for part in parts):
        raise ValueError(f"found '{text:.40}', expected whole numbers above 0")
    return [int(part) for part in parts]


def radical(text: str) -> list[range]:
    spans = []
    for part in text.split(","):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part.strip())
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise ValueError(f"found '{part:.40}', expected rising ranges such as 0-15,20")
        spans.append(span)
    return spans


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
