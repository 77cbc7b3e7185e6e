"""The OSU Micro-Benchmarks, for MPI, NCCL and RCCL."""

from __future__ import annotations

import re
from dataclasses import replace

from ...spec.collectives import Collective
from .runs import DEVICE_MEMORY, HOST_MEMORY, JobShape, Row, Run, Traffic
from .tables import Table, without_empty_rows

TITLE = re.compile(r"(?:# *)?OSU (?:(MPI|[NR]CCL)(-\w+)? )?(.*?) ?Test\b")

_MEASURES: dict[str, Collective | Traffic] = {
    "Latency": "ping-pong",
    "Multi Latency": "ping-pong",
    "Bandwidth": "stream",
    "Bi-Directional Bandwidth": "stream",
    "Multiple Bandwidth / Message Rate": "stream",
    "Allreduce Latency": "allreduce",
    "Broadcast Latency": "broadcast",
    "Reduce Latency": "reduce",
    "Allgather Latency": "allgather",
    "Reduce_scatter Latency": "reduce_scatter",
    "All-to-All Personalized Exchange Latency": "alltoall",
    "Barrier Latency": "barrier",
}
_HEADING = r"(?:# *)?(Size\s.*|Avg Latency.*)"
_COLUMN = re.compile(r"(?:(?:Avg|Min|Max|P\d+ Tail) )?[A-Za-z]+ ?\([^()]*\)|\S+")
_ENDS = re.compile(r"\s(H|D|M)[HD]?\s+(H|D|M)[HD]?(?!\S)")
_MEMORIES = {"H": HOST_MEMORY, "D": DEVICE_MEMORY, "M": "managed memory"}


def _buffers(table: Table, device: str) -> str:
    """A test between two ranks has a memory at each end, and a collective only its device.

    OSU 7.5 does not print the ends, so they may show only in a command echoed before the test.
    """
    ends = table.find(r"(?:# *)?Send Buffer on (\w)\w* .*Receive Buffer on (\w)")
    commands = [line for line in table.before if re.search(r"\bosu_[a-z]", line)]
    echoed = _ENDS.search(commands[-1]) if device and commands else None
    if not (found := ends[1] if ends else echoed):
        return {"": HOST_MEMORY, "-MANAGED": _MEMORIES["M"]}.get(device, DEVICE_MEMORY)
    sender, receiver = (_MEMORIES.get(end, DEVICE_MEMORY) for end in found.groups())
    return sender if sender == receiver else f"{sender} when sent and {receiver} when received"


def read(table: Table) -> Run:
    title = TITLE.match(table.lines[0])
    assert title is not None
    interface, device, benchmark = title.groups("")
    variant = (interface + device).removeprefix("MPI").lstrip("-")
    name, measures = f"OSU {variant} {benchmark}".replace("  ", " "), _MEASURES.get(benchmark)
    ranks = 2 if measures in ("ping-pong", "stream") and "Multi" not in benchmark else None
    if pairs := table.find(r"# *\[ pairs: ([1-9]\d{0,8}) \]"):
        ranks = 2 * int(pairs[1][1])
    run = Run(name, measures, job=JobShape(ranks=ranks))
    if measures is None or (heading := table.find(_HEADING)) is None:
        return run
    if "Transmit Size" in heading[1][1]:
        return replace(run, unused="its derived data type sends fewer bytes than the size")
    columns = _COLUMN.findall(heading[1][1])
    # A rooted collective lets most ranks go early, so their mean says little.
    slowest = [at for at, column in enumerate(columns) if column.startswith("Max")]
    wanted = slowest[0] if slowest and measures in ("broadcast", "reduce") else "Size" in columns
    tails = sum("Tail" in column for column in columns)  # multi_lat prints only their headings
    rows, skipped = table.column(heading[0], columns, wanted, tails)
    if measures == "stream":  # its column has MB/s, which are bytes per microsecond
        ways = 2 if benchmark.startswith("Bi-") else 1
        rows = [Row(line, size, ways * size / value * 1e-12) for line, size, value in rows]
        rows, skipped = without_empty_rows(rows, skipped)
    return replace(
        run,
        rows=rows,
        skipped=skipped,
        library="nccl" if interface.endswith("CCL") else "mpi",
        buffers=_buffers(table, device),
        sizes_are_per_rank=measures in ("allgather", "alltoall"),
    )
