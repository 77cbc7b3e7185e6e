"""Compiled routing between nodes. Routes are computed on demand, not stored.

Cable c consists of the links 2c (forward) and 2c + 1 (backward).
"""

from __future__ import annotations

import numpy as np

from ..compiled.block import Block, array_field, int_field
from ..compiled.hashing import hashed
from ..compiled.jit import inlined, int64, kernel, subroutine
from ..spec.arrays import Floats, Ints

TIERS, TORUS, DRAGONFLY, GRAPH = range(4)
_UNREACHED = 2**62


class Router(Block):
    """The tables that `route` needs. Each kind of topology uses only some of them."""

    kind = int_field()
    seed = int_field()
    path = array_field(np.int32)
    """The links of the last route."""

    sizes = array_field(np.int64)
    """The shape of a regular topology.

    For tiers, it is the nodes below one vertex of each level. For a torus, it is the length of each
    dimension. For a dragonfly, it is the nodes per switch, switches per group, and groups.
    """
    widths = array_field(np.int64)
    """For tiers, the number of cables that leave a subtree of each level."""
    first_cable = array_field(np.int64)
    by_destination = int_field()

    # A graph is routed over its core, which leaves out the nodes that have a single cable.
    core_of = array_field(np.int32)
    access_up = array_field(np.int32)
    access_down = array_field(np.int32)
    transit = array_field(np.int32)
    first_edge = array_field(np.int64)
    edge_head = array_field(np.int32)
    edge_link = array_field(np.int32)
    edge_weight = array_field(np.int64)
    crossing_weight = array_field(np.int64)
    cached_target = array_field(np.int32)
    cached_distance = array_field(np.int64)
    queue = array_field(np.int32)


@inlined
def _subtree(router: Router, node: int, level: int) -> int:
    """Return a node's subtree. Unsigned 32-bit division is several times faster than `//`."""
    return int64(np.uint32(node) // np.uint32(router.sizes[level]))


@inlined
def _route_tiers(router: Router, source: int, target: int) -> int:
    top = 1
    while top < len(router.sizes) and _subtree(router, source, top) != _subtree(
        router, target, top
    ):
        top += 1
    choice = 0
    if router.widths[top - 1] > 1:
        choice = target if router.by_destination else hashed(router.seed, source, target) >> 22
    router.path[0], router.path[2 * top - 1] = 2 * source, 2 * target + 1
    for level in range(1, top):
        width = router.widths[level]
        first = router.first_cable[level] + int64(np.uint32(choice) % np.uint32(width))
        router.path[level] = 2 * (first + _subtree(router, source, level) * width)
        router.path[2 * top - 1 - level] = 2 * (first + _subtree(router, target, level) * width) + 1
    return 2 * top


@subroutine
def _route_torus(router: Router, source: int, target: int) -> int:
    """Route dimension by dimension, each the shorter way round, and forward on a tie."""
    hops, stride = 0, 1
    for dimension in range(len(router.sizes)):
        length, first = router.sizes[dimension], router.first_cable[dimension]
        here, there = source // stride % length, target // stride % length
        line = source - here * stride
        forward = 2 * ((there - here) % length) <= length and not (length == 2 and here == 1)
        while here != there:
            if forward:
                router.path[hops] = 2 * (first + line + here * stride)
                here = here + 1 if here + 1 < length else 0
            else:
                here = here - 1 if here else length - 1
                router.path[hops] = 2 * (first + line + here * stride) + 1
            hops += 1
        source = line + there * stride
        stride *= length
    return hops


@subroutine
def _clique_link(first_cable: int, one: int, other: int) -> int:
    low, high = min(one, other), max(one, other)
    return 2 * (first_cable + high * (high - 1) // 2 + low) + (one > other)


@subroutine
def _within_group(router: Router, hops: int, group: int, one: int, other: int) -> int:
    if one == other:
        return hops
    switches = router.sizes[1]
    first = router.first_cable[1] + group * (switches * (switches - 1) // 2)
    router.path[hops] = _clique_link(first, one, other)
    return hops + 1


@subroutine
def _route_dragonfly(router: Router, source: int, target: int) -> int:
    """Route minimally: at most one hop in each group, and one between the groups."""
    nodes, switches, groups = router.sizes[0], router.sizes[1], router.sizes[2]
    group, switch = divmod(source // nodes, switches)
    last_group, last_switch = divmod(target // nodes, switches)
    router.path[0] = 2 * source
    hops = int64(1)
    if group != last_group:
        gateway = (last_group - group - 1) % groups % switches
        hops = _within_group(router, hops, group, switch, gateway)
        router.path[hops] = _clique_link(router.first_cable[2], group, last_group)
        hops += 1
        switch = (group - last_group - 1) % groups % switches
    hops = _within_group(router, hops, last_group, switch, last_switch)
    router.path[hops] = 2 * target + 1
    return hops + 1


@subroutine
def _distances_to(router: Router, target: int) -> int:
    """Cache every vertex's distance to `target`, and return where they start in the cache.

    Breadth-first search is exact, because a hop outweighs all other weights.
    """
    vertices, slot = len(router.transit), target % len(router.cached_target)
    row, distance = slot * vertices, router.cached_distance
    if router.cached_target[slot] == target:
        return row
    router.cached_target[slot] = target
    for vertex in range(vertices):
        distance[row + vertex] = _UNREACHED
    distance[row + target], router.queue[0] = 0, target
    taken, queued = 0, 1
    while taken < queued:
        vertex = router.queue[taken]
        taken += 1
        onward = distance[row + vertex] + router.crossing_weight[vertex]
        for edge in range(router.first_edge[vertex], router.first_edge[vertex + 1]):
            head = router.edge_head[edge]
            if distance[row + head] == _UNREACHED:
                router.queue[queued] = head
                queued += 1
            distance[row + head] = min(distance[row + head], onward + router.edge_weight[edge])
    return row


@subroutine
def _next_edge(router: Router, row: int, vertex: int, flow: int) -> int:
    """Return the edge on a shortest path that has the highest hash for this flow."""
    best, best_score = -1, -1
    for edge in range(router.first_edge[vertex], router.first_edge[vertex + 1]):
        head = router.edge_head[edge]
        onward = router.cached_distance[row + head] + router.crossing_weight[head]
        if onward + router.edge_weight[edge] == router.cached_distance[row + vertex]:
            score = hashed(router.seed, flow, edge)
            if score > best_score:
                best, best_score = edge, score
    return best


@subroutine
def _route_graph(router: Router, source: int, target: int) -> int:
    vertex, last = int64(router.core_of[source]), int64(router.core_of[target])
    row = _distances_to(router, last)
    hops = 0
    if router.access_up[source] >= 0:
        router.path[0], hops = router.access_up[source], 1
    while True:
        if router.transit[vertex] >= 0:
            router.path[hops] = router.transit[vertex]
            hops += 1
        if vertex == last:
            break
        edge = _next_edge(router, row, vertex, source * len(router.core_of) + target)
        router.path[hops], vertex = router.edge_link[edge], int64(router.edge_head[edge])
        hops += 1
    if router.access_down[target] >= 0:
        router.path[hops] = router.access_down[target]
        hops += 1
    return hops


@kernel
def route(router: Router, source: int, target: int) -> int:
    """Write the links between two different, connected nodes to `path`; return their number."""
    if router.kind == TIERS:
        return _route_tiers(router, source, target)
    if router.kind == TORUS:
        return _route_torus(router, source, target)
    if router.kind == DRAGONFLY:
        return _route_dragonfly(router, source, target)
    return _route_graph(router, source, target)


@kernel
def measure_routes(
    router: Router, sources: Ints, targets: Ints, links: Floats, paths: Floats
) -> None:
    """Write each route's total latency and least bandwidth to the two rows of `paths`."""
    for pair in range(len(sources)):
        latency, bandwidth = 0.0, np.inf
        if sources[pair] != targets[pair]:
            for hop in range(route(router, sources[pair], targets[pair])):
                latency += links[0, router.path[hop]]
                bandwidth = min(bandwidth, links[1, router.path[hop]])
        paths[0, pair], paths[1, pair] = latency, bandwidth


@kernel
def list_routes(router: Router, sources: Ints, targets: Ints, steps: Ints) -> int:
    """Write each (pair, link) of the routes to `steps` while there is room; return their number."""
    count = 0
    for pair in range(len(sources)):
        if sources[pair] != targets[pair]:
            for hop in range(route(router, sources[pair], targets[pair])):
                if count < steps.shape[1]:
                    steps[0, count], steps[1, count] = pair, router.path[hop]
                count += 1
    return count
