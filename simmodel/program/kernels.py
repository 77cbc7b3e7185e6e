"""Names for what is computed, which the simulator prices and a real run executes."""

from __future__ import annotations

from dataclasses import dataclass

from ..spec.arrays import Array


@dataclass(frozen=True, slots=True)
class Chain:
    """Of a kernel whose rows are sets of units, each of which must end before the next begins."""

    round_trips: int
    """A unit's accesses to memory that each wait for the one before."""
    units_at_once: int
    """In the one work-group that runs it."""
    clocks_per_unit: int
    """At which a pipeline takes units in."""


@dataclass(frozen=True, slots=True)
class Footprint:
    """What a kernel asks of a device, for each unit of its amount and for each row."""

    flops_per_unit: float = 0.0
    bytes_per_unit: float = 0.0
    """Read or written in order."""
    flops_per_row: float = 0.0
    bytes_per_row: float = 0.0
    scattered_bytes: tuple[int, ...] = ()
    """The size of each further access that a unit makes, at a place of its own."""
    chain: Chain | None = None


@dataclass(frozen=True, slots=True)
class Kernel:
    """A kernel, and the sizes that its speed depends on. With a footprint, a device runs it."""

    name: str
    width: int = 1
    working_set_bytes: int = 0
    footprint: Footprint | None = None
    assumed: tuple[float, float] | None = None
    """Its seconds for a call and for a unit, where no calibration has measured it."""

    @property
    def only_moves_data(self) -> bool:
        return self.name.startswith(("buffer.", "rows.", "disk."))


@dataclass(frozen=True, slots=True)
class Codec:
    """The kernels of sparse rows. A message that stays dense has only had its entries counted."""

    encode: Kernel
    decode: Kernel
    count: Kernel


@dataclass(frozen=True)
class Work:
    """One call of a kernel for each worker and block; a single row where workers are alike."""

    kernel: Kernel
    amount: Array
    rows: Array


BURN = Kernel("burn")
"""Its amount is seconds of one reference core."""

TEAM = Kernel("team")
"""The same, for which all of a worker's threads are busy."""

ELAPSED = Kernel("elapsed")
"""In a closed form, seconds as they pass, whatever the worker's speed."""

# The amount of each of these is bytes.
BUFFER_COPY = Kernel("buffer.copy")
BUFFER_ADD = Kernel("buffer.add")

# One unit of work under a lock of its own among threads: when the lock is free, and when another
# thread hands it over, with the row, from its own core.
FREE_LOCK, HANDED_LOCK = "threads.free", "threads.handed"

UPLOAD, DOWNLOAD = "copy.upload", "copy.download"
"""A calibration's curves for copies to and from a device. Their amount is bytes."""
