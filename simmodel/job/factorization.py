"""A factorization, joined to the scheme that shares it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.machine import Machine
from ..cost.scripts import estimate_script
from ..data.cache import forget
from ..data.partition import Deal, ExpectedDeal
from ..data.scratch import require_scratch_folder
from ..program.device import find_backend, find_device
from ..program.operations import Program
from ..program.script import Script
from ..program.workload import Quality, Trained
from ..spec.arrays import Floats
from ..spec.host import launch
from ..spec.scenario import Scenario, Strategy
from ..spec.units import show_bytes
from ..spec.workloads import FactorizationSpec
from ..strategies.factorizing import memory as footprint
from ..strategies.factorizing import worker as stores
from ..strategies.factorizing.device_engine import DeviceEngine
from ..strategies.factorizing.distribution import factor_file, load_script
from ..strategies.factorizing.error import error_script
from ..strategies.factorizing.places import Places
from ..strategies.factorizing.plan import Plan
from ..strategies.factorizing.programs import Programs, Stopping
from ..strategies.factorizing.steps import Engine
from ..strategies.factorizing.worker import Worker
from ..workloads.factors.device import DeviceKernels, TwinKernels
from ..workloads.factors.workload import Factorization, warm_up
from .base import Job
from .devices import device_for, device_shortfall, require_device
from .factor_plan import Limits, planned, refuse_unsound, settled
from .simulation_size import SimulationSize
from .site import site_of

_SEGMENT_EFFORT = 60
_USABLE_DEVICE = 0.85
"""The driver and the libraries take the rest."""


class FactorizationJob(Job):
    trains = predicts_phases = True
    device_workloads = ("nmf", "ntf")

    def __init__(self, scenario: Scenario, spec: FactorizationSpec, real: bool) -> None:
        super().__init__(scenario, site_of(scenario), real)
        self._spec, self._strategy = spec, scenario.strategy
        self._on_disk, self._on_device = (
            self._strategy.storage == "disk",
            self._strategy.device != "cpu",
        )
        refuse_unsound(spec, self._strategy, self.workers)
        self.workload = Factorization(spec, scenario.seed)
        self.threads = self.site.threads_of(self._strategy)
        self._will_run = False

    @property
    def _runs_here(self) -> bool:
        return self._will_run or (self.real and not self.in_virtual_time)

    @cached_property
    def machine(self) -> Machine:
        """Planning asks it for its devices, so it is in place before the plan is looked at."""
        machine = vars(self)["machine"] = super().machine
        if self._on_disk:
            plan = self.plan
            rows = plan.rows.sum(axis=0) + plan.rows.max(axis=0)  # the factors, and one product
            files = plan.data_bytes + rows * plan.columns * plan.itemsize
            machine.keep_files(files, footprint.memory_bytes(plan))
        return machine

    def _memory_limit(self) -> float:
        """On disk, a worker with no limit of its own takes its share of the node."""
        if self._strategy.memory_limit is not None:
            return self._strategy.memory_limit
        node_of = self.site.node_of
        shares = self.site.fabric.nodes.memory_bytes[node_of] / np.bincount(node_of)[node_of]
        return float(shares.min()) if self._on_disk else np.inf

    def _device_limit(self) -> float:
        """A worker's share of its device, where `device_memory` is not less."""
        if not self._on_device:
            return np.inf
        if self._runs_here:
            found = find_backend(self._strategy.device).devices()
            sharers = -(
                -(np.bincount(self.site.node_of).max() if launch() else self.workers) // len(found)
            )
            has = min(
                _USABLE_DEVICE * found[0].memory_bytes / sharers, found[0].largest_buffer_bytes
            )
        else:
            devices = self.machine.accelerators
            memory = np.array([model.profile.memory for model in devices.models], float)
            has = _USABLE_DEVICE * (memory[devices.model_of] / devices.sharers).min()
        return float(min(has, self._strategy.device_memory or np.inf))

    @cached_property
    def _planned(self) -> tuple[Plan, ExpectedDeal]:
        limits = Limits(self._memory_limit(), self._device_limit())
        return planned(self.workload, self.settled_strategy(), self.workers, limits, self.real)

    @property
    def plan(self) -> Plan:
        return self._planned[0]

    @cached_property
    def _stopping(self) -> Stopping:
        spec, every = self._spec, self._spec.evaluate_every
        if spec.tolerance is not None or spec.target or self.in_virtual_time:
            every = every or min(5, max(1, spec.iterations // 20))
        return Stopping(every, spec.tolerance, spec.target.relative_error if spec.target else None)

    @cached_property
    def _programs(self) -> Programs:
        engine = (DeviceEngine if self._on_device else Engine)(self.plan)
        return Programs(engine, self._stopping, self.site.node_of, self.real)

    def programs(
        self, workers: Sequence[int], iterations: int, native: bool = False
    ) -> list[Program[Any]]:
        program, folder = self._programs.program, self.model_folder
        return [
            program(number, iterations, self._worker(number), folder, self.checkpoints)
            for number in workers
        ]

    def _worker(self, number: int) -> Worker | None:
        plan, deal = self._planned
        if not (self.real and isinstance(deal, Deal)):
            return None
        worker = Worker(plan, number, kernels := self.workload.arithmetic(self.threads), deal)
        if self._on_device and self.in_virtual_time:
            worker.device = TwinKernels(kernels, plan.problem)
        elif self._on_device:
            worker.device = DeviceKernels(device_for(self._strategy, number), plan.problem)
        return worker

    def iteration_script(self) -> Script:
        return self._programs.split.iteration()

    def evaluations(self, iterations: int) -> int:
        return self._stopping.evaluations(iterations)

    def memory_bytes(self) -> Floats:
        size = footprint.memory_bytes(self.plan).astype(float)
        if self._on_device and not self._runs_here:
            size += self._device_bytes() * self.machine.accelerators.on_host
        return size

    def _device_bytes(self) -> Floats:
        return Places(self.plan).peak_bytes.astype(float)

    def check_runnable(self) -> None:
        self._will_run = True
        if self._on_disk:
            require_scratch_folder()
        if self._on_device:
            require_device(self._strategy, self._device_bytes())

    def shortfall(self) -> str | None:
        if (peak := self.memory_bytes().max()) <= (self._strategy.memory_limit or np.inf):
            return device_shortfall(self, self._device_bytes()) if self._on_device else None
        needs = f"a worker needs {show_bytes(float(peak))}, over memory_limit"
        return f"It does not fit: {needs}. storage: disk works in blocks."

    def closed_form(self) -> ClosedForm:
        split, machine = self._programs.split, self.machine
        form = estimate_script(split.iteration(), machine, self.iterations)
        form.load = estimate_script(load_script(split), machine).as_phase()
        once = estimate_script(error_script(split), machine).as_phase()
        form.evaluate = once * self.evaluations(self.iterations)
        return form

    def strategy_keys(self) -> tuple[str, ...]:
        scheme = self._strategy.scheme
        keys = ["scheme", "workers", "workers_per_node", "placement", "threads", "device"]
        keys += ["storage", "memory_limit", *["grid"] * (scheme == "grid")]
        keys += ["device_memory"] * self._on_device
        if self.workers > 1:
            keys.append("gram")
            if scheme != 2 and not self.workload.problem.dense:
                keys += ["encoding", *["balance"] * (self.real or not self._spec.shape)]
        return tuple(keys)

    def settled_strategy(self) -> Strategy:
        return settled(self._strategy, self.workload.problem.dimensions, self.workers, self.threads)

    def uses(self, part: str) -> bool:
        return self._on_disk if part == "disk" else super().uses(part)

    def effort(self) -> float:
        programs, share = self._programs, self.evaluations(self.iterations) / self.iterations
        each = programs.metric.effort(_SEGMENT_EFFORT) + 4 * _SEGMENT_EFFORT * self.workers
        return programs.iteration.effort(_SEGMENT_EFFORT) + share * each

    def simulation_size(self) -> SimulationSize:
        """Each product goes round its teams once for each slab and chunk, and so does the error."""
        plan, grid = self.plan, self.settled_strategy().grid
        rounds = (max(grid) if grid else self.workers) * plan.blocking.slabs
        modes = range(len(plan.rows))
        inputs = 3 * (len(modes) - 1)
        steps = sum(
            rounds * (inputs + 2 * plan.chunks(mode)) + 4 * plan.blocks(mode) for mode in modes
        )
        apart = self._on_disk or self._on_device
        dealing = self.workers  # in loading, each worker sends data to every other
        numbers = (4 * steps + 3 * dealing) * self.workers
        return SimulationSize(steps=steps * (1 + apart) + dealing, numbers=numbers)

    def notes(self) -> list[str]:
        return [*self.workload.notes, *self._own_notes()]

    def _own_notes(self) -> Iterator[str]:
        spec, plan, blocking = self._spec, self.plan, self.plan.blocking
        if (grid := self.settled_strategy().grid) and not self._strategy.grid:
            yield "The grid is {} × {}, the shape that moves least.".format(*grid)
        if "balance" in self.strategy_keys():
            held = [counts.held[counts.held > 0] for counts in plan.counts.values()]
            over = max(each.max() / each.mean() - 1 for each in held)
            yield f"The fullest worker has {over:.2%} more non-zeros than the mean."
        if plan.needed_only and spec.shape and not self.real:
            yield "The rows that each worker needs are those expected of evenly spread non-zeros."
        if blocking.slabs > 1:
            yield f"To fit the memory, each product takes the factors in {blocking.slabs} slabs."
        if blocking.chunk_entries:
            yield "The data does not fit beside the factors, so it passes by once for each slab."
        if self._on_device:
            stay = "stay on the device" if Places(plan).resident else "pass through the device"
            amount = show_bytes(float(self._device_bytes().max()))
            yield f"The factors {stay}, which holds {amount}."
        if self._on_device and plan.splits_rank:
            yield "Under scheme 2 the device takes the product S·B, and the processor the rest."
        if self.workload.came_dense and not plan.problem.dense:
            yield "In blocks, a dense matrix is kept as its non-zeros."
        if self._on_disk and not self._runs_here:
            yield from self.machine.disk_notes()
        if not self.real and (spec.target or spec.tolerance is not None):
            yield "Without --numerics, tolerance and target stop nothing, and all iterations run."

    def loading_bytes(self) -> float:
        return self.workload.loading_bytes

    def warm_up(self) -> None:
        problem, strategy = self.workload.problem, self._strategy
        narrow = self._on_disk or strategy.memory_limit is not None or strategy.scheme == 2
        warm_up(len(problem.dimensions), problem.rank, problem.dtype, problem.solver, narrow)
        if narrow:
            stores.warm_up(problem.dtype)
        if self._on_device:
            DeviceKernels(find_device(strategy.device), problem).warm_up()
        self.release_data()

    def release_data(self) -> None:
        for name in ("workload", "_planned"):
            vars(self).pop(name, None)
        forget()

    def trained(self, returned: Sequence[Any]) -> Trained | None:
        """Factors that may not fit in memory stay mapped to their files."""
        quality, folder = {"relative_error": returned[0]}, self.model_folder
        if folder is None or not factor_file(folder, 0).exists():
            return Trained({}, quality)
        mapped = self._on_disk or launch() is not None
        files = (factor_file(folder, mode) for mode in self.workload.problem.modes)
        factors = [np.load(file, mmap_mode="r" if mapped else None) for file in files]
        # The error tells whether the factors are finite or zero, without reading their files.
        return Trained(self.workload.named(factors), quality, parameters=())

    def first_quality(self) -> Quality:
        return {"relative_error": self.workload.first_error()}
