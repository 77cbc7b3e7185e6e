"""The record that `validate` gives."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .outputs import Content, locked
from .records import read_fields, record_of
from .results import RESULT_FILE, RESULT_VERSION, Provenance, record_file, save_record

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Part:
    predicted: float | None
    """Null if the prediction leaves it out."""
    measured: float
    error: float | None


@dataclass(frozen=True)
class Ranking:
    pairs: int
    """Of cases that do one job on one cluster, and whose measured times differ by over 10%."""
    wrong: list[tuple[str, str]]
    """The quicker and the slower of each such pair that was predicted the other way round."""


@dataclass(frozen=True)
class Case:
    name: str
    settings: dict[str, Any]
    predicted_seconds: float
    measured_seconds: float
    error: float
    """(predicted − measured) / measured."""
    noise: float | None
    """The median size of the same measure between two repeats of the run."""
    low_seconds: float | None
    high_seconds: float | None
    """The prediction's interval."""
    repeat_seconds: list[float]
    predicted_bytes: int
    measured_bytes: int
    parts: dict[str, Part]
    """The phases beside training, a worker's mean time by kind, memory, and interface counters."""

    @property
    def within_interval(self) -> bool | None:
        if self.low_seconds is None or self.high_seconds is None:
            return None
        return self.low_seconds <= self.measured_seconds <= self.high_seconds


@dataclass(frozen=True, kw_only=True)
class Validation:
    version: int = RESULT_VERSION
    cases: list[Case]
    median_error: float
    worst_error: float
    median_noise: float | None
    ranking: Ranking
    passed: bool
    """False if the worst error is over the bound that was asked for."""
    notes: list[str]
    provenance: Provenance

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1, default=str)

    def to_frame(self) -> pd.DataFrame:
        """A row for each case."""
        import pandas as pd

        rows = [asdict(case) for case in self.cases]
        for row in rows:
            row |= {f"{name}_error": part["error"] for name, part in row.pop("parts").items()}
        return pd.DataFrame(rows)

    def files(self) -> dict[str, Content]:
        """What `save` writes, by name."""
        return {RESULT_FILE: self.to_json() + "\n"}

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        with locked(folder) as owned:
            save_record(owned, self.files(), force)


def load_validation(folder: str | Path) -> Validation:
    """From a folder that `validate --out` wrote, or its result.json."""
    path = record_file(folder)
    return record_of(Validation, RESULT_VERSION, read_fields(path), path)
