"""What every strategy provides: programs, memory, an estimate and a lower bound."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cluster.fabric import Fabric
from ..cluster.site import Site
from ..cost.closed_form import ClosedForm
from ..cost.lower_bound import min_phase_seconds
from ..cost.machine import Machine
from ..program.kernels import Kernel
from ..program.metrics import PhaseMetrics
from ..program.operations import OPERATION_EFFORT, PhaseName, Program
from ..protocols import Context, DevicePlan, Kind
from ..spec.arrays import Floats, Ints
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.results import Dependency
from ..spec.scenario import Scenario
from ..spec.strategy import PlacementSettings, StrategySpec
from .layouts import SearchSpace
from .threads import ThreadLocks

if TYPE_CHECKING:
    from ..cost.accelerators import Accelerators
    from ..program.trained import Quality, TrainedModel

INTERPRETER_BYTES = 200e6
"""What a process of a real run holds before it loads any data: Python, libraries and kernels."""
PLACEMENT_KEYS = tuple(PlacementSettings.model_fields)


@dataclass(frozen=True)
class Memory:
    """What a job's processes hold."""

    training_bytes: Floats
    """The peak of each process while it trains, which is what `memory_limit` bounds."""
    checkpoint_bytes: Floats
    """What each process writes into a checkpoint."""
    model_bytes: float = 0.0
    """The size of the trained model's arrays."""
    whole_run_bytes: Floats | float = 0.0
    """The peak of each process with loading and evaluation, where that may be higher."""
    loads_whole: bool = False
    """Whether every process loads all the data, which a process with all workers does only once."""

    @property
    def peak_bytes(self) -> Floats:
        return np.maximum(self.training_bytes, self.whole_run_bytes)

    @property
    def one_process_bytes(self) -> float:
        """The peak of a single process that runs all the others' programs."""
        if self.loads_whole:
            return float(self.peak_bytes.max() + self.training_bytes[1:].sum())
        return float(self.peak_bytes.sum())


@dataclass(frozen=True)
class SimulationSize:
    """Counts of what the simulator holds in memory, worked out without building any of it."""

    programs: float = 0
    """Spawned programs that live at once."""
    connections: float = 0
    """Pairs of a client and a server. Outside the compiled kernel, each is a program."""
    operations: float = 0
    """Messages, and rounds of fetching and pushing, that are held as Python objects at once."""
    steps: float = 0
    """The steps of all schedules."""
    numbers: float = 0
    """The numbers in those steps and in tables of workers × partitions, where workers differ."""
    rows: float = 0
    """Rows of the model that are laid out one by one, to draw who visits which."""
    visits: float = 0
    """Visits to rows, where each worker keeps a list of them."""
    locks: float = 0
    """Row locks that are ever taken."""


@dataclass(frozen=True)
class Primitives:
    """What takes most of a job's time, so that calibration can measure it at the job's sizes."""

    row_kernel: Kernel | None = None
    """The kernel that updates the rows of a table."""
    row_bytes: int = 0
    partition_bytes: int = 0
    parts: int = 1
    """How many calls of that kernel cover all the data once."""
    device_plan: DevicePlan | None = None
    script_kernels: tuple[Kernel, ...] = ()
    """The kernels of a script's iteration."""
    named_kernels: frozenset[str] = frozenset()
    """The calibrated kernels whose time its steps take, without running them."""
    token_locks: bool = False
    """Whether threads take a lock for each unit of work."""
    remote_locks: bool = False
    """Whether workers lock rows at other workers."""
    serves_while_computing: bool = False


@dataclass(frozen=True)
class HeavyRow:
    """The most used row of a table, where only one worker or thread may hold a row at a time."""

    kernel: Kernel
    amount: float
    """All workers' work on all rows, in one iteration."""
    share: float
    """The row's share of that."""
    rival_workers: int
    rival_threads: int
    """How many workers, and how many threads of each, take turns on it."""
    name: str
    unit: str
    """What messages call the row, and the work on it."""


@dataclass(frozen=True)
class Details:
    """The figures of a run that only its strategy can work out."""

    flow_ends: Sequence[float] = ()
    phase_seconds: Floats = field(default_factory=lambda: np.zeros(0))
    """Named phases × workers."""
    thread_locks: Sequence[ThreadLocks] = ()
    """Of each worker."""


@dataclass(frozen=True)
class TokenWork:
    """What the throughput of a language model follows from."""

    tokens: int
    """Those of one iteration."""
    flops_per_token: float
    peak_flops: float | None
    """Of all workers together."""


class Strategy(ABC):
    """One workload, shared out among the workers of one scenario.

    Four methods are required. The attributes and the other methods have defaults that suit a job
    which trains nothing.
    """

    label: str | None = None
    """What results call it, such as "model B"."""
    threads = 1
    """Of each worker."""
    has_servers = False
    """Whether a process runs further programs beside its main one."""
    trains = False
    evaluates_afterwards = False
    """Whether `trained` measures the final quality, which the programs then do not."""
    reads_input = False
    uses_disk = False
    """Whether it keeps scratch files."""
    phase_names: Sequence[str] = ()
    """The phases of an iteration that the user has named."""
    depends_on_timing = False
    """Whether the order of updates follows the clock, so that the trained model varies."""
    reads_stale_rows = False
    """Whether workers compute on copies that lack the others' latest changes."""
    meets_every_iteration = False
    """Whether all workers wait for each other in each iteration, so the second is like the rest."""
    effort_per_neighbour = 0.03
    """The share by which each further worker on a node slows a simulation, since their flows all
    meet in its memory. A plan counts this when it decides what it has time for."""

    def __init__(self, context: Context, site: Site) -> None:
        self.context, self.site, self.mode = context, site, context.mode
        self.spec: StrategySpec = context.scenario.strategy
        """The keys of `strategy`, with each `auto` and `all` resolved."""
        self.workload_spec: Any = context.scenario.workload
        """The keys of `workload`, likewise."""

    @abstractmethod
    def programs(self, processes: Sequence[int], iterations: int) -> list[Program[Any]]:
        """Load the data of these processes, and return their programs."""

    @abstractmethod
    def memory(self) -> Memory:
        """Predict what each process holds."""

    @abstractmethod
    def estimate(self, machine: Machine) -> ClosedForm:
        """Return the closed form of one iteration."""

    @abstractmethod
    def effort(self) -> float:
        """Return what it costs to simulate one iteration, in messages of a schedule."""

    def rough_effort(self) -> float:
        """Return about the same, quickly enough for each of a plan's many choices."""
        return self.effort()

    def python_effort(self) -> float:
        """Return that cost where schedules are expanded in Python, as they are with real data."""
        return OPERATION_EFFORT * self.effort()

    def setup_effort(self) -> float:
        """Return what it costs to make the programs, if that can outweigh a few iterations."""
        return 0.0

    @property
    def iterations(self) -> int:
        return int(getattr(self.workload_spec, "iterations", 1))

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of `strategy` that have an effect on this job."""
        return PLACEMENT_KEYS

    @property
    def is_periodic(self) -> bool:
        """Whether all iterations do the same, so that a few can stand for many."""
        return True

    @property
    def greatest_lead(self) -> float | None:
        """The iterations by which a worker may lead the slowest; None if only a run can tell."""
        return None

    @cached_property
    def accelerators(self) -> Accelerators:
        """The workers' devices as the cluster describes them, for choices that shape `machine`."""
        from ..cost.accelerators import Accelerators

        site, cluster = self.site, self.context.scenario.cluster
        return Accelerators(cluster, site.fabric.nodes, site.node_of[: site.workers], self.spec)

    @cached_property
    def sends_from_devices(self) -> bool:
        """Whether messages start and end in the devices' memory, and not in the hosts'."""
        return self.spec.gpu_direct and self.spec.device != "cpu" and not self.why_not_direct()

    def why_not_direct(self) -> str | None:
        """Return why `gpu_direct` changes nothing in this job on devices, if that is so."""
        if self.mode.runs_here:
            return "a real run sends every message through the hosts' memory"
        if self.site.processes == 1:
            return "one worker sends no messages"
        return "a device is the node's own processor" if self.accelerators.on_host.any() else None

    @cached_property
    def machine(self) -> Machine:
        """The scenario's cluster with this job's processes on it."""
        return self.machine_on(self.context.scenario.cluster, self.site.fabric)

    def machine_on(
        self, cluster: Cluster, fabric: Fabric, spec: StrategySpec | None = None
    ) -> Machine:
        """Place the same processes on a cluster that may have other speeds."""
        site, seed = self.site, self.context.scenario.seed
        return Machine(
            cluster,
            fabric,
            site.node_of,
            self.has_servers,
            seed,
            self.threads,
            (spec or self.spec).model_copy(update={"gpu_direct": self.sends_from_devices}),
            site.servers,
            self._cached_bytes(),
        )

    def _cached_bytes(self) -> Callable[[], Floats] | None:
        """Return a function for the memory in which each process would keep its files cached."""
        return None

    def iteration_seconds(self, machine: Machine) -> float:
        """Estimate one iteration, and spend no time on loading and evaluation."""
        return self.estimate(machine).seconds

    def lower_bound(self, machine: Machine) -> float:
        """Return seconds that a simulation never goes below: a worker's, if no peer is late."""
        workers = self.site.workers
        likely = sorted({0, workers - 1, int(machine.slowdown[:workers].argmax())})
        walked = [
            min_phase_seconds(machine, worker, program)
            for worker, program in zip(likely, self.programs(likely, 1), strict=True)
        ]
        # All workers enter a phase together, so each phase may take its own slowest.
        times: dict[PhaseName, int] = {"load": 1, "train": self.iterations}
        times["evaluate"] = self.evaluations(self.iterations)
        return sum(n * max(each.get(phase, 0.0) for each in walked) for phase, n in times.items())

    def variants_bound(self, machine: Machine) -> float:
        """Return a lower bound that also holds for the other variants of its `Layout`."""
        return 0.0

    def evaluations(self, iterations: int) -> int:
        """Return how often a run of this length has an evaluation phase, if it has any."""
        return 1

    def loading(self, machine: Machine) -> PhaseMetrics:
        """Predict reading and preparing the data, as far as the programs do not play it."""
        return PhaseMetrics()

    def evaluation(self, machine: Machine, iterations: int) -> PhaseMetrics:
        """Predict the evaluations that the programs do not play, in a run that ends so soon."""
        return PhaseMetrics()

    def phase_notes(self, machine: Machine) -> list[str]:
        """Return what a prediction of loading and evaluation assumes."""
        return list(machine.storage.input_notes()) if self.reads_input else []

    def simulation_size(self) -> SimulationSize:
        return SimulationSize()

    def primitives(self) -> Primitives:
        return Primitives()

    def notes(self) -> list[str]:
        """Return the choices and assumptions that a reader of the result should know."""
        return []

    def resolved_workload_keys(self) -> dict[str, Any]:
        """Return the keys of `workload` whose values follow from other keys."""
        return {}

    def describe(self) -> str:
        """Return the words that end "strategy.KEY has no effect …"."""
        return f"on {self.workload_spec.kind}" + (f" under {self.label}" if self.label else "")

    def shortfall(self, training_bytes: Floats) -> str | None:
        """Return why it does not fit, where the cause is not the memory of its nodes."""
        return None

    def host_bytes(self, peak_bytes: Floats) -> Floats:
        """Return the part of each process's peak that is in its node's memory."""
        return peak_bytes

    def stand_in_bytes(self) -> float:
        """Return what a real process needs for buffers that stand in for a program's data."""
        return 0.0

    def check_runnable(self) -> None:  # noqa: B027 - most jobs run anywhere
        """Refuse a real run that cannot work on this machine, before it starts."""

    def warm_up(self) -> None:  # noqa: B027 - not every job has a kernel to compile
        """Compile or load the kernels of a real run."""

    def release_data(self) -> None:  # noqa: B027 - nor data to let go of
        """Let go of any data that was read for its sizes, which stay known."""

    def end_loading(self) -> None:  # noqa: B027
        """Measure the first quality, and free what the loaded programs do not need.

        This follows `programs` in a job with data, and is collective.
        """

    def details(self, returned: Sequence[Any] | None, iterations: int) -> Details:
        """Return further figures, from what the programs returned, or else by closed form."""
        return Details()

    def token_work(self) -> TokenWork | None:
        return None

    def trained(self, returned: Sequence[Any]) -> TrainedModel | None:
        """Return the model, from what this process's programs returned. This is collective."""
        return None

    def first_quality(self) -> Quality:
        """Return the quality that `end_loading` measured, as far as it is known."""
        return {}

    def dependency(self) -> Dependency | None:
        """Return which share of the model each worker needs."""
        return None

    def heavy_row(self) -> HeavyRow | None:
        return None

    def lock_rows(self) -> Ints | None:
        """Return the row of the model that each lock stands for."""
        return None


@dataclass(frozen=True)
class Family:
    """The strategies that can share out one family of workloads."""

    resolve: Callable[[Context, Kind], Strategy]
    """Chooses the strategy that a scenario names, and applies it to the workload."""
    servers: Callable[[Scenario], int] = lambda scenario: 0
    """Returns how many processes only serve."""
    search_space: type[SearchSpace] = SearchSpace
    """The layouts that a plan tries."""
    contract_cases: Callable[[Scenario, Kind], list[dict[str, Any]]] = lambda scenario, kind: [{}]
    """Returns the sections `strategy` under which the contract suite tries a workload."""


def same_bytes(peak_bytes: Floats) -> Memory:
    """Return the memory of processes that write all that they hold into a checkpoint."""
    return Memory(np.asarray(peak_bytes), np.asarray(peak_bytes))


def require_cpu(scenario: Scenario) -> None:
    """Refuse a device for a workload that has no kernel for one."""
    if (device := scenario.strategy.device) != "cpu":
        problem = f"{scenario.workload.kind} has no kernel for {device}, and runs on the cpu alone"
        raise InputError(problem, key=("strategy", "device"))
