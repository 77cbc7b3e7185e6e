"""`calibrate --logs`: fit benchmark logs, and put the costs into a cluster."""

from __future__ import annotations

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...cluster.nodes import Nodes
from ...cluster.placement import shares_one_machine
from ...spec.calibration import MOST_UNCERTAINTY, Calibration, LogFits, LoggedBenchmark
from ...spec.cluster import MAX_NODES, Cluster
from ...spec.collectives import COLLECTIVES
from ...spec.errors import InputError
from ...spec.loading import Overrides, Source, load_cluster, load_scenario
from ...spec.units import show_bytes, write_rate, write_seconds
from ...spec.yaml_files import Origins
from . import replay
from .fits import (
    Jobs,
    Kind,
    Links,
    NetworkFit,
    chosen_runs,
    fit_collectives,
    implied_network,
    jobs_of,
    measured,
    peak_rate,
    written_rate,
    written_seconds,
)
from .reading import read_logs
from .replay import replayed
from .runs import JobShape, PlacedRun

_SMALL_BYTES = 2**16


def calibrate_from_logs(
    logs: str | Path | Sequence[str | Path],
    scenario: Source | None = None,
    *,
    cluster: Source | None = None,
    overrides: Overrides | None = None,
    nodes: int | Sequence[int] | None = None,
    ranks_per_node: int | Sequence[int] | None = None,
) -> Cluster:
    """The cluster of `scenario` or `cluster`, by default a star, with the costs that logs show.

    `logs` are files or folders. `nodes` and `ranks_per_node` speak for logs that do not say: one
    number for all, or one for each of `logs`. The result's `calibration.logs.unreproduced` has
    every row that it does not reproduce.
    """
    runs = _read([logs] if isinstance(logs, str | Path) else logs, nodes, ranks_per_node)
    described, origins = _described(replay.usable(runs), scenario, cluster, overrides)
    with origins.locating():
        return _calibrated(described, runs)


def _for_each(counts: int | Sequence[int] | None, paths: int, flag: str) -> Sequence[int | None]:
    given = [counts] if isinstance(counts, int) else list(counts or ())
    if not all(isinstance(count, int) and 1 <= count <= MAX_NODES for count in given):
        raise InputError(f"expected a whole number from 1 to {MAX_NODES:,}", where=flag)
    if len(given) not in (0, 1, paths):
        problem = f"is given {len(given)} times for {paths} --logs; give it once, or once for each"
        raise InputError(problem, where=flag)
    return given * (paths // len(given)) if given else [None] * paths


def _read(
    paths: Sequence[str | Path],
    nodes: int | Sequence[int] | None,
    ranks_per_node: int | Sequence[int] | None,
) -> list[PlacedRun]:
    if not paths or "" in paths:
        raise InputError("name a file or a folder", where="--logs")
    counts = _for_each(nodes, len(paths), "--nodes")
    per_node = _for_each(ranks_per_node, len(paths), "--ranks-per-node")
    runs, seen = [], set[Path]()
    for path, count, each in zip(paths, counts, per_node, strict=True):
        runs += read_logs(Path(path), JobShape(count, None, each), seen)
    return replay.mark_other_memory_unused(runs)


def _described(
    runs: Sequence[PlacedRun],
    scenario: Source | None,
    cluster: Source | None,
    overrides: Overrides | None,
) -> tuple[Cluster, Origins]:
    """Where no cluster of several nodes is described, the logs' largest job stands for one."""
    count, found = max(each.nodes for each in runs), None
    if scenario is not None:
        loaded = load_scenario(scenario, overrides, cluster)
        found = loaded.scenario.cluster, loaded.origins
    elif cluster is not None:
        found = load_cluster(cluster, overrides)
    if found:
        with found[1].locating():
            if count == 1 or not shares_one_machine(found[0], Nodes(found[0].nodes)):
                return found
    star = {
        "description": "Fitted to benchmark logs",
        "assumptions": [
            "Assumed: a star, with the nodes and cores that the logs used "
            "(cluster.nodes.0.count and .cores). "
            "`calibrate --logs --cluster` keeps a described topology."
        ],
        "nodes": [{"count": count, "cores": max(each.ranks_per_node for each in runs)}],
    }
    own = {k: v for k, v in (overrides or {}).items() if not found or k.startswith("cluster.")}
    return load_cluster(star, own)


def _calibrated(cluster: Cluster, runs: Sequence[PlacedRun]) -> Cluster:
    usable, stored = replay.usable(runs), cluster.calibration or Calibration()
    fit = NetworkFit(cluster, cluster.network, stored.between_nodes, stored.within_node)
    apart, together = chosen_runs(usable, within_node=False), chosen_runs(usable, within_node=True)
    logged = jobs_of(usable)
    between, implied = measured(apart), implied_network(logged)
    if not (implied and implied.peak):
        implied = implied_network(logged, rooted=True)
    if implied and not (between and between.peak) and fit.route()[1] is None:
        fit.fit_between_nodes(replace(between or implied, peak=implied.peak))
        fit.notes.append(
            "No log has large messages between two nodes alone, so the links are taken to be the "
            "slowest that the collectives allow."
        )
    elif between:
        fit.fit_between_nodes(between)
    if within := measured(together):
        fit.fit_within_node(within)
    elif rings := [r for r in usable if r.run.measures == "shift" and r.ranks_per_node > 1]:
        fit.widen_within_node(max(peak_rate(each.rows) for each in rings))
    if between and between.uncertainty >= MOST_UNCERTAINTY:
        fit.notes.append("The logs disagree by more than twofold. Are they all of one machine?")
    sizes = [row.size_bytes for r in usable if r.run.library != "tcp" for row in r.rows]
    if (smallest := min(sizes, default=0)) > _SMALL_BYTES:
        fit.notes.append(
            f"The logs start at {show_bytes(smallest)}, so the times of much smaller messages are "
            "guesses, and may be far too long. Add a log that starts at a few bytes."
        )
    uses = {each: str(each.run.measures) for each in usable if each.run.measures in COLLECTIVES}
    uses |= dict.fromkeys(apart, "between nodes") | dict.fromkeys(together, "within a node")
    one_way: dict[str, dict[int, float]] = (
        {apart[0].run.library: between.one_way} if between else {}
    )
    costs = {"between_nodes": fit.between_nodes, "within_node": fit.within_node}
    origin = {"executor": "logs", "date": datetime.date.today().isoformat()}
    logs = _log_fits(fit, logged, one_way, replay.benchmarks(runs, uses), stored.logs)
    calibration = stored.model_copy(update=costs | ({} if stored.kernels else origin))
    notes = (*cluster.assumptions, *replay.assumptions(runs), *fit.notes)
    changes = {"network": fit.network, "assumptions": tuple(dict.fromkeys(notes))}
    return replayed(
        cluster.model_copy(update=changes | {"calibration": calibration}), logs, runs, uses
    )


def _log_fits(
    fit: NetworkFit,
    logged: Mapping[Kind, Jobs],
    one_way: Mapping[str, Mapping[int, float]],
    benchmarks: tuple[LoggedBenchmark, ...],
    stored: LogFits | None,
) -> LogFits:
    """An earlier fit stays, unless these logs replace it or the links have changed since."""
    network, implied = fit.network, implied_network(logged)
    latency, bandwidth = fit.message()
    bandwidth = max(bandwidth or 0.0, implied.peak if implied else 0.0)
    fits = list(fit_collectives(logged, Links(latency, bandwidth or math.inf, one_way)))
    if stored and stored.link_bandwidth in (None, network.bandwidth):
        kinds = [(old.collective, old.library, old.ranks_per_node) for old in stored.collectives]
        fits += [old for old, k in zip(stored.collectives, kinds, strict=True) if k not in logged]
        benchmarks = tuple(dict.fromkeys(stored.benchmarks + benchmarks))
    return LogFits(
        benchmarks=benchmarks,
        latency=written_seconds(latency),
        bandwidth=written_rate(bandwidth) if bandwidth else None,
        link_bandwidth=network.bandwidth and write_rate(network.bandwidth),
        link_latency=write_seconds(network.link_latency),
        collectives=fits,
    )
