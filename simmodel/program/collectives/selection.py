"""From a collective, an algorithm's name and groups of workers, to phases and then to steps.

What `algorithm: auto` means: MPICH's choice by size and count, at its default thresholds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...spec.arrays import Ints
from ...spec.collectives import Collective
from ..schedule import Exchange, Groups, LibraryCall, Step, standing_for
from . import algorithms
from . import algorithms as rings
from .algorithms import Moves, power_of_two_within


def automatic(collective: Collective, size_bytes: int, workers: int) -> str:
    """`size_bytes` is each worker's input. See Thakur, Rabenseifner and Gropp (2005)."""
    within = power_of_two_within(workers)
    worth_splitting = size_bytes > 2048 and size_bytes // 4 >= within
    match collective:
        case "allreduce":
            return "rabenseifner" if worth_splitting else "recursive-doubling"
        case "reduce":
            return "rabenseifner" if worth_splitting else "tree"
        case "broadcast":
            if size_bytes < 12288 or workers < 8:
                return "tree"
            return "recursive-doubling" if size_bytes < 524288 and workers == within else "ring"
        case "allgather":
            if size_bytes * workers < 524288 and workers == within:
                return "recursive-doubling"
            return "bruck" if size_bytes * workers < 81920 else "ring"
        case "reduce_scatter":
            return "recursive-halving" if size_bytes < 524288 else "pairwise"
        case "alltoall":
            return "bruck" if size_bytes <= 256 * workers and workers >= 8 else "pairwise"
        case "barrier":
            return "bruck"


Pattern = Callable[[Moves], list[Exchange]]

_TREE = (algorithms.binomial_reduce, algorithms.binomial_broadcast)
_PATTERNS: dict[Collective, dict[str, tuple[Pattern, ...]]] = {
    "allreduce": {
        "ring": (rings.ring_reduce_scatter, rings.ring_allgather),
        "tree": _TREE,
        "chain": (algorithms.chain_reduce, algorithms.chain_broadcast),
        "recursive-doubling": (algorithms.doubling_allreduce,),
        "rabenseifner": (algorithms.rabenseifner_allreduce,),
    },
    "broadcast": {
        "tree": (algorithms.binomial_broadcast,),
        "chain": (algorithms.chain_broadcast,),
        "ring": (algorithms.binomial_scatter, rings.ring_allgather),
        "recursive-doubling": (algorithms.binomial_scatter, algorithms.doubling_allgather),
    },
    "reduce": {
        "tree": (algorithms.binomial_reduce,),
        "chain": (algorithms.chain_reduce,),
        "ring": (rings.ring_reduce_scatter, algorithms.binomial_gather),
        "rabenseifner": (algorithms.rabenseifner_reduce,),
    },
    "allgather": {
        "ring": (rings.ring_allgather,),
        "recursive-doubling": (algorithms.doubling_allgather,),
        "bruck": (rings.bruck_allgather,),
        "pairwise": (rings.pairwise_allgather,),
    },
    "reduce_scatter": {
        "ring": (rings.ring_reduce_scatter,),
        "recursive-halving": (algorithms.halving_reduce_scatter,),
        "pairwise": (rings.pairwise_reduce_scatter,),
    },
    "alltoall": {"pairwise": (rings.pairwise_alltoall,), "bruck": (rings.bruck_alltoall,)},
    "barrier": {
        "bruck": (rings.bruck_allgather,),
        "tree": _TREE,
        "recursive-doubling": (algorithms.doubling_allreduce,),
    },
}


@dataclass(frozen=True)
class Call:
    """A collective on each worker's `count` items. Rank 0 of each group is the root."""

    collective: Collective
    count: int
    item_bytes: int = 1
    algorithm: str = "auto"
    segment_bytes: int | None = None

    @property
    def is_left_open(self) -> bool:
        return self.algorithm in ("auto", "native")

    def algorithm_for(self, workers: int) -> str:
        if not self.is_left_open:
            return self.algorithm
        return automatic(self.collective, self.count * self.item_bytes, workers)

    def buffer_count(self, workers: int) -> int:
        return self.count * workers if self.collective == "allgather" else self.count


@dataclass(frozen=True)
class Phase:
    """One pattern, played by all the groups at once."""

    pattern: Pattern
    moves: Moves
    groups: Groups
    level: int = 0
    """Phases of one level on different groups run side by side."""
    call: LibraryCall | None = None
    """What it stands for, when the choice of algorithm was left to the library."""

    def steps(self) -> list[Step]:
        exchanges = self.pattern(self.moves)
        share = self.call.part(len(exchanges)) if self.call else None
        return [Step(self.groups, standing_for(share, exchange)) for exchange in exchanges]


def phases(call: Call, groups: Groups, node_of: Ints) -> Iterator[Phase]:
    if call.algorithm == "two-level":
        yield from _two_level(call, groups, node_of)
    elif groups.size > 1:
        count = call.buffer_count(groups.size)
        moves = Moves(groups.size, count, call.item_bytes, call.segment_bytes)
        patterns = _PATTERNS[call.collective][call.algorithm_for(groups.size)]
        share = LibraryCall(call.collective, count * call.item_bytes, groups).part(len(patterns))
        for pattern in patterns:
            yield Phase(pattern, moves, groups, call=share if call.is_left_open else None)


def collective_steps(call: Call, groups: Groups, node_of: Ints) -> tuple[Step, ...]:
    return tuple(step for phase in phases(call, groups, node_of) for step in phase.steps())


def _two_level(call: Call, groups: Groups, node_of: Ints) -> Iterator[Phase]:
    """A tree within each node, and the automatic choice among the nodes' first workers."""
    neighbours: list[Ints] = []
    leaders: list[Ints] = []
    for members in groups.members:
        by_node = np.argsort(node_of[members], kind="stable")
        starts = np.flatnonzero(np.diff(node_of[members][by_node], prepend=-1))
        neighbours += np.split(members[by_node], starts[1:])
        leaders.append(members[np.sort(by_node[starts])])
    levels = [(replace(call, algorithm="auto"), leaders)]
    if call.collective != "broadcast":
        levels.insert(0, (replace(call, collective="reduce", algorithm="tree"), neighbours))
    if call.collective != "reduce":
        levels.append((replace(call, collective="broadcast", algorithm="tree"), neighbours))
    for level, (part, members_of_level) in enumerate(levels):
        for alike in Groups.by_size(members_of_level):
            for phase in phases(part, alike, node_of):
                yield replace(phase, level=level, call=None)
