"""Model B: partitions rotate round a ring, so that each has one holder at a time."""

from __future__ import annotations

from functools import cache
from typing import ClassVar

import numpy as np

from ...program.operations import Program
from ...program.schedule import Schedule
from ...program.workload import Cut
from ...spec.arrays import Array, Floats, Ints
from ...spec.scenario import Strategy
from ..offloading import OPERATIONS_A_CALL, Offload
from ..setting import OPERATION_EFFORT, Holdings, Setting
from ..table_state import TableState
from ..totals import Totals


class Rotation:
    keys: ClassVar[tuple[str, ...]] = ("slices", "encoding")
    has_servers: ClassVar[bool] = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._schedule = cache(self._rotation)

    @staticmethod
    def cut(spec: Strategy, workers: int) -> Cut:
        return Cut(workers, partitions=workers * spec.slices, a_call="partition")

    def _rotation(self, epoch: int | None) -> Schedule:
        setting = self.setting
        return setting.layout.rotation(setting.work(0, 1), setting.wire.partition_bytes(epoch))

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        self._schedule(setting.wire.epoch(0))
        table, shard, totals = setting.table(worker), setting.shard(worker), Totals(setting)
        offload = Offload.of(setting, worker)
        if setting.numerics:
            positions, edges = setting.sizes.visits(worker, 0).positions, setting.layout.edges
            bounds = np.searchsorted(positions, edges)
            slots = np.split(positions - np.repeat(edges[:-1], np.diff(bounds)), bounds[1:-1])

        def rows_of(number: int) -> tuple[Array, Ints]:
            return table.partitions[number], slots[number]

        def visit(number: int) -> None:
            if shard:
                shard.update(0, bounds.item(number), *rows_of(number), totals.values)

        def turn(number: int) -> Program[None]:
            schedule = self._schedule(setting.wire.epoch(number))
            rotating = table.rotate_global(schedule, visit)
            if offload:
                rotating = offload.rotate(rotating, rows_of, totals)
            yield from rotating
            if setting.sizes.totals:
                yield from totals.agree()

        resident = offload.shard if offload and setting.stays_on_device else None

        def to_device() -> None:
            if resident:
                resident.pack(*rows_of(0))
                resident.upload()

        def from_device() -> None:
            if resident:
                resident.download()
                resident.unpack(*rows_of(0))

        to_device()
        data = offload.shard if offload else shard
        state = TableState(setting, worker, table, totals, data, None, to_device, from_device)
        return state.train(turn, iterations)

    def memory_bytes(self) -> Floats:
        """The largest partitions pass through everyone, while another is arriving."""
        largest = self.setting.layout.partition_bytes.max(axis=1)
        arriving = largest.max() if self.setting.workers > 1 else 0
        return np.asarray(self.setting.sizes.data_bytes + largest.sum() + arriving, float)

    def effort(self) -> float:
        workers, partitions = self.setting.workers, len(self.setting.sizes.partition_rows)
        each = OPERATIONS_A_CALL * OPERATION_EFFORT if self.setting.offloading else 2
        return workers * (each * partitions + 2 * OPERATION_EFFORT)
