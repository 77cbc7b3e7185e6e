"""The report's section that compares several results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from ...spec.results import Result
from ...spec.study_results import (
    Row,
)
from .accuracy import paired_panels
from .choices import (
    rows_table,
    split_panel,
    winner_sentences,
)
from .html import Panel, Section
from .results import quality_panels, shared_description
from .sweeps import curve_panels


def _result_row(label: str, result: Result) -> Row:
    workers, strategy = result.workers, result.scenario["strategy"]
    name = str(strategy.get("model" if result.dependency else "scheme", ""))
    rate = result.tokens_per_second
    return Row(
        settings={"": label},
        status="ok",
        feasible=result.fits,
        reason=None if result.fits else "does not fit",
        total_seconds=result.total_seconds,
        cost=result.cost,
        currency=result.currency,
        nodes=len(set(result.placement)),
        workers=len(workers),
        strategy=name if rate is None else "",
        compute_seconds=fmean(worker.compute_seconds for worker in workers),
        wait_seconds=fmean(worker.wait_seconds for worker in workers),
        lock_wait_seconds=fmean(worker.lock_wait_seconds for worker in workers),
        bytes_sent=result.bytes_sent,
        tokens=None if rate is None else round(rate * result.seconds),
        tokens_per_second=rate,
        mfu=result.mfu,
        peak_memory_bytes=max(worker.peak_memory_bytes for worker in workers),
    )


def _comparison_scaling_panels(results: Sequence[Result], rows: Sequence[Row]) -> Iterator[Panel]:
    """Yield time against workers, for results of one job on different numbers of workers."""
    points = [
        replace(
            row, settings={"workers": row.workers, "": f"{result.source} {row.strategy}".strip()}
        )
        for result, row in zip(results, rows, strict=True)
    ]
    if len({row.label for row in points}) == len(points) and len({r.workers for r in rows}) > 1:
        yield from curve_panels(points, "workers")


def comparison_section(results: Mapping[str, Result], notes: Sequence[str]) -> Section:
    """Return the section that compares several results."""
    rows = [_result_row(label, result) for label, result in results.items()]
    answer, paired = paired_panels(results)
    candidates = [
        row
        for row, result in zip(rows, results.values(), strict=True)
        if result.fits and (result.source == "measured" or not paired)
    ]
    if len(candidates) > len(answer):
        answer += winner_sentences(candidates)
    first, *others = (result.scenario["workload"] for result in results.values())
    if not (one_job := all(other == first for other in others)):
        answer.append("These results are of different workloads.")
    if too_large := [label for label, result in results.items() if not result.fits]:
        answer.append(f"These do not fit in memory: {', '.join(too_large)}.")
    panels = [
        *split_panel(rows),
        *(_comparison_scaling_panels([*results.values()], rows) if one_job else ()),
        *quality_panels(results),
        *paired,
        Panel("rows", "All results", "", [rows_table(rows, [""])]),
    ]
    answer[:0] = [f"{label}: {each.warning}" for label, each in results.items() if each.warning]
    title = shared_description(result.scenario for result in results.values()) or "Comparison"
    return Section(title, f"{len(results):,} results.", answer, (), panels, notes, "Comparison")
