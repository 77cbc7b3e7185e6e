"""The schema of a `transformer` workload."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from .section import KeyProblem, Name, Section
from .units import MAX_ITERATIONS, Count, Index, Iterations, Share

Width = Annotated[Count, Field(le=2**22)]
Precision = Literal["bf16", "fp16", "fp32"]
Recompute = Literal["none", "selective", "full"]
ITEM_BYTES: dict[Precision, int] = {"bf16": 2, "fp16": 2, "fp32": 4}


def _config_file(path: str) -> str:
    file = Path(path) / "config.json"
    return str(file) if os.path.exists(file) else path


class TransformerShape(Section):
    """The sizes of a dense, decoder-only transformer."""

    layers: Annotated[Count, Field(le=4096)]
    """The number of layers, each with attention and a feed-forward network."""
    hidden: Width
    """The width of the residual stream."""
    heads: Annotated[Count, Field(le=4096)]
    """The number of attention heads."""
    kv_heads: Count | None = None
    """The number of key and value heads, for grouped-query attention; by default `heads`."""
    head_size: Width | None = None
    """The width of one head; by default hidden / heads."""
    feed_forward: Width | None = None
    """The inner width of the feed-forward network; by default 4 × hidden."""
    gated: bool = False
    """`true` is Llama's style, with a gated feed-forward network. GPT's style has dropout."""
    vocabulary: Width
    """The number of distinct tokens."""
    tied: bool | None = None
    """Whether the output shares the embedding's weights; by default unless `gated`."""
    biases: bool | None = None
    """Whether products and norms add a bias; by default unless `gated`."""
    positions: Annotated[Index, Field(le=2**24)] | None = None
    """The learned positions, or 0 for rotary ones; by default 0 if `gated`, or else `sequence`."""

    @model_validator(mode="after")
    def _has_whole_heads(self) -> Self:
        if self.head_size is None and self.hidden % self.heads:
            problem = f"{self.heads} heads do not divide the hidden size of {self.hidden}"
            raise KeyProblem("heads", f"{problem}; correct one of them, or set head_size")
        if self.heads % (self.kv_heads or self.heads):
            problem = f"found {self.kv_heads}, which does not divide the {self.heads} heads"
            raise KeyProblem("kv_heads", problem)
        return self


class TransformerSpec(Section):
    """The training of a transformer with Adam. It has sizes only, and learns nothing."""

    kind: Literal["transformer"]
    config: Annotated[Name, AfterValidator(_config_file)] | None = None
    """A model's config.json from Hugging Face, or the folder that holds it."""
    shape: TransformerShape | None = None
    """The model's sizes, instead of `config`."""
    sequence: Annotated[Count, Field(le=2**24)]
    """The tokens in one sequence."""
    batch: Annotated[Count, Field(le=2**24)]
    """The sequences in one iteration, over all workers."""
    micro_batch: Annotated[Count, Field(le=2**24)] = 1
    """The sequences in one pass. Gradients accumulate over the passes of an iteration."""
    precision: Precision = "bf16"
    """That of weights and activations. The optimizer's state is always in fp32."""
    gradient_precision: Precision | None = None
    """That in which gradients accumulate; by default fp32, or fp16 with `precision: fp16`."""
    reduce_precision: Precision | None = None
    """That in which gradients travel between workers; by default `precision`."""
    attention: Literal["flash", "unfused"] = "flash"
    """`unfused` writes each head's scores to memory, and `flash` does not."""
    loss: Literal["fused", "unfused"] = "unfused"
    """`unfused` holds copies of the logits in fp32, and `fused` works on them in place."""
    recompute: Recompute = "none"
    """What the backward pass computes again: the attention (`selective`), or whole layers."""
    fragmentation: Annotated[Share, Field(le=10)] = 0.2
    """What the allocator reserves beyond the activations, as a fraction of them."""
    iterations: Iterations | None = None
    """The number of optimizer steps; by default 1."""
    tokens: Count | None = None
    """The number of tokens to train on, instead of `iterations`."""

    @model_validator(mode="after")
    def _has_a_model_and_a_length(self) -> Self:
        self.require_one_of("config", "shape")
        if self.tokens is not None:
            self.require_one_of("iterations", "tokens")
        if self.steps > MAX_ITERATIONS:
            problem = f"these take {self.steps:,} iterations, and the limit is {MAX_ITERATIONS:,}"
            raise KeyProblem("tokens", f"{problem}; use fewer tokens or a larger batch")
        return self

    @property
    def gradient_bytes(self) -> int:
        """bf16 has too few digits to add up many gradients, so frameworks keep the sum in fp32."""
        usual: Precision = "fp32" if self.precision == "bf16" else self.precision
        return ITEM_BYTES[self.gradient_precision or usual]

    @property
    def reduce_bytes(self) -> int:
        return ITEM_BYTES[self.reduce_precision or self.precision]

    @property
    def tokens_per_iteration(self) -> int:
        return self.batch * self.sequence

    @property
    def steps(self) -> int:
        """The iterations, whether they are stated or follow from `tokens`."""
        return self.iterations or -(-(self.tokens or 1) // self.tokens_per_iteration)
