"""An account of the logs: what each benchmark was used for, and what had to be assumed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...spec.collectives import COLLECTIVES
from ...spec.errors import InputError
from ...spec.logs import LoggedBenchmark
from .reading import OTHER_OUTPUT
from .runs import DEVICE_MEMORY, HOST_MEMORY, PlacedRun

_ASK = "give --nodes and --ranks-per-node"
_NO_SHAPE = f"the log does not say on how many nodes it ran; {_ASK}"


def why_unusable(each: PlacedRun) -> str | None:
    if each.run.unused or each.run.measures is None:
        return each.run.unused or "this benchmark is not modelled"
    if not each.run.rows:
        return "it has no results that can be read"
    if not each.nodes:
        return _NO_SHAPE
    return "it ran on one rank" if each.ranks == 1 else None


def mark_other_memory_unused(runs: Sequence[PlacedRun]) -> list[PlacedRun]:
    """Keeps MPI's fits to one kind of memory: the host's if any run used it, then the device's.

    They all describe the same links, so the fit of a collective also bears on that of messages.
    """
    kinds = {each.run.buffers for each in usable(runs) if each.run.library == "mpi"}
    best = min(kinds, key=lambda x: (x != HOST_MEMORY, x != DEVICE_MEMORY, x), default=None)

    def marked(each: PlacedRun) -> PlacedRun:
        if why_unusable(each) or each.run.library != "mpi" or each.run.buffers == best:
            return each
        why = f"its buffers are in {each.run.buffers}, and only the runs in {best} are fitted"
        return replace(each, run=replace(each.run, unused=why))

    return list(map(marked, runs))


def usable(runs: Sequence[PlacedRun]) -> list[PlacedRun]:
    if found := [each for each in runs if not why_unusable(each)]:
        return found
    first = min(runs, key=lambda r: (why_unusable(r) != _NO_SHAPE, r.run.name == OTHER_OUTPUT))
    problem = f"nothing here can be fitted; {first.run.name} is unused: {why_unusable(first)}"
    if why_unusable(first) == _NO_SHAPE:
        problem = _NO_SHAPE.replace("the log", first.run.name)
    raise InputError(problem, where=f"{first.file}:{first.line}")


def benchmarks(
    runs: Sequence[PlacedRun], uses: Mapping[PlacedRun, str]
) -> tuple[LoggedBenchmark, ...]:
    """`uses` has what each run was fitted to."""
    counts = Counter(
        (each.run.name, each.nodes, each.ranks, uses.get(each, "unused"), each.evidence or "")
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


def _files(runs: Sequence[PlacedRun]) -> str:
    first, *others = dict.fromkeys(Path(each.file).name for each in runs)
    return first + f" and {len(others)} more" * bool(others)


def assumptions(runs: Sequence[PlacedRun]) -> Iterator[str]:
    assumed = [each for each in runs if each.evidence == "assumed" and not why_unusable(each)]
    if pairs := [
        each for each in assumed if each.ranks == 2 and each.run.measures not in COLLECTIVES
    ]:
        yield f"Assumed: the two ranks in {_files(pairs)} were on two nodes (--nodes)."
    if larger := [each for each in assumed if each.ranks > 2 or each.run.measures in COLLECTIVES]:
        yield f"Assumed: one rank a node in {_files(larger)} (--ranks-per-node)."
    if unknown := [each for each in runs if why_unusable(each) == _NO_SHAPE]:
        yield f"Left out of the fits, for want of a node count: {_files(unknown)}; {_ASK}."
