"""The record that `simulate`, `estimate` and `run` all give, in seconds and bytes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from .activity import CriticalPath, Timeline, Traffic
from .archives import read_arrays, write_arrays
from .errors import InputError
from .files import write_text
from .limits import Limit
from .machine import speaks
from .outputs import alone_in, check_new
from .records import adapter, read_fields, record_of

if TYPE_CHECKING:
    import pandas as pd

RESULT_VERSION = 1
RESULT_FILE, MODEL_FILE = "result.json", "model.npz"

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
        return (
            f"<Result {self.name}: {self.seconds:.6g} s {self.source}, {len(self.workers)} workers>"
        )

    def to_json(self) -> str:
        return adapter(Result).dump_json(self, indent=1).decode()

    def to_frame(self) -> pd.DataFrame:
        """A row for each worker."""
        import pandas as pd

        frame = pd.DataFrame(map(asdict, self.workers)).drop(columns="threads")
        frame.insert(0, "node", self.placement[: len(self.workers)])
        return frame.rename_axis("worker")

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """The model goes first, so that a result on disk always has its own model beside it."""
        with alone_in(folder := Path(folder)):
            check_out(folder, self.model is not None, force)
            if self.model is not None:
                write_arrays(folder / MODEL_FILE, {"version": RESULT_VERSION, **self.model})
            write_text(folder / RESULT_FILE, self.to_json() + "\n")


def check_out(out: str | Path | None, trains: bool = False, force: bool = False) -> None:
    """Even `force` never leaves a trained model beside a result that is not its own."""
    if out is None or not speaks():
        return
    if not trains and os.path.exists(Path(out) / MODEL_FILE):
        problem = f"{out} holds a trained model, and this would replace the result beside it"
        raise InputError(f"{problem}; choose another folder", where="--out")
    check_new(Path(out) / RESULT_FILE, force)
    check_new(Path(out) / MODEL_FILE, force)


def load_result(folder: str | Path) -> Result:
    """From a folder that `--out` wrote, or its result.json."""
    path = Path(folder) / RESULT_FILE if Path(folder).is_dir() else Path(folder)
    fields = read_fields(path)
    if fields.get("quality") and (model := path.with_name(MODEL_FILE)).exists():
        fields["model"] = {n: array for n, array in read_arrays(model).items() if n != "version"}
    return record_of(Result, RESULT_VERSION, fields, path)
