"""What a real executor promises, and how one is found.

Keeps the ranks of a user's launcher in agreement before and after a run.

Each exchange here is the same roll call, at which a rank answers with a value or with a failure.
So whichever call the others wait in, they hear of one rank's failure.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Protocol, TypeAlias, TypeVar, cast

from ..spec.errors import InputError, RunError, SimmodelError, suggestion
from ..spec.host import HostResources, is_root_rank, launch, own_resources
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


T = TypeVar("T")
_HEARD = "heard_by_all_ranks"


class _Launched(Protocol):
    def exchange(self, own: Any) -> list[Any]:
        """What each rank has passed to this call."""

    def abandon(self, stop: BaseException) -> None:
        """When this process exits, it ends the job, and waits for nobody."""


@dataclass(frozen=True)
class _Failure:
    is_input: bool
    message: str
    host: str


def _roll_call(own: Any) -> list[Any]:
    if launch() is None:
        return [own]
    try:
        answers = cast(_Launched, find_executor("mpi")).exchange(own)
        for rank, answer in enumerate(answers):
            if isinstance(answer, _Failure):
                place = f"rank {rank}, on {answer.host}: " if rank else ""
                raise (InputError if answer.is_input else RunError)(place + answer.message)
    except SimmodelError as error:
        setattr(error, _HEARD, True)
        raise
    return answers


@contextmanager
def together() -> Iterator[None]:
    """Under a launcher, an error on any rank is raised on all. It is a decorator too."""
    seats()
    try:
        yield
    except Exception as error:
        if launch() is None or hasattr(error, _HEARD):
            raise
        known = isinstance(error, SimmodelError)
        message = str(error) if known else f"{type(error).__name__}: {error}"
        try:
            _roll_call(_Failure(isinstance(error, InputError), message, own_resources().host))
        except SimmodelError as agreed:
            raise agreed from (None if known else error)
    except BaseException as stop:
        if launch():
            cast(_Launched, find_executor("mpi")).abandon(stop)
        raise
    all_present()


def all_present() -> None:
    """Returns once all ranks have come this far with no failure."""
    _roll_call(None)


def seats() -> list[HostResources]:
    """Where each rank runs; with no launcher, this process alone. Within `together`, any rank
    may ask by itself."""
    return _seats_of_ranks() if launch() else [own_resources()]


@functools.cache
def _seats_of_ranks() -> list[HostResources]:
    return _roll_call(own_resources())


def from_first_rank(work: Callable[[], T]) -> T:
    """The first rank alone does the work, and all get its value."""
    return cast(T, _roll_call(work() if is_root_rank() else None)[0])


def warming_turns(seats: Sequence[HostResources]) -> list[set[int]]:
    """Ranks that compile at once thrash the kernel cache, which hosts may or may not share.

    So one rank goes alone for each kind of processor, then one of each other host, then the rest.
    """
    last_first = list(enumerate(seats))[::-1]
    alone = {seat.processor: rank for rank, seat in last_first}.values()
    of_hosts = set({seat.host: rank for rank, seat in last_first}.values()).difference(alone)
    rest = set(range(len(seats))).difference(alone, of_hosts)
    return [turn for turn in (*({rank} for rank in sorted(alone)), of_hosts, rest) if turn]
