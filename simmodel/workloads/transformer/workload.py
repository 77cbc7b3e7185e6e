"""A transformer as a network of layers, which a parallel layout can share out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...program.layers import Blocks, Slicing
from ...protocols import Kind
from ...spec.errors import InputError
from ...spec.transformer import TransformerShape, TransformerSpec
from .blocks import Architecture, build_blocks
from .config import read_config

_MAX_PARAMETERS, _MAX_ACTIVATIONS = 1e13, 1e17
"""Within these, a worker's bytes in one iteration fit the simulator's 64-bit counters."""


def _architecture(shape: TransformerShape, sequence: int) -> Architecture:
    defaults: dict[str, Any] = {
        "kv_heads": shape.heads,
        "head_size": shape.hidden // shape.heads,
        "feed_forward": 4 * shape.hidden,
        "tied": not shape.gated,
        "biases": not shape.gated,
        "positions": 0 if shape.gated else sequence,
    }
    return Architecture(**defaults | shape.model_dump(exclude_none=True))


class Transformer:
    """The `LayeredWorkload` of `kind: transformer`."""

    def __init__(self, spec: TransformerSpec) -> None:
        self._spec, shape = spec, spec.shape
        if shape is None:
            try:
                shape = read_config(Path(str(spec.config)), spec.sequence)
            except InputError as error:
                if error.where:
                    raise
                raise InputError(error.problem, key=("workload", "config")) from None
        self._model = model = _architecture(shape, spec.sequence)
        self.layers, self.heads, self.kv_heads = model.layers, model.heads, model.kv_heads
        self._blocks: dict[Slicing, Blocks] = {}
        if self.parameters > _MAX_PARAMETERS:
            problem = f"the model has {self.parameters:.2g} parameters"
            key = "workload", "shape" if spec.shape else "config"
            raise InputError(f"{problem}, and the limit is {_MAX_PARAMETERS:g}", key=key)
        if (count := spec.tokens_per_iteration * model.layers * model.hidden) > _MAX_ACTIVATIONS:
            problem = f"batch × sequence × layers × hidden is {count:.2g}"
            key = "workload", "batch"
            raise InputError(f"{problem}, and the limit is {_MAX_ACTIVATIONS:g}", key=key)

    def blocks(self, slicing: Slicing) -> Blocks:
        if slicing not in self._blocks:
            self._blocks[slicing] = build_blocks(self._model, self._spec, slicing)
        return self._blocks[slicing]

    @cached_property
    def parameters(self) -> int:
        whole = self.blocks(Slicing(1, 1, False, "none"))
        ends = whole.embedding.parameters + whole.head.parameters - whole.tied_parameters
        return self.layers * whole.layer.parameters + ends

    @property
    def flops_per_token(self) -> int:
        """Six per weight of a product, and attention without its mask (Chowdhery et al., 2022)."""
        model = self._model
        attention = 2 * (model.heads + model.kv_heads) * model.head_size
        weights = model.hidden * (attention + (2 + model.gated) * model.feed_forward)
        scores = 2 * self._spec.sequence * model.heads * model.head_size
        return 6 * (model.layers * (weights + scores) + model.hidden * model.vocabulary)

    def resolved_keys(self) -> dict[str, Any]:
        return {"config": None, "shape": asdict(self._model)}

    def notes(self) -> Iterator[str]:
        spec, positions = self._spec, self._model.positions
        if spec.recompute == "selective" and spec.attention == "flash":
            yield "recompute: selective has no effect, since flash attention keeps no scores."
        if 0 < positions < spec.sequence:
            yield f"The model has learned only {positions:,} positions, fewer than `sequence`."


@dataclass(frozen=True)
class _BatchScaling:
    """Weak scaling keeps each worker's share of the batch, and the number of iterations."""

    spec: TransformerSpec
    workers: int

    def strong(self, workers: int) -> TransformerSpec:
        return self.spec

    def weak(self, workers: int) -> TransformerSpec | None:
        batch, rest = divmod(self.spec.batch * workers, self.workers)
        if workers == self.workers or rest:
            return None if rest else self.spec
        changes = {"batch": batch, "iterations": self.spec.steps, "tokens": None}
        return TransformerSpec.model_validate(self.spec.model_dump(exclude_unset=True) | changes)


KIND = Kind(lambda spec, seed, loading: Transformer(spec), "layers", scaling=_BatchScaling)
