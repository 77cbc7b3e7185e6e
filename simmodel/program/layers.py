"""A neural network as its strategy sees it: an embedding, equal layers, and a head."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ..spec.collectives import Collective
from ..spec.transformer import Recompute
from .operators import Operators


class Slicing(NamedTuple):
    """The choices that set the sizes of one worker's operators."""

    micro_batch: int
    tensor: int
    sequence_parallel: bool
    recompute: Recompute


@dataclass(frozen=True, eq=False)
class Pass:
    """One micro-batch on its way through a block, forwards or backwards."""

    operators: Operators
    collectives: tuple[Collective, ...]
    """Those among the workers that share the block. Each is on one whole activation."""


@dataclass(frozen=True, eq=False)
class Block:
    """One worker's part of a layer, of the embedding or of the head."""

    name: str
    parameters: int
    forward: Pass
    backward: Pass
    kept_bytes: float
    """What a forward pass keeps for its backward pass."""
    working_bytes: float
    """What a pass needs besides, while it runs."""


@dataclass(frozen=True, eq=False)
class Blocks:
    """A network's blocks under one `Slicing`."""

    embedding: Block
    layer: Block
    head: Block
    activation_bytes: int
    """The size of one micro-batch between two layers, before any slicing."""
    tied_parameters: int
    """Those that the head shares with the embedding. Both blocks count them."""
