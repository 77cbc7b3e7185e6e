"""The dense sampler in 16-bit integers, for hundreds of topics and more.

A word's weights are scaled, and each is split into a whole *level* and a fraction. That splits the
conditional into three buckets:

    n_dk × level,   by integer dot products;
    α × level,   kept as running totals;
    (n_dk + α) × fraction,   which is under N_d + Kα.

The third bucket is given that whole bound, which about one draw in a thousand hits. Such a draw is
resolved slowly, and is repeated if it missed the true mass, so the sampler is exact. As in
gibbs.py, the dot product does not wait for the previous token.
"""

from __future__ import annotations

import numpy as np

from ...compiled.jit import inlined, int64, subroutine
from ...compiled.vectors import (
    Vector,
    add_pair_products,
    as_floats,
    choose,
    lane_of,
    load_pairs,
    prefetch,
    same_sums,
    store_sums,
    total,
)
from ...spec.arrays import Ints
from .gibbs import (
    GROUP,
    Tokens,
    draw_by_weights,
    find_in_groups,
    find_in_lane,
    find_lane,
    next_uniforms,
    reweigh,
    weigh_word,
)

STEP = 2 * GROUP
"""Topics per turn of the inner loop. It reads past a row's end, where the levels are zero."""
_MAX_LEVEL = 2**15 - 1
_HEADROOM, _SPARE_TOKENS = 1.25, 3
_TOKENS_AHEAD = 2
_ONES = np.ones(GROUP, np.int16)


@inlined
def _quantize_word(tokens: Tokens, row: Ints, one_token: np.float32) -> np.float32:
    """Compute a word's levels and return their scale, which leaves room for them to grow."""
    weigh_word(tokens, row)
    weights, levels, groups = tokens.weights, tokens.levels, tokens.level_groups
    # Positive floats are ordered as their bits are, and a maximum of integers is vectorized.
    bits, heaviest = weights.view(np.int32), np.int32(0)
    for topic in range(len(row)):
        heaviest = max(heaviest, bits[topic])
    most = _HEADROOM * np.int32(heaviest).view(np.float32) + _SPARE_TOKENS * one_token
    scale = np.float32(_MAX_LEVEL / most)
    for topic in range(len(row)):
        levels[topic] = np.int32(weights[topic] * scale)
    ones = load_pairs(_ONES, 0)
    for group in range(len(groups)):
        sums = add_pair_products(same_sums(0), load_pairs(levels, group * GROUP), ones)
        groups[group] = np.int32(lane_of(total(as_floats(sums)), 0))
    return scale


@inlined
def _requantize(
    tokens: Tokens, row: Ints, totals: Ints, topic: int, change: int, scale: np.float32
) -> tuple[int, bool]:
    """Change a topic's counts. Return the rise of its level, and whether the level still fits."""
    scaled = reweigh(tokens, row, totals, topic, change) * scale
    level = int64(min(scaled, np.float32(_MAX_LEVEL)))
    rise = level - tokens.levels[topic]
    tokens.levels[topic] = level
    tokens.level_groups[np.uint64(topic) // np.uint64(GROUP)] += rise
    return rise, level < _MAX_LEVEL


@inlined
def _sum_lanes(tokens: Tokens, first: int, ahead: int) -> Vector:
    """Topics 32b + 2l and the next belong to lane l. `level_sums` gets what lies before them."""
    doc_topic, levels, running = tokens.doc_topic, tokens.levels, tokens.level_sums
    sums = same_sums(0)
    for step in range(len(levels) // STEP):
        for half in range(2):
            at = step * STEP + half * GROUP
            prefetch(doc_topic, ahead + at)
            store_sums(running, at >> 1, sums)
            sums = add_pair_products(
                sums, load_pairs(doc_topic, first + at), load_pairs(levels, at)
            )
    return as_floats(sums)


@subroutine
def _draw_fraction(
    tokens: Tokens, first: int, row: Ints, scale: np.float32, bound: np.float32
) -> int:
    weigh_word(tokens, row)
    weights, levels = tokens.weights, tokens.levels
    for topic in range(len(row)):
        weights[topic] = weights[topic] * scale - np.float32(levels[topic])
    topic = draw_by_weights(tokens, first, bound)
    if topic < 0:
        weigh_word(tokens, row)
        topic = draw_by_weights(tokens, first, np.float32(0))
    return min(topic, len(row) - 1)


@subroutine
def _sample_at_one_scale(
    tokens: Tokens, first_token: int, last_token: int, row: Ints, totals: Ints
) -> int:
    """Return the next token. Stop early if a level overflows, or falls as a token is put back."""
    doc_topic, document, levels = tokens.doc_topic, tokens.document, tokens.levels
    running, topics, stride = tokens.level_sums, len(row), len(tokens.weights)
    alpha, prior = np.float32(tokens.alpha), np.float32(tokens.alpha * len(row))
    first = before = int64(document[first_token] * stride)
    old = last = int64(tokens.topic[first_token])
    doc_topic[first + old] -= 1
    reweigh(tokens, row, totals, old, int64(-1))
    scale, fits = _quantize_word(tokens, row, tokens.inverse[old]), True
    level_sum = int64(0)
    for group in range(len(tokens.level_groups)):
        level_sum += tokens.level_groups[group]

    for token in range(first_token, last_token):
        ahead = document[min(token + _TOKENS_AHEAD, len(document) - 1)] * stride
        lanes = _sum_lanes(tokens, first, ahead)
        was = now = doc_topic[first + last] * levels[last]
        if token > first_token:
            doc_topic[before + last] += 1
            rise, last_fits = _requantize(tokens, row, totals, last, int64(1), scale)
            level_sum, fits = level_sum + rise, fits and last_fits
            now = doc_topic[first + last] * levels[last]
        before = first
        if now < was or not fits:
            last, last_token = int64(tokens.topic[token]), token  # puts this one back as it was
            break

        summed = np.float32(lane_of(total(lanes), 0))
        of_document = summed + np.float32(now - was)
        of_levels = of_document + alpha * np.float32(level_sum)
        bound = np.float32(tokens.lengths[document[token]]) + prior
        place, within = next_uniforms(tokens)
        target, new = place * (of_levels + bound), int64(-1)
        if target >= of_levels:
            new = _draw_fraction(tokens, first, row, scale, bound)
        elif target >= of_document:
            new = find_in_groups(tokens.level_groups, levels, topics, int64(within * level_sum))

        old, had = int64(-1), int64(0)
        if token + 1 < last_token:
            old = int64(tokens.topic[token + 1])
            had, first = doc_topic[before + old] * levels[old], document[token + 1] * stride
            doc_topic[first + old] -= 1
            rise, fits = _requantize(tokens, row, totals, old, int64(-1), scale)
            level_sum += rise
        if new < 0:
            lane, rest = find_lane(lanes, target)
            place_found = find_in_lane(running, len(running), lane, np.int32(rest))
            even = 2 * place_found
            # Two topics have changed since the sums were taken.
            mass = doc_topic[before + even] * levels[even]
            mass = choose(even == last, was, choose(even == old, had, mass))
            new = min(even + (np.int32(rest) - running[place_found] >= mass), topics - 1)
            new = choose(target >= summed, last, new)
        tokens.topic[token] = last = new
    doc_topic[before + last] += 1
    reweigh(tokens, row, totals, last, int64(1))
    return last_token


@inlined
def sample_quantized(
    tokens: Tokens, first_token: int, last_token: int, row: Ints, totals: Ints
) -> None:
    while first_token < last_token:
        first_token = _sample_at_one_scale(tokens, first_token, last_token, row, totals)
