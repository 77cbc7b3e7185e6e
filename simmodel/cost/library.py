"""The time of an MPI or NCCL collective, on a cluster that was calibrated from benchmark logs.

On N nodes it is a(n) + b(n) log₂N + w(n, N) / B. The library works within each node, takes log₂N
rounds between them, and must put w bytes on each node's link of bandwidth B. Its choice of
algorithm changes with the size n, so a and b are curves. See Thakur, Rabenseifner and Gropp (2005).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ..program.schedule import LibraryCall, LibraryRound, Round, Schedule
from ..spec.arrays import Ints
from ..spec.calibration import CollectiveFit
from ..spec.cluster import Cluster
from ..spec.collectives import Collective
from ..spec.results import Term
from ..spec.units import show_bytes

_MAX_RANKS_RATIO = 2.0
"""A fit applies to jobs whose ranks per node are within this factor of its own."""
_MEDIAN_TO_95 = 2.9
"""The ratio of the 95th percentile to the median, for the magnitude of a normal error."""
_UNCHECKED_ERROR = 0.15
"""The error per doubling if no job could be held out: the mean in docs/explanation/accuracy.md."""


def link_bytes(collective: Collective, size_bytes: float, nodes: int, ranks_per_node: int) -> float:
    """Return the least that any algorithm puts on the busiest node's link, in one direction."""
    elsewhere = size_bytes * (nodes - 1) / nodes
    match collective:
        case "allreduce":
            return 2 * elsewhere
        case "allgather" | "reduce_scatter":
            return elsewhere
        case "alltoall":
            return ranks_per_node * elsewhere
        case "broadcast" | "reduce" | "barrier":
            return size_bytes * (nodes > 1)


def interpolate(curve: Mapping[int, float], size_bytes: float) -> float:
    """Interpolate a curve linearly. It is level before its points, and has its mean slope after."""
    sizes, seconds = zip(*sorted(curve.items()), strict=True)
    if size_bytes <= sizes[-1] or not sizes[-1]:
        return float(np.interp(size_bytes, sizes, seconds))
    rise = seconds[-1] - (seconds[0] if len(sizes) > 1 else 0.0)
    return float(seconds[-1] + max(rise, 0.0) * (size_bytes / sizes[-1] - 1))


def collective_seconds(fit: CollectiveFit, bandwidth: float, size_bytes: int, nodes: int) -> float:
    """Return a fit's time, which is exact for a logged job, and else starts from the nearest."""

    def on_links(count: int) -> float:
        return link_bytes(fit.collective, size_bytes, count, fit.ranks_per_node) / bandwidth

    rounds = [math.log2(job.nodes) for job in fit.jobs]
    rest = [interpolate(job.seconds, size_bytes) - on_links(job.nodes) for job in fit.jobs]
    wanted = math.log2(nodes)
    beyond = wanted - min(max(wanted, rounds[0]), rounds[-1])
    seconds = np.interp(wanted, rounds, rest) + beyond * interpolate(
        fit.per_doubling.seconds, size_bytes
    )
    # On fewer nodes than were measured, no more can go than the share of the rounds that go.
    least = interpolate(fit.jobs[0].seconds, size_bytes) * wanted / rounds[0] if beyond < 0 else 0.0
    return float(max(seconds + on_links(nodes), least))


def _span(fit: CollectiveFit) -> str:
    first, last = fit.jobs[0].nodes, fit.jobs[-1].nodes
    if first < last:
        return f"{first} to {last} nodes"
    return f"{last} nodes" if last > 1 else "1 node"


class Library:
    """Prices library calls. Its `notes` and `uncertainty` cover the calls priced so far."""

    def __init__(self, cluster: Cluster, node_of: Ints, on_device: bool = False) -> None:
        self._logs = cluster.calibration.logs if cluster.calibration else None
        self._fits = self._logs.collectives if self._logs else ()
        self._network, self._node_of = cluster.network, node_of
        self._preferred = "nccl" if on_device else "mpi"
        self._known: dict[tuple[Collective, int, int, bytes], float] = {}
        self._priced: WeakKeyDictionary[Schedule, Schedule] = WeakKeyDictionary()
        self._notes: dict[str, None] = {}
        self.uncertainty = 0.0
        """The share by which the least certain fit may be off, about 19 times in 20."""

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def seconds(self, call: LibraryCall | None) -> float:
        """Return the slowest group's time, or zero if no fit applies and it must be simulated."""
        if call is None or not self._fits:
            return 0.0
        members = call.groups.members
        key = call.collective, call.size_bytes, call.groups.size, members.tobytes()
        if key not in self._known:
            self._known[key] = self._slowest(call)
        return call.share * self._known[key]

    def terms(self, part: str, call: LibraryCall, times: float = 1.0) -> list[Term]:
        """Return the terms of a fitted call. Its latency is the time of the smallest logged."""
        seconds = times * self.seconds(call)
        latency = min(seconds, times * self.seconds(replace(call, size_bytes=0)))
        part = f"{part}: the library's fit"
        return [
            Term(part, "latency", "a(0) + b(0) log₂N", latency),
            Term(part, "bandwidth", "the rest of a(n) + b(n) log₂N + w/B", seconds - latency),
        ]

    def priced(self, schedule: Schedule) -> Schedule:
        """Return the schedule with the seconds of each round that a fit applies to."""
        if not self._fits:
            return schedule
        if schedule not in self._priced:
            self._priced[schedule] = replace(schedule, steps=tuple(map(self._step, schedule.steps)))
        return self._priced[schedule]

    def _step(self, step: Round) -> Round:
        if not isinstance(round_ := step.exchange, LibraryRound):
            return step
        return replace(step, exchange=replace(round_, seconds=self.seconds(round_.call)))

    def _slowest(self, call: LibraryCall) -> float:
        placed = np.sort(self._node_of[call.groups.members], axis=1)
        spans = np.unique(1 + np.count_nonzero(np.diff(placed, axis=1), axis=1)).tolist()
        shapes = [(nodes, -(-call.groups.size // nodes)) for nodes in spans]
        fits = [fit for shape in shapes if (fit := self._fit_for(call.collective, *shape))]
        if len(fits) < len(shapes):
            return 0.0
        busiest, times = np.bincount(placed.ravel()).max(), []
        for fit, (nodes, ranks_per_node) in zip(fits, shapes, strict=True):
            self._note_use(fit, call.size_bytes, nodes, ranks_per_node)
            sharers = max(1, busiest // ranks_per_node)
            times.append(self._on_this_network(fit, call.size_bytes, nodes, sharers))
        return max(times)

    def _fit_for(self, name: Collective, nodes: int, ranks_per_node: int) -> CollectiveFit | None:
        def distance(fit: CollectiveFit) -> float:
            return abs(math.log(fit.ranks_per_node / ranks_per_node))

        logged = [fit for fit in self._fits if fit.collective == name]
        near = [fit for fit in logged if distance(fit) <= math.log(_MAX_RANKS_RATIO)]
        near = [fit for fit in near if nodes > 1 or fit.jobs[0].nodes == 1]
        if near:
            return min(near, key=lambda fit: (fit.library != self._preferred, distance(fit)))
        why = f"The logs have no {name}"
        if logged:
            nearest = min(logged, key=distance)
            why = (
                f"The logs' {name} ran on {_span(nearest)} with {nearest.ranks_per_node} per "
                f"node, and this one on {nodes} with {ranks_per_node} (strategy.workers_per_node)"
            )
        self._notes[f"{why}, so it is predicted from its messages."] = None
        return None

    def _on_this_network(self, fit: CollectiveFit, size: int, nodes: int, sharers: int) -> float:
        """Adjust a fit's bytes for bandwidth and other groups, and its rounds for latency."""
        assert self._logs is not None
        logs, network = self._logs, self._network
        bandwidth = logs.bandwidth or network.bandwidth or math.inf
        seconds = collective_seconds(fit, bandwidth, size, nodes)
        on_links = link_bytes(fit.collective, size, nodes, fit.ranks_per_node) / bandwidth
        slower = (logs.link_bandwidth or 1.0) / (network.bandwidth or 1.0)
        stretch = sharers * (slower if logs.link_bandwidth and network.bandwidth else 1.0)
        later = 2 * (network.link_latency - logs.link_latency) * math.ceil(math.log2(nodes))
        changed = seconds + min(on_links, seconds) * (stretch - 1) + later
        return max(changed, min(on_links, seconds) * stretch, seconds * 1e-3)

    def _note_use(self, fit: CollectiveFit, size: int, nodes: int, ranks_per_node: int) -> None:
        name, first, last = fit.collective, fit.jobs[0].nodes, fit.jobs[-1].nodes
        spread = f" (±{fit.uncertainty:.1%})" if fit.uncertainty else ""
        notes = [
            f"{name} takes the time of the {fit.library.upper()} library, fitted to logs of "
            f"{_span(fit)}{spread}. It loads no simulated link, so uplinks, "
            "degraded links and other traffic do not slow it. Name an algorithm to include them."
        ]
        doublings = max(0.0, math.log2(nodes / last), math.log2(first / nodes))
        if doublings:
            checked = "Only one node count was logged, so its growth is assumed."
            if fit.holdout_error is not None:
                checked = f"With the largest held out, the error was {fit.holdout_error:.0%}."
            notes.append(
                f"Extrapolated: {name} on {nodes} nodes is outside the measured {_span(fit)}. "
                + checked
            )
        nearest = min(fit.jobs, key=lambda job: abs(math.log(job.nodes / nodes)))
        if size > (largest := nearest.sizes[-1]):
            notes.append(
                f"Extrapolated: {name} of {show_bytes(size)} is beyond the largest measured, "
                f"{show_bytes(largest)}."
            )
        if ranks_per_node != fit.ranks_per_node:
            notes.append(
                f"Extrapolated: {name} has {ranks_per_node} ranks per node, and takes the time "
                f"measured with {fit.ranks_per_node}."
            )
        self._notes |= dict.fromkeys(notes)
        doublings += max(0.0, math.log2(max(size, 1) / max(largest, 1)))
        doublings += abs(math.log2(ranks_per_node / fit.ranks_per_node))
        error = _UNCHECKED_ERROR if fit.holdout_error is None else fit.holdout_error
        growth = math.log1p(_MEDIAN_TO_95 * error * math.sqrt(doublings))
        self.uncertainty = max(self.uncertainty, math.hypot(fit.uncertainty, growth))
