"""What a real executor promises, and how one is found."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any, Protocol, TypeAlias

from ..spec.errors import InputError, suggestion
from ..spec.host import launch
from .metrics import Tally
from .operations import Program

Progress: TypeAlias = Callable[[str, float], None]
"""Told what is under way, and the share of it that is done."""


def silent(activity: str, done: float) -> None:
    """The progress callback that shows nothing."""


def share_of(progress: Progress, number: int, parts: int) -> Progress:
    """The progress of one part among several."""
    return lambda activity, done: progress(activity, (number + done) / parts)


class Task(Protocol):
    """Something to run for real. It is pickled, so that other processes can load it."""

    @property
    def name(self) -> str: ...

    @property
    def workers(self) -> int: ...

    @property
    def iterations(self) -> int: ...

    def warm_up(self) -> None:
        """Compile or load its kernels, so that no clock sees that."""

    def programs(self, workers: Sequence[int]) -> list[Program[Any]]:
        """Load these workers' data. Their programs have not started."""


class Executor(Protocol):
    name: str
    shared_loop: bool
    """Whether one thread moves the messages of all the workers of a node."""
    native_collectives: bool
    eager_limit: int

    def execute(self, tasks: Sequence[Task], progress: Progress) -> list[Tally]:
        """Run the tasks one after another."""


@functools.cache
def _installed() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group="simmodel.executors")}


def find_executor(name: str | None) -> Executor:
    if launch() and name not in (None, "mpi"):
        raise InputError(f"under a launcher the executor is mpi, not {name}", where="--executor")
    name = name or ("mpi" if launch() else "threads")
    if name not in (known := _installed()):
        hint = suggestion(name, known)
        raise InputError(f"there is no executor '{name}'; {hint}", where="--executor")
    executor: Executor = known[name].load()()
    return executor
