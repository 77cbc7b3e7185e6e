"""The operators of a neural network: the kernels that a framework launches one after another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Products(NamedTuple):
    """`repeats` products of a rows × inner matrix and an inner × columns matrix."""

    repeats: int
    rows: int
    inner: int
    columns: int

    @property
    def flops(self) -> int:
        return 2 * self.repeats * self.rows * self.inner * self.columns

    @property
    def items(self) -> int:
        """The numbers in all their operands and results."""
        return self.repeats * (self.inner * (self.rows + self.columns) + self.rows * self.columns)


class Operator(NamedTuple):
    """One launch of a kernel. `attention` is fused, so its scores never reach the memory."""

    kind: Literal["product", "attention", "elementwise"]
    size_bytes: float
    """What it reads from the memory and writes to it."""
    products: Products | None = None

    @property
    def flops(self) -> int:
        return self.products.flops if self.products else 0


@dataclass(frozen=True, eq=False)
class Operators:
    """Operators that are launched in a row, on numbers of so many bits."""

    listed: tuple[Operator, ...]
    bits: int
