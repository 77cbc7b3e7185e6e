"""Infer the cables behind SimGrid's routes, which list links but never say where a link ends.

A link whose neighbours along the routes fall on two sides is a cable, and cable ends that follow
each other meet at a switch. Any other link is a bus: a switch whose backplane all its routes cross.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx
from networkx.utils import UnionFind

from .site import UNLIMITED, Backplane, Cable, Site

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
    """Add the cables and switches that the routes imply to `site`."""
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
                site.note("Both directions share a duplex link that joins more than two places.")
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
    """Return, for each link that can be a cable, the end at which each neighbour lies."""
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
    """Return the sets of points that coincide, and the pairs to join by an unlimited cable."""
    junctions: UnionFind[_Point] = UnionFind()
    joints = []
    for pair in dict.fromkeys(_touching(routes, sides)):
        if any(isinstance(p, Link) for p in pair) or all(isinstance(p, str) for p in pair):
            joints.append(pair)
        else:
            junctions.union(*pair)
    return junctions, joints


def _short_circuits(junctions: UnionFind[_Point], sides: _Sides) -> set[Link]:
    """Return the links that, as cables, would merge two hosts or their own two ends."""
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
    """Attach each cable end that touches only one bus to it, with no switch between."""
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
    """Note routes that may differ from the file's, as ours minimize hops and then latency."""
    graph: nx.MultiGraph[str] = nx.MultiGraph()
    for key, cable in cables.items():
        weight = 1e6 + (cable.latency_seconds or 0.0)
        graph.add_edge(cable.tail, cable.head, link=key, weight=weight)
    sources = list(dict.fromkeys(route.source for route in routes))
    sample = sources[:: 1 + len(sources) // _CHECKED_SOURCES]
    predecessors = {
        source: nx.dijkstra_predecessor_and_distance(graph, source)[0] for source in sample
    }

    def is_only_path(route: Route) -> bool:
        vertex, crossed = route.target, set[object]()
        while vertex != route.source:
            choices = predecessors[route.source][vertex]
            if len(choices) > 1 or graph.number_of_edges(choices[0], vertex) > 1:
                return False
            crossed |= {edge["link"] for edge in graph[choices[0]][vertex].values()}
            crossed.add(buses.get(vertex := choices[0]))
        return {link for link in crossed if isinstance(link, Link)} == set(route.links)

    checked = [route for route in routes if route.source in predecessors]
    if detours := [route for route in checked if not is_only_path(route)]:
        site.note(
            f"Flows take the fewest hops, which may differ from the file's route for "
            f"{len(detours):,} of {len(checked):,} routes checked, such as "
            f"{detours[0].source} to {detours[0].target}."
        )
