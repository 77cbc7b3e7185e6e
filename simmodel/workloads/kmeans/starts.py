"""First centroids: given, random, or by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from ...data.reading import read_points
from ...spec.arrays import Floats, Ints
from ...spec.errors import InputError
from .points import Points

_SAMPLE, _SAMPLE_A_CLUSTER = 20_000, 64
_ADVICE_OF_A_KEY = re.compile(r"; [^;]*\bset `.*")


def read_start(file: Path, column_names: tuple[str, ...]) -> Floats:
    """Keys such as `ignore` apply to the data alone, so a refusal gives other advice."""
    try:
        return read_points(file, column_names)
    except InputError as error:
        advice = "; save the centroids as numbers alone, a row for each"
        error.problem = _ADVICE_OF_A_KEY.sub(advice, error.problem)
        raise


def random_rows(points: Points, clusters: int, draws: np.random.Generator) -> Floats:
    return points.dense(draws.choice(points.matrix.shape[0], clusters, replace=False))


def spread_rows(points: Points, clusters: int, draws: np.random.Generator) -> Floats:
    """Of a sample, if the points are many, since every process works the same start out.

    Each next centroid is the best of a few points, drawn in proportion to their squared distance
    from the nearest centroid so far.
    """
    count = points.matrix.shape[0]
    if count > (most := max(_SAMPLE, _SAMPLE_A_CLUSTER * clusters)):
        points, count = points.taken(np.sort(draws.choice(count, most, replace=False))), most
    squares, trials = points.squares(), 2 + int(math.log(clusters))

    def distances(rows: Ints) -> Floats:
        products = points.matrix @ points.dense(rows).T
        return np.asarray(np.maximum(squares[:, None] - 2 * products + squares[rows], 0))

    chosen = [int(draws.integers(count))]
    least = distances(np.array(chosen))[:, 0]
    while len(chosen) < clusters:
        ends = np.cumsum(least)
        rows = np.searchsorted(ends, draws.random(trials) * ends[-1], side="right")
        rows = rows.clip(max=count - 1)
        nearer = np.minimum(distances(rows), least[:, None])
        best = int(nearer.sum(axis=0).argmin())
        chosen.append(int(rows[best]))
        least = nearer[:, best]
    return points.dense(np.array(chosen))
