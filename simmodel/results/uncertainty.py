"""How far a prediction can be trusted: its interval, and where it leaves what was measured."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..cost.machine import Machine
from ..job import Job
from ..spec.results import Interval, Source
from ..spec.units import show_bytes
from .metrics import Figures, mean_of

_LEEWAY = 2
"""Within this factor of what was measured, a size gets no note."""
_WIDEST = math.log(100)
"""A calibration widens an interval a hundredfold at most, whatever uncertainty it states."""


def interval_of(job: Job, source: Source, runs: Sequence[Figures]) -> Interval | None:
    """Student's over the replications; and for a prediction, the calibration's beside it."""
    samples = [run.seconds for run in runs]
    mean, drawn = float(np.mean(samples)), 0.0
    if len(samples) > 1:
        from scipy.special import stdtrit

        spread = np.std(samples, ddof=1) / math.sqrt(len(samples))
        drawn = float(stdtrit(len(samples) - 1, 0.975) * spread)
    share = 0.0 if source == "measured" else min(_uncertainty(job, mean_of(runs)), _WIDEST)
    if len(samples) == 1 and not share:
        return None
    low = mean - math.hypot(drawn, mean * -math.expm1(-share))
    return Interval(max(0.0, low), mean + math.hypot(drawn, mean * math.expm1(share)), samples)


def _uncertainty(job: Job, figures: Figures) -> float:
    """The busiest worker's computing is as sure as its kernels, and the rest as its messages."""
    if not figures.seconds:
        return 0.0
    machine = job.machine
    computing = min(1.0, float(figures.compute_seconds.max()) / figures.seconds)
    costs = machine.calibration
    channel = costs.between_nodes if len(job.site.used_nodes) > 1 else costs.within_node
    moving = max(channel.uncertainty if channel else 0.0, machine.library.uncertainty)
    return computing * machine.kernels.uncertainty + (1 - computing) * moving


def range_notes(job: Job) -> Iterator[str]:
    machine = job.machine
    yield from dict.fromkeys(_kernel_notes(machine))
    if (bed := machine.calibration.testbed) and (bed.ranks > bed.cores) != (
        job.processes > bed.cores
    ):
        yield (
            f"Outside the calibration: it timed messages among {bed.ranks} ranks on {bed.cores} "
            "cores, and ranks wait in another way once they outnumber the cores."
        )


def message_notes(job: Job, figures: Figures) -> Iterator[str]:
    costs, far = job.machine.calibration, len(job.site.used_nodes) > 1
    channel = costs.between_nodes if far else costs.within_node
    # No message is known to be larger than an even share, among the others, of an iteration's.
    least = (
        figures.bytes_sent.max() / len(figures.iteration_seconds) / max(1, 2 * job.processes - 2)
    )
    if channel and channel.largest and least > _LEEWAY * channel.largest:
        yield (
            f"Outside the calibration: workers exchange {show_bytes(least)} at a time, and it "
            f"timed messages of up to {show_bytes(channel.largest)}."
        )


def _kernel_notes(machine: Machine) -> Iterator[str]:
    for kernel, curve in machine.kernels.workload_curves():
        widths = [point.width for point in curve.points]
        largest = max(point.working_set for point in curve.points)
        if not min(widths) / _LEEWAY <= kernel.width <= max(widths) * _LEEWAY:
            span = f"{min(widths)} to {max(widths)}"
            yield f"Outside the calibration: {kernel.name} at width {kernel.width}, not {span}."
        elif largest and kernel.working_set_bytes > 8 * _LEEWAY * largest:
            yield (
                f"Outside the calibration: {kernel.name} works on far more than the "
                f"{show_bytes(largest)} that it was timed on."
            )
