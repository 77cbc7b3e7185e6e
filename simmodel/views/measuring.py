"""Calibrations and validations in a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from ..program.work import UPLOAD
from ..spec.calibration import Calibration, Channel, KernelCurve, noise_in_words
from ..spec.cluster import Cluster
from ..spec.units import counted, show_rate, show_seconds
from ..spec.validation import Case, Validation
from .printing import facts, plain, show, table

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
