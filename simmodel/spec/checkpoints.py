"""The files of a checkpoint: arrays for each process, and a manifest that says which set is whole.

The manifest is replaced last, so whenever a run ends, it names files that were all written.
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
from .files import read_json, replacing, sync_folder, write_text

CHECKPOINT_VERSION = 1
CHECKPOINT_FOLDER, MANIFEST_FILE = "checkpoint", "checkpoint.json"
START_ANEW = "to start anew, use --force without --resume"


@dataclass(frozen=True)
class Account:
    """What was measured up to a checkpoint, on the training's clock."""

    seconds: float = 0.0
    iteration_ends: list[float] = field(default_factory=list)
    curve: list[dict[str, int | float | None]] = field(default_factory=list)
    workers: dict[int, dict[str, int | float]] = field(default_factory=dict)
    phases: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    version: int = CHECKPOINT_VERSION
    job: dict[str, str]
    """The settings on which the saved arrays depend."""
    every: PositiveInt | PositiveFloat
    """Iterations if it is whole, and else seconds."""
    iteration: NonNegativeInt = 0
    stamp: str = ""
    """Names the start of the run that wrote it, and is in each of its files."""
    account: Account = Account()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    text = TypeAdapter(Manifest).dump_json(manifest).decode()
    write_text(folder / MANIFEST_FILE, text + "\n")
    sync_folder(folder)


def read_manifest(folder: Path) -> Manifest | None:
    if not os.path.exists(path := folder / MANIFEST_FILE):
        return None
    try:
        fields = read_json(path)
        version = fields.get("version") if isinstance(fields, dict) else None
        if version == CHECKPOINT_VERSION:
            return TypeAdapter(Manifest).validate_python(fields)
        problem = f"found version {version}, and this simmodel reads {CHECKPOINT_VERSION}"
    except ValidationError as error:
        fault = error.errors()[0]
        problem = f"the checkpoint is damaged ({dotted(fault['loc'])}: {fault['msg'].lower()})"
    except InputError as error:
        problem = f"the checkpoint is damaged ({error.problem})"
    raise InputError(f"{problem}; {START_ANEW}", where=str(path))


def part_file(folder: Path, process: int, iteration: int) -> Path:
    return folder / f"worker{process}-iteration{iteration}.npz"


def write_part(path: Path, stamp: str, arrays: Iterable[tuple[str, Array]]) -> int:
    """Uncompressed, and one array at a time. Gives the file's size."""
    with replacing(path) as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = stamp.encode()
            for name, array in arrays:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        size = stream.tell()
    sync_folder(path.parent)
    return size


@dataclass(frozen=True)
class Part:
    """One process's arrays, which are read when asked for."""

    path: Path
    _archive: zipfile.ZipFile

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.namelist()

    def read(self, name: str, like: Array | None = None) -> Array:
        """It must have the shape and type of `like`."""
        with _reading(self.path), self._archive.open(f"{name}.npy") as member:
            array: Array = np.lib.format.read_array(member, allow_pickle=False)
        if like is not None and _form(array) != _form(like):
            problem = f"{name} is {_form(array)}, and this run has {_form(like)}"
            raise RunError(f"{self.path}: {problem}; {START_ANEW}")
        return array


def _form(array: Any) -> str:
    return f"{np.asarray(array).dtype} of shape {np.shape(array)}"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        problem = "a checkpoint on a host's own disk resumes only with the same ranks on that host"
        raise RunError(f"there is no file {path}; {problem}") from None
    except Exception as error:  # zipfile and NumPy each have errors of their own
        raise RunError(f"{path}: the checkpoint is damaged ({error}); {START_ANEW}") from None


@contextmanager
def opened_part(path: Path, stamp: str) -> Iterator[Part]:
    with _reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        if archive.comment != stamp.encode():
            raise RunError(f"{path} was written by another run than its manifest; {START_ANEW}")
        yield Part(path, archive)


def remove_parts(folder: Path, process: int | None = None, keep: Path | None = None) -> None:
    """Of one process or of all, with any file that a killed run left half written."""
    names = [f"worker{'*' if process is None else process}-iteration*.npz"]
    names += [f".{name}.*.partial" for name in (names[0], *[MANIFEST_FILE] * (not process))]
    for path in (path for name in names for path in folder.glob(name) if path != keep):
        with suppress(OSError):
            path.unlink()
