"""Prices the work of a `compute` step, a time or its FLOP and bytes, on a core or on a device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..cost.core_roofline import CoreRoofline
from ..cost.machine import Machine
from ..program.kernels import BURN, DEVICE_TIME, ROOFLINE, Footprint, Kernel
from ..program.products import MatrixWork
from ..program.script import Compute, Label
from ..protocols import Mode
from ..spec.arrays import Floats, Ints
from ..spec.strategy import StrategySpec

_CORE_TIME = Label("compute", "t (1 + jitter/2) / speed")
_DEVICE_TIME = Label("compute", "t (1 + jitter/2) / speed, on the device")
_CORE_ROOFLINE = Label("compute", "max(flops / peak, bytes / bandwidth)")
_DEVICE_ROOFLINE = Label("compute", "launch + the device's roofline")


class StepWork:
    """Makes the `Compute` steps of one job. `fields` say who takes a step, when, and its jitter."""

    def __init__(self, machine: Machine, mode: Mode, strategy: StrategySpec) -> None:
        self._machine, self._mode = machine, mode
        self._on_device = strategy.device != "cpu"
        self._cores = CoreRoofline(machine, strategy.thread_count)

    def on_processor(self, seconds: Floats, kernel: Kernel = BURN, **fields: Any) -> Compute:
        """Return a step that takes these seconds on the reference core."""
        return Compute(_CORE_TIME, kernel, seconds, **fields)

    def timed(self, seconds: Floats, **fields: Any) -> Compute:
        """Return a step that takes these seconds, on the device if the job has one."""
        if not self._on_device or self._mode.runs_here:
            return self.on_processor(seconds, **fields)
        return Compute(_DEVICE_TIME, DEVICE_TIME, seconds, **fields)

    def counted(
        self, flops: Floats, size_bytes: Floats, in_16_bits: bool, **fields: Any
    ) -> Compute:
        """Return a step that does these operations and moves these bytes through memory."""
        workers: Ints = fields["workers"]
        action = None
        if self._mode.runs_here:
            own_flops, own_bytes, _ = np.broadcast_arrays(flops, size_bytes, workers)
            action = MatrixWork(workers, own_flops, own_bytes, in_16_bits, fields["jitter"])
        if not self._on_device:
            seconds = self._cores.seconds(workers, flops, size_bytes)
            return Compute(_CORE_ROOFLINE, ROOFLINE, seconds, action, size_bytes, **fields)
        # The unit is the largest work. A device's time is not linear in it, so a worker that has
        # less gets the share of that unit which takes as long as its own work would.
        largest = float(flops.max()), float(size_bytes.max())
        footprint = Footprint(*largest, matrix_bits=16 if in_16_bits else 32)
        amount: Floats = np.ones(1)
        if not self._mode.runs_here and (np.ptp(flops) or np.ptp(size_bytes)):
            amount = self._machine.accelerators.shares_of(footprint, workers, flops, size_bytes)
        kernel = Kernel("steps.product", footprint=footprint)
        return Compute(_DEVICE_ROOFLINE, kernel, amount, action, **fields)

    def notes(self) -> Iterator[str]:
        if not self._mode.runs_here:
            yield from self._cores.notes()
