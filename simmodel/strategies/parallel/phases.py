"""The phases into which an iteration's time is split.

A real run times each step. That would keep a prediction's passes from compiling into one schedule,
so it times them together, and splits their time by the closed form of each stage's own work.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ...program.script import Step
from ...spec.arrays import Floats
from .layout import ParallelLayout

FORWARD, BACKWARD, TENSOR = "forward", "backward", "tensor parallel"
BUBBLE, DATA, OPTIMIZER = "pipeline bubble", "data parallel", "optimizer"
PASSES = "passes"


def phases_of(layout: ParallelLayout) -> list[str]:
    """Return the phases that a layout has, in the order of results."""
    has = {FORWARD: True, BACKWARD: True, TENSOR: layout.tensor > 1, BUBBLE: layout.pipeline > 1}
    has |= {DATA: layout.synchronizes, OPTIMIZER: not layout.servers}
    return [name for name in has if has[name]]


def with_passes_together(steps: Iterable[Step]) -> list[Step]:
    """Return the steps, with all but the optimizer and the waits for replicas in `PASSES`."""

    @cache
    def timed(step: Step) -> Step:
        is_own = step.phase == OPTIMIZER or (step.phase == DATA and not step.overlap)
        return step if is_own else replace(step, phase=PASSES)

    return list(map(timed, steps))


def in_order(names: Sequence[str], seconds: Mapping[str, Floats]) -> Floats:
    """Return names × workers, with zeros for the phases that took no time."""
    zeros = np.zeros_like(next(iter(seconds.values())))
    return np.array([seconds.get(name, zeros) for name in names])


def split_passes(names: Sequence[str], timed: Mapping[str, Floats], own: Floats) -> Floats:
    """Return names × workers, given each worker's `own` work in the passes in the same form.

    What remains of the passes is waiting: in the pipeline, or else for the other slices.
    """
    passes = timed[PASSES]
    own = own * (passes / np.maximum(own.sum(axis=0), passes).clip(min=np.finfo(float).tiny))
    waiting = next(name for name in (BUBBLE, TENSOR, BACKWARD) if name in names)
    own[names.index(waiting)] += np.maximum(0, passes - own.sum(axis=0))
    return np.asarray(in_order(names, timed) + own)
