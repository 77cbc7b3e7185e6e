"""SimGrid's platform XML, versions 4 and 4.1."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...spec.hostlists import MAX_NAME_LENGTH
from ...spec.network import WithinNode
from ...spec.units import parse_count, write_rate, write_seconds
from .simgrid_wiring import (
    FATPIPE_NOTE,
    ClusterWiring,
    Link,
    Route,
    flops,
    radical,
    rate,
    seconds,
    wire_routes,
)
from .site import Backplane, Cable, Host, Site, parse_cores, plain_name, require_nodes
from .xml import Element, read_xml

_ZONES = ("zone", "AS")
_ROUTES = ("route", "zoneRoute", "ASroute")
_WITH_HOSTS = ("host", "cluster", "cabinet")
_READ = (*_ZONES, *_ROUTES, *_WITH_HOSTS, "router", "link", "link_ctn", "backbone", "host_link")
_REFUSED = {
    "include": "<include> is not followed; paste that file's elements here",
    "peer": "<peer> has coordinates in place of links, and cannot be imported",
}
_ROUTINGS = ("FULL", "FLOYD", "DIJKSTRA", "DIJKSTRACACHE", "CLUSTER", "NONE")


def read_simgrid(text: str, path: Path) -> Site:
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
        self.points: dict[str, str] = {}
        """The vertex of each host and router."""
        self.links: dict[str, Link] = {}

    def _all(self, *tags: str) -> list[Element]:
        return [element for element in self.elements if element.tag in tags]

    def read(self) -> Site:
        self._check_elements()
        clusters = self._add_hosts()
        alone = len(self._all(*_WITH_HOSTS, "router")) == 1
        for element, hosts in clusters:
            if switch := ClusterWiring(element, hosts, self.site).wire(alone=alone):
                usual = f"{element['prefix']}{element['id']}_router{element['suffix']}"
                self._add_point(element.get("router_id", usual), switch, element)
        self._keep_loopback([element for element, _ in clusters])
        for element in self._all("link", "backbone"):
            self._add_link(element)
        for zone in [self.root, *self._all(*_ZONES)]:
            self._wire_zone(zone)
        if routes := list(self._routes()):
            wire_routes(routes, self.site)
        return self.site

    def _check_elements(self) -> None:
        for element in self._all(*_REFUSED):
            raise element.error(_REFUSED[element.tag])
        dropped = [f"<{element.tag}>" for element in self.elements if element.tag not in _READ]
        dropped += [
            name
            for element in self._all(*_READ)
            for name in element.values
            if name.endswith("_file") or name == "coordinates"
        ]
        self.site.note_list("These parts of the platform are dropped", dropped)

    def _add_point(self, name: str, vertex: str, element: Element) -> None:
        element.define(name, vertex, self.points, "hosts or routers")

    def _point(self, element: Element, attribute: str) -> str:
        return element.look_up(element[attribute], self.points, "host or router")

    @staticmethod
    def _host_names(element: Element) -> list[str]:
        if element.tag == "host":
            return [element["id"]]
        prefix, suffix = element["prefix"], element["suffix"]
        if len(prefix + suffix) > MAX_NAME_LENGTH:
            raise element.error(f"a host's name may have {MAX_NAME_LENGTH} characters at most")
        return [f"{prefix}{n}{suffix}" for span in element.parsed("radical", radical) for n in span]

    def _flops(self, element: Element) -> float:
        speeds, state = element.parsed("speed", flops), element.parsed("pstate", parse_count, "0")
        if state >= len(speeds) or speeds[state] < 1e-9:
            raise element.error(f"speed: power state {state} needs a speed above 0")
        if len(speeds) > 1:
            self.site.note("Hosts stay in the power state that they start in.")
        return speeds[state]

    def _add_hosts(self) -> list[tuple[Element, list[str]]]:
        """Returns each cluster with its hosts."""
        elements = self._all(*_WITH_HOSTS)
        count = 0
        for element in elements:
            spans = [range(1)] if element.tag == "host" else element.parsed("radical", radical)
            require_nodes(count := count + sum(map(len, spans)), element.where)
        speeds = [self._flops(element) for element in elements]
        fastest, clusters = max(speeds, default=1.0), []
        for element, speed in zip(elements, speeds, strict=True):
            cores = element.parsed("core", parse_cores, "1")  # the default of SimGrid's DTD
            host = Host(cores, speed=float(f"{speed / fastest:.6g}"))
            names = []
            for written in self._host_names(element):
                names.append(name := plain_name(written))
                self.site.add_host(name, host, element.where)
                self._add_point(written, name, element)
            if element.tag == "cluster":
                clusters.append((element, names))
        self.site.note(
            f"The fastest host, at {fastest / 1e9:.4g} Gflop/s a core, is taken as the reference "
            "core (speed 1)."
        )
        return clusters

    def _keep_loopback(self, clusters: list[Element]) -> None:
        looped = [cluster for cluster in clusters if cluster.get("loopback_bw")]
        loopbacks = {
            (cluster.parsed("loopback_bw", rate), cluster.parsed("loopback_lat", seconds, "0"))
            for cluster in looped
        }
        if len(loopbacks) == 1 and len(looped) == len(self._all(*_WITH_HOSTS)):
            bandwidth, latency = loopbacks.pop()
            keys = {"bandwidth": write_rate(bandwidth), "latency": write_seconds(latency)}
            self.site.within_node = WithinNode.model_validate(keys)
        elif loopbacks:
            self.site.note("Loopback links are dropped, since they are not alike on all hosts.")

    def _add_link(self, element: Element) -> None:
        policy = element.one_of("sharing_policy", "SHARED", "SPLITDUPLEX", "FULLDUPLEX", "FATPIPE")
        bandwidth = element.parsed("bandwidth", rate)
        latency = element.parsed("latency", seconds, "0")
        link = Link(element["id"], bandwidth, latency, half_duplex=policy == "SHARED")
        element.define(link.name, link, self.links, "links")
        if policy == "FATPIPE":
            self.site.note(FATPIPE_NOTE)

    def _link(self, element: Element, attribute: str) -> Link:
        """The two ways of a split link go by its name with _UP and _DOWN."""
        if (name := element[attribute]) not in self.links:
            name = name.removesuffix("_UP").removesuffix("_DOWN")
        return element.look_up(name, self.links, "link")

    def _wire_zone(self, zone: Element) -> None:
        """In a zone with Cluster routing, the hosts and routers meet at one switch."""
        if zone.one_of("routing", *_ROUTINGS) != "CLUSTER":
            for element in zone.children("cabinet", "host_link", "backbone"):
                raise element.error(f'<{element.tag}> needs a zone with routing="Cluster"')
            for router in zone.children("router"):
                self._add_point(router["id"], self.site.add_switch(router["id"]), router)
            return
        backbone = None
        for element in zone.children("backbone"):
            link = self._link(element, "id")
            backbone = Backplane(link.bandwidth, link.latency_seconds)
        switch = self.site.add_switch(zone["id"], backbone)
        for router in zone.children("router"):
            self._add_point(router["id"], switch, router)
        for cabinet in zone.children("cabinet"):
            figures = cabinet.parsed("bw", rate), cabinet.parsed("lat", seconds)
            hosts = self._host_names(cabinet)
            self.site.cables += [Cable(self.points[host], switch, *figures) for host in hosts]
        for element in zone.children("host_link"):
            up, down = self._link(element, "up"), self._link(element, "down")
            figures = up.bandwidth, up.latency_seconds
            if figures != (down.bandwidth, down.latency_seconds):
                self.site.note("Where a host's up and down links differ, both are as the up link.")
            if (host := self._point(element, "id")) != switch:
                self.site.cables.append(
                    Cable(host, switch, *figures, up is down and up.half_duplex)
                )

    def _routes(self) -> Iterator[Route]:
        for element in self._all(*_ROUTES):
            ends = ("src", "dst") if element.tag == "route" else ("gw_src", "gw_dst")
            source, target = (self._point(element, end) for end in ends)
            links = tuple(self._link(step, "id") for step in element.children("link_ctn"))
            if source == target:
                self.site.note("Routes from a host to itself are dropped.")
                continue
            if element.one_of("symmetrical", "YES", "NO") == "NO":
                self.site.note("The links of a one-way route carry flows both ways.")
            yield Route(source, target, links)
