"""What a worker of each stage holds at its peak: the model's state and the activations.

ZeRO (Rajbhandari et al., 2020) divides the optimizer's state among the replicas at stage 1, the
gradients too at stage 2, and the weights too at stage 3.
"""

from __future__ import annotations

from typing import NamedTuple

from ...program.layers import Blocks
from ...spec.transformer import ITEM_BYTES, TransformerSpec
from .layout import ParallelLayout
from .pipeline import passes_in_flight

_MOMENT_BYTES, _MASTER_BYTES = 8, 4
_BUCKETS_AT_ONCE = 2
"""Under ZeRO, one bucket is in use while the next is gathered or the last is reduced."""
RUNTIME_BYTES = 2e9
"""Assumed: what a GPU needs for its context, NCCL's buffers and the libraries' workspace."""


class StageMemory(NamedTuple):
    """The bytes of one worker."""

    weights: float
    gradients: float
    optimizer: float
    activations: float
    fragmentation: float


def optimizer_bytes(spec: TransformerSpec) -> int:
    """Return Adam's state per parameter: two moments, and in mixed precision a master copy."""
    return _MOMENT_BYTES + _MASTER_BYTES * (spec.precision != "fp32")


def update_bytes(spec: TransformerSpec) -> int:
    """Return the memory traffic per parameter. A gradient is clipped, used and zeroed."""
    return (
        2 * _MOMENT_BYTES + 2 * _MASTER_BYTES + ITEM_BYTES[spec.precision] + 3 * spec.gradient_bytes
    )


def _activation_bytes(layout: ParallelLayout, blocks: Blocks, stage: int) -> float:
    held = set(layout.stage_blocks(stage, blocks))
    passes = passes_in_flight(stage, layout.pipeline, layout.interleave, layout.micro_batches)
    kept = passes * layout.chunk_layers[stage] * blocks.layer.kept_bytes
    if blocks.embedding in held:
        kept += passes / layout.interleave * blocks.embedding.kept_bytes
    if blocks.head in held:  # its backward pass follows at once
        kept += blocks.head.kept_bytes
    return kept + max((block.working_bytes for block in held), default=0.0)


def stage_memory(
    layout: ParallelLayout, blocks: Blocks, spec: TransformerSpec, stage: int
) -> StageMemory:
    """Return the memory of each worker of a stage."""
    sizes = sorted(layout.own_parameters(b, blocks) for b in layout.stage_blocks(stage, blocks))
    parameters, largest = sum(sizes), sum(sizes[-_BUCKETS_AT_ONCE:])
    at_once = max(largest, _BUCKETS_AT_ONCE * layout.bucket_parameters)
    shard, item_bytes = parameters / layout.data, ITEM_BYTES[spec.precision]
    weights, gradients = float(item_bytes * parameters), float(spec.gradient_bytes * parameters)
    if layout.zero >= 2:
        gradients = min(gradients, spec.gradient_bytes * shard + spec.reduce_bytes * at_once)
    if layout.zero >= 3 and layout.data > 1:  # in mixed precision, its shard is the master copy
        weights = min(weights, item_bytes * (at_once + shard * (spec.precision == "fp32")))
    activations = _activation_bytes(layout, blocks, stage)
    optimizer = optimizer_bytes(spec) * parameters / layout.optimizer_sharers
    return StageMemory(weights, gradients, optimizer, activations, spec.fragmentation * activations)
