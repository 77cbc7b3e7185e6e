"""Import a cluster from the files that a site already has, such as Slurm's or SimGrid's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ...spec.cluster import Cluster
from ...spec.errors import InputError, suggestion
from ...spec.outputs import check_new
from ...spec.units import parse_rate, parse_seconds
from .assembly import Fallbacks, assemble
from .graphml import read_graphml
from .hostfile import read_hostfile
from .ibnetdiscover import read_ibnetdiscover
from .records import read_source
from .simgrid import read_simgrid
from .site import Site, combine, parse_cores, parse_memory, safe_name
from .slurm import read_slurm, read_slurm_yaml

T = TypeVar("T")

# Each format's reader, and a pattern that recognizes it. The first pattern that matches decides.
FORMATS: dict[str, tuple[Callable[[str, Path], Site], str]] = {
    "graphml": (read_graphml, r"<(\w+:)?graphml[\s>]"),
    "simgrid": (read_simgrid, r"\A\s*<|<platform[\s>]"),
    "slurm": (
        read_slurm,
        r"(?im)^[ \t]*((Switch|Block|Ring|Node|Cluster)Name[ \t]*=|Include[ \t])",
    ),
    "slurm-yaml": (read_slurm_yaml, r"(?im)^[-\[{ \t\"']*+(topology|cluster_default)[\"' \t]*:\s"),
    "ibnetdiscover": (read_ibnetdiscover, r'(?m)^[ \t]*(vendid=|(Switch|Ca|Rt)[ \t]+\d+[ \t]+")'),
    "hostfile": (read_hostfile, ""),
}


def import_cluster(
    path: str | Path,
    *more_paths: str | Path,
    format: str | None = None,
    bandwidth: str | None = None,
    uplink: str | None = None,
    link_latency: str | None = None,
    cores: int | None = None,
    memory: str | None = None,
    root_switch: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Cluster:
    r"""Return the cluster that a site's files describe, and save it to `out` if that is given.

    The format of each file is detected, unless `format` names it. The keywords from `bandwidth` to
    `root_switch` supply what the files leave out, and never override a file. The cluster's
    `assumptions` list what was assumed or dropped.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("hosts").write_text("node1 slots=8\nnode2 slots=8\n")
        >>> cluster = simmodel.import_cluster("hosts", bandwidth="25 Gbit/s")
        >>> cluster.nodes[0].hosts, cluster.nodes[0].cores, cluster.network.kind
        ('node[1-2]', 8, 'star')
    """
    fallbacks = Fallbacks(
        _parse_flag(bandwidth, parse_rate, "--bandwidth"),
        _parse_flag(uplink, parse_rate, "--uplink"),
        _parse_flag(link_latency, parse_seconds, "--link-latency"),
        _parse_flag(cores, parse_cores, "--cores"),
        _parse_flag(memory, parse_memory, "--memory"),
        _parse_flag(root_switch, _parse_name, "--root-switch"),
    )
    if format is not None and format.lower() not in FORMATS:
        raise InputError(f"found '{format}'; {suggestion(format, FORMATS)}", where="--format")
    paths = sorted(set(map(Path, (path, *more_paths))), key=lambda each: (each.name, each))
    if out is not None and os.path.realpath(out) in map(os.path.realpath, paths):
        raise InputError(f"this would overwrite {out}, a file to import", where="--out")
    check_new(out, force)
    sites, sources = {}, []
    for each in paths:
        if not (text := read_source(each)).strip():
            raise InputError("the file is empty", where=f"{each}:1")
        chosen = format.lower() if format else _detect_format(text)
        sites[each] = FORMATS[chosen][0](text, each)
        sources.append(f"{each.name} ({chosen})")
        if not sites[each].hosts and chosen != "slurm-yaml":
            raise InputError(f"read as {chosen}, the file names no node", where=f"{each}:1")
    if not (site := combine(sites)).hosts:
        problem = "this topology names no node; import it together with slurm.conf"
        raise InputError(problem, where=f"{paths[0]}:1")
    cluster = assemble(site, fallbacks, f"Imported from {', '.join(sources)}")
    if out is not None:
        cluster.save(out, force=force)
    return cluster


def _detect_format(text: str) -> str:
    return next(name for name, (_, pattern) in FORMATS.items() if re.search(pattern, text))


def _parse_flag(value: object, parse: Callable[[object], T], flag: str) -> T | None:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise InputError(str(error), where=flag) from None


def _parse_name(value: object) -> str:
    if value != safe_name(str(value)):
        raise ValueError(f"found {value!r}, expected one name with no space, comma or bracket")
    return str(value)
