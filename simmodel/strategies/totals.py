"""The model's totals. Each worker changes its own copy, so they are stale between exchanges."""

from __future__ import annotations

import numpy as np

from ..program.collectives.algorithms import Buffer
from ..program.operations import Play, Program
from ..spec.arrays import Array
from .setting import Setting


class Totals:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._real = setting.numerics is not None
        self.values = setting.numerics.initial_totals() if setting.numerics else np.zeros(0, int)
        self._base = self.values.copy()

    def store(self, values: Array) -> None:
        self.values[:] = self._base[:] = values

    def changes(self) -> Array:
        return np.asarray(self.values - self._base)

    def agree(self) -> Program[None]:
        """Add up all workers' changes. No worker ends this before all have begun it."""
        changes = Buffer(self.changes()) if self._real else None
        yield Play(self._setting.totals_allreduce, changes)
        if changes:
            self.store(self._base + changes.array)
