"""Compute on a local copy of the rows that a piece of the data needs, as models C and D do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..program.operations import Compute, Program
from ..program.tables import LocalTable, Need
from ..program.workload import Stateful
from ..spec.arrays import Array, Floats, Ints
from .offloading import DeviceScripts, DeviceWorker
from .setting import Setting, Totals


@dataclass(frozen=True)
class Round:
    """The rows that a worker fetches at one time, its copy of them, and its work on that copy."""

    need: Need
    local: LocalTable | None
    compute: Callable[[], Program[None]]


def rounds_of(
    setting: Setting, worker: int, totals: Totals, scripts: DeviceScripts | None
) -> tuple[list[Round], Stateful | None]:
    """Load a worker's data, and return the rounds of its iterations together with its shard."""
    shard = setting.shard(worker)
    device = DeviceWorker(scripts, worker, totals) if scripts else None

    def round_of(number: int, need: Need) -> Round:
        local = LocalTable(need, worker) if setting.numerics else None
        piece = number // need.layout.slices
        work = setting.work(piece, need.layout.workers)
        at = worker % len(work.amount), need.slice

        def update() -> None:
            if shard and local:
                shard.update(piece, local.first, local.rows, local.slots, totals.values)

        def rows() -> tuple[Array, Ints]:
            assert local
            return local.rows, local.slots

        def compute() -> Program[None]:
            if device is None:
                yield Compute(work.kernel, work.amount.item(at), work.rows.item(at), update)
                return
            if need.slice == 0:
                yield from device.begin(piece)
            yield from device.update(piece, need.slice, rows)
            if need.slice == need.layout.slices - 1:
                yield from device.end(piece)

        return Round(need, local, compute)

    rounds = [round_of(number, need) for number, need in enumerate(setting.needs)]
    return rounds, device.shard if device else shard


def memory_with_copies(setting: Setting) -> Floats:
    """Return each process's peak bytes, with rows as fetched and as changed, and one message."""
    copies = np.max([need.size_bytes.sum(axis=1) for need in setting.needs], axis=0)
    message = max(need.size_bytes.max() for need in setting.needs) * (setting.workers > 1)
    workers = setting.resident_bytes + 2 * copies + message
    if not setting.servers:
        return np.asarray(workers)
    return np.append(workers, setting.layout.partition_bytes[0] + setting.workers * message)
