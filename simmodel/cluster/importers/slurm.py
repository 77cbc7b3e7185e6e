"""Slurm's topology.conf, and the syntax that it shares with slurm.conf."""

from __future__ import annotations

import graphlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...spec.cluster import MAX_NODES
from ...spec.errors import InputError
from ...spec.hostlists import count_hosts
from .names import few
from .records import Record, parse_pairs, read_source
from .site import Cable, Host, Site
from .slurm_nodes import add_nodes, listed_names

_NAME_KEYS = ("switchname", "blockname", "ringname")
_KEYS = (*_NAME_KEYS, "switches", "nodes", "linkspeed", "blocksizes")
_NOTES = {
    "linkspeed": "LinkSpeed is dropped, since Slurm gives it no unit (--bandwidth, --uplink).",
    "blockname": "Each block is taken as one switch.",
    "blocksizes": "BlockSizes is dropped: it guides the scheduler, and describes no cable.",
    "ringname": "Each node of a ring is cabled to its two neighbours, and to no switch of its own.",
}


def read_slurm(text: str, path: Path) -> Site:
    """A file with a NodeName or a ClusterName is a slurm.conf. Any other is a topology.conf."""
    lines = list(_lines(text, path, {os.path.realpath(path)}, {}))
    site = Site()
    if any(line.values.keys() & {"nodename", "clustername"} for line in lines):
        _refuse_too_many(lines, "nodename")
        add_nodes(lines, site)
        lines = [line for line in lines if line.values.keys() & {*_NAME_KEYS, "blocksizes"}]
    add_topology(lines, site)
    return site


def _lines(text: str, path: Path, seen: set[str], settings: dict[str, str]) -> Iterator[Record]:
    """Without comments, joined where a line ends in a backslash, and with the included files."""
    joined, first = "", 1
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        joined += re.sub(r"(?<!\\)#.*", "", line).rstrip()
        if joined.endswith("\\"):
            joined = joined[:-1]
            continue
        where = f"{path}:{first}"
        if include := re.fullmatch(r"(?i)\s*include\s+(.+)", joined):
            other = path.parent / include[1].replace("%c", settings.get("clustername", "%c"))
            yield from _lines(_included(other, seen, where), other, seen, settings)
        elif joined:
            yield (record := parse_pairs(joined, where, "pairs such as Nodes=n[0-15]"))
            settings |= record.values
        joined, first = "", number + 1


def _included(path: Path, seen: set[str], where: str) -> str:
    try:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is already part of this configuration")
        seen.add(real)
        return read_source(path)
    except InputError as error:
        raise InputError(f"Include: {error}", where=where) from None


def _refuse_too_many(lines: list[Record], key: str) -> None:
    listed = 0
    for line in lines:
        if (listed := listed + count_hosts(line.get(key), where=line.where)) > MAX_NODES:
            raise line.error(f"a file may list {MAX_NODES:,} names under {key} at most")


def add_topology(lines: list[Record], site: Site) -> None:
    """Add the switches, blocks and rings that these lines of a topology.conf define."""
    _refuse_too_many(lines, "nodes")
    _refuse_too_many(lines, "switches")
    groups: dict[str, Record] = {}
    for line in lines:
        line.allow_only(_KEYS)
        for key in line.values:
            if key in _NOTES:
                site.note(_NOTES[key])
        if line.values.keys() != {"blocksizes"}:
            line.define(_name(line), line, groups, "switches, blocks or rings")

    switch_of: dict[str, str] = {}
    repeated = []
    for name, line in groups.items():
        for node in (nodes := listed_names(line, "nodes")):
            if node not in site.hosts:
                site.add_host(node, Host(), line.where)
            if not line.get("ringname") and switch_of.setdefault(node, name) != name:
                repeated.append(node)
        if line.get("ringname"):
            ring = nodes + nodes[:1] if len(nodes) > 2 else nodes
            site.cables += map(Cable, ring, ring[1:])
    site.note_list("A node listed under several switches stays on the first", repeated)
    switches = {name: line for name, line in groups.items() if not line.get("ringname")}
    _add_switches(switches, switch_of, site)
    site.has_network = bool(groups)


def _name(line: Record) -> str:
    if len(names := [line[key] for key in _NAME_KEYS if line.get(key)]) != 1 or "=" in names[0]:
        raise line.error("this line needs a SwitchName, a BlockName or a RingName")
    if line.get("switchname") and not line.values.keys() & {"nodes", "switches"}:
        raise line.error(f"switch {names[0]} needs nodes or child switches")
    return names[0]


def _add_switches(switches: dict[str, Record], switch_of: dict[str, str], site: Site) -> None:
    names = {name: site.add_switch(name) for name in switches}
    children = {name: listed_names(line, "switches") for name, line in switches.items()}
    site.cables += [Cable(node, names[switch]) for node, switch in switch_of.items()]
    site.tops = set(names.values())
    for name, line in switches.items():
        below = [line.look_up(child, names, "switch") for child in children[name]]
        site.cables += [Cable(child, names[name]) for child in below]
        site.tops.difference_update(below)
    try:
        graphlib.TopologicalSorter(children).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        problem = f"switches are below each other in a cycle: {few(cycle)}"
        raise switches[cycle[0]].error(problem) from None
