"""A small cache lets a series of predictions read an unchanged data file only once."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar, cast

from ..spec.errors import InputError, Key

T = TypeVar("T")


@functools.lru_cache(maxsize=2)
def _read(stamp: tuple[int, ...], reader: Callable[..., object], *arguments: Any) -> object:
    return reader(*arguments)


def remembered(reader: Callable[..., T], file: os.PathLike[str], *options: Hashable, key: Key) -> T:
    """Return `reader(file, *options)`, from the cache if the file has not changed.

    An error that has no place in the data file is attributed to the scenario's `key`.
    """
    try:
        try:
            status = Path(file).stat()
        except OSError:
            return reader(file, *options)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        return cast(T, _read(stamp, reader, cast(Hashable, file), *options))
    except InputError as error:
        error.key = error.key or (() if error.where else key)
        raise


def forget() -> None:
    """Empty the cache, to free its memory."""
    _read.cache_clear()
