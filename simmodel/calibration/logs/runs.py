"""One run of one benchmark, whichever suite wrote its log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ...spec.collectives import Collective
from ...spec.logs import Evidence

Traffic = Literal["ping-pong", "shift", "stream"]
"""Each rank of the first half sends a message to one of the second; each rank sends one to the
next; each rank of the first half has many in flight, and the time is that of one among all."""
HOST_MEMORY, DEVICE_MEMORY = "host memory", "device memory"


class Row(NamedTuple):
    line: int
    size_bytes: int
    seconds: float
    """For one message or call."""


@dataclass(frozen=True)
class JobShape:
    """What one source says of a job. Any two of these give the third."""

    nodes: int | None = None
    ranks: int | None = None
    ranks_per_node: int | None = None


@dataclass(frozen=True)
class Run:
    name: str
    measures: Collective | Traffic | None = None
    """None for a benchmark that simmodel has no use for."""
    rows: Sequence[Row] = ()
    skipped: Mapping[int, str] = field(default_factory=dict)
    """By line: why what looks like a row is not among `rows`."""
    job: JobShape = JobShape()
    library: Literal["mpi", "nccl", "tcp"] = "mpi"
    buffers: str = HOST_MEMORY
    """Where the data was, as in "device memory". Only MPI's runs are told apart by it."""
    unused: str | None = None
    """Why it cannot be fitted, if the log itself shows that."""
    sizes_are_per_rank: bool = False
    """The whole buffer is that many times larger as there are ranks."""
    active_ranks: Sequence[int] = ()
    """Where only some of the job's ranks took part."""
    spread: float = 0.0
    """How far the parts of the run lay from their mean, 19 times in 20."""
    quickest_rate: float = 0.0
    """The most bytes per second of any one rank at any size, where the log has that."""


@dataclass(frozen=True, eq=False)
class PlacedRun:
    """With the nodes and ranks that took part, where anything says how many."""

    run: Run
    file: str
    line: int
    nodes: int = 0
    ranks: int = 0
    evidence: Evidence | None = None

    @property
    def ranks_per_node(self) -> int:
        return -(-self.ranks // self.nodes)

    @cached_property
    def rows(self) -> list[Row]:
        """Sizes are of the whole buffer, and a stream's times are of one sending node or rank."""
        blocks = self.ranks if self.run.sizes_are_per_rank else 1
        ends = self.nodes if self.nodes > 1 else self.ranks
        senders = ends // 2 if self.run.measures == "stream" else 1
        return [Row(line, size * blocks, time * senders) for line, size, time in self.run.rows]
