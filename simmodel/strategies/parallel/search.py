"""The layouts of a network that a plan tries: those that divide the job, and fit its devices."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, get_args

from ...data.ranks import WHOLE
from ...protocols import Kind, LayeredWorkload
from ...spec.errors import dotted
from ...spec.scenario import Scenario
from ...spec.transformer import Recompute, TransformerSpec
from ..layouts import Layout, Ranks, SearchSpace
from .layout import DEGREE_KEYS, Degrees, Divisibility, build_layout, servers_of, written_degrees
from .memory import RUNTIME_BYTES, stage_memory

_ZERO, _RECOMPUTE = "strategy.zero", "workload.recompute"
_MAX_INTERLEAVE = 8


def _name(degrees: Degrees) -> str:
    kinds = {"tensor": degrees.tensor, "pipeline": degrees.pipeline}
    return f"{' and '.join(name for name in kinds if kinds[name] > 1) or 'data'} parallelism"


class ParallelSpace(SearchSpace):
    """A `Layout` is one choice of `tensor` and `pipeline`. Its variants have the other keys."""

    def __init__(self, scenario: Scenario, kind: Kind, fixed: Collection[str]) -> None:
        super().__init__(scenario, kind, fixed)
        spec: Any = scenario.workload
        self._spec: TransformerSpec = spec
        self._model: LayeredWorkload = kind.build(spec, scenario.seed, WHOLE)
        self._strategy = strategy = scenario.strategy
        self._divisibility = Divisibility(self._model, spec.batch, strategy.stage_layers)
        self._written = written_degrees(strategy, spec, 1)

    def devices(self, accelerator: str | None) -> list[str]:
        return [accelerator or "cpu"]

    def has_threads(self, device: str) -> bool:
        return device == "cpu"

    def layouts(self, ranks: Ranks) -> Iterator[Layout]:
        """If none fits, return the one that comes closest, so that the plan can say by how much."""
        if ranks.is_spread:  # a node's own links are the fastest
            return
        room, closest = self._room_bytes(ranks), (math.inf, Layout())
        fitting = defaultdict[tuple[int, int], list[tuple[Recompute, Degrees, int]]](list)
        for degrees in filter(self._is_tried, self._divisibility.on(ranks.workers)):
            for zero in self._zero_stages(degrees):
                for recompute in self._recomputations():
                    if (needed := self._peak_bytes(degrees, zero, recompute)) <= room:
                        fitting[degrees.tensor, degrees.pipeline].append((recompute, degrees, zero))
                        break
                    if needed < closest[0]:
                        closest = needed, self._layout([(recompute, degrees, zero)])
        # Slices exchange far more than stages do, so they span nodes only if nothing else fits.
        within = [each for (tensor, _), each in fitting.items() if tensor <= ranks.per_node]
        yield from map(self._layout, within or fitting.values())
        if not fitting and closest[0] < math.inf:
            yield closest[1]

    def _room_bytes(self, ranks: Ranks) -> float:
        strategy = self._strategy
        room = min(ranks.memory_bytes, strategy.memory_limit or math.inf)
        if ranks.device == "cpu":
            return room
        return min(room, strategy.device_memory or math.inf) - RUNTIME_BYTES

    def _is_tried(self, degrees: Degrees) -> bool:
        for (name, key), own, written in zip(
            DEGREE_KEYS.items(), degrees, self._written, strict=True
        ):
            if name != "workers" and dotted(key) in self.fixed and own != written:
                return False
        return degrees.interleave <= max(_MAX_INTERLEAVE, self._written.interleave)

    def _zero_stages(self, degrees: Degrees) -> range:
        """Stages 2 and 3 communicate in every pass, of which a pipeline needs many."""
        if _ZERO in self.fixed:
            return range(self._strategy.zero, self._strategy.zero + 1)
        if degrees.data == 1 or self._strategy.between_processes == "D":
            return range(1)
        return range(4 if degrees.pipeline == 1 else 2)

    def _recomputations(self) -> list[Recompute]:
        """Return the written one and those beyond it. The first that fits is the fastest."""
        written, levels = self._spec.recompute, list(get_args(Recompute))
        more = [] if _RECOMPUTE in self.fixed else levels[levels.index(written) + 1 :]
        return [
            written,
            *(each for each in more if each == "full" or self._spec.attention != "flash"),
        ]

    def _peak_bytes(self, degrees: Degrees, zero: int, recompute: Recompute) -> float:
        strategy, model = self._strategy.model_copy(update={"zero": zero}), self._model
        layout = build_layout(degrees, recompute, strategy, self._spec, model.layers)
        stages = range(layout.pipeline) if strategy.stage_layers else {0, layout.pipeline - 1}
        blocks = model.blocks(layout.slicing)
        return max(sum(stage_memory(layout, blocks, self._spec, stage)) for stage in stages)

    def _layout(self, choices: list[tuple[Recompute, Degrees, int]]) -> Layout:
        """The variant that recomputes least comes first, since its bound must hold for all."""
        choices = sorted(choices, key=lambda choice: get_args(Recompute).index(choice[0]))
        variants = tuple(
            {
                dotted(key): value
                for key, value in zip(DEGREE_KEYS.values(), degrees, strict=True)
                if key[1] != "workers"
            }
            | {_ZERO: zero, _RECOMPUTE: recompute}
            for recompute, degrees, zero in choices
        )
        return Layout(_name(choices[0][1]), variants, servers_of(self._strategy))
