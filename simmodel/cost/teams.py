"""What one call costs when a team of threads makes it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..program import rows
from ..program.work import FREE_LOCK, HANDED_LOCK, TEAM, Kernel, Work
from ..spec.arrays import Array, Floats
from ..strategies.setting import Setting
from ..strategies.team import ThreadLocks, model_among_threads
from .machine import Machine
from .reference import reference_calibration
from .replay import replay


def update_formula(setting: Setting) -> str:
    """For a closed form's term."""
    return "the time of a worker's threads" if setting.spec.thread_count > 1 else "W c / P"


class TeamCosts:
    def __init__(self, machine: Machine, every_lock: bool) -> None:
        self._machine, self._every_lock = machine, every_lock
        self.locks: dict[int, list[ThreadLocks]] = {}
        """Of one iteration, for each worker that was replayed. One may stand for all."""

    @cached_property
    def _wake_seconds(self) -> float:
        return self._machine.loop.handoff or reference_calibration().loop.handoff

    def work(self, setting: Setting, piece: int, partitions: int) -> Work:
        """In seconds, for each worker and each block of this many partitions."""
        sizes, threads, costs = setting.sizes, setting.spec.thread_count, self._machine.kernels
        demand, rates = sizes.demand[piece], costs.rates(sizes.kernel)

        def blocks(matrix: Array) -> Array:
            return matrix.reshape(len(matrix), -1, partitions)

        def row_seconds(*names: str) -> float:
            return sizes.row_bytes * sum(
                costs.rates(setting.layout.row_kernel(n)).per_unit for n in names
            )

        visits = blocks(demand.thread_rows).sum(axis=2)
        seconds = (
            rates.per_unit * blocks(demand.amount).sum(axis=2) / threads + rates.per_row * visits
        )
        wakings = 1
        match model_among_threads(setting.spec, sizes):
            case "A":
                seconds = self._replayed(setting, piece, partitions)
            case "B":
                seconds = np.maximum(seconds, rates.per_unit * blocks(demand.heaviest).max(axis=2))
                wakings = threads
            case "C":
                copying = row_seconds(rows.GATHER, rows.GATHER, rows.SUBTRACT)
                seconds += visits * (copying + threads * row_seconds(rows.ADD))
            case "D":
                seconds += visits * row_seconds(rows.GATHER, rows.SUBTRACT)
        seconds = seconds * rates.stretch(self._machine.busy.mean()) + wakings * self._wake_seconds
        return Work(TEAM, seconds, np.zeros_like(seconds))

    def _replayed(self, setting: Setting, piece: int, partitions: int) -> Floats:
        sizes, threads = setting.sizes, setting.spec.thread_count
        costs, handed = self._machine.kernels, None
        rates = costs.rates(sizes.kernel)
        if setting.spec.lock.hold == "token":
            free, after_wait = (
                costs.rates(Kernel(name, sizes.kernel.width)) for name in (FREE_LOCK, HANDED_LOCK)
            )
            if sizes.copies_each_hold:
                rates = replace(rates, per_unit=rates.per_unit + rates.per_row, per_row=0.0)
            else:
                rates = free
            handed = 1 + (after_wait.per_unit - free.per_unit) / rates.per_unit
        seconds, amount = [], sizes.demand[piece].amount
        for worker in range(1 if sizes.typical_threads else len(amount)):
            visits = (sizes.thread_visits(worker, piece, thread) for thread in range(threads))
            edges = sizes.edges[::partitions]
            replayed = replay(visits, threads, edges, rates, handed, self._every_lock)
            self.locks.setdefault(worker, []).append(replayed.locks)
            seconds.append(replayed.seconds)
        if sizes.typical_threads and len(amount) > 1:  # one replay, scaled to each worker's work
            amount = amount.reshape(len(amount), -1, partitions).sum(axis=2)
            return np.asarray(seconds[0] * amount / amount.mean(axis=0).clip(min=1e-300))
        return np.array(seconds)
