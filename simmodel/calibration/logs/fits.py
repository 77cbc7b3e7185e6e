"""Puts what was measured between and within nodes into a cluster, whose topology stays.

What one message costs, from the benchmarks between two ranks.

Fits of the library's collectives, in the form that `cost.growth` gives.

One curve from repeated runs, and how well it is known.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...cluster.fabric import Fabric
from ...cluster.nodes import Nodes
from ...cost.library import along, collective_seconds, link_bytes
from ...spec.calibration import (
    MOST_UNCERTAINTY,
    TOLERANCE,
    Channel,
    CollectiveFit,
    MeasuredJob,
    MessageRange,
)
from ...spec.cluster import Cluster
from ...spec.collectives import COLLECTIVES, Collective
from ...spec.errors import InputError
from ...spec.network import Network, WithinNode
from ...spec.units import (
    parse_rate,
    parse_seconds,
    show_rate,
    show_seconds,
    write_bytes,
    write_rate,
    write_seconds,
)
from .runs import PlacedRun, Row

_STALLED = 2
_NEAR = 16
"""Between sizes further apart, the curve need not be straight."""


@dataclass(frozen=True)
class Repeated:
    seconds: dict[int, float]
    """The median at each size, from the smallest up."""
    deviations: list[float]
    """Shares by which one more measurement might differ."""


def _median(samples: Sequence[float]) -> float:
    """A stall only ever adds time, so of two middle samples far apart the quicker counts."""
    low, high = statistics.median_low(samples), statistics.median_high(samples)
    return low if high > _STALLED * low else (low + high) / 2


def repeated(rows: Iterable[Row]) -> Repeated:
    """A size that was measured once has no spread, so its neighbours' line stands in for it."""
    samples = defaultdict[int, list[float]](list)
    for row in rows:
        samples[row.size_bytes].append(row.seconds)
    sizes = sorted(samples)
    medians = [_median(samples[size]) for size in sizes]
    deviations = []
    for at, size in enumerate(sizes):
        if (count := len(samples[size])) > 1:
            # A new sample lies further from the median than those that made it.
            widening = np.sqrt((count + 1) / (count - 1))
            deviations += list(widening * abs(np.array(samples[size]) / medians[at] - 1))
        elif 0 < at < len(sizes) - 1 and sizes[at + 1] <= _NEAR * sizes[at - 1]:
            line = np.interp(size, sizes[at - 1 : at + 2 : 2], medians[at - 1 : at + 2 : 2])
            deviations.append(abs(medians[at] / line - 1))
    return Repeated(dict(zip(sizes, medians, strict=True)), deviations)


def written_share(share: float) -> str:
    return f"{100 * share:.1f}%"


def uncertainty(deviations: Iterable[float]) -> float:
    """A stalled repeat counts as one that is twice as slow, however long it stalled."""
    return float(np.percentile(np.minimum(list(deviations) or [0.0], MOST_UNCERTAINTY), 95))


def written_seconds(seconds: float) -> str:
    return write_seconds(float(f"{max(round(seconds, 13), 0.0):.4g}"))


def written_rate(bytes_per_second: float) -> str:
    return write_rate(float(f"{8 * bytes_per_second:.4g}") / 8)


def written_curve(curve: Mapping[int, float]) -> dict[str, list[str]]:
    sizes, times = map(write_bytes, curve), map(written_seconds, curve.values())
    return {"sizes": list(sizes), "times": list(times)}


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


_UNLIKE = 1.05


@dataclass
class NetworkFit:
    """Starts as the cluster describes it."""

    cluster: Cluster
    network: Network
    between_nodes: Channel | None
    within_node: Channel | None
    notes: list[str] = field(default_factory=list)

    def _change(self, **keys: object) -> None:
        self.network = self.network.model_copy(update=keys)

    def route(self) -> tuple[float, float | None]:
        """The latency and bandwidth between the first two nodes, where a pair of ranks lands."""
        nodes, network = Nodes(self.cluster.nodes), self.network
        own = network.links and all(link.bandwidth for link in network.links)
        if nodes.count == 1 or not (network.bandwidth or own):
            return 2 * network.link_latency, network.bandwidth
        fabric = Fabric(network.model_copy(update={"degraded": ()}), nodes)
        fabric.require_connected(np.arange(2))
        latency, bandwidth = fabric.paths(np.array([0]), np.array([1]))
        return float(latency[0]), float(bandwidth[0])

    def message(self) -> tuple[float, float | None]:
        """The same, as an empty message and a large one now find them."""
        latency, bandwidth = self.route()
        ranges = (self.between_nodes or Channel()).ranges
        latency += ranges[0].overhead + 2 * ranges[0].processor
        return latency, bandwidth and bandwidth * max(each.efficiency for each in ranges)

    def fit_between_nodes(self, found: Measured) -> None:
        """A bandwidth that the cluster states stays, and the logs give its efficiency."""
        measured, stated = found.latency_seconds, self.route()[1]
        if stated is None:
            if not found.peak:
                problem = "no message in the logs is large enough to show the bandwidth; add a log "
                problem += "with large ones, or --set cluster.network.bandwidth=100Gbit/s"
                raise InputError(problem, where="--logs")
            self._change(bandwidth=parse_rate(written_rate(found.peak)))
            if measured and self.network.kind == "star" and not self.network.link_latency:
                self._change(link_latency=parse_seconds(written_seconds(measured / 2)))
        elif found.peak > _UNLIKE * stated:
            self.notes.append(
                f"The logs show {show_rate(found.peak)} on links that are described as "
                f"{show_rate(stated)}. Predictions use the rate of the logs."
            )
        if measured is None:
            self.notes.append(
                "No fitted log gives the latency between nodes; set network.link_latency."
            )
        else:
            self._shorten_links(measured)
        latency, bandwidth = self.route()
        eager_limit = (self.between_nodes or Channel()).eager_limit
        self.between_nodes = channel(found, latency, bandwidth or found.peak, eager_limit)

    def _shorten_links(self, measured: float) -> None:
        if (stated := self.route()[0]) <= _UNLIKE * measured:
            return
        shorter = self.network.link_latency * measured / stated
        self._change(link_latency=parse_seconds(written_seconds(shorter)))
        outcome = f"network.link_latency is lowered to {show_seconds(shorter)}"
        if self.route()[0] > _UNLIKE * measured:
            outcome = "the links' own latencies stay, so small messages are predicted too slow"
        self.notes.append(
            f"A message took {show_seconds(measured)} in the logs, less than the "
            f"{show_seconds(stated)} of its route as described; {outcome}."
        )

    def widen_within_node(self, rate: float) -> None:
        """For a channel that is neither described nor measured alone, yet carried this rate."""
        if self.network.within_node is None and rate > WithinNode().bandwidth:
            self._change(within_node=WithinNode(bandwidth=written_rate(rate)))
            self.notes.append(
                f"Assumed: {show_rate(rate)} within a node, the least that the logs' ring of "
                "messages allows (network.within_node)."
            )

    def fit_within_node(self, found: Measured) -> None:
        port = self.network.within_node or WithinNode()
        if self.network.within_node is None and found.peak:
            port = WithinNode(bandwidth=written_rate(found.peak))
        if (measured := found.latency_seconds) is not None and port.latency > measured:
            port = port.model_copy(update={"latency": parse_seconds(written_seconds(measured))})
        self._change(within_node=port)
        eager_limit = (self.within_node or Channel()).eager_limit
        self.within_node = channel(found, port.latency, port.bandwidth, eager_limit)


Kind = tuple[Collective, str, int]
"""The collective, the library, and the ranks a node."""
Jobs = Mapping[int, Repeated]
"""By their nodes, from the smallest up."""
_IN_LOG_ROUNDS = ("allreduce", "broadcast", "reduce", "barrier")


@dataclass(frozen=True)
class Links:
    """What is known of single messages between nodes."""

    latency: float
    bandwidth: float
    one_way: Mapping[str, Mapping[int, float]]
    """The measured seconds by size, of each library that has any."""


def jobs_of(runs: Sequence[PlacedRun]) -> dict[Kind, Jobs]:
    curves = defaultdict[Kind, dict[int, list[Row]]](dict)
    for each in sorted(runs, key=lambda each: each.nodes):
        if each.run.measures in COLLECTIVES:
            kind = each.run.measures, each.run.library, each.ranks_per_node
            curves[kind].setdefault(each.nodes, []).extend(each.rows)
    return {
        kind: {nodes: repeated(alike) for nodes, alike in jobs.items()}
        for kind, jobs in sorted(curves.items())
    }


def implied_network(logged: Mapping[Kind, Jobs], rooted: bool = False) -> Measured | None:
    """The slowest links on which the collectives could have been as quick as they were.

    The mean time of a broadcast or a reduce is no strict bound, so they count only if `rooted`.
    """
    rates, rounds, deviations, largest = [], [], [], 0
    for (name, _, per_node), jobs in logged.items():
        if name in ("broadcast", "reduce") and not rooted:
            continue
        for nodes, job in jobs.items():
            if nodes > 1:
                rates += [link_bytes(name, n, nodes, per_node) / t for n, t in job.seconds.items()]
                least = min(job.seconds.values())
                within = min(jobs[1].seconds.values()) if 1 in jobs else 0.0
                rounds.append((least - within * (within < least)) / math.ceil(math.log2(nodes)))
                largest = max(largest, *job.seconds)
                deviations += job.deviations
    if not rounds:
        return None
    return Measured({0: min(rounds)}, max(rates), largest, uncertainty(deviations))


def _per_doubling(kind: Kind, jobs: Jobs, links: Links) -> dict[int, float]:
    """By least squares over the jobs that span nodes. One alone gains a latency a round.

    Twice the nodes add at most two messages, one to halve and one to double. A steeper step
    between two jobs is a change of algorithm, and does not recur at each doubling.
    """
    name, library, per_node = kind
    spanning = {nodes: job.seconds for nodes, job in jobs.items() if nodes > 1}
    if len(spanning) < 2:
        return {0: links.latency}
    sizes = list(spanning[max(spanning)])
    rest = [
        [along(times, n) - link_bytes(name, n, nodes, per_node) / links.bandwidth for n in sizes]
        for nodes, times in spanning.items()
    ]
    slopes = np.maximum(np.polyfit(np.log2(list(spanning)), rest, 1)[0], 0.0)
    if name in _IN_LOG_ROUNDS and (one_way := links.one_way.get(library)):
        slopes = np.minimum(slopes, [2 * along(one_way, size) for size in sizes])
    return dict(zip(sizes, slopes.tolist(), strict=True))


def _fit(kind: Kind, jobs: Jobs, links: Links) -> CollectiveFit:
    name, library, ranks_per_node = kind
    deviations = (share for job in jobs.values() for share in job.deviations)
    return CollectiveFit(
        collective=name,
        library=library,
        ranks_per_node=ranks_per_node,
        uncertainty=written_share(uncertainty(deviations)),
        jobs=[MeasuredJob(nodes=n, **written_curve(job.seconds)) for n, job in jobs.items()],
        per_doubling=written_curve(_per_doubling(kind, jobs, links)),
    )


def fit_collectives(logged: Mapping[Kind, Jobs], links: Links) -> Iterator[CollectiveFit]:
    """Each is checked by fitting it again without its largest job."""
    for kind, jobs in logged.items():
        fit, (*smaller, largest) = _fit(kind, jobs, links), jobs
        if smaller:
            blind = _fit(kind, {nodes: jobs[nodes] for nodes in smaller}, links)
            errors = [
                abs(collective_seconds(blind, links.bandwidth, size, largest) / seconds - 1)
                for size, seconds in jobs[largest].seconds.items()
            ]
            fit = fit.model_copy(update={"holdout_error": round(float(np.median(errors)), 3)})
        yield fit
