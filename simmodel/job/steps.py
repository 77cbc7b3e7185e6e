"""The job of a `steps` workload."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.kernels import reference_calibration
from ..cost.steps import StepForms
from ..data.scratch import require_scratch_folder
from ..program.collectives import algorithms
from ..program.collectives.algorithms import Moves
from ..program.collectives.selection import Phase, phases
from ..program.kernels import Kernel
from ..program.operations import Program
from ..program.schedule import Native, Step
from ..spec.arrays import Floats, Ints
from ..spec.cluster import Cluster
from ..spec.errors import InputError, Key, suggestion
from ..spec.scenario import Scenario
from ..spec.steps import StepsSpec
from ..workloads.steps.actions import Action, Burn, Disk, Join, Locked, Pairs, Together
from ..workloads.steps.playing import Playing
from ..workloads.steps.resolving import Steps
from ..workloads.steps.scratch import Scratch, burn
from .base import Job
from .simulation_size import SimulationSize
from .site import site_of
from .training import PLACEMENT_KEYS

_MAX_CONNECTIONS = 2**20
_REPEATS_A_STEP = 4
"""So many repeats of a step take as much of the simulator's memory as the step itself."""


class StepsJob(Job):
    def __init__(self, scenario: Scenario, spec: StepsSpec, real: bool) -> None:
        self._own_servers = own_servers(scenario)
        super().__init__(scenario, site_of(scenario, self._own_servers), real)
        self._spec, ring = spec, self.site.ring
        self.has_servers = spec.uses_servers or any(step.overlap for step in spec.all_steps())
        homes = np.arange(len(ring), self.workers) if self._own_servers else ring
        self._steps = Steps(spec, ring, homes, self._priced)
        self._actions = list(self._steps.actions())
        if any(isinstance(each, Disk) for each in self._actions):
            self.machine.keep_files(self._file_bytes(), self.memory_bytes())
        self._steps_together = steps_together = cache(self._together)
        self._playing = cache(
            lambda native: Playing(self._steps, scenario.seed, partial(steps_together, native))
        )

    def _priced(self, kernel: Kernel, units: Floats, rows: Floats, key: Key) -> Floats:
        known = {*self.machine.calibration.kernels, *reference_calibration().kernels}
        if kernel.name not in known:
            hint = suggestion(kernel.name, sorted(known))
            raise InputError(f"the cluster has no kernel '{kernel.name}'; {hint}", key=key)
        rates, busy = self.machine.kernels.rates(kernel), self.machine.busy[: len(self.site.ring)]
        varying = rates.per_unit * units + rates.per_row * rows
        return np.asarray(rates.per_call + varying * rates.stretch(busy))

    def _file_bytes(self) -> Floats:
        """What each process reads in an iteration, or else writes, is data that it has once."""
        volumes = defaultdict[tuple[str, str], Floats](lambda: np.zeros(self.workers))
        for part, entries in self._steps.parts.items():
            for action, count in Counter(entry.action for entry in entries).items():
                for each in action.body if isinstance(action, Locked) else (action,):
                    if isinstance(each, Disk):
                        volumes[part, each.way][: len(self.site.ring)] += count * each.size_bytes
        return np.asarray(np.max(list(volumes.values()), axis=0))

    def _phases(self, action: Together) -> Iterator[Phase]:
        if action.call:
            yield from phases(action.call, action.groups, self.site.node_of)
        elif action.groups.size > 1:
            yield Phase(
                algorithms.shift, Moves(action.groups.size, action.size_bytes), action.groups
            )

    def _together(self, native: bool, action: Together) -> list[Step]:
        if native and action.call and action.call.algorithm == "native":
            whole = Native(action.call.collective, action.size_bytes, action.groups)
            return [Step(action.groups, native=whole)]
        return [step for phase in self._phases(action) for step in phase.steps()]

    def programs(
        self, workers: Sequence[int], iterations: int, native: bool = False
    ) -> list[Program[Any]]:
        if self._spec.uses_servers and self.workers * len(self._steps.homes) > _MAX_CONNECTIONS:
            problem = f"{len(self.site.ring):,} workers that each talk to "
            problem += f"{len(self._steps.homes):,} servers are too many to play; "
            raise InputError(f"{problem}use fewer, or `estimate`", key=("strategy", "servers"))
        playing = self._playing(native and not self._own_servers)
        playing.spanning(iterations)
        return [playing.program(each, iterations, self._scratch(each)) for each in workers]

    def _scratch(self, process: int) -> Scratch | None:
        if not self.real:
            return None
        sizes = (each.size_bytes.max() for each in self._actions if isinstance(each, Disk))
        file_bytes = int(max(sizes, default=0)) * (process < len(self.site.ring))
        return Scratch(max(self._buffer_bytes, int(self.memory_bytes()[process])), file_bytes)

    @cached_property
    def _buffer_bytes(self) -> int:
        return max(map(_buffer_bytes, self._actions), default=0)

    def memory_bytes(self) -> Floats:
        """A worker's as stated, and else the largest buffer."""
        peak_bytes = np.full(self.workers, float(self._buffer_bytes))
        peak_bytes[len(self.site.ring) :] /= max(1, self._own_servers)
        if (stated := self._steps.memory_bytes) is not None:
            peak_bytes[: len(self.site.ring)] = stated
        return peak_bytes

    def loading_bytes(self) -> float:
        return 3.0 * self._buffer_bytes

    @cached_property
    def _forms(self) -> tuple[ClosedForm, Floats]:
        return StepForms(self._steps, self.machine, self._phases).whole()

    def closed_form(self) -> ClosedForm:
        return self._forms[0]

    def with_hardware(self, cluster: Cluster) -> Self:
        other = super().with_hardware(cluster)
        vars(other).pop("_forms", None)
        return other

    def phase_seconds(self, returned: Sequence[Any] | None) -> Floats:
        seconds = self._forms[1] * self.iterations if returned is None else np.array(returned).T
        return seconds[:, : len(self.site.ring)]

    @property
    def phase_names(self) -> list[str]:
        return self._steps.phases

    def strategy_keys(self) -> tuple[str, ...]:
        return (*PLACEMENT_KEYS, *["servers"] * self._spec.uses_servers)

    def effort(self) -> float:
        return self._playing(False).effort()

    def simulation_size(self) -> SimulationSize:
        workers, entries = len(self.site.ring), self._steps.parts["steps"]
        steps = numbers = 0
        for action, count in Counter(
            entry.action for part in self._steps.parts.values() for entry in part
        ).items():
            steps += count
            numbers += 4 * self.workers  # in its closed form, which what-ifs use
            if isinstance(action, Together):
                rounds = len(self._steps_together(False, action))
                steps += rounds * (1 + count // _REPEATS_A_STEP)
            elif isinstance(action, Pairs):
                numbers += 4 * len(action.senders)
            elif isinstance(action, Burn):
                numbers += action.seconds.size
        servers = len(self._steps.homes) * self._spec.uses_servers
        overlapping = sum(entry.overlaps for entry in entries)
        locked = [each.rows for each in self._actions if isinstance(each, Locked)]
        taken = sum(isinstance(entry.action, Locked) for entry in entries)
        return SimulationSize(
            programs=workers * (servers + overlapping),
            steps=steps,
            numbers=numbers + 2 * sum(locked),
            locks=min(max(locked, default=0), workers * taken * self.iterations),
        )

    def is_periodic(self) -> bool:
        varies = any(step.jitter or step.every > 1 for step in self._spec.all_steps())
        return super().is_periodic() and not varies

    def greatest_lead(self) -> float | None:
        meets = any(isinstance(each, Together | Pairs) for each in self._actions)
        return None if meets else np.inf

    def uses(self, part: str) -> bool:
        return part == "disk" and any(isinstance(each, Disk) for each in self._actions)

    def row_ids(self) -> Ints:
        rows = (each.rows for each in self._actions if isinstance(each, Locked))
        return np.arange(max(rows, default=0))

    def notes(self) -> list[str]:
        steps, unused = list(self._spec.all_steps()), self._steps.unused_names()
        notes = [f"workload.let.{name} has no effect: no formula uses it." for name in unused]
        if any(step.algorithm == "native" for step in steps):
            notes.append(
                "With servers of their own, algorithm: native is auto."
                if self._own_servers
                else "algorithm: native is the MPI library's own under the mpi executor, where "
                "its bytes cannot be counted. Elsewhere it is auto, priced by the library's fit "
                "where the cluster was calibrated from logs."
            )
        if any(step.every > self.iterations for step in steps):
            notes.append("A step whose `every` is more than the iterations is never taken.")
        if any(step.wait for step in steps) and not any(step.overlap for step in steps):
            notes.append("wait has no effect: no step overlaps.")
        if self.uses("disk") and self.real:
            notes.append("read and write go to a scratch file, which the system may keep cached.")
        elif self.uses("disk"):
            notes += self.machine.disk_notes()
        return notes

    def check_runnable(self) -> None:
        if self.uses("disk"):
            require_scratch_folder()

    def warm_up(self) -> None:
        burn(1e-4)


def own_servers(scenario: Scenario) -> int:
    """The processes that only serve, whatever the workload."""
    if isinstance(spec := scenario.workload, StepsSpec):
        return scenario.strategy.servers * spec.uses_servers
    return scenario.strategy.own_servers


def phase_names(job: Job) -> list[str]:
    return job.phase_names if isinstance(job, StepsJob) else []


def phase_seconds(job: Job, returned: Sequence[Any] | None) -> Floats:
    """Named phases × workers: from what the programs returned, or else by closed form."""
    if isinstance(job, StepsJob) and job.phase_names:
        return job.phase_seconds(returned)
    return np.zeros(0)


def _buffer_bytes(action: Action) -> int:
    match action:
        case Together(call, size_bytes, groups):
            return call.buffer_count(groups.size) if call else size_bytes
        case Locked():
            return action.row_bytes
        case Burn() | Disk() | Join():
            return 0
    return int(action.size_bytes.max())
