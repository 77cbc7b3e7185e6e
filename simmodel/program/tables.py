"""One worker's view of a shared model: its partitions of the global table, and local copies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..spec.arrays import Array
from .layout import Layout
from .need import Need, Relayed
from .operations import Play, Program
from .rows import add_rows
from .schedule import Schedule
from .work import Kernel


class LocalTable:
    """A worker's copy of the rows that it needs, in order of position."""

    def __init__(self, need: Need, worker: int) -> None:
        self.need, self._worker = need, worker
        bounds = need.bounds(worker)
        self.first = int(bounds[0])
        """How many of the worker's positions lie before this slice."""
        self._bounds = (bounds - self.first).tolist()
        self.slots = np.arange(self._bounds[-1])
        self._rows: Array | None = None
        self._fetched: dict[int, Array] = {}

    @property
    def rows(self) -> Array:
        if self._rows is None:
            layout = self.need.layout
            self._rows = np.empty((len(self.slots), layout.width), layout.dtype)
        return self._rows

    def _rows_of(self, home: int) -> Array:
        return self.rows[self._bounds[home] : self._bounds[home + 1]].reshape(-1)

    @property
    def is_filled(self) -> bool:
        return bool(self._fetched)

    def store(self, part: int | Relayed, array: Array) -> None:
        home = part.home if isinstance(part, Relayed) else part
        array = self.need.layout.encoding.decode(array, self._bounds[home + 1] - self._bounds[home])
        self._rows_of(home)[:] = self._fetched[home] = array

    def relay(self, home: int) -> Array:
        return self.need.layout.encoding.encode(self._fetched[home].copy())

    def changes(self, home: int) -> Array:
        """Since the rows were stored. The copy is freed with its last changes."""
        fetched = self._fetched.pop(home)
        np.subtract(self._rows_of(home), fetched, out=fetched)
        if not self._fetched:
            self._rows = None
        return self.need.layout.encoding_between(self._worker, home).encode(fetched)


@dataclass(frozen=True)
class _Hooks:
    """A cargo made of functions."""

    take: Callable[[Any], Array]
    put: Callable[[Any, Array], None]
    work: Callable[[Any], None] | None = None

    def pack(self, part: Any) -> Array:
        return self.take(part)

    def unpack(self, part: Any, array: Array, kernel: Kernel | None) -> None:
        self.put(part, array)

    def compute(self, part: Any, amount: float) -> None:
        if self.work:
            self.work(part)


class GlobalTable:
    """The partitions that one worker holds now. With no `initial`, only their sizes move."""

    def __init__(
        self, layout: Layout, worker: int, initial: Callable[[int, int], Array] | None
    ) -> None:
        self.layout, self.worker = layout, worker
        self._real = initial is not None
        own = range(worker, len(layout.partition_rows), layout.workers)
        self.partitions: dict[int, Array] = (
            {number: initial(*layout.edges[number : number + 2]) for number in own}
            if initial
            else {}
        )

    def _partition(self, need: Need) -> Array:
        return self.partitions[need.slice * self.layout.workers + self.worker]

    def expect(self, need: Need) -> None:
        """Work out which rows each client needs from here, so that training need not."""
        for client in range(need.clients) if self.partitions else ():
            need.indices(client, self.worker)

    def gather(self, need: Need, client: int) -> Array:
        rows = self._partition(need).take(need.indices(client, self.worker), axis=0)
        return self.layout.encoding_between(client, self.worker).encode(rows.reshape(-1))

    def add(self, need: Need, client: int, changes: Array) -> None:
        indices = need.indices(client, self.worker)
        changes = self.layout.encoding.decode(changes, len(indices))
        add_rows(self._partition(need), indices, changes.reshape(-1, self.layout.width))

    def sync_local_with_global(self, fetch: Schedule, local: LocalTable | None) -> Program[None]:
        """Every worker fetches the rows that it needs."""

        def take(local: LocalTable, part: int | Relayed) -> Array:
            return (
                local.relay(part.home)
                if isinstance(part, Relayed)
                else self.gather(local.need, part)
            )

        yield Play(fetch, _Hooks(partial(take, local), local.store) if local else None)

    def sync_global_with_local(self, push: Schedule, local: LocalTable | None) -> Program[None]:
        """Every worker's changes are added to the global table, in an order fixed beforehand."""
        yield Play(push, _Hooks(local.changes, partial(self.add, local.need)) if local else None)

    def rotate_global(self, rotation: Schedule, visit: Callable[[int], None]) -> Program[None]:
        """`visit` gets the number of each partition that the schedule computes on."""
        layout = self.layout

        def leave(number: int) -> Array:
            return layout.encoding.encode(self.partitions.pop(number).reshape(-1))

        def arrive(number: int, array: Array) -> None:
            rows = layout.encoding.decode(array, layout.partition_rows[number])
            self.partitions[number] = rows.reshape(-1, layout.width)

        yield Play(rotation, _Hooks(leave, arrive, visit) if self._real else None)
