"""What the drivers need of a job, whatever its workload."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..cost.closed_form import ClosedForm
from ..cost.machine import Machine
from ..program.checkpoints import Checkpointing
from ..program.operations import Program
from ..program.workload import Quality, Trained
from ..spec.arrays import Floats, Ints
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.results import Dependency
from ..spec.scenario import Scenario, Strategy
from ..strategies.threads import ThreadLocks
from .simulation_size import SimulationSize
from .site import Site, fabric_of


class Job(ABC):
    """With `real`, its programs carry data; otherwise only sizes."""

    has_servers = False
    trains = False
    predicts_phases = False
    device_workloads: tuple[str, ...] = ()
    """The kinds that it can run on a device."""
    model_folder: Path | None = None
    """Where a run with real data may leave a model that is too large to return."""
    checkpoints: Checkpointing | None = None

    def __init__(self, scenario: Scenario, site: Site, real: bool) -> None:
        kind, device = scenario.workload.kind, scenario.strategy.device
        if device != "cpu" and kind not in self.device_workloads:
            problem = f"{kind} has no kernel for {device}, and runs on the cpu alone"
            raise InputError(problem, key=("strategy", "device"))
        self.scenario, self.site, self.real = scenario, site, real
        self.workers = len(site.node_of)
        """All its processes, servers included."""
        self.threads, self.in_virtual_time = 1, False

    @property
    def iterations(self) -> int:
        return int(getattr(self.scenario.workload, "iterations", 1))

    @cached_property
    def machine(self) -> Machine:
        scenario, site = self.scenario, self.site
        return Machine(
            scenario.cluster,
            site.fabric,
            site.node_of,
            self.has_servers,
            scenario.seed,
            self.threads,
            scenario.strategy,
        )

    def with_hardware(self, cluster: Cluster) -> Self:
        """The same programs on a cluster that differs only in its speeds. No data is cut again."""
        other = copy.copy(self)
        other.scenario = self.scenario.model_copy(update={"cluster": cluster})
        other.site = replace(self.site, fabric=fabric_of(other.scenario))
        vars(other).pop("machine", None)
        other.machine.outgrows_cache = self.machine.outgrows_cache
        return other

    @abstractmethod
    def programs(
        self, workers: Sequence[int], iterations: int, native: bool = False
    ) -> list[Program[Any]]:
        """`native` says that the driver has an MPI library to hand collectives to."""

    @abstractmethod
    def memory_bytes(self) -> Floats:
        """Each worker's predicted peak."""

    @abstractmethod
    def closed_form(self) -> ClosedForm: ...

    @abstractmethod
    def strategy_keys(self) -> tuple[str, ...]:
        """The keys of `strategy` that matter to this job."""

    @abstractmethod
    def effort(self) -> float:
        """To simulate one iteration, in messages of a schedule."""

    def simulation_size(self) -> SimulationSize:
        """What a simulation of it holds in memory."""
        return SimulationSize()

    def is_periodic(self) -> bool:
        """Whether all iterations do the same, so that a few can stand for many."""
        return not self.scenario.cluster.jitter

    def greatest_lead(self) -> float | None:
        """The iterations by which a worker may lead the slowest; None if only a run can tell."""
        return None

    def evaluations(self, iterations: int) -> int:
        """How often a run of this length has an evaluate phase, if it has any."""
        return 1

    def notes(self) -> list[str]:
        return []

    def loading_bytes(self) -> float:
        return 0.0

    def check_runnable(self) -> None:  # noqa: B027 - most jobs run anywhere
        """Refuse a real run that cannot work on this machine, before it starts."""

    def warm_up(self) -> None:  # noqa: B027 - most jobs have no kernel to compile
        """Compile or load the kernels of a real run."""

    def release_data(self) -> None:  # noqa: B027 - nor data to let go of
        """Let go of all that the loaded programs do not need."""

    def trained(self, returned: Sequence[Any]) -> Trained | None:
        """From what each worker's program returned in a real run."""
        return None

    def first_quality(self) -> Quality:
        """Of the model before training, as far as it is known."""
        return {}

    def flow_ends(self, returned: Sequence[Any]) -> list[float]:
        return []

    def row_ids(self) -> Ints | None:
        """The row of the model that each lock stands for."""
        return None

    def thread_locks(self, returned: Sequence[Any] | None, iterations: int) -> list[ThreadLocks]:
        """For each worker. Measured if there is what the programs returned, and else replayed."""
        return []

    def dependency(self) -> Dependency | None:
        return None

    def uses(self, part: str) -> bool:
        """Its nodes' `disk`, or their `accelerator`."""
        return part == "accelerator" and self.scenario.strategy.device != "cpu"

    def shortfall(self) -> str | None:
        """Why it does not fit, where the cause is not the memory of its nodes."""
        return None

    def settled_strategy(self) -> Strategy:
        return self.scenario.strategy
