"""The records that `sweep` and `plan` give, in seconds and bytes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from .outputs import Content, locked, read_together
from .records import adapter, read_fields, record_of, to_csv
from .results import (
    BEST_FILE,
    BEST_FOLDER,
    RESULT_FILE,
    RESULT_VERSION,
    TABLE_FILE,
    Provenance,
    Result,
    Source,
    load_result,
    record_file,
    save_record,
)

if TYPE_CHECKING:
    import pandas as pd

NO_PRICES = "Its nodes have no prices."

Status = Literal["ok", "invalid", "too_large", "pruned"]
Objective = Literal["seconds", "cost"]
LeverName = Literal["bandwidth", "latency", "cores", "speed", "disk", "accelerator"]
Constraint = Literal["deadline", "budget", "memory", "target", "validity"]


def setting_text(value: object) -> str:
    """As it would be written after `--set KEY=`."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and value >= 10**6 and float(short := f"{value:.3g}") == value:
        return short.replace("e+0", "e").replace("e+", "e")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def brief_keys(keys: Sequence[str]) -> list[str]:
    """Each cut to its last word, where that is no other's."""
    words = [key.rpartition(".")[2] for key in keys]
    return [word if words.count(word) == 1 else key for word, key in zip(words, keys, strict=True)]


def show_cost(cost: float) -> str:
    return f"{cost:,.2f}" if cost >= 1 else f"{cost:.3g}"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One choice. Only a row that is `ok` has times and a cost; any other has a reason."""

    settings: dict[str, Any]
    status: Status
    reason: str | None = None
    seconds: float | None = None
    total_seconds: float | None = None
    cost: float | None = None
    feasible: bool | None = None
    """In a plan, whether it meets the deadline, the budget and the target."""
    nodes: int | None = None
    """Those in use, servers' included."""
    workers: int | None = None
    strategy: str | None = None
    """The model or scheme, as it was settled."""
    iterations: int | None = None
    target_reached: bool | None = None
    price_per_hour: float | None = None
    compute_seconds: float | None = None
    """This and the two waits are means over the workers."""
    wait_seconds: float | None = None
    lock_wait_seconds: float | None = None
    bytes_sent: int | None = None
    peak_memory_bytes: int | None = None
    """Of the largest worker."""
    least_seconds: float | None = None
    """In a plan, the lower bound on `total_seconds`."""
    least_cost: float | None = None
    bottleneck: str | None = None

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={setting_text(value)}" for key, value in self.settings.items())


def is_unjudged(row: Row) -> bool:
    """Whether a plan could not weigh it, for a fault in the input."""
    return row.status == "invalid" or row.reason == NO_PRICES


@dataclass(frozen=True)
class Lever:
    """What one improvement of the hardware would buy, at the same prices."""

    name: LeverName
    change: str
    """In words, such as "twice the bandwidth"."""
    total_seconds: float
    saving: float
    """The share of the time that it saves."""
    source: Source = "simulated"
    """Where a simulation would be long, the ratio of two closed forms stands for it."""


@dataclass(frozen=True)
class ScalingPoint:
    workers: int
    nodes: int
    total_seconds: float
    cost: float | None
    speedup: float
    """Work done in a second, over that of the first point."""
    efficiency: float
    """The same for each worker."""
    source: Source = "simulated"


@dataclass(frozen=True)
class Scaling:
    """The best choice on other numbers of workers: the same data, and the same for each worker."""

    strong: list[ScalingPoint] = field(default_factory=list)
    weak: list[ScalingPoint] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class _Rows:
    version: int = RESULT_VERSION
    name: str
    varied: list[str]
    """The keys of each row's `settings`."""
    rows: list[Row]
    resumed: int = 0
    """How many rows an earlier run had finished."""
    notes: list[str]
    provenance: Provenance

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {len(self.rows)} rows>"

    def to_json(self) -> str:
        return adapter(type(self)).dump_json(self, indent=1).decode()

    def _columns(self) -> dict[str, list[Any]]:
        columns = {key: [row.settings.get(key) for row in self.rows] for key in self.varied}
        for name in list(Row.__dataclass_fields__)[1:]:
            column = [getattr(row, name) for row in self.rows]
            if name in ("reason", "seconds", "total_seconds", "cost") or set(column) != {None}:
                columns[name if name not in columns else f"settled_{name}"] = column
        return columns

    def to_frame(self) -> pd.DataFrame:
        """A row for each choice, with a column for each varied key first."""
        import pandas as pd

        return pd.DataFrame(self._columns())

    def to_csv(self) -> str:
        return to_csv(self._columns())

    def files(self) -> dict[str, Content]:
        """What `save` writes, by name."""
        return {TABLE_FILE: self.to_csv(), RESULT_FILE: self.to_json() + "\n"}

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Save the record and its table, together or not at all."""
        with locked(folder) as owned:
            save_record(owned, self.files(), force)


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(_Rows):
    kind: Literal["sweep"] = "sweep"


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(_Rows):
    kind: Literal["plan"] = "plan"
    answer: str
    """In words."""
    minimize: Objective
    deadline_seconds: float | None
    budget: float | None
    best: Row | None
    runners_up: list[Row]
    frontier: list[Row]
    """The choices that no other beats in both time and cost, fastest first, whatever the deadline
    and budget. Without prices, nodes × time stands for cost."""
    knee: Row | None
    """Where more nodes stop paying. Null if they pay as far as the search went."""
    closest: Row | None
    """When nothing is feasible."""
    binds: list[Constraint]
    """What `closest` misses, or what rules out a better choice than `best`."""
    sensitivity: list[Lever]
    """Of `best`, or else of `closest`. The largest saving comes first."""
    scaling: Scaling
    result: Annotated[Result | None, Field(exclude=True)] = None
    """The whole prediction of `best`, or else of `closest`, which is saved apart."""

    def files(self) -> dict[str, Content]:
        best = self.result.files() if self.result else {}
        return {f"{BEST_FOLDER}/{name}": each for name, each in best.items()} | super().files()


def load_rows(folder: str | Path) -> Sweep | Plan:
    """A sweep or a plan, from a folder that `--out` wrote, or its result.json."""
    path = record_file(folder)
    return read_together(path, lambda: _read_rows(path))


def _read_rows(path: Path) -> Sweep | Plan:
    fields = read_fields(path)
    if fields.get("kind") != "plan":
        return record_of(Sweep, RESULT_VERSION, fields, path)
    chosen = fields.get("best") or fields.get("closest")
    if chosen and (best := path.parent / BEST_FILE).exists():
        fields["result"] = load_result(best)
    return record_of(Plan, RESULT_VERSION, fields, path)
