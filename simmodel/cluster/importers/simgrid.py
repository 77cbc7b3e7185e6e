"""Read SimGrid's platform XML, versions 4 and 4.1.

SimGrid has its own units: a bare number is allowed, and `m` means minutes.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path

from ...spec.cluster import MAX_NAME_LENGTH
from ...spec.network import Network, WithinNode
from ...spec.units import parse_count, write_rate, write_seconds
from ..topologies import MAX_LISTED_CABLES
from .assembly import link_keys
from .records import Element, read_xml
from .simgrid_routes import Link, Route, wire_routes
from .site import UNLIMITED, Backplane, Cable, Host, Site, check_node_count, parse_cores, safe_name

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

_MAX_DIMENSIONS = 8
_FATPIPE_NOTE = "Flows share a FATPIPE link, whereas SimGrid gives each the full bandwidth."

_ZONES = ("zone", "AS")
_ROUTES = ("route", "zoneRoute", "ASroute")
_HOST_TAGS = ("host", "cluster", "cabinet")
_KNOWN_TAGS = (
    *_ZONES,
    *_ROUTES,
    *_HOST_TAGS,
    "router",
    "link",
    "link_ctn",
    "backbone",
    "host_link",
)
_UNSUPPORTED = {
    "include": "<include> is not followed; paste that file's elements here",
    "peer": "<peer> has coordinates in place of links, and cannot be imported",
}
_ROUTINGS = ("FULL", "FLOYD", "DIJKSTRA", "DIJKSTRACACHE", "CLUSTER", "NONE")


def read_simgrid(text: str, path: Path) -> Site:
    """Read the hosts, clusters, links and routes of a platform file."""
    root = read_xml(text, path, "platform")
    if not root["version"].startswith("4"):
        problem = f"found version {root['version']}, expected 4 or 4.1; run simgrid_update_xml"
        raise root.error(problem)
    return _Platform(root).read()


class _Platform:
    def __init__(self, root: Element) -> None:
        self.root = root
        self.elements = root.descendants("*")
        self.site = Site()
        self.endpoints: dict[str, str] = {}
        """The vertex of each host and router."""
        self.links: dict[str, Link] = {}

    def _all(self, *tags: str) -> list[Element]:
        return [element for element in self.elements if element.tag in tags]

    def read(self) -> Site:
        self._check_elements()
        clusters = self._add_hosts()
        alone = len(self._all(*_HOST_TAGS, "router")) == 1
        for element, hosts in clusters:
            if switch := _ClusterWiring(element, hosts, self.site).wire(alone=alone):
                usual = f"{element['prefix']}{element['id']}_router{element['suffix']}"
                self._add_endpoint(element.get("router_id", usual), switch, element)
        self._keep_loopback([element for element, _ in clusters])
        for element in self._all("link", "backbone"):
            self._add_link(element)
        for zone in [self.root, *self._all(*_ZONES)]:
            self._wire_zone(zone)
        if routes := list(self._routes()):
            wire_routes(routes, self.site)
        return self.site

    def _check_elements(self) -> None:
        for element in self._all(*_UNSUPPORTED):
            raise element.error(_UNSUPPORTED[element.tag])
        dropped = [
            f"<{element.tag}>" for element in self.elements if element.tag not in _KNOWN_TAGS
        ]
        dropped += [
            name
            for element in self._all(*_KNOWN_TAGS)
            for name in element.values
            if name.endswith("_file") or name == "coordinates"
        ]
        self.site.note_list("These parts of the platform are dropped", dropped)

    def _add_endpoint(self, name: str, vertex: str, element: Element) -> None:
        element.define(name, vertex, self.endpoints, "hosts or routers")

    def _endpoint(self, element: Element, attribute: str) -> str:
        return element.look_up(element[attribute], self.endpoints, "host or router")

    @staticmethod
    def _host_names(element: Element) -> list[str]:
        if element.tag == "host":
            return [element["id"]]
        prefix, suffix = element["prefix"], element["suffix"]
        if len(prefix + suffix) > MAX_NAME_LENGTH:
            raise element.error(f"a host's name may have {MAX_NAME_LENGTH} characters at most")
        return [
            f"{prefix}{n}{suffix}"
            for span in element.parse_value("radical", _parse_radical)
            for n in span
        ]

    def _flops(self, element: Element) -> float:
        speeds, state = (
            element.parse_value("speed", parse_flops),
            element.parse_value("pstate", parse_count, "0"),
        )
        if state >= len(speeds) or speeds[state] < 1e-9:
            raise element.error(f"speed: power state {state} needs a speed above 0")
        if len(speeds) > 1:
            self.site.note("Hosts stay in the power state that they start in.")
        return speeds[state]

    def _add_hosts(self) -> list[tuple[Element, list[str]]]:
        """Add all hosts, and return each <cluster> element with the names of its hosts."""
        elements = self._all(*_HOST_TAGS)
        count = 0
        for element in elements:
            spans = (
                [range(1)]
                if element.tag == "host"
                else element.parse_value("radical", _parse_radical)
            )
            check_node_count(count := count + sum(map(len, spans)), element.where)
        speeds = [self._flops(element) for element in elements]
        fastest, clusters = max(speeds, default=1.0), []
        for element, speed in zip(elements, speeds, strict=True):
            cores = element.parse_value("core", parse_cores, "1")  # the default of SimGrid's DTD
            host = Host(cores, speed=float(f"{speed / fastest:.6g}"))
            names = []
            for written in self._host_names(element):
                names.append(name := safe_name(written))
                self.site.add_host(name, host, element.where)
                self._add_endpoint(written, name, element)
            if element.tag == "cluster":
                clusters.append((element, names))
        self.site.note(
            f"The fastest host, at {fastest / 1e9:.4g} Gflop/s per core, is taken as the "
            "reference core (speed 1)."
        )
        return clusters

    def _keep_loopback(self, clusters: list[Element]) -> None:
        looped = [cluster for cluster in clusters if cluster.get("loopback_bw")]
        loopbacks = {
            (
                cluster.parse_value("loopback_bw", parse_rate),
                cluster.parse_value("loopback_lat", parse_seconds, "0"),
            )
            for cluster in looped
        }
        if len(loopbacks) == 1 and len(looped) == len(self._all(*_HOST_TAGS)):
            bandwidth, latency = loopbacks.pop()
            keys = {"bandwidth": write_rate(bandwidth), "latency": write_seconds(latency)}
            self.site.within_node = WithinNode.model_validate(keys)
        elif loopbacks:
            self.site.note("Loopback links are dropped, since they differ between hosts.")

    def _add_link(self, element: Element) -> None:
        policy = element.choice("sharing_policy", "SHARED", "SPLITDUPLEX", "FULLDUPLEX", "FATPIPE")
        bandwidth = element.parse_value("bandwidth", parse_rate)
        latency = element.parse_value("latency", parse_seconds, "0")
        link = Link(element["id"], bandwidth, latency, half_duplex=policy == "SHARED")
        element.define(link.name, link, self.links, "links")
        if policy == "FATPIPE":
            self.site.note(_FATPIPE_NOTE)

    def _link(self, element: Element, attribute: str) -> Link:
        """Look up a link. The directions of a split-duplex link have the suffix _UP or _DOWN."""
        if (name := element[attribute]) not in self.links:
            name = name.removesuffix("_UP").removesuffix("_DOWN")
        return element.look_up(name, self.links, "link")

    def _wire_zone(self, zone: Element) -> None:
        """Add a zone's routers. With Cluster routing, hosts and routers meet at one switch."""
        if zone.choice("routing", *_ROUTINGS) != "CLUSTER":
            for element in zone.children("cabinet", "host_link", "backbone"):
                raise element.error(f'<{element.tag}> needs a zone with routing="Cluster"')
            for router in zone.children("router"):
                self._add_endpoint(router["id"], self.site.add_switch(router["id"]), router)
            return
        backbone = None
        for element in zone.children("backbone"):
            link = self._link(element, "id")
            backbone = Backplane(link.bandwidth, link.latency_seconds)
        switch = self.site.add_switch(zone["id"], backbone)
        for router in zone.children("router"):
            self._add_endpoint(router["id"], switch, router)
        for cabinet in zone.children("cabinet"):
            properties = (
                cabinet.parse_value("bw", parse_rate),
                cabinet.parse_value("lat", parse_seconds),
            )
            hosts = self._host_names(cabinet)
            self.site.cables += [Cable(self.endpoints[host], switch, *properties) for host in hosts]
        for element in zone.children("host_link"):
            up, down = self._link(element, "up"), self._link(element, "down")
            properties = up.bandwidth, up.latency_seconds
            if properties != (down.bandwidth, down.latency_seconds):
                self.site.note("Where a host's up and down links differ, the up link is used.")
            if (host := self._endpoint(element, "id")) != switch:
                self.site.cables.append(
                    Cable(host, switch, *properties, up is down and up.half_duplex)
                )

    def _routes(self) -> Iterator[Route]:
        for element in self._all(*_ROUTES):
            ends = ("src", "dst") if element.tag == "route" else ("gw_src", "gw_dst")
            source, target = (self._endpoint(element, end) for end in ends)
            links = tuple(self._link(step, "id") for step in element.children("link_ctn"))
            if source == target:
                self.site.note("Routes from a host to itself are dropped.")
                continue
            if element.choice("symmetrical", "YES", "NO") == "NO":
                self.site.note("The links of a one-way route carry flows both ways.")
            yield Route(source, target, links)


class _ClusterWiring:
    """Adds the cables inside a <cluster>, which is flat, a torus, a fat-tree or a dragonfly."""

    def __init__(self, element: Element, hosts: list[str], site: Site) -> None:
        self.element, self.hosts, self.site = element, hosts, site
        self.bandwidth = element.parse_value("bw", parse_rate)
        self.latency_seconds = element.parse_value("lat", parse_seconds)
        policy = element.choice("sharing_policy", "SPLITDUPLEX", "FULLDUPLEX", "SHARED", "FATPIPE")
        self.half_duplex = policy == "SHARED"
        self.limiter = element.parse_optional(
            "limiter_link", lambda text: Backplane(parse_rate(text))
        )
        if policy == "FATPIPE":
            site.note(_FATPIPE_NOTE)

    def wire(self, *, alone: bool) -> str | None:
        """Add the cables, and return the switch if the cluster is flat.

        A cluster that is `alone` in its platform may become a regular topology instead.
        """
        topology = self.element.choice("topology", "FLAT", "TORUS", "FAT_TREE", "DRAGONFLY")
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
                "whereas SimGrid has a fixed rule."
            )
        return None

    def _cable(self, tail: str, head: str, width: int = 1) -> None:
        cable = Cable(tail, head, width * self.bandwidth, self.latency_seconds, self.half_duplex)
        self.site.cables.append(cable)

    def _switch(self, *place: int) -> str:
        name = "-".join([self.element["id"], *map(str, place)])
        return self.site.add_switch(name, self.limiter)

    def _ports(self) -> list[str]:
        """Return where the hosts' cables end. A limiter caps all traffic at or through a host."""
        if not self.limiter:
            return self.hosts
        ports = [self.site.add_switch(f"{host}-limiter", self.limiter) for host in self.hosts]
        self.site.cables += [
            Cable(host, port, UNLIMITED, 0.0) for host, port in zip(self.hosts, ports, strict=True)
        ]
        return ports

    def _parameters(self, example: str) -> list[list[int]]:
        parts = self.element.parse_value(
            "topo_parameters", lambda t: list(map(_parse_counts, t.split(";")))
        )
        if len(parts) != example.count(";") + 1:
            raise self._bad_parameters(example)
        return parts

    def _bad_parameters(self, example: str) -> Exception:
        found = self.element["topo_parameters"]
        return self.element.error(f"topo_parameters: found '{found:.40}', expected as in {example}")

    def _check_size(self, places: int, cables: int) -> None:
        if places != len(self.hosts):
            problem = (
                f"topo_parameters has {places:,} positions, "
                f"but radical has {len(self.hosts):,} hosts"
            )
            raise self.element.error(problem)
        if len(self.site.cables) + cables > MAX_LISTED_CABLES:
            raise self.element.error(f"this cluster needs more than {MAX_LISTED_CABLES:,} cables")

    def _regular(self, **keys: object) -> None:
        usual = Cable("", "", self.bandwidth, self.latency_seconds)
        self.site.regular = Network.model_validate(link_keys(usual) | keys)

    def _flat(self) -> str:
        bandwidth = self.element.parse_optional("bb_bw", parse_rate) or UNLIMITED
        backbone = Backplane(bandwidth, self.element.parse_value("bb_lat", parse_seconds, "0"))
        if self.element.choice("bb_sharing_policy", "SHARED", "FATPIPE") == "FATPIPE":
            if bandwidth >= self.bandwidth:  # no single flow can fill it
                backbone = backbone._replace(bandwidth=UNLIMITED)
            else:
                self.site.note(_FATPIPE_NOTE)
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
        """Add a fat-tree: `levels;children;parents;parallel cables`, from the hosts up."""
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
        """Add a dragonfly: `groups,width;chassis,width;routers,width;hosts per router`."""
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


def _parse_quantity(
    text: str, units: Mapping[str, Decimal | int], example: str, minimum: float
) -> float:
    found = _QUANTITY.fullmatch(text.strip())
    if not found or found[2] not in units:
        raise ValueError(f"found '{text:.40}', expected something like {example}")
    if not minimum <= (value := float(Decimal(found[1]) * units[found[2]])) < 1e29:
        raise ValueError(f"'{text:.40}' is too {'small' if value < minimum else 'large'}")
    return value


def parse_rate(text: str) -> float:
    return _parse_quantity(text, _RATES, "125MBps or 1Gbps", minimum=1e-6)


def parse_seconds(text: str) -> float:
    return _parse_quantity(text, _TIMES, "50us", minimum=0.0)


def parse_flops(text: str) -> list[float]:
    """Return a speed for each power state."""
    return [_parse_quantity(part, _SPEEDS, "1Gf", minimum=0.0) for part in text.split(",")]


def _parse_counts(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(re.fullmatch(r"[0-9]{1,9}", part) and int(part) for part in parts):
        raise ValueError(f"found '{text:.40}', expected whole numbers above 0")
    return [int(part) for part in parts]


def _parse_radical(text: str) -> list[range]:
    spans = []
    for part in text.split(","):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part.strip())
        if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise ValueError(f"found '{part:.40}', expected rising ranges such as 0-15,20")
        spans.append(span)
    return spans
