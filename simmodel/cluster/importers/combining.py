"""Makes one site of several files: at most one with the network, and any with nodes' figures."""

from __future__ import annotations

import itertools
from pathlib import Path

from ...spec.errors import InputError
from .site import Host, Site


def combine(sites: dict[Path, Site]) -> Site:
    """The file with the network goes first and sets the nodes' order, wherever the user put it."""
    paths = sorted(sites, key=lambda path: not sites[path].has_network)
    for one, other in itertools.combinations(paths, 2):
        _refuse_conflicts(sites[one], sites[other], one, other)
    named = {path: set(sites[path].hosts) for path in paths if sites[path].hosts}
    whole = sites[paths[0]]
    for site in (sites[path] for path in paths[1:]):
        whole.subject = "input"
        whole.notes |= site.notes
        for name, host in site.hosts.items():
            if name in whole.hosts:
                figures = zip(whole.hosts[name], host, strict=True)
                whole.hosts[name] = Host._make(old or new for old, new in figures)
            elif whole.regular or name in whole.switches:
                problem = f"the network of {paths[0]} has no place for a node {name}"
                raise InputError(problem, where=site.places[name])
            else:
                whole.add_host(name, host, site.places[name])
    for path, names in named.items():
        missing = (name for name in whole.hosts if name not in names)
        whole.note_list(f"These nodes are kept, though {path.name} does not name them", missing)
    return whole


def _refuse_conflicts(first: Site, second: Site, one: Path, other: Path) -> None:
    if second.has_network:
        problem = f"this file and {one} both describe the network; give only one of them"
        raise InputError(problem, where=str(other))
    shared = [name for name in second.hosts if name in first.hosts]
    if first.has_network and first.hosts and second.hosts and not shared:
        (known, place), (name, where) = (next(iter(s.places.items())) for s in (first, second))
        problem = f"the files share no node: this one has {name}, and {place} has {known}"
        raise InputError(problem, where=where)
    for name in shared:
        figures = zip(Host._fields, first.hosts[name], second.hosts[name], strict=True)
        for figure, old, new in figures:
            if old and new and old != new:
                problem = f"{name} has {figure} {new!s:.40}, but {first.places[name]} says "
                raise InputError(f"{problem}{old!s:.40}", where=second.places[name])
