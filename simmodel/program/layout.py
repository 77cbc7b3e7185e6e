"""Where the partitions of a table live, and the schedules that move them. Sizes only."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..spec.arrays import Array, Ints
from .encoding import COUNT, DECODE, ENCODE, Encoding
from .schedule import Computation, Encoded, Exchange, Groups, PerRank, Schedule, Step
from .work import Codec, Kernel, Work


@dataclass(frozen=True, eq=False)
class Layout:
    """Partition `slice × workers + w` is at home on worker w."""

    ring: Ints
    partition_rows: Ints
    width: int
    dtype: np.dtype[Any]
    encoding_name: str = "dense"
    own_servers: bool = False
    """Whether the homes are processes of their own, and not the workers."""

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.encoding_name, self.width)

    def encoding_between(self, client: int, home: int) -> Encoding:
        """Rows that stay within a process are never encoded."""
        stays = client == home and not self.own_servers
        return Encoding("dense", self.width) if stays else self.encoding

    @cached_property
    def codec(self) -> Codec | None:
        if self.encoding_name == "dense":
            return None
        return Codec(*map(self.row_kernel, (ENCODE, DECODE, COUNT)))

    def encoded(self, dense_bytes: PerRank) -> Encoded | None:
        return Encoded(self.codec, dense_bytes) if self.codec else None

    @property
    def workers(self) -> int:
        return len(self.ring)

    @property
    def slices(self) -> int:
        return len(self.partition_rows) // self.workers

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @cached_property
    def edges(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.partition_rows)])

    @cached_property
    def partition_bytes(self) -> Ints:
        """Slices × workers."""
        return (self.partition_rows * self.row_bytes).reshape(self.slices, self.workers)

    def of_slice(self, matrix: Array, number: int) -> Array:
        return matrix[:, number * self.workers : (number + 1) * self.workers]

    def row_kernel(self, name: str) -> Kernel:
        return Kernel(name, self.row_bytes, int(self.partition_bytes.mean()))

    def rotation(self, work: Work, wire_bytes: Ints | None = None) -> Schedule:
        """Every partition visits every worker, and comes home.

        With several slices, one is on its way while the next is computed on.
        """
        groups, ranks = Groups(self.ring[None, :]), np.arange(self.workers)[None, :]
        to, source = PerRank(ranks, 1), PerRank(ranks, -1)
        wire_bytes = self.partition_bytes if wire_bytes is None else wire_bytes
        tables = (
            work.amount,
            work.rows,
            wire_bytes.reshape(1, -1),
            self.partition_bytes.reshape(1, -1),
        )
        amounts, counts, sizes, dense = (
            [self._by_ring_place(self.of_slice(matrix, number)) for number in range(self.slices)]
            for matrix in tables
        )
        computations, exchanges = [], []
        for turn in range(self.workers):
            for number in range(self.slices):
                held, coming = (partial(self._held, number, at) for at in (turn, turn + 1))
                amount, count = PerRank(amounts[number], -turn), PerRank(counts[number], -turn)
                computations.append(Computation(work.kernel, amount, count, part=held))
                size, encoded = (
                    PerRank(sizes[number], -turn),
                    self.encoded(PerRank(dense[number], -turn)),
                )
                exchanges.append(Exchange(to, source, size, held, coming, encoded=encoded))
        if self.workers == 1:
            return Schedule(tuple(Step(groups, None, each) for each in computations))
        if self.slices > 1:
            overlapped = zip([None, *exchanges], [*computations, None], strict=True)
            return Schedule(tuple(Step(groups, *both) for both in overlapped))
        turns = zip(computations, exchanges, strict=True)
        return Schedule(
            tuple(s for each, move in turns for s in (Step(groups, None, each), Step(groups, move)))
        )

    def hop(self, turn: int) -> Schedule:
        """One step of a rotation, with no computation, after this many steps."""
        ranks = np.arange(self.workers)[None, :]
        parts = [partial(self._held, 0, turn + n) for n in (0, 1)]
        size = PerRank(self._by_ring_place(self.partition_bytes), -turn)
        exchange = Exchange(PerRank(ranks, 1), PerRank(ranks, -1), size, parts[0], parts[1])
        return Schedule((Step(Groups(self.ring[None, :]), exchange),))

    def _held(self, number: int, turn: int, place: int) -> int:
        return number * self.workers + int(self.ring[(place - turn) % self.workers])

    def _by_ring_place(self, matrix: Array) -> Array:
        return (matrix if len(matrix) == 1 else matrix[self.ring])[:, self.ring]
