"""What workloads and strategies know of each other, and of the job that joins them.

A workload belongs to a *family*, which names the interface that it implements, and so the
strategies that can share it out. Neither side imports the other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypeAlias

from .cluster.site import Site
from .cost.closed_form import ClosedForm
from .cost.machine import Machine
from .data.ranks import WHOLE, Loading
from .program.dataset import Dataset
from .program.operations import Program
from .program.workload import Numerics, PartitionSpec, Sizes
from .spec.accelerators import Processor
from .spec.arrays import Floats
from .spec.scenario import Scenario
from .spec.strategy import DeviceKernel, StrategySpec
from .spec.workloads import TrainingSpec

if TYPE_CHECKING:
    from .cost.accelerators import Accelerators
    from .data.worker_shares import Piece, WorkerShares
    from .program.device import Device
    from .program.factors import Arithmetic, DeviceSteps, Problem
    from .program.layers import Blocks, Slicing
    from .program.offload import DeviceSizes, Offloading
    from .program.script_set import ScriptSet
    from .program.trained import Stored
    from .program.training import Checkpointing
    from .program.worker import Worker

UserProgram: TypeAlias = Callable[["Worker"], Program[Any]]
FamilyName: TypeAlias = Literal["table", "factors", "layers", "script", "programs"]

WORKING_SETS = (2**17, 2**20, 2**22, 2**25)


class Mode(Enum):
    """What a job is resolved for."""

    PREDICTION = "a simulation or an estimate, from sizes alone"
    NUMERICS = "a simulation that also trains, in virtual time"
    PREFLIGHT = "the checks before a real run, from sizes alone"
    REAL = "a real run"

    @property
    def has_data(self) -> bool:
        """Whether programs carry the data, and not only its sizes."""
        return self in (Mode.NUMERICS, Mode.REAL)

    @property
    def runs_here(self) -> bool:
        """Whether it is for this machine's devices, and not for those of the scenario's cluster."""
        return self in (Mode.PREFLIGHT, Mode.REAL)


@dataclass(frozen=True)
class Context:
    """Everything from which a job is resolved."""

    scenario: Scenario
    mode: Mode = Mode.PREDICTION
    program: UserProgram | None = None
    """The user's own program, for `kind: program`."""
    model_folder: Path | None = None
    """Where a run with data may leave a model that is too large to return."""
    checkpoints: Checkpointing | None = None
    native_collectives: bool = False
    """Whether the driver has an MPI library to hand collectives to."""
    loading: Loading = WHOLE


@dataclass(frozen=True)
class DeviceRequest:
    """How a strategy calls a table workload's kernel, for the workload to plan its devices."""

    spec: StrategySpec
    mode: Mode
    cut: PartitionSpec
    span: int
    """How many neighbouring partitions one call covers."""
    sizes: Sizes
    numerics: Numerics | None
    accelerators: Accelerators | None
    """The cluster's. A job that runs here uses this machine's devices instead."""
    described: Callable[[int], Processor | None]
    """Returns the type of accelerator that the cluster's description gives a worker, if any."""


class DevicePlan(Protocol):
    """How a table workload uses the workers' devices."""

    @property
    def sizes(self) -> DeviceSizes: ...

    @property
    def offloading(self) -> Offloading: ...

    @property
    def design(self) -> Any:
        """The layout of the kernel, which calibration reproduces."""

    def kernel_name(self, worker: int) -> DeviceKernel:
        """Return the `device_kernel` that a worker runs, with `auto` resolved."""

    def check_runnable(self) -> None:
        """Refuse what can be predicted as a what-if, but would not compute correctly."""

    def warm_up(self) -> None: ...

    def notes(self) -> list[str]: ...


class FactorWorkload(Protocol):
    """A matrix or tensor to factorize, as the schemes see it."""

    def load(self, workers: int, in_memory: bool) -> None:
        """Read this process's shares of a file. This comes first, and is collective.

        A shape is generated when it is needed: once if `in_memory`, and otherwise for each pass.
        """

    @property
    def problem(self) -> Problem: ...

    @property
    def nonzeros(self) -> int: ...

    @property
    def came_dense(self) -> bool: ...

    @property
    def shares(self) -> WorkerShares: ...

    @property
    def surveying_bytes(self) -> Floats:
        """What `survey` needs on each worker, besides its share."""

    @property
    def extra_bytes(self) -> float:
        """What every process holds of the first factors' file, and of the rows' ids."""

    @property
    def notes(self) -> Sequence[str]: ...

    @property
    def dataset(self) -> Dataset: ...

    def check_start(self) -> None:
        """Refuse a file of first factors that does not suit the data."""

    def as_entries(self) -> Self:
        """Return it with a dense matrix held as its non-zeros, which can be cut into chunks."""

    def survey(self) -> None:
        """Find the data's norm and the first factors, for the next three. This is collective."""

    def pieces(self, worker: int, for_last_time: bool) -> Iterator[Piece]:
        """Yield the pieces of a worker's share, on the scale at which they are trained."""

    def first_error(self) -> float | None:
        """Return the error of the first factors, if training might raise it. This is collective."""

    def arithmetic(self, threads: int) -> Arithmetic:
        """Return one worker's kernels on the processor."""

    def device_steps(self, arithmetic: Any, device: Device | None) -> DeviceSteps:
        """Return its kernels on a device, or with none their reference on the processor."""

    def warm_up(self, in_blocks: bool, device: Device | None) -> None: ...

    def release_data(self) -> None:
        """Let go of the data. Its sizes stay known."""

    def named(self, factors: Sequence[Stored]) -> dict[str, Any]: ...


class LayeredWorkload(Protocol):
    """A neural network of equal layers, as a parallel layout sees it."""

    layers: int
    heads: int
    kv_heads: int
    """A layer can be cut into as many slices as divide this."""

    @property
    def parameters(self) -> int: ...

    @property
    def flops_per_token(self) -> int:
        """The operations that training needs, without any that it repeats."""

    def blocks(self, slicing: Slicing) -> Blocks: ...

    def resolved_keys(self) -> dict[str, Any]:
        """Return the keys that describe the network without any file."""

    def notes(self) -> Iterable[str]: ...


class ScriptWorkload(Protocol):
    """A workload that is scripts. Its kind builds a function that returns it.

    That function takes the ring of workers, the machine, the `Mode` and the strategy's keys.
    """

    @property
    def scripts(self) -> ScriptSet: ...

    @property
    def memory_bytes(self) -> Floats:
        """Each process's peak."""

    def notes(self, iterations: int) -> Iterable[str]: ...


class ProgramWorkload(Protocol):
    """A workload that brings its own programs. Its kind builds a function of the `Context`."""

    @property
    def site(self) -> Site: ...

    @property
    def flow_bytes(self) -> Sequence[int]:
        """The sizes of the transfers that are known before it runs."""

    def programs(self, processes: Sequence[int], iterations: int) -> list[Program[Any]]: ...

    def estimate(self, machine: Machine) -> ClosedForm: ...

    def flow_ends(self, returned: Sequence[Any]) -> list[float]:
        """Return when each of those transfers ended, from what the programs returned."""


class Scaling(Protocol):
    """A workload's keys on other numbers of workers. Both methods may raise `ValidationError`."""

    def strong(self, workers: int) -> Any:
        """Return the keys with which these workers share the same work in all."""

    def weak(self, workers: int) -> Any | None:
        """Return the keys with which each has the same work as before, if there are any."""


@dataclass(frozen=True)
class Probing:
    """How calibration times one kernel."""

    input: Callable[[int, int, bool], TrainingSpec]
    """Returns a shape on which the kernel has this width and about this working set. With the flag,
    the working set is the same and the rows are many, which tells a row's cost from a unit's."""
    widths: tuple[int, ...]
    working_sets: Callable[[int], tuple[int, ...]] = lambda width: WORKING_SETS
    swept_share: float = 1.0
    """The share of the rows that one timed call covers."""
    settling_calls: int = 0
    """Untimed calls, for a kernel whose first few iterations are slower than the rest."""
    contended: Callable[[int, int], TrainingSpec] | None = None
    """Returns a shape of this width and so many rows, on which threads' locks are timed."""


@dataclass(frozen=True)
class Kind:
    """All that the rest of simmodel knows of one kind of workload. `Any` stands for its keys."""

    build: Callable[[Any, int, Loading], Any]
    """Returns the workload for some keys and the scenario's seed. It loads no data yet."""
    family: FamilyName = "table"
    scaling: Callable[[Any, int], Scaling] | None = None
    """Returns how keys that were written for so many workers scale to others."""
    examples: tuple[Mapping[str, Any], ...] = ()
    """Small workloads that cover all its kernels, as a scenario would state them."""
    strategy_keys: tuple[str, ...] = ()
    """The keys of `strategy` that it reads, and that not every workload does."""
    takes_program: bool = False
    """Whether its program is given from Python."""
    names_nodes: bool = False
    """Whether it names the nodes that take part, and so has no workers to place."""

    probes: Mapping[str, Probing] = field(default_factory=dict)
    """How its kernels are timed on generated data, by their names."""
    probe_input: Callable[[Any], Any] | None = None
    """Returns a small workload to time, for a kernel that has no generated input."""

    needs_all_rows: Callable[[Any], str | None] = lambda spec: None
    """Returns why an update needs all its rows at once, if it does."""
    takes_guard: Callable[[Any], bool] = lambda spec: False
    """Returns its `Sizes.takes_guard`: whether threads can follow any model, and not C alone."""
    needs_sums: Callable[[Any], str | None] = lambda spec: (
        "this workload's rows are sums over all the data, which an average would not preserve"
    )
    """Returns why copies of its model cannot be averaged, unless they can."""
    resolve: Callable[[Any, StrategySpec], tuple[Any, Any, list[str]]] | None = None
    """Takes the workload, and returns it and its keys with each `auto` chosen, and notes."""
    plan_device: Callable[[Any, DeviceRequest], DevicePlan] | None = None
    """Plans the devices of a table workload that has a kernel for them."""

    sample_share: Callable[[Any], float] | None = None
    """Returns the share of the objective that its `sample` has, if the objective is a sum."""
    has_growth_law: bool = False
    """Whether a topic model's law extrapolates its quality from a sample to the whole corpus."""
    as_first_saved: Callable[[Any], Any] = lambda spec: spec
    """Returns the keys that lay its data out as in a checkpoint that records no reading keys."""

    heavy_row: Callable[[StrategySpec], tuple[str, str]] = lambda strategy: ("busy row", "work")
    """Returns what messages call its most used row, and the units of work on it."""
    all_zero_advice: Callable[[Any], str] = lambda spec: ""
    """Returns what to change when training leaves all weights at zero."""
