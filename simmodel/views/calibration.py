"""Calibrations and validations in a terminal.

What `calibrate --logs` read and fitted, in a terminal.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ..program.kernels import UPLOAD
from ..spec.calibration import (
    TOLERANCE,
    Calibration,
    Channel,
    CollectiveFit,
    KernelCurve,
    LogFits,
    UnreproducedRows,
    noise_in_words,
)
from ..spec.cluster import Cluster
from ..spec.units import counted, show_bytes, show_rate, show_seconds
from ..spec.validation import Case, Validation
from .console import facts, plain, show, table

_PARTS = {
    "load_seconds": "load",
    "compute_seconds": "compute",
    "wait_seconds": "wait",
    "lock_wait_seconds": "locks",
    "evaluate_seconds": "evaluate",
    "checkpoint_seconds": "saving",
    "peak_memory_bytes": "memory",
    "link_bytes": "links",
}
_OF_TRAINING = ("compute_seconds", "wait_seconds", "lock_wait_seconds")
_POOR_EFFICIENCY = 0.8


def _row(case: Case) -> tuple[str, ...]:
    sent = case.predicted_bytes / max(case.measured_bytes, 1) - 1
    return (
        case.name,
        show_seconds(case.predicted_seconds),
        show_seconds(case.measured_seconds),
        f"{case.error:+.1%}",
        "" if case.noise is None else f"{case.noise:.1%}",
        "same" if case.predicted_bytes == case.measured_bytes else f"{sent:+.1%}",
    )


def _part(case: Case, name: str) -> str:
    if (part := case.parts.get(name)) is None:
        return ""
    if name in _OF_TRAINING:
        return f"{((part.predicted or 0) - part.measured) / case.measured_seconds:+.1%}"
    return "" if part.error is None else f"{part.error:+.1%}"


def _verdict(validation: Validation) -> Iterator[tuple[str, str]]:
    cases, ranking = validation.cases, validation.ranking
    noise = validation.median_noise
    beside = "" if noise is None else f"; repeats differ by {noise:.1%}"
    yield (
        "error",
        f"median {validation.median_error:.1%}, worst {validation.worst_error:.1%}{beside}",
    )
    if bounded := [case for case in cases if case.within_interval is not None]:
        inside = sum(bool(case.within_interval) for case in bounded)
        yield "intervals", f"{inside} of {len(bounded)} hold the measured time"
    if ranking.pairs:
        right = ranking.pairs - len(ranking.wrong)
        pairs = counted(ranking.pairs, "pair")
        yield "ranking", f"right for {right} of {pairs} of strategies that differ by over 10%"
    for quicker, slower in ranking.wrong:
        yield "misranked", f"{quicker} was quicker than {slower}"
    yield "costs", f"{validation.provenance.calibration}, on {validation.provenance.executor}"


def show_validation(validation: Validation) -> None:
    cases = validation.cases
    shown = [name for name in _PARTS if any(_part(case, name) for case in cases)]
    parts = table(
        ("error by part", *(_PARTS[name] for name in shown)),
        ((case.name, *(_part(case, name) for name in shown)) for case in cases),
    )
    key = "Compute, wait and locks are a worker's mean, as shares of the measured training time."
    totals = table(("case", "predicted", "measured", "error", "noise", "bytes"), map(_row, cases))
    show([totals, parts, facts(_verdict(validation))], [key, *validation.notes])


def _give_or_take(share: float) -> str:
    return f"±{share:.0%}" if share else ""


def _kernel(name: str, curve: KernelCurve) -> tuple[str, ...]:
    least = {point.width: point.per_unit for point in reversed(curve.points)}
    ends = sorted({min(least), max(least)})
    costs = " to ".join(show_seconds(least[width]) for width in ends)
    crowding = f"{curve.crowding - 1:+.0%}"
    return name, " to ".join(map(str, ends)), costs, crowding, _give_or_take(curve.uncertainty)


def _channel(channel: Channel, large: str) -> str:
    first = channel.ranges[0]
    empty = show_seconds(2 * first.processor + first.overhead)
    return f"an empty message takes {empty}{large} {_give_or_take(channel.uncertainty)}"


def _costs(calibration: Calibration) -> Iterator[tuple[str, str]]:
    yield "measured", f"{calibration.date} on {calibration.host}, with {calibration.executor}"
    yield "processor", str(calibration.processor)
    if channel := calibration.within_node:
        rate = channel.ranges[-1].processor_rate
        large = f"; large ones move at {show_rate(rate / 2)}" if rate and rate < 1e12 else ""
        yield "within a node", _channel(channel, large)
    if channel := calibration.between_nodes:
        share = channel.ranges[-1].efficiency
        yield "between nodes", _channel(channel, f"; large ones get {share:.1%} of the bandwidth")
    yield "locks", f"a row of one's own takes {show_seconds(calibration.loop.lock)}"
    if disk := calibration.disk:
        rates = f"reads {show_rate(disk.read)} and writes {show_rate(disk.write)}"
        yield "disk", f"{rates} {_give_or_take(disk.uncertainty)}"
    for kind, device in calibration.devices.items():
        latency = show_seconds(device.kernels[UPLOAD].per_call) if UPLOAD in device.kernels else "?"
        yield kind, f"{device.name}; a small copy to it takes {latency}"


def show_calibration(cluster: Cluster, saved: str) -> None:
    calibration = cluster.calibration or Calibration()
    kernels = table(
        ("kernel", "widths", "a unit of work", "all cores busy", "95%"),
        (_kernel(name, curve) for name, curve in calibration.kernels.items()),
    )
    notes = []
    link = calibration.between_nodes
    if calibration.testbed and link and link.ranges[-1].efficiency < _POOR_EFFICIENCY:
        notes.append("The test bed does not reach its bandwidth. Lower cluster.network.bandwidth.")
    if not calibration.disk:
        notes.append("The disk could not be timed steadily, so predictions assume a typical one.")
    warning = []
    if noisy := calibration.noisy_figures():
        problem = f"Some figures are too noisy to trust: {noise_in_words(noisy)}."
        warning.append(plain(f"{problem} Calibrate again when the machine is idle.", "bold red"))
    done = plain(f"Saved {saved}. Predict with it by --cluster {saved}.")
    show([*warning, kernels, facts(_costs(calibration)), done], notes)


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
