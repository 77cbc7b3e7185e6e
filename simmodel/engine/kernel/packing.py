"""Copies schedules into the kernel's tables, each once."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any

import numpy as np

from ...cost.kernels import KernelCosts
from ...program.collectives.library import fitted_seconds
from ...program.schedule import Groups, PerRank, Schedule, Step
from ...program.work import Kernel
from ...spec.arrays import Array
from .state import NONE, State

_NOBODY = Groups(np.zeros((0, 1), int))


class _Growing:
    """One of the state's tables. Additions reach it at `flush`."""

    def __init__(self, state: State, name: str) -> None:
        self._state, self._name = state, name
        setattr(state, name, [])
        self._dtype = getattr(state, name).dtype
        self._rows: list[Any] = []
        self._stored = self.size = 0

    def add(self, row: tuple[Any, ...]) -> int:
        self._rows.append(row)
        self.size += 1
        return self.size - 1

    def extend(self, values: Array) -> int:
        self._rows.append(values)
        self.size += len(values)
        return self.size - len(values)

    def flush(self) -> None:
        if not self._rows:
            return
        table = getattr(self._state, self._name)
        if self.size > len(table):
            table = np.append(table, np.zeros(max(self.size - len(table), len(table)), self._dtype))
            setattr(self._state, self._name, table)
        added = (
            np.array(self._rows, self._dtype) if self._dtype.names else np.concatenate(self._rows)
        )
        table[self._stored : self.size] = added
        self._rows, self._stored = [], self.size


class Packer:
    def __init__(self, state: State, costs: KernelCosts) -> None:
        self._costs, self._workers = costs, len(state.workers)
        names = ("steps", "per_rank", "numbers", "seats", "rates")
        self._tables = [_Growing(state, name) for name in names]
        self._steps, self._per_rank, self._numbers, self._seats, self._rates = self._tables
        # Keys keep their objects alive, so that an id stays theirs.
        self._schedules: dict[Schedule, tuple[int, int]] = {}
        self._matrices: dict[int, int] = {}
        self._groups: dict[Groups, int] = {}
        self._kernels: dict[Kernel | None, int] = {None: NONE}

    def steps_of(self, schedule: Schedule) -> tuple[int, int]:
        """The range of rows that the schedule has in the table of steps."""
        if schedule not in self._schedules:
            first = self._steps.size
            for step in schedule.steps or [Step(_NOBODY)]:
                self._steps.add(self._step(step))
            for table in self._tables:
                table.flush()
            self._schedules[schedule] = first, self._steps.size
        return self._schedules[schedule]

    def _step(self, step: Step) -> tuple[float, ...]:
        moved, coded, computed, jitter = (NONE,) * 5, (NONE,) * 4, (NONE,) * 3, 0.0
        fitted = fitted_seconds(step.exchange)
        if exchange := step.exchange:
            moved = (
                self._field(exchange.to),
                self._field(exchange.source),
                self._field(exchange.size_bytes),
                self._kernel(None if fitted else exchange.pack),
                self._kernel(None if fitted else exchange.unpack),
            )
        if exchange and (encoded := exchange.encoded):
            coded = (
                self._field(encoded.dense_bytes),
                self._kernel(encoded.codec.encode),
                self._kernel(encoded.codec.decode),
                self._kernel(encoded.codec.count),
            )
        if work := step.computation:
            computed = (self._field(work.amount), self._field(work.rows), self._kernel(work.kernel))
            jitter = work.jitter
        return (self._seating(step.groups), jitter, fitted, *moved, *coded, *computed)

    def _field(self, values: PerRank) -> int:
        matrix = values.matrix
        if id(matrix) not in self._matrices:
            self._matrices[id(matrix)] = self._numbers.extend(matrix.ravel())
        rows, columns = matrix.shape
        stride = columns if rows > 1 else 0
        return self._per_rank.add(
            (self._matrices[id(matrix)], stride, columns, values.shift % columns)
        )

    def _seating(self, groups: Groups) -> int:
        if groups not in self._groups:
            listed = self._seats.extend(groups.members.ravel())
            rank, start = np.full((2, self._workers), NONE)
            rank[groups.members] = np.arange(groups.size)
            start[groups.members] = listed + groups.size * np.arange(len(groups.members))[:, None]
            self._groups[groups] = self._seats.extend(np.concatenate([rank, start]))
        return self._groups[groups]

    def _kernel(self, kernel: Kernel | None) -> int:
        if kernel is not None and kernel not in self._kernels:
            self._kernels[kernel] = self._rates.add(astuple(self._costs.rates(kernel)))
        return self._kernels[kernel]
