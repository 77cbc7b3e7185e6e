"""The points that a study has finished, a line each, so that a later run need not repeat them."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ..spec.bundled import bundled_files
from ..spec.errors import InputError, RunError
from ..spec.records import adapter
from ..spec.scenario import Scenario
from ..spec.study_results import Row
from ..spec.workloads import FILE_KEYS

JOURNAL_FILE, JOURNAL_VERSION = "finished.jsonl", 1


@dataclass(frozen=True)
class Needed:
    """What numerics found of a target."""

    iterations: int
    shortfall: float
    """The share by which the quality still misses the target after the most iterations allowed."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Of a point: its row, or the iterations that it needs. One with no key is not kept."""

    version: int = JOURNAL_VERSION
    key: str = ""
    row: Row | None = None
    notes: tuple[str, ...] = ()
    needed: Needed | None = None


@functools.cache
def _product_digest() -> str:
    """Of the source and the bundled calibration: predictions change between version numbers too."""
    digest = hashlib.sha256(bundled_files("cluster")["reference"].read_bytes())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def fingerprint(scenario: Scenario, *more: object, ignoring: tuple[str, ...] = ()) -> str:
    """Changes with the scenario, with the files that it names, and with simmodel itself."""
    stamps = []
    for key in FILE_KEYS:
        if (name := getattr(scenario.workload, key, None)) and os.path.exists(name):
            status = Path(name).stat()
            stamps.append((status.st_size, status.st_mtime_ns))
    fields = scenario.model_dump(mode="json", exclude={"description", "options", *ignoring})
    text = json.dumps([_product_digest(), fields, stamps, more], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_journal(path: Path) -> bool:
    """Whether a file starts as a journal does, even one that a kill has left empty."""
    start = b'{"version":'
    with suppress(OSError), path.open("rb") as stream:
        return start.startswith(stream.readline(len(start)).rstrip(b"\n"))
    return False


class Journal:
    """With no folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / JOURNAL_FILE
        self._torn = False
        self.earlier = {entry.key: entry for entry in self._read()}
        self._kept = set(self.earlier)

    def _read(self) -> Iterator[Entry]:
        """A kill may have cut the last line short. Such a line's point is done again."""
        if self._path is None or not os.path.exists(self._path):
            return
        try:
            content = self._path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from None
        self._torn = not content.endswith(b"\n") and bool(content)
        for line in content.splitlines():
            with suppress(ValidationError):
                entry = adapter(Entry).validate_json(line)
                if entry.version == JOURNAL_VERSION and (entry.row or entry.needed):
                    yield entry

    def keep(self, entry: Entry) -> None:
        if self._path is None or not entry.key or entry.key in self._kept:
            return
        try:
            with self._path.open("ab") as stream:
                stream.write(b"\n" * self._torn + adapter(Entry).dump_json(entry) + b"\n")
        except OSError as error:
            raise RunError(f"cannot write {self._path}: {error.strerror}") from None
        self._kept.add(entry.key)
        self._torn = False
