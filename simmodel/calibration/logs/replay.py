"""Predicts each row of the logs on the calibrated cluster, and says why any is not reproduced.

An account of the logs: what each benchmark was used for, and what had to be assumed.
"""

from __future__ import annotations

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...cluster.nodes import Nodes
from ...job.building import job_of
from ...spec.calibration import TOLERANCE, LogFits, LoggedBenchmark, UnreproducedRows
from ...spec.cluster import MAX_NODES, Cluster
from ...spec.collectives import COLLECTIVES
from ...spec.errors import InputError
from ...spec.scenario import Scenario
from ...spec.units import write_bytes
from .fits import repeated
from .reading import OTHER_OUTPUT
from .runs import DEVICE_MEMORY, HOST_MEMORY, PlacedRun, Row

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


_WINDOW = 64
"""The messages that OSU's bandwidth tests keep in flight."""
_REPEATS = "the repeats differ, and the cluster gives their median"
_NOT_FITTED = "messages are fitted to another benchmark, which is nearer to a single MPI message"
_CROWDED = "many ranks sent at once and slowed each other; messages are fitted as if sent alone"
_STREAM = "a stream of messages sets only the peak bandwidth, and this size has another rate"
_LINKS = "the latency and bandwidth of the cluster's links, with its other costs, do not allow it"


class Experiment(NamedTuple):
    """Runs that agree in these are repeats of each other."""

    measures: str
    library: str
    nodes: int
    ranks: int


class _Miss(NamedTuple):
    file: str
    line: int
    size_bytes: int | None = None
    error: float | None = None


def _experiment(each: PlacedRun) -> Experiment:
    return Experiment(str(each.run.measures), each.run.library, each.nodes, each.ranks)


def _with_logs(cluster: Cluster, logs: LogFits, **changes: object) -> Cluster:
    assert cluster.calibration is not None
    calibration = cluster.calibration.model_copy(update={"logs": logs.model_copy(update=changes)})
    return cluster.model_copy(update={"calibration": calibration})


def _estimated_seconds(
    cluster: Cluster, logs: LogFits, experiment: Experiment, size_bytes: int
) -> float:
    """What `estimate` gives for a scenario that does what the benchmark did."""
    (measures, library, nodes, ranks), count = experiment, 1
    size = write_bytes(size_bytes // ranks if measures == "allgather" else size_bytes)
    step: Any = measures if measures == "barrier" else {measures: size}
    if measures in ("ping-pong", "stream"):
        step = {"send": size, "destination": "worker + workers // 2"}
    workload = {"kind": "steps", "iterations": 1, "steps": [step]}
    if measures == "stream" and nodes > 1:
        names, count = Nodes(cluster.nodes).names, _WINDOW
        flow = {"source": names[0], "destination": names[1], "size": size}
        workload = {"kind": "traffic", "flows": [flow] * count}
    strategy = {"workers": ranks, "workers_per_node": -(-ranks // nodes)}
    # `steps` has no device, so only the lack of MPI's fit makes it take NCCL's.
    own = tuple(fit for fit in logs.collectives if fit.library == library)
    cluster = _with_logs(cluster, logs, collectives=own)
    keys = {"cluster": cluster, "workload": workload, "strategy": strategy}
    return job_of(Scenario.model_validate(keys)).closed_form().seconds / count


def _why_missed(each: PlacedRun, is_fitted: bool, median_error: float) -> str:
    if not is_fitted:
        return _NOT_FITTED
    if abs(median_error) <= TOLERANCE:
        return _REPEATS
    if each.run.measures == "stream":
        return _STREAM
    return _CROWDED if each.ranks > 2 and each.run.measures not in COLLECTIVES else _LINKS


def _misses(
    cluster: Cluster, logs: LogFits, runs: Sequence[PlacedRun], fitted: Collection[PlacedRun]
) -> Iterator[tuple[PlacedRun, str, _Miss]]:
    estimate = functools.cache(functools.partial(_estimated_seconds, cluster, logs))
    repeats = defaultdict[Experiment, list[Row]](list)
    for each in usable(runs):
        repeats[_experiment(each)].extend(each.rows)
    medians = {key: repeated(alike).seconds for key, alike in repeats.items()}
    available = Nodes(cluster.nodes).count
    for each in runs:
        unused, is_read = why_unusable(each), each.run.measures and not each.run.unused
        for line, why in each.run.skipped.items():
            yield each, why if is_read else unused or why, _Miss(each.file, line)
        if not unused and (each.nodes > available or each.ranks > MAX_NODES):
            unused = f"the cluster has no room for {each.ranks:,} ranks on {each.nodes:,} nodes"
        if unused:
            lines = [row.line for row in each.run.rows] or [each.line] * (not each.run.skipped)
            yield from ((each, unused, _Miss(each.file, line)) for line in lines)
            continue
        for line, size, seconds in each.rows:
            try:
                predicted = estimate(_experiment(each), size)
            except InputError as error:
                yield each, f"the cluster cannot run it: {error.problem}", _Miss(each.file, line)
                continue
            if abs(predicted / seconds - 1) > TOLERANCE:
                median = medians[_experiment(each)][size]
                why = _why_missed(each, each in fitted, predicted / median - 1)
                yield each, why, _Miss(each.file, line, size, predicted / seconds - 1)


def _spans(lines: Sequence[int]) -> str:
    """Such as 4-6,9."""
    known = set(lines)
    firsts = sorted(line for line in known if line - 1 not in known)
    lasts = sorted(line for line in known if line + 1 not in known)
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def _summary(name: str, why: str, misses: Sequence[_Miss], folder: str) -> UnreproducedRows:
    lines = defaultdict[str, list[int]](list)
    for miss in misses:
        lines[miss.file].append(miss.line)
    sizes = [miss.size_bytes for miss in misses if miss.size_bytes is not None]
    errors = [miss.error for miss in misses if miss.error is not None]
    return UnreproducedRows(
        benchmark=name,
        why=why,
        rows=len(misses),
        lines=[f"{os.path.relpath(file, folder)}:{_spans(at)}" for file, at in lines.items()],
        smallest=write_bytes(min(sizes)) if sizes else None,
        largest=write_bytes(max(sizes)) if sizes else None,
        worst_ratio=float(f"{1 + max(errors, key=abs):.3g}") if errors else None,
    )


def replayed(
    cluster: Cluster, logs: LogFits, runs: Sequence[PlacedRun], fitted: Collection[PlacedRun]
) -> Cluster:
    """The cluster with these fits, and with an entry for each benchmark and cause of a miss."""
    groups = defaultdict[tuple[str, str], list[_Miss]](list)
    for each, why, miss in _misses(cluster, logs, runs, fitted):
        groups[why, each.run.name].append(miss)
    rows = sum(len(each.run.rows) + len(each.run.skipped) or 1 for each in runs)
    count = rows - sum(map(len, groups.values()))
    folder = os.path.commonpath([Path(each.file).absolute().parent for each in runs])
    missed = tuple(_summary(name, why, groups[why, name], folder) for why, name in sorted(groups))
    return _with_logs(cluster, logs, reproduced=count, unreproduced=missed)
