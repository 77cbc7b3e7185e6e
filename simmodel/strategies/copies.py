"""What models C and D share: computing on a local copy of the rows that a piece needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..program.operations import Compute, Program
from ..program.tables import LocalTable, Need
from ..program.workload import Stateful
from ..spec.arrays import Array, Floats, Ints
from .offloading import Offload
from .setting import Setting
from .totals import Totals


@dataclass(frozen=True)
class Round:
    """One fetch, computation and push."""

    need: Need
    local: LocalTable | None
    compute: Callable[[], Program[None]]


def rounds_of(setting: Setting, worker: int, totals: Totals) -> tuple[list[Round], Stateful | None]:
    """Loads the worker's data, which it gives too."""
    shard, offload = setting.shard(worker), Offload.of(setting, worker)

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
            if offload is None:
                yield Compute(work.kernel, work.amount.item(at), work.rows.item(at), update)
                return
            if need.slice == 0:
                yield from offload.freeze(totals)
            yield from offload.update(piece, need.slice, rows)
            if need.slice == need.layout.slices - 1:
                yield from offload.thaw(piece, totals)

        return Round(need, local, compute)

    rounds = [round_of(number, need) for number, need in enumerate(setting.needs)]
    return rounds, offload.shard if offload else shard


def memory_with_copies(setting: Setting) -> Floats:
    """The rows as fetched and as changed, and one message on its way."""
    copies = np.max([need.size_bytes.sum(axis=1) for need in setting.needs], axis=0)
    message = max(need.size_bytes.max() for need in setting.needs) * (setting.workers > 1)
    workers = setting.resident_bytes + 2 * copies + message
    if not setting.spec.own_servers:
        return np.asarray(workers)
    return np.append(workers, setting.layout.partition_bytes[0] + setting.workers * message)
