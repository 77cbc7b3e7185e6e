"""The relative error of the first factors, worked out a block at a time, since they may not fit
in memory."""

from __future__ import annotations

import numpy as np

from ...data.entries import Entries
from ...program.factors import Problem
from ...spec.arrays import Floats, Ints
from .arithmetic import Kernels

_BLOCK_CELLS = 2**16


def first_error(data: Entries | Floats, problem: Problem, kernels: Kernels) -> float:
    def rows(mode: int, ids: Ints) -> Floats:
        distinct, places = np.unique(ids, return_inverse=True)
        drawn = np.empty((len(distinct), problem.rank), problem.dtype)
        kernels.first_rows(mode, distinct.astype(np.int32), slice(0, problem.rank), drawn)
        return drawn.astype(float)[places]

    def blocks(count: int) -> list[slice]:
        height = max(1, _BLOCK_CELLS // problem.rank)
        return [slice(first, min(first + height, count)) for first in range(0, count, height)]

    grams, inner = np.zeros((len(problem.dimensions), problem.rank, problem.rank)), 0.0
    for mode, size in enumerate(problem.dimensions):
        for block in blocks(size):
            factor = rows(mode, np.r_[block])
            grams[mode] += factor.T @ factor
    if isinstance(data, Entries):
        for block in blocks(len(data.values)):
            factors = [rows(mode, ids[block]) for mode, ids in enumerate(data.indices)]
            inner += float(data.values[block] @ np.prod(factors, axis=0).sum(axis=1))
    else:
        right = rows(1, np.arange(data.shape[1])).astype(data.dtype)
        for block in blocks(len(data)):
            inner += float(np.sum(data[block] @ right * rows(0, np.r_[block])))
    return kernels.relative_error(inner, float(grams.prod(axis=0).sum()))
