"""The public way to write a parallel program: a worker, its collectives and its tables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..data.partition import even_cuts
from ..spec.arrays import Array, Ints
from ..spec.collectives import Collective
from ..spec.errors import RunError
from ..spec.seeds import generator
from .collectives import Buffer, Call, collective_steps
from .kernels import BURN
from .operations import Compute, Mark, Operation, Play, Program
from .schedule import Groups, Schedule
from .tables import GlobalTable, Layout, LocalTable, Need

T = TypeVar("T")


def _once(operation: Operation) -> Program[Any]:
    return (yield operation)


def run_on(worker: Worker, program: Callable[[Worker], Program[T]]) -> Program[T]:
    return worker._run(program(worker))


class Worker:
    """All methods but `global_table` are used with `yield from`, by all workers in one order."""

    def __init__(self, rank: int, size: int, iterations: int, seed: int) -> None:
        self.rank, self.size, self.iterations = rank, size, iterations
        self.random = generator(seed, "program", rank)
        self._schedule = functools.lru_cache(maxsize=64)(self._collective)
        self._unstarted: str | None = None
        self._calling = ""

    def _call(self, name: str, program: Program[T], details: str = "") -> Program[T]:
        """A generator that nobody steps does nothing, so each is expected to start at once."""
        self._require_started()
        self._unstarted = name

        def started() -> Program[T]:
            self._unstarted, self._calling = None, f"{name}({details})"
            return (yield from program)

        return started()

    def _require_started(self) -> None:
        if self._unstarted:
            raise RunError(f"{self._unstarted}(…) needs `yield from` before it")

    def _run(self, program: Program[T]) -> Program[T]:
        """The user's program, with each schedule labelled by the call that it is part of."""
        value = None
        while True:
            try:
                operation = program.send(value)
            except StopIteration as stop:
                self._require_started()
                return cast(T, stop.value)
            self._require_started()
            if not isinstance(operation, Compute | Mark | Play):
                raise RunError(
                    f"a program uses `yield from` on a worker's calls; it yielded {operation!r}"
                )
            value = (
                yield replace(operation, label=self._calling)
                if isinstance(operation, Play)
                else operation
            )

    def compute(self, function: Callable[[], T], seconds: float) -> Program[T]:
        """Gives what the function returns. A simulation charges `seconds` of the reference core."""
        return self._call("compute", _once(Compute(BURN, seconds, run=function)))

    def end_iteration(self) -> Program[None]:
        return self._call("end_iteration", _once(Mark()))

    def _collective(self, call: Call, root: int) -> Schedule:
        if not 0 <= root < self.size:
            raise RunError(f"the root must be from 0 to {self.size - 1}; found {root}")
        everyone = np.arange(self.size)
        return Schedule(collective_steps(call, Groups(np.roll(everyone, -root)[None, :]), everyone))

    def _play(self, name: Collective, own: Array, buffer: Array, root: int, gives: T) -> Program[T]:
        def playing() -> Program[T]:
            yield Play(
                self._schedule(Call(name, own.size, own.itemsize), root), Buffer(buffer.reshape(-1))
            )
            return gives

        return self._call(name, playing(), f"{own.dtype} of shape {own.shape}, root {root}")

    def broadcast(self, array: ArrayLike, root: int = 0) -> Program[Array]:
        """Gives the root's array. The others pass one of the same shape and type."""
        own = np.array(array, order="C")
        return self._play("broadcast", own, own, root, own)

    def reduce(self, array: ArrayLike, root: int = 0) -> Program[Array | None]:
        """Gives the root the sum of all workers' arrays, and the others None."""
        own = np.array(array, order="C")
        return self._play("reduce", own, own, root, own if self.rank == root else None)

    def allreduce(self, array: ArrayLike) -> Program[Array]:
        own = np.array(array, order="C")
        return self._play("allreduce", own, own, 0, own)

    def allgather(self, array: ArrayLike) -> Program[Array]:
        """Gives all workers' arrays, stacked in order of rank."""
        own = np.asarray(array)
        stacked = np.zeros((self.size, *own.shape), own.dtype)
        stacked[self.rank] = own
        return self._play("allgather", own, stacked, 0, stacked)

    def global_table(self, rows: int, width: int, dtype: DTypeLike = float) -> Table:
        """Of zeros. Each worker starts with one partition, a range of the rows."""
        counts = np.diff(even_cuts(rows, self.size))
        return Table(self, Layout(np.arange(self.size), counts, width, np.dtype(dtype)))


class Local:
    """A local table: one worker's copy of some rows."""

    def __init__(self, table: LocalTable, rows: Ints) -> None:
        self._table, self.rows = table, rows

    @property
    def values(self) -> Array:
        """One for each of `rows`, from a fetch until the merge that follows it."""
        if not self._table.is_filled:
            raise RunError("a local table has values only after `yield from` its fetch")
        return self._table.rows

    @values.setter
    def values(self, values: ArrayLike) -> None:
        self.values[...] = values


class Table:
    """One worker's view of a global table."""

    def __init__(self, worker: Worker, layout: Layout) -> None:
        self._worker, self._layout = worker, layout
        self._table = GlobalTable(
            layout,
            worker.rank,
            lambda first, last: np.zeros((last - first, layout.width), layout.dtype),
        )

    @property
    def _held(self) -> int:
        return next(iter(self._table.partitions))

    @property
    def rows(self) -> range:
        """Those of the partition that is here now."""
        return range(*self._layout.edges[self._held : self._held + 2])

    @property
    def values(self) -> Array:
        return self._table.partitions[self._held]

    @values.setter
    def values(self, values: ArrayLike) -> None:
        self.values[...] = values

    def _call(self, name: str, program: Program[T]) -> Program[T]:
        layout = self._layout
        return self._worker._call(
            name, program, f"{layout.dtype}, {layout.edges[-1]} × {layout.width}"
        )

    def rotate_global(self) -> Program[None]:
        """Pass the partition to the next worker, and take the previous one's."""
        turn = (self._worker.rank - self._held) % self._worker.size
        return self._call(
            "rotate_global", self._table.rotate_global(self._layout.hop(turn), lambda _: None)
        )

    def local_table(self, rows: ArrayLike) -> Program[Local]:
        """For these rows, sorted and each once. Workers tell each other which they need."""
        own, last = np.unique(np.asarray(rows)), self._layout.edges[-1] - 1
        if len(wrong := own[(own < 0) | (own > last) | (own % 1 != 0)]):
            raise RunError(f"the table has rows 0 to {last}; found {wrong[0]}")
        return self._call("local_table", self._local_table(own.astype(np.int64)))

    def _local_table(self, own: Ints) -> Program[Local]:
        layout = self._layout
        marks = np.zeros(layout.edges[-1], bool)
        marks[own] = True
        everyones = yield from self._worker.allgather(np.packbits(marks))
        needed = [np.flatnonzero(np.unpackbits(bits)) for bits in everyones]
        counts = np.array([np.diff(np.searchsorted(each, layout.edges)) for each in needed])
        need = Need(layout, 0, layout.workers, counts, needed.__getitem__)
        return Local(LocalTable(need, self._worker.rank), own)

    def _at_home(self, local: Local) -> LocalTable:
        if local._table.need.layout is not self._layout:
            raise RunError("this local table belongs to another global table")
        if self._held != self._worker.rank:
            raise RunError("a sync needs the partitions at home: rotate a whole turn first")
        return local._table

    def sync_local_with_global(self, local: Local) -> Program[None]:
        """Fetch the local table's rows."""
        fetching = self._table.sync_local_with_global(local._table.need.fetch, self._at_home(local))
        return self._call("sync_local_with_global", fetching)

    def sync_global_with_local(self, local: Local) -> Program[None]:
        """Add what every worker has changed since its fetch to the global table."""
        self._worker._require_started()
        if not local._table.is_filled:
            raise RunError("sync_global_with_local must follow sync_local_with_global")
        merging = self._table.sync_global_with_local(local._table.need.push, self._at_home(local))
        return self._call("sync_global_with_local", merging)
