"""Prints the result of one job in the terminal, and the output of the smaller commands."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from rich.console import RenderableType
from rich.table import Table

from ..spec.cluster import Cluster
from ..spec.results import CAUSE_LABELS, CriticalPath, Interval, Phase, Result
from ..spec.token_words import parallelism_words, throughput_words, tokens_words
from ..spec.units import format_count, show_bytes, show_cost, show_seconds
from .console import facts_table, literal, make_table, print_blocks

if TYPE_CHECKING:
    from ..api.batch import Batch
    from ..spec.bundled import Bundled

_MAX_WORKER_ROWS, _MAX_CURVE_ROWS, _MAX_HOT_ROWS, _MAX_FLOWS, _MAX_TOPICS = 8, 8, 3, 20, 50
_TRANSFER_FIELDS = ("disk_bytes_read", "disk_bytes_written", "bytes_to_device", "bytes_from_device")
_NAMED_SHARE = 0.05
_MEASURED = {
    "fitted": "the fit to your runs",
    "calibrated": "calibrated costs",
    "logged": "benchmark logs",
}
_ORIGINS = _MEASURED | {
    "stated": "stated times",
    "datasheet": "datasheets",
    "assumed": "assumed speeds",
    "uncalibrated": "an uncalibrated network",
    "borrowed": "the reference machine's costs",
}


def headline(result: Result) -> str:
    """Return one line that says which job ran, with which strategy, and where."""
    kind = result.scenario["workload"]["kind"]
    strategy = result.scenario["strategy"]
    model = "" if result.dependency is None else f" under model {strategy['model']}"
    model = f" under scheme {strategy['scheme']}" if kind in ("nmf", "ntf") else model
    where = f"on {format_count(len(set(result.placement)), 'node')}"
    if executor := result.provenance.executor:
        where = f"as {'MPI ranks' if executor == 'mpi' else executor}"
    if result.flows:
        return f"{result.name}: {format_count(len(result.flows), 'flow')}"
    threads = len(result.workers[0].threads)
    where = f"of {threads} threads {where}" if threads > 1 else where
    where = where if strategy["device"] == "cpu" else f"with {strategy['device']} {where}"
    return f"{result.name}: {kind}{model}, {format_count(len(result.workers), 'worker')} {where}"


def _phase_text(phase: Phase) -> str:
    sizes = {
        "sent": phase.bytes,
        "read": phase.disk_bytes_read,
        "written": phase.disk_bytes_written,
    }
    moved = (f"{show_bytes(size)} {how}" for how, size in sizes.items() if size)
    return ", ".join([show_seconds(phase.seconds), *moved])


def other_phases(result: Result) -> dict[str, Phase]:
    """Return the phases before and after training, by their labels."""
    phases = result.phases
    return {"start-up": phases.startup, "loading": phases.load, "evaluation": phases.evaluate}


def dominant_phases(result: Result) -> str:
    """Return words to follow the total time, if most of it goes to phases other than training."""
    total = result.total_seconds
    seconds = {label: phase.seconds for label, phase in other_phases(result).items()}
    if sum(seconds.values()) <= total / 2:
        return ""
    longest = sorted(seconds.items(), key=lambda each: -each[1])
    shares = (f"{label} {time / total:.0%}" for label, time in longest if time >= 0.05 * total)
    return f", mostly outside training ({', '.join(shares)})"


def failure_facts(result: Result) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on what checkpoints and node failures cost."""
    if result.phases.checkpoint.seconds:
        yield "checkpoints", show_seconds(result.phases.checkpoint.seconds)
    if (outlook := result.failures) is None:
        return
    line = (
        f"A node fails every {show_seconds(outlook.mtbf_seconds)} on average, or "
        f"{outlook.expected_failures:,.3g} times per run. With restarts, expect "
        f"{show_seconds(outlook.expected_seconds)}."
    )
    if outlook.likely_within_seconds is not None:
        line += f" 95% of runs finish within {show_seconds(outlook.likely_within_seconds)}."
    yield "failures", line
    every, advice = outlook.best_interval_iterations, "Save no checkpoints"
    if every < len(result.iteration_seconds):
        interval = show_seconds(outlook.best_interval_seconds)
        advice = f"Save a checkpoint every {interval} (checkpoint.every={every})"
    yield "best interval", f"{advice}, and expect {show_seconds(outlook.seconds_at_best)}."


def _interval_text(interval: Interval, seconds: float) -> str:
    low, high = show_seconds(interval.low_seconds), show_seconds(interval.high_seconds)
    span = f"{low} to {high}"
    if low == high and seconds:
        reach = interval.high_seconds / seconds - 1
        span = f"within {100 * reach:.1g}% of that" if reach > 1e-6 else "exactly that"
    causes = [f"{count} replications"] if (count := len(interval.samples)) > 1 else []
    if uncertainty := interval.uncertainty:
        main = [origin for origin, share in uncertainty.shares.items() if share >= _NAMED_SHARE]
        causes += (_ORIGINS[origin] for origin in main)
    text = f"{span}, from {' and '.join(causes)}"
    if uncertainty and uncertainty.doublings >= 0.5 and {*main} & {*_MEASURED}:
        factor = f"{float(f'{2**uncertainty.doublings:.2g}'):,g}"
        text += f", for a job {factor} times beyond those measured"
    return text


def phase_share(result: Result, seconds: float) -> str:
    """Return a named phase's share of the training time. A small one keeps a decimal."""
    share = seconds / result.seconds if result.seconds else 0.0
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def phase_split(result: Result) -> str:
    """Return the shares of the named phases, such as "30% forward, 4.1% pipeline bubble"."""
    return ", ".join(f"{phase_share(result, p.seconds)} {p.name}" for p in result.named_phases)


def _waits_for_locks(result: Result) -> bool:
    return any(worker.lock_wait_seconds for worker in result.workers)


def _time_split(result: Result, uses_disk: bool, copies: bool) -> str:
    awaited = ["the network"]
    if uses_disk:
        awaited.append("the disk")
    if copies:
        awaited.append("device copies")
    parts = {"computing": "compute", f"waiting for {', '.join(awaited)} or other workers": "wait"}
    if _waits_for_locks(result):
        parts["waiting for locks"] = "lock_wait"
    total = result.seconds * len(result.workers)
    shares = {
        label: sum(getattr(worker, f"{name}_seconds") for worker in result.workers) / total
        for label, name in parts.items()
    }
    if (idle := 1 - sum(worker.seconds for worker in result.workers) / total) >= 0.005:
        shares["idle after finishing early"] = idle
    return "; ".join(f"{share:.0%} {label}" for label, share in shares.items())


def token_facts(result: Result) -> Iterator[tuple[str, str]]:
    """Yield labelled lines on the throughput and the layout of a job that counts tokens."""
    if result.tokens_per_second is None:
        return
    yield "throughput", throughput_words(result)
    if result.mfu is not None:
        yield "MFU", f"{result.mfu:.1%} of the peak FLOP/s go into the model"
    yield "layout", parallelism_words(result)


def summary(result: Result) -> Iterator[tuple[str, str]]:
    """Yield the main figures of a result as pairs of a label and its text."""
    work = "" if result.tokens_per_second is None else f" for {tokens_words(result)}"
    time = f"{show_seconds(result.seconds)} {result.source}{work}"
    iterations = len(result.iteration_seconds)
    if iterations > 1:
        time += f" ({iterations:,} iterations of {show_seconds(result.seconds / iterations)})"
    yield "time", time
    if result.interval:
        yield "95% interval", _interval_text(result.interval, result.seconds)
    yield from token_facts(result)
    has_other_phases = result.total_seconds > result.seconds * 1.01
    for label, phase in other_phases(result).items():
        if has_other_phases and phase.seconds:
            yield label, _phase_text(phase)
    yield from failure_facts(result)
    if has_other_phases:
        yield "total time", f"{show_seconds(result.total_seconds)}{dominant_phases(result)}"
    read, written, uploaded, downloaded = (
        sum(getattr(worker, name) for worker in result.workers) for name in _TRANSFER_FIELDS
    )
    if result.seconds:
        yield "time split", _time_split(result, bool(read + written), bool(uploaded))
    yield "traffic", show_bytes(result.bytes_sent)
    if read + written:
        yield "disk", f"{show_bytes(read)} read, {show_bytes(written)} written"
    if uploaded + downloaded:
        yield "device", f"{show_bytes(uploaded)} copied to it, {show_bytes(downloaded)} copied back"
    if peak := max(worker.peak_memory_bytes for worker in result.workers):
        fit = "" if result.fits else ", which does not fit"
        yield "memory", f"{show_bytes(peak)} per worker at peak{fit}"
    if result.cost is not None:
        yield "cost", f"{show_cost(result.cost, result.currency)}{work}"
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


def _workers_table(result: Result) -> Table:
    """Return a row per worker or, if there are many, for those that compute most and least."""
    shown = list(range(len(result.workers)))
    if len(shown) > _MAX_WORKER_ROWS:
        shown.sort(key=lambda number: -result.workers[number].compute_seconds)
        shown = shown[: _MAX_WORKER_ROWS // 2] + shown[-_MAX_WORKER_ROWS // 2 :]
    times = {"compute": "compute_seconds", "wait": "wait_seconds"}
    if _waits_for_locks(result):
        times["lock wait"] = "lock_wait_seconds"
    rows = [
        (
            number,
            result.placement[number],
            *(show_seconds(getattr(w, name)) for name in times.values()),
            *map(show_bytes, (w.bytes_sent, w.bytes_received, w.peak_memory_bytes)),
        )
        for number, w in ((number, result.workers[number]) for number in shown)
    ]
    headings = ("worker", "node", *times, "sent", "received", "memory")
    table = make_table(headings, rows, left=2)
    if len(shown) < len(result.workers):
        table.caption = f"The most and least busy of {len(result.workers):,}. Use --json for all."
    return table


def _critical_path_tables(path: CriticalPath) -> Iterator[Table]:
    def spent(seconds: float) -> tuple[str, str]:
        return show_seconds(seconds), f"{seconds / path.seconds:.0%}"

    parts = ((CAUSE_LABELS[part.cause], *spent(part.seconds)) for part in path.parts)
    yield make_table(("critical path", "time", "share"), parts)
    places = ((p.what, f"{p.count:,}", *spent(p.seconds)) for p in path.places[:_MAX_HOT_ROWS])
    yield make_table(("longest parts of the path", "count", "time", "share"), places)


def _details(result: Result) -> Iterator[Table]:
    if result.named_phases:
        named = (
            (
                each.name,
                phase_share(result, each.seconds),
                *map(show_seconds, (each.seconds, each.longest_seconds)),
            )
            for each in result.named_phases
        )
        yield make_table(("phase", "share", "mean per worker", "slowest worker"), named)
    if result.critical_path:
        yield from _critical_path_tables(result.critical_path)
    if result.terms:
        terms = ((t.part, t.kind, t.formula, show_seconds(t.seconds)) for t in result.terms)
        table = make_table(("part", "term", "formula per iteration", "total time"), terms, left=3)
        table.caption = "The manual's page on the cost model explains the symbols."
        yield table
    if topics := result.top_words:
        words = ((number, " ".join(each)) for number, each in enumerate(topics[:_MAX_TOPICS]))
        table = make_table(("topic", "top words"), words, left=2)
        if len(topics) > _MAX_TOPICS:
            table.caption = f"Showing {_MAX_TOPICS} of {len(topics):,}. Use --json for all."
        yield table
    if result.flows:
        flows = zip(result.scenario["workload"]["flows"][:_MAX_FLOWS], result.flows, strict=False)
        rows = (
            (f["source"], f["destination"], f["size"], f["start"], show_seconds(end.finish_seconds))
            for f, end in flows
        )
        yield make_table(("from", "to", "size", "start", "finish"), rows, left=2)
    elif not result.terms:
        yield _workers_table(result)
    if len(result.curve) > 1:
        stride = math.ceil(len(result.curve) / _MAX_CURVE_ROWS)
        points = [*result.curve[:-1:stride], result.curve[-1]]
        names = [name for name, value in (result.quality or {}).items() if value is not None]
        curve = (
            (p["iteration"], show_seconds(p["seconds"] or 0), *(f"{p[n]:.6g}" for n in names))
            for p in points
        )
        yield make_table(
            ("iteration", "time", *(name.replace("_", " ") for name in names)), curve, left=0
        )
    if links := result.links[:_MAX_HOT_ROWS]:
        busy = (
            (f"{n.source} → {n.destination}", show_bytes(n.bytes), f"{n.utilization:.0%}")
            for n in links
        )
        yield make_table(("busiest links", "traffic", "utilization"), busy)
    if locks := [lock for lock in result.locks[:_MAX_HOT_ROWS] if lock.contended]:
        hot = (
            (f"row {n.row}", n.acquisitions, n.contended, show_seconds(n.wait_seconds))
            for n in locks
        )
        yield make_table(("most contended locks", "acquired", "contended", "total wait"), hot)


def show_result(result: Result) -> None:
    """Print a simulated, estimated or measured result."""
    warning = [literal(result.warning, "bold red")] if result.warning else []
    parts: list[RenderableType] = [
        literal(headline(result), "bold"),
        facts_table(summary(result)),
        *_details(result),
    ]
    print_blocks([*warning, *parts], [note for note in result.notes if note != result.warning])


def show_import(cluster: Cluster, nodes: int, saved: str) -> None:
    """Print what `import-cluster` saved, and what it had to assume."""
    line = f"{cluster.description}. "
    line += f"Saved {saved}: {format_count(nodes, 'node')} on a {cluster.network.kind}."
    print_blocks([literal(line)], cluster.assumptions)


def show_bundled(bundled: Bundled) -> None:
    """Print the bundled scenarios, clusters, accelerators and processors."""
    print_blocks(
        make_table(
            (heading, "description"), ((entry.name, entry.description) for entry in entries), 2
        )
        for heading, entries in (
            ("scenario", bundled.scenarios),
            ("cluster", bundled.clusters),
            ("accelerator", bundled.accelerators),
            ("processor (cpu)", bundled.processors),
        )
    )


def show_reading_notes(notes: Sequence[str], stream: TextIO) -> None:
    """Print how a data file was read, as comments that can be pasted into a scenario."""
    for note in notes:
        print(f"# {literal(note)}", file=stream)


def show_shape(shape: object) -> None:
    """Print a data file's shape as YAML."""
    keys = {key: value for key, value in vars(shape).items() if value is not None}
    print("shape:", *(f"  {key}: {value}" for key, value in keys.items()), sep="\n")


def show_batch(batch: Batch) -> None:
    """Print the cases of a Slurm batch, and the steps to submit it."""
    from ..api.batch import RESULTS_FOLDER

    folder = Path(batch.script).parent
    rows = [(c.name, c.ranks, c.nodes, show_seconds(c.estimated_seconds)) for c in batch.cases]
    steps = [
        ("1.", f"Copy {folder} to a file system that the cluster's nodes share."),
        ("2.", f"Submit the job: {shlex.join(['sbatch', batch.script])}"),
        ("3.", f"When it has finished, copy {folder / RESULTS_FOLDER} back."),
    ]
    title = f"{format_count(len(batch.cases), 'case')} on {format_count(batch.nodes, 'node')}"
    cases = make_table(("case", "ranks", "nodes", "estimated time"), rows)
    print_blocks([literal(title, "bold"), cases, facts_table(steps)], batch.notes)
