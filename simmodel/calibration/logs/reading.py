"""Reads the benchmark runs in files and folders of logs, and decides which can be fitted."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...spec.calibration import LoggedBenchmark
from ...spec.collectives import COLLECTIVES
from ...spec.errors import InputError
from ...spec.files import read_text
from . import parsers
from .parsers import Table, clean_lines
from .runs import (
    DEVICE_MEMORY,
    HOST_MEMORY,
    JobShape,
    PlacedRun,
    Run,
    ShapeSource,
    place_run,
    shape_from_allocation,
    shape_from_command,
    shape_from_name,
)

OTHER_OUTPUT = "other output"
"""The name of a placeholder run for lines or files that belong to no benchmark."""
_NO_LOG = "found no output of OSU, Intel MPI Benchmarks, nccl-tests or iperf3 here"
_READERS = {
    parsers.OSU_TITLE: parsers.read_osu,
    parsers.IMB_TITLE: parsers.read_imb,
    parsers.NCCL_TITLE: parsers.read_nccl,
    parsers.IPERF_TITLE: parsers.read_iperf,
}
_MAX_FILE_BYTES = 50 * 10**6
_SHAPE_HINT = "give --nodes and --ranks-per-node"
_NO_SHAPE = f"the log does not say on how many nodes it ran; {_SHAPE_HINT}"


def _parse_runs(lines: list[str], file: str, outside: Sequence[ShapeSource]) -> Iterator[PlacedRun]:
    """Yield the runs in one file, which may hold many benchmarks of several suites."""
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
        allocation, version = (
            shape_from_allocation(before, allocation),
            parsers.find_imb_version(before, version),
        )
        table = Table(file, start + 1, lines[start:end], end == len(lines), before, version)
        run = read(table)
        others = set(table.lines_of_numbers()) - {row.line for row in run.rows}
        skipped = dict.fromkeys(others, "it is outside the benchmark's table") | {**run.skipped}
        sources: list[ShapeSource] = [("log", allocation), *outside]
        yield place_run(
            replace(run, skipped=skipped), file, start + 1, shape_from_command(before), sources
        )
    for run, line in parsers.read_iperf_json("\n".join(lines), file):
        yield place_run(run, file, line, JobShape(), outside)
    if titles and (untitled := Table(file, 1, lines[: edges[1]]).lines_of_numbers()):
        why = "there is no benchmark title above it"
        run = Run(OTHER_OUTPUT, skipped=dict.fromkeys(untitled, why), unused=why)
        yield PlacedRun(run, file, untitled[0])


def _why_no_log(text: str) -> str:
    if not re.search("# OSU |# Benchmarking |# nThread|Connecting to host ", text):
        return _NO_LOG
    if re.match(r'\s*[\[{]\s*["{]', text):
        return "this log is wrapped in JSON; unwrap it first, as with jq -r '.. | strings'"
    return "a benchmark's title has other text around it; save the lines as they were printed"


def _read_file(file: Path, sources: Sequence[ShapeSource], in_folder: bool) -> list[PlacedRun]:
    try:
        text = read_text(file, _MAX_FILE_BYTES)
    except InputError as error:
        if not in_folder:
            raise
        why = error.problem
    else:
        if runs := list(_parse_runs(clean_lines(text), str(file), sources)):
            return runs
        why = _why_no_log(text)
    return [PlacedRun(Run(OTHER_OUTPUT, unused=why), str(file), 1)]


def read_logs(path: Path, flags: JobShape, seen: set[Path]) -> list[PlacedRun]:
    """Return the runs in a file or folder, skipping the files in `seen` and adding the others.

    A file in a folder that is not a log is listed as unused, and is not an error. The flags take
    precedence over the name of a file that is given directly, but not over the names in a folder.
    """
    in_folder = path.is_dir()
    files = sorted(file for file in path.rglob("*") if file.is_file()) if in_folder else [path]
    by_flags: list[ShapeSource] = [
        ("flag", JobShape(nodes=flags.nodes)),
        ("flag", JobShape(ranks_per_node=flags.ranks_per_node)),
    ]
    runs, has_duplicates = list[PlacedRun](), False
    for file in files:
        if file.resolve() in seen:
            has_duplicates = True
            continue
        seen.add(file.resolve())
        parts = file.relative_to(path.parent).parts[::-1] if in_folder else (file.name,)
        names: list[ShapeSource] = [("name", shape_from_name(part)) for part in parts]
        runs += _read_file(file, names + by_flags if in_folder else by_flags + names, in_folder)
    if not has_duplicates and all(each.run.name == OTHER_OUTPUT for each in runs):
        causes = ((each.run.unused, each.file) for each in runs if each.run.unused != _NO_LOG)
        problem, where = next(causes, (None, str(path)))
        raise InputError(problem or _NO_LOG, where=where)
    return runs


def why_unusable(each: PlacedRun) -> str | None:
    """Return why a run cannot be fitted, or None if it can."""
    if each.run.unused or each.run.measures is None:
        return each.run.unused or "this benchmark is not modelled"
    if not each.run.rows:
        return "it has no results that can be read"
    if not each.nodes:
        return _NO_SHAPE
    return "it ran on one rank" if each.ranks == 1 else None


def mark_other_memory_unused(runs: Sequence[PlacedRun]) -> list[PlacedRun]:
    """Keep the MPI runs of one kind of memory: host memory if any run used it, then device.

    All the fits describe the same links, so the fit of a collective also affects that of messages.
    """
    kinds = {each.run.buffers for each in usable_runs(runs) if each.run.library == "mpi"}
    best = min(kinds, key=lambda x: (x != HOST_MEMORY, x != DEVICE_MEMORY, x), default=None)

    def mark(each: PlacedRun) -> PlacedRun:
        if why_unusable(each) or each.run.library != "mpi" or each.run.buffers == best:
            return each
        why = f"its buffers are in {each.run.buffers}, and only the runs in {best} are fitted"
        return replace(each, run=replace(each.run, unused=why))

    return list(map(mark, runs))


def usable_runs(runs: Sequence[PlacedRun]) -> list[PlacedRun]:
    """Return the runs that can be fitted, or raise `InputError` if there are none."""
    if found := [each for each in runs if not why_unusable(each)]:
        return found
    first = min(runs, key=lambda r: (why_unusable(r) != _NO_SHAPE, r.run.name == OTHER_OUTPUT))
    problem = f"nothing here can be fitted; {first.run.name} is unused: {why_unusable(first)}"
    if why_unusable(first) == _NO_SHAPE:
        problem = _NO_SHAPE.replace("the log", first.run.name)
    raise InputError(problem, where=f"{first.file}:{first.line}")


def summarize_benchmarks(
    runs: Sequence[PlacedRun], uses: Mapping[PlacedRun, str]
) -> tuple[LoggedBenchmark, ...]:
    """Count the runs of each benchmark and job shape. `uses` says what each run was fitted to.

    If any MPI run was not in host memory, the name of every MPI benchmark says which memory it
    used.
    """
    with_memory = [each for each in runs if each.run.library == "mpi" and each.run.rows]
    names = {}
    if any(each.run.buffers != HOST_MEMORY for each in with_memory):
        names = {each: f"{each.run.name} ({each.run.buffers})" for each in with_memory}
    counts = Counter(
        (
            names.get(each, each.run.name),
            each.nodes,
            each.ranks,
            uses.get(each, "unused"),
            each.evidence or "",
        )
        for each in runs
        if each.run.name != OTHER_OUTPUT
    )
    return tuple(
        LoggedBenchmark(
            name=name,
            nodes=nodes or None,
            ranks=ranks or None,
            counted_by=evidence or None,
            runs=count,
            use=used,
        )
        for (name, nodes, ranks, used, evidence), count in sorted(counts.items())
    )


def _file_names(runs: Sequence[PlacedRun]) -> str:
    first, *others = dict.fromkeys(Path(each.file).name for each in runs)
    return f"{first} and {len(others)} more" if others else first


def shape_assumptions(runs: Sequence[PlacedRun]) -> Iterator[str]:
    """Yield a note for the runs whose nodes and ranks were assumed, or are unknown."""
    assumed = [each for each in runs if each.evidence == "assumed" and not why_unusable(each)]
    if pairs := [
        each for each in assumed if each.ranks == 2 and each.run.measures not in COLLECTIVES
    ]:
        yield f"Assumed: the two ranks in {_file_names(pairs)} were on two nodes (--nodes)."
    if larger := [each for each in assumed if each.ranks > 2 or each.run.measures in COLLECTIVES]:
        yield f"Assumed: one rank per node in {_file_names(larger)} (--ranks-per-node)."
    if unknown := [each for each in runs if why_unusable(each) == _NO_SHAPE]:
        yield f"Not fitted, as the node count is unknown: {_file_names(unknown)}; {_SHAPE_HINT}."
