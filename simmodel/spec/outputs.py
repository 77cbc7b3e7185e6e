"""One command at a time owns an output folder, and replaces nothing there unless it is forced.

Replace several files of a folder together or not at all, even if the process is killed.

A file system renames one name at a time. So, for a moment, each name becomes a symbolic link that
leads through one switch, and turning that switch is the commit:

    result.json -> .simmodel-saving/current/0
    model.npz   -> .simmodel-saving/current/1
    .simmodel-saving/current -> old, and then -> new

Then each link gives way to the file that it leads to. That last step serves for a commit, for a
rollback and for recovery after a kill, and any program that opens the names sees one whole set.

On a file system with no links, renaming `new` to `current` is the commit. The last file of the set
is then absent while the others are moved, so a reader that starts from it never finds a mixed set.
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
from .host import speaks

Content: TypeAlias = str | Callable[[BinaryIO], object] | None
"""A file's text, or a function that writes it. None removes the file."""

WORK_FOLDER = ".simmodel-saving"
_NAMES, _OLD, _NEW, _CURRENT = "names", "old", "new", "current"
_NO_LINKS = {errno.EPERM, errno.EACCES, errno.EOPNOTSUPP, errno.ENOSYS, errno.EXDEV, errno.EINVAL}


def replace_together(folder: Path, files: Mapping[str, Content]) -> None:
    """The names are relative to the folder, whose lock the caller holds."""
    work = folder / WORK_FOLDER
    recover(folder)
    try:
        _stage(folder, files)
        with _writing(folder):
            if _prepare_links(folder, list(files)):
                _switch(folder, list(files))
            else:
                (work / _NEW).replace(work / _CURRENT)
            sync_folder(work)
    except BaseException:
        with suppress(RunError):  # the first error says more, and the old set is still whole
            recover(folder)
        raise
    recover(folder)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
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
    """The copies go by number, so that no search for results finds them."""
    work = folder / WORK_FOLDER
    with _writing(folder):
        (work / _NEW).mkdir(parents=True)
        _write(work / _NAMES, json.dumps({name: files[name] is not None for name in files}))
    for number, (name, content) in enumerate(files.items()):
        with _writing(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _write(work / _NEW / str(number), content)
    sync_folder(work / _NEW)


def _link_text(folder: Path, name: str, number: int) -> str:
    """Relative, so that a copy of the folder is whole too."""
    switched = folder.resolve() / WORK_FOLDER / _CURRENT / str(number)
    return os.path.relpath(switched, (folder / name).parent.resolve())


def _prepare_links(folder: Path, names: list[str]) -> bool:
    """Make every link within the work folder. False if the file system has no links."""
    work = folder / WORK_FOLDER
    (work / _OLD).mkdir()
    try:
        for number, name in enumerate(names):
            if (path := folder / name).is_symlink():
                (work / _OLD / str(number)).symlink_to(os.path.realpath(path))
            elif path.exists():
                os.link(path, work / _OLD / str(number))
            (work / f"link-{number}").symlink_to(_link_text(folder, name, number))
        (work / "next").symlink_to(_NEW)
        (work / _CURRENT).symlink_to(_OLD)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        return False
    for made in (work / _OLD, work, folder):
        sync_folder(made)
    return True


def _switch(folder: Path, names: list[str]) -> None:
    work = folder / WORK_FOLDER
    for number, name in enumerate(names):
        (work / f"link-{number}").replace(folder / name)
    _sync_parents(folder, names)
    (work / "next").replace(work / _CURRENT)


def _sync_parents(folder: Path, names: list[str]) -> None:
    for parent in {(folder / name).parent for name in names}:
        sync_folder(parent)


def recover(folder: Path) -> None:
    """Turn whichever set is current into plain files, and clear the work folder away."""
    work = folder / WORK_FOLDER
    if not os.path.lexists(work):
        return
    with _writing(folder):
        if os.path.lexists(work / _CURRENT) and (work / _NAMES).exists():
            written = _read_names(work)
            (_replace_links if (work / _CURRENT).is_symlink() else _move_in)(folder, written)
            _sync_parents(folder, list(written))
            (work / _NAMES).unlink()
        shutil.rmtree(work)


def _read_names(work: Path) -> dict[str, bool]:
    """Whether the new set has each name. No name may lead out of the folder."""
    with suppress(ValueError):
        written = json.loads((work / _NAMES).read_bytes())
        if isinstance(written, dict) and not any(
            name.startswith("/") or ".." in PurePath(name).parts for name in written
        ):
            return written
    raise RunError(f"{work} is left from an interrupted save, and is damaged; remove it")


def _replace_links(folder: Path, written: dict[str, bool]) -> None:
    for number, name in enumerate(written):
        path, kept = folder / name, folder / WORK_FOLDER / _CURRENT / str(number)
        if path.is_symlink() and str(path.readlink()) == _link_text(folder, name, number):
            if os.path.lexists(kept):
                kept.replace(path)
            else:
                path.unlink()


def _move_in(folder: Path, written: dict[str, bool]) -> None:
    staged = [folder / WORK_FOLDER / _CURRENT / str(number) for number in range(len(written))]
    if staged[-1].exists():
        (folder / list(written)[-1]).unlink(missing_ok=True)
    for kept, (name, is_written) in zip(staged, written.items(), strict=True):
        if not is_written:
            (folder / name).unlink(missing_ok=True)
        elif kept.exists():
            shutil.move(kept, folder / name)  # a subfolder may be on another disk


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
