"""Finds the heaviest fibres of a sparse tensor, from which its components start.

A fibre is a tensor of rank one. From a random start alone, the components of a very sparse tensor
converge to whichever entries they meet first, and often several to the same ones.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data.sparse import Entries
from ...spec.arrays import Floats, Ints

_CANDIDATES_PER_COMPONENT = 4
"""The number of fibres to consider in each mode."""
_LONG_FIBRE_ENTRIES = 1.5
"""If fibres have this many entries on average, a random start finds larger patterns."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Spikes:
    """The entries that are added to one factor's random start."""

    rows: Ints
    columns: Ints
    values: Floats

    def add_to(self, out: Floats, ids: Ints, columns: slice) -> None:
        """Add the spikes to `out`, which holds these `columns` of the rows with sorted `ids`."""
        places = np.searchsorted(ids, self.rows).clip(max=len(ids) - 1)
        here = (ids[places] == self.rows) & (columns.start <= self.columns)
        here &= self.columns < columns.stop
        out[places[here], self.columns[here] - columns.start] += self.values[here]


def _heaviest(entries: Entries, mode: int, count: int) -> list[Ints] | None:
    """Return the entries of each of the heaviest fibres, or None if fibres are long."""
    keys = np.zeros(len(entries.values), np.uint64)  # a hash of the other indices names a fibre
    for other, rows in enumerate(entries.indices):
        if other != mode:
            keys = (keys + rows.astype(np.uint64)) * _HASH_MULTIPLIER
            keys ^= keys >> np.uint64(29)
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
    if len(order) >= _LONG_FIBRE_ENTRIES * len(firsts):
        return None
    weights = np.add.reduceat(entries.values[order] ** 2, firsts)
    edges = np.append(firsts, len(order))
    heaviest = np.argsort(-weights, kind="stable")[:count]
    return [np.sort(order[edges[fibre] : edges[fibre + 1]]) for fibre in heaviest]


def _disjoint(fibres: list[tuple[int, Ints]], values: Floats) -> Iterator[tuple[int, Ints]]:
    """Yield fibres with their modes, heaviest first, without entries that are already taken."""
    waiting = [(-float(values[fibre] @ values[fibre]), n) for n, (_, fibre) in enumerate(fibres)]
    heapq.heapify(waiting)
    taken = np.zeros(len(values), bool)
    while waiting:
        mode, fibre = fibres[number := heapq.heappop(waiting)[1]]
        if len(left := fibre[~taken[fibre]]) == len(fibre):
            taken[fibre] = True
            yield mode, fibre
        elif len(left):
            fibres[number] = mode, left
            heapq.heappush(waiting, (-float(values[left] @ values[left]), number))


def build_spikes(entries: Entries, rank: int) -> tuple[Spikes, ...]:
    """Return each factor's spikes, or nothing. A component's spikes multiply out to its fibre."""
    modes, fibres = len(entries.dimensions), list[tuple[int, Ints]]()
    for mode in range(modes):
        if (heaviest := _heaviest(entries, mode, _CANDIDATES_PER_COMPONENT * rank)) is None:
            return ()
        fibres += [(mode, fibre) for fibre in heaviest]
    chosen = _disjoint(fibres, entries.values)
    parts: list[list[tuple[Ints, Ints, Floats]]] = [[] for _ in range(modes)]
    for column, (along, fibre) in enumerate(itertools.islice(chosen, rank)):
        values = entries.values[fibre]
        length = np.linalg.norm(values)
        for mode, rows in enumerate(entries.indices):
            at, shape = (fibre, values / length) if mode == along else (fibre[:1], np.ones(1))
            parts[mode].append((rows[at], np.full(len(at), column), shape * length ** (1 / modes)))
    return tuple(Spikes(*map(np.concatenate, zip(*part, strict=True))) for part in parts)
