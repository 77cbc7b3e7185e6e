"""One command at a time owns an output folder, and replaces nothing there unless it is forced."""

from __future__ import annotations

import errno
import fcntl
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .errors import InputError, RunError, SimmodelError
from .files import check_writable, check_writable_folder
from .machine import speaks
from .transaction import WORK_FOLDER, Content, recover, replace_together

T = TypeVar("T")

LOCK_FILE = ".simmodel-lock"


def _require_new(path: Path, force: bool, flag: str) -> None:
    check_writable(path)
    if os.path.lexists(path) and not force:
        problem = f"{path} already exists; choose another place, or add --force to replace it"
        raise InputError(problem, where=flag)


def check_new(path: str | Path | None, force: bool, flag: str = "--out") -> None:
    """Refuse a file that cannot be written or that exists, before the work that would fill it.

    Under a launcher the first rank alone looks, as it alone saves.
    """
    if path is not None and speaks():
        _require_new(Path(path), force, flag)


@dataclass(frozen=True)
class OutputFolder:
    """A folder whose lock this process holds. Names are relative to it."""

    path: Path

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def check_new(self, name: str, force: bool) -> None:
        """Refuse a file that cannot be written, or that exists and is not forced."""
        _require_new(self.path / name, force, "--out")

    def replace(self, files: Mapping[str, Content], force: bool) -> None:
        """Write these files together or not at all. The one that readers open first goes last."""
        changes = {name: new for name, new in files.items() if new is not None or self.has(name)}
        for name in changes:
            self.check_new(name, force)
        replace_together(self.path, changes)


@contextmanager
def locked(folder: str | Path) -> Iterator[OutputFolder]:
    """Own a folder, or refuse at once if another command does.

    The system holds the lock, and lets go of it however this process ends. A save that was killed
    is tidied up first. A folder that is made here and stays empty is removed again.
    """
    path = Path(folder)
    check_writable_folder(path, path)
    missing = [*itertools.takewhile(lambda each: not os.path.lexists(each), (path, *path.parents))]
    with ExitStack() as stack:
        for made in reversed(missing):
            stack.callback(_ignoring_failure, made.rmdir)
        stack.enter_context(_lock(path))
        recover(path)
        stack.callback(_ignoring_failure, lambda: recover(path))
        yield OutputFolder(path)


def _ignoring_failure(tidy: Callable[[], object]) -> None:
    with suppress(OSError, RunError):
        tidy()


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    import filelock  # here, because it takes 30 ms and most commands save nothing

    path = folder.absolute() / LOCK_FILE
    lock: filelock.BaseFileLock = filelock.FileLock(path, blocking=False)
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            # This file system has no locks, so a file that names its owner stands for one.
            _ignoring_failure(path.unlink)
            (lock := filelock.SoftFileLock(f"{path}-owner", blocking=False)).acquire()
    except filelock.Timeout:
        problem = f"{folder} is in use by another command; wait for it, or choose another folder"
        raise InputError(problem, where="--out") from None
    except OSError as error:
        raise RunError(f"cannot write {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        _ignoring_failure(path.unlink)  # while it is held, so that it is nobody else's yet
        _ignoring_failure(lock.release)


@contextmanager
def owning(out: str | Path | None) -> Iterator[OutputFolder | None]:
    """Hold a command's `--out` for as long as it runs. Under a launcher the first rank does."""
    if out is None or not speaks():
        yield None
    else:
        with locked(out) as folder:
            yield folder


def read_together(path: Path, read: Callable[[], T]) -> T:
    """Read a record and the files beside it, and again if a command replaced them meanwhile."""
    if os.path.lexists(path.parent / WORK_FOLDER) and not os.path.exists(path):
        with suppress(SimmodelError), locked(path.parent):
            pass  # this completes a save that was killed
    while True:
        before, value = _identity(path), read()
        if _identity(path) == before:
            return value


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if path.is_file():
            return (status := path.stat()).st_ino, status.st_mtime_ns
    return None


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Wait for a turn in a cache, which unlike an output folder is shared by all commands."""
    with ExitStack() as stack:
        with suppress(OSError):  # whoever writes there says what is wrong
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, held := os.open(folder, os.O_RDONLY))
            fcntl.flock(held, fcntl.LOCK_EX)
        yield
