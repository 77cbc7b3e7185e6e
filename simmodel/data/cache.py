"""Reads a data file once for a run of predictions, as long as it does not change."""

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


def remembered(reader: Callable[..., T], file: os.PathLike[str], *how: Hashable, key: Key) -> T:
    """A fault that has no line in the data file is blamed on the scenario's `key`."""
    try:
        try:
            status = Path(file).stat()
        except OSError:
            return reader(file, *how)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        return cast(T, _read(stamp, reader, cast(Hashable, file), *how))
    except InputError as error:
        error.key = error.key or (() if error.where else key)
        raise


def forget() -> None:
    _read.cache_clear()
