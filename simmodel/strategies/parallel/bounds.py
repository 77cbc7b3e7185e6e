"""What a plan knows of a layout before it simulates it: lower bounds, and the effort."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...cost.machine import Machine
from ...cost.script_bound import min_script_seconds
from ...program.operations import OPERATION_EFFORT
from ...program.requests import REQUEST_EFFORT
from ...program.script import Collective, Request, Step
from ...protocols import LayeredWorkload
from ...spec.arrays import Ints
from .phases import TENSOR
from .script import ScriptBuilder, Training

_OPERATIONS_PER_OVERLAP = 3


def _followed(machine: Machine, training: Training) -> Ints:
    """Return stages × pipelines of workers: the first pipeline, and that of the slowest worker."""
    slowdown = machine.device_slowdown if training.by_nccl else machine.slowdown
    pipelines = training.grid.reshape(training.layout.pipeline, -1)
    slowest = int(slowdown[pipelines].max(axis=0).argmax())
    return pipelines[:, sorted({0, slowest})]


def min_seconds(
    machine: Machine, training: Training, steps: Sequence[Step], iterations: int
) -> float:
    """An iteration begins at the first stage, where the earliest worker's time repeats."""
    followed = _followed(machine, training)
    ends = min_script_seconds(machine, steps, followed.ravel()).reshape(followed.shape)
    return float((iterations - 1) * ends[0].min() + ends.max())


def min_variant_seconds(machine: Machine, training: Training, model: LayeredWorkload) -> float:
    """Bound one iteration for any micro-batch, interleaving and ZeRO stage, and more recomputing.

    No micro-batch is more efficient than the whole of a replica's share. That also holds for NCCL
    within a node, but need not for any other collective.
    """
    layout = training.layout
    whole = layout.slicing._replace(micro_batch=training.spec.batch // layout.data)
    at_once = replace(training, layout=replace(layout, slicing=whole), blocks=model.blocks(whole))
    steps = ScriptBuilder(at_once, folded=True).one_micro_batch()
    if training.library != "nccl" or np.ptp(machine.node_of[training.grid], axis=2).any():
        steps = [step for step in steps if step.phase != TENSOR]
    return float(min_script_seconds(machine, steps, _followed(machine, training).ravel()).max())


def rough_effort(steps: Sequence[Step], workers: int, servers: int) -> float:
    """Count a script's rounds, without compiling it."""

    def each_worker(step: Step) -> float:
        rounds = 2
        if isinstance(step, Collective) and step.groups:
            ranks = step.groups.size
            rounds = 2 * (ranks.bit_length() + 1 if step.by_nccl else step.times * ranks)
        elif isinstance(step, Request):
            rounds = REQUEST_EFFORT * servers
        return rounds + _OPERATIONS_PER_OVERLAP * OPERATION_EFFORT * step.overlap

    return OPERATION_EFFORT * workers + sum(
        count * len(step.workers_among(workers)) * each_worker(step)
        for step, count in Counter(steps).items()
    )
