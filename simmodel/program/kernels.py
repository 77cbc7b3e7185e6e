"""Descriptions of kernels, which the simulator prices and a real run executes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from ..spec.arrays import Array
from .operators import Operators


@dataclass(frozen=True, slots=True)
class Chain:
    """The dependencies of a kernel whose rows are sets of units that must run one after another."""

    round_trips: int
    """A unit's memory accesses that each wait for the one before."""
    units_at_once: int
    """The units in flight in the single work-group that runs the kernel."""
    clocks_per_unit: int
    """The initiation interval of a pipeline."""


@dataclass(frozen=True, slots=True)
class Grid:
    """How a kernel that has a thread for each unit fills a GPU."""

    group: int
    """The threads of a work-group."""
    registers: int
    """The registers of a thread."""
    shared_bytes: int
    """The shared memory of a work-group."""
    round_trips: int
    """A thread's memory accesses that each wait for the one before."""
    batches: int
    """The parts of a call that must each end before the next begins."""
    launches: int
    """The launches of a call."""


@dataclass(frozen=True, slots=True)
class Footprint:
    """The arithmetic and memory traffic of a device kernel, per unit of its amount and per row."""

    flops_per_unit: float = 0.0
    bytes_per_unit: float = 0.0
    """The bytes that are read or written sequentially."""
    flops_per_row: float = 0.0
    bytes_per_row: float = 0.0
    scattered_bytes: tuple[int, ...] = ()
    """The size of each random access that a unit makes besides."""
    chain: Chain | None = None
    grid: Grid | None = None
    matrix_bits: int = 0
    """If not 0, a unit is one whole matrix product, on numbers of this many bits."""
    operators: Operators | None = None
    """If they are set, a unit is all of these, and not one product."""
    seconds_per_unit: float = 0.0
    """If not 0, a unit takes this long on a device of speed 1, whatever its other figures."""


@dataclass(frozen=True, slots=True)
class Access:
    """The bytes that a processor's kernel reads and writes in one array, per unit and per row."""

    bytes_per_unit: float = 0.0
    bytes_per_row: float = 0.0
    span_bytes: float = math.inf
    """How much of the array one worker goes through. What fits its cache costs no bandwidth."""
    skew: float = 0.0
    """For random accesses, the exponent of Zipf's law by which they choose cache lines."""


@dataclass(frozen=True, slots=True)
class Kernel:
    """A kernel, and the sizes that its speed depends on. With a footprint, a device runs it."""

    name: str
    width: int = 1
    working_set_bytes: int = 0
    footprint: Footprint | None = None
    assumed: tuple[float, float] | None = None
    """Its seconds per call and per unit, if no calibration has measured it."""
    accesses: tuple[Access, ...] = field(default=(), hash=False)
    """Its memory traffic on a processor."""
    threads: float = 1
    """The threads that each do a call's amount at the same time, and each cause that traffic."""
    stands_for: str = ""
    """If the amount is seconds, the calibrated kernel that they were worked out from."""

    @property
    def only_moves_data(self) -> bool:
        return self.name.startswith(("buffer.", "rows.", "disk."))

    def standing_for(self, kernel: Kernel, units: float, rows: float, seconds: float) -> Kernel:
        """Return this kernel of seconds, with the traffic that another causes in `seconds`."""
        accesses = tuple(
            replace(
                each,
                bytes_per_unit=(each.bytes_per_unit * units + each.bytes_per_row * rows) / seconds,
                bytes_per_row=0.0,
            )
            for each in (kernel.accesses if seconds else ())
        )
        return replace(self, accesses=self.accesses + accesses, stands_for=kernel.name)


@dataclass(frozen=True, slots=True)
class Codec:
    """The kernels of sparse rows. A message that stays dense has only had its entries counted."""

    encode: Kernel
    decode: Kernel
    count: Kernel


@dataclass(frozen=True)
class Work:
    """One kernel call per worker and block. The arrays have one row if all workers are alike."""

    kernel: Kernel
    amount: Array
    rows: Array


BURN = Kernel("burn")
"""Its amount is seconds of one reference core."""

TEAM = Kernel("team")
"""Like `BURN`, but all of a worker's threads are busy."""

ROOFLINE = Kernel("roofline", accesses=(Access(bytes_per_row=1.0),))
"""Like `TEAM`, and its rows are the bytes that it moves to and from memory in that time."""

DEVICE_TIME = Kernel("device.time", footprint=Footprint(seconds_per_unit=1.0))
"""Its amount is seconds of a device."""

ELAPSED = Kernel("elapsed")
"""In a closed form, its amount is elapsed seconds, whatever the worker's speed."""

# The amount of each of these is bytes.
BUFFER_COPY = Kernel("buffer.copy", accesses=(Access(2),))
BUFFER_ADD = Kernel("buffer.add", accesses=(Access(3),))

# One unit of work under a lock of its own: on a thread that runs alone, and when another thread
# hands the lock over, with the row, from its own core.
FREE_LOCK, HANDED_LOCK = "threads.free", "threads.handed"

UPLOAD, DOWNLOAD = "copy.upload", "copy.download"
"""A calibration's curves for copies to and from a device. Their amount is bytes."""
