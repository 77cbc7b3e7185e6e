"""What `calibrate --logs` read and fitted, in a terminal."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..spec.calibration import Channel
from ..spec.cluster import Cluster
from ..spec.logs import TOLERANCE, CollectiveFit, LogFits, UnreproducedRows
from ..spec.units import counted, show_bytes, show_rate, show_seconds
from .printing import facts, plain, show, table

_LONGEST_PLACE = 90


def _spread(uncertainty: float) -> str:
    return f"±{uncertainty:.1%}" if uncertainty else "unknown"


def _measured(channel: Channel) -> str:
    reach = f"up to {show_bytes(channel.largest)}; " if channel.largest else ""
    return f"{reach}spread {_spread(channel.uncertainty)}"


def _channels(cluster: Cluster, logs: LogFits) -> Iterator[tuple[str, str]]:
    assert cluster.calibration is not None
    between, within = cluster.calibration.between_nodes, cluster.calibration.within_node
    if between and logs.bandwidth:
        costs = f"{show_seconds(logs.latency)}, {show_rate(logs.bandwidth)}"
        yield "between nodes", f"{costs}; {_measured(between)}"
    if within and (port := cluster.network.within_node):
        rate = port.bandwidth * max(each.efficiency for each in within.ranges)
        costs = f"{show_seconds(port.latency + within.ranges[0].overhead)}, {show_rate(rate)}"
        yield "within a node", f"{costs}; {_measured(within)}"


def _collective(fit: CollectiveFit) -> list[str]:
    first, last = fit.jobs[0], fit.jobs[-1]
    return [
        fit.collective + " (NCCL)" * (fit.library == "nccl"),
        "-".join(dict.fromkeys((str(first.nodes), str(last.nodes)))) + f" × {fit.ranks_per_node}",
        f"{show_seconds(last.times[0])} at {show_bytes(last.sizes[0])}",
        f"{show_seconds(last.times[-1])} at {show_bytes(last.sizes[-1])}",
        _spread(fit.uncertainty),
        "-" if fit.holdout_error is None else f"{fit.holdout_error:.0%}",
    ]


def _missed(missed: UnreproducedRows) -> str:
    first, *others = missed.lines
    places = (
        first if len(first) < _LONGEST_PLACE else first[:_LONGEST_PLACE].rpartition(",")[0] + ",…"
    )
    text = f"{missed.benchmark}: {counted(missed.rows, 'row')} at {places}"
    if others:
        text += f" and in {len(others)} more file{'s' if others[1:] else ''}"
    if missed.worst_ratio is not None:
        sizes = dict.fromkeys(show_bytes(size or 0) for size in (missed.smallest, missed.largest))
        text += f"; {' to '.join(sizes)}, off by up to {missed.worst_ratio - 1:+.0%}"
    return text


def _replay(logs: LogFits) -> Iterator[tuple[str, str]]:
    total = logs.reproduced + sum(each.rows for each in logs.unreproduced)
    yield "reproduced", f"{logs.reproduced:,} of {total:,} rows, within {TOLERANCE:.0%}"
    for why, group in itertools.groupby(logs.unreproduced, lambda each: each.why):
        alike = list(group)
        yield (
            "left out" if alike[0].worst_ratio is None else "missed",
            f"{why[0].upper()}{why[1:]}.",
        )
        yield from (("", f"- {_missed(each)}") for each in alike)


def show_log_fits(cluster: Cluster, saved: str, had_counts: bool = False) -> None:
    if cluster.calibration is None or (logs := cluster.calibration.logs) is None:
        return
    read = (
        (b.name, b.use, b.nodes or "?", b.ranks or "?", b.counted_by or "", b.runs)
        for b in logs.benchmarks
    )
    parts = [
        table(("benchmark", "fitted to", "nodes", "ranks", "by", "runs"), read, left=2),
        facts(_channels(cluster, logs)),
    ]
    if logs.collectives:
        headings = "collective", "nodes × ranks", "smallest", "largest", "spread", "held out"
        parts.append(table(headings, map(_collective, logs.collectives)))
    parts.append(facts(_replay(logs)))
    closing = plain(f"Saved {saved}. Predict with it by --cluster {saved}.")
    notes = ["Each collective's times are those of its job with the most nodes."] * bool(
        logs.collectives
    )
    if had_counts and not any(each.counted_by in ("flag", "assumed") for each in logs.benchmarks):
        notes.append("--nodes and --ranks-per-node have no effect: every log has its own counts.")
    show([*parts, closing], [*notes, *cluster.assumptions])
