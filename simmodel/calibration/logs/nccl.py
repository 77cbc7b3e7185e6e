"""NVIDIA's nccl-tests, and AMD's rccl-tests, which print the same."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...spec.collectives import Collective
from .runs import JobShape, Run, Traffic
from .tables import Table, without_empty_rows

TITLE = re.compile(r"# *nThreads?:? +\d+ +nGpus")

_MEASURES: dict[str, Collective | Traffic] = {
    "all_reduce": "allreduce",
    "all_gather": "allgather",
    "reduce_scatter": "reduce_scatter",
    "alltoall": "alltoall",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "sendrecv": "shift",
}
_PROGRAM = re.compile(rf"({'|'.join(_MEASURES)}|alltoallv|gather|scatter|hypercube)_perf")
_DEVICE = re.compile(r"# *Rank +(\d+) +(?:Group +(\d+))?.*?\bon +(\S+) +device")
_BLANK_OPERATION = re.compile(r"^\d+\s+\d+\s+[a-z]\w*\s(?=\s*-?\d)")
"""Older versions leave the column `redop` blank where nothing is reduced."""


def _told_by_its_row(columns: Sequence[str], words: Sequence[str], ranks: int) -> str | None:
    """Older versions do not print their name. `busbw` is `algbw` times a factor of its own."""
    # Where a heading stands twice, the first is of the run that is out of place.
    row = dict(reversed(list(zip(columns, words, strict=False))))
    try:
        factor, root = float(row["busbw"]) / float(row["algbw"]), int(row.get("root", -1))
    except (KeyError, ValueError, ZeroDivisionError):
        return None
    adds, all_but_one = row.get("redop", "none") != "none", (ranks - 1) / ranks
    if root >= 0:
        factors = {"reduce" if adds else "broadcast": 1.0}
    elif words.count("N/A") == 1:  # these two check their results out of place only
        factors = {"sendrecv": 1.0} if adds else {"alltoall": all_but_one}
    else:
        factors = {"all_reduce": 2 * all_but_one, "reduce_scatter": all_but_one} if adds else {}
    return next((name for name, each in factors.items() if abs(factor - each) < 0.01), None)


def read(table: Table) -> Run:
    devices = {match[1]: match for match in map(_DEVICE.match, table.lines) if match}
    job = JobShape(len({each[3] for each in devices.values()}) or None, len(devices) or None)
    run = Run("nccl-tests", job=job, library="nccl")
    if table.find(r"# *size\s+count\s.*\bcputime\s"):
        return replace(run, unused="it has the time to launch each call; run it without -C")
    if len({each[2] for each in devices.values()}) > 1:
        return replace(run, unused="several groups ran at once; run it without NCCL_TESTS_SPLIT")
    if (heading := table.find(r"# *(size\s+count\s.*\btime\s.*)")) is None:
        return replace(run, unused="it has no table with the columns size, count and time")
    columns = heading[1][1].replace("timestamp", "").split()
    if "redop" in columns:
        table = replace(table, lines=[_BLANK_OPERATION.sub(r"\g<0>none ", n) for n in table.lines])
    rows, skipped = without_empty_rows(*table.column(heading[0], columns, columns.index("time")))
    if named := _PROGRAM.findall("\n".join([Path(table.file).name, *table.before])):
        program = named[-1]
    else:
        last = table.lines[rows[-1].line - table.first_line] if rows else ""
        program = _told_by_its_row(columns, last.split(), job.ranks or 1)
    if program is None and rows:
        return replace(run, unused="it does not say what it ran; put its *_perf in the file's name")
    name = f"nccl-tests {program or ''}".strip()
    return replace(run, name=name, measures=_MEASURES.get(program), rows=rows, skipped=skipped)
