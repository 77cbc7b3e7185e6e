"""The Intel MPI Benchmarks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...spec.collectives import COLLECTIVES, Collective
from .runs import JobShape, Run, Traffic
from .tables import Table, without_empty_rows

TITLE = re.compile(r"# *Benchmarking (\S+)$")

_BANNER = re.compile(r"#.*\bMPI Benchmark(?:s| Suite) V?(\d{1,4}(?:\.\d)?)")
_MEASURES: dict[str, Collective | Traffic] = {
    "PingPong": "ping-pong",
    "PingPing": "shift",
    "Sendrecv": "shift",
    "Allreduce": "allreduce",
    "Bcast": "broadcast",
    "Reduce": "reduce",
    "Allgather": "allgather",
    "Reduce_scatter": "reduce_scatter",
    "Alltoall": "alltoall",
    "Barrier": "barrier",
}
_BY_THE_SLOWEST = ("Sendrecv", "Bcast", "Reduce")
"""Most of their ranks go early, or talk within a node."""
_NO_VERSION = (
    "its sizes are per rank only since IMB 2019; keep the line with the version, "
    "such as '# Intel(R) MPI Benchmarks 2021.3'"
)


def version(lines: Iterable[str], earlier: float | None) -> float | None:
    banners = [match for match in map(_BANNER.match, lines) if match]
    return float(banners[-1][1]) if banners else earlier


def _active_ranks(table: Table, count: int) -> Sequence[int]:
    """The job's first, unless `-map` lists others."""
    if not table.find(r"# *#processes.*rank order"):
        return range(count)
    listed = (line for line in table.lines if re.fullmatch(r"#(?: +\d{1,7})+", line))
    return [int(rank) for line in listed for rank in line.split()[1:]]


def read(table: Table) -> Run:
    benchmark = table.lines[0].split()[-1]
    counted = table.find(r"# *#processes *= *([1-9]\d{0,6})\b")
    waiting = table.find(r"# *\( *(\d{1,7}) additional process")
    count = int(counted[1][1]) if counted else 0
    active, measures = _active_ranks(table, count), _MEASURES.get(benchmark)
    job = JobShape(ranks=count + int(waiting[1][1] if waiting else 0) if count else None)
    run = Run(f"IMB {benchmark}", measures, job=job, active_ranks=active)
    heading = table.find(r"(#bytes\s+)?#repetitions\s.*")
    if measures is None or heading is None:
        return run
    is_ring = benchmark == "Sendrecv" and isinstance(active, range)
    if count > 2 and measures not in COLLECTIVES and not is_ring:
        return replace(run, unused="the log does not show which of its ranks share a link")
    if measures == "reduce_scatter" and table.imb_version is None:
        return replace(run, unused=_NO_VERSION)
    columns = heading[1][0].split()
    times = "t_max[usec]" if benchmark in _BY_THE_SLOWEST else "t_avg[usec]", "t[usec]"
    if (wanted := next((time for time in times if time in columns), None)) is None:
        return run
    rows, skipped = table.column(heading[0], columns, columns.index(wanted))
    if measures in COLLECTIVES and measures != "barrier":
        rows, skipped = without_empty_rows(rows, skipped)
    if is_ring and "t_min[usec]" in columns:
        quickest, _ = table.column(heading[0], columns, columns.index("t_min[usec]"))
        run = replace(run, quickest_rate=max((n / t for _, n, t in quickest), default=0.0))
    per_rank = measures in ("allgather", "alltoall")
    per_rank |= measures == "reduce_scatter" and (table.imb_version or 0) >= 2019
    return replace(run, rows=rows, skipped=skipped, sizes_are_per_rank=per_rank)
