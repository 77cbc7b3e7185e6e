"""A log as a few rows of letters, small enough to keep in every result.

Who sent how much to whom in training, with neighbouring workers taken together if many.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..program.schedule import NOBODY, Schedule
from ..spec.arrays import Array, Floats, Ints
from ..spec.results import LETTERS, Timeline, Traffic
from .log import SLEEP, Log
from .recorder import Watch

_ROWS, _SLICES = 48, 600
_MOST_ITERATIONS, _SLICES_A_STEP = 4, 12
_CODES = np.frombuffer("".join(LETTERS).encode(), np.uint8)
"""In the order of the kinds of span. Sleeping is drawn as idleness."""


def timeline_of(log: Log, path: Array, iteration_ends: Sequence[float], until: float) -> Timeline:
    """Of as many iterations as leave their steps wide enough to see, and of one at least."""
    roomy = _usual_seconds(path) * _SLICES / _SLICES_A_STEP
    ends = list(iteration_ends[:_MOST_ITERATIONS])
    ends = [end for end in ends if end <= roomy] or ends[:1]
    seconds = ends[-1] if ends else until
    workers = _sample(log, path[path["start"] < seconds])
    edges = np.linspace(0, seconds, _SLICES + 1)
    shares = np.array([_shares(log.spans_of(worker), edges) for worker in workers])
    letters = _CODES[_dithered(shares)]

    middles = (edges[:-1] + edges[1:]) / 2
    critical = log.worker_of[path["track"][np.searchsorted(path["start"], middles, "right") - 1]]
    letters[(critical == np.array(workers)[:, None]) & (letters != _CODES[SLEEP])] -= 32
    return Timeline(seconds, ends, workers, [row.tobytes().decode() for row in letters])


def _usual_seconds(path: Array) -> float:
    """Half of the path's time is in steps that are at least this long."""
    lengths = np.sort(path["end"] - path["start"])
    return float(lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)])


def _sample(log: Log, path: Array) -> list[int]:
    count = int(log.worker_of.max()) + 1
    if count <= _ROWS:
        return list(range(count))
    on_path = np.bincount(log.worker_of[path["track"]], path["end"] - path["start"])
    most = [w for w in np.argsort(-on_path, kind="stable")[: _ROWS // 6].tolist() if on_path[w]]
    spread = np.linspace(0, count - 1, _ROWS - len(most)).round().astype(int)
    return sorted({*most, *spread.tolist()})


def _shares(spans: Array, edges: Floats) -> Floats:
    """Slices × kinds: the share of each slice that went on each kind."""
    shares = np.zeros((len(edges) - 1, len(_CODES)))
    for kind in range(SLEEP):
        if len(own := spans[spans["kind"] == kind]):
            spent = np.cumsum(own["end"] - own["start"])
            moments = np.c_[own["start"], own["end"]].ravel()
            so_far = np.c_[np.append(0, spent[:-1]), spent].ravel()
            shares[:, kind] = np.diff(np.interp(edges, moments, so_far)) / edges[1]
    shares[:, SLEEP] = np.maximum(0, 1 - shares.sum(axis=1))
    return shares


def _dithered(shares: Floats) -> Ints:
    """A kind for each slice, from among those in it: the one that is owed most so far.

    Steps that are shorter than a slice then still get their share of the row.
    """
    rows, owed = np.arange(len(shares)), np.zeros_like(shares[:, 0])
    chosen = np.zeros(shares.shape[:2], int)
    for column in range(shares.shape[1]):
        owed += shares[:, column]
        chosen[:, column] = np.where(shares[:, column] > 1e-6, owed, -np.inf).argmax(axis=1)
        owed[rows, chosen[:, column]] -= 1
    return chosen


_MOST_ROWS = 64


class _Matrix:
    def __init__(self, workers: int) -> None:
        self.workers, self.together = workers, -(-workers // _MOST_ROWS)
        self.rows = -(-workers // self.together)
        self.cells: Floats = np.zeros(self.rows**2)

    def add(self, sources: Ints, destinations: Ints, sizes: Array) -> None:
        cells = sources // self.together * self.rows + destinations // self.together
        self.cells += np.bincount(cells, sizes * (sources != destinations), len(self.cells))

    def add_plays(self, schedule: Schedule, plays: Counter[int]) -> None:
        passes = np.zeros(self.workers)
        passes[list(plays)] = np.array(list(plays.values())) * (schedule.iterations or 1)
        for step in schedule.steps:
            if step.exchange:
                ranks = np.arange(step.groups.size)
                to, sizes = step.exchange.to.of(ranks), step.exchange.size_bytes.of(ranks)
                sending, members = to != NOBODY, step.groups.members
                sources, destinations = members[:, sending], members[:, to[sending].astype(int)]
                sent = passes[sources] * np.floor(sizes[sending])
                self.add(sources.ravel(), destinations.ravel(), sent.ravel())


def traffic_of(watches: Sequence[Watch], workers: int, times: float = 1.0) -> Traffic:
    """`times` is for a run that stands for a longer one."""
    matrix = _Matrix(workers)
    for watch in watches:
        pairs = np.array(list(watch.sent), int).reshape(-1, 2)
        matrix.add(pairs[:, 0], pairs[:, 1], np.array(list(watch.sent.values()), float))
        for schedule, plays in watch.played.items():
            matrix.add_plays(schedule, plays)
    cells = (matrix.cells * times).reshape(matrix.rows, -1).tolist()
    return Traffic(matrix.together, [list(map(round, row)) for row in cells])
