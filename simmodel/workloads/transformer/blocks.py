"""The operators, parameters and activations of a transformer's blocks, on one worker.

Tensor and sequence parallelism slice them as in Megatron-LM. The activations that are kept follow
Korthikanti et al., "Reducing activation recomputation in large transformer models" (2022). An
elementwise operator costs what it reads and writes, when each is a kernel of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...program.layers import Block, Blocks, Pass, Slicing
from ...program.operators import Operator, Operators, Products
from ...spec.collectives import Collective
from ...spec.transformer import ITEM_BYTES, TransformerSpec

_MASK_BYTES, _FP32_BYTES = 1, 4


@dataclass(frozen=True)
class Architecture:
    """A `TransformerShape` with all its defaults filled in."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    feed_forward: int
    gated: bool
    vocabulary: int
    tied: bool
    biases: bool
    positions: int


class _Builder:
    """Collects one block. Each method adds an operation to both passes."""

    def __init__(self, model: Architecture, spec: TransformerSpec, slicing: Slicing) -> None:
        self._model, self._spec, self._slicing = model, spec, slicing
        self.item = ITEM_BYTES[spec.precision]
        self.tokens = slicing.micro_batch * spec.sequence
        self.residual = self.tokens * model.hidden / (slicing.tensor**slicing.sequence_parallel)
        """The numbers of the residual stream that this worker holds."""
        self.mask = 0 if model.gated else _MASK_BYTES
        """The bytes that dropout keeps for each number."""
        self.forward, self.backward = list[Operator](), list[Operator]()
        self.forward_collectives, self.backward_collectives = list[Collective](), list[Collective]()
        self.parameters, self.kept_bytes, self.working_bytes = 0, 0.0, 0.0

    def sliced(self, width: int) -> int:
        """Return this worker's part of a width, which is padded if the workers do not divide it."""
        return -(-width // self._slicing.tensor)

    def elementwise(self, forward_bytes: float, *backward_bytes: float) -> None:
        self.forward.append(Operator("elementwise", forward_bytes))
        self.backward += [Operator("elementwise", each) for each in backward_bytes]

    def product(self, repeats: int, rows: int, inner: int, columns: int) -> None:
        """The backward pass has a product for the gradient of each operand."""
        shapes = (rows, inner, columns), (rows, columns, inner), (inner, rows, columns)
        listed = [Products(repeats, *shape) for shape in shapes]
        first, *others = (Operator("product", self.item * each.items, each) for each in listed)
        self.forward.append(first)
        self.backward += others

    def weights(self, count: int) -> None:
        """Each pass adds its gradient to that of the earlier micro-batches."""
        self.parameters += count
        added = self.item + 2 * self._spec.gradient_bytes
        self.backward.append(Operator("elementwise", added * count))

    def linear(self, inputs: int, outputs: int, biased: bool) -> None:
        self.product(1, self.tokens, inputs, outputs)
        self.weights((inputs + biased) * outputs)
        if biased:
            self.backward.append(Operator("elementwise", self.item * self.tokens * outputs))

    def norm(self) -> None:
        """It keeps its input, and the product that follows keeps its output."""
        stream = self.item * self.residual
        self.elementwise(2 * stream, 3 * stream, 2 * stream)
        self.parameters += self._model.hidden * (1 + self._model.biases)
        self.kept_bytes += 2 * stream

    def add_to_residual(self) -> None:
        stream, masks = self.item * self.residual, self.mask * self.residual
        dropout = [2 * stream + masks] if masks else []
        self.elementwise(3 * stream + masks, 3 * stream, *dropout)
        self.kept_bytes += masks

    def enter_slices(self) -> None:
        """Go from the residual stream to products that each worker has a slice of."""
        if self._slicing.sequence_parallel:
            self.forward_collectives.append("allgather")
        self.backward_collectives.append(
            "reduce_scatter" if self._slicing.sequence_parallel else "allreduce"
        )

    def leave_slices(self) -> None:
        self.forward_collectives.append(
            "reduce_scatter" if self._slicing.sequence_parallel else "allreduce"
        )
        if self._slicing.sequence_parallel:
            self.backward_collectives.append("allgather")

    def block(self, name: str) -> Block:
        is_sliced, bits = self._slicing.tensor > 1, 8 * self.item
        forward, backward = (
            Pass(Operators(tuple(operators), bits), tuple(collectives) if is_sliced else ())
            for operators, collectives in (
                (self.forward, self.forward_collectives),
                (self.backward, self.backward_collectives),
            )
        )
        return Block(name, self.parameters, forward, backward, self.kept_bytes, self.working_bytes)


def _flash_attention(b: _Builder, heads: int, sequence: int, size: int, items: int) -> None:
    """The causal mask halves the work. The backward pass has five products (Dao, 2023)."""
    for operators, products, passes in ((b.forward, 2, 1), (b.backward, 5, 2)):
        shape = Products(products * heads, -(-sequence // 2), size, sequence)
        operators.append(Operator("attention", passes * b.item * items, shape))


def _unfused_attention(b: _Builder, heads: int, sequence: int, size: int, recompute: bool) -> None:
    first, scores = len(b.forward), heads * sequence**2
    b.product(heads, sequence, size, sequence)
    b.elementwise(2 * b.item * scores, 3 * b.item * scores)  # the softmax
    if b.mask:
        b.elementwise(*[(2 * b.item + b.mask) * scores] * 2)
    b.product(heads, sequence, sequence, size)
    kept = (2 * b.item + b.mask if b.mask else b.item) * scores
    b.working_bytes = 2 * b.item * scores + kept * recompute
    if recompute:
        b.backward += b.forward[first:]
    else:
        b.kept_bytes += kept
    b.elementwise(*[2 * b.item * heads * sequence * size] * 2)  # the heads go side by side again


def _layer(model: Architecture, spec: TransformerSpec, slicing: Slicing) -> Block:
    b = _Builder(model, spec, slicing)
    heads, kv_heads = b.sliced(model.heads), b.sliced(model.kv_heads)
    queries, keys = heads * model.head_size, kv_heads * model.head_size
    per_width, inner = b.item * b.tokens, b.sliced(model.feed_forward)

    b.norm()
    b.enter_slices()
    b.linear(model.hidden, queries + 2 * keys, model.biases)
    if not model.positions:  # rotary positions
        b.elementwise(*[2 * per_width * (queries + keys)] * 2)
    sizes = slicing.micro_batch * heads, spec.sequence, model.head_size
    if spec.attention == "flash":
        _flash_attention(b, *sizes, b.tokens * 2 * (queries + keys))
    else:
        _unfused_attention(b, *sizes, slicing.recompute == "selective")
    b.kept_bytes += per_width * 2 * (queries + keys)
    b.linear(queries, model.hidden, model.biases)
    b.leave_slices()
    b.add_to_residual()

    b.norm()
    b.enter_slices()
    b.linear(model.hidden, inner * (1 + model.gated), model.biases)
    b.elementwise(2 * per_width * inner, 3 * per_width * inner)  # the activation function
    if model.gated:
        b.elementwise(3 * per_width * inner, 3 * per_width * inner, 3 * per_width * inner)
    b.kept_bytes += 2 * per_width * inner * (1 + model.gated)
    b.working_bytes = max(b.working_bytes, 2 * per_width * inner * (1 + model.gated))
    b.linear(inner, model.hidden, model.biases)
    b.leave_slices()
    b.add_to_residual()

    if slicing.recompute == "full":
        b.backward, b.backward_collectives = (
            b.forward + b.backward,
            b.forward_collectives + b.backward_collectives,
        )
        b.working_bytes, b.kept_bytes = b.working_bytes + b.kept_bytes, b.item * b.residual
    return b.block("layer")


def _embedding(model: Architecture, spec: TransformerSpec, slicing: Slicing) -> Block:
    b = _Builder(model, spec, slicing)
    table, looked_up = b.sliced(model.vocabulary) * model.hidden, b.tokens * model.hidden
    b.elementwise(2 * b.item * looked_up, b.item * (2 * looked_up + table))
    b.weights(table + model.positions * model.hidden)
    b.leave_slices()
    if model.positions:
        b.add_to_residual()
    return b.block("embedding")


def _head(model: Architecture, spec: TransformerSpec, slicing: Slicing) -> Block:
    """The loss is a softmax over the vocabulary, which is taken in fp32."""
    b = _Builder(model, spec, slicing)
    b.norm()
    b.enter_slices()
    b.linear(model.hidden, b.sliced(model.vocabulary), biased=False)
    logits = b.tokens * b.sliced(model.vocabulary)
    wide = _FP32_BYTES * logits
    b.kept_bytes += b.item * logits
    if spec.loss == "fused":
        b.elementwise(b.item * logits, 2 * b.item * logits)
        return b.block("head")
    if b.item < _FP32_BYTES:
        b.elementwise(*[b.item * logits + wide] * 2)
    b.elementwise(2 * wide, wide, 3 * wide)
    b.kept_bytes += wide
    b.working_bytes = 2 * wide
    return b.block("head")


def build_blocks(model: Architecture, spec: TransformerSpec, slicing: Slicing) -> Blocks:
    embedding, layer, head = (build(model, spec, slicing) for build in (_embedding, _layer, _head))
    items = slicing.micro_batch * spec.sequence * model.hidden
    table = -(-model.vocabulary // slicing.tensor) * model.hidden
    return Blocks(embedding, layer, head, items * ITEM_BYTES[spec.precision], table * model.tied)
