"""A worker's whole program: loading, iterations, evaluations, checkpoints and collecting."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ...program.checkpoints import Keeper
from ...program.compiler import CompiledScript
from ...program.operations import Enter, Evaluate, Program
from ...spec.arrays import Ints
from .collecting import collect
from .engine import Engine
from .keeping import factors_of, restore_factors
from .loading import loading
from .metrics import metric
from .plan import Blocking
from .rank_split import RankSplit
from .row_split import RowSplit
from .worker import Worker


@dataclass(frozen=True)
class Stopping:
    every: int | None
    """Iterations between evaluations. There is always one at the end."""
    tolerance: float | None
    target: float | None

    def evaluations(self, iterations: int) -> int:
        return -(-iterations // (self.every or iterations))

    def next_after(self, done: int, iterations: int) -> int:
        every = self.every or iterations
        return min(iterations, done + every - done % every)

    def stops(self, before: float | None, error: float, iterations: int) -> bool:
        if self.target is not None and error <= self.target:
            return True
        if self.tolerance is None or before is None:
            return False
        return abs(before - error) <= self.tolerance * iterations * before


def _verdict(error: float, stop: bool, snapshots: object) -> tuple[dict[str, float], bool]:
    return {"relative_error": error}, stop


class Programs:
    def __init__(self, engine: Engine, stopping: Stopping, node_of: Ints, real: bool) -> None:
        self.split = (RankSplit if engine.plan.splits_rank else RowSplit)(engine)
        self._stopping = stopping
        in_blocks = engine.plan.blocking != Blocking()
        self._playable = partial(
            CompiledScript, node_of=node_of, real=real, kept=not (real and in_blocks)
        )

    @cached_property
    def iteration(self) -> CompiledScript:
        return self._playable(self.split.iteration)

    @cached_property
    def metric(self) -> CompiledScript:
        return self._playable(partial(metric, self.split))

    @cached_property
    def _loading(self) -> CompiledScript:
        return self._playable(partial(loading, self.split))

    @cached_property
    def _publishing(self) -> CompiledScript:
        return self._playable(self.split.engine.published)

    def program(
        self,
        number: int,
        iterations: int,
        worker: Worker | None,
        folder: Path | None,
        keeper: Keeper | None = None,
    ) -> Program[float | None]:
        """Gives the last relative error, if there is data. The factors go into `folder`."""
        yield Enter("load")
        load, iteration, evaluate = self._loading, self.iteration, self.metric
        done, evaluated, error = 0, 0, None
        if worker and keeper and keeper.start:
            with keeper.saved() as part:
                worker.on_drawn = partial(restore_factors, worker, part)
                yield from load.once(number, worker)
                done, evaluated = keeper.start, int(part.read("evaluated"))
                error = float(part.read("error")) if evaluated else None
        else:
            yield from load.once(number, worker)
        while done < iterations:
            due = self._stopping.next_after(done, iterations)
            until = min(due, keeper.due) if keeper else due
            yield Enter("train")
            yield from iteration.iterations(number, worker, until - done)
            if (done := until) == due:
                yield Enter("evaluate")
                yield from evaluate.once(number, worker)
            if worker and done == due:
                stop = self._stopping.stops(error, worker.relative_error, done - evaluated)
                evaluated, error = done, worker.relative_error
                if (yield Evaluate(done, None, partial(_verdict, error, stop), in_step=True)):
                    break
            if worker and keeper and done == keeper.due < iterations:
                yield Enter("checkpoint")
                yield from self._publishing.once(number, worker)
                judged = ("evaluated", np.array(evaluated)), ("error", np.array(error or 0.0))
                yield from keeper.keep(itertools.chain(judged, factors_of(worker)))
        if worker and folder:
            yield Enter("collect")
            worker.end_training()
            yield from collect(worker, folder)
        return error
