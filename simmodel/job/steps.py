"""The job of a `steps` workload, which runs the workload's scripts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.scripts import estimate_script
from ..data.scratch import require_scratch_folder
from ..program.operations import Program
from ..program.scratch import burn
from ..program.script import Collective, Compute, Lock, SendRecv, Transfer
from ..spec.arrays import Floats, Ints
from ..spec.scenario import Scenario
from ..spec.steps import StepsSpec
from ..workloads.steps.frontend import Steps
from .base import Job
from .simulation_size import SimulationSize
from .site import site_of
from .training import PLACEMENT_KEYS

_REPEATS_PER_ROUND = 4
"""So many repeats of a round take as much of the simulator's memory as the round itself."""


class StepsJob(Job):
    def __init__(self, scenario: Scenario, spec: StepsSpec, real: bool) -> None:
        super().__init__(scenario, site_of(scenario, own_servers(scenario)), real)
        self.has_servers = spec.uses_servers or spec.overlaps
        self._steps = Steps(spec, self.site.ring, self.machine, scenario.seed, real)
        self.scripts = self._steps.scripts
        if self.uses("disk"):
            self.machine.keep_files(self.scripts.file_bytes(), self.memory_bytes())

    def programs(
        self, workers: Sequence[int], iterations: int, native: bool = False
    ) -> list[Program[Any]]:
        return self.scripts.programs(workers, iterations, self.memory_bytes(), native)

    def memory_bytes(self) -> Floats:
        return self._steps.memory_bytes

    def loading_bytes(self) -> float:
        return 3.0 * self.scripts.buffer_bytes

    def closed_form(self) -> ClosedForm:
        scripts, servers, machine = self.scripts.scripts, self.scripts.servers, self.machine
        form = estimate_script(scripts["train"], machine, self.iterations, servers)
        form.load = estimate_script(scripts["load"], machine, 1, servers).as_phase()
        form.evaluate = estimate_script(scripts["evaluate"], machine, 1, servers).as_phase()
        return form

    def strategy_keys(self) -> tuple[str, ...]:
        return (*PLACEMENT_KEYS, "servers") if self.scripts.servers.ranks else PLACEMENT_KEYS

    def effort(self) -> float:
        return self.scripts.effort()

    def simulation_size(self) -> SimulationSize:
        scripts, workers, rounds, numbers = self.scripts, len(self.site.ring), 0, 0
        for phase, script in scripts.scripts.items():
            for step, count in Counter(script).items():
                rounds += count
                numbers += 4 * self.workers  # in its closed form, which what-ifs use
                if isinstance(step, Collective):
                    own = len(scripts.compiled(phase).rounds_of(step))
                    rounds += own * (1 + count // _REPEATS_PER_ROUND)
                elif isinstance(step, SendRecv):
                    numbers += 4 * len(step.to)
                elif isinstance(step, Compute):
                    numbers += step.amount.size
        overlapping = sum(step.overlap for step in scripts.scripts["train"])
        locked = [step.rows for step in scripts.steps if isinstance(step, Lock)]
        taken = sum(isinstance(step, Lock) for step in scripts.scripts["train"])
        return SimulationSize(
            programs=workers * (len(scripts.servers.ranks) + overlapping),
            steps=rounds,
            numbers=numbers + 2 * sum(locked),
            locks=min(max(locked, default=0), workers * taken * self.iterations),
        )

    def is_periodic(self) -> bool:
        return super().is_periodic() and self.scripts.is_periodic

    def greatest_lead(self) -> float | None:
        return None if self.scripts.has(Collective, SendRecv) else np.inf

    def uses(self, part: str) -> bool:
        return part == "disk" and self.scripts.has(Transfer)

    def row_ids(self) -> Ints:
        rows = (step.rows for step in self.scripts.steps if isinstance(step, Lock))
        return np.arange(max(rows, default=0))

    def notes(self) -> list[str]:
        notes = list(self._steps.notes(self.iterations))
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
    """Return the number of processes that only serve, whatever the workload."""
    if isinstance(spec := scenario.workload, StepsSpec):
        return scenario.strategy.servers * spec.uses_servers
    return scenario.strategy.own_servers


def phase_names(job: Job) -> list[str]:
    return job.scripts.phase_names if isinstance(job, StepsJob) else []


def phase_seconds(job: Job, returned: Sequence[Any]) -> Floats:
    """Return the seconds of named phases × workers, from what each process's program returned."""
    return np.array(returned[: len(job.site.ring)]).T if phase_names(job) else np.zeros(0)
