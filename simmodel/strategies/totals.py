"""The totals over a model's rows, such as LDA's topic counts, of which each worker has a copy."""

from __future__ import annotations

import numpy as np

from ..program.collectives.algorithms import Buffer
from ..program.operations import Play, Program
from ..spec.arrays import Array
from .setting import Setting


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
