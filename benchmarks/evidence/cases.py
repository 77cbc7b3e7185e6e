"""The file of single cases behind the accuracy page, and which of them set the intervals' widths.

It has predictions and their errors. The public measurements stay with their owners.
"""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from simmodel.results.uncertainty import SIDES, Widths, reach
from simmodel.spec.results import Uncertainty

CASES_FILE = Path(__file__).resolve().parents[2] / "docs" / "explanation" / "accuracy-cases.csv"
LOCAL_PREFIX = "local-"
STALLED_SET = "nanotron"
"""The intervals do not cover its stalls, so their coverage is given both without it and with it."""


@dataclass(frozen=True)
class Case:
    set: str
    experiment: str
    name: str
    predicted_seconds: float
    error: float
    baseline_error: float | None
    uncertainty: Uncertainty | None

    @classmethod
    def of_run(cls, set_name: str, run: Mapping) -> "Case":
        predicted, baseline = run["predicted_seconds"], run["baseline_seconds"]
        return cls(
            set_name,
            run["experiment"],
            run["case"],
            predicted,
            predicted / run["seconds"] - 1,
            baseline and baseline / run["seconds"] - 1,
            run["uncertainty"] and Uncertainty(**run["uncertainty"]),
        )

    @property
    def is_local(self) -> bool:
        return self.set.startswith(LOCAL_PREFIX)

    @property
    def unit(self) -> tuple[str, str]:
        """What either sets the widths or judges them: a public set, or a group of local cases."""
        return self.set, self.experiment if self.is_local else ""

    def ends(self, widths: Widths) -> tuple[float, float]:
        """Return the ends of the interval, as multiples of the predicted time."""
        low, high = (math.exp(reach(self.uncertainty, widths, side)) for side in SIDES)
        return low, high

    def is_beyond(self, widths: Widths, side: str) -> bool:
        return SIDES[side] * (-math.log1p(self.error) - reach(self.uncertainty, widths, side)) > 0

    def is_inside(self, widths: Widths) -> bool:
        return not any(self.is_beyond(widths, side) for side in SIDES)


def by_unit(cases: Iterable[Case]) -> dict[tuple[str, str], list[Case]]:
    units = defaultdict(list)
    for case in cases:
        units[case.unit].append(case)
    return units


def main_origin(cases: Iterable[Case]) -> str:
    """Return where the costs of most of these cases' time come from."""
    shares = Counter()
    for case in cases:
        shares.update(case.uncertainty.shares if case.uncertainty else {})
    return max(shares, key=shares.get, default="stated")


def setting_units(cases: Sequence[Case]) -> set[tuple[str, str]]:
    """Return every second unit in alphabetical order, among those of each origin of costs."""
    origins = defaultdict(list)
    for unit, own in sorted(by_unit(cases).items()):
        origins[main_origin(own)].append(unit)
    return {unit for units in origins.values() for unit in units[::2]}


def write_cases(cases: Sequence[Case], widths: Widths) -> None:
    setting = setting_units(cases)
    with CASES_FILE.open("w", newline="") as file:
        rows = [_row(case, widths, case.unit in setting) for case in cases]
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _row(case: Case, widths: Widths, sets_widths: bool) -> dict[str, object]:
    uncertainty = case.uncertainty or Uncertainty(0, {}, 0)
    return {
        "set": case.set,
        "experiment": case.experiment,
        "case": case.name,
        "predicted_seconds": f"{case.predicted_seconds:.3g}",
        "error": f"{case.error:.4g}" if case.error < -0.9 else f"{case.error:.3f}",
        "baseline_error": "" if case.baseline_error is None else f"{case.baseline_error:.3f}",
        "low_factor": f"{case.ends(widths)[0]:.3g}",
        "high_factor": f"{case.ends(widths)[1]:.3g}",
        "role": "sets" if sets_widths else "judges",
        "spread": f"{uncertainty.spread:g}",
        "doublings": f"{uncertainty.doublings:g}",
        "shares": " ".join(f"{origin}:{share:g}" for origin, share in uncertainty.shares.items()),
    }


def read_cases() -> list[Case]:
    with CASES_FILE.open(newline="") as file:
        return [_case(row) for row in csv.DictReader(file)]


def _case(row: Mapping[str, str]) -> Case:
    pairs = (each.split(":") for each in row["shares"].split())
    shares = {origin: float(share) for origin, share in pairs}
    return Case(
        row["set"],
        row["experiment"],
        row["case"],
        float(row["predicted_seconds"]),
        float(row["error"]),
        float(row["baseline_error"]) if row["baseline_error"] else None,
        Uncertainty(float(row["spread"]), shares, float(row["doublings"])) if shares else None,
    )
