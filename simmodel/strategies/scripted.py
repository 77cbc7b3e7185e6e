"""The strategy of workloads that are scripts, in which the workload says what each worker does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..cluster.site import site_of
from ..cost.closed_form import ClosedForm
from ..cost.machine import Machine
from ..cost.scripts import estimate_script
from ..data.scratch import require_scratch_folder
from ..program.script import Collective, Lock, SendRecv, Transfer
from ..program.script_set import ScriptSet
from ..protocols import Context, Kind, ScriptWorkload
from ..spec.arrays import Floats, Ints
from ..spec.scenario import Scenario
from .base import (
    Details,
    Family,
    Primitives,
)
from .layouts import Layout, Ranks, SearchSpace
from .script_set import ScriptSetStrategy


def _servers(scenario: Scenario) -> int:
    spec: Any = scenario.workload
    return scenario.strategy.servers if spec.uses_servers else 0


class ScriptStrategy(ScriptSetStrategy):
    """Plays a workload's scripts for loading, training and evaluation, as they are written."""

    def __init__(self, context: Context, kind: Kind) -> None:
        scenario = context.scenario
        spec: Any = scenario.workload
        super().__init__(context, site_of(scenario, _servers(scenario)), spec.counts_work)
        self.has_servers = spec.uses_servers or spec.overlaps
        machine, on_machine = self.pricing_machine, kind.build(spec, scenario.seed, context.loading)
        self._workload: ScriptWorkload = on_machine(self.site.ring, machine, self.mode, self.spec)
        self.phase_names = self.scripts.phase_names
        files = [
            s for s in self.scripts.steps if isinstance(s, Transfer) and s.way in ("read", "write")
        ]
        self.reads_input = any(step.is_input for step in files)
        self.uses_disk = any(self.mode.runs_here or not step.is_input for step in files)

    @property
    def scripts(self) -> ScriptSet:
        return self._workload.scripts

    @property
    def stated_bytes(self) -> Floats:
        return self._workload.memory_bytes

    def _cached_bytes(self) -> Callable[[], Floats]:
        return lambda: self.scripts.file_bytes() + self.host_bytes(self._workload.memory_bytes)

    def estimate(self, machine: Machine) -> ClosedForm:
        scripts, servers = self.scripts.scripts, self.scripts.servers
        form = estimate_script(scripts["train"], machine, self.iterations, servers)
        form.load = estimate_script(scripts["load"], machine, 1, servers).as_phase()
        form.evaluate = estimate_script(scripts["evaluate"], machine, 1, servers).as_phase()
        return form

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.worker_keys, "servers") if self.scripts.servers.ranks else self.worker_keys

    def primitives(self) -> Primitives:
        return Primitives(named_kernels=self.machine.kernels.names)

    @property
    def is_periodic(self) -> bool:
        return self.scripts.is_periodic

    @property
    def greatest_lead(self) -> float | None:
        return None if self.scripts.has(Collective, SendRecv) else np.inf

    def lock_rows(self) -> Ints:
        rows = (step.rows for step in self.scripts.steps if isinstance(step, Lock))
        return np.arange(max(rows, default=0))

    def notes(self) -> list[str]:
        notes = list(self._workload.notes(self.iterations))
        if self.uses_disk and self.mode.has_data:
            notes.append("The read and write steps use a scratch file, which the system may cache.")
        elif self.uses_disk:
            notes += self.machine.storage.disk_notes()
        return [*notes, *super().notes()]

    def check_runnable(self) -> None:
        super().check_runnable()
        if self.uses_disk:
            require_scratch_folder()

    def details(self, returned: Sequence[Any] | None, iterations: int) -> Details:
        if returned is None or not self.phase_names:
            return Details()
        return Details(phase_seconds=np.array(returned[: self.site.workers]).T)


class _ScriptSpace(SearchSpace):
    """A script has one layout. A time that it states was taken on the scenario's own device."""

    def devices(self, accelerator: str | None) -> list[str]:
        spec: Any = self.scenario.workload
        written = self.scenario.strategy.device
        times = [step.compute for step in spec.all_steps() if step.compute]
        if times and all(each.is_counted for each in times):
            return ["cpu", accelerator] if accelerator else ["cpu"]
        if written == "cpu" or (not accelerator and (spec.counts_work or not times)):
            return ["cpu"]
        return [accelerator or written]

    def has_threads(self, device: str) -> bool:
        spec: Any = self.scenario.workload
        return device == "cpu" and spec.counts_work

    def layouts(self, ranks: Ranks) -> list[Layout]:
        return [Layout(servers=_servers(self.scenario))]


FAMILY = Family(ScriptStrategy, servers=_servers, search_space=_ScriptSpace)
