"""From a corpus to a sampler's tokens and back, with no temporary as long as the corpus.

A sampler's way through its words: alone, or beside other threads.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...compiled.jit import inlined, int64, kernel, nonallocating_kernel
from ...compiled.vectors import LANES, aligned_zeros
from ...program.workload import LOCK_A_UNIT, RACING, Guard, lock, unlock
from ...spec.arrays import Array, Ints
from .gibbs import sample_few_topics, sample_many_topics, sample_plainly, search_room
from .integer_gibbs import STEP, sample_by_levels
from .sparse_gibbs import listed_counts, sample_sparsely
from .tokens import FEW, GROUP, LEVELLED, MANY, PLAIN, SPARSE, Tokens, WideTokens, nth_bits, padded

MOST_TOPICS_IN_FLOATS = 256


@inlined
def _first_topic(seed: int, token: int, topics: int) -> int:
    return int64((nth_bits(seed, token) >> np.uint64(24)) * np.uint64(topics) >> np.uint64(40))


@nonallocating_kernel
def count_first_rows(words: Ints, position_of: Ints, seed: int, first: int, rows: Ints) -> None:
    """`rows` starts at position `first`."""
    for token in range(len(words)):
        slot = position_of[words[token]] - first
        if 0 <= slot < len(rows):
            rows[slot, _first_topic(seed, token, rows.shape[1])] += 1


@nonallocating_kernel
def count_first_totals(tokens: int, seed: int, totals: Ints) -> None:
    for token in range(tokens):
        totals[_first_topic(seed, token, len(totals))] += 1


@nonallocating_kernel
def lay_out(
    tokens: Tokens, starts: Ints, words: Ints, places: Ints, seed: int, topics: int
) -> None:
    """A counting sort of these documents' tokens. `places` has where each word's next one goes."""
    for document in range(len(starts) - 1):
        for token in range(starts[document], starts[document + 1]):
            place, topic = places[words[token]], _first_topic(seed, token, topics)
            places[words[token]] += 1
            tokens.document[place], tokens.topic[place] = document, topic
            if tokens.method != SPARSE:
                tokens.doc_topic[document * len(tokens.weights) + topic] += 1


@nonallocating_kernel
def count_snapshot(
    topics: Ints, starts: Ints, words: Ints, places: Ints, word_topic: Ints, doc_topic: Ints
) -> None:
    """Goes the way of `lay_out`."""
    for document in range(len(starts) - 1):
        for word in words[starts[document] : starts[document + 1]]:
            topic = topics[places[word]]
            places[word] += 1
            word_topic[word, topic] += 1
            doc_topic[document, topic] += 1


def _zeros(length: int, dtype: DTypeLike) -> Array:
    """Aligned, and with room after the end for a vector that overruns it."""
    words = (length + 2 * STEP) * np.dtype(dtype).itemsize // 4 + 1
    return aligned_zeros((1, words), np.int32).reshape(-1).view(dtype)[:length]


def method_for(sampler: str, topics: int, narrow: bool) -> int:
    if sampler == "sparse":
        return SPARSE
    if topics <= LANES:
        return FEW
    return LEVELLED if narrow and topics > MOST_TOPICS_IN_FLOATS else MANY


def empty_tokens(method: int, topics: int, lengths: Ints, narrow: bool, **values: Any) -> Tokens:
    """With room for documents of these lengths."""
    size, width = int(lengths.sum()), padded(topics, GROUP if method == SPARSE else LANES)
    tokens = (Tokens if narrow else WideTokens)(
        method=method,
        document=np.empty(size, np.int32),
        topic=np.empty(size, np.uint16 if narrow else np.int32),
        inverse=_zeros(width, np.float32),
        weights=_zeros(width, np.float32),
        running=_zeros(search_room(width // LANES), np.float32),
        **values,
    )
    tokens.running[width:] = np.inf
    if method == SPARSE:
        room = -(-np.minimum(lengths, topics) // LANES) * LANES
        tokens.list_starts, tokens.list_lengths = np.cumsum(room) - room, np.zeros(len(room))
        tokens.list_topics = _zeros(int(room.sum()), np.uint32)
        tokens.list_counts = _zeros(int(room.sum()), np.int32)
        tokens.gathered, tokens.weight_groups = _zeros(width, np.float32), np.zeros(width // GROUP)
        return tokens
    tokens.doc_topic = _zeros(len(lengths) * width, np.int16 if narrow else np.int32)
    if method == LEVELLED:
        tokens.levels, tokens.lengths = _zeros(padded(topics, STEP), np.int16), lengths
        tokens.level_groups = np.zeros(padded(topics, GROUP) // GROUP)
        tokens.level_sums = _zeros(search_room(len(tokens.levels) // GROUP), np.int32)
        tokens.level_sums[len(tokens.levels) // 2 :] = np.iinfo(np.int32).max
    return tokens


def document_counts(tokens: Tokens, topics: int) -> Ints:
    if tokens.method == SPARSE:
        return listed_counts(tokens, topics)
    return tokens.doc_topic.reshape(-1, padded(topics))[:, :topics]


_SAMPLERS: dict[int, Any] = {
    PLAIN: sample_plainly,
    FEW: sample_few_topics,
    MANY: sample_many_topics,
    LEVELLED: sample_by_levels,
    SPARSE: sample_sparsely,
}
_sample = sample_plainly
"""Stands for any of them."""


@inlined
def _invert(tokens: Tokens, totals: Ints) -> None:
    inverse, beta_sum = tokens.inverse, np.float32(tokens.beta_sum)
    for topic in range(len(totals)):
        inverse[topic] = np.float32(1) / (np.float32(totals[topic]) + beta_sum)


def _alone(tokens: Tokens, first_visit: int, rows: Ints, slots: Ints, totals: Ints) -> None:
    _invert(tokens, totals)
    for place in range(len(slots)):
        visit, starts = first_visit + place, tokens.visit_starts
        _sample(tokens, starts[visit], starts[visit + 1], rows[slots[place]], totals)


def _guarded(
    tokens: Tokens, first_visit: int, rows: Ints, slots: Ints, totals: Ints, guard: Guard
) -> None:
    _invert(tokens, totals)
    seen, copy = np.empty(len(totals), np.int32), np.empty(len(totals), np.int32)
    for turn in range(len(slots)):
        place = (guard.start + turn) % len(slots)
        visit, slot = first_visit + place, slots[place]
        row, first, last = rows[slot], tokens.visit_starts[visit], tokens.visit_starts[visit + 1]
        if guard.mode == RACING:
            for topic in range(len(row)):
                seen[topic] = copy[topic] = row[topic]
            _sample(tokens, first, last, copy, totals)
            lock(guard, slot, visit)  # cheaper than an atomic sum for each changed topic
            for topic in range(len(row)):
                row[topic] += copy[topic] - seen[topic]
            unlock(guard, slot)
            continue
        held = 1 if guard.mode == LOCK_A_UNIT else last - first
        for token in range(first, last, held):
            lock(guard, slot, visit)
            _sample(tokens, token, token + held, row, totals)
            unlock(guard, slot)


@functools.cache
def sweep_of(method: int, guarded: bool) -> Callable[..., None]:
    """A kernel for each sampler, so that a run compiles only its own.

    Numba cannot cache a closure over a compiled function, so this is a copy with other globals.
    """
    template, sample = _guarded if guarded else _alone, _SAMPLERS[method]
    copy = FunctionType(template.__code__, globals() | {"_sample": sample})
    copy.__qualname__ = f"{template.__name__}_{sample.__name__}"
    return kernel(copy) if guarded else nonallocating_kernel(copy)
