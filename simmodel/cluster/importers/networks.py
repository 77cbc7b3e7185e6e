"""The shortest way to write a site's cables: a star, a tree, a ring, or a graph of host lists."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...spec.network import Network
from ...spec.units import write_rate, write_seconds
from .names import fold_hosts
from .site import UNLIMITED, Cable, Site

_Keys = dict[str, object]


def network_of(site: Site, *, keep_switch_names: bool) -> Network:
    if not site.cables:
        return Network()
    order = {name: index for index, name in enumerate([*site.hosts, *site.switches])}
    cables = [
        c if order[c.tail] < order[c.head] else c._replace(tail=c.head, head=c.tail)
        for c in site.cables
    ]
    cables.sort(key=lambda cable: (order[cable.tail], order[cable.head]))
    regular = None if keep_switch_names else _ring(site, cables) or _star_or_tree(site, cables)
    return Network.model_validate(regular or _graph(site, cables))


def _rate(cable: Cable) -> str:
    return write_rate(cable.bandwidth or UNLIMITED)


def _latency(cable: Cable) -> str:
    return write_seconds(cable.latency_seconds or 0.0)


def link_keys(cable: Cable) -> _Keys:
    """The keys of a network whose cables are like this one."""
    return {"bandwidth": _rate(cable), "link_latency": _latency(cable)}


def _ring(site: Site, cables: list[Cable]) -> _Keys | None:
    if not 2 < len(names := list(site.hosts)) == len(cables):
        return None
    ends = [(names[0], names[-1]), *itertools.pairwise(names)]
    if Counter(cables) != Counter(Cable(*e, *cables[0][2:4]) for e in ends):
        return None
    return link_keys(cables[0]) | {"kind": "ring"}


def _star_or_tree(site: Site, cables: list[Cable]) -> _Keys | None:
    """`cables` are sorted, so those of the nodes come first, in the nodes' order."""
    access, uplinks = cables[: len(site.hosts)], cables[len(site.hosts) :]
    if (
        any(site.switches.values())
        or [cable.tail for cable in access] != list(site.hosts)
        or any(cable.head in site.hosts or cable.half_duplex for cable in cables)
        or len({cable.latency_seconds for cable in cables}) > 1
        or any(len({cable.bandwidth for cable in level}) > 1 for level in (access, uplinks))
    ):
        return None
    keys, sizes = link_keys(access[0]), Counter(cable.head for cable in access)
    if len(sizes) == 1 and not uplinks:
        return keys | {"kind": "star"}
    leaves, size = list(sizes), sizes[access[0].head]
    roots = {end for cable in uplinks for end in cable[:2]} - sizes.keys()
    if (
        len(roots) != 1
        or len(uplinks) != len(leaves)
        or {frozenset(c[:2]) for c in uplinks} != {frozenset([leaf, *roots]) for leaf in leaves}
        or len(access) > size * len(leaves)
        or any(cable.head != leaves[node // size] for node, cable in enumerate(access))
    ):
        return None
    uplink = None if uplinks[0].bandwidth == access[0].bandwidth else _rate(uplinks[0])
    return keys | {"kind": "tree", "nodes_per_switch": size, "uplink": uplink}


def _graph(site: Site, cables: list[Cable]) -> _Keys:
    real = [cable for cable in cables if cable.bandwidth != UNLIMITED] or cables
    usual = Cable("", "", *Counter(cable[2:4] for cable in real).most_common(1)[0][0])
    links = [
        {
            "between": [cable.tail, cable.head],
            "bandwidth": None if cable.bandwidth == usual.bandwidth else _rate(cable),
            "latency": None if cable.latency_seconds == usual.latency_seconds else _latency(cable),
            "duplex": "half" if cable.half_duplex else "full",
        }
        for at_node in (True, False)
        for cable in _bundles([c for c in cables if (c.tail in site.hosts) == at_node])
    ]
    cabled = {end for cable in cables for end in cable[:2]}
    switches = [
        {"name": name, "bandwidth": write_rate(limit[0]), "latency": write_seconds(limit[1])}
        for name, limit in site.switches.items()
        if limit and name in cabled
    ]
    return link_keys(usual) | {"kind": "graph", "links": links, "switches": switches}


def _bundles(cables: list[Cable]) -> Iterator[Cable]:
    """Cables between host lists. The nth of several parallel cables goes with the other nths."""
    seen: Counter[Cable] = Counter()
    tails: dict[tuple[Cable, int], list[str]] = defaultdict(list)
    for cable in cables:
        seen[cable] += 1
        tails[cable._replace(tail=""), seen[cable]].append(cable.tail)
    heads: dict[tuple[Cable, int], list[str]] = defaultdict(list)
    for (cable, nth), names in tails.items():
        heads[cable._replace(tail=fold_hosts(names), head=""), nth].append(cable.head)
    for (cable, _), names in heads.items():
        yield cable._replace(head=fold_hosts(names))
