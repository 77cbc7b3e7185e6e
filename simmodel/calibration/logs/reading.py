"""From files and folders of logs to the runs in them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...spec.errors import InputError
from ...spec.files import read_text
from . import parsers
from . import parsers as iperf
from . import parsers as nccl
from .parsers import Table, unlabelled
from .runs import JobShape, PlacedRun, Run, Source, allocated, launched, named, placed

OTHER_OUTPUT = "other output"
"""The name of a run that stands for what belongs to no benchmark."""
_NO_LOG = "found no output of OSU, Intel MPI Benchmarks, nccl-tests or iperf3 here"
_READERS = {
    parsers.OSU_TITLE: parsers.read_osu,
    parsers.IMB_TITLE: parsers.read_imb,
    nccl.NCCL_TITLE: nccl.read_nccl,
    iperf.IPERF_TITLE: iperf.read_iperf,
}
_LARGEST_BYTES = 50 * 10**6


def _runs_in(lines: list[str], file: str, outside: Sequence[Source]) -> Iterator[PlacedRun]:
    """One file may hold many benchmarks, of several suites."""
    titles = [
        (index, read)
        for index, line in enumerate(lines)
        if not line[:1].isdigit() or ", port " in line
        for title, read in _READERS.items()
        if title.match(line)
    ]
    edges, allocation, version = [0, *(index for index, _ in titles), len(lines)], JobShape(), None
    for (start, read), earlier, end in zip(titles, edges, edges[2:], strict=False):
        before = lines[earlier:start]
        allocation, version = allocated(before, allocation), parsers.version(before, version)
        table = Table(file, start + 1, lines[start:end], end == len(lines), before, version)
        run = read(table)
        others = set(table.lines_of_numbers()) - {row.line for row in run.rows}
        skipped = dict.fromkeys(others, "it is outside the benchmark's table") | {**run.skipped}
        sources: list[Source] = [("log", allocation), *outside]
        yield placed(replace(run, skipped=skipped), file, start + 1, launched(before), sources)
    for run, line in iperf.read_json("\n".join(lines), file):
        yield placed(run, file, line, JobShape(), outside)
    if titles and (untitled := Table(file, 1, lines[: edges[1]]).lines_of_numbers()):
        why = "no benchmark's title stands above it"
        run = Run(OTHER_OUTPUT, skipped=dict.fromkeys(untitled, why), unused=why)
        yield PlacedRun(run, file, untitled[0])


def _why_no_log(text: str) -> str:
    if not re.search("# OSU |# Benchmarking |# nThread|Connecting to host ", text):
        return _NO_LOG
    if re.match(r'\s*[\[{]\s*["{]', text):
        return "this log is wrapped in JSON; unwrap it first, as with jq -r '.. | strings'"
    return "a benchmark's title has other text around it; save the lines as they were printed"


def _read_file(file: Path, sources: Sequence[Source], in_folder: bool) -> list[PlacedRun]:
    try:
        text = read_text(file, _LARGEST_BYTES)
    except InputError as error:
        if not in_folder:
            raise
        why = error.problem
    else:
        if runs := list(_runs_in(unlabelled(text), str(file), sources)):
            return runs
        why = _why_no_log(text)
    return [PlacedRun(Run(OTHER_OUTPUT, unused=why), str(file), 1)]


def read_logs(path: Path, flags: JobShape, seen: set[Path]) -> list[PlacedRun]:
    """A file that is in `seen` is not read again. In a folder, what is no log is only listed.

    A flag outranks the name of the one file that it is given for, but not the names in a folder.
    """
    in_folder = path.is_dir()
    files = sorted(file for file in path.rglob("*") if file.is_file()) if in_folder else [path]
    by_flags: list[Source] = [
        ("flag", JobShape(nodes=flags.nodes)),
        ("flag", JobShape(ranks_per_node=flags.ranks_per_node)),
    ]
    runs, repeated = list[PlacedRun](), False
    for file in files:
        if file.resolve() in seen:
            repeated = True
            continue
        seen.add(file.resolve())
        parts = file.relative_to(path.parent).parts[::-1] if in_folder else (file.name,)
        names: list[Source] = [("name", named(part)) for part in parts]
        runs += _read_file(file, names + by_flags if in_folder else by_flags + names, in_folder)
    if not repeated and all(each.run.name == OTHER_OUTPUT for each in runs):
        causes = ((each.run.unused, each.file) for each in runs if each.run.unused != _NO_LOG)
        problem, where = next(causes, (None, str(path)))
        raise InputError(problem or _NO_LOG, where=where)
    return runs
