"""What every strategy is given, and what it gives.

The predicted sizes of sparse rows, which shrink as training converges.

The totals over a model's rows, such as LDA's topic counts, of which each worker has a copy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from ..program.collectives import Buffer, Call, collective_steps
from ..program.kernels import Work
from ..program.offload import Offloading
from ..program.operations import Play, Program
from ..program.rows import MAX_WIDTH
from ..program.schedule import Groups, Schedule
from ..program.tables import GlobalTable, Layout, Need
from ..program.training import Checkpointing, Evaluation
from ..program.workload import Fill, Numerics, Shard, Sizes, Stateful
from ..spec.arrays import Array, Floats, Ints
from ..spec.seeds import generator
from ..spec.strategy import StrategySpec
from .threads import Team, ThreadLocks

_GROWTH = 1.15


def epoch_of(iteration: int) -> int:
    """Sizes change ever more slowly, so iterations within a few percent share one prediction."""
    return round(_GROWTH ** round(np.log(iteration) / np.log(_GROWTH))) if iteration else 0


@dataclass(frozen=True, eq=False)
class Wire:
    """With real data, or dense rows, the epoch is None, and the layout's own sizes serve."""

    sizes: Sizes
    layout: Layout
    predicts: bool

    @functools.cached_property
    def _fill(self) -> Callable[[int, float], Fill]:
        if self.sizes.fill is None:
            raise TypeError("this workload's rows are never sparse")
        return functools.lru_cache(maxsize=2 * len(self.sizes.demand))(self.sizes.fill)

    def epoch(self, iteration: int) -> int | None:
        return epoch_of(iteration) if self.predicts else None

    def epochs(self, iterations: int) -> int:
        """About how many a run of this length has."""
        return (
            min(iterations, 1 + round(np.log(iterations) / np.log(_GROWTH))) if self.predicts else 1
        )

    def partition_bytes(self, epoch: int | None) -> Ints | None:
        if epoch is None:
            return None
        # A partition is on the move during the iteration, and so half way to the next state.
        entries = self._fill(0, epoch + 0.5).model
        return self.layout.encoding.size_bytes(self.layout.partition_rows, entries)

    def need_bytes(self, need: Need, piece: int, epoch: int | None) -> tuple[Ints, Ints]:
        """Of the rows as fetched, and of their changes."""
        if epoch is None:
            return need.size_bytes, need.size_bytes
        fill, layout = self._fill(piece, epoch), self.layout
        fetched, changed = (
            layout.of_slice(each, need.slice) for each in (fill.fetched, fill.changed)
        )
        size = layout.encoding.size_bytes
        return size(need.row_counts, fetched), size(need.row_counts, changed)


OPERATION_EFFORT = 100
"""What a message or a play costs the simulator in Python, in messages of a schedule."""


@dataclass(frozen=True)
class Setting:
    spec: StrategySpec
    sizes: Sizes
    numerics: Numerics | None
    ring: Ints
    node_of: Ints
    seed: int
    encoding: str = "dense"
    """How rows are to travel, where the workload's can be sparse."""
    team_work: Callable[[Setting, int, int], Work] | None = None
    """What the calls of a team of threads cost. `work` has the arguments."""
    evaluation: Evaluation | None = None
    checkpoints: Checkpointing | None = None
    real_threads: bool = True
    every_lock: bool = True
    """Take no shortcut in simulating locks."""
    offloading: Offloading | None = None
    stays_on_device: bool = False
    """A lone worker's rows need never leave its device."""
    sampled: tuple[int, ...] = ()
    """The iterations after which each worker keeps a snapshot."""

    @property
    def workers(self) -> int:
        return len(self.ring)

    @property
    def servers(self) -> int:
        """The processes that only serve. They follow the workers."""
        return len(self.node_of) - self.workers

    @cached_property
    def layout(self) -> Layout:
        homes = np.arange(self.servers) if self.servers else self.ring
        sizes = self.sizes
        encodes = sizes.fill and sizes.width <= MAX_WIDTH
        encoding = self.encoding if encodes else "dense"
        apart = bool(self.servers)
        return Layout(homes, sizes.partition_rows, sizes.width, sizes.dtype, encoding, apart)

    @cached_property
    def wire(self) -> Wire:
        predicts = self.numerics is None and self.layout.encoding_name != "dense"
        return Wire(self.sizes, self.layout, predicts)

    @cached_property
    def needs(self) -> list[Need]:
        """For each piece of the data, one for each slice of the model."""
        layout = self.layout
        return [
            Need(
                layout,
                n,
                self.workers,
                layout.of_slice(demand.rows, n),
                partial(self._positions, piece),
            )
            for piece, demand in enumerate(self.sizes.demand)
            for n in range(layout.slices)
        ]

    def work(self, piece: int, partitions: int) -> Work:
        """For calls that each cover this many partitions."""
        if (piece, partitions) not in self._works:
            demand = self.sizes.demand[piece]
            sums = (
                m.reshape(len(m), -1, partitions).sum(axis=2) for m in (demand.amount, demand.rows)
            )
            self._works[piece, partitions] = (
                self.team_work(self, piece, partitions)
                if self.team_work
                else Work(self.sizes.kernel, *sums)
            )
        return self._works[piece, partitions]

    @cached_property
    def _works(self) -> dict[tuple[int, int], Work]:
        return {}

    def _positions(self, piece: int, worker: int) -> Ints:
        return self.sizes.visits(worker, piece).positions

    @property
    def totals_call(self) -> Call:
        return Call("allreduce", self.sizes.totals, item_bytes=8)

    @cached_property
    def totals_allreduce(self) -> Schedule:
        return Schedule(
            collective_steps(self.totals_call, Groups(self.ring[None, :]), self.node_of)
        )

    def table(self, worker: int) -> GlobalTable:
        return GlobalTable(
            self.layout, worker, self.numerics.initial_rows if self.numerics else None
        )

    def shard(self, worker: int) -> Shard | None:
        """Unless there is no data, or it is on a device."""
        if self.numerics is None or self.offloading:
            return None
        if self.spec.thread_count == 1:
            return self.numerics.shard(worker)
        turns = None if self.real_threads else generator(self.seed, "interleaving", worker)
        return Team(self.numerics.shard(worker), self.sizes, self.spec, worker, turns)

    @property
    def resident_bytes(self) -> Floats:
        """Each worker's data, and the partitions that are at home on it."""
        at_home = 0 if self.servers else self.layout.partition_bytes.sum(axis=0)
        return np.broadcast_to(self.sizes.data_bytes + at_home, self.workers)


@dataclass(frozen=True)
class Holdings:
    """What a worker's program returns. With no real data it is empty."""

    partitions: dict[int, Array]
    state: Any = None
    thread_locks: ThreadLocks | None = None
    samples: Sequence[Any] = ()

    @classmethod
    def of(
        cls, partitions: dict[int, Array], shard: Stateful | None, samples: Sequence[Any]
    ) -> Holdings:
        if shard is None:
            return cls(partitions)
        locks = None
        if isinstance(shard, Team):
            shard.close()
            locks = shard.locks()
        return cls(partitions, shard.state(), locks, samples)


class Model(Protocol):
    """The programs of one way of sharing the model between processes."""

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        """Loads the worker's data at once, before the program starts."""

    def memory_bytes(self) -> Floats:
        """Each worker's peak."""

    def effort(self) -> float:
        """To simulate one iteration, in messages of a schedule."""


class Totals:
    """One worker's copy. It lacks the changes that others have made since the last exchange."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._real = setting.numerics is not None
        self.values = setting.numerics.initial_totals() if setting.numerics else np.zeros(0, int)
        self._base = self.values.copy()

    def store(self, values: Array) -> None:
        self.values[:] = self._base[:] = values

    def changes(self) -> Array:
        return np.asarray(self.values - self._base)

    def allreduce(self) -> Program[None]:
        """Add up all workers' changes. This also acts as a barrier."""
        changes = Buffer(self.changes()) if self._real else None
        yield Play(self._setting.totals_allreduce, changes)
        if changes:
            self.store(self._base + changes.array)
