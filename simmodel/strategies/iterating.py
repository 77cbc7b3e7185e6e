"""The iterations of a training program, with the evaluations and checkpoints between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..program.checkpoints import Keeper
from ..program.operations import Evaluate, Mark, Program
from ..program.workload import Revised
from .keeping import Held
from .setting import Setting


def iterate(
    setting: Setting, held: Held, iterations: int, one: Callable[[int], Program[None]] | None
) -> Program[list[Any]]:
    """Calls `one` with each iteration's number from 0, until the last or until the target.

    Gives the snapshots that were kept as samples. A process with no data of its own has no `one`,
    and still pauses with the others.
    """
    judging, shard, samples = setting.judging, held.shard, []
    keeper = Keeper(setting.checkpoints, held.process) if setting.checkpoints else None
    if not (one or judging or keeper):
        return []
    in_step, sampled = setting.spec.between_processes != "D" or not one, setting.sampled
    start = 0
    if keeper:
        held.require_saving()
        if isinstance(setting.numerics, Revised):
            held = replace(held, revised=setting.numerics)
        if start := keeper.start:
            samples = yield from held.restore(keeper, sum(n <= start for n in sampled if shard))
    for ended in range(start + 1, iterations + 1):
        if one:
            yield from one(ended - 1)
            yield Mark()
        if judging and ended in judging.due(iterations):
            snapshot = shard.snapshot() if shard else None
            if (yield Evaluate(ended, snapshot, judging.judge, in_step)):
                break
        if shard and ended in sampled:
            samples.append(shard.snapshot())
        if keeper and ended == keeper.due and ended < iterations:
            yield from held.keep(keeper, samples)
    return samples
