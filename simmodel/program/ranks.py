"""Keeps the ranks of a user's launcher in agreement before and after a run.

Each exchange here is the same roll call, at which a rank answers with a value or with a failure.
So whichever call the others wait in, they hear of one rank's failure.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from ..spec.errors import InputError, RunError, SimmodelError
from ..spec.host import Seat, launch, own_seat, speaks
from .executor import find_executor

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
            _roll_call(_Failure(isinstance(error, InputError), message, own_seat().host))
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


def seats() -> list[Seat]:
    """Where each rank runs; with no launcher, this process alone. Within `together`, any rank
    may ask by itself."""
    return _seats_of_ranks() if launch() else [own_seat()]


@functools.cache
def _seats_of_ranks() -> list[Seat]:
    return _roll_call(own_seat())


def from_first_rank(work: Callable[[], T]) -> T:
    """The first rank alone does the work, and all get its value."""
    return cast(T, _roll_call(work() if speaks() else None)[0])


def warming_turns(seats: Sequence[Seat]) -> list[set[int]]:
    """Ranks that compile at once thrash the kernel cache, which hosts may or may not share.

    So one rank goes alone for each kind of processor, then one of each other host, then the rest.
    """
    last_first = list(enumerate(seats))[::-1]
    alone = {seat.processor: rank for rank, seat in last_first}.values()
    of_hosts = set({seat.host: rank for rank, seat in last_first}.values()).difference(alone)
    rest = set(range(len(seats))).difference(alone, of_hosts)
    return [turn for turn in (*({rank} for rank in sorted(alone)), of_hosts, rest) if turn]
