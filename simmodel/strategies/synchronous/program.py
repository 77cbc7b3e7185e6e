"""Model C: compute on a copy, then merge everyone's changes, in stages if memory is short."""

from __future__ import annotations

from functools import cache

from ...program.operations import Program
from ...program.schedule import Schedule
from ...spec.arrays import Floats
from ..copies import memory_with_copies, rounds_of
from ..offloading import DeviceScripts
from ..setting import OPERATION_EFFORT, Holdings, Setting
from ..table_state import TableState
from ..totals import Totals


class Synchronous:
    def __init__(self, setting: Setting) -> None:
        self.setting, self._device = setting, DeviceScripts.of(setting)
        self._schedules = cache(self._fetch_and_push)

    def _fetch_and_push(self, round_number: int, epoch: int | None) -> tuple[Schedule, Schedule]:
        need, piece = self.setting.needs[round_number], round_number // self.setting.layout.slices
        fetched, changed = self.setting.wire.need_bytes(need, piece, epoch)
        return need.fetch_of(fetched), need.push_of(changed)

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        table, totals = setting.table(worker), Totals(setting)
        rounds, shard = rounds_of(setting, worker, totals, self._device)
        for need in setting.needs:
            table.expect(need)

        def iteration(number: int) -> Program[None]:
            for index, turn in enumerate(rounds):
                fetch, push = self._schedules(index, setting.wire.epoch(number))
                yield from table.sync_local_with_global(fetch, turn.local)
                yield from turn.compute()
                yield from table.sync_global_with_local(push, turn.local)
                if setting.sizes.totals and turn.need.slice == setting.layout.slices - 1:
                    yield from totals.allreduce()

        return TableState(setting, worker, table, totals, shard).train(iteration, iterations)

    def memory_bytes(self) -> Floats:
        return memory_with_copies(self.setting)

    def effort(self) -> float:
        workers = self.setting.workers
        return 4 * workers * len(self.setting.needs) * (workers + OPERATION_EFFORT)
