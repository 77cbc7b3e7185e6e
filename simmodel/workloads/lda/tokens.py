"""One thread's tokens, as the samplers see them.

Names are as when the word-topic counts are shared: a row is a word. When the document-topic counts
are shared, documents and words trade places, and so do α and β.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from ...compiled.block import Block, array_field, float_field, int_field
from ...compiled.hashing import mix
from ...compiled.jit import inlined, int64
from ...compiled.vectors import LANES
from ...spec.arrays import Ints

PLAIN, FEW, MANY, LEVELLED, SPARSE = range(5)
"""Ways to draw from the one conditional distribution."""
GROUP = 32
"""Topics whose weights are summed together, so that a walk over all of them can skip."""


def padded(topics: int, multiple: int = LANES) -> int:
    return -(-topics // multiple) * multiple


def is_narrow(topics: int, longest_document: float) -> bool:
    """Whether topics and documents' counts fit in 16 bits."""
    return topics <= 2**16 and longest_document < 2**15


class Tokens(Block):
    """In order of their words' positions."""

    method = int_field()
    alpha = float_field()
    beta = float_field()
    beta_sum = float_field()
    seed = int_field()
    drawn = int_field()
    visit_starts = array_field(np.int64)
    document = array_field(np.int32)
    topic = array_field(np.uint16)
    doc_topic = array_field(np.int16)
    """Flat, with rows padded to whole vectors. The sparse sampler has lists in its place."""
    inverse = array_field(np.float32)
    """1 / (n_k + Vβ)"""
    weights = array_field(np.float32)
    """(n_wk + β) / (n_k + Vβ), for the word in hand."""
    running = array_field(np.float32)

    levels = array_field(np.int16)
    level_sums = array_field(np.int32)
    level_groups = array_field(np.int32)
    lengths = array_field(np.int32)

    list_starts = array_field(np.int64)
    list_lengths = array_field(np.int32)
    list_topics = array_field(np.uint32)
    list_counts = array_field(np.int32)
    gathered = array_field(np.float32)
    weight_groups = array_field(np.float64)


_WIDE_FIELDS = {**vars(Tokens), "topic": array_field(np.int32), "doc_topic": array_field(np.int32)}
WideTokens = cast(type[Tokens], type("WideTokens", (Block,), _WIDE_FIELDS))


@inlined
def nth_bits(seed: int, number: int) -> np.uint64:
    """SplitMix64."""
    return mix(np.uint64(seed) + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15))


@inlined
def next_uniforms(tokens: Tokens) -> tuple[np.float32, np.float32]:
    tokens.drawn += 1
    bits, unit = nth_bits(tokens.seed, tokens.drawn), np.float32(2.0**-24)
    high, low = int64(bits >> np.uint64(40)), int64(bits & np.uint64(2**24 - 1))
    return np.float32(high) * unit, np.float32(low) * unit


@inlined
def count(row: Ints, totals: Ints, topic: int, change: int) -> tuple[np.float32, np.float32]:
    """Changes the word's count and the total, and gives them."""
    at = np.uint64(topic)  # an unsigned index is not tested for counting from the end
    of_word, of_all = row[at] + change, totals[at] + change
    row[at], totals[at] = of_word, of_all
    return np.float32(of_word), np.float32(of_all)


@inlined
def reweigh(tokens: Tokens, row: Ints, totals: Ints, topic: int, change: int) -> np.float32:
    """Counts, and gives the topic's new weight."""
    of_word, of_all = count(row, totals, topic, change)
    tokens.inverse[topic] = inverse = np.float32(1) / (of_all + np.float32(tokens.beta_sum))
    return (of_word + np.float32(tokens.beta)) * inverse


@inlined
def weigh_word(tokens: Tokens, row: Ints) -> None:
    weights, inverse, beta = tokens.weights, tokens.inverse, np.float32(tokens.beta)
    for topic in range(len(row)):
        weights[topic] = (np.float32(row[topic]) + beta) * inverse[topic]
