"""Output folders: locked by one command at a time, and updated atomically even across a kill.

An existing file is replaced only with `--force`.

A file system renames one name at a time. To replace several files at once, each name briefly
becomes a symbolic link that leads through one shared link. Redirecting that link is the commit:

    result.json -> .simmodel-saving/current/0
    model.npz   -> .simmodel-saving/current/1
    .simmodel-saving/current -> old, and then -> new

Each link is then replaced by the file that it leads to. The same last step completes a commit, a
rollback and the recovery after a kill, so any program that opens the names sees a consistent set.

On a file system without links, the commit renames `new` to `current`. The last file of the set is
absent while the others are moved, so a reader that starts from it never finds a mixed set.
"""

from __future__ import annotations

import errno
import fcntl
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO, TypeAlias, TypeVar

from .errors import InputError, RunError, SimmodelError
from .files import check_writable, check_writable_folder, sync_folder
from .host import is_root_rank

Content: TypeAlias = str | Callable[[BinaryIO], object] | None
"""A file's text, or a function that writes it. None removes the file."""

T = TypeVar("T")

LOCK_FILE = ".simmodel-lock"
WORK_FOLDER = ".simmodel-saving"
_NAMES, _OLD, _NEW, _CURRENT = "names", "old", "new", "current"
_LINKS_UNSUPPORTED = {
    errno.EPERM,
    errno.EACCES,
    errno.EOPNOTSUPP,
    errno.ENOSYS,
    errno.EXDEV,
    errno.EINVAL,
}


def replace_together(folder: Path, files: Mapping[str, Content]) -> None:
    """Atomically replace files, named relative to `folder`. The caller holds its lock."""
    work = folder / WORK_FOLDER
    recover(folder)
    try:
        _stage(folder, files)
        with _reporting_errors(folder):
            if _prepare_links(folder, list(files)):
                _commit(folder, list(files))
            else:
                (work / _NEW).replace(work / _CURRENT)
            sync_folder(work)
    except BaseException:
        with suppress(RunError):  # the first error says more, and the old set is still whole
            recover(folder)
        raise
    recover(folder)


@contextmanager
def _reporting_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from None


def _write(path: Path, content: Content) -> None:
    if content is not None:
        with path.open("wb") as stream:
            if isinstance(content, str):
                stream.write(content.encode())
            else:
                content(stream)
            stream.flush()
            os.fsync(stream.fileno())


def _stage(folder: Path, files: Mapping[str, Content]) -> None:
    """Write the new files under numbers, so that no search for result.json finds them."""
    work = folder / WORK_FOLDER
    with _reporting_errors(folder):
        (work / _NEW).mkdir(parents=True)
        _write(work / _NAMES, json.dumps({name: files[name] is not None for name in files}))
    for number, (name, content) in enumerate(files.items()):
        with _reporting_errors(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _write(work / _NEW / str(number), content)
    sync_folder(work / _NEW)


def _link_target(folder: Path, name: str, number: int) -> str:
    """Return a relative target, so that the link also works in a copy of the folder."""
    switched = folder.resolve() / WORK_FOLDER / _CURRENT / str(number)
    return os.path.relpath(switched, (folder / name).parent.resolve())


def _prepare_links(folder: Path, names: list[str]) -> bool:
    """Create all links inside the work folder. Return False if the file system has no links."""
    work = folder / WORK_FOLDER
    (work / _OLD).mkdir()
    try:
        for number, name in enumerate(names):
            if (path := folder / name).is_symlink():
                (work / _OLD / str(number)).symlink_to(os.path.realpath(path))
            elif path.exists():
                os.link(path, work / _OLD / str(number))
            (work / f"link-{number}").symlink_to(_link_target(folder, name, number))
        (work / "next").symlink_to(_NEW)
        (work / _CURRENT).symlink_to(_OLD)
    except OSError as error:
        if error.errno not in _LINKS_UNSUPPORTED:
            raise
        return False
    for made in (work / _OLD, work, folder):
        sync_folder(made)
    return True


def _commit(folder: Path, names: list[str]) -> None:
    work = folder / WORK_FOLDER
    for number, name in enumerate(names):
        (work / f"link-{number}").replace(folder / name)
    _sync_parents(folder, names)
    (work / "next").replace(work / _CURRENT)


def _sync_parents(folder: Path, names: list[str]) -> None:
    for parent in {(folder / name).parent for name in names}:
        sync_folder(parent)


def recover(folder: Path) -> None:
    """Turn the current set, old or new, into regular files, and delete the work folder."""
    work = folder / WORK_FOLDER
    if not os.path.lexists(work):
        return
    with _reporting_errors(folder):
        if os.path.lexists(work / _CURRENT) and (work / _NAMES).exists():
            written = _read_names(work)
            (_replace_links if (work / _CURRENT).is_symlink() else _move_in)(folder, written)
            _sync_parents(folder, list(written))
            (work / _NAMES).unlink()
        shutil.rmtree(work)


def _read_names(work: Path) -> dict[str, bool]:
    """Return whether the new set has each name. No name may lead out of the folder."""
    with suppress(ValueError):
        written = json.loads((work / _NAMES).read_bytes())
        if isinstance(written, dict) and not any(
            name.startswith("/") or ".." in PurePath(name).parts for name in written
        ):
            return written
    raise RunError(f"{work} is left from an interrupted save, and is damaged; remove it")


def _replace_links(folder: Path, written: dict[str, bool]) -> None:
    for number, name in enumerate(written):
        path, staged_file = folder / name, folder / WORK_FOLDER / _CURRENT / str(number)
        if path.is_symlink() and str(path.readlink()) == _link_target(folder, name, number):
            if os.path.lexists(staged_file):
                staged_file.replace(path)
            else:
                path.unlink()


def _move_in(folder: Path, written: dict[str, bool]) -> None:
    staged = [folder / WORK_FOLDER / _CURRENT / str(number) for number in range(len(written))]
    if staged[-1].exists():
        (folder / list(written)[-1]).unlink(missing_ok=True)
    for staged_file, (name, is_written) in zip(staged, written.items(), strict=True):
        if not is_written:
            (folder / name).unlink(missing_ok=True)
        elif staged_file.exists():
            shutil.move(staged_file, folder / name)  # a subfolder may be on another disk


def _require_new(path: Path, force: bool, flag: str) -> None:
    check_writable(path)
    if os.path.lexists(path) and not force:
        problem = f"{path} already exists; choose another place, or add --force to replace it"
        raise InputError(problem, where=flag)


def check_new(path: str | Path | None, force: bool, flag: str = "--out") -> None:
    """Refuse an output file that exists or cannot be written, before the work for it is done.

    Under a launcher only rank 0 checks, because only rank 0 saves.
    """
    if path is not None and is_root_rank():
        _require_new(Path(path), force, flag)


@dataclass(frozen=True)
class OutputFolder:
    """A folder whose lock this process holds. Names are relative to it."""

    path: Path

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def check_new(self, name: str, force: bool) -> None:
        """Refuse a file that cannot be written, or that exists unless `force` is set."""
        _require_new(self.path / name, force, "--out")

    def replace(self, files: Mapping[str, Content], force: bool) -> None:
        """Write these files atomically. The file that readers open first must come last."""
        changes = {name: new for name, new in files.items() if new is not None or self.has(name)}
        for name in changes:
            self.check_new(name, force)
        replace_together(self.path, changes)


@contextmanager
def lock_folder(folder: str | Path) -> Iterator[OutputFolder]:
    """Lock an output folder, or fail at once if another command holds it.

    The operating system releases the lock however this process ends. An interrupted save is
    recovered first. A folder that is created here and stays empty is removed again.
    """
    path = Path(folder)
    check_writable_folder(path, path)
    missing = [*itertools.takewhile(lambda each: not os.path.lexists(each), (path, *path.parents))]
    with ExitStack() as stack:
        for made in reversed(missing):
            stack.callback(_try_cleanup, made.rmdir)
        stack.enter_context(_lock(path))
        recover(path)
        stack.callback(_try_cleanup, lambda: recover(path))
        yield OutputFolder(path)


def _try_cleanup(cleanup: Callable[[], object]) -> None:
    with suppress(OSError, RunError):
        cleanup()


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
            # This file system has no locks, so fall back on a file that names its owner.
            _try_cleanup(path.unlink)
            (lock := filelock.SoftFileLock(f"{path}-owner", blocking=False)).acquire()
    except filelock.Timeout:
        problem = f"{folder} is in use by another command; wait for it, or choose another folder"
        raise InputError(problem, where="--out") from None
    except OSError as error:
        raise RunError(f"cannot write {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        _try_cleanup(path.unlink)  # before the release, so that no one else holds it yet
        _try_cleanup(lock.release)


@contextmanager
def lock_output(out: str | Path | None) -> Iterator[OutputFolder | None]:
    """Lock a command's `--out` folder while it runs. Yield None without one, or on other ranks."""
    if out is None or not is_root_rank():
        yield None
    else:
        with lock_folder(out) as folder:
            yield folder


def read_together(path: Path, read: Callable[[], T]) -> T:
    """Call `read` for `path` and its companion files, and retry if they were replaced meanwhile."""
    if os.path.lexists(path.parent / WORK_FOLDER) and not os.path.exists(path):
        with suppress(SimmodelError), lock_folder(path.parent):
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
def lock_cache_folder(folder: Path) -> Iterator[None]:
    """Wait for an exclusive lock on a cache folder, which all commands share."""
    with ExitStack() as stack:
        with suppress(OSError):  # the code that writes there reports the problem
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, held := os.open(folder, os.O_RDONLY))
            fcntl.flock(held, fcntl.LOCK_EX)
        yield
