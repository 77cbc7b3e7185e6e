"""The journal of a study's finished points, one JSON line each, from which a later run resumes."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from pydantic import ValidationError

from ..cost.phases import COSTS_FILE
from ..results.uncertainty import WIDTHS_FILE
from ..spec.bundled import bundled_files
from ..spec.errors import InputError, RunError
from ..spec.records import adapter
from ..spec.scenario import Scenario
from ..spec.study_results import Row
from ..spec.time_spread import TimeSpread
from ..spec.workloads import file_keys

JOURNAL_FILE, JOURNAL_VERSION = "finished.jsonl", 1


@dataclass(frozen=True)
class IterationsNeeded:
    """The iterations that a point needs to reach its quality target."""

    iterations: int
    shortfall: float
    """The fraction by which the quality still misses the target at the iteration limit."""
    notes: tuple[str, ...] = ()
    measure: str = ""
    curve: tuple[tuple[int, float], ...] = ()
    """Iterations on the way to the target, each with the value of the measure after it."""
    low_iterations: int | None = None
    high_iterations: int | None = None
    """The ends of a 95% interval. The upper one is None if the target may never be reached."""

    def timed_curve(self, iteration_seconds: Sequence[float]) -> list[dict[str, int | float]]:
        """Return the curve with the time of each point, in the form of a result's curve."""
        ends = [0.0, *accumulate(iteration_seconds)]
        return [{"iteration": n, "seconds": ends[n], self.measure: at} for n, at in self.curve]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A point's row, or the iterations that it needs. An entry without a key is not journalled."""

    version: int = JOURNAL_VERSION
    key: str = ""
    row: Row | None = None
    notes: tuple[str, ...] = ()
    needed: IterationsNeeded | None = None
    spread: TimeSpread | None = None
    """The row's own, which is not part of a saved row."""


@functools.cache
def _product_digest() -> str:
    """Hash the source and the bundled figures, which may change within a version number."""
    digest = hashlib.sha256(bundled_files("cluster")["reference"].read_bytes())
    package = Path(__file__).parents[1]
    figures = [*bundled_files("accelerator").values(), *bundled_files("processor").values()]
    for source in sorted([*package.rglob("*.py"), COSTS_FILE, WIDTHS_FILE, *figures]):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def fingerprint(scenario: Scenario, *more: object, ignoring: tuple[str, ...] = ()) -> str:
    """Return a key that changes with the scenario, its files, and simmodel itself."""
    stamps = []
    for key in file_keys(scenario.workload.kind):
        if (name := getattr(scenario.workload, key, None)) and os.path.exists(name):
            status = Path(name).stat()
            stamps.append((status.st_size, status.st_mtime_ns))
    fields = scenario.model_dump(mode="json", exclude={"description", "options", *ignoring})
    text = json.dumps([_product_digest(), fields, stamps, more], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_journal(path: Path) -> bool:
    """Return whether a file starts like a journal. A killed run may have left it empty."""
    start = b'{"version":'
    with suppress(OSError), path.open("rb") as stream:
        return start.startswith(stream.readline(len(start)).rstrip(b"\n"))
    return False


class Journal:
    """Reads and appends to a folder's journal. Without a folder, it stores nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / JOURNAL_FILE
        self._ends_mid_line = False
        self.earlier = {entry.key: entry for entry in self._read()}
        self._keys = set(self.earlier)

    def _read(self) -> Iterator[Entry]:
        """Yield the valid entries. A killed run may have cut its last line short."""
        if self._path is None or not os.path.exists(self._path):
            return
        try:
            content = self._path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from None
        self._ends_mid_line = not content.endswith(b"\n") and bool(content)
        for line in content.splitlines():
            with suppress(ValidationError):
                entry = adapter(Entry).validate_json(line)
                if entry.version == JOURNAL_VERSION and (entry.row or entry.needed):
                    yield entry

    def append(self, entry: Entry) -> None:
        if self._path is None or not entry.key or entry.key in self._keys:
            return
        try:
            with self._path.open("ab") as stream:
                stream.write(b"\n" * self._ends_mid_line + adapter(Entry).dump_json(entry) + b"\n")
        except OSError as error:
            raise RunError(f"cannot write {self._path}: {error.strerror}") from None
        self._keys.add(entry.key)
        self._ends_mid_line = False
