"""What strategies have in common whose programs are a `ScriptSet`, which has sizes and no data."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..cluster.site import Site
from ..compiled.hashing import uniform
from ..cost.machine import Machine
from ..program.device import find_backend
from ..program.operations import Program
from ..program.products import operand_bytes
from ..program.scratch import burn
from ..program.script import Collective, Compute, Lock, SendRecv
from ..program.script_set import ScriptSet
from ..protocols import Context
from ..spec.accelerators import Processor
from ..spec.arrays import Floats
from .base import PLACEMENT_KEYS, Memory, SimulationSize, Strategy, same_bytes
from .device_memory import device_shortfall, require_device, require_own_accelerators

_REPEATS_PER_ROUND = 4
"""So many repeats of a round take as much of the simulator's memory as the round itself."""


class ScriptSetStrategy(Strategy):
    """Plays scripts on the workers' cores or devices. A real run gives them scratch data."""

    def __init__(self, context: Context, site: Site, counts_work: bool) -> None:
        """With `counts_work`, the scripts state operations and bytes, which threads can share."""
        super().__init__(context, site)
        self._on_device, self._counts_work = self.spec.device != "cpu", counts_work
        if counts_work and not self._on_device:
            self.threads = site.threads_of(self.spec)
            self.spec = self.spec.model_copy(update={"threads": self.threads})

    @property
    @abstractmethod
    def scripts(self) -> ScriptSet: ...

    @property
    @abstractmethod
    def stated_bytes(self) -> Floats:
        """Each process's peak, which for a worker with a device is on that device."""

    @cached_property
    def pricing_machine(self) -> Machine:
        """The machine that steps are made for. A real run's cluster need not have its device."""
        if self._on_device and self.mode.runs_here:
            on_host = self.spec.model_copy(update={"device": "cpu"})
            return self.machine_on(self.context.scenario.cluster, self.site.fabric, on_host)
        if self._on_device:
            require_own_accelerators(self)
        return self.machine

    @cached_property
    def sends_from_devices(self) -> bool:
        return self._on_device and not self.mode.runs_here

    def why_not_direct(self) -> str | None:
        return super().why_not_direct() or "steps on a device always send from it"

    def programs(self, processes: Sequence[int], iterations: int) -> list[Program[Any]]:
        memory_bytes, native = self.stated_bytes, self.context.native_collectives
        return self.scripts.programs(processes, iterations, memory_bytes, native)

    def memory(self) -> Memory:
        """A prediction counts a worker's memory on its device. A real run counts the host's."""
        stated = self.stated_bytes
        if not self.mode.runs_here:
            return same_bytes(stated)
        peak_bytes, workers = stated.copy(), self.site.workers
        if self._on_device and self._device_here() != "cpu":
            peak_bytes[:workers] = self.scripts.buffer_bytes
        else:
            with_operands = self._operand_bytes() + self.scripts.buffer_bytes
            peak_bytes[:workers] = np.maximum(stated[:workers], with_operands)
        return Memory(peak_bytes, stated)

    def _device_here(self) -> Processor:
        return find_backend(self.spec.device).devices()[0].processor

    def _operand_bytes(self) -> Floats:
        """Return the memory of each worker's matrices in a real run."""
        works, on_gpu = self.scripts.matrix_works, self._on_device and self._device_here() == "gpu"
        return np.array([operand_bytes(works, w, on_gpu) for w in range(self.site.workers)], float)

    def host_bytes(self, peak_bytes: Floats) -> Floats:
        if not self._on_device or self.mode.runs_here:
            return peak_bytes
        on_host = np.append(self.machine.accelerators.on_host, np.ones(self.site.servers))
        return np.asarray(peak_bytes * on_host)

    def shortfall(self, peak_bytes: Floats) -> str | None:
        return device_shortfall(self, peak_bytes[: self.site.workers]) if self._on_device else None

    def stand_in_bytes(self) -> float:
        return 3.0 * self.scripts.buffer_bytes

    @property
    def worker_keys(self) -> tuple[str, ...]:
        """The keys that say where the workers are, and what each may use."""
        if self._on_device:
            return (*PLACEMENT_KEYS, "device", "device_memory")
        return (
            (*PLACEMENT_KEYS, "device", "threads")
            if self._counts_work
            else (*PLACEMENT_KEYS, "device")
        )

    def effort(self) -> float:
        return self.scripts.effort()

    def python_effort(self) -> float:
        return self.scripts.effort(in_python=True)

    def simulation_size(self) -> SimulationSize:
        scripts, workers, rounds, numbers = self.scripts, self.site.workers, 0, 0
        for phase, script in scripts.scripts.items():
            for step, count in Counter(script).items():
                rounds += count
                numbers += 4 * self.site.processes  # in its closed form, which what-ifs use
                if isinstance(step, Collective):
                    own = len(scripts.compiled(phase).rounds_of(step))
                    rounds += own * (1 + count // _REPEATS_PER_ROUND)
                elif isinstance(step, SendRecv):
                    numbers += 4 * len(step.to)
                elif isinstance(step, Compute):
                    numbers += step.amount.size
        overlapping = [step for step in scripts.scripts["train"] if step.overlap]
        locked = [step.rows for step in scripts.steps if isinstance(step, Lock)]
        taken = sum(isinstance(step, Lock) for step in scripts.scripts["train"])
        return SimulationSize(
            programs=sum(len(step.workers_among(workers)) for step in overlapping),
            connections=workers * len(scripts.servers.ranks),
            steps=rounds,
            numbers=numbers + 2 * sum(locked),
            locks=min(max(locked, default=0), workers * taken * self.iterations),
        )

    def notes(self) -> list[str]:
        if not (self._on_device and self.mode.runs_here and self.site.processes > 1):
            return []
        return [
            "This run's messages go through the hosts' memory, whereas a prediction sends "
            "them from device to device."
        ]

    def check_runnable(self) -> None:
        if self._on_device:
            stated = self.stated_bytes[: self.site.workers]
            require_device(self.spec, np.maximum(stated, self._operand_bytes()))

    def warm_up(self) -> None:
        burn(1e-4)
        uniform(0, 0, 0)  # for jitter, and for the rows of locks
