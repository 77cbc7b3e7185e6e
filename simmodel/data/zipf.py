"""Corpora that are known only by their shape: what to expect of them, and how to make one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..spec.arrays import Floats, Ints
from ..spec.workloads import CorpusShape
from .corpus import BATCH_TOKENS, Corpus
from .partition import even_cuts, head_length, owners_by_rank, place_head

_TAIL_BINS = 1000
_PLANTED_TOPICS = 16
_ON_TOPIC = 0.8


def _weights(shape: CorpusShape, ranks: Floats) -> Floats:
    """An unused word keeps a vanishing weight, so that nothing divides by zero."""
    used = ranks <= max(1, round(shape.vocabulary * (1 - shape.unused)))
    return np.where(used, ((ranks + shape.offset) / (1 + shape.offset)) ** -shape.skew, 1e-100)


def transposed(shape: CorpusShape) -> CorpusShape:
    """With documents as its words.

    Lengths in proportion to r^−s have the variance s² / (1 − 2 s) of their mean's square.
    """
    spread = shape.length_spread
    return CorpusShape.plain(
        documents=shape.vocabulary,
        vocabulary=shape.documents,
        tokens=shape.tokens,
        skew=spread * (math.hypot(1, spread) - spread),
        burstiness=shape.burstiness,
    )


def word_shares(shape: CorpusShape) -> Floats:
    weights = _weights(shape, np.arange(1.0, shape.vocabulary + 1))
    return np.asarray(weights / weights.sum())


def _topic_boosts() -> tuple[Floats, Floats]:
    """A word's planted topic is none, one or both of a document's two favourites.

    Gives the chance of each, and the word's rate in such a document over its mean rate.
    """
    one = 1 / _PLANTED_TOPICS
    chances = np.array([(1 - one) ** 2, 2 * one * (1 - one), one**2])
    return chances, 1 - _ON_TOPIC + _ON_TOPIC * _PLANTED_TOPICS * np.array([0, 0.5, 1])


def topic_variance() -> float:
    """Of a word's rate among documents, over the square of its mean."""
    chances, boosts = _topic_boosts()
    return float(chances @ boosts**2 - 1)


def documents_with(shape: CorpusShape, shares: Floats, kept: float = 1.0) -> Floats:
    """How many documents are expected to have a word of each share, among the `kept` tokens."""
    chances, boosts = _topic_boosts()
    bursts = kept * shape.tokens / shape.documents / (1 + kept * (shape.burstiness - 1))
    return np.asarray(shape.documents * -np.expm1(-bursts * np.outer(shares, boosts)) @ chances)


@dataclass(frozen=True)
class SplitVocabulary:
    """A vocabulary cut as `balance_rows` cuts it: frequent words one by one, the rest in bins."""

    vocabulary: int
    burstiness: float
    head_shares: Floats
    head_owners: Ints
    tail_shares: Floats
    tail_words: Ints
    dealt: Ints
    """How many words of the tail each part gets."""

    @property
    def rows(self) -> Ints:
        return np.bincount(self.head_owners, minlength=len(self.dealt)) + self.dealt

    def _by_part(self, head: Floats, tail: Floats) -> Floats:
        each = tail @ self.tail_words / max(1, float(self.tail_words.sum()))
        return np.asarray(np.bincount(self.head_owners, head, len(self.dealt)) + each * self.dealt)

    def sums(self, of_share: Callable[[Floats], Floats]) -> list[Floats]:
        """For each part, of each row that the function gives for words of these shares."""
        return list(map(self._by_part, of_share(self.head_shares), of_share(self.tail_shares)))

    def tokens(self, total: float) -> Floats:
        return total * self._by_part(self.head_shares, self.tail_shares)

    def heaviest(self, total: float) -> Floats:
        """The tokens of each part's most frequent word."""
        shares = np.zeros(len(self.dealt))
        np.maximum.at(shares, self.head_owners, self.head_shares)
        return total * shares

    def distinct_words(self, tokens: float) -> Floats:
        """A word of share p is among n bursts with probability 1 − exp(−np)."""
        shares = self.head_shares, self.tail_shares
        return self._by_part(*(-np.expm1(-tokens * share / self.burstiness) for share in shares))

    def word_at_position(self) -> Ints:
        owners = owners_by_rank(self.head_owners, self.vocabulary, len(self.dealt))
        return np.argsort(owners, kind="stable")


@functools.lru_cache(maxsize=64)
def split_vocabulary(shape: CorpusShape, parts: int, least_head: int = 0) -> SplitVocabulary:
    head = max(head_length(shape.vocabulary, parts), min(least_head, shape.vocabulary))
    edges = np.unique(np.geomspace(head, shape.vocabulary, _TAIL_BINS).round().astype(np.int64))
    words = np.diff(edges)
    first = _weights(shape, np.arange(1.0, head + 1))
    rest = _weights(shape, (edges[:-1] + edges[1:] + 1) / 2)
    total = first.sum() + rest @ words
    whole, extra = divmod(shape.vocabulary - head, parts)
    dealt = whole + (np.arange(parts) < extra)
    return SplitVocabulary(
        shape.vocabulary,
        shape.burstiness,
        first / total,
        place_head(first, parts) if parts > 1 else np.zeros(head, int),
        rest / total,
        words,
        dealt,
    )


def lognormal_lengths(spread: float, count: int, draws: np.random.Generator) -> Floats:
    """Their standard deviation over their mean is `spread`."""
    return draws.lognormal(0, np.sqrt(np.log1p(spread**2)), count)


def _document_starts(shape: CorpusShape, draws: np.random.Generator) -> Ints:
    if not shape.length_spread:
        return even_cuts(shape.tokens, shape.documents)
    ends = np.cumsum(lognormal_lengths(shape.length_spread, shape.documents, draws))
    return np.append(0, np.rint(ends / ends[-1] * shape.tokens).astype(np.int64))


def generate_corpus(shape: CorpusShape, draws: np.random.Generator) -> Corpus:
    """Words follow the shape overall, and each document favours two planted topics.

    A topic is a run of words in a shuffled vocabulary. Drawing a topic by its mass and a word
    within it leaves each word's share as it was.
    """
    order = draws.permutation(shape.vocabulary).astype(np.int32)
    cumulative = np.cumsum(word_shares(shape)[order])
    starts = _document_starts(shape, draws)
    favourites = draws.integers(_PLANTED_TOPICS, size=(shape.documents, 2), dtype=np.int8)
    words = np.empty(shape.tokens, np.int32)
    for first in range(0, shape.tokens, BATCH_TOKENS):
        bounds = starts.clip(first, first + BATCH_TOKENS) - first
        ranks = np.searchsorted(cumulative, _places(shape, bounds, favourites, draws))
        words[first : first + BATCH_TOKENS] = order[ranks.clip(max=shape.vocabulary - 1)]
    return Corpus(shape.vocabulary, starts, words)


def _places(
    shape: CorpusShape, starts: Ints, favourites: Ints, draws: np.random.Generator
) -> Floats:
    """Where in the vocabulary's mass each token falls."""
    tokens, favourites = int(starts[-1]), np.repeat(favourites, np.diff(starts), axis=0)
    topic = np.where(draws.random(tokens, np.float32) < 0.5, favourites[:, 0], favourites[:, 1])
    place = draws.random(tokens)
    on_topic = draws.random(tokens, np.float32) < _ON_TOPIC
    place[on_topic] = (topic[on_topic] + place[on_topic]) / _PLANTED_TOPICS
    if shape.burstiness > 1:
        fresh = draws.random(tokens, np.float32) * shape.burstiness < 1
        fresh[starts[starts < tokens]] = True
        place = place[fresh][np.cumsum(fresh) - 1]
    return place
