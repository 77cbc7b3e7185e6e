"""The seam between the arithmetic of a factorization and the schemes that share it out.

A matrix or tensor has a factor of `rank` columns for each mode. Updating factor A takes the
product C of the data with the other factors, and the product K of their Gram matrices.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..data.sparse import Tile
from ..spec.arrays import Array, Floats, Ints

# Kernels, by the unit of their amount: a non-zero, or that times the other modes; a cell of a
# dense matrix; an entry of a factor. The update's kernel is `factors.` and the solver's name.
MATRIX_PRODUCT, TENSOR_PRODUCT = "factors.product", "factors.mttkrp"
DENSE_PRODUCT, CELLS = "factors.dense", "factors.cells"
GRAM, CLEAR = "factors.gram", "factors.clear"
LOOSE_PRODUCT, COLUMN_PRODUCT = "factors.loose", "factors.columns"
"""Sparse products that add entry by entry: from a chunk, and from a matrix read by columns."""

SCRATCH_BYTES = 2**18
"""At most, for each thread of a kernel."""
_WORTH_THREADS = 2**19


def threads_for(entries: Any, threads: int) -> Any:
    """A call that reads few entries of factors is over before more threads could wake."""
    return np.where(entries >= _WORTH_THREADS, threads, 1)


@dataclass(frozen=True)
class Problem:
    dimensions: tuple[int, ...]
    dense: bool
    rank: int
    dtype: np.dtype[Any]
    solver: str

    @property
    def modes(self) -> range:
        return range(len(self.dimensions))

    @property
    def order(self) -> Sequence[int]:
        """Of the updates. A matrix has H first."""
        return self.modes[::-1] if len(self.modes) == 2 else self.modes

    def others(self, mode: int) -> list[int]:
        return [other for other in self.modes if other != mode]


class Arithmetic(Protocol):
    """One worker's kernels on the processor."""

    def first_rows(self, mode: int, ids: Ints, columns: slice, out: Floats) -> None:
        """The start of a factor, which is the same however it is cut."""

    def forget_start(self) -> None: ...

    def multiply(self, tile: Tile, inputs: Sequence[Floats], out: Floats) -> None:
        """`inputs` are the other modes' rows, in the modes' order."""

    def add_gram(self, left: Floats, right: Floats, out: Floats) -> None:
        """out += leftᵀ · right, in the precision of `out`."""

    def combined(self, grams: Sequence[Floats]) -> Floats:
        """K with its regularization, or for ALS its inverse, from the other modes' Grams."""

    def update(self, factor: Floats, product: Floats, combined: Floats) -> float:
        """Changes some rows of A in place, and gives their ⟨A, C⟩."""

    def rescale(self, factor: Floats, product: Floats, model: Floats) -> float:
        """The multiplicative update, where D = A·K is at hand."""

    def inner(self, factor: Floats, product: Floats) -> float: ...

    def squared_cells(self, left: Floats, right: Floats) -> float:
        """‖left · rightᵀ‖², cell by cell."""

    def relative_error(self, inner: float, model_squared: float) -> float:
        """From ⟨V, model⟩ and ‖model‖²."""

    def restored(self, mode: int, rows: Array) -> Array:
        """Rows of a trained factor, on the scale of the input."""


class DeviceSteps(Protocol):
    """One worker's kernels on a device. Dense operands lie at places, in items, of one space.

    Whatever copies gives the bytes that it copied. All has ended when a call returns.
    """

    def reserve(self, items: int, inputs: Ints, chunk_entries: int) -> int:
        """`inputs[mode]` has the places of the other factors, in that mode's products."""

    def upload(self, array: Array, place: int) -> int: ...

    def download(self, array: Array, place: int) -> int: ...

    def hold(self, tile: Tile) -> int:
        """A loose tile takes the place of the last. The others stay."""

    def clear(self, place: int, items: int) -> None: ...

    def multiply(
        self, tile: Tile, mode: int, heights: Sequence[int], rows: int, width: int, out: int
    ) -> None:
        """`heights` are the inputs' rows."""

    def gram(self, factor: int, rows: int, out: int, scratch: slice) -> None: ...

    def update(
        self, factor: int, product: int, rows: int, combined: int, scratch: slice
    ) -> None: ...
