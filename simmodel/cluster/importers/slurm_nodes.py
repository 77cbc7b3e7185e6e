"""The NodeName lines of slurm.conf: each node's cores, memory and GPUs."""

from __future__ import annotations

import re
from collections import Counter

from ...spec.accelerators import Accelerator
from ...spec.bundled import bundled_files
from ...spec.hostlists import expand_hosts
from ...spec.units import parse_count
from .records import Record
from .site import Host, Site, parse_cores, parse_memory

_LAYOUT = ("boards", "socketsperboard", "sockets", "corespersocket", "threadspercore")
_COUNTS = (*_LAYOUT, "cpus", "procs")
_READ = (*_COUNTS, "realmemory", "gres")
_GPUS = re.compile(r"gpu(?::(?!no_consume|\d+$)(\w[\w.+-]*))?(?::no_consume)?(?::([0-9]{1,9}))?")


def listed_names(line: Record, key: str) -> list[str]:
    names = expand_hosts(line[key], where=line.where) if line.get(key) else []
    if odd := next((name for name in names if not re.fullmatch(r"[\w.:+@/-]+", name)), None):
        raise line.error(f"found {odd[:40]!r}, expected a name or a host list such as node[0-15]")
    return names


def add_nodes(lines: list[Record], site: Site) -> None:
    defaults: dict[str, str] = {}
    default_counts: dict[str, int] = {}
    dropped = []
    for line in lines:
        if not line.get("nodename"):
            if line.values.keys() & _READ:
                raise line.error("this line describes a node, so it needs a NodeName")
            site.note("Partitions and the scheduler's settings are dropped.")
            continue
        if "name" in line.values:
            raise line.error("this is a line of gres.conf; import slurm.conf, whose Gres= is read")
        dropped += [key for key in line.values if key not in ("nodename", *_READ)]
        counts = {key: line.parsed(key, parse_cores) for key in _COUNTS if key in line.values}
        node = Record(defaults | line.values, line.where)
        memory = node.optional("realmemory", lambda mib: parse_memory(f"{parse_count(mib)} MiB"))
        if line["nodename"].upper() == "DEFAULT":
            defaults, default_counts = node.values, default_counts | counts
            continue
        cores = _cores(default_counts | counts, line, site)
        host = Host(cores, memory, accelerator=_accelerator(node, site))
        for name in listed_names(line, "nodename"):
            site.add_host(name, host, line.where)
    site.note_list("These settings of nodes are dropped", dropped)


def _cores(counts: dict[str, int], line: Record, site: Site) -> int | None:
    """Physical cores. What a line omits is inferred as `_parse_nodename` of Slurm does."""
    if not counts:
        return None
    boards, per_board, sockets, per_socket, threads = (counts.get(key, 1) for key in _LAYOUT)
    cpus = counts.get("cpus") or counts.get("procs")
    if threads > 1:
        site.note("The hardware threads of a core (ThreadsPerCore) count as one core.")
    if "socketsperboard" in counts:
        sockets = boards * per_board
    elif "sockets" not in counts:
        filled, left = divmod(cpus or 0, per_socket * threads)
        sockets = filled if filled and not left else boards
    if cpus is None or cpus in (sockets, sockets * per_socket, sockets * per_socket * threads):
        return sockets * per_socket
    if "corespersocket" not in counts and cpus % (sockets * threads) == 0:
        return cpus // threads
    raise line.error(
        f"CPUs={cpus} is neither the cores nor the threads of Sockets={sockets} "
        f"CoresPerSocket={per_socket} ThreadsPerCore={threads}; correct one of them"
    )


def _accelerator(node: Record, site: Site) -> Accelerator | None:
    gpus: Counter[str] = Counter()
    # `scontrol` adds each resource's sockets, as in gpu:4(S:0,1).
    for resource in re.findall(r"[^,]+", re.sub(r"\([^()]*\)", "", node.get("gres").lower())):
        if found := _GPUS.fullmatch(resource):
            gpus[found[1] or ""] += int(found[2] or 1)
        elif resource.startswith("gpu:"):
            raise node.error(f"gres: found '{resource:.40}', expected gpu:COUNT or gpu:TYPE:COUNT")
        else:
            site.note(f"The generic resource {resource.partition(':')[0]} is dropped.")
    if not gpus.total():
        return None
    (model, count), *others = gpus.most_common()
    site.note_list("A node has one type of GPU here, so these are dropped", dict(others))
    # A MIG slice, such as a100_1g.5gb, is only a part of the GPU that it names.
    words = [] if re.search(r"\dg\.\d", model) else re.split(r"[_.-]", model)
    if not (profile := next((name for name in bundled_files("accelerator") if name in words), "")):
        site.note(
            f"No bundled profile matches Gres=gpu:{model or count}. Before a job can use these "
            "GPUs, give their `accelerator` a profile or its own figures."
        )
        return Accelerator(profile=model or None, count=count)
    size = re.search(r"[_-]([1-9]\d{0,3})gb?(?![a-z0-9])", model)
    memory = f"{size[1]} GiB" if size else None
    site.note(f"GPUs of type {model} get the profile {profile}, with {memory or 'its memory'}.")
    return Accelerator.model_validate({"profile": profile, "count": count, "memory": memory})
