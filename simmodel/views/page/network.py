"""Panels on a result's messages: the network with its hot links, and the traffic matrix.

From a result's links to a graph that is small enough to read, with a place for each vertex.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import networkx as nx

from ...spec.results import LinkResult, Result, Traffic
from ...spec.units import show_bytes
from . import charts as draw
from .charts import axis, bytes_cell, hovering, share_cell
from .html import Chart, Panel, Plotly, Table

_MOST_HOSTS, _MOST_CABLES = 64, 2500
_MOST_SOLVED, _MOST_SPRUNG = 480, 150
"""Vertices that a graph with no levels may have, and that the better of its layouts takes."""

_Places = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Drawing:
    places: _Places
    hosts: set[str]
    cables: dict[tuple[str, str], LinkResult]
    """The busiest link of those that each stands for. The busiest cable comes first."""
    folded: bool
    """Whether a host may stand for several."""
    left_out: int


def _naturally(name: str) -> list[tuple[int, str]]:
    """So that node2 comes before node10."""
    return [(len(part) * part.isdigit(), part) for part in re.split(r"(\d+)", name)]


def _graph(cables: Iterable[tuple[str, str]]) -> nx.Graph[str]:
    return nx.Graph(list(cables))


def _groups(graph: nx.Graph[str], hosts: set[str]) -> dict[str, str]:
    """Of many hosts, neighbours on one switch take one name."""
    below = defaultdict[str, list[str]](list)
    for host in sorted(hosts, key=_naturally) if len(hosts) > _MOST_HOSTS else ():
        if len(graph[host]) == 1:
            below[next(iter(graph[host]))].append(host)
    size, names = -(-len(hosts) // _MOST_HOSTS), dict[str, str]()
    for members in below.values():
        for first in range(0, len(members), size):
            if len(group := members[first : first + size]) > 1:
                names |= dict.fromkeys(group, f"{group[0]} … {group[-1]}")
    return names


def drawing_of(links: Sequence[LinkResult], placement: Iterable[str], kind: str) -> Drawing:
    """`links` join different vertices, and the busiest comes first."""
    whole = _graph((link.source, link.destination) for link in links)
    hosts = set(placement) & set(whole)
    names = _groups(whole, hosts)
    hosts = {names.get(host, host) for host in hosts}
    cables: dict[tuple[str, str], LinkResult] = {}
    for link in links:
        one, other = sorted(names.get(end, end) for end in (link.source, link.destination))
        cables.setdefault((one, other), link)
    graph, count = _graph(cables), len(cables)
    levels = [] if kind in ("ring", "torus") else list(nx.bfs_layers(graph, sorted(hosts)))
    level_of = {vertex: level for level, vertices in enumerate(levels) for vertex in vertices}
    in_levels = len(level_of) == len(graph) and all(level_of[a] != level_of[b] for a, b in cables)
    if in_levels:
        places = _in_levels(graph, levels)
    elif kind == "ring":
        places = _in_a_circle(graph)
    else:
        cables = _busiest(cables)
        places = _freely(_graph(cables))
    cables = dict(list(cables.items())[:_MOST_CABLES])
    places = {end: places[end] for cable in cables for end in cable}
    return Drawing(places, hosts, cables, bool(names), count - len(cables))


def _in_levels(graph: nx.Graph[str], levels: list[list[str]]) -> _Places:
    """Hosts at the bottom, those of one switch together, and each switch over what it joins."""
    places: _Places = {}

    def order(vertex: str) -> tuple[float, object, object]:
        below = [places[other][0] for other in graph[vertex] if other in places]
        above = [] if below else min(map(_naturally, graph[vertex]))
        return round(sum(below) / max(len(below), 1), 9), above, _naturally(vertex)

    for level, vertices in enumerate(levels):
        for place, vertex in enumerate(sorted(vertices, key=order)):
            places[vertex] = (place + 0.5) / len(vertices), level
    return places


def _in_a_circle(graph: nx.Graph[str]) -> _Places:
    turn = 2 * math.pi / len(graph)
    ordered = enumerate(sorted(graph, key=_naturally))
    return {vertex: (math.sin(place * turn), math.cos(place * turn)) for place, vertex in ordered}


def _busiest(cables: dict[tuple[str, str], LinkResult]) -> dict[tuple[str, str], LinkResult]:
    kept, vertices = {}, set[str]()
    for cable, link in cables.items():
        if len(vertices) + len(set(cable) - vertices) <= _MOST_SOLVED:
            vertices.update(cable)
            kept[cable] = link
    return kept


def _freely(graph: nx.Graph[str]) -> _Places:
    if len(graph) <= _MOST_SPRUNG and nx.is_connected(graph):
        places = nx.kamada_kawai_layout(graph)
    else:
        start = nx.spectral_layout(graph) if nx.is_connected(graph) else None
        places = nx.spring_layout(graph, pos=start, seed=0)
    return {vertex: (float(x), float(y)) for vertex, (x, y) in places.items()}


_HEATS = (
    (0.0, "under 10% busy", "#c9d1db", 1.0),
    (0.1, "10 to 25%", "#8fb3d9", 1.5),
    (0.25, "25 to 50%", draw.AMBER, 2.0),
    (0.5, "50 to 75%", draw.ORANGE, 3.0),
    (0.75, "over 75%", "#c22f43", 4.0),
)
_HOTTEST, _MOST_NAMED, _MANY_CABLES = 10, 16, 200
_SIZES = {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1.0}


def _ends(link: LinkResult) -> str:
    return f"{link.source} → {link.destination}"


def network_panel(result: Result) -> Iterator[Panel]:
    if not (links := [link for link in result.links if link.source != link.destination]):
        return
    kind = result.scenario["cluster"]["network"]["kind"]
    drawing = drawing_of(links, result.placement, kind)
    flat = {"visible": False, "scaleanchor": "x" if kind == "ring" else False}
    layout = {"xaxis": {"visible": False}, "yaxis": flat, "showlegend": True}
    chart = Chart([*_cables(drawing), *_vertices(drawing)], layout, 360)
    hottest = [
        (_ends(link), bytes_cell(link.bytes), share_cell(link.utilization))
        for link in result.links[:_HOTTEST]
    ]
    caption = f"The cables of this {kind} that carry anything, by how busy their busier way is."
    caption += " Neighbouring nodes are drawn as one, with their busiest cable." * drawing.folded
    caption += f" The {drawing.left_out:,} least busy are left out." * bool(drawing.left_out)
    table = Table(("busiest links", "carried", "busy"), hottest)
    yield Panel("network", "The network", caption, [chart, table])


def _strokes(
    drawing: Drawing, cables: list[tuple[str, str]], name: str, colour: str, width: float
) -> Plotly:
    ends = [(drawing.places[one], drawing.places[other]) for one, other in cables]
    x, y = ([at for a, b in ends for at in (round(a[n], 4), round(b[n], 4), None)] for n in (0, 1))
    style = {"color": colour, "width": width}
    return draw.line(name, x, y, colour, mode="lines", line=style, hoverinfo="skip")


def _cables(drawing: Drawing) -> Iterator[Plotly]:
    """The hotter are drawn later, and so on top."""
    places, thinner = drawing.places, 2 if len(drawing.cables) > _MANY_CABLES else 1
    busiest = max(link.utilization for link in drawing.cables.values())
    limits = [least for least, *_ in _HEATS[1:]] + [float("inf")]
    for (least, name, colour, width), most in zip(_HEATS, limits, strict=True):
        chosen = [cable for cable, n in drawing.cables.items() if least <= n.utilization < most]
        if chosen:
            yield _strokes(drawing, chosen, name, colour, width / thinner)
    hot = [cable for cable, n in drawing.cables.items() if n.utilization > 0.9 * busiest]
    if busiest < _HEATS[2][0] and 2 * len(hot) < len(drawing.cables):  # no colour sets them apart
        yield _strokes(drawing, hot, f"the busiest, at {busiest:.0%}", "#5b6675", 2.5 / thinner)
    across, up = (
        [round((places[a][n] + places[b][n]) / 2, 4) for a, b in drawing.cables] for n in (0, 1)
    )
    texts = (
        f"{_ends(link)}\n{show_bytes(link.bytes)}, {link.utilization:.0%} busy"
        for link in drawing.cables.values()
    )
    unseen = {"mode": "markers", "marker": {"opacity": 0}, "showlegend": False}
    yield draw.line("cables", across, up, draw.GREY, **unseen, **hovering(texts))


def _vertices(drawing: Drawing) -> Iterator[Plotly]:
    for name, are_hosts, symbol in (("nodes", True, "circle"), ("switches", False, "square")):
        vertices = [v for v in drawing.places if (v in drawing.hosts) == are_hosts]
        if not vertices:
            continue
        x, y = ([round(drawing.places[vertex][n], 4) for vertex in vertices] for n in (0, 1))
        size = 12 if len(vertices) <= _MOST_NAMED else 8 if len(vertices) <= 70 else 4
        colour = draw.BLUE if are_hosts else draw.INK
        marker = {"symbol": symbol, "size": size, "color": colour}
        trace = draw.line(name, x, y, colour, mode="markers", marker=marker, **hovering(vertices))
        if len(vertices) <= _MOST_NAMED:
            trace |= {
                "mode": "markers+text",
                "text": [draw.shortened(vertex, 14) for vertex in vertices],
                "textposition": "bottom center" if are_hosts else "middle right",
                "textfont": {"size": 10},
                "cliponaxis": False,
            }
        yield trace


def traffic_panel(traffic: Traffic) -> Iterator[Panel]:
    if not (most := max(map(max, traffic.bytes))):
        return
    unit, size = next((name, size) for name, size in _SIZES.items() if most >= size)
    together, ticks = traffic.workers_per_row, draw.whole_ticks(len(traffic.bytes))
    cells = {
        "type": "heatmap",
        "z": [[sent / size or None for sent in row] for row in traffic.bytes],
        "dx": together,
        "dy": together,
        "x0": 0,
        "y0": 0,
        "zmin": 0,
        "zmax": most / size,
        "colorscale": [[0, "#dbe7f5"], [0.5, draw.BLUE], [1, "#14345c"]],
        "colorbar": {"title": {"text": unit, "side": "right"}, "thickness": 12, "outlinewidth": 0},
        "hoverongaps": False,
        "hovertemplate": f"%{{y}} to %{{x}}: %{{z:.3r}} {unit}",
    }
    square = {"showgrid": False, "constrain": "domain", "showline": True, "mirror": True, **ticks}
    layout = {
        "xaxis": axis("to worker", **square),
        "yaxis": axis("from worker", autorange="reversed", scaleanchor="x", **square),
        "margin": {"t": 8},
    }
    caption = "Bytes in training. A blank is none."
    caption += f" Each row and column is the sum of {together} workers." * (together > 1)
    yield Panel("traffic", "Who sends to whom", caption, [Chart([cells], layout)], narrow=True)
