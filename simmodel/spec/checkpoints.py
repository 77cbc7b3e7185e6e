"""The files of a checkpoint: one of arrays per process, and a manifest that names the current set.

The manifest is replaced last, so it always names files that were written completely.
"""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from .arrays import Array
from .errors import InputError, RunError, dotted
from .files import atomic_write, read_json, sync_folder, write_text

CHECKPOINT_VERSION = 1
CHECKPOINT_FOLDER, MANIFEST_FILE = "checkpoint", "checkpoint.json"
RESTART_HINT = "to start again from the beginning, use --force without --resume"


@dataclass(frozen=True)
class SavedMetrics:
    """The metrics of a run up to a checkpoint. Times count from the start of training."""

    seconds: float = 0.0
    iteration_ends: list[float] = field(default_factory=list)
    curve: list[dict[str, int | float | None]] = field(default_factory=list)
    workers: dict[int, dict[str, int | float]] = field(default_factory=dict)
    phases: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The contents of checkpoint.json."""

    version: int = CHECKPOINT_VERSION
    job: dict[str, str]
    """The settings on which the saved arrays depend."""
    every: PositiveInt | PositiveFloat
    """The checkpoint interval: iterations if it is an int, and seconds if it is a float."""
    iteration: NonNegativeInt = 0
    stamp: str = ""
    """Identifies the run that wrote the checkpoint. Each array file carries it too."""
    account: SavedMetrics = SavedMetrics()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Commit a checkpoint whose array files are all written."""
    text = TypeAdapter(Manifest).dump_json(manifest).decode()
    write_text(folder / MANIFEST_FILE, text + "\n")
    sync_folder(folder)


def read_manifest(folder: Path) -> Manifest | None:
    """Return the manifest in `folder`, or None if it has none."""
    if not os.path.exists(path := folder / MANIFEST_FILE):
        return None
    try:
        fields = read_json(path)
        version = fields.get("version") if isinstance(fields, dict) else None
        if version == CHECKPOINT_VERSION:
            return TypeAdapter(Manifest).validate_python(fields)
        problem = f"found version {version}, and this simmodel reads {CHECKPOINT_VERSION}"
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"the checkpoint is damaged ({dotted(first['loc'])}: {first['msg'].lower()})"
    except InputError as error:
        problem = f"the checkpoint is damaged ({error.problem})"
    raise InputError(f"{problem}; {RESTART_HINT}", where=str(path))


def part_file(folder: Path, process: int, iteration: int) -> Path:
    """Return the path of one process's array file."""
    return folder / f"worker{process}-iteration{iteration}.npz"


def write_part(path: Path, stamp: str, arrays: Iterable[tuple[str, Array]]) -> int:
    """Write one process's arrays, uncompressed and one at a time. Return the file's size."""
    with atomic_write(path) as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = stamp.encode()
            for name, array in arrays:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        size = stream.tell()
    sync_folder(path.parent)
    return size


@dataclass(frozen=True)
class CheckpointPart:
    """One process's saved arrays, which are read on demand."""

    path: Path
    _archive: zipfile.ZipFile

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.namelist()

    def read(self, name: str, like: Array | None = None) -> Array:
        """Return the array `name`, after checking that it has the shape and dtype of `like`."""
        with _reporting_damage(self.path), self._archive.open(f"{name}.npy") as member:
            array: Array = np.lib.format.read_array(member, allow_pickle=False)
        if like is not None and _describe(array) != _describe(like):
            problem = f"{name} is {_describe(array)}, but this run has {_describe(like)}"
            raise RunError(f"{self.path}: {problem}; {RESTART_HINT}")
        return array


def _describe(array: Any) -> str:
    return f"{np.asarray(array).dtype} of shape {np.shape(array)}"


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        problem = "a checkpoint on a host's own disk resumes only with the same ranks on that host"
        raise RunError(f"there is no file {path}; {problem}") from None
    except Exception as error:  # zipfile and NumPy each have errors of their own
        raise RunError(f"{path}: the checkpoint is damaged ({error}); {RESTART_HINT}") from None


@contextmanager
def open_part(path: Path, stamp: str) -> Iterator[CheckpointPart]:
    """Open one process's array file, and check that it has the manifest's `stamp`."""
    with _reporting_damage(path):
        archive = zipfile.ZipFile(path)
    with archive:
        if archive.comment != stamp.encode():
            raise RunError(f"{path} and its manifest come from different runs; {RESTART_HINT}")
        yield CheckpointPart(path, archive)


def remove_parts(folder: Path, process: int | None = None, keep: Path | None = None) -> None:
    """Delete the array files of one process or of all, and any that were left half written."""
    names = [f"worker{'*' if process is None else process}-iteration*.npz"]
    names.append(f".{names[0]}.*.partial")
    if not process:
        names.append(f".{MANIFEST_FILE}.*.partial")
    for path in (path for name in names for path in folder.glob(name) if path != keep):
        with suppress(OSError):
            path.unlink()
