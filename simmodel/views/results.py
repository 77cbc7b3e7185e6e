"""Results as tables in a terminal.

What `batch` wrote, and what to do with it.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from rich.console import RenderableType
from rich.table import Table

from ..api.batch import RESULTS_FOLDER, Batch
from ..spec.bundled import Bundled
from ..spec.cluster import Cluster
from ..spec.results import CAUSE_WORDS, CriticalPath, Phase, Result
from ..spec.units import counted, show_bytes, show_seconds
from .console import facts, plain, show, table
from .studies import failure_facts

_WORKER_ROWS, _HOT_ROWS, _FLOW_ROWS, _TOPIC_ROWS = 8, 3, 20, 50
_MOVED = ("disk_bytes_read", "disk_bytes_written", "bytes_to_device", "bytes_from_device")


def headline(result: Result) -> str:
    kind = result.scenario["workload"]["kind"]
    strategy = result.scenario["strategy"]
    model = "" if result.dependency is None else f" under model {strategy['model']}"
    model = f" under scheme {strategy['scheme']}" if kind in ("nmf", "ntf") else model
    where = f"on {counted(len(set(result.placement)), 'node')}"
    if executor := result.provenance.executor:
        where = f"as {'MPI ranks' if executor == 'mpi' else executor}"
    if kind == "traffic":
        return f"{result.name}: {counted(len(result.flows), 'flow')}"
    threads = len(result.workers[0].threads)
    where = f"of {threads} threads {where}" if threads > 1 else where
    where = where if strategy["device"] == "cpu" else f"with {strategy['device']} {where}"
    return f"{result.name}: {kind}{model}, {counted(len(result.workers), 'worker')} {where}"


def _phase(phase: Phase) -> str:
    sizes = {
        "sent": phase.bytes,
        "read": phase.disk_bytes_read,
        "written": phase.disk_bytes_written,
    }
    moved = (f"{show_bytes(size)} {how}" for how, size in sizes.items() if size)
    return ", ".join([show_seconds(phase.seconds), *moved])


def summary(result: Result) -> Iterator[tuple[str, str]]:
    time = f"{show_seconds(result.seconds)} {result.source}"
    iterations = len(result.iteration_seconds)
    if iterations > 1:
        time += f" ({iterations:,} iterations of {show_seconds(result.seconds / iterations)})"
    yield "time", time
    if interval := result.interval:
        span = f"{show_seconds(interval.low_seconds)} to {show_seconds(interval.high_seconds)}"
        count = len(interval.samples)
        basis = f"{count} replications" if count > 1 else "the calibration's uncertainty"
        yield "95% interval", f"{span}, from {basis}"
    beside = result.total_seconds > result.seconds * 1.01
    for label, phase in (("loading", result.phases.load), ("evaluation", result.phases.evaluate)):
        if beside and phase.seconds:
            yield label, _phase(phase)
    yield from failure_facts(result)
    if beside:
        yield "in all", show_seconds(result.total_seconds)
    read, written, uploaded, downloaded = (
        sum(getattr(worker, name) for worker in result.workers) for name in _MOVED
    )
    if total := sum(worker.seconds for worker in result.workers):
        awaited = ["network", *["disk"] * bool(read + written), *["copies"] * bool(uploaded)]
        parts = {
            "compute": "compute",
            f"{', '.join(awaited)} and peers": "wait",
            "locks": "lock_wait",
        }
        shares = {
            label: sum(getattr(worker, f"{name}_seconds") for worker in result.workers) / total
            for label, name in parts.items()
        }
        yield "split", ", ".join(f"{share:.0%} {label}" for label, share in shares.items())
    yield "traffic", show_bytes(result.bytes_sent)
    if read + written:
        yield "disk", f"{show_bytes(read)} read, {show_bytes(written)} written"
    if uploaded + downloaded:
        yield "device", f"{show_bytes(uploaded)} copied to it, {show_bytes(downloaded)} from it"
    if peak := max(worker.peak_memory_bytes for worker in result.workers):
        fit = "" if result.fits else ", which does not fit"
        yield "memory", f"{show_bytes(peak)} a worker at the peak{fit}"
    if result.cost is not None:
        yield "cost", f"{result.cost:,.2f}" if result.cost >= 1 else f"{result.cost:.3g}"
    for name, value in (result.quality or {}).items():
        if value is not None:
            yield name.replace("_", " "), f"{value:,.6g}"
    if result.target_seconds is not None:
        yield "target", f"reached after {show_seconds(result.target_seconds)}"
    elif result.target_reached is not None:
        yield "target", f"not reached in {iterations:,} iterations"
    yield "bottleneck", result.bottleneck
    if result.critical_path:
        yield "why", result.critical_path.summary


def _workers(result: Result) -> Table:
    """Of many, those who compute most and least."""
    shown = list(range(len(result.workers)))
    if len(shown) > _WORKER_ROWS:
        shown.sort(key=lambda number: -result.workers[number].compute_seconds)
        shown = shown[: _WORKER_ROWS // 2] + shown[-_WORKER_ROWS // 2 :]
    rows = [
        (
            number,
            result.placement[number],
            *map(show_seconds, (w.compute_seconds, w.wait_seconds, w.lock_wait_seconds)),
            *map(show_bytes, (w.bytes_sent, w.bytes_received, w.peak_memory_bytes)),
        )
        for number, w in ((number, result.workers[number]) for number in shown)
    ]
    headings = ("worker", "node", "compute", "wait", "locks", "sent", "received", "memory")
    drawn = table(headings, rows, left=2)
    if len(shown) < len(result.workers):
        drawn.caption = f"the busiest and idlest of {len(result.workers):,}; --json has all"
    return drawn


def _critical_path(path: CriticalPath) -> Iterator[Table]:
    def spent(seconds: float) -> tuple[str, str]:
        return show_seconds(seconds), f"{seconds / path.seconds:.0%}"

    parts = ((CAUSE_WORDS[part.cause], *spent(part.seconds)) for part in path.parts)
    yield table(("critical path", "time", "share"), parts)
    places = ((p.what, f"{p.count:,}", *spent(p.seconds)) for p in path.places[:_HOT_ROWS])
    yield table(("most of it", "times", "time", "share"), places)


def _details(result: Result) -> Iterator[Table]:
    if result.critical_path:
        yield from _critical_path(result.critical_path)
    if result.terms:
        terms = ((t.part, t.kind, t.formula, show_seconds(t.seconds)) for t in result.terms)
        yield table(("part", "term", "formula for one iteration", "all iterations"), terms, left=3)
    if result.named_phases:
        named = (
            (each.name, show_seconds(each.seconds), show_seconds(each.longest_seconds))
            for each in result.named_phases
        )
        yield table(("phase", "a worker's mean", "longest"), named)
    if topics := result.top_words:
        words = ((number, " ".join(each)) for number, each in enumerate(topics[:_TOPIC_ROWS]))
        drawn = table(("topic", "top words"), words, left=2)
        if len(topics) > _TOPIC_ROWS:
            drawn.caption = f"{_TOPIC_ROWS} of {len(topics):,}; --json has all"
        yield drawn
    if result.flows:
        flows = zip(result.scenario["workload"]["flows"][:_FLOW_ROWS], result.flows, strict=False)
        rows = (
            (f["source"], f["destination"], f["size"], f["start"], show_seconds(end.finish_seconds))
            for f, end in flows
        )
        yield table(("from", "to", "size", "start", "finish"), rows, left=2)
    elif not result.terms:
        yield _workers(result)
    if len(result.curve) > 1:
        points = [*result.curve[: -1 : -(-len(result.curve) // _WORKER_ROWS)], result.curve[-1]]
        names = [name for name, value in (result.quality or {}).items() if value is not None]
        curve = (
            (p["iteration"], show_seconds(p["seconds"] or 0), *(f"{p[n]:.6g}" for n in names))
            for p in points
        )
        yield table(
            ("iteration", "time", *(name.replace("_", " ") for name in names)), curve, left=0
        )
    if links := result.links[:_HOT_ROWS]:
        busy = (
            (f"{n.source} → {n.destination}", show_bytes(n.bytes), f"{n.utilization:.0%}")
            for n in links
        )
        yield table(("busiest links", "carried", "busy"), busy)
    if locks := [lock for lock in result.locks[:_HOT_ROWS] if lock.contended]:
        hot = (
            (f"row {n.row}", n.acquisitions, n.contended, show_seconds(n.wait_seconds))
            for n in locks
        )
        yield table(("hottest locks", "taken", "contended", "waited"), hot)


def show_result(result: Result) -> None:
    warning = [plain(result.warning, "bold red")] if result.warning else []
    parts: list[RenderableType] = [
        plain(headline(result), "bold"),
        facts(summary(result)),
        *_details(result),
    ]
    show([*warning, *parts], [note for note in result.notes if note != result.warning])


def show_import(cluster: Cluster, nodes: int, saved: str) -> None:
    line = f"{cluster.description}. "
    line += f"Saved {saved}: {counted(nodes, 'node')} on a {cluster.network.kind}."
    show([plain(line)], cluster.assumptions)


def show_bundled(bundled: Bundled) -> None:
    show(
        table((heading, "what it is"), ((entry.name, entry.description) for entry in entries), 2)
        for heading, entries in (
            ("scenario", bundled.scenarios),
            ("cluster", bundled.clusters),
            ("accelerator", bundled.accelerators),
        )
    )


def show_reading(notes: Sequence[str], stream: TextIO) -> None:
    """As comments, so that the output can still be pasted into a scenario."""
    for note in notes:
        print(f"# {plain(note)}", file=stream)


def show_shape(shape: object) -> None:
    keys = {key: value for key, value in vars(shape).items() if value is not None}
    print("shape:", *(f"  {key}: {value}" for key, value in keys.items()), sep="\n")


def show_batch(batch: Batch) -> None:
    folder = Path(batch.script).parent
    rows = [(c.name, c.ranks, c.nodes, show_seconds(c.estimated_seconds)) for c in batch.cases]
    steps = [
        ("copy", f"{folder} to a place that the cluster's nodes share"),
        ("submit", shlex.join(["sbatch", batch.script])),
        ("bring home", str(folder / RESULTS_FOLDER)),
    ]
    headline = f"{counted(len(batch.cases), 'case')} on {counted(batch.nodes, 'node')}"
    cases = table(("case", "ranks", "nodes", "estimated"), rows)
    show([plain(headline, "bold"), cases, facts(steps)], batch.notes)
