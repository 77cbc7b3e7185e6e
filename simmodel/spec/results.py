"""The record that `simulate`, `estimate` and `run` all give, in seconds and bytes.

What a result keeps of a watched run: its critical path, timeline and traffic, all bounded.

What a prediction keeps of its what-if runs: the resource that limits the job, and why.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from .archives import read_arrays, write_arrays
from .errors import InputError
from .outputs import Content, OutputFolder, locked, read_together
from .records import adapter, read_fields, record_of

Cause = Literal[
    "compute", "latency", "bandwidth", "contention", "messages", "overhead", "lock", "disk", "copy",
    "sleep", "serving",
]  # fmt: skip
"""A simulation divides a message's time into the three after `compute`. A real run cannot."""

CAUSE_WORDS: dict[Cause, str] = {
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

LETTERS = {
    "c": "compute",
    "w": "wait",
    "h": "handle messages",
    "l": "lock",
    "d": "disk",
    "x": "device copy",
    ".": "idle",
}
"""Of a timeline."""


@dataclass(frozen=True, slots=True)
class PathPart:
    cause: Cause
    seconds: float


@dataclass(frozen=True, slots=True)
class PathPlace:
    """Where the path spends its time: a worker's kernel, the messages of a pair, a row's lock."""

    what: str
    seconds: float
    count: int


@dataclass(frozen=True)
class CriticalPath:
    """The chain of operations, each waiting for the one before, that sets the run's length."""

    seconds: float
    """Of training that it covers, from the start. The parts add up to it."""
    iterations: int
    """Whole ones in that time."""
    parts: list[PathPart]
    """The longest first, as are the places."""
    places: list[PathPlace]
    messages: int
    workers: int
    """That it passes through."""
    summary: str


@dataclass(frozen=True)
class Timeline:
    """The start of training, in equal slices."""

    seconds: float
    iteration_ends: list[float]
    workers: list[int]
    """Of many, a sample that includes those most on the critical path."""
    rows: list[str]
    """For each of them, one of LETTERS a slice; a capital where it is on the critical path."""


@dataclass(frozen=True)
class Traffic:
    """Bytes sent in training, from each row's workers to each column's."""

    workers_per_row: int
    bytes: list[list[int]]


Resource = Literal[
    "compute", "servers", "bandwidth", "latency", "disk", "accelerator", "device_link"
]
"""`compute` is the workers' cores, and `servers` those of the processes that only serve."""

Reason = Literal["frequent_row", "locks", "uneven_work", "outside_kernels"]
"""Why a job gets less out of its resources than it could."""


@dataclass(frozen=True)
class Limit:
    """The resource whose doubling saves the most time in training."""

    resource: Resource
    saving: float
    """The share of `seconds` that its doubling saves."""
    source: Literal["simulated", "estimated"]
    """Whether the what-ifs were simulations or closed forms."""
    reason: Reason | None = None
    row_share: float | None = None
    """Where the reason is a frequent row, its share of all the work."""


if TYPE_CHECKING:
    import pandas as pd

RESULT_VERSION = 1
RESULT_FILE, MODEL_FILE = "result.json", "model.npz"
TABLE_FILE, BEST_FOLDER = "rows.csv", "best"
BEST_FILE = f"{BEST_FOLDER}/{RESULT_FILE}"

Source = Literal["simulated", "estimated", "measured"]


@dataclass(frozen=True)
class Provenance:
    versions: dict[str, str]
    hosts: list[str]
    date: str
    calibration: str | None
    """Where a prediction's costs came from."""
    executor: str | None = None


@dataclass(frozen=True)
class Phase:
    """Bytes are those of all workers, and `compute_seconds` is their mean."""

    seconds: float = 0.0
    bytes: int = 0
    compute_seconds: float = 0.0
    disk_bytes_read: int = 0
    disk_bytes_written: int = 0


@dataclass(frozen=True)
class Phases:
    load: Phase
    train: Phase
    evaluate: Phase
    checkpoint: Phase = Phase()


@dataclass(frozen=True)
class NamedPhase:
    """A part of training that a `steps` workload names: the workers' mean, and the longest."""

    name: str
    seconds: float
    longest_seconds: float


@dataclass(frozen=True, slots=True)
class ThreadResult:
    compute_seconds: float
    lock_wait_seconds: float


@dataclass(frozen=True, slots=True)
class WorkerResult:
    """The three kinds of seconds add up to `seconds`, when the worker ended its last iteration."""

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
    row: int
    acquisitions: int
    contended: int
    wait_seconds: float


@dataclass(frozen=True, slots=True)
class LinkResult:
    """One direction of a cable. From a switch to itself is its backplane."""

    source: str
    destination: str
    bytes: int
    utilization: float


@dataclass(frozen=True, slots=True)
class FlowResult:
    finish_seconds: float


@dataclass(frozen=True)
class Interval:
    """A 95% interval for `seconds`: Student's over the replications, widened in a prediction by
    the calibration's uncertainty."""

    low_seconds: float
    high_seconds: float
    samples: list[float]


@dataclass(frozen=True)
class Dependency:
    """How much of the model a worker needs at one sync."""

    density: float
    matrix: list[list[float]] | None
    """For each worker, its share of each partition's rows. Null above 64 of either."""


@dataclass(frozen=True)
class Term:
    """One term of a closed form, over all iterations."""

    part: str
    kind: Literal["latency", "bandwidth", "compute", "lock", "disk", "copy"]
    formula: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class FailureOutlook:
    """What node failures do to a predicted job. An interval is the work between checkpoints."""

    mtbf_seconds: float
    """Of all the nodes in use together."""
    expected_failures: float
    expected_seconds: float
    formula_seconds: float
    """The same by Daly's formula, which takes failures to come at random."""
    likely_within_seconds: float | None
    """19 of 20 simulated runs end by then."""
    checkpoint_seconds: float
    interval_iterations: int
    interval_seconds: float
    best_interval_iterations: int
    best_interval_seconds: float
    seconds_at_best: float


@dataclass(frozen=True, kw_only=True)
class Result:
    version: int = RESULT_VERSION
    warning: str | None = None
    """That training ended worse than it began, not finite, or all zero. Also the first note."""
    source: Source
    name: str
    seconds: float
    total_seconds: float
    bytes_sent: int
    fits: bool
    cost: float | None
    bottleneck: str
    limit: Limit | None = None
    """What `bottleneck` says, as data. Null where no what-if could be tried, as in a real run."""
    notes: list[str]
    quality: dict[str, float | None] | None = None
    target_reached: bool | None = None
    target_seconds: float | None = None
    """When it was reached. Under model D, workers go on a little before they hear of it."""
    interval: Interval | None = None
    failures: FailureOutlook | None = None
    phases: Phases
    named_phases: list[NamedPhase] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    curve: list[dict[str, int | float | None]] = field(default_factory=list)
    top_words: list[list[str]] = field(default_factory=list)
    """Each topic's likeliest words, where a topic model was trained with a `vocabulary`."""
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
    """These three are null unless the run was watched."""
    scenario: dict[str, Any]
    provenance: Provenance
    model: Annotated[Mapping[str, Any] | None, Field(exclude=True)] = field(
        default=None, repr=False
    )
    """The trained arrays, which are saved apart."""
    returned: Annotated[list[Any] | None, Field(exclude=True)] = None
    """What each worker of a user's program returned. It is not saved."""

    def __repr__(self) -> str:
        warning = f"{self.warning} " if self.warning else ""
        time = f"{self.seconds:.6g} s {self.source}"
        return f"<Result {self.name}: {warning}{time}, {len(self.workers)} workers>"

    def to_json(self) -> str:
        return adapter(Result).dump_json(self, indent=1).decode()

    def to_frame(self) -> pd.DataFrame:
        """A row for each worker."""
        import pandas as pd

        frame = pd.DataFrame(map(asdict, self.workers)).drop(columns="threads")
        frame.insert(0, "node", self.placement[: len(self.workers)])
        return frame.rename_axis("worker")

    def files(self) -> dict[str, Content]:
        """What `save` writes, by name."""
        files: dict[str, Content] = {}
        if self.model is not None:
            arrays = {"version": RESULT_VERSION, **self.model}
            files[MODEL_FILE] = lambda stream: write_arrays(stream, arrays)
        return files | {RESULT_FILE: self.to_json() + "\n"}

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Save result.json and any model.npz, together or not at all."""
        with locked(folder) as owned:
            save_record(owned, self.files(), force)


def check_out(out: OutputFolder | None, trains: bool = False, force: bool = False) -> None:
    """Refuse a folder that cannot take a record, before the work that would fill it."""
    if out is not None:
        if not trains:
            require_no_model(out.path)
        out.check_new(RESULT_FILE, force)
        out.check_new(MODEL_FILE, force)


def require_no_model(folder: Path) -> None:
    """Even `force` never leaves a trained model beside a result that is not its own."""
    if os.path.exists(folder / MODEL_FILE):
        problem = f"{folder} holds a trained model, and this would replace the result beside it"
        raise InputError(f"{problem}; choose another folder", where="--out")


def save_record(out: OutputFolder, files: Mapping[str, Content], force: bool) -> None:
    """Replace the folder's record by these files, and leave no part of the old one beside them."""
    check_out(out, MODEL_FILE in files, force)
    if BEST_FILE in files:
        require_no_model(out.path / BEST_FOLDER)
    outdated = dict.fromkeys(name for name in _parts_of_saved(out) if name not in files)
    out.replace(outdated | dict(files), force)


def _parts_of_saved(out: OutputFolder) -> list[str]:
    """The files that were saved with the sweep or the plan that the folder holds, if any."""
    kind = None
    if out.has(TABLE_FILE) or out.has(BEST_FILE):
        with suppress(InputError):
            kind = read_fields(out.path / RESULT_FILE).get("kind")
    if kind == "plan" and not out.has(f"{BEST_FOLDER}/{MODEL_FILE}"):
        return [TABLE_FILE, BEST_FILE]
    return [TABLE_FILE] if kind in ("sweep", "plan") else []


def record_file(saved: str | Path) -> Path:
    """The result.json of a folder, or else the file that is named."""
    return Path(saved) / RESULT_FILE if Path(saved).is_dir() else Path(saved)


def load_result(folder: str | Path) -> Result:
    """From a folder that `--out` wrote, or its result.json."""
    path = record_file(folder)

    def read() -> dict[str, Any]:
        fields = read_fields(path)
        if fields.get("quality") and (model := path.with_name(MODEL_FILE)).exists():
            fields["model"] = {n: each for n, each in read_arrays(model).items() if n != "version"}
        return fields

    return record_of(Result, RESULT_VERSION, read_together(path, read), path)
