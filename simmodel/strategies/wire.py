"""The predicted sizes of sparse rows, which shrink as training converges."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..program.tables import Layout, Need
from ..program.workload import Fill, Sizes
from ..spec.arrays import Ints

_GROWTH = 1.15


def epoch_of(iteration: int) -> int:
    """Sizes change ever more slowly, so iterations within a few percent share one prediction."""
    return round(_GROWTH ** round(np.log(iteration) / np.log(_GROWTH))) if iteration else 0


@dataclass(frozen=True, eq=False)
class Wire:
    """With real data, or dense rows, the epoch is None, and the layout's own sizes serve."""

    sizes: Sizes
    layout: Layout
    predicts: bool

    @functools.cached_property
    def _fill(self) -> Callable[[int, float], Fill]:
        if self.sizes.fill is None:
            raise TypeError("this workload's rows are never sparse")
        return functools.lru_cache(maxsize=2 * len(self.sizes.demand))(self.sizes.fill)

    def epoch(self, iteration: int) -> int | None:
        return epoch_of(iteration) if self.predicts else None

    def epochs(self, iterations: int) -> int:
        """About how many a run of this length has."""
        return (
            min(iterations, 1 + round(np.log(iterations) / np.log(_GROWTH))) if self.predicts else 1
        )

    def partition_bytes(self, epoch: int | None) -> Ints | None:
        if epoch is None:
            return None
        # A partition is on the move during the iteration, and so half way to the next state.
        entries = self._fill(0, epoch + 0.5).model
        return self.layout.encoding.size_bytes(self.layout.partition_rows, entries)

    def need_bytes(self, need: Need, piece: int, epoch: int | None) -> tuple[Ints, Ints]:
        """Of the rows as fetched, and of their changes."""
        if epoch is None:
            return need.size_bytes, need.size_bytes
        fill, layout = self._fill(piece, epoch), self.layout
        fetched, changed = (
            layout.of_slice(each, need.slice) for each in (fill.fetched, fill.changed)
        )
        size = layout.encoding.size_bytes
        return size(need.row_counts, fetched), size(need.row_counts, changed)
