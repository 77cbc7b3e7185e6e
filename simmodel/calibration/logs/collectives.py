"""Fits of the library's collectives, in the form that `cost.growth` gives."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...cost.growth import along, collective_seconds, link_bytes
from ...spec.collectives import COLLECTIVES, Collective
from ...spec.logs import CollectiveFit, MeasuredJob
from .channels import Measured
from .repeats import Repeated, repeated, uncertainty, written_curve, written_share
from .runs import PlacedRun, Row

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
