"""The training loop: iterate, evaluate, stop at a target, save checkpoints and resume from one.

Every strategy that trains a model runs this loop on each of its processes. The strategy supplies
the iterations and a `WorkerState`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..spec.arrays import Array
from ..spec.checkpoints import Part
from .checkpoints import Checkpointer
from .operations import Enter, Evaluate, Program


class WorkerState(Protocol):
    """Everything that one process holds between two iterations."""

    def snapshot(self) -> Any:
        """Return what an evaluation needs from this process, or None if it needs nothing."""

    def flush(self) -> Program[None]:
        """Bring this process's changes from messages and devices into the arrays that are saved."""

    def arrays(self) -> Iterable[tuple[str, Array]]:
        """Yield the named arrays of this process's checkpoint. Each is written before the next."""

    def restore(self, saved: Part) -> Program[None]:
        """Load the state from a checkpoint, in place of a fresh start."""


@dataclass(frozen=True)
class Evaluation:
    """When and how the model's quality is measured during training."""

    every: int
    judge: Callable[[list[Any]], tuple[Mapping[str, float | None], bool]]
    """Takes all processes' snapshots, and returns the quality and whether to stop."""
    measure: Callable[[int], Program[None]] | None = None
    """Work that the processes do together before their snapshots, timed as the evaluate phase.

    It takes the number of completed iterations. Without it, the last iteration is not evaluated
    here, because the finished model is judged.
    """

    def is_due(self, completed: int, iterations: int) -> bool:
        if completed == iterations:
            return self.measure is not None
        return completed % self.every == 0


def train(
    iterate: Callable[[range], Program[None]],
    iterations: int,
    state: WorkerState | None,
    *,
    load: Program[None] | None = None,
    evaluation: Evaluation | None = None,
    checkpointer: Checkpointer | None = None,
    sampled: Sequence[int] = (),
    in_step: bool = True,
) -> Program[list[Any]]:
    """Train until the last iteration or the target, and return the snapshots kept as samples.

    `iterate` carries out a range of iterations, numbered from 0, and marks the end of each. It gets
    all those up to the next pause at once, so that it can play them as one schedule. A simulation
    without data needs no `state`. `load` prepares a fresh start, in the load phase. A snapshot is
    kept after each number of iterations in `sampled`. A process that is not `in_step` does not wait
    for the others at a simulated evaluation.
    """
    completed, samples = checkpointer.start if checkpointer else 0, []
    if paused := bool(completed or load):
        yield Enter("load")
    if state and checkpointer and completed:
        with checkpointer.saved() as saved:
            yield from state.restore(saved)
            taken = sum(count <= completed for count in sampled)
            samples = [saved.read(f"sample.{number}") for number in range(taken)]
    elif load:
        yield from load
    while completed < iterations:
        if paused:
            yield Enter("train")
        pauses = [iterations, *(count for count in sampled if count > completed)]
        if evaluation:
            pauses.append(completed + evaluation.every - completed % evaluation.every)
        if checkpointer:
            pauses.append(checkpointer.due)
        yield from iterate(range(completed, min(pauses)))
        completed, paused = min(pauses), False
        if evaluation and evaluation.is_due(completed, iterations):
            if evaluation.measure:
                paused = True
                yield Enter("evaluate")
                yield from evaluation.measure(completed)
            if state and (yield Evaluate(completed, state.snapshot(), evaluation.judge, in_step)):
                break
        if state and completed in sampled:
            samples.append(state.snapshot())
        if state and checkpointer and completed == checkpointer.due < iterations:
            paused = True
            yield Enter("checkpoint")
            yield from state.flush()
            yield Enter("checkpoint")  # a server's rows are complete only once all have flushed
            named = ((f"sample.{number}", sample) for number, sample in enumerate(samples))
            yield from checkpointer.save(itertools.chain(state.arrays(), named))
    return samples
