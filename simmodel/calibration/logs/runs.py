"""One run of one benchmark, whichever suite wrote its log.

How many nodes and ranks a run had: from its log, its file's name, or the flags.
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


Source = tuple[Evidence, JobShape]

_COUNT = r"0*([1-9]\d{0,6})(?!\d)"
_LAUNCH = re.compile(
    r"\b(srun|flux run|jsrun|aprun|mpirun|mpiexec)\b(.*?)(?:\bosu_[a-z]|IMB-|_perf)"
)


def _count(text: str, *patterns: str) -> int | None:
    """In a pattern, {} stands for the count. The last one counts."""
    for pattern in patterns:
        if found := re.findall(pattern.replace("{}", _COUNT), text):
            return int(found[-1])
    return None


def launched(lines: Iterable[str]) -> JobShape:
    """From the last command among these lines that starts a benchmark."""
    commands = [match for match in map(_LAUNCH.search, lines) if match]
    if not commands or " : " in commands[-1].string:
        return JobShape()
    launcher, options = commands[-1].groups()

    def option(*names: str) -> int | None:
        return _count(options, rf"\s--?(?:{'|'.join(names)})[ =]*{{}}")

    if launcher == "jsrun":
        each, sets = option("a", "tasks_per_rs") or 1, option("n", "nrs")
        on_node = option("r", "rs_per_host")
        return JobShape(None, sets and sets * each, on_node and on_node * each)
    if launcher in ("srun", "flux run"):
        return JobShape(option("N", "nodes"), option("n", "ntasks"), option("n?tasks-per-node"))
    listed = re.search(r"\s--?(?:H|hosts?) +([^\s$]+)\s", options)
    nodes = len({host.split(":")[0] for host in listed[1].split(",")}) if listed else None
    per_node = option("N", "npernode", "ppn", "perhost") or _count(options, "ppr:{}:node")
    return JobShape(nodes, option("n", "np"), per_node)


def allocated(lines: Iterable[str], earlier: JobShape) -> JobShape:
    """From what a batch script echoes of its allocation."""
    text = "\n".join(lines)
    nodes = _count(text, r"(?i)(?:number of nodes|SLURM_NNODES|SLURM_JOB_NUM_NODES) *[:=] *{}")
    ranks = _count(text, r"(?i)(?:number of (?:ranks|tasks)|SLURM_NTASKS) *[:=] *{}")
    return JobShape(nodes, ranks) if nodes or ranks else earlier


def named(name: str) -> JobShape:
    """Such as 4nodes, ppn16, 64ranks, intranode, or nodes-ranks-repeat at the end of a name."""
    name = name.lower()
    nodes = _count(name, r"(?<![\da-z]){}[-_]?nodes?(?![a-z\d])", "nodes[-_=]?{}")
    ranks = _count(name, r"(?<![\da-z]){}[-_]?ranks", r"(?<![a-z])(?:np|ranks)[-_=]?{}")
    per_node = _count(name, r"(?<![\da-z]){}ppn", "ppn[-_=]?{}")
    if nodes or ranks or per_node:
        return JobShape(nodes, ranks, per_node)
    if re.search(r"intra[-_]?(node|socket|numa)", name):
        return JobShape(nodes=1)
    triple = re.search(r"[a-z][-_]([1-9]\d{0,5})[-_]([1-9]\d{0,6})[-_]\d{1,3}(\.\w+)*$", name)
    if triple and int(triple[2]) % int(triple[1]) == 0:
        return JobShape(int(triple[1]), int(triple[2]))
    return JobShape(ranks_per_node=1 if re.search("inter[-_]?node", name) else None)


def _merged(known: JobShape, more: JobShape) -> JobShape:
    """A source that contradicts a better one is not believed at all."""
    pairs = list(zip(astuple(known), astuple(more), strict=True))
    if any(first and second and first != second for first, second in pairs):
        return known
    return JobShape(*(first or second for first, second in pairs))


def _whole(shape: JobShape) -> tuple[int, int] | None:
    """Nodes and ranks."""
    nodes, ranks, per_node = shape.nodes, shape.ranks, shape.ranks_per_node
    if nodes and ranks:
        return min(nodes, ranks), ranks
    if per_node and ranks:
        return -(-ranks // per_node), ranks
    return (nodes, nodes * per_node) if nodes and per_node else None


def placed(run: Run, file: str, line: int, launch: JobShape, others: Sequence[Source]) -> PlacedRun:
    """`others` are from the best down, and speak of a whole job, in which a pair is a part."""
    known = _merged(run.job, launch)
    evidence: Evidence = "log"
    for source, shape in others:
        if _whole(known):
            break
        if known.ranks == 2:
            apart = 2 if shape.ranks_per_node == 1 else None
            shape = JobShape(nodes=shape.nodes or apart)
        if (more := _merged(known, shape)) != known:
            known, evidence = more, source
    if not _whole(known) and (known.ranks == 2 or (known.nodes or 0) > 1):
        known, evidence = _merged(known, JobShape(ranks_per_node=1)), "assumed"
    if (whole := _whole(known)) is None:
        return PlacedRun(run, file, line)
    nodes, ranks = whole
    if 0 < len(active := run.active_ranks) < ranks:  # ranks fill the nodes in order
        per_node = -(-ranks // nodes)
        nodes, ranks = len({rank // per_node for rank in active}), len(active)
    return PlacedRun(run, file, line, nodes, ranks, evidence)
