"""One curve from repeated runs, and how well it is known."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...spec.calibration import MOST_UNCERTAINTY
from ...spec.units import write_bytes, write_rate, write_seconds
from .runs import Row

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
