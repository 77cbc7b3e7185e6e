"""The matrix products that a real run executes for a step's FLOP and bytes, or its operators."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..spec.arrays import Array, Floats, Ints
from .device import Device, Matrix
from .operators import Operators, Products

_SOURCE = Path(__file__).with_suffix(".cl")
_MAX_SIDE, _MAX_SIDE_ON_GPU = 4096, 8192
"""A matrix of this side outgrows a worker's share of the cache, and keeps a whole GPU busy."""
_ALIGNMENT, _ALIGNED_FROM = 8, 256
"""Tensor cores need sides that are multiples of 8."""
_GROUP, _SPAN_ON_PROCESSOR = 64, 16
_PATTERN_ITEMS = 2**18 + 3
"""An operand repeats this many random numbers. It is a prime, so that its rows still differ."""
_SINGLE, _HALF = np.dtype(np.float32), np.dtype(np.float16)


class OperandItems(NamedTuple):
    """How many numbers the operands of a product hold."""

    left: int = 1
    right: int = 1
    result: int = 1


def _shapes(products: Products) -> tuple[tuple[int, int], ...]:
    """Return the shapes of the left operand, the right operand and the result."""
    _, rows, inner, columns = products
    return (rows, inner), (inner, columns), (rows, columns)


def _largest(sizes: Iterable[OperandItems]) -> OperandItems:
    return OperandItems(*map(max, zip(OperandItems(), *sizes, strict=True)))


def _aligned(side: float) -> int:
    step = _ALIGNMENT if side > _ALIGNED_FROM else 1
    return step * max(1, math.ceil(round(side / step, 6)))


def products_for(flops: float, items: float, max_side: int) -> Products:
    """Return the fewest equal products that do `flops` operations and go through `items` numbers.

    With m rows and side k, a product does 2 m k² operations on k² + 2 m k numbers. No product has
    fewer numbers per operation than a square one, or more than one with a single row.

    Example:
        >>> products_for(2 * 10 * 100**2, 100**2 + 2 * 10 * 100, 4096)
        Products(repeats=1, rows=10, inner=100, columns=100)
    """
    if not (flops or items):
        return Products(0, 1, 1, 1)
    needed = max(flops / (2 * max_side**3), (items - flops / max_side) / max_side**2)
    repeats = max(1, math.ceil(needed))
    flops, items = flops / repeats, items / repeats
    side = (flops / 2) ** (1 / 3)
    if items > 3 * side**2:
        side = math.sqrt(items)
        for _ in range(8):  # Newton's method, from above, on k³ − items × k + flops
            side -= (side**3 - items * side + flops) / (3 * side**2 - items)
    side = min(max_side, _aligned(side))
    return Products(repeats, min(side, max(1, round(flops / (2 * side**2)))), side, side)


class ProductWork(ABC):
    """The action of a `Compute` step for which a real run executes matrix products.

    The multiplier chooses `dtype`, and `max_side` for work that states no shape of its own.
    """

    @property
    @abstractmethod
    def bits(self) -> int:
        """The precision that the step asks for."""

    @abstractmethod
    def operand_items(self, worker: int, dtype: np.dtype[Any], max_side: int) -> OperandItems:
        """Return the sizes of operands that hold any of a worker's products."""

    @abstractmethod
    def products(
        self, worker: int, dtype: np.dtype[Any], max_side: int, random: np.random.Generator
    ) -> Iterable[Products]:
        """Return what a worker executes when it takes the step once."""

    def __call__(self, scratch: Any) -> None:
        scratch.multiplier.run(self)


@dataclass(frozen=True, eq=False)
class MatrixWork(ProductWork):
    """So many FLOP and bytes. The arrays have a number for each of `workers`."""

    workers: Ints
    flops: Floats
    size_bytes: Floats
    in_16_bits: bool
    jitter: float

    @property
    def bits(self) -> int:
        return 16 if self.in_16_bits else 32

    def _of(self, worker: int, stretch: float, dtype: np.dtype[Any]) -> tuple[float, float]:
        """Return a worker's operations and numbers, which are zero if it does not take the step."""
        index = int(np.searchsorted(self.workers, worker))
        if index == len(self.workers) or self.workers[index] != worker:
            return 0.0, 0.0
        size_bytes = stretch * self.size_bytes.item(index)
        return stretch * self.flops.item(index), size_bytes / dtype.itemsize

    def operand_items(self, worker: int, dtype: np.dtype[Any], max_side: int) -> OperandItems:
        flops, items = self._of(worker, 1 + self.jitter, dtype)
        side = min(max_side, _aligned(max((flops / 2) ** (1 / 3), math.sqrt(items))))
        return OperandItems(side**2, side**2, side**2)

    def products(
        self, worker: int, dtype: np.dtype[Any], max_side: int, random: np.random.Generator
    ) -> Iterable[Products]:
        return [products_for(*self._of(worker, 1 + self.jitter * random.random(), dtype), max_side)]


@lru_cache(maxsize=1024)
def _products_of(operators: Operators, max_side: int) -> tuple[Products, ...]:
    """An elementwise operator becomes products with a single row, which read as many numbers."""
    return tuple(
        each.products or products_for(0, 8 * each.size_bytes / operators.bits, max_side)
        for each in operators.listed
    )


@dataclass(frozen=True, eq=False)
class OperatorWork(ProductWork):
    """Each of `workers` executes all the operators, `times` over.

    Works with the same workers, `Operators` object and times are equal, so that the operands of a
    long script are sized from the few that differ.
    """

    workers: Ints
    operators: Operators
    times: int = 1

    def _key(self) -> tuple[bytes, Operators, int]:
        return self.workers.tobytes(), self.operators, self.times

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OperatorWork) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    @property
    def bits(self) -> int:
        return self.operators.bits

    def _once(self, worker: int, max_side: int) -> tuple[Products, ...]:
        return _products_of(self.operators, max_side) if worker in self.workers else ()

    def operand_items(self, worker: int, dtype: np.dtype[Any], max_side: int) -> OperandItems:
        listed = self._once(worker, max_side)
        return _largest(OperandItems(*map(math.prod, _shapes(each))) for each in listed)

    def products(
        self, worker: int, dtype: np.dtype[Any], max_side: int, random: np.random.Generator
    ) -> Iterable[Products]:
        return chain.from_iterable(repeat(self._once(worker, max_side), self.times))


def _dtype(work: ProductWork, has_half: bool) -> np.dtype[Any]:
    return _HALF if has_half and work.bits <= 16 else _SINGLE


def _shared_operands(
    works: Sequence[ProductWork], worker: int, max_side: int, has_half: bool
) -> dict[np.dtype[Any], OperandItems]:
    """Return, for each precision, the sizes of operands that hold any of a worker's products."""
    sizes = defaultdict[np.dtype[Any], list[OperandItems]](list)
    for work in works:
        dtype = _dtype(work, has_half)
        sizes[dtype].append(work.operand_items(worker, dtype, max_side))
    return {dtype: _largest(each) for dtype, each in sizes.items()}


def operand_bytes(works: Sequence[ProductWork], worker: int, on_gpu: bool) -> int:
    """Return the most memory that a worker's operands take, three matrices per precision.

    Every number counts as four bytes, since a GPU with no vendor's library has no halves.
    """
    max_side = _MAX_SIDE_ON_GPU if on_gpu else _MAX_SIDE
    sizes = _shared_operands(works, worker, max_side, has_half=on_gpu)
    return _SINGLE.itemsize * sum(map(sum, sizes.values()))


class Multiplier(ABC):
    """Executes one worker's products. All steps share operands, which are made before any runs."""

    def __init__(
        self, works: Sequence[ProductWork], worker: int, seed: int, max_side: int, has_half: bool
    ) -> None:
        self._worker, self._max_side, self._has_half = worker, max_side, has_half
        self._random = np.random.default_rng([seed, worker])
        self.operands: dict[np.dtype[Any], list[Any]] = {}
        """The left, the right and the result, for each precision."""
        for dtype, sizes in _shared_operands(works, worker, max_side, has_half).items():
            self.operands[dtype] = [self._hold(self._pattern(n, dtype), n) for n in sizes]
            side = math.isqrt(min(sizes))
            self.multiply(Products(1, min(side, _ALIGNMENT), side, side), dtype)  # loads a library
        self._wait()

    def _pattern(self, items: int, dtype: np.dtype[Any]) -> Array:
        return self._random.uniform(-1, 1, min(items, _PATTERN_ITEMS)).astype(dtype)

    def run(self, work: ProductWork) -> None:
        """Do this worker's part of a step, and return when it has ended."""
        dtype = _dtype(work, self._has_half)
        for products in work.products(self._worker, dtype, self._max_side, self._random):
            self.multiply(products, dtype)
        self._wait()

    @abstractmethod
    def multiply(self, products: Products, dtype: np.dtype[Any]) -> None:
        """Start to multiply the first numbers of the operands."""

    @abstractmethod
    def _wait(self) -> None:
        """Wait for all the products that have been started."""

    @abstractmethod
    def _hold(self, pattern: Array, items: int) -> Any:
        """Return an operand of so many numbers, which repeat the pattern."""


class HostMultiplier(Multiplier):
    """Single-precision products through NumPy's BLAS, on a worker's threads."""

    def __init__(self, works: Sequence[ProductWork], worker: int, seed: int, threads: int) -> None:
        from threadpoolctl import ThreadpoolController

        super().__init__(works, worker, seed, _MAX_SIDE, has_half=False)
        self._threads, self._libraries = threads, ThreadpoolController()

    def take_threads(self) -> None:
        """Raise the executor's limit of one thread, until it restores its own at the run's end.

        OpenBLAS's limit can be changed only by the thread that set it, which runs the programs.
        """
        if self._threads > 1:
            self._libraries.limit(limits=self._threads, user_api="blas")

    def _hold(self, pattern: Array, items: int) -> Array:
        operand = np.empty(items, pattern.dtype)
        for first in range(0, items, len(pattern)):
            operand[first : first + len(pattern)] = pattern[: items - first]
        return operand

    def _wait(self) -> None:
        """A product has ended when NumPy returns."""

    def multiply(self, products: Products, dtype: np.dtype[Any]) -> None:
        left, right, out = (
            operand[: height * width].reshape(height, width)
            for operand, (height, width) in zip(
                self.operands[dtype], _shapes(products), strict=True
            )
        )
        for _ in range(products.repeats):
            np.matmul(left, right, out=out)


class DeviceMultiplier(Multiplier):
    """Products through the vendor's library, or else through the bundled kernel.

    The library multiplies in fp16 where a step asks for 16 bits, since tensor cores have the same
    peak for bf16. The bundled kernel uses single precision.
    """

    def __init__(
        self,
        works: Sequence[ProductWork],
        worker: int,
        seed: int,
        device: Device,
        memory_bytes: int,
    ) -> None:
        """The worker holds `memory_bytes` on the device, the operands included."""
        self.device, on_gpu = device, device.info.processor == "gpu"
        self._span = 1 if on_gpu else _SPAN_ON_PROCESSOR
        if device.algebra is None:
            self._module = device.build(_SOURCE, {"SPAN": self._span})
        max_side = _MAX_SIDE_ON_GPU if on_gpu else _MAX_SIDE
        super().__init__(works, worker, seed, max_side, has_half=device.algebra is not None)
        self._rest = []
        while (missing := memory_bytes - device.held_bytes) > 0:
            self._rest.append(device.allocate(min(missing, device.info.largest_buffer_bytes)))

    def _hold(self, pattern: Array, items: int) -> Any:
        buffer = self.device.allocate(items * pattern.itemsize)
        for first in range(0, items, len(pattern)):
            self.device.upload(buffer, pattern[: items - first], first * pattern.itemsize)
        return buffer

    def _wait(self) -> None:
        self.device.finish()

    def multiply(self, products: Products, dtype: np.dtype[Any]) -> None:
        (repeats, rows, inner, columns), device = products, self.device
        buffers = self.operands[dtype]
        left, right, out = (
            Matrix(buffer, 0, height, width, width)
            for buffer, (height, width) in zip(buffers, _shapes(products), strict=True)
        )
        items, group = rows * -(-columns // self._span), min(_GROUP, device.info.largest_group)
        sizes = np.int64(rows), np.int64(inner), np.int64(columns)
        for _ in range(repeats):
            if device.algebra:
                device.algebra.dense_product(left, right, out, dtype)
            else:
                device.launch(self._module, "product", items, group, *buffers, *sizes)
