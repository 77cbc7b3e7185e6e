"""The state of one worker of a factorization, on which the actions of its scripts work."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...compiled.vectors import LANES, aligned_zeros
from ...data.partition import Deal, Holding
from ...program.factors import Arithmetic, DeviceSteps
from ...spec.arrays import Floats, Ints
from .footprint import workspace_items
from .plan import Plan, part
from .share import Share
from .stores import DiskStore, MemoryStore


class Worker:
    device: DeviceSteps
    """Only where the plan is on one."""
    on_drawn: Callable[[], None] | None = None
    """May replace the first factors."""

    def __init__(self, plan: Plan, number: int, arithmetic: Arithmetic, deal: Deal) -> None:
        problem = plan.problem
        self.plan, self.number, self.arithmetic = plan, number, arithmetic
        self.store = (DiskStore if plan.on_disk else MemoryStore)(plan, number)
        self.share = Share(plan, number, self.store)
        self.deal = deal if number == 0 else None
        """The whole data, which the first worker has until it has dealt it out."""
        self.ids = [deal.ids(mode, number) for mode in problem.modes]
        self.rows: list[int] = plan.rows[:, number].tolist()
        self.columns = plan.own_columns(number)
        self.asked: dict[tuple[Holding, int, int], Ints] = {}
        """By holding, mode and round: which of this worker's rows that round's holder touches."""
        self.grams = np.zeros((len(problem.modes), problem.rank, problem.rank), problem.dtype)
        self.inner = 0.0
        """This worker's part of ⟨A, C⟩ for the factor updated last, which is ⟨V, model⟩."""
        self.relative_error = math.nan
        self._workspace: Floats = aligned_zeros(
            (1, int(workspace_items(plan)[number])), problem.dtype
        )[0]
        nothing = np.zeros((0, 0), problem.dtype)
        self.inputs: dict[int, Floats] = {}
        self.blocks = [nothing, nothing]
        self.total = self.partial = self.combined = self.sums = nothing
        self.whole_rows: dict[int, Floats] = {}
        """Where the rank is split, some rows of each factor with all their columns."""

    def lay_out(self, *shapes: tuple[int, int]) -> list[Floats]:
        """Arrays side by side in the workspace. They overwrite those laid out before."""
        arrays, first = [], 0
        for rows, width in shapes:
            arrays.append(self._workspace[first : first + rows * width].reshape(rows, width))
            first += -(-rows * width // LANES) * LANES
        return arrays

    def room(self, place: int, rows: slice) -> Floats | None:
        """One of two places for a block. Only a store on disk needs them."""
        if not self.plan.on_disk:
            return None
        rank, half = self.plan.problem.rank, len(self._workspace) // 2
        return self._workspace[place * half :][: (rows.stop - rows.start) * rank].reshape(-1, rank)

    def span(self, mode: int, blocks: int, number: int) -> slice:
        return part(self.rows[mode], blocks, number)

    def fetch(self, place: int, table: int, rows: slice) -> None:
        self.blocks[place] = self.store.block(table, rows, self.room(place, rows))

    def factor(self, mode: int) -> Floats:
        """All its rows here, when they are in memory."""
        return self.store.block(mode, slice(None), None)

    def take_partial(self) -> Floats:
        partial, self.partial = self.partial, np.zeros((0, 0), self.partial.dtype)
        return partial

    def input_ids(self, mode: int, rows: slice) -> Ints:
        ids = self.ids[mode]
        return np.arange(rows.start, rows.stop, dtype=np.int32) if ids is None else ids[rows]

    def end_training(self) -> None:
        """Makes room for collecting the factors."""
        self.inputs, self.total, self.blocks = {}, self.take_partial(), []
        del self._workspace, self.share
