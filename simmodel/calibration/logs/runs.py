"""One run of a benchmark, and the number of nodes and ranks that it ran on.

Few logs state their job's shape in full, so it is pieced together from the log, from the names of
its file and folders, and from the flags.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ...spec.calibration import Evidence
from ...spec.collectives import Collective

Traffic = Literal["ping-pong", "shift", "stream"]
"""In a ping-pong, each rank of the first half sends one message to a rank of the second. In a
shift, each rank sends one to the next. In a stream, each rank of the first half keeps many in
flight, and the time is the total divided by the number of messages."""
HOST_MEMORY, DEVICE_MEMORY = "host memory", "device memory"

_COUNT = r"0*([1-9]\d{0,6})(?!\d)"
_LAUNCH = re.compile(
    r"\b(srun|flux run|jsrun|aprun|mpirun|mpiexec)\b(.*?)(?:\bosu_[a-z]|IMB-|_perf)"
)


class Row(NamedTuple):
    """One row of a benchmark's table."""

    line: int
    size_bytes: int
    seconds: float
    """The time of one message or call."""


@dataclass(frozen=True)
class JobShape:
    """What one source says about the size of a job. Any two of the fields determine the third."""

    nodes: int | None = None
    ranks: int | None = None
    ranks_per_node: int | None = None


@dataclass(frozen=True)
class Run:
    """One run of one benchmark, in the same form whichever suite wrote the log."""

    name: str
    measures: Collective | Traffic | None = None
    """What the benchmark measures, or None if simmodel does not model it."""
    rows: Sequence[Row] = ()
    skipped: Mapping[int, str] = field(default_factory=dict)
    """For each line that looks like a row but is not in `rows`, the reason."""
    job: JobShape = JobShape()
    library: Literal["mpi", "nccl", "tcp"] = "mpi"
    buffers: str = HOST_MEMORY
    """The kind of memory that held the data. It is only used for MPI runs."""
    unused: str | None = None
    """Why the run cannot be fitted, if the log itself shows that."""
    sizes_are_per_rank: bool = False
    """Whether a size must be multiplied by the number of ranks to get the whole buffer."""
    active_ranks: Sequence[int] = ()
    """The ranks that took part, if only some of the job's did."""
    spread: float = 0.0
    """The 95th percentile of how far the run's intervals lie from its mean, as a share."""
    fastest_rank_rate: float = 0.0
    """The highest bytes per second of any one rank at any size, if the log has it."""


@dataclass(frozen=True, eq=False)
class PlacedRun:
    """A run with its place in a file, and its nodes and ranks, which are 0 if unknown."""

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
        """The rows with sizes of the whole buffer, and a stream's times per sender."""
        blocks = self.ranks if self.run.sizes_are_per_rank else 1
        ends = self.nodes if self.nodes > 1 else self.ranks
        senders = ends // 2 if self.run.measures == "stream" else 1
        return [Row(line, size * blocks, time * senders) for line, size, time in self.run.rows]


ShapeSource = tuple[Evidence, JobShape]


def _find_count(text: str, *patterns: str) -> int | None:
    """Return the last count that the first matching pattern finds. {} stands for the count."""
    for pattern in patterns:
        if found := re.findall(pattern.replace("{}", _COUNT), text):
            return int(found[-1])
    return None


def shape_from_command(lines: Iterable[str]) -> JobShape:
    """Read the shape from the last launcher command in these lines that starts a benchmark."""
    commands = [match for match in map(_LAUNCH.search, lines) if match]
    if not commands or " : " in commands[-1].string:
        return JobShape()
    launcher, options = commands[-1].groups()

    def option(*names: str) -> int | None:
        return _find_count(options, rf"\s--?(?:{'|'.join(names)})[ =]*{{}}")

    if launcher == "jsrun":
        each, sets = option("a", "tasks_per_rs") or 1, option("n", "nrs")
        on_node = option("r", "rs_per_host")
        return JobShape(None, sets and sets * each, on_node and on_node * each)
    if launcher in ("srun", "flux run"):
        return JobShape(option("N", "nodes"), option("n", "ntasks"), option("n?tasks-per-node"))
    listed = re.search(r"\s--?(?:H|hosts?) +([^\s$]+)\s", options)
    nodes = len({host.split(":")[0] for host in listed[1].split(",")}) if listed else None
    per_node = option("N", "npernode", "ppn", "perhost") or _find_count(options, "ppr:{}:node")
    return JobShape(nodes, option("n", "np"), per_node)


def shape_from_allocation(lines: Iterable[str], earlier: JobShape) -> JobShape:
    """Read the shape from the allocation that a batch script echoes, or else return `earlier`."""
    text = "\n".join(lines)
    nodes = _find_count(text, r"(?i)(?:number of nodes|SLURM_NNODES|SLURM_JOB_NUM_NODES) *[:=] *{}")
    ranks = _find_count(text, r"(?i)(?:number of (?:ranks|tasks)|SLURM_NTASKS) *[:=] *{}")
    return JobShape(nodes, ranks) if nodes or ranks else earlier


def shape_from_name(name: str) -> JobShape:
    """Read the shape from a name such as 4nodes, ppn16, 64ranks, intranode or allreduce-4-64-1."""
    name = name.lower()
    nodes = _find_count(name, r"(?<![\da-z]){}[-_]?nodes?(?![a-z\d])", "nodes[-_=]?{}")
    ranks = _find_count(name, r"(?<![\da-z]){}[-_]?ranks", r"(?<![a-z])(?:np|ranks)[-_=]?{}")
    per_node = _find_count(name, r"(?<![\da-z]){}ppn", "ppn[-_=]?{}")
    if nodes or ranks or per_node:
        return JobShape(nodes, ranks, per_node)
    if re.search(r"intra[-_]?(node|socket|numa)", name):
        return JobShape(nodes=1)
    triple = re.search(r"[a-z][-_]([1-9]\d{0,5})[-_]([1-9]\d{0,6})[-_]\d{1,3}(\.\w+)*$", name)
    if triple and int(triple[2]) % int(triple[1]) == 0:
        return JobShape(int(triple[1]), int(triple[2]))
    return JobShape(ranks_per_node=1 if re.search("inter[-_]?node", name) else None)


def _merge_shapes(known: JobShape, more: JobShape) -> JobShape:
    """Fill the gaps in `known` from `more`, unless `more` contradicts it anywhere."""
    pairs = list(zip(astuple(known), astuple(more), strict=True))
    if any(first and second and first != second for first, second in pairs):
        return known
    return JobShape(*(first or second for first, second in pairs))


def _nodes_and_ranks(shape: JobShape) -> tuple[int, int] | None:
    """Nodes and ranks."""
    nodes, ranks, per_node = shape.nodes, shape.ranks, shape.ranks_per_node
    if nodes and ranks:
        return min(nodes, ranks), ranks
    if per_node and ranks:
        return -(-ranks // per_node), ranks
    return (nodes, nodes * per_node) if nodes and per_node else None


def place_run(
    run: Run, file: str, line: int, launch: JobShape, others: Sequence[ShapeSource]
) -> PlacedRun:
    """Work out a run's nodes and ranks from its log, its launcher command and other sources.

    `others` come most reliable first. They describe the whole job, of which a benchmark between two
    ranks may use only a part.
    """
    known = _merge_shapes(run.job, launch)
    evidence: Evidence = "log"
    for source, shape in others:
        if _nodes_and_ranks(known):
            break
        if known.ranks == 2:
            apart = 2 if shape.ranks_per_node == 1 else None
            shape = JobShape(nodes=shape.nodes or apart)
        if (more := _merge_shapes(known, shape)) != known:
            known, evidence = more, source
    if not _nodes_and_ranks(known) and (known.ranks == 2 or (known.nodes or 0) > 1):
        known, evidence = _merge_shapes(known, JobShape(ranks_per_node=1)), "assumed"
    if (whole := _nodes_and_ranks(known)) is None:
        return PlacedRun(run, file, line)
    nodes, ranks = whole
    if 0 < len(active := run.active_ranks) < ranks:  # ranks fill the nodes in order
        per_node = -(-ranks // nodes)
        nodes, ranks = len({rank // per_node for rank in active}), len(active)
    return PlacedRun(run, file, line, nodes, ranks, evidence)
