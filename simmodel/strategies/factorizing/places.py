"""Lay out a factorization's operands in device memory, and choose blocks that make them fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...spec.arrays import Ints
from ...spec.errors import InputError
from ...spec.units import show_bytes
from .memory import block_rows, largest, slab_counts, slab_width
from .plan import Blocking, Plan

_SCRATCH_ITEMS = 2**22
_ALIGNMENT = 16
_RESIDENT_DATA, _CHUNK = 0.4, 1 / 8
"""The largest shares of device memory for all the data, beside blocks, and for one chunk of it."""
_LONGEST_TILE = 2**31 - 1


def _padded(items: Ints) -> Ints:
    return np.asarray(-(-items // _ALIGNMENT) * _ALIGNMENT)


class Places:
    """The offset of each operand on each worker's device, in items. A k × k matrix is at 0.

    Resident factors stay on the device. Otherwise slabs and blocks reuse the same memory.
    """

    def __init__(self, plan: Plan) -> None:
        problem, rank = plan.problem, plan.problem.rank
        self._plan, width = plan, plan.columns if plan.splits_rank else slab_width(plan)
        self.resident = plan.whole and plan.blocking.block_rows is None and not plan.splits_rank
        end = _padded(np.full(plan.workers, rank**2))
        self.factors: list[Ints] = []
        for mode in problem.modes:
            self.factors.append(end)
            end = end + _padded(plan.rows[mode] * rank) * self.resident
        self.out = end
        self.inputs = np.zeros((plan.workers, len(plan.rows), len(plan.rows) - 1), int)
        for mode in problem.modes:
            place = self.out + _padded(np.maximum(plan.rows[mode], plan.partial_rows[mode]) * width)
            for number, other in enumerate(problem.others(mode)):
                stays = self.stays(mode, other)
                self.inputs[:, mode, number] = self.factors[other] if stays else place
                place = place + _padded(plan.input_rows[mode, other] * width) * (not stays)
            end = np.maximum(end, place)
        block = _padded(block_rows(plan) * rank) * (not plan.splits_rank)
        self.product = self.out if self.resident else self.out + block
        self.scratch = end if self.resident else self.product + block
        self.scratch_end = self.scratch + np.clip(block, rank, max(rank, _SCRATCH_ITEMS))
        self.items = np.maximum(end, self.scratch_end)

    def stays(self, mode: int, other: int) -> bool:
        """Return whether a product reads a resident factor in place, with no upload."""
        return self.resident and self._plan.in_place(mode, other)

    @property
    def data_bytes(self) -> Ints:
        """The size of one chunk, or else of all tiles, whose row offsets have 32 bits here."""
        plan = self._plan
        if plan.blocking.chunk_entries:
            return np.full(plan.workers, plan.blocking.chunk_entries * plan.record_bytes)
        if plan.problem.dense:
            return plan.data_bytes
        rows = (plan.of(mode).rows[mode] for mode in plan.problem.modes)
        return np.asarray(plan.data_bytes - 4 * sum((n + (n > 0)).sum(axis=1) for n in rows))

    @property
    def peak_bytes(self) -> Ints:
        return np.asarray(
            self.items * self._plan.itemsize + self.data_bytes + 8 * self.inputs[0].size
        )


def fitted(plan: Plan, limit: float) -> Plan | None:
    """Return the plan with a blocking that fits in `limit` bytes, or None if there is none.

    Keeping the factors on the device comes first, and then the data. A dense matrix must stay.
    """

    def fits(blocking: Blocking) -> bool:
        return bool(Places(replace(plan, blocking=blocking)).peak_bytes.max() <= limit)

    for blocking in _candidates(plan, limit):
        if fits(blocking):
            return replace(plan, blocking=_tallest(blocking, int(plan.rows.max()), fits))
    return None


def _candidates(plan: Plan, limit: float) -> Iterator[Blocking]:
    longest = max(int(plan.of(mode).entries[mode].max()) for mode in plan.problem.modes)
    chunk = int(min(max(1, _CHUNK * limit // plan.record_bytes), longest, _LONGEST_TILE))
    whole: list[int | None] = [None] if plan.problem.dense or longest <= _LONGEST_TILE else []
    chunked: list[int | None] = [] if plan.problem.dense else [chunk]
    if not plan.on_disk:
        yield from (Blocking(chunk_entries=entries) for entries in whole + chunked)
    if not plan.splits_rank:
        small = plan.problem.dense or Places(plan).data_bytes.max() <= _RESIDENT_DATA * limit
        for entries in whole + chunked if small else chunked:
            yield from (Blocking(slabs, 1, entries) for slabs in slab_counts(plan))


def _tallest(blocking: Blocking, rows: int, fits: Callable[[Blocking], bool]) -> Blocking:
    if blocking.block_rows is None:
        return blocking
    return replace(
        blocking, block_rows=largest(rows, lambda n: fits(replace(blocking, block_rows=n)))
    )


def too_small(plan: Plan, limit: float) -> InputError:
    thinnest = Blocking(1 if plan.splits_rank else plan.problem.rank, 1, 1)
    least = Places(replace(plan, blocking=thinnest)).peak_bytes.max() / (1 - _CHUNK) * 1.01
    what = "a worker's columns" if plan.splits_rank else "one column"
    problem = f"{what} of each factor must fit on the device, which takes {show_bytes(least)}"
    return InputError(f"{problem}; it has {show_bytes(limit)}", key=("strategy", "device_memory"))
