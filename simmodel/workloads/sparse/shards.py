"""Shards, numerics and workloads that are made of the parts of a `CutCorpus`.

A kernel's way through rows that it updates one at a time: alone, or beside other threads.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Generic, TypeVar

import numpy as np

from ...compiled.block import Block, array_field
from ...compiled.jit import int64, nonallocating_kernel
from ...compiled.vectors import LANES, aligned_zeros
from ...data.sparse_rows import group_by_key
from ...program import rows as row_kernels
from ...program.workload import (
    LOCK_A_UNIT,
    LOCK_A_VISIT,
    RACING,
    Cut,
    Guard,
    Quality,
    Sizes,
    Trained,
    lock,
    unlock,
)
from ...spec.arrays import Array, Floats, Ints
from ...spec.workloads import TrainingSpec
from .partition import CutCorpus

S = TypeVar("S", bound=TrainingSpec)


@dataclass(frozen=True)
class Part:
    update: Callable[[int, Array, Ints, Array, Guard | None], None]
    """As `Shard.update`, without the piece."""
    positions: Ints
    given: Array | None
    """For each visit, all that it has added to its row. These sum to the shared model, so quality
    can be measured while the rows are on their way. None if quality does not depend on the rows."""
    own: tuple[Array, ...]
    """Its documents' share of the trained model, as columns."""
    working: Mapping[str, Array] = field(default_factory=dict)
    """Whatever else training changes."""
    migrate: Callable[[], None] | None = None
    """Works out the optional arrays of `working`, after a checkpoint that lacks them."""

    def arrays(self) -> dict[str, Array]:
        own = {f"own{column}_": array for column, array in enumerate(self.own)}
        return {**({} if self.given is None else {"given": self.given}), **own, **self.working}


@dataclass(frozen=True)
class PartedShard:
    parts: list[Part]

    def update(
        self,
        piece: int,
        first: int,
        rows: Array,
        slots: Ints,
        totals: Array,
        guard: Guard | None = None,
    ) -> None:
        self.parts[piece].update(first, rows, slots, totals, guard)

    def snapshot(self) -> list[tuple[Ints, Array | None, Array]]:
        return [(part.positions, copy(part.given), np.hstack(part.own)) for part in self.parts]

    def state(self) -> list[Array]:
        return [np.hstack(part.own) for part in self.parts]

    def save(self) -> dict[str, Array]:
        return {
            f"{name}{number}": array
            for number, part in enumerate(self.parts)
            for name, array in part.arrays().items()
        }

    def restore(self, arrays: Mapping[str, Array]) -> None:
        own = self.save()
        for name in own.keys() & arrays.keys():
            own[name][...] = arrays[name]
        for part in self.parts if own.keys() - arrays.keys() else ():
            if part.migrate:
                part.migrate()


class PartedNumerics(ABC):
    """The first model depends on the seed alone, so every strategy starts from one state."""

    sizes: Sizes

    def __init__(self, data: CutCorpus) -> None:
        self._data = data

    @abstractmethod
    def _part(self, first: int, last: int) -> Part:
        """Of the documents from `first` up to `last`."""

    @abstractmethod
    def _trained(self, shared: Array, own: Array) -> Trained:
        """From the rows by their ids, and what the documents own, in their order."""

    @abstractmethod
    def initial_rows(self, first: int, last: int) -> Array: ...

    def initial_totals(self) -> Array:
        return np.zeros(0)

    def shard(self, worker: int) -> PartedShard:
        return PartedShard([self._part(*each) for each in self._data.ranges(worker)])

    def quality(self, snapshots: Sequence[Any]) -> Quality:
        rows = self.initial_rows(0, len(self._data.words))
        for parts in snapshots:
            for positions, given, _ in parts:
                if given is not None:
                    row_kernels.add_rows(rows, positions, given)
        return self.finish(rows, [[own for *_, own in parts] for parts in snapshots]).quality

    def finish(self, rows: Array, states: Sequence[Any]) -> Trained:
        own = np.concatenate([part for state in states for part in state])
        return self._trained(rows[self._data.position_of], own)

    def release(self) -> None:
        self._data.release()
        for name in vars(self).keys() - {"sizes"}:
            delattr(self, name)


class PartedWorkload(ABC, Generic[S]):
    def __init__(self, spec: S, seed: int) -> None:
        self._spec, self._seed = spec, seed

    @abstractmethod
    def numerics(self, cut: Cut) -> PartedNumerics: ...

    @abstractmethod
    def _expected(self, cut: Cut) -> Sizes | None:
        """Of a shape. None for a file."""

    @abstractmethod
    def _tiny(self) -> Mapping[str, Any]:
        """The keys that make it as small as can be."""

    def sizes(self, cut: Cut) -> Sizes:
        return self._expected(cut) or self.numerics(cut).sizes

    def warm_up(self, threads: int = 1) -> None:
        spec = self._spec.model_copy(update={"data": None, "holdout": 0.0, **self._tiny()})
        tiny = type(self)(spec, 0).numerics(Cut(1, 1))
        rows, nothing = tiny.initial_rows(0, 1), np.zeros(0, np.int64)
        tiny.shard(0).update(0, 0, rows, nothing, tiny.initial_totals())
        row_kernels.warm_up(rows.dtype)


_ALONE = -1
_NO_GUARD = Guard(mode=_ALONE)
VISIT_BYTES = 32
"""Of indices, beside a row of `given`."""


def whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


def vector_rows(count: int, width: int) -> Floats:
    """Zeros, with each row padded to whole vectors."""
    return aligned_zeros((count, whole_vectors(width)), np.float32)


class Visiting(Block):
    """A part's tokens, in order of their words' positions."""

    starts = array_field(np.int64)
    """Of each visit's tokens."""
    document = array_field(np.int32)
    seen = array_field(np.float32)
    """The row in hand, padded with zeros."""
    change = array_field(np.float32)
    """What the visit leaves to be added to the row."""
    given = array_field(np.float32)


def _visit(*arguments: Any) -> None:
    """Stands for a workload's: of its state, the `Visiting`, the visit's number, its first and last
    token, and the totals."""


def _sweep(
    state: Any,
    visiting: Visiting,
    first_visit: int,
    rows: Floats,
    slots: Ints,
    totals: Floats,
    guard: Guard,
) -> None:
    seen, change, given, width = visiting.seen, visiting.change, visiting.given, rows.shape[1]
    locks = guard.mode in (LOCK_A_VISIT, LOCK_A_UNIT)
    for turn in range(len(slots)):
        place = guard.start + turn
        place -= len(slots) * (place >= len(slots))
        visit, slot = first_visit + place, slots[place]
        row, token, last = rows[slot], visiting.starts[visit], visiting.starts[visit + 1]
        held = int64(1) if guard.mode == LOCK_A_UNIT else last - token
        while token < last:
            if locks:
                lock(guard, slot, visit)
            for column in range(width):
                seen[column] = row[column]
            _visit(state, visiting, visit, token, token + held, totals)
            if guard.mode == RACING:
                lock(guard, slot, visit)
            for column in range(width):
                row[column] += change[column]
            if guard.mode != _ALONE:
                unlock(guard, slot)
            for column in range(width):
                given[visit * width + column] += change[column]
            token += held


@functools.cache
def _sweep_of(visit: Any) -> Callable[..., None]:
    """Numba cannot cache a closure over a compiled function, so this copies its globals."""
    copy = FunctionType(_sweep.__code__, globals() | {"_visit": visit})
    copy.__qualname__ = f"_sweep_{visit.__name__}"
    return nonallocating_kernel(copy)


class Sweep:
    """Lays a part out by its rows. `order` has the corpus's number of each of its tokens."""

    def __init__(self, data: CutCorpus, first: int, last: int, width: int) -> None:
        visits, tokens = data.visits(first, last), data.tokens(first, last)
        order = group_by_key(data.position_of[data.corpus.words[tokens]], len(data.words))[1]
        self.order, self.positions = order + tokens.start, visits.positions
        self.given = np.zeros((len(visits.positions), width), np.float32)
        self.visiting = Visiting(
            starts=np.append(0, np.cumsum(visits.amounts)),
            document=data.corpus.document_of_tokens(first, last)[order],
            seen=vector_rows(1, width)[0],
            change=vector_rows(1, width)[0],
            given=self.given.reshape(-1),
        )

    def update(self, visit: Any, state: Block) -> Callable[..., None]:
        kernel, visiting = _sweep_of(visit), self.visiting

        def update(
            first: int, rows: Array, slots: Ints, totals: Array, guard: Guard | None
        ) -> None:
            kernel(state, visiting, first, rows, slots, totals, guard or _NO_GUARD)

        return update
