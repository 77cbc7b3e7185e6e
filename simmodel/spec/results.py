"""The `Result` that `simulate`, `estimate` and `run` return, and how it is saved and loaded.

All times are in seconds, and all sizes in bytes.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from .arrays import read_arrays, write_arrays
from .display import Plottable
from .errors import InputError
from .outputs import Content, OutputFolder, lock_folder, read_together
from .records import adapter, parse_record, read_fields

if TYPE_CHECKING:
    import pandas as pd

RESULT_VERSION = 1
RESULT_FILE, MODEL_FILE = "result.json", "model.npz"
TABLE_FILE, BEST_FOLDER = "rows.csv", "best"
BEST_FILE = f"{BEST_FOLDER}/{RESULT_FILE}"

Source = Literal["simulated", "estimated", "measured"]
Origin = Literal[
    "fitted", "calibrated", "logged", "stated", "datasheet", "assumed", "borrowed", "uncalibrated"
]
"""Where a cost comes from. `assumed` is for kernels, and `uncalibrated` for messages."""
Cause = Literal[
    "compute", "latency", "bandwidth", "contention", "messages", "overhead", "lock", "disk", "copy",
    "sleep", "serving",
]  # fmt: skip
"""A simulation splits a real run's `messages` into `latency`, `bandwidth` and `contention`."""

CAUSE_LABELS: dict[Cause, str] = {
    "compute": "computing",
    "latency": "latency",
    "bandwidth": "moving bytes",
    "contention": "queueing for the network",
    "messages": "messages under way",
    "overhead": "handling messages",
    "lock": "locking",
    "disk": "using the disk",
    "copy": "copying to and from devices",
    "sleep": "pausing",
    "serving": "computing in servers",
}

TIMELINE_LETTERS = {
    "c": "compute",
    "w": "wait",
    "h": "handle messages",
    "l": "lock",
    "d": "disk",
    "x": "device copy",
    ".": "idle",
}
"""The meaning of each letter in a timeline's rows."""


@dataclass(frozen=True, slots=True)
class PathPart:
    """The time that the critical path spends on one cause."""

    cause: Cause
    seconds: float


@dataclass(frozen=True, slots=True)
class PathPlace:
    """The critical path's time in one place, such as a kernel, a pair of workers or a lock."""

    what: str
    seconds: float
    count: int


@dataclass(frozen=True)
class CriticalPath:
    """The chain of dependent operations that determines the length of a run."""

    seconds: float
    """The training time that the path covers, from the start. The parts add up to it."""
    iterations: int
    """The number of complete iterations in that time."""
    parts: list[PathPart]
    """The time by cause. Parts and places are both sorted longest first."""
    places: list[PathPlace]
    messages: int
    workers: int
    """The number of workers that the path passes through."""
    summary: str


@dataclass(frozen=True)
class Timeline:
    """What each worker does at the start of training, in time slices of equal length."""

    seconds: float
    iteration_ends: list[float]
    workers: list[int]
    """The workers shown. With many, a sample that includes those most on the critical path."""
    rows: list[str]
    """One string per worker, with a letter per slice. Capitals mark the critical path."""


@dataclass(frozen=True)
class Traffic:
    """The matrix of bytes sent in training, from each row's workers to each column's."""

    workers_per_row: int
    bytes: list[list[int]]


Resource = Literal[
    "compute",
    "memory",
    "servers",
    "bandwidth",
    "latency",
    "disk",
    "accelerator",
    "device_link",
    "peer_link",
]
"""`compute` is the workers' cores, and `servers` is the cores of dedicated servers. `memory` is the
nodes' memory bandwidth, and `peer_link` the links between a node's accelerators."""

Reason = Literal["frequent_row", "locks", "uneven_work", "outside_kernels"]
"""Why a job gets less out of its resources than it could."""


@dataclass(frozen=True)
class Limit:
    """The bottleneck: the resource whose doubling would save the most training time."""

    resource: Resource
    saving: float
    """The fraction of `seconds` that doubling the resource saves."""
    source: Literal["simulated", "estimated"]
    """Whether the what-ifs were simulations or closed forms."""
    reason: Reason | None = None
    row_share: float | None = None
    """If the reason is a frequent row, that row's fraction of all the work."""


@dataclass(frozen=True)
class Provenance:
    """The software, hosts and date that produced a record."""

    versions: dict[str, str]
    hosts: list[str]
    date: str
    calibration: str | None
    """Where a prediction's costs came from."""
    executor: str | None = None


@dataclass(frozen=True)
class Phase:
    """One phase of a job. Bytes are totals over the workers; `compute_seconds` is their mean."""

    seconds: float = 0.0
    bytes: int = 0
    compute_seconds: float = 0.0
    disk_bytes_read: int = 0
    disk_bytes_written: int = 0


@dataclass(frozen=True)
class Phases:
    """The phases of a job."""

    load: Phase
    train: Phase
    evaluate: Phase
    checkpoint: Phase = Phase()
    startup: Phase = Phase()
    """From the start of billing until the job runs. A real run does not measure it."""


@dataclass(frozen=True)
class NamedPhase:
    """The mean and the longest time that workers spend in a named phase of their iterations."""

    name: str
    seconds: float
    longest_seconds: float


@dataclass(frozen=True, slots=True)
class ThreadResult:
    """The times of one thread of a worker."""

    compute_seconds: float
    lock_wait_seconds: float


@dataclass(frozen=True, slots=True)
class WorkerResult:
    """One worker's metrics. Compute, wait and lock wait add up to `seconds`, its finish time."""

    seconds: float
    compute_seconds: float
    wait_seconds: float
    lock_wait_seconds: float
    bytes_sent: int
    bytes_received: int
    peak_memory_bytes: int
    threads: tuple[ThreadResult, ...]
    disk_bytes_read: int = 0
    disk_bytes_written: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0


@dataclass(frozen=True, slots=True)
class LockResult:
    """The contention for the lock of one model row."""

    row: int
    acquisitions: int
    contended: int
    wait_seconds: float


@dataclass(frozen=True, slots=True)
class LinkResult:
    """The traffic on one direction of a cable. A link from a switch to itself is its backplane."""

    source: str
    destination: str
    bytes: int
    utilization: float


@dataclass(frozen=True, slots=True)
class FlowResult:
    """The outcome of one flow of a `traffic` workload."""

    finish_seconds: float


@dataclass(frozen=True)
class Uncertainty:
    """What widens a prediction's interval."""

    spread: float
    """The 95% spread of the measurements behind it, in the logarithm of the time."""
    shares: dict[Origin, float]
    """The share of the time whose costs have each origin. The model's own error depends on it."""
    doublings: float
    """How many times the job has doubled in size beyond what was measured."""


@dataclass(frozen=True)
class Interval:
    """A 95% interval for `seconds`, from Student's t over the replications.

    In a prediction, its `uncertainty` widens it.
    """

    low_seconds: float
    high_seconds: float
    samples: list[float]
    uncertainty: Uncertainty | None = None


@dataclass(frozen=True)
class Dependency:
    """How much of the model a worker needs at one synchronization."""

    density: float
    matrix: list[list[float]] | None
    """The fraction of each partition's rows that each worker needs. None above 64 of either."""


@dataclass(frozen=True)
class Term:
    """One term of a closed form, over all iterations."""

    part: str
    kind: Literal["latency", "bandwidth", "compute", "memory", "lock", "disk", "copy"]
    formula: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class FailureOutlook:
    """The expected effect of node failures. An interval is the work between two checkpoints."""

    mtbf_seconds: float
    """The mean time between failures of all the nodes in use, spot interruptions included."""
    expected_failures: float
    expected_seconds: float
    formula_seconds: float
    """The expected time by Daly's formula, which assumes exponentially distributed failures."""
    likely_within_seconds: float | None
    """The time within which 95% of the simulated runs finish."""
    checkpoint_seconds: float
    interval_iterations: int
    interval_seconds: float
    best_interval_iterations: int
    best_interval_seconds: float
    seconds_at_best: float
    restart_seconds: float = 0.0
    """The mean time from a failure until the job runs again. Loading may take longer."""
    shape: float = 1.0
    """The Weibull shape of the time between failures that the prediction used."""
    loses_checkpoints: bool = False
    """Whether a failure takes the checkpoints with it, as on the disk of a spot instance."""


@dataclass(frozen=True)
class CostBreakdown:
    """A job's cost, split in two ways. Each split adds up to `cost`, and omits what is zero."""

    by_resource: dict[str, float]
    """The cost of `nodes`, `accelerators` with a price of their own, `network` and `storage`."""
    by_phase: dict[str, float]
    """The cost of `start-up`, `loading`, `training`, `evaluation`, `checkpoints` and `failures`."""


@dataclass(frozen=True, kw_only=True)
class Result(Plottable):
    """The predicted or measured times, bytes and quality of one job.

    Its attributes are the fields of result.json. `seconds` is the training time, and
    `total_seconds` includes the other phases.

    Example:
        >>> result = simmodel.estimate("lda", overrides={"strategy.workers": 2})
        >>> result.source, len(result.workers), result.seconds <= result.total_seconds
        ('estimated', 2, True)
    """

    version: int = RESULT_VERSION
    warning: str | None = None
    """Set if training ended worse than it began, not finite or all zero. Also the first note."""
    source: Source
    name: str
    seconds: float
    total_seconds: float
    bytes_sent: int
    fits: bool
    tokens_per_second: float | None = None
    """A transformer's throughput in training, over all workers."""
    mfu: float | None = None
    """Its model FLOPs utilization: the fraction of the workers' peak that it puts to use."""
    cost: float | None
    currency: str | None = None
    """That of `cost`, if the cluster states one."""
    cost_breakdown: CostBreakdown | None = None
    bottleneck: str
    limit: Limit | None = None
    """The `bottleneck` as data. None if no what-if could be tried, as in a real run."""
    notes: list[str]
    quality: dict[str, float | None] | None = None
    target_reached: bool | None = None
    target_seconds: float | None = None
    """When the target was reached. Under model D, workers run on until they learn of it."""
    interval: Interval | None = None
    failures: FailureOutlook | None = None
    phases: Phases
    named_phases: list[NamedPhase] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    curve: list[dict[str, int | float | None]] = field(default_factory=list)
    top_words: list[list[str]] = field(default_factory=list)
    """Each topic's most likely words, if a topic model was trained with a `vocabulary`."""
    iteration_seconds: list[float]
    workers: list[WorkerResult]
    servers: list[WorkerResult] = field(default_factory=list)
    placement: list[str]
    """Each worker's node, and then each server's."""
    dependency: Dependency | None = None
    locks: list[LockResult] = field(default_factory=list)
    links: list[LinkResult] = field(default_factory=list)
    flows: list[FlowResult] = field(default_factory=list)
    critical_path: CriticalPath | None = None
    timeline: Timeline | None = None
    traffic: Traffic | None = None
    """This, `critical_path` and `timeline` are None unless the run was traced."""
    scenario: dict[str, Any]
    provenance: Provenance
    model: Annotated[Mapping[str, Any] | None, Field(exclude=True)] = field(
        default=None, repr=False
    )
    """The trained arrays by name. They are saved separately, in model.npz."""
    returned: Annotated[list[Any] | None, Field(exclude=True)] = None
    """What each worker of a user's program returned. It is not saved."""

    def __repr__(self) -> str:
        warning = f"{self.warning} " if self.warning else ""
        time = f"{self.seconds:.6g} s {self.source}"
        return f"<Result {self.name}: {warning}{time}, {len(self.workers)} workers>"

    def to_json(self) -> str:
        """Return the contents of result.json.

        Example:
            >>> '"source": "estimated"' in simmodel.estimate("lda").to_json()
            True
        """
        return adapter(Result).dump_json(self, indent=1).decode()

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with one row per worker.

        Example:
            >>> simmodel.estimate("lda").to_frame().columns[:3].tolist()
            ['node', 'seconds', 'compute_seconds']
        """
        import pandas as pd

        frame = pd.DataFrame(map(asdict, self.workers)).drop(columns="threads")
        frame.insert(0, "node", self.placement[: len(self.workers)])
        return frame.rename_axis("worker")

    def files(self) -> dict[str, Content]:
        """Return the files that `save` writes, by name."""
        files: dict[str, Content] = {}
        if self.model is not None:
            arrays = {"version": RESULT_VERSION, **self.model}
            files[MODEL_FILE] = lambda stream: write_arrays(stream, arrays)
        return files | {RESULT_FILE: self.to_json() + "\n"}

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Atomically write result.json and any model.npz. Replacing them needs `force`.

        Example:
            >>> simmodel.estimate("lda").save("estimate")
            >>> simmodel.load_result("estimate").name
            'lda'
        """
        with lock_folder(folder) as owned:
            save_record(owned, self.files(), force)


def check_out(out: OutputFolder | None, trains: bool = False, force: bool = False) -> None:
    """Refuse a folder in which a record cannot be saved, before the work for it is done."""
    if out is not None:
        if not trains:
            require_no_model(out.path)
        out.check_new(RESULT_FILE, force)
        out.check_new(MODEL_FILE, force)


def require_no_model(folder: Path) -> None:
    """Refuse, even with `force`, to leave a trained model beside another job's result."""
    if os.path.exists(folder / MODEL_FILE):
        problem = f"{folder} holds a trained model, and this would replace the result beside it"
        raise InputError(f"{problem}; choose another folder", where="--out")


def save_record(out: OutputFolder, files: Mapping[str, Content], force: bool) -> None:
    """Replace the record in a folder by these files, and remove what is left of the old one."""
    check_out(out, MODEL_FILE in files, force)
    if BEST_FILE in files:
        require_no_model(out.path / BEST_FOLDER)
    outdated = dict.fromkeys(name for name in _companion_files(out) if name not in files)
    out.replace(outdated | dict(files), force)


def _companion_files(out: OutputFolder) -> list[str]:
    """Return the files that were saved with the folder's sweep or plan, if it holds one."""
    kind = None
    if out.has(TABLE_FILE) or out.has(BEST_FILE):
        with suppress(InputError):
            kind = read_fields(out.path / RESULT_FILE).get("kind")
    if kind == "plan" and not out.has(f"{BEST_FOLDER}/{MODEL_FILE}"):
        return [TABLE_FILE, BEST_FILE]
    return [TABLE_FILE] if kind in ("sweep", "plan") else []


def record_file(saved: str | Path) -> Path:
    """Return the result.json in `saved` if it is a folder, or else `saved` itself."""
    return Path(saved) / RESULT_FILE if Path(saved).is_dir() else Path(saved)


def load_result(folder: str | Path) -> Result:
    """Return a saved result and its model, given the `out` folder or its result.json.

    Example:
        >>> result = simmodel.estimate("lda", out="saved")
        >>> simmodel.load_result("saved").seconds == result.seconds
        True
    """
    path = record_file(folder)

    def read() -> dict[str, Any]:
        fields = read_fields(path)
        if fields.get("quality") and (model := path.with_name(MODEL_FILE)).exists():
            fields["model"] = {n: each for n, each in read_arrays(model).items() if n != "version"}
        return fields

    return parse_record(Result, RESULT_VERSION, read_together(path, read), path)
