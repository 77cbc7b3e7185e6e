"""Model B: the partitions rotate around a ring, so that one worker holds each at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ...program.expansion import decoding, encoding
from ...program.operations import SCHEDULE_TAG, Payload, Program, Receive, Send, Wait
from ...program.schedule import Schedule
from ...program.tables import GlobalTable
from ...spec.arrays import Array, Floats, Ints
from ..offloading import OPERATIONS_PER_CALL, DeviceScripts, DeviceWorker
from ..setting import OPERATION_EFFORT, Holdings, Setting
from ..table_state import TableState
from ..totals import Totals


class Rotation:
    def __init__(self, setting: Setting) -> None:
        self.setting, self._device = setting, DeviceScripts.of(setting)
        self._schedule = cache(self._rotation)

    def _rotation(self, epoch: int | None) -> Schedule:
        setting = self.setting
        return setting.layout.rotation(setting.work(0, 1), setting.wire.partition_bytes(epoch))

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        self._schedule(setting.wire.epoch(0))
        table, shard, totals = setting.table(worker), setting.shard(worker), Totals(setting)
        device = DeviceWorker(self._device, worker, totals) if self._device else None
        if setting.numerics:
            positions, edges = setting.sizes.visits(worker, 0).positions, setting.layout.edges
            bounds = np.searchsorted(positions, edges)
            slots = np.split(positions - np.repeat(edges[:-1], np.diff(bounds)), bounds[1:-1])

        def rows_of(number: int) -> tuple[Array, Ints]:
            return table.partitions[number], slots[number]

        def visit(number: int) -> None:
            if shard:
                shard.update(0, bounds.item(number), *rows_of(number), totals.values)

        def iteration(number: int) -> Program[None]:
            schedule = self._schedule(setting.wire.epoch(number))
            if device:
                yield from _rotate_on_device(schedule, table, device, rows_of)
            else:
                yield from table.rotate_global(schedule, visit)
            if setting.sizes.totals:
                yield from totals.allreduce()

        resident = device.shard if device and setting.stays_on_device else None

        def to_device() -> None:
            if resident:
                resident.pack(*rows_of(0))
                resident.upload()

        def from_device() -> None:
            if resident:
                resident.download()
                resident.unpack(*rows_of(0))

        to_device()
        data = device.shard if device else shard
        state = TableState(setting, worker, table, totals, data, None, to_device, from_device)
        return state.train(iteration, iterations)

    def memory_bytes(self) -> Floats:
        """Every worker holds the largest partitions in turn, while another one is arriving."""
        largest = self.setting.layout.partition_bytes.max(axis=1)
        arriving = largest.max() if self.setting.workers > 1 else 0
        return np.asarray(self.setting.sizes.data_bytes + largest.sum() + arriving, float)

    def effort(self) -> float:
        workers, partitions = self.setting.workers, len(self.setting.sizes.partition_rows)
        each = OPERATIONS_PER_CALL * OPERATION_EFFORT if self.setting.offloading else 2
        return workers * (each * partitions + 2 * OPERATION_EFFORT)


def _rotate_on_device(
    schedule: Schedule,
    table: GlobalTable,
    device: DeviceWorker,
    rows_of: Callable[[int], tuple[Array, Ints]],
) -> Program[None]:
    """Follow the steps of a rotation with single messages, as a schedule holds no device calls."""
    layout, ring = table.layout, table.layout.ring.tolist()
    place = ring.index(table.worker)
    yield from device.begin(0)
    for step in schedule.steps:
        if hop := step.exchange:
            handles = [(yield Receive(ring[hop.source.at(place)], SCHEDULE_TAG))]
            payload = Payload(hop.size_bytes.at(place))
            if device.shard:
                leaving = hop.sent(place)
                payload = Payload.of(layout.encoding.encode(table.partitions.pop(leaving).ravel()))
            if hop.encoded:
                yield from encoding(hop.encoded.codec, hop.dense_bytes.at(place), payload)
            handles.append((yield Send(ring[hop.to.at(place)], SCHEDULE_TAG, payload)))
            del payload  # only the message keeps the partition in memory
        if step.computation and step.computation.part:
            number = step.computation.part(place)
            yield from device.update(0, number, partial(rows_of, number))
        if hop:
            payload, number = (yield Wait(tuple(handles)))[0].payload, hop.received(place)
            if hop.encoded:
                dense_bytes = hop.dense_bytes.at(hop.source.at(place))
                yield from decoding(hop.encoded.codec, dense_bytes, payload)
            if payload.array is not None:
                rows = layout.encoding.decode(payload.array, layout.partition_rows[number])
                table.partitions[number] = rows.reshape(-1, layout.width)
    yield from device.end(0)
