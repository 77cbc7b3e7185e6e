"""Collective algorithms, each written as a list of exchanges between ranks.

Thakur, Rabenseifner and Gropp (2005) describe them all. Rank 0 is the root. All-to-all works on
rotated buffers: before it, block j of rank r is meant for rank r + j, and after it, block j has
come from rank r − j.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.partition import even_cuts
from ..spec.arrays import Array, Ints
from ..spec.collectives import Collective
from .kernels import BUFFER_ADD, BUFFER_COPY, Kernel
from .schedule import NOBODY, Exchange, Groups, LibraryCall, PerRank, Round, standing_for

_SEGMENT_BYTES = 65536
_MAX_DEFAULT_SEGMENTS = 1024
Part = slice | list[slice]


class FlatBuffer:
    """The `Buffers` of a collective: one flat array, whose parts are slices."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def _spans(self, part: Part) -> list[Array]:
        return [self.array[span] for span in (part if isinstance(part, list) else [part])]

    def pack(self, part: Part) -> Array:
        return np.concatenate(self._spans(part))

    def unpack(self, part: Part, array: Array, kernel: Kernel | None) -> None:
        for span in self._spans(part):
            if kernel == BUFFER_ADD:
                span += array[: len(span)]
            else:
                span[:] = array[: len(span)]
            array = array[len(span) :]

    def compute(self, part: Any, amount: float) -> None:
        raise TypeError("a collective has no computation")


@dataclass(frozen=True)
class Moves:
    """Builds exchanges for `size` ranks whose buffers hold `count` items.

    Whatever is sent lands at the same offset in the receiver's buffer.
    """

    size: int
    count: int
    item_bytes: int = 1
    segment_bytes: int | None = None

    @cached_property
    def ranks(self) -> Ints:
        return np.arange(self.size)

    @cached_property
    def _ring(self) -> Ints:
        return self.ranks[None, :]

    def cuts(self, blocks: int) -> Ints:
        """Return the offsets that split the buffer into nearly equal blocks."""
        return even_cuts(self.count, blocks)

    @cached_property
    def edges(self) -> Ints:
        """The offsets of one block per rank."""
        return self.cuts(self.size)

    @cached_property
    def _block_bytes(self) -> Ints:
        return np.diff(self.edges)[None, :] * self.item_bytes

    def shift(
        self, distance: int, size_bytes: PerRank, sent: Callable[[int], Part], add: bool = False
    ) -> Exchange:
        """Every rank sends to the one `distance` ahead."""
        to, source = PerRank(self._ring, distance), PerRank(self._ring, -distance)
        return self.exchange(to, source, size_bytes, sent, add)

    def shift_block(self, distance: int, offset: int, add: bool = False) -> Exchange:
        """Rank r sends block r + offset to rank r + distance."""

        def block(rank: int) -> slice:
            index = (rank + offset) % self.size
            return slice(self.edges[index], self.edges[index + 1])

        return self.shift(distance, PerRank(self._block_bytes, offset), block, add)

    def pairs(
        self,
        senders: Ints,
        receivers: Ints,
        first: ArrayLike = 0,
        last: ArrayLike | None = None,
        add: bool = False,
    ) -> Exchange:
        """Each sender sends its items from `first` up to `last`; by default, all of them."""
        to, source = np.full((2, self.size), NOBODY)
        to[senders], source[receivers] = receivers, senders
        starts, ends = np.zeros((2, self.size), int)
        starts[senders], ends[senders] = first, self.count if last is None else last
        return self.exchange(
            PerRank.each(to),
            PerRank.each(source),
            PerRank.each((ends - starts) * self.item_bytes),
            lambda rank: slice(starts[rank], ends[rank]),
            add,
        )

    @staticmethod
    def exchange(
        to: PerRank, source: PerRank, size_bytes: PerRank, sent: Callable[[int], Part], add: bool
    ) -> Exchange:
        def received(rank: int) -> Part:
            return sent(source.at(rank))

        unpack = BUFFER_ADD if add else BUFFER_COPY
        return Exchange(to, source, size_bytes, sent, received, BUFFER_COPY, unpack)


def doublings(size: int) -> list[int]:
    """Return 1, 2, 4, … below `size`."""
    return [1 << bit for bit in range((size - 1).bit_length())]


def ring_reduce_scatter(moves: Moves) -> list[Exchange]:
    return [moves.shift_block(1, -step, add=True) for step in range(1, moves.size)]


def ring_allgather(moves: Moves) -> list[Exchange]:
    return [moves.shift_block(1, -step) for step in range(moves.size - 1)]


def pairwise_reduce_scatter(moves: Moves) -> list[Exchange]:
    return [moves.shift_block(step, step, add=True) for step in range(1, moves.size)]


def pairwise_allgather(moves: Moves) -> list[Exchange]:
    return [moves.shift_block(step, 0) for step in range(1, moves.size)]


def pairwise_alltoall(moves: Moves) -> list[Exchange]:
    def exchange(distance: int) -> Exchange:
        first, last = moves.edges[distance : distance + 2]
        size = PerRank.each((last - first) * moves.item_bytes)
        return moves.shift(distance, size, lambda rank: slice(first, last))

    return [exchange(distance) for distance in range(1, moves.size)]


def bruck_allgather(moves: Moves) -> list[Exchange]:
    """Rank r holds blocks r, r + 1, … and doubles them. With no data it is a barrier."""

    def exchange(distance: int) -> Exchange:
        items = min(distance, moves.size - distance) * (moves.count // moves.size)

        def blocks(rank: int) -> list[slice]:
            end = moves.edges[rank] + items
            return [
                slice(moves.edges[rank], min(end, moves.count)),
                slice(max(end - moves.count, 0)),
            ]

        return moves.shift(-distance, PerRank.each(items * moves.item_bytes), blocks)

    return [exchange(distance) for distance in doublings(moves.size)]


def bruck_alltoall(moves: Moves) -> list[Exchange]:
    """Block j travels the distance j one binary digit at a time."""

    def exchange(distance: int) -> Exchange:
        first = np.arange(distance, moves.size, 2 * distance)
        starts, ends = moves.edges[first], moves.edges[np.minimum(first + distance, moves.size)]
        size = PerRank.each((ends - starts).sum() * moves.item_bytes)
        return moves.shift(distance, size, lambda rank: list(map(slice, starts, ends)))

    return [exchange(distance) for distance in doublings(moves.size)]


def _levels(size: int) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield, from the leaves up, the parents, their children, and each child's subtree's end."""
    for distance in doublings(size):
        children = np.arange(distance, size, 2 * distance)
        yield children - distance, children, np.minimum(children + distance, size)


def binomial_reduce(moves: Moves) -> list[Exchange]:
    return [moves.pairs(child, parent, add=True) for parent, child, _ in _levels(moves.size)]


def binomial_broadcast(moves: Moves) -> list[Exchange]:
    return [moves.pairs(parent, child) for parent, child, _ in _levels(moves.size)][::-1]


def binomial_scatter(moves: Moves) -> list[Exchange]:
    return [
        moves.pairs(parent, child, moves.edges[child], moves.edges[end])
        for parent, child, end in _levels(moves.size)
    ][::-1]


def binomial_gather(moves: Moves, ranks: Ints | None = None) -> list[Exchange]:
    """Gather among `ranks`, the i-th of which holds the i-th of as many blocks."""
    ranks = moves.ranks if ranks is None else ranks
    edges = moves.cuts(len(ranks))
    return [
        moves.pairs(ranks[child], ranks[parent], edges[child], edges[end])
        for parent, child, end in _levels(len(ranks))
    ]


def segment_count(size_bytes: int, segment_bytes: int | None) -> int:
    if segment_bytes is None:
        return max(1, min(math.ceil(size_bytes / _SEGMENT_BYTES), _MAX_DEFAULT_SEGMENTS))
    return max(1, math.ceil(size_bytes / segment_bytes))


def _chain(moves: Moves, forward: bool) -> list[Exchange]:
    """In its step s, a rank receives segment s and passes on segment s − 1."""
    segments = segment_count(moves.count * moves.item_bytes, moves.segment_bytes)
    edges, nobody = moves.cuts(segments), PerRank.each(NOBODY)
    ahead = PerRank.each(np.append(moves.ranks[1:], NOBODY))
    behind = PerRank.each(np.append(NOBODY, moves.ranks[:-1]))
    to, source = (ahead, behind) if forward else (behind, ahead)

    def exchange(step: int) -> Exchange:
        return Exchange(
            to if step else nobody,
            source if step < segments else nobody,
            PerRank.each((edges[step] - edges[max(step - 1, 0)]) * moves.item_bytes),
            lambda rank: slice(edges[step - 1], edges[step]),
            lambda rank: slice(edges[step], edges[step + 1]),
            BUFFER_COPY,
            BUFFER_COPY if forward else BUFFER_ADD,
        )

    return [exchange(step) for step in range(segments + 1)]


def chain_broadcast(moves: Moves) -> list[Exchange]:
    return _chain(moves, forward=True)


def chain_reduce(moves: Moves) -> list[Exchange]:
    return _chain(moves, forward=False)


def power_of_two_within(size: int) -> int:
    return 1 << (size.bit_length() - 1)


class _Hypercube:
    """Recursive doubling and halving, which need a power of two of ranks.

    If there are more, the first odd ranks fold their data into the rank before them, stay idle, and
    receive the result at the end.
    """

    def __init__(self, moves: Moves) -> None:
        self.moves = moves
        self.idle = 2 * np.arange(moves.size - power_of_two_within(moves.size)) + 1
        self.active = np.delete(moves.ranks, self.idle)
        self.index = np.arange(len(self.active))
        self.distances = doublings(len(self.active))
        self.own_edges = moves.edges[np.append(self.active, moves.size)]
        """Each active rank stands for its own block and its idle neighbour's."""

    def fold(self, own_block: bool = False) -> list[Exchange]:
        return self._with_idle(self.idle, self.idle - 1, own_block, add=not own_block)

    def unfold(self, own_block: bool = False) -> list[Exchange]:
        return self._with_idle(self.idle - 1, self.idle, own_block, add=False)

    def _with_idle(self, senders: Ints, to: Ints, own_block: bool, add: bool) -> list[Exchange]:
        edges = self.moves.edges
        first, last = (edges[self.idle], edges[self.idle + 1]) if own_block else (0, None)
        return [self.moves.pairs(senders, to, first, last, add)] if len(self.idle) else []

    def partners(self, distance: int) -> Ints:
        return np.asarray(self.active[self.index ^ distance])

    def _swap(self, edges: Ints, distance: int, halving: bool) -> Exchange:
        first = (self.index ^ distance if halving else self.index) // distance * distance
        span = edges[first], edges[first + distance]
        return self.moves.pairs(self.active, self.partners(distance), *span, add=halving)

    def halve(self, edges: Ints) -> list[Exchange]:
        return [self._swap(edges, distance, halving=True) for distance in self.distances[::-1]]

    def double(self, edges: Ints) -> list[Exchange]:
        return [self._swap(edges, distance, halving=False) for distance in self.distances]


def doubling_allreduce(moves: Moves) -> list[Exchange]:
    cube = _Hypercube(moves)
    rounds = [moves.pairs(cube.active, cube.partners(step), add=True) for step in cube.distances]
    return cube.fold() + rounds + cube.unfold()


def doubling_allgather(moves: Moves) -> list[Exchange]:
    cube = _Hypercube(moves)
    return cube.fold(own_block=True) + cube.double(cube.own_edges) + cube.unfold()


def halving_reduce_scatter(moves: Moves) -> list[Exchange]:
    cube = _Hypercube(moves)
    return cube.fold() + cube.halve(cube.own_edges) + cube.unfold(own_block=True)


def rabenseifner_allreduce(moves: Moves) -> list[Exchange]:
    cube = _Hypercube(moves)
    edges = moves.cuts(len(cube.active))
    return cube.fold() + cube.halve(edges) + cube.double(edges) + cube.unfold()


def rabenseifner_reduce(moves: Moves) -> list[Exchange]:
    cube = _Hypercube(moves)
    return (
        cube.fold() + cube.halve(moves.cuts(len(cube.active))) + binomial_gather(moves, cube.active)
    )


def automatic(collective: Collective, size_bytes: int, workers: int) -> str:
    """Return MPICH's default algorithm for `size_bytes` of input per worker, as `auto` does."""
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

_TREE = (binomial_reduce, binomial_broadcast)
_PATTERNS: dict[Collective, dict[str, tuple[Pattern, ...]]] = {
    "allreduce": {
        "ring": (ring_reduce_scatter, ring_allgather),
        "tree": _TREE,
        "chain": (chain_reduce, chain_broadcast),
        "recursive-doubling": (doubling_allreduce,),
        "rabenseifner": (rabenseifner_allreduce,),
    },
    "broadcast": {
        "tree": (binomial_broadcast,),
        "chain": (chain_broadcast,),
        "ring": (binomial_scatter, ring_allgather),
        "recursive-doubling": (binomial_scatter, doubling_allgather),
    },
    "reduce": {
        "tree": (binomial_reduce,),
        "chain": (chain_reduce,),
        "ring": (ring_reduce_scatter, binomial_gather),
        "rabenseifner": (rabenseifner_reduce,),
    },
    "allgather": {
        "ring": (ring_allgather,),
        "recursive-doubling": (doubling_allgather,),
        "bruck": (bruck_allgather,),
        "pairwise": (pairwise_allgather,),
    },
    "reduce_scatter": {
        "ring": (ring_reduce_scatter,),
        "recursive-halving": (halving_reduce_scatter,),
        "pairwise": (pairwise_reduce_scatter,),
    },
    "alltoall": {"pairwise": (pairwise_alltoall,), "bruck": (bruck_alltoall,)},
    "barrier": {
        "bruck": (bruck_allgather,),
        "tree": _TREE,
        "recursive-doubling": (doubling_allreduce,),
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
    def is_automatic(self) -> bool:
        return self.algorithm in ("auto", "native")

    def algorithm_for(self, workers: int) -> str:
        if not self.is_automatic:
            return self.algorithm
        return automatic(self.collective, self.count * self.item_bytes, workers)

    def buffer_count(self, workers: int) -> int:
        return self.count * workers if self.collective == "allgather" else self.count


@dataclass(frozen=True)
class Phase:
    """One pattern of exchanges, which all the groups carry out at once."""

    pattern: Pattern
    moves: Moves
    groups: Groups
    level: int = 0
    """Phases of one level on different groups run side by side."""
    call: LibraryCall | None = None
    """The library call that it stands for, if the library was left to choose the algorithm."""

    def steps(self) -> list[Round]:
        exchanges = self.pattern(self.moves)
        share = self.call.part(len(exchanges)) if self.call else None
        return [Round(self.groups, standing_for(share, exchange)) for exchange in exchanges]


def phases(call: Call, groups: Groups, node_of: Ints) -> Iterator[Phase]:
    """Yield the phases of a collective. `node_of` has each worker's node."""
    if call.algorithm == "two-level":
        yield from _two_level(call, groups, node_of)
    elif groups.size > 1:
        count = call.buffer_count(groups.size)
        moves = Moves(groups.size, count, call.item_bytes, call.segment_bytes)
        patterns = _PATTERNS[call.collective][call.algorithm_for(groups.size)]
        share = LibraryCall(call.collective, count * call.item_bytes, groups).part(len(patterns))
        for pattern in patterns:
            yield Phase(pattern, moves, groups, call=share if call.is_automatic else None)


def collective_steps(call: Call, groups: Groups, node_of: Ints) -> tuple[Round, ...]:
    return tuple(step for phase in phases(call, groups, node_of) for step in phase.steps())


def _two_level(call: Call, groups: Groups, node_of: Ints) -> Iterator[Phase]:
    """Use a tree within each node, and the automatic choice among the nodes' first workers."""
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
