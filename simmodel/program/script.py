"""Scripts: what all workers do, stage by stage, with each stage's sizes and its action on data.

A script is played as schedules, and summed as a closed form. Sizes are vectors over the workers.
An action is given the state of the worker that carries it out, when there is real data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..spec.arrays import Array, Ints
from .collectives.library import LibraryCall
from .collectives.selection import Call
from .kernels import BUFFER_COPY, Kernel
from .operations import Way

Action: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Label:
    """The part and the formula of a stage's term in a closed form."""

    part: str
    formula: str


@dataclass(frozen=True, eq=False)
class Callback:
    """Bookkeeping, which takes no time."""

    action: Action


@dataclass(frozen=True, eq=False)
class Compute:
    """A kernel, on the workers whose amount or rows are not zero."""

    label: Label
    kernel: Kernel
    amount: Array
    action: Action
    rows: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class SendRecv:
    """Each worker sends to one and receives from one, either of which may be NOBODY."""

    label: Label
    to: Ints
    source: Ints
    size_bytes: Array
    pack: Action
    unpack: Callable[[Any, Array], Any]
    packing: Kernel | None = BUFFER_COPY
    unpacking: Kernel | None = BUFFER_COPY
    call: LibraryCall | None = None
    """The share of a library's collective that it stands for."""


@dataclass(frozen=True, eq=False)
class Collective:
    """A collective among all workers, on the flat array that `buffer` gives."""

    label: Label
    call: Call
    buffer: Action


@dataclass(frozen=True, eq=False)
class Transfer:
    """To or from a disk or a device. The action gives the bytes that it moved."""

    label: Label
    way: Way
    size_bytes: Ints
    action: Action
    calls: int = 1


@dataclass(frozen=True, eq=False)
class Repeat:
    """The stages for each of some numbers. A closed form may sample them."""

    numbers: range
    body: Callable[[int], Script]


Step: TypeAlias = Callback | Compute | SendRecv | Collective | Transfer | Repeat
Script: TypeAlias = Iterable[Step]


def unrolled(script: Script) -> Iterator[Callback | Compute | SendRecv | Collective | Transfer]:
    for stage in script:
        if isinstance(stage, Repeat):
            for number in stage.numbers:
                yield from unrolled(stage.body(number))
        else:
            yield stage
