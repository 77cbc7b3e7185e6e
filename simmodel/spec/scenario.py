"""The schema of a scenario file.

Published LDA systems as strategies, after Table 1 and the experiments of the Harp paper.
"""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WrapSerializer, WrapValidator, model_validator

from .cluster import MAX_NODES, Checkpoints, Cluster
from .errors import suggestion
from .plugins import read_workload, write_workload
from .section import FORMAT_VERSION, Name, Section, Version
from .units import Bytes, Count, Index, Seconds, parse_count
from .workloads import WorkloadSpec

PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "plda": ("gibbs", {"model": "C"}),
    "powergraph": ("gibbs", {"model": "C"}),
    "yahoo": ("sparse", {"model": "D"}),
    "peacock": ("sparse", {"model": "D+B"}),
    "parameter-server": ("gibbs", {"model": "D"}),
    "petuum-0.93": ("sparse", {"model": "D", "staleness": 2}),
    "petuum-1.1": ("sparse", {"model": "B+D"}),
    "rtt": ("sparse", {"model": "B+D"}),
    "lgs": ("sparse", {"model": "C+D"}),
    "lgs-4s": ("sparse", {"model": "C+D", "syncs_per_iteration": 4}),
}
"""Each one's sampler, and its keys of `strategy`."""


_MAX_THREADS = 1024


def _model(value: object) -> str:
    text = str(value).upper().replace(" ", "")
    if not re.fullmatch(r"([A-D]|AUTO)(\+[A-D])?", text):
        raise ValueError(f"found {value!r}, expected A, B, C or D, a pair such as B+D, or auto")
    return text.replace("AUTO", "auto")


def _preset(value: object) -> object:
    if (name := str(value).lower()) not in PRESETS:
        raise ValueError(f"there is no preset {value!r}; {suggestion(name, PRESETS)}")
    return name


def _threads(value: object) -> object:
    if value != "all" and not 1 <= (value := parse_count(value)) <= _MAX_THREADS:
        raise ValueError(f"found {value}, expected 1 to {_MAX_THREADS}, or all")
    return value


def _placement(value: object) -> object:
    if isinstance(value, list | tuple) and value:
        return tuple(map(str, value))
    names = {"blocks": "block", "scattered": "scatter"}
    if (name := names.get(str(value), value)) not in ("block", "scatter", "random"):
        raise ValueError(f"found {value!r}, expected block, scatter, random or a list of nodes")
    return name


def _scheme(value: object) -> object:
    schemes: dict[str, object] = {"1": 1, "2": 2, "3": 3, "grid": "grid"}
    if str(value).lower() not in schemes:
        raise ValueError(f"found {value!r}, expected 1, 2, 3 or grid")
    return schemes[str(value).lower()]


def _grid(value: object) -> object:
    sides = re.split(r"[xX×]", value) if isinstance(value, str) else value
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        raise ValueError(f"found {value!r}, expected rows and columns of workers, such as 4x2")
    return sides


def _bits(value: object) -> object:
    if str(value) not in ("auto", "16", "32"):
        raise ValueError(f"found {value!r}, expected auto, 16 or 32")
    return value if value == "auto" else int(str(value))


class LockSettings(Section):
    hold: Literal["word", "token"] = "word"
    """Whether a lock covers all of a worker's tokens of a word, or one token."""


class Strategy(Section):
    preset: Annotated[str, BeforeValidator(_preset)] | None = None
    """A published system's settings. Keys that are written win over it."""
    model: Annotated[str, BeforeValidator(_model)] = "B"
    """A locks, B rotates, C syncs and merges, D asks servers. B+D adds that among threads."""
    workers: Annotated[Count, Field(le=MAX_NODES)] | None = None
    """Processes; by default as many as the cluster holds."""
    workers_per_node: Annotated[Count, Field(le=MAX_NODES)] = 1
    """On a single machine, all share it."""
    threads: Annotated[int | Literal["all"], BeforeValidator(_threads)] = 1
    """Of each worker; `all` is its share of the cores."""
    device: Literal["cpu", "opencl", "cuda"] = "cpu"
    """Where the kernels run."""
    device_memory: Bytes | None = None
    """What one worker may hold on its device; by default all of it."""
    device_kernel: Literal["auto", "pipeline", "parallel"] = "auto"
    """LDA's kernel on a device; `auto` is `parallel` on a GPU."""
    count_bits: Annotated[Literal["auto", 16, 32], BeforeValidator(_bits)] = "auto"
    """Of LDA's counts on a device; `auto` is 16 where that cannot overflow."""
    pipelined: bool = True
    """`false` predicts an FPGA's unpipelined design."""
    scheme: Annotated[Literal[1, 2, 3, "grid"], BeforeValidator(_scheme)] = 3
    """How a factorization's factors and data are laid out among the workers."""
    grid: Annotated[tuple[Count, Count], BeforeValidator(_grid)] | None = None
    """Rows and columns of workers under scheme `grid`; by default those that move least."""
    gram: Literal["aggregator", "allreduce"] | None = None
    """How k × k matrices are summed; by default `aggregator` under schemes 1 and 3."""
    balance: bool = True
    """Deal a factorization's rows and columns out so that non-zeros are even."""
    storage: Literal["memory", "disk"] = "memory"
    """Where a factorization keeps its factors."""
    syncs_per_iteration: Annotated[Count, Field(le=1024)] = 1
    """Under C and D, fetch and merge this often in an iteration."""
    staleness: Index | None = None
    """Under D, how many iterations a worker may lead the slowest; by default any number."""
    shared: Literal["word-topic", "doc-topic"] = "word-topic"
    """Which of LDA's two tables is the shared model."""
    servers: Annotated[Index, Field(le=MAX_NODES)] = 0
    """Under D, processes that only serve. With none, each worker serves a partition."""
    slices: Annotated[Count, Field(le=1024)] = 1
    """Under B, cut a partition into this many, and send one while computing on the next."""
    memory_limit: Bytes | None = None
    """For each worker. Model C and factorizations go in stages to keep within it."""
    encoding: Literal["dense", "sparse", "auto"] = "dense"
    """Of the model's rows on the wire."""
    lock: LockSettings = LockSettings()
    """Model A's locks."""
    placement: Annotated[
        Literal["block", "scatter", "random"] | tuple[Name, ...], BeforeValidator(_placement)
    ] = "block"
    """Which nodes the workers take: in order, far apart, drawn, or as listed."""
    ring_order: Literal["workers", "topology"] = "workers"
    """`topology` orders rings and collectives so that neighbours are near."""

    @property
    def between_processes(self) -> str:
        return self.model.partition("+")[0]

    @property
    def among_threads(self) -> str:
        return self.model[-1] if self.model != "auto" else "D"

    @property
    def thread_count(self) -> int:
        """Until `all` is settled, it counts as one."""
        return self.threads if isinstance(self.threads, int) else 1

    @property
    def own_servers(self) -> int:
        """Processes that only serve. They follow the workers."""
        return self.servers if self.between_processes == "D" else 0


class SimulationSettings(Section):
    extrapolate: bool = True
    """Let a few steady iterations stand for the rest."""
    time_limit: Seconds = 7200.0
    """A simulation that is expected to take longer than this is refused before it starts."""
    solver: Literal["compiled", "plain"] = "compiled"
    """`plain` is the slow twin, which takes none of the network's or locks' shortcuts."""


class Scenario(Section):
    version: Version = FORMAT_VERSION
    """The file's format."""
    description: str | None = None
    """A line for people."""
    cluster: Cluster
    """`local` for this machine, a bundled name, a path from this file, or a cluster's keys."""
    seed: Index = 0
    """Every random draw derives from it."""
    workload: Annotated[WorkloadSpec, WrapValidator(read_workload), WrapSerializer(write_workload)]
    """What is computed. Its `kind` decides its other keys."""
    strategy: Strategy = Strategy()
    """How the workers share the work and the model."""
    replications: Annotated[Count, Field(le=10_000)] = 1
    """Simulate with this many seeds, or run this often, for a mean and an interval."""
    checkpoint: Checkpoints | None = None
    """When the state is saved."""
    simulation: SimulationSettings = SimulationSettings()
    """The simulator's shortcuts."""
    options: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """Named sets of overrides, for `--set option=NAME` and `--vary option=…`."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_a_preset(cls, value: Any) -> Any:
        """Keys that are written win over it."""
        strategy = value.get("strategy") if isinstance(value, dict) else None
        if not isinstance(strategy, dict) or str(strategy.get("preset")).lower() not in PRESETS:
            return value
        sampler, keys = PRESETS[strategy["preset"].lower()]
        value = value | {"strategy": keys | strategy}
        if isinstance(workload := value.get("workload"), dict) and workload.get("kind") == "lda":
            value["workload"] = {"sampler": sampler} | workload
        return value
