"""The records that `sweep` and `plan` return. Times are in seconds, and sizes in bytes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from .display import Plottable
from .outputs import Content, lock_folder, read_together
from .records import adapter, parse_record, read_fields, to_csv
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
from .time_spread import TimeSpread
from .units import show_cost, show_seconds

if TYPE_CHECKING:
    import pandas as pd

NO_PRICES = "Its nodes have no prices."

_LAYOUT_KEYS = {
    f"strategy.{key}"
    for key in ("workers", "nodes", "workers_per_node", "threads", "device", "model", "scheme")
}
_PARALLEL_KEYS = {
    *("strategy.tensor", "strategy.pipeline", "strategy.interleave", "strategy.zero"),
    *("workload.micro_batch", "workload.recompute"),
}

Status = Literal["ok", "invalid", "too_large", "pruned"]
Objective = Literal["seconds", "cost"]
UpgradeName = Literal[
    "bandwidth", "latency", "cores", "speed", "memory", "disk", "accelerator", "peer_link"
]
Constraint = Literal["deadline", "budget", "memory", "target", "validity"]


def setting_text(value: object) -> str:
    """Return a value as a user would write it after `--set KEY=`."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and value >= 10**6 and float(short := f"{value:.3g}") == value:
        return short.replace("e+0", "e").replace("e+", "e")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short_keys(keys: Sequence[str]) -> list[str]:
    """Shorten each dotted key to its last part, unless that would be ambiguous."""
    words = [key.rpartition(".")[2] for key in keys]
    return [word if words.count(word) == 1 else key for word, key in zip(words, keys, strict=True)]


def _interval_text(low: float | None, high: float | None, show: Callable[[float], str]) -> str:
    if low is None:
        return ""
    return f"{show(low)} or more" if high is None else f"{show(low)} to {show(high)}"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One point of a sweep or a plan.

    A row whose `status` is `ok` has times and a cost. Any other row has a `reason`.

    Example:
        >>> row = simmodel.sweep("ring-shift", {"strategy.workers": [2]}).rows[0]
        >>> row.settings, row.status, row.workers
        ({'strategy.workers': 2}, 'ok', 2)
    """

    settings: dict[str, Any]
    status: Status
    reason: str | None = None
    seconds: float | None = None
    total_seconds: float | None = None
    cost: float | None = None
    currency: str | None = None
    feasible: bool | None = None
    """In a plan, whether it meets the deadline, the budget and the target."""
    nodes: int | None = None
    """The number of nodes in use, including those of servers."""
    workers: int | None = None
    strategy: str | None = None
    """The model or scheme, after `auto` and defaults are resolved."""
    iterations: int | None = None
    target_reached: bool | None = None
    price_per_hour: float | None = None
    compute_seconds: float | None = None
    """This and the two waits are means over the workers."""
    wait_seconds: float | None = None
    lock_wait_seconds: float | None = None
    bytes_sent: int | None = None
    peak_memory_bytes: int | None = None
    """The peak memory of the worker that needs the most."""
    load_seconds: float | None = None
    evaluate_seconds: float | None = None
    least_seconds: float | None = None
    """In a plan, the lower bound on `total_seconds`."""
    least_cost: float | None = None
    bottleneck: str | None = None
    curve: list[dict[str, int | float]] | None = None
    """With a target, its measure against `iteration` and `seconds` of training. Not in tables."""
    low_iterations: int | None = None
    """With a target, the lower end of a 95% interval for the iterations that it needs."""
    high_iterations: int | None = None
    """The upper end. It is None beside a lower end if the target may never be reached."""
    low_total_seconds: float | None = None
    """The lower end of a 95% interval for `total_seconds`. It includes that of the iterations."""
    high_total_seconds: float | None = None
    """The upper end, which is None if the job may never end, or never reach its target."""
    layout: str | None = None
    """Its nodes, ranks, threads, device and model in words."""
    deadline_probability: float | None = None
    """In a plan with a deadline, the chance that a run ends in time.

    It allows for failures and jitter, and with a `confidence` also for the prediction's error.
    """
    needed_seconds: float | None = None
    """The earliest deadline that 90% of its runs meet, or that it meets with the `confidence`."""
    close_to_best: bool | None = None
    """For a plan's other feasible choices, whether they cannot be told apart from the best."""
    tokens: int | None = None
    """The number of tokens that a transformer trains on."""
    tokens_per_second: float | None = None
    """Its throughput in training, over all workers."""
    mfu: float | None = None
    """Its model FLOPs utilization, as a fraction."""
    spread: Annotated[TimeSpread | None, Field(exclude=True)] = field(
        default=None, repr=False, compare=False
    )
    """What the chance of meeting a deadline is computed from. Only the journal saves it."""

    @property
    def iterations_interval(self) -> str:
        """The interval of the iterations as text, such as `18 to 31` or `18 or more`."""
        return _interval_text(self.low_iterations, self.high_iterations, "{:,}".format)

    @property
    def time_interval(self) -> str:
        """The interval of `total_seconds` as text. It is empty if the row has none."""
        return _interval_text(self.low_total_seconds, self.high_total_seconds, show_seconds)

    @property
    def cost_interval(self) -> str:
        """The cost at the ends of that interval, as text. It is empty if either is missing."""
        low, high, price = self.low_total_seconds, self.high_total_seconds, self.price_per_hour
        if not price or low is None or low == high:
            return ""
        least = show_cost(price * low / 3600, None if high else self.currency)
        return (
            f"{least} to {show_cost(price * high / 3600, self.currency)}"
            if high
            else f"{least} or more"
        )

    @property
    def label(self) -> str:
        """The row's settings as text, such as `strategy.workers=4`."""
        return ", ".join(f"{key}={setting_text(value)}" for key, value in self.settings.items())


def settings_beyond_layout(row: Row) -> dict[str, Any]:
    """Return the settings that a row's `layout` does not state, such as its cluster."""
    stated = _LAYOUT_KEYS if row.tokens is None else _LAYOUT_KEYS | _PARALLEL_KEYS
    return {key: v for key, v in row.settings.items() if not (row.layout and key in stated)}


def is_unevaluated(row: Row) -> bool:
    """Return whether a plan could not evaluate a row because of a problem in the input."""
    return row.status == "invalid" or row.reason == NO_PRICES


def currencies(rows: Iterable[Row]) -> list[str]:
    """Return the currencies that these rows state. Costs can be compared only if there is one."""
    return sorted({row.currency for row in rows if row.currency})


@dataclass(frozen=True, kw_only=True)
class PlanOption:
    """One of the things that a plan chooses among, such as a cluster, with its best layout."""

    name: str
    description: str | None = None
    row: Row
    """Its best feasible choice, or else the one that comes closest."""
    outcome: Literal["best", "feasible", "infeasible", "too_large", "invalid"]
    reason: str
    """Why it won or lost, in a sentence."""


@dataclass(frozen=True)
class UpgradeEffect:
    """The time that one hardware upgrade would save, at unchanged prices."""

    name: UpgradeName
    change: str
    """The upgrade in words, such as "twice the bandwidth"."""
    total_seconds: float
    saving: float
    """The fraction of the time that the upgrade saves."""
    source: Source = "simulated"
    """`estimated` if a simulation would take too long, and a ratio of closed forms was used."""


@dataclass(frozen=True)
class ScalingPoint:
    """One point of a scaling curve."""

    workers: int
    nodes: int
    total_seconds: float
    cost: float | None
    speedup: float
    """The work done per second, relative to the first point."""
    efficiency: float
    """The work done per second and worker, relative to the first point."""
    source: Source = "simulated"


@dataclass(frozen=True)
class Scaling:
    """The strong and weak scaling of a plan's best choice over the number of workers."""

    strong: list[ScalingPoint] = field(default_factory=list)
    weak: list[ScalingPoint] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class _Rows(Plottable):
    """What sweeps and plans have in common."""

    version: int = RESULT_VERSION
    name: str
    description: str | None = None
    """The scenario's description."""
    varied: list[str]
    """The keys of each row's `settings`."""
    rows: list[Row]
    resumed: int = 0
    """The number of rows that an earlier, interrupted command had finished."""
    notes: list[str]
    provenance: Provenance

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {len(self.rows)} rows>"

    def to_json(self) -> str:
        """Return the contents of result.json.

        Example:
            >>> '"rows"' in simmodel.sweep("ring-shift", {"strategy.workers": [2]}).to_json()
            True
        """
        return adapter(type(self)).dump_json(self, indent=1).decode()

    def _columns(self) -> dict[str, list[Any]]:
        columns = {key: [row.settings.get(key) for row in self.rows] for key in self.varied}
        kept = {"reason", "seconds", "total_seconds", "cost"}
        if any(row.low_iterations for row in self.rows):
            kept |= {"high_iterations", "high_total_seconds"}  # an empty cell is an open end
        for name in list(Row.__dataclass_fields__)[1:]:
            if name in ("curve", "spread"):
                continue
            column = [getattr(row, name) for row in self.rows]
            if name in kept or set(column) != {None}:
                columns[name if name not in columns else f"settled_{name}"] = column
        return columns

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with one row per point. The varied keys come first.

        Example:
            >>> sweep = simmodel.sweep("ring-shift", {"strategy.workers": [2, 4]})
            >>> sweep.to_frame()["strategy.workers"].tolist()
            [2, 4]
        """
        import pandas as pd

        return pd.DataFrame(self._columns())

    def to_csv(self) -> str:
        """Return the same table as `to_frame`, as the contents of rows.csv.

        Example:
            >>> simmodel.sweep("ring-shift", {"strategy.workers": [2]}).to_csv()
            'strategy.workers,status,reason,seconds,...'
        """
        return to_csv(self._columns())

    def files(self) -> dict[str, Content]:
        """Return the files that `save` writes, by name."""
        return {TABLE_FILE: self.to_csv(), RESULT_FILE: self.to_json() + "\n"}

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Atomically write result.json and rows.csv. Replacing them needs `force`.

        Example:
            >>> simmodel.sweep("ring-shift", {"strategy.workers": [2]}).save("sweep")
            >>> simmodel.load_rows("sweep")
            <Sweep ring-shift: 1 rows>
        """
        with lock_folder(folder) as owned:
            save_record(owned, self.files(), force)


@dataclass(frozen=True, kw_only=True, repr=False)
class Sweep(_Rows):
    """The predictions for every combination of the varied keys, as `rows`.

    Example:
        >>> sweep = simmodel.sweep("ring-shift", {"strategy.workers": [2, 4]})
        >>> [row.workers for row in sweep.rows]
        [2, 4]
    """

    kind: Literal["sweep"] = "sweep"


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(_Rows):
    """The best choice for a goal, with the alternatives and the reasons for it.

    Example:
        >>> plan = simmodel.plan("ring-shift", {"strategy.workers": [2, 4]})
        >>> plan.minimize, plan.best.settings
        ('seconds', {'strategy.workers': 2})
    """

    kind: Literal["plan"] = "plan"
    answer: str
    """The recommendation in words."""
    minimize: Objective
    deadline_seconds: float | None
    budget: float | None
    best: Row | None
    runners_up: list[Row]
    frontier: list[Row]
    """The Pareto front of time and cost, fastest first, ignoring the deadline and the budget.

    Without prices, nodes × time stands in for the cost.
    """
    knee: Row | None
    """The choice beyond which more nodes gain little. None if the search found no such point."""
    closest: Row | None
    """The choice that comes closest to the goal, if none is feasible."""
    binds: list[Constraint]
    """The constraints that `closest` misses, or that rule out a better choice than `best`."""
    sensitivity: list[UpgradeEffect]
    """Hardware upgrades for `best`, or else for `closest`, with the largest saving first."""
    scaling: Scaling
    options: list[PlanOption] = field(default_factory=list)
    """One entry for each option, the best first."""
    confidence: float | None = None
    """The chance of meeting the deadline that was asked for, with the prediction's uncertainty."""
    flags: str | None = None
    """The `--cluster` and `--set` flags that select `best`, quoted for a shell."""
    sbatch: str | None = None
    """The `sbatch` command that allocates the nodes for `best`."""
    result: Annotated[Result | None, Field(exclude=True)] = None
    """The full prediction for `best`, or else for `closest`. It is saved in the folder `best`."""

    def files(self) -> dict[str, Content]:
        best = self.result.files() if self.result else {}
        return {f"{BEST_FOLDER}/{name}": each for name, each in best.items()} | super().files()


def load_rows(folder: str | Path) -> Sweep | Plan:
    """Return a saved sweep or plan, given the `out` folder or its result.json.

    Example:
        >>> sweep = simmodel.sweep("ring-shift", {"strategy.workers": [2, 4]}, out="rows")
        >>> simmodel.load_rows("rows").rows == sweep.rows
        True
    """
    path = record_file(folder)
    return read_together(path, lambda: _read_rows(path))


def _read_rows(path: Path) -> Sweep | Plan:
    fields = read_fields(path)
    if fields.get("kind") != "plan":
        return parse_record(Sweep, RESULT_VERSION, fields, path)
    chosen = fields.get("best") or fields.get("closest")
    if chosen and (best := path.parent / BEST_FILE).exists():
        fields["result"] = load_result(best)
    return parse_record(Plan, RESULT_VERSION, fields, path)
