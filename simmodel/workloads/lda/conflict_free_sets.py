"""Splits tokens into the fewest sets in which no word and no document repeats.

Tokens are the edges of a bipartite multigraph of words and documents, and a set is a colour. By
König's theorem the largest degree is enough. A greedy pass colours nearly every token, and in a
natural corpus all. For each of the rest, swapping two colours along an alternating path frees one.
"""

from __future__ import annotations

import numpy as np

from ...compiled.hashing import hashed
from ...compiled.jit import inlined, int64, kernel, subroutine
from ...spec.arrays import Ints

_EMPTY = -1
_TRIES = 20
"""The greedy pass gives up on a token after this multiple of the expected number of tries."""
_MARKS_PER_TOKEN = 8
_LOW = 2**32 - 1

# For the paths, each vertex has a hash table from colour to token, with linear probing:
# `entries[starts[v] : starts[v + 1]]`. An entry is colour × 2³² + token.


@inlined
def _home(colour: int, mask: int) -> int:
    return ((colour * 0x9E3779B1) >> 15) & mask


@inlined
def _find_slot(entries: Ints, starts: Ints, vertex: int, colour: int) -> int:
    """Return the slot in which the vertex has this colour, or would put it."""
    first = starts[vertex]
    mask = starts[vertex + 1] - first - 1
    at = _home(colour, mask)
    while entries[first + at] != _EMPTY and entries[first + at] >> 32 != colour:
        at = (at + 1) & mask
    return int64(first + at)


@inlined
def _has(entries: Ints, starts: Ints, vertex: int, colour: int) -> bool:
    return bool(entries[_find_slot(entries, starts, vertex, colour)] != _EMPTY)


@inlined
def _put(entries: Ints, starts: Ints, vertex: int, colour: int, token: int) -> None:
    entries[_find_slot(entries, starts, vertex, colour)] = (colour << 32) | token


@subroutine
def _drop(entries: Ints, starts: Ints, vertex: int, colour: int) -> None:
    """Remove a colour, and reinsert the entries after it so that no search stops at the gap."""
    first, at = starts[vertex], _find_slot(entries, starts, vertex, colour)
    mask = starts[vertex + 1] - first - 1
    entries[at] = _EMPTY
    while True:
        at = first + ((at - first + 1) & mask)
        if entries[at] == _EMPTY:
            return
        entry, entries[at] = entries[at], _EMPTY
        _put(entries, starts, vertex, entry >> 32, entry & _LOW)


@subroutine
def _swap_along_path(
    entries: Ints, starts: Ints, ends: Ints, colours: Ints, vertex: int, used: int, free: int
) -> None:
    """Free the colour `used` at the vertex. `ends` is the sum of each token's two vertices."""
    token = entries[_find_slot(entries, starts, vertex, used)] & _LOW
    _drop(entries, starts, vertex, used)
    while True:
        colours[token] = free
        _put(entries, starts, vertex, free, token)
        vertex = ends[token] - vertex
        following = entries[_find_slot(entries, starts, vertex, free)]
        _put(entries, starts, vertex, free, token)
        if following == _EMPTY:
            _drop(entries, starts, vertex, used)
            return
        token, used, free = following & _LOW, free, used


@kernel
def _colour_remaining(ends: Ints, words: Ints, starts: Ints, colours: Ints, count: int) -> None:
    """Colour the tokens that the greedy pass left without a colour."""
    entries, draws = np.full(starts[-1], _EMPTY), 0
    for token in range(len(colours)):
        if colours[token] != _EMPTY:
            _put(entries, starts, words[token], int64(colours[token]), token)
            _put(entries, starts, ends[token] - words[token], int64(colours[token]), token)
    for token in range(len(colours)):
        if colours[token] != _EMPTY:
            continue
        word, document, free = words[token], ends[token] - words[token], np.empty(2, np.int64)
        for side, vertex in enumerate((word, document)):
            while True:
                draws += 1
                free[side] = hashed(int64(1), int64(0), draws) % count
                if not _has(entries, starts, vertex, free[side]):
                    break
        if _has(entries, starts, document, free[0]):
            _swap_along_path(entries, starts, ends, colours, document, free[0], free[1])
        colours[token] = free[0]
        _put(entries, starts, word, free[0], token)
        _put(entries, starts, document, free[0], token)


@kernel
def _greedy(word_counts: Ints, documents: Ints, starts: Ints, count: int) -> Ints:
    """Colour most tokens. Each word takes the next run of colours from a circular pool.

    A colour that the document already has is traded for one further on. Document d marks its
    colours, modulo a power of two, in the bits from starts[d] on.
    """
    marks, colours = np.zeros(starts[-1] // 8, np.uint8), np.full(len(documents), _EMPTY, np.int32)
    pool, room = np.arange(count), np.full(len(starts), count)
    cursor = token = draws = 0
    for tokens in word_counts:
        left, is_first = count, token == 0
        for _ in range(tokens):
            document, at, tries = documents[token], cursor, 0
            first, mask = starts[document], starts[document + 1] - starts[document] - 1
            while tries * room[document] < _TRIES * count and tries < _TRIES * left:
                bit = first + (pool[at] & mask)
                if is_first or not marks[bit >> 3] & 1 << (bit & 7):
                    marks[bit >> 3] |= 1 << (bit & 7)
                    colours[token] = pool[at]
                    pool[cursor], pool[at] = pool[at], pool[cursor]
                    cursor, left = cursor + 1 if cursor + 1 < count else 0, left - 1
                    room[document] -= 1
                    break
                draws, tries = draws + 1, tries + 1
                at = (cursor + hashed(int64(0), int64(0), draws) % left) % count
            token += 1
    return colours


def _table_starts(sizes: Ints) -> Ints:
    """Return the starts of tables whose lengths are the powers of two above `sizes`."""
    return np.append(0, np.cumsum(1 << np.frexp(sizes)[1].astype(np.int64)))


@kernel
def _by_colour(colours: Ints, count: int) -> tuple[Ints, Ints]:
    starts, order = np.zeros(count + 2, np.int64), np.empty(len(colours), np.int64)
    for colour in colours:
        starts[colour + 2] += 1
    for colour in range(count):
        starts[colour + 2] += starts[colour + 1]
    for token in range(len(colours)):
        order[starts[colours[token] + 1]] = token
        starts[colours[token] + 1] += 1
    return order, starts[:-1]


def conflict_free_sets(word_counts: Ints, documents: Ints) -> tuple[Ints, Ints]:
    """Return an order of the tokens, set by set, and where each set starts in it.

    The tokens must be sorted by word. Putting frequent words first leaves the fewest paths to swap.
    """
    lengths = np.bincount(documents)
    degrees = np.concatenate([word_counts, lengths]).astype(np.int64)
    count = int(degrees.max(initial=0))
    marks = _table_starts(np.minimum(_MARKS_PER_TOKEN * lengths, count).clip(min=7))
    colours = _greedy(degrees[: len(word_counts)], documents, marks, count)
    if colours.min(initial=0) == _EMPTY:
        words = np.repeat(np.arange(len(word_counts)), word_counts)
        ends = words + len(word_counts) + documents
        _colour_remaining(ends, words, _table_starts(degrees + degrees // 2), colours, count)
    return _by_colour(colours, count)
