"""Each scheme as owners of the factors' rows, and holders of the data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.partition import Holding, Teams
from ...spec.arrays import Ints


@dataclass(frozen=True, eq=False)
class Layout:
    owners: tuple[Ints, ...] | None
    """The workers that own each mode's rows. With None each has all rows, and some columns."""
    holdings: tuple[Holding, ...]
    """For each mode, the one that its product is taken from. Modes may share one."""

    @property
    def distinct(self) -> list[Holding]:
        return list(dict.fromkeys(self.holdings))


def _teams(members: Ints, workers: int) -> Teams:
    return Teams(members, members, workers)


def by_factor(workers: int) -> Layout:
    """Scheme 1. One half owns W and the other H, and each computes the other's product."""
    left, right = halves = np.arange(workers).reshape(2, -1)

    def holding(supporters: Ints, leaders: Ints, step: int, mode: int) -> Holding:
        across = Teams(supporters[None, :], leaders[None, :], workers)
        teams = (across, _teams(supporters[:, None], workers))[::step]
        return Holding(teams, operator.itemgetter(mode))

    return Layout(tuple(halves), (holding(right, left, 1, 1), holding(left, right, -1, 0)))


def by_rank(workers: int) -> Layout:
    """Scheme 2."""
    alone = _teams(np.arange(workers)[:, None], workers)
    return Layout(None, (Holding((alone, alone), None),) * 2)


def by_rows(dimensions: Sequence[int], workers: int) -> Layout:
    """Scheme 3. An entry lies with its row of the largest other factor, which so never travels."""
    everyone, modes = np.arange(workers), range(len(dimensions))
    alone, together = _teams(everyone[:, None], workers), _teams(everyone[None, :], workers)

    def holding(mode: int) -> Holding:
        anchor = max((other for other in modes if other != mode), key=dimensions.__getitem__)
        teams = tuple(alone if other == anchor else together for other in modes)
        return Holding(teams, operator.itemgetter(anchor))

    holdings = tuple(map(holding, modes)) if workers > 1 else (holding(0),) * len(modes)
    return Layout((everyone,) * len(modes), holdings)


def on_grid(height: int, width: int) -> Layout:
    """MPI-FAUN's (Kannan, Ballard and Park, 2018). A worker has one block of the matrix."""
    workers = height * width
    grid = np.arange(workers).reshape(height, width)
    holding = Holding(
        (_teams(grid, workers), _teams(grid.T, workers)),
        lambda owners: owners[0] // width * width + owners[1] % width,
    )
    return Layout((grid.ravel(),) * 2, (holding,) * 2)


def best_grid(rows: int, columns: int, workers: int) -> tuple[int, int]:
    """The one that moves least: a row of W goes to width − 1 others, one of H to height − 1."""
    grids = [(n, workers // n) for n in range(1, workers + 1) if workers % n == 0]
    return min(grids, key=lambda grid: ((grid[1] - 1) * rows + (grid[0] - 1) * columns, sum(grid)))
