"""What one message costs, from the benchmarks between two ranks."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...spec.calibration import Channel, MessageRange
from ...spec.collectives import COLLECTIVES
from ...spec.logs import TOLERANCE
from ...spec.units import write_bytes
from .repeats import repeated, uncertainty, written_seconds, written_share
from .runs import PlacedRun, Row

_CLOSE_ENOUGH = 0.01
_LARGE_BYTES, _MOSTLY_TRANSFER = 2**20, 4.0
"""A ping-pong shows the bandwidth at this size, or at this multiple of its least time."""
_LEAST_SHARE_OF_PEAK = 0.5
"""Messages that are slower still wait for their protocol, and leave the link to others."""


@dataclass(frozen=True)
class Measured:
    """Of the way between two nodes, or within one."""

    one_way: dict[int, float]
    """Empty where only streams were measured."""
    peak: float
    """Bytes a second; zero where the messages were too small to show it."""
    largest: int = 0
    uncertainty: float = 0.0

    @property
    def latency_seconds(self) -> float | None:
        if not (self.one_way and self.peak):
            return min(self.one_way.values(), default=None)
        smallest = min(self.one_way)
        return max(0.0, min(self.one_way.values()) - smallest / self.peak)


def chosen_runs(runs: Sequence[PlacedRun], within_node: bool) -> list[PlacedRun]:
    """Of the best library: its streams, and the runs that are nearest to one message alone."""

    def crowd(each: PlacedRun) -> tuple[int, int, bool]:
        return each.ranks_per_node, each.ranks, each.run.measures == "shift"

    runs = [r for r in runs if r.run.measures not in COLLECTIVES and (r.nodes == 1) == within_node]
    for library in ("mpi", "nccl", "tcp"):
        if own := [each for each in runs if each.run.library == library]:
            least = min((crowd(r) for r in own if r.run.measures != "stream"), default=None)
            return [each for each in own if each.run.measures == "stream" or crowd(each) == least]
    return []


def peak_rate(rows: Iterable[Row]) -> float:
    return max(row.size_bytes / row.seconds for row in rows)


def _sent_alone(each: PlacedRun) -> list[Row]:
    """What the messages of a run with many senders would have taken with no others.

    The pairs of a node share its link. In a ring only one of a node's messages leaves it, but the
    ranks compete for its memory, and that makes the rate fall at large sizes. A message alone
    keeps at least the rate of the quickest rank.
    """
    if each.ranks == 2 or not (peak := peak_rate(each.rows)):
        return each.rows
    latency = Measured(repeated(each.rows).seconds, peak).latency_seconds or 0.0
    if each.run.measures == "ping-pong" and each.nodes > 1:
        sharers = each.ranks_per_node
        return [Row(line, n, latency + (t - latency) / sharers) for line, n, t in each.rows]
    best = max(each.rows, key=lambda row: row.size_bytes / row.seconds).size_bytes
    rate = max(peak, each.run.quickest_rate)
    return [Row(at, n, min(t, latency + n / rate) if n > best else t) for at, n, t in each.rows]


def measured(runs: Sequence[PlacedRun]) -> Measured | None:
    if not runs:
        return None
    singles, streams = [], defaultdict[str, list[Row]](list)
    for each in runs:
        if each.run.measures == "stream":
            streams[each.run.name] += each.rows
        else:
            singles += _sent_alone(each)
    one_way, flowing = repeated(singles), [repeated(rows) for rows in streams.values()]
    times = one_way.seconds.values()
    large = max(one_way.seconds, default=0) >= _LARGE_BYTES
    if large or max(times, default=0) > _MOSTLY_TRANSFER * min(times, default=0):
        flowing.append(one_way)
    rates = (n / t for curve in flowing for n, t in curve.seconds.items())
    deviations = one_way.deviations or [d for curve in flowing for d in curve.deviations]
    return Measured(
        one_way.seconds,
        max(rates, default=0.0),
        max(row.size_bytes for each in runs for row in each.rows),
        max(uncertainty(deviations), *(uncertainty([each.run.spread]) for each in runs)),
    )


def _lines(
    one_way: dict[int, float], peak: float, latency: float
) -> list[tuple[int, float, float]]:
    """From which size on, the delay, and the seconds a byte. Each passes through its own point."""
    points, lines = list(one_way.items()), list[tuple[int, float, float]]()
    slopes = [(t1 - t0) / (n1 - n0) for (n0, t0), (n1, t1) in itertools.pairwise(points)]
    # The peak counts the latency as transfer, which matters where a log ends at small sizes.
    net_slopes = [(t - latency) / n for n, t in points if n and t > 2 * latency]
    for at, (size, seconds) in enumerate(points):
        if at < len(slopes):
            slope = min(slopes[at], 1 / (_LEAST_SHARE_OF_PEAK * peak))
        else:
            slope = slopes[-1] if slopes else 0.0
        steepest = (seconds - latency) / size if size else math.inf
        slope = max(min(slope, steepest), 1 / peak)
        if latency + slope * size > (1 + TOLERANCE / 2) * seconds:
            slope = max(steepest, min(net_slopes, default=slope))
        if lines and all(
            math.isclose(lines[-1][1] + lines[-1][2] * n, t, rel_tol=_CLOSE_ENOUGH)
            for n, t in ((size, seconds), (2 * size, seconds + slope * size))
        ):
            continue
        lines.append((size if lines else 0, seconds - slope * size, slope))
    return lines


def channel(found: Measured, latency: float, bandwidth: float, eager_limit: int) -> Channel:
    """What a route of this latency and bandwidth leaves to be explained."""
    lines = _lines(found.one_way or {0: latency}, found.peak or bandwidth, latency)
    ranges = [
        MessageRange(
            size=write_bytes(size),
            overhead=written_seconds(delay - latency),
            efficiency=float(f"{1 / (slope * bandwidth):.4g}"),
        )
        for size, delay, slope in lines
    ]
    return Channel(
        eager_limit=write_bytes(eager_limit),
        largest=write_bytes(found.largest),
        uncertainty=written_share(found.uncertainty),
        ranges=ranges,
    )
