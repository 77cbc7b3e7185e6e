"""Read GraphML with NetworkX. Vertices become nodes or switches, and edges become cables."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import networkx as nx
from lxml import etree

from ...spec.units import parse_rate, parse_seconds
from .records import Element, Record, read_xml
from .site import (
    UNLIMITED,
    Backplane,
    Cable,
    Host,
    Site,
    parse_cores,
    parse_memory,
    safe_name,
    unused_name,
)

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_KIND_KEYS = ("kind", "type", "role")
_NAME_KEYS = ("name", "label")
_HOST_KINDS = ("host", "node", "server", "compute")
_SWITCH_KINDS = ("switch", "router", "leaf", "spine", "core", "aggregation", "edge", "tor")
_HOST_KEYS = ("cores", "memory", "speed")
_LINK_KEYS = ("bandwidth", "latency")


def read_graphml(text: str, path: Path) -> Site:
    """Read a GraphML file with one graph."""
    root = read_xml(text, path, "graphml")
    if len(graphs := root.descendants("graph", "hyperedge")) != 1 or not root.children("graph"):
        problem = "expected one <graph>, with no nested graph and no hyperedge"
        raise (graphs[1] if graphs[1:] else root).error(problem)
    nodes, edges = graphs[0].children("node"), graphs[0].children("edge")
    graph = load_graph(root)
    vertices: dict[str, Record] = {}
    defaults = _defaults(root, "node")
    for node in nodes:
        vertex = _record(defaults | graph.nodes[node["id"]], node)
        node.define(node["id"], vertex, vertices, "vertices")
    site = Site()
    names = _add_vertices(vertices, site)
    defaults = _defaults(root, "edge")
    data = {number: defaults | values for *_, number, values in graph.edges(keys=True, data=True)}
    links = [(edge, _record(data[number], edge)) for number, edge in enumerate(edges)]
    _add_edges(links, graphs[0].get("edgedefault") == "directed", names, site)
    return site


def load_graph(root: Element) -> Any:
    """Return a NetworkX multigraph with text attributes, whose edge keys are their positions.

    The document is normalized first, or NetworkX would merge edges that share an id, and reject
    mixed directions or another namespace.
    """
    for key in root.children("key"):
        key.node.attrib.update({"attr.type": "string", "attr.name": _attribute(key)})
    for number, edge in enumerate(root.node.iterfind("{*}graph/{*}edge")):
        edge.set("id", str(number))
    etree.strip_attributes(root.node, "directed", "yfiles.foldertype")
    for node in root.node.xpath("descendant::*[not(self::g:*)]", namespaces={"g": _NAMESPACE}):
        if (tag := etree.QName(node).localname) in ("key", "graph", "node", "edge", "data"):
            node.tag = f"{{{_NAMESPACE}}}{tag}"
    try:
        with warnings.catch_warnings(action="ignore"):
            return nx.parse_graphml(
                etree.tostring(root.node, encoding="unicode"), force_multigraph=True
            )
    except (nx.NetworkXError, SyntaxError) as error:  # its XML parser is stricter about names
        keys = {key["id"] for key in root.children("key")}
        unknown = (data for data in root.descendants("data") if data["key"] not in keys)
        raise next(unknown, root).error(f"not valid GraphML: {error!s:.200}") from None


def _attribute(key: Element) -> str:
    return key.get("attr.name", key["id"]).lower()


def _defaults(root: Element, tag: str) -> dict[str, str]:
    """Return the attributes' defaults. NetworkX omits those of keys that are `for="all"`."""
    keys = [key for key in root.children("key") if key.get("for", "all") in (tag, "all")]
    return {_attribute(key): each.node.text for key in keys for each in key.children("default")}


def _record(values: dict[str, str | None], element: Element) -> Record:
    return Record({key: (text or "").strip() for key, text in values.items()}, element.where)


def _note_unread(site: Site, what: str, records: Iterable[Record], *known: str) -> None:
    unread = (key for record in records for key in record.values if key not in known)
    site.note_list(f"These attributes of {what} are dropped", unread)


def _is_host(vertex: Record) -> bool | None:
    if not (key := next(filter(vertex.get, _KIND_KEYS), None)):
        return None
    if (kind := vertex[key].lower()) not in _HOST_KINDS + _SWITCH_KINDS:
        raise vertex.error(f"{key}: found '{vertex[key]}', expected host or switch")
    return kind in _HOST_KINDS


def _names(vertices: dict[str, Record], site: Site) -> dict[str, str]:
    """Name the vertices. Editors number the ids, and keep the typed name in an attribute."""
    written = {name: name for name in vertices}
    for key in _NAME_KEYS:
        if len({vertex.get(key) for vertex in vertices.values()} - {""}) == len(vertices):
            written = {name: vertex[key] for name, vertex in vertices.items()}
            break
    vertex_of: dict[str, str] = {}
    for vertex, name in written.items():
        vertex_of[unused_name(safe_name(name), vertex_of)] = vertex
    changed = (name for name, vertex in vertex_of.items() if name != written[vertex])
    site.note_list("Spaces, commas and brackets in names are replaced", changed)
    return {vertex: name for name, vertex in vertex_of.items()}


def _parse_speed(text: str) -> float:
    if not 1e-30 < (speed := float(text)) < 1e30:
        raise ValueError(f"found '{text}', expected a number above 0, such as 1.5")
    return speed


def _add_vertices(vertices: dict[str, Record], site: Site) -> dict[str, str]:
    names = _names(vertices, site)
    kinds = {name: _is_host(vertex) for name, vertex in vertices.items()}
    are_hosts = True not in kinds.values()
    if unmarked := sum(kind is None for kind in kinds.values()):
        taken = "nodes" if are_hosts else "switches"
        site.note(f"Vertices with no `kind` ({unmarked:,}) are taken as {taken}.")
    hosts = {n: vertices[n] for n, kind in kinds.items() if (are_hosts if kind is None else kind)}
    switches = {name: vertex for name, vertex in vertices.items() if name not in hosts}
    for name, vertex in hosts.items():
        resources = (
            vertex.parse_optional("cores", parse_cores),
            vertex.parse_optional("memory", parse_memory),
        )
        site.add_host(
            names[name],
            Host(*resources, vertex.parse_optional("speed", _parse_speed)),
            vertex.where,
        )
    for name, vertex in switches.items():
        bandwidth = vertex.parse_optional("bandwidth", parse_rate) or UNLIMITED
        limit = Backplane(bandwidth, vertex.parse_value("latency", parse_seconds, "0 s"))
        site.add_switch(names[name], limit if any(map(vertex.get, _LINK_KEYS)) else None)
    _note_unread(site, "nodes", hosts.values(), *_KIND_KEYS, *_NAME_KEYS, *_HOST_KEYS)
    _note_unread(site, "switches", switches.values(), *_KIND_KEYS, *_NAME_KEYS, *_LINK_KEYS)
    return names


def _add_edges(
    edges: list[tuple[Element, Record]], directed: bool, names: dict[str, str], site: Site
) -> None:
    unpaired: Counter[Cable] = Counter()
    for edge, data in edges:
        cable = Cable(
            edge.look_up(edge["source"], names, "vertex"),
            edge.look_up(edge["target"], names, "vertex"),
            data.parse_optional("bandwidth", parse_rate),
            data.parse_optional("latency", parse_seconds),
            data.choice("duplex", "FULL", "HALF") == "HALF",
        )
        if cable.tail == cable.head:
            site.note("Edges from a vertex to itself are dropped.")
            continue
        if edge.get("directed", str(directed)).lower() in ("true", "1"):
            site.note("A directed edge, or a matching pair of opposite edges, is one two-way link.")
            if unpaired[back := cable._replace(tail=cable.head, head=cable.tail)]:
                unpaired[back] -= 1
                continue
            unpaired[cable] += 1
        site.cables.append(cable)
    _note_unread(site, "edges", (data for _, data in edges), *_LINK_KEYS, "duplex")
