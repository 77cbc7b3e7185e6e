"""The steps that run a network's operators, on a worker's device or on its cores."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...cost.core_roofline import CoreRoofline
from ...cost.machine import Machine
from ...cost.products import peak_flops
from ...program.kernels import ROOFLINE, Footprint, Kernel
from ...program.operators import Operators
from ...program.products import OperatorWork
from ...program.script import Compute, Label
from ...protocols import Mode
from ...spec.arrays import Ints
from ...spec.strategy import StrategySpec

_PROCESSOR_BITS = 32
_ON_CORES = "Σ max(flops / peak, bytes / bandwidth)"
_ON_DEVICE = "max(Σ launch + the device's roofline, Σ dispatch)"


class OperatorSteps:
    """Makes the `Compute` steps of one job."""

    def __init__(self, machine: Machine, mode: Mode, strategy: StrategySpec) -> None:
        self._machine, self._mode, self._on_device = machine, mode, strategy.device != "cpu"
        self._threads = strategy.thread_count
        self._cores = CoreRoofline(machine, self._threads)
        self._kernels: dict[Operators, Kernel] = {}

    def step(
        self, name: str, operators: Operators, times: int, workers: Ints, phase: str
    ) -> Compute:
        """Return a step in which these workers run the operators so many times."""
        action = OperatorWork(workers, operators, times) if self._mode.runs_here else None
        if self._on_device:
            kernel, label = self._kernel(f"{name}.{phase}", operators), Label(name, _ON_DEVICE)
            return Compute(
                label, kernel, np.array([times], float), action, workers=workers, phase=phase
            )
        work = times * np.array([(each.flops, each.size_bytes) for each in operators.listed], float)
        flops, size_bytes = work[:, :1], work[:, 1:] * _PROCESSOR_BITS / operators.bits
        seconds = self._cores.seconds(workers, flops, size_bytes).sum(axis=0)
        label, moved = Label(name, _ON_CORES), float(size_bytes.sum())
        return Compute(label, ROOFLINE, seconds, action, moved, workers=workers, phase=phase)

    def _kernel(self, name: str, operators: Operators) -> Kernel:
        if operators not in self._kernels:
            flops, size_bytes = np.sum(
                [(o.flops, o.size_bytes) for o in operators.listed], 0, float
            )
            footprint = Footprint(
                flops, size_bytes, matrix_bits=operators.bits, operators=operators
            )
            self._kernels[operators] = Kernel(name, footprint=footprint)
        return self._kernels[operators]

    def peak_flops(self, workers: Ints, bits: int) -> float | None:
        """Return these workers' peak rate in all. A real run's devices have no known peak."""
        if not self._on_device:
            threads = np.minimum(self._threads, self._machine.own_cores[workers])
            return float((threads * self._cores.peak_flops(workers)).sum())
        if self._mode.runs_here:
            return None
        devices = self._machine.accelerators
        peaks = np.array([peak_flops(model.profile, bits) for model in devices.models])
        return float(peaks[devices.model_of[workers]].sum())

    def notes(self) -> Iterator[str]:
        if not self._mode.runs_here:
            yield from self._cores.notes()
