"""The script language: what all workers do, step by step, as data.

`compiler.py` turns a script into each worker's program, and `cost/scripts.py` estimates its time.

Every worker goes through the same steps in the same order, and skips those that are not its own. A
message is one step for both its ends. So no script can deadlock, and a worker waits only for the
workers that it exchanges messages with, which is all that a pipeline needs.

An array of sizes has one number for each of the step's workers, or a single one for all. In a run
with real data, a step's action is called with the state of the worker. A step with no action only
has a size, and needs a `Scratch` as that state.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from ..spec.arrays import Array, Floats, Ints
from .collectives import Call
from .kernels import BUFFER_COPY, Kernel
from .operations import Direction, Route
from .schedule import NOBODY, Groups, LibraryCall

Action: TypeAlias = Callable[[Any], Any]

NETWORK, DISK = "network", "disk"
"""The streams of steps that name no other."""
OTHER_PHASE = "other"


@dataclass(frozen=True)
class Label:
    """How a step's term is shown in an estimate."""

    part: str
    formula: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """What all steps have in common: who takes them, when, and on which stream."""

    workers: Ints | None = None
    """The workers that take the step, in ascending order. None means all."""
    stream: str = ""
    """A worker takes the steps of one stream in order. Different streams run concurrently."""
    overlap: bool = False
    """The worker goes on while the step runs, until a `Wait` or the end of the script."""
    phase: str | None = None
    """The name under which the step's time is reported."""
    every: int = 1
    """The step is taken in iterations `every`, 2 × `every`, and so on."""

    def workers_among(self, count: int) -> Ints:
        """Return the workers that take this step in a job of `count` workers."""
        return np.arange(count) if self.workers is None else self.workers

    def waits_for(self, stream: str) -> bool:
        """Return whether the earlier steps of a stream must end before this step begins."""
        return stream == self.stream


@dataclass(frozen=True, eq=False)
class Callback(Step):
    """Bookkeeping on real data, which takes no time."""

    action: Action


@dataclass(frozen=True, eq=False)
class Compute(Step):
    """A call of a kernel. If `workers` is None, those with no amount and no rows skip it."""

    label: Label
    kernel: Kernel
    amount: Array
    action: Action | None = None
    rows: Array | float = 0.0
    jitter: float = 0.0
    """The amount grows by a random share, which is uniform between 0 and this."""


@dataclass(frozen=True, eq=False)
class SendRecv(Step):
    """Each rank of a group sends to one rank and receives from one. Either may be NOBODY."""

    label: Label
    to: Ints
    source: Ints
    size_bytes: Array
    """What each rank sends."""
    pack: Action | None = None
    unpack: Callable[[Any, Array], Any] | None = None
    packing: Kernel | None = BUFFER_COPY
    unpacking: Kernel | None = BUFFER_COPY
    call: LibraryCall | None = None
    """The share of a library's collective that this exchange stands for."""
    _: KW_ONLY
    groups: Groups | None = None
    """The groups that each make this exchange. None means one group of all workers."""
    stream: str = NETWORK

    def messages(self, members: Ints) -> tuple[Ints, Ints, Array]:
        """Return each message's sender, receiver and bytes, in the groups with these members."""
        ranks = np.flatnonzero(self.to != NOBODY)
        sizes = np.tile(self.size_bytes[ranks % len(self.size_bytes)], len(members))
        return members[:, ranks].ravel(), members[:, self.to[ranks]].ravel(), sizes


@dataclass(frozen=True, eq=False)
class Collective(Step):
    """A collective within each group, on the flat array that `buffer` returns."""

    label: Label
    call: Call
    buffer: Action | None = None
    _: KW_ONLY
    groups: Groups | None = None
    """None means one group of all workers."""
    by_nccl: bool = False
    """Whether a prediction leaves it to the model of NCCL, in place of our own exchanges."""
    times: int = 1
    """It is made so many times in a row. The model of NCCL takes them all as one long call."""
    stream: str = NETWORK


@dataclass(frozen=True, eq=False)
class Transfer(Step):
    """A copy to or from a disk or a device. The action returns the bytes that it moved."""

    label: Label
    way: Direction
    size_bytes: Ints
    action: Action | None = None
    calls: int = 1
    _: KW_ONLY
    stream: str = DISK
    is_input: bool = False
    """Whether it reads the job's input, which need not be where its scratch files are."""

    @property
    def route(self) -> Route:
        return "input" if self.is_input else self.way


@dataclass(frozen=True, eq=False)
class Request(Step):
    """A request to each server in turn, for an equal part of the bytes."""

    way: Literal["push", "pull"]
    size_bytes: Ints
    service_seconds: float = 0.0
    _: KW_ONLY
    stream: str = NETWORK


@dataclass(frozen=True, eq=False)
class Lock(Step):
    """Lock a random row, take the steps of `body`, and release the row.

    Rows are drawn by Zipf's law with exponent `skew`. Row r is at server r mod S, and its bytes
    travel with the grant and with the release.
    """

    rows: int
    skew: float
    row_bytes: int
    body: tuple[Step, ...]
    """These must not wait for other workers, which may be waiting for the lock."""
    _: KW_ONLY
    stream: str = NETWORK

    def waits_for(self, stream: str) -> bool:
        return stream == self.stream or any(step.waits_for(stream) for step in self.body)

    @cached_property
    def probabilities(self) -> Floats:
        weights = np.arange(1.0, self.rows + 1) ** -self.skew
        return np.asarray(weights / weights.sum())

    @cached_property
    def release(self) -> Release:
        return Release(workers=self.workers, stream=self.stream, phase=self.phase, every=self.every)


@dataclass(frozen=True, eq=False)
class Release(Step):
    """The end of a `Lock`, which the compiler puts after its body."""


@dataclass(frozen=True, eq=False)
class Wait(Step):
    """Wait for the overlapping steps of `stream`, or of all streams if it names none."""

    def waits_for(self, stream: str) -> bool:
        return self.stream in ("", stream)


@dataclass(frozen=True, eq=False)
class Repeat:
    """Similar rounds, one for each number. An estimate may take a sample of them for all."""

    numbers: range
    body: Callable[[int], Script]


Script: TypeAlias = Iterable[Step | Repeat]


def unrolled(script: Script) -> Iterator[Step]:
    """Yield the steps of a script, with every repeat written out."""
    for step in script:
        if isinstance(step, Repeat):
            for number in step.numbers:
                yield from unrolled(step.body(number))
        else:
            yield step


def phase_names(steps: Iterable[Step]) -> list[str]:
    """Return the phases in order of appearance, or none if no step names one."""
    names = dict.fromkeys(step.phase for step in steps)
    return list(dict.fromkeys(name or OTHER_PHASE for name in names)) if any(names) else []
