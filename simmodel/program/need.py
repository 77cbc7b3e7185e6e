"""Which rows of a table each worker needs, and the schedules that fetch and return them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..spec.arrays import Array, Ints
from . import rows
from .collectives.moves import Moves
from .collectives.trees import binomial_broadcast
from .layout import Layout
from .schedule import NOBODY, Exchange, Groups, PerRank, Schedule, Step

_MOST_BROADCASTING_WORKERS = 1024


@dataclass(frozen=True)
class Relayed:
    """The part of a fetch that is a whole partition, on its way down a tree."""

    home: int

    def for_rank(self, rank: int) -> Relayed:
        return self


@dataclass(frozen=True, eq=False)
class Need:
    """The rows of one slice of a table that each worker needs."""

    layout: Layout
    slice: int
    clients: int
    row_counts: Array
    """Workers × home workers, or one row where all workers are alike."""
    positions: Callable[[int], Ints]
    """All that a worker needs, in any slice. Only real data asks for it."""
    _indices: dict[tuple[int, int], Ints] = field(default_factory=dict)

    @cached_property
    def size_bytes(self) -> Ints:
        return np.rint(self.row_counts).astype(np.int64) * self.layout.row_bytes

    def bounds(self, client: int) -> Ints:
        """Where each home worker's rows start among the client's positions."""
        first = self.slice * self.layout.workers
        edges = self.layout.edges[first : first + self.layout.workers + 1]
        return np.searchsorted(self.positions(client), edges)

    def indices(self, client: int, home: int) -> Ints:
        """The rows that a client needs, counted from the start of the partition."""
        if (client, home) not in self._indices:
            first, last = self.bounds(client)[home : home + 2]
            start = self.layout.edges[self.slice * self.layout.workers + home]
            self._indices[client, home] = self.positions(client)[first:last] - start
        return self._indices[client, home]

    @cached_property
    def broadcast_homes(self) -> Ints:
        """Partitions that all need whole go down a tree, in log P rounds and not P − 1.

        With many such, every link is as busy either way, and pairwise exchange has fewer rounds.
        """
        layout = self.layout
        whole = layout.partition_bytes[self.slice]
        homes = np.flatnonzero((self.size_bytes == whole).all(axis=0) & (whole > 0))
        quicker = len(homes) * (layout.workers - 1).bit_length() < layout.workers - 1
        return homes if quicker and layout.workers <= _MOST_BROADCASTING_WORKERS else homes[:0]

    @cached_property
    def fetch(self) -> Schedule:
        return self.fetch_of(self.size_bytes)

    @cached_property
    def push(self) -> Schedule:
        return self.push_of(self.size_bytes)

    def fetch_of(self, size_bytes: Ints) -> Schedule:
        """Clients × homes, as the rows are on the wire."""
        workers = self.layout.workers
        sizes = size_bytes.T, self.size_bytes.T
        steps = self._pairwise(*sizes, rows.GATHER, rows.STORE, self.broadcast_homes)
        for home in self.broadcast_homes.tolist():
            groups = Groups(np.roll(np.arange(workers), -home)[None, :])

            part = Relayed(home).for_rank
            kernel = self.layout.row_kernel(rows.STORE)
            encoded = self.layout.encoded(PerRank.each(self.size_bytes[0, home]))
            for exchange in binomial_broadcast(Moves(workers, int(size_bytes[0, home]))):
                relayed = replace(
                    exchange, sent=part, received=part, pack=kernel, unpack=kernel, encoded=encoded
                )
                steps.append(Step(groups, relayed))
        return Schedule(tuple(steps))

    def push_of(self, size_bytes: Ints) -> Schedule:
        sizes = size_bytes, self.size_bytes
        return Schedule(tuple(self._pairwise(*sizes, rows.SUBTRACT, rows.ADD, np.zeros(0, int))))

    def _pairwise(
        self, wire_bytes: Array, dense_bytes: Array, pack: str, unpack: str, silent: Ints
    ) -> list[Step]:
        """Each worker serves itself, then the worker one ahead, then two ahead, and so on."""
        ranks = receivers = senders = np.arange(self.layout.workers)[None, :]
        if len(silent):
            senders = np.where(np.isin(ranks, silent), NOBODY, ranks)
            receivers = np.where(senders.T == NOBODY, NOBODY, ranks)
        groups = Groups(ranks)
        kernels = (self.layout.row_kernel(pack), self.layout.row_kernel(unpack))
        steps = []
        for distance in range(self.layout.workers):
            to = PerRank(receivers if distance else ranks, distance)
            source = PerRank(senders if distance else ranks, -distance)
            size = PerRank(wire_bytes if distance else dense_bytes, distance)
            encoded = self.layout.encoded(PerRank(dense_bytes, distance)) if distance else None
            exchange = Exchange(to, source, size, to.at, source.at, *kernels, encoded)
            steps.append(Step(groups, exchange))
        return steps
