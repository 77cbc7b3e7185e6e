"""The seam between workloads and strategies, for work that a device does.

A worker's data stays on its device. A *call* updates the rows that one piece needs of `span`
neighbouring partitions. The totals are frozen before a piece's first call, and counted anew after
its last.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..spec.arrays import Array, Floats, Ints
from .kernels import Kernel
from .workload import Stateful


@dataclass(frozen=True)
class DeviceSizes:
    """All that a simulation needs to know of a workload on a device.

    As in a `Demand`, arrays have a row for each worker, or one where all are alike.
    """

    span: int
    single_item: Kernel
    parallel: Kernel
    """The two ways to make a call. The amount is the workload's, and the rows are sets."""
    sets: tuple[Array, ...]
    """For each piece, workers × calls."""
    recount: Kernel
    recount_amount: Array
    """Workers × pieces."""
    row_bytes: int
    frozen_bytes: int
    recounted_bytes: int
    peak_bytes: Floats
    notes: tuple[str, ...] = ()


class DeviceShard(Stateful, Protocol):
    """One worker's data on its device. The methods that copy give their bytes."""

    def freeze(self, totals: Array) -> int: ...

    def pack(self, rows: Array, slots: Ints) -> None:
        """Stage these rows, which are those of the next call, as the device holds them."""

    def upload(self) -> int: ...

    def update(self, piece: int, call: int) -> None: ...

    def download(self) -> int: ...

    def unpack(self, rows: Array, slots: Ints) -> None: ...

    def recount(self, piece: int) -> None: ...

    def thaw(self, piece: int, totals: Array) -> int:
        """Add the piece's changes since its last recount to the totals."""


@dataclass(frozen=True)
class Offloading:
    sizes: DeviceSizes
    kernel: Callable[[int], Kernel]
    """The one of the two that a worker's device runs."""
    shard: Callable[[int], DeviceShard] | None
    """Loads a worker's device, where there is real data."""
