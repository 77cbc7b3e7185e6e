"""Slurm's topology.yaml, whose entries say what the lines of a topology.conf do."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...spec.document import Origins
from ...spec.errors import InputError, Key
from ...spec.yaml_reading import parse_yaml
from .records import Record
from .site import Site
from .slurm import add_topology

_LISTS = {"tree": "switches", "block": "blocks", "ring": "rings"}
_CONF_KEYS = {
    "tree": {"switch": "switchname", "children": "switches", "nodes": "nodes"},
    "block": {"block": "blockname", "nodes": "nodes"},
    "ring": {"ring": "ringname", "nodes": "nodes"},
}
_KINDS = (*_LISTS, "flat")
_KEYS = ("topology", "cluster_default", "enable_one_node_select", "torus3d", *_KINDS)


def read_slurm_yaml(text: str, path: Path) -> Site:
    """Read the first topology with `cluster_default: true`, or else the first, as Slurm does."""
    value, places = parse_yaml(text, str(path))
    origins, site = Origins({(): f"{path}:1"} | places), Site()
    topologies = _records(value, (), origins)
    for each in topologies:
        each.allow_only(_KEYS)
    defaults = [each.one_of("cluster_default", "FALSE", "TRUE") == "TRUE" for each in topologies]
    index = defaults.index(True) if any(defaults) else 0
    chosen = topologies.pop(index)
    others = (each["topology"] for each in topologies)
    site.note_list(f"Only the default topology, {chosen['topology']}, is read. Left out", others)
    if len(kinds := [kind for kind in _KINDS if value[index].get(kind) not in (None, False)]) != 1:
        raise chosen.error(f"to be imported, a topology needs exactly one of {', '.join(_KINDS)}")
    lines = []
    if (kind := kinds[0]) != "flat":
        body = value[index][kind] if isinstance(value[index][kind], dict) else {}
        for entry in _records(body.get(_LISTS[kind]), (index, kind, _LISTS[kind]), origins):
            entry.allow_only(keys := _CONF_KEYS[kind])
            lines.append(Record({keys[key]: entry[key] for key in entry.values}, entry.where))
        if "block_sizes" in body:
            lines.append(Record({"blocksizes": ""}, chosen.where))
    add_topology(lines, site)
    return site


def _records(items: Any, key: Key, origins: Origins) -> list[Record]:
    if not (isinstance(items, list) and items and all(isinstance(item, dict) for item in items)):
        raise InputError("expected a list of keys with values", where=origins.of(key), key=key)
    return [
        Record({name: _text(value) for name, value in item.items()}, str(origins.of((*key, index))))
        for index, item in enumerate(items)
    ]


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value)
