"""What a process under models A to D puts into a checkpoint, and takes out of one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..program.checkpoints import Keeper
from ..program.operations import Enter, Program
from ..program.tables import GlobalTable
from ..program.workload import OPTIONAL, Revised, Stateful
from ..spec.arrays import Array
from ..spec.errors import RunError
from .totals import Totals


@dataclass(frozen=True)
class Held:
    """All that one process has between two iterations."""

    process: int
    table: GlobalTable | None
    totals: Totals
    shard: Stateful | None
    settle: Callable[[], Program[None]] | None = None
    """Ends once all of this process's changes are in the tables."""
    on_restored: Callable[[], object] | None = None
    revised: Revised | None = None

    def require_saving(self) -> None:
        """A plugin's shard may do without."""
        if self.shard and not (hasattr(self.shard, "save") and hasattr(self.shard, "restore")):
            raise RunError(f"checkpoints need save() and restore() on {type(self.shard).__name__}")

    def _partitions(self) -> dict[str, Array]:
        partitions = self.table.partitions if self.table else {}
        return {f"partition.{number}": rows for number, rows in partitions.items()}

    def _arrays(self, samples: list[Any]) -> Iterator[tuple[str, Array]]:
        yield from self._partitions().items()
        yield "totals", self.totals.values
        if self.revised:
            yield "revision", np.array(self.revised.revision)
        yield from ((f"sample.{number}", sample) for number, sample in enumerate(samples))
        own = self.shard.save() if self.shard else {}
        yield from ((f"shard.{name}", array) for name, array in own.items())

    def keep(self, keeper: Keeper, samples: list[Any]) -> Program[None]:
        yield Enter("checkpoint")
        if self.settle:
            yield from self.settle()
            yield Enter("checkpoint")
        yield from keeper.keep(self._arrays(samples))
        yield Enter("train")

    def restore(self, keeper: Keeper, samples: int) -> Program[list[Any]]:
        """Gives that many samples. Nobody asks a server for a row until all have restored."""
        yield Enter("load")
        with keeper.saved() as part:
            for name, rows in self._partitions().items():
                rows[:] = part.read(name, rows)
            if self.revised and self.table and not part.has("revision"):
                for number, rows in self.table.partitions.items():
                    self.revised.migrate_rows(self.table.layout.edges.item(number), rows)
            self.totals.store(part.read("totals", self.totals.values))
            if self.shard:
                fresh = [
                    (name, like)
                    for name, like in self.shard.save().items()
                    if part.has(f"shard.{name}") or not name.startswith(OPTIONAL)
                ]
                self.shard.restore({name: part.read(f"shard.{name}", like) for name, like in fresh})
            kept = [part.read(f"sample.{number}") for number in range(samples)]
        if self.on_restored:
            self.on_restored()
        yield Enter("train")
        return kept
