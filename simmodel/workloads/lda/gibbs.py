"""The dense sampler in vectors of floats, word by word.

A token's draw needs the one before it, and waiting for that is most of a plain sampler's time. So
a token's masses are summed while the token before it is still left out. Putting that one back adds
some *gain* to one topic, which a second uniform then picks with chance gain / (sum + gain). The
mixture is the exact conditional. A gain is negative only under odd priors or stale totals, and the
draw is then made plainly.

Finds where a draw falls among sums.

The collapsed Gibbs sampler (Griffiths and Steyvers, 2004), as the formula reads.

    p(topic k) ∝ (n_dk + α) × (n_wk + β) / (n_k + Vβ),   with the token itself left out

It is the twin of the fast samplers, which also turn to it in their rare cases.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled.jit import inlined, int64, subroutine
from ...compiled.vectors import (
    LANES,
    Vector,
    choose,
    count_at_most,
    lane_of,
    load,
    multiply_add,
    prefetch,
    running_sum,
    spread,
    store,
    total,
)
from ...spec.arrays import Array, Ints
from .tokens import GROUP, Tokens, count, next_uniforms, reweigh, weigh_word


def search_room(vectors: int) -> int:
    """The length of a table of running sums. What is never written must hold the largest value."""
    return LANES << (vectors - 1).bit_length()


@inlined
def find_lane(lanes: Vector, target: np.float32) -> tuple[int, np.float32]:
    """And how far into it the target lies. The last lane takes what rounding leaves over."""
    sums, limit = running_sum(lanes), spread(target)
    lane = min(count_at_most(sums, limit), LANES - 1)
    return lane, np.float32(lane_of(limit - (sums - lanes), lane))


@inlined
def find_in_lane(running: Array, room: int, lane: int, rest: Any) -> int:
    """The lane's last place with at most `rest` before it, by bisection with no branch."""
    place, step = lane, room >> 1
    while step >= LANES:
        place = choose(running[place + step] <= rest, place + step, place)
        step >>= 1
    return place


@inlined
def find_in_groups(groups: Array, values: Array, topics: int, rest: Any) -> int:
    """`groups` has the sums of runs of the values."""
    group = int64(0)
    while group < len(groups) - 1 and groups[group] <= rest:
        rest -= groups[group]
        group += 1
    topic, last = group * GROUP, min((group + 1) * GROUP, topics) - 1
    while topic < last and values[topic] <= rest:
        rest -= values[topic]
        topic += 1
    return topic


@inlined
def _plain_mass(tokens: Tokens, first: int, row: Ints, totals: Ints, topic: int) -> float:
    of_document = tokens.doc_topic[first + topic] + tokens.alpha
    return float(of_document * (row[topic] + tokens.beta) / (totals[topic] + tokens.beta_sum))


@subroutine
def draw_plainly(tokens: Tokens, first: int, row: Ints, totals: Ints) -> int:
    """For the document whose counts begin at `first`."""
    rest = 0.0
    for topic in range(len(row)):
        rest += _plain_mass(tokens, first, row, totals, topic)
    rest *= float(next_uniforms(tokens)[0])
    for topic in range(len(row) - 1):
        rest -= _plain_mass(tokens, first, row, totals, topic)
        if rest < 0:
            return topic
    return len(row) - 1


@subroutine
def sample_plainly(
    tokens: Tokens, first_token: int, last_token: int, row: Ints, totals: Ints
) -> None:
    for token in range(first_token, last_token):
        first, old = tokens.document[token] * len(tokens.weights), int64(tokens.topic[token])
        tokens.doc_topic[first + old] -= 1
        count(row, totals, old, int64(-1))
        tokens.topic[token] = new = draw_plainly(tokens, first, row, totals)
        tokens.doc_topic[first + new] += 1
        count(row, totals, new, int64(1))


_ONE_HOT = np.eye(LANES, dtype=np.float32).ravel()
_TOKENS_AHEAD = 6


@subroutine
def sample_few_topics(
    tokens: Tokens, first_token: int, last_token: int, row: Ints, totals: Ints
) -> None:
    """Up to 16, for which the word's counts and the totals never leave their registers."""
    doc_topic, document, topics = tokens.doc_topic, tokens.document, len(totals)
    for topic in range(topics):
        tokens.weights[topic], tokens.inverse[topic] = row[topic], totals[topic]
        tokens.running[topic] = tokens.beta
    of_word, of_all, betas = (
        load(tokens.weights, 0),
        load(tokens.inverse, 0),
        load(tokens.running, 0),
    )
    alpha, beta = np.float32(tokens.alpha), np.float32(tokens.beta)
    beta_sum, one = np.float32(tokens.beta_sum), np.float32(1)
    last = before = int64(0)
    for token in range(first_token, last_token):
        prefetch(doc_topic, document[min(token + _TOKENS_AHEAD, len(document) - 1)] * LANES)
        first, old = document[token] * LANES, int64(tokens.topic[token])
        left = load(_ONE_HOT, old * LANES)
        of_word, of_all = of_word - left, of_all - left
        of_document = load(doc_topic, first) - left + spread(alpha)
        masses = of_document * (of_word + betas) / (of_all + spread(beta_sum))
        doc_topic[first + old] -= 1
        count(row, totals, old, int64(-1))
        gain = np.float32(0)
        if token > first_token:
            in_word, in_all = count(row, totals, last, int64(1))
            was = (np.float32(doc_topic[first + last]) + alpha) * (in_word - one + beta)
            doc_topic[before + last] += 1
            now = (np.float32(doc_topic[first + last]) + alpha) * (in_word + beta)
            gain = now / (in_all + beta_sum) - was / (in_all - one + beta_sum)
            joined = load(_ONE_HOT, last * LANES)
            of_word, of_all = of_word + joined, of_all + joined
        # The next token's load may wait for the stores above to retire, so the draw comes last.
        whole, (place, mixture) = total(masses), next_uniforms(tokens)
        new = min(count_at_most(running_sum(masses), whole * spread(place)), topics - 1)
        new = choose(mixture * (lane_of(whole, 0) + gain) < gain, last, new)
        if gain < 0:
            new = draw_plainly(tokens, first, row, totals)
        tokens.topic[token] = last = new
        before = first
    doc_topic[before + last] += 1
    count(row, totals, last, int64(1))


@inlined
def _move(tokens: Tokens, row: Ints, totals: Ints, first: int, topic: int, change: int) -> None:
    tokens.doc_topic[first + topic] += change
    tokens.weights[topic] = reweigh(tokens, row, totals, topic, change)


@inlined
def _take_out(tokens: Tokens, row: Ints, totals: Ints, token: int) -> int:
    """Gives where its document's counts begin."""
    first = int64(tokens.document[token] * len(tokens.weights))
    _move(tokens, row, totals, first, int64(tokens.topic[token]), int64(-1))
    return first


@inlined
def _mass(tokens: Tokens, first: int, topic: int) -> np.float32:
    of_document = np.float32(tokens.doc_topic[first + topic]) + np.float32(tokens.alpha)
    return np.float32(of_document * tokens.weights[topic])


@inlined
def _sum_lanes(tokens: Tokens, first: int, ahead: int) -> Vector:
    """Topic 16b + l belongs to lane l. `running` gets what lies before each topic in its lane."""
    doc_topic, weights, running = tokens.doc_topic, tokens.weights, tokens.running
    alpha, lanes = spread(tokens.alpha), spread(0)
    for block in range(len(weights) // LANES):
        at = block * LANES
        prefetch(doc_topic, ahead + at)
        store(running, at, lanes)
        lanes = multiply_add(load(doc_topic, first + at) + alpha, load(weights, at), lanes)
    return lanes


@subroutine
def draw_by_weights(tokens: Tokens, first: int, bound: np.float32) -> int:
    """Or -1, if a draw from up to `bound` falls beyond the sum. With no bound, it never does."""
    lanes = _sum_lanes(tokens, first, first)
    whole = np.float32(lane_of(total(lanes), 0))
    target = next_uniforms(tokens)[0] * max(whole, bound)
    if bound > 0 and target >= whole:
        return -1
    lane, rest = find_lane(lanes, target)
    return find_in_lane(tokens.running, len(tokens.running), lane, rest)


@subroutine
def sample_many_topics(
    tokens: Tokens, first_token: int, last_token: int, row: Ints, totals: Ints
) -> None:
    weigh_word(tokens, row)
    document, running = tokens.document, tokens.running
    first = before = _take_out(tokens, row, totals, first_token)
    last = int64(0)
    for token in range(first_token, last_token):
        ahead = document[min(token + _TOKENS_AHEAD, len(document) - 1)] * len(tokens.weights)
        lanes, gain, new = _sum_lanes(tokens, first, ahead), np.float32(0), int64(0)
        if token > first_token:
            was = _mass(tokens, first, last)
            _move(tokens, row, totals, before, last, int64(1))
            gain = _mass(tokens, first, last) - was
            if gain < 0:
                new = draw_plainly(tokens, first, row, totals)
        before = first
        # The next sum must wait for these stores to retire, so they go before the draw.
        if token + 1 < last_token:
            first = _take_out(tokens, row, totals, token + 1)
        if gain >= 0:
            whole, (place, mixture) = np.float32(lane_of(total(lanes), 0)), next_uniforms(tokens)
            lane, rest = find_lane(lanes, whole * place)
            new = min(find_in_lane(running, len(running), lane, rest), len(row) - 1)
            new = choose(mixture * (whole + gain) < gain, last, new)
        tokens.topic[token] = last = new
    _move(tokens, row, totals, before, last, int64(1))
