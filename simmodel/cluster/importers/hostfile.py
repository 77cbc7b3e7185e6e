"""Read MPI host files: `host slots=4`, `host:4`, `host 4`, or one line per rank."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from ...spec.errors import InputError
from .records import Record, parse_pairs
from .site import Host, Site, parse_cores

_HOST = re.compile(r"(?:[\w.-]+@)?(?!\d+(?![\w.-]))(\w[\w.-]*+)(?::(\S+)|\s+(\d\S*))?(\s.*)?")
_SLOT_KEYS = ("slots", "count", "cpu", "max_slots")
_OTHER_KEYS = ("ifhn", "binding", "user", "username", "port")
_EXPECTED = (
    "a host as in 'node1', 'node1:4', 'node1 4' or 'node1 slots=4'; "
    "the other formats are slurm, slurm-yaml, simgrid, ibnetdiscover and graphml (--format)"
)


def read_hostfile(text: str, path: Path) -> Site:
    """Read the nodes of a host file, taking their slots as cores."""
    site = Site(has_network=False)
    slots: dict[str, list[int | None]] = defaultdict(list)
    places: dict[str, str] = {}
    dropped = []
    for number, line in enumerate(text.split("\n"), start=1):
        if line := line.partition("#")[0].strip():
            name, entry = _entry(line, f"{path}:{number}")
            key = next((key for key in _SLOT_KEYS if key in entry.values), None)
            slots[name].append(entry.parse_value(key, parse_cores) if key else None)
            places.setdefault(name, entry.where)
            dropped += [other for other in entry.values if other != key]

    # In a file with one line per rank, a name that appears once has one slot.
    lists_ranks = any(None in counts[1:] for counts in slots.values())
    for name, counts in slots.items():
        cores = sum(count or 1 for count in counts) if lists_ranks or any(counts) else None
        site.add_host(name, Host(cores), places[name])
    if any(host.cores for host in site.hosts.values()):
        site.note("A node's slots are taken as its cores.")
    site.note_list("These settings are dropped", dropped)
    return site


def _entry(line: str, where: str) -> tuple[str, Record]:
    if not (found := _HOST.fullmatch(line)):
        raise InputError(f"found {line[:40]!r}, expected {_EXPECTED}", where=where)
    name, after_colon, after_space, settings = found.groups("")
    if count := after_colon or after_space:
        settings = f"slots={count} {settings}"
    entry = parse_pairs(re.sub("(?i)max-slots", "max_slots", settings), where, _EXPECTED)
    entry.check_keys(_SLOT_KEYS + _OTHER_KEYS)
    return name, entry
