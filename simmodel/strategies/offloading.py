"""Update a shared table's rows on a device, under models B to D.

The copies and launches are scripts, which the workers run and `offload_costs.py` prices.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..program import operations as op
from ..program.compiler import CompiledScript, Interpreter
from ..program.offload import DeviceShard, Offloading, download, upload
from ..program.rows import STORE
from ..program.script import Compute, Label, Script
from ..spec.arrays import Array, Floats, Ints
from .setting import Setting
from .totals import Totals

OPERATIONS_PER_CALL = 5
UPDATE = Label("update", "W c / P, on the device")
RECOUNT = Label("recount", "a launch, and the worker's own counts")


@dataclass(eq=False)
class DeviceScripts:
    """What the devices of the first `workers` workers do for each piece of their data."""

    setting: Setting
    offloading: Offloading
    workers: int

    @classmethod
    def of(cls, setting: Setting) -> DeviceScripts | None:
        return cls(setting, setting.offloading, setting.workers) if setting.offloading else None

    def begin(self) -> Script:
        size = np.array([self.offloading.sizes.frozen_bytes])
        yield upload(size, lambda own: own.shard.freeze(own.totals))

    def update(self, piece: int, call: int | slice) -> Script:
        """Yield the steps of a call. For a slice of the calls, sizes have a column for each."""
        sizes = self.offloading.sizes
        amount, sets = self.setting.work(piece, sizes.span).amount, sizes.sets[piece]
        size = self.copied_rows[piece][:, call].astype(np.int64) * sizes.row_bytes
        yield upload(size, lambda own: own.shard.upload())
        for workers in self._by_kernel:
            yield Compute(
                UPDATE,
                self.offloading.kernel(workers.item(0)),
                _rows_of(amount[:, call], workers),
                lambda own: own.shard.update(piece, call),
                _rows_of(sets[:, call], workers),
                workers=workers,
            )
        yield download(size, lambda own: own.shard.download())

    def end(self, piece: int) -> Script:
        sizes, workers = self.offloading.sizes, np.arange(self.workers)
        amount, size = sizes.recount_amount[:, piece], np.array([sizes.recounted_bytes])
        yield Compute(
            RECOUNT, sizes.recount, amount, lambda own: own.shard.recount(piece), workers=workers
        )
        yield download(size, lambda own: own.shard.thaw(piece, own.totals))

    @cached_property
    def copied_rows(self) -> list[Floats]:
        """For each piece, the rows that go to the device and back, as workers × calls."""
        setting, sizes = self.setting, self.offloading.sizes
        needed = (setting.work(piece, sizes.span).rows for piece in range(len(sizes.sets)))
        return [np.rint(rows) * (not setting.stays_on_device) for rows in needed]

    @cached_property
    def _by_kernel(self) -> list[Ints]:
        """The groups of workers whose devices run the same kernel."""
        kernel, parallel = self.offloading.kernel, self.offloading.sizes.parallel
        uses = np.array([kernel(worker) is parallel for worker in range(self.workers)])
        return [np.flatnonzero(uses == each) for each in np.unique(uses)]

    @cached_property
    def compiled(self) -> list[list[CompiledScript]]:
        """For each piece, the scripts of its beginning, of each of its calls, and of its end."""
        setting, pieces = self.setting, []
        for piece, sets in enumerate(self.offloading.sizes.sets):
            calls = [partial(self.update, piece, call) for call in range(sets.shape[1])]
            scripts = [partial(self.begin), *calls, partial(self.end, piece)]
            node_of, real = setting.node_of[: self.workers], setting.numerics is not None
            pieces.append([CompiledScript(script, node_of, real) for script in scripts])
        return pieces


def _rows_of(table: Array, workers: Ints) -> Array:
    return table if len(table) == 1 else table[workers]


class _State(NamedTuple):
    """What the actions of `DeviceScripts` work on, where there is real data."""

    shard: DeviceShard
    totals: Array


class DeviceWorker:
    """Runs one worker's part of the scripts, and stages the rows of each call on the host."""

    def __init__(self, scripts: DeviceScripts, worker: int, totals: Totals) -> None:
        load, layout = scripts.offloading.shard, scripts.setting.layout
        self.shard: DeviceShard | None = load(worker) if load else None
        self._worker, self._scripts = worker, scripts
        self._compiled, self._staging = scripts.compiled, layout.row_kernel(STORE)
        self._run = Interpreter(
            worker, _State(self.shard, totals.values) if self.shard else None
        ).once

    def begin(self, piece: int) -> op.Program[None]:
        return self._run(self._compiled[piece][0])

    def update(
        self, piece: int, call: int, rows: Callable[[], tuple[Array, Ints]]
    ) -> op.Program[None]:
        """Make a call. `rows` returns the array that holds its rows, and their indices in it."""
        setting, shard, script = self._scripts.setting, self.shard, self._compiled[piece][1 + call]
        if setting.stays_on_device:
            yield from self._run(script)
            return
        copied = self._scripts.copied_rows[piece]
        size = copied.item(self._worker % len(copied), call) * setting.layout.row_bytes
        pack = (lambda: shard.pack(*rows())) if shard else None
        unpack = (lambda: shard.unpack(*rows())) if shard else None
        yield op.Compute(self._staging, size, run=pack, brief=True)
        yield from self._run(script)
        yield op.Compute(self._staging, size, run=unpack, brief=True)

    def end(self, piece: int) -> op.Program[None]:
        return self._run(self._compiled[piece][-1])
