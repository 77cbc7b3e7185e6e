"""How the workers share a network: as replicas, stages of a pipeline, and slices of each layer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...cluster.site import Site
from ...program.layers import Block, Blocks, Slicing
from ...protocols import LayeredWorkload
from ...spec.errors import InputError, Key, dotted
from ...spec.strategy import StrategySpec
from ...spec.transformer import Recompute, TransformerSpec
from ...spec.units import format_count
from ..layouts import divisors

MAX_PASSES = 2**14
"""The most forward passes that one worker makes in an iteration."""
MAX_STAGES = 256
"""A pipeline's script grows with the square of its stages."""
DEGREE_KEYS: dict[str, Key] = {
    "workers": ("strategy", "workers"),
    "tensor": ("strategy", "tensor"),
    "pipeline": ("strategy", "pipeline"),
    "interleave": ("strategy", "interleave"),
    "micro_batch": ("workload", "micro_batch"),
}


class Degrees(NamedTuple):
    """The numbers that must divide the heads, the layers, the batch and the workers."""

    workers: int
    tensor: int
    pipeline: int
    interleave: int
    micro_batch: int

    @property
    def data(self) -> int:
        return self.workers // (self.tensor * self.pipeline)


@dataclass(frozen=True)
class ParallelLayout:
    """A layout that divides its job. Chunk c of the network is at stage c mod `pipeline`."""

    data: int
    pipeline: int
    chunk_layers: tuple[int, ...]
    micro_batches: int
    """Those of each replica, in one iteration."""
    slicing: Slicing
    zero: int
    bucket_parameters: float
    """A bucket is full once it has so many."""
    uses_servers: bool
    servers: int
    """The processes that only serve. If it uses servers and there are none, each worker serves."""

    @property
    def synchronizes(self) -> bool:
        """Whether gradients travel: between replicas, or to servers."""
        return self.data > 1 or self.uses_servers

    @property
    def optimizer_sharers(self) -> float:
        """Among how many replicas the optimizer's state is divided. Servers take all of it."""
        if self.servers:
            return math.inf
        return self.data if self.zero or self.uses_servers else 1

    @property
    def tensor(self) -> int:
        return self.slicing.tensor

    @property
    def interleave(self) -> int:
        return len(self.chunk_layers) // self.pipeline

    def contents(self, chunk: int, blocks: Blocks) -> list[Block]:
        """Return a chunk's blocks, in the order of the forward pass."""
        first = [blocks.embedding] if chunk == 0 else []
        last = [blocks.head] if chunk == len(self.chunk_layers) - 1 else []
        return first + [blocks.layer] * self.chunk_layers[chunk] + last

    def own_parameters(self, block: Block, blocks: Blocks) -> int:
        """Without a pipeline, the head uses the embedding's weights and needs no copy of them."""
        is_shared = block is blocks.head and self.pipeline == 1
        return block.parameters - blocks.tied_parameters * is_shared

    def stage_blocks(self, stage: int, blocks: Blocks) -> list[Block]:
        chunks = range(stage, len(self.chunk_layers), self.pipeline)
        return [block for chunk in chunks for block in self.contents(chunk, blocks)]

    def stage_parameters(self, stage: int, blocks: Blocks) -> int:
        """Return the parameters of each of a stage's workers, before ZeRO shards them."""
        return sum(self.own_parameters(block, blocks) for block in self.stage_blocks(stage, blocks))


class Divisibility:
    """Decides which degrees suit one job. With `stage_layers`, the stages may be unequal."""

    def __init__(
        self, model: LayeredWorkload, batch: int, stage_layers: tuple[int, ...] | None
    ) -> None:
        self._model, self._batch, self._stage_layers = model, batch, stage_layers

    def on(self, workers: int) -> Iterator[Degrees]:
        """Yield all the degrees that work on so many workers."""
        for tensor in divisors(math.gcd(workers, self._model.kv_heads)):
            for pipeline in self._pipelines():
                data, rest = divmod(workers, tensor * pipeline)
                if rest or self._batch % data:
                    continue
                for micro_batch in divisors(self._batch // data):
                    for interleave in divisors(max(1, self._model.layers // pipeline)):
                        degrees = Degrees(workers, tensor, pipeline, interleave, micro_batch)
                        if self._problem(degrees) is None:
                            yield degrees

    def _pipelines(self) -> list[int]:
        if self._stage_layers:
            return [len(self._stage_layers)]
        return [each for each in divisors(self._model.layers) if each <= MAX_STAGES]

    def _problem(self, degrees: Degrees) -> tuple[str, str] | None:
        """Return the first key that is wrong, and why."""
        model, (workers, tensor, pipeline, interleave, micro_batch) = self._model, degrees
        if model.kv_heads % tensor:
            heads = format_count(model.heads, "head")
            if not model.heads % tensor:
                heads = format_count(model.kv_heads, "key and value head")
            return "tensor", f"{tensor} does not divide the {heads}"
        if pipeline > MAX_STAGES:
            return "pipeline", f"found {pipeline:,} stages, and the limit is {MAX_STAGES:,}"
        if self._stage_layers and pipeline != len(self._stage_layers):
            return "pipeline", f"found {pipeline}, but stage_layers lists {len(self._stage_layers)}"
        if interleave > 1 and (self._stage_layers or pipeline == 1):
            return "interleave", "interleaving needs a pipeline of two or more equal stages"
        if not self._stage_layers and model.layers % pipeline:
            return "pipeline", f"{pipeline} does not divide the {model.layers} layers"
        if interleave > 1 and model.layers % (chunks := pipeline * interleave):
            problem = f"pipeline × interleave is {chunks}"
            return "interleave", f"{problem}, which does not divide the {model.layers} layers"
        if workers % (tensor * pipeline):
            problem = f"tensor × pipeline is {tensor * pipeline}"
            return "workers", f"{problem}, which does not divide {format_count(workers, 'worker')}"
        passes, rest = divmod(self._batch, at_once := degrees.data * micro_batch)
        if self._batch % degrees.data:
            problem = f"these make {degrees.data:,} data-parallel replicas, which do not divide "
            return "workers", f"{problem}the batch of {self._batch:,}"
        if rest:
            problem = f"{format_count(degrees.data, 'data-parallel replica')} × micro_batch "
            problem += f"{micro_batch} is {at_once:,}, which does not divide the batch of "
            return "micro_batch", f"{problem}{self._batch:,}"
        if interleave > 1 and passes % pipeline:
            problem = f"interleaving needs a multiple of {pipeline} micro-batches per replica"
            return "interleave", f"{problem}, and there are {passes:,}"
        if passes * interleave > MAX_PASSES:
            problem = f"each worker would make {passes * interleave:,} passes per iteration"
            problem += f", and the limit is {MAX_PASSES:,} (the batch counts sequences, not tokens)"
            return "micro_batch", problem
        return None

    def _nearest(self, degrees: Degrees, most_workers: int) -> Degrees | None:
        """Change the keys by the least factors, and the workers only if no layout has that many."""

        def distance(other: Degrees) -> tuple[float, int]:
            ratios = [new / old for new, old in zip(other, degrees, strict=True)]
            factors = round(sum(abs(math.log(ratio)) for ratio in ratios), 9)
            return factors, sum(ratio != 1 for ratio in ratios)

        if nearest := min(self.on(degrees.workers), key=distance, default=None):
            return nearest
        sizes = {
            tensor * pipeline * data
            for tensor in divisors(self._model.kv_heads)
            for pipeline in self._pipelines()
            for data in divisors(self._batch)
        }
        for size in sorted(sizes, key=lambda size: abs(math.log(size / degrees.workers))):
            if nearest and abs(math.log(size / degrees.workers)) > distance(nearest)[0]:
                break
            if size <= most_workers:
                nearest = min(filter(None, [nearest, *self.on(size)]), key=distance, default=None)
        return nearest

    def require(self, degrees: Degrees, most_workers: int) -> None:
        """Refuse degrees that do not divide the job, and name the nearest that do."""
        if self._stage_layers and sum(self._stage_layers) != self._model.layers:
            problem = f"these add up to {sum(self._stage_layers)}, and the model has "
            problem += format_count(self._model.layers, "layer")
            raise InputError(problem, key=("strategy", "stage_layers"))
        if (found := self._problem(degrees)) is None:
            return
        name, problem = found
        if nearest := self._nearest(degrees, most_workers):
            changes = [
                f"{dotted(key)}: {new}"
                for key, old, new in zip(DEGREE_KEYS.values(), degrees, nearest, strict=True)
                if new != old
            ]
            problem += f"; the nearest layout that works has {' and '.join(changes)}"
        raise InputError(problem, key=DEGREE_KEYS[name])


def servers_of(strategy: StrategySpec) -> int:
    """Return how many processes only serve."""
    return strategy.servers if strategy.between_processes == "D" else 0


def build_layout(
    degrees: Degrees,
    recompute: Recompute,
    strategy: StrategySpec,
    spec: TransformerSpec,
    layers: int,
) -> ParallelLayout:
    """Return the layout of degrees that divide the job."""
    chunks, sequence_parallel = degrees.pipeline * degrees.interleave, strategy.sequence_parallel
    if sequence_parallel is None:
        sequence_parallel = recompute != "full"
    sequence_parallel &= degrees.tensor > 1
    return ParallelLayout(
        degrees.data,
        degrees.pipeline,
        strategy.stage_layers or (layers // chunks,) * chunks,
        spec.batch // (degrees.data * degrees.micro_batch),
        Slicing(degrees.micro_batch, degrees.tensor, sequence_parallel, recompute),
        strategy.zero,
        max(1, strategy.bucket / spec.reduce_bytes),
        strategy.between_processes == "D",
        servers_of(strategy),
    )


def written_degrees(strategy: StrategySpec, spec: TransformerSpec, workers: int) -> Degrees:
    return Degrees(
        workers, strategy.tensor, strategy.pipeline, strategy.interleave, spec.micro_batch
    )


def written_layout(
    model: LayeredWorkload, spec: TransformerSpec, strategy: StrategySpec, site: Site
) -> ParallelLayout:
    """Return the layout that a scenario states, or refuse it."""
    name = strategy.between_processes
    if name not in ("C", "D", "auto") and "model" in strategy.model_fields_set:
        problem = f"found {strategy.model}, but a transformer's gradients are reduced among its "
        problem += "replicas, which is model C, or go to parameter servers, which is model D"
        raise InputError(problem, key=("strategy", "model"))
    if name == "D" and strategy.zero:
        problem = "under model D the servers already share out the optimizer's state; use zero: 0"
        raise InputError(f"{problem}, or model C", key=("strategy", "zero"))
    degrees = written_degrees(strategy, spec, site.workers)
    room = (site.fabric.nodes.count - site.servers) * strategy.workers_per_node
    is_listed = isinstance(strategy.placement, tuple)
    Divisibility(model, spec.batch, strategy.stage_layers).require(
        degrees, max(site.workers, 0 if is_listed else room)
    )
    return build_layout(degrees, spec.recompute, strategy, spec, model.layers)


def layout_words(layout: ParallelLayout) -> str:
    """Return words such as "data parallel 16 × tensor 8 × pipeline 4, ZeRO 1, micro-batch 2"."""
    degrees = {"tensor": layout.tensor, "pipeline": layout.pipeline}
    words = f"data parallel {layout.data}"
    words += "".join(f" × {name} {count}" for name, count in degrees.items() if count > 1)
    if layout.interleave > 1:
        words += f", interleave {layout.interleave}"
    if layout.uses_servers:
        words += ", model D"
    elif layout.zero and layout.data > 1:
        words += f", ZeRO {layout.zero}"
    words += f", micro-batch {layout.slicing.micro_batch}"
    if (recompute := layout.slicing.recompute) != "none":
        words += f", {recompute} recomputation"
    return words
