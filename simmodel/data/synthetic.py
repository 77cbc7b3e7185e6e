"""Corpora that are known only by their shape: what to expect of them, and how to make one.

The share of a shape's tokens that each part gets, when no document is split.

Sparse matrices that are known only by their shape, with columns that follow Zipf's law.

Generated points, in clusters.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..spec.arrays import Floats, Ints
from ..spec.workloads import CorpusShape, SkewedShape
from .corpus import BATCH_TOKENS, Corpus
from .partition import balance_ranges, even_cuts, head_length, owners_by_rank, place_head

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


_DRAWN_PER_PART, _PLACED_WORDS = 16, 2**16
TEXT_BREADTH, RATINGS_BREADTH = 0.12, 1.6
"""Some documents have rarer words than others, and some users rate more obscure items. A part of
n such needs the rows of e^x times its tokens, where x has this variance over n. Fitted by
benchmarks/default_shape.py."""


def _cut_lengths(lengths: Floats, parts: int) -> Floats:
    starts = np.append(0, np.cumsum(lengths))
    return np.diff(starts[balance_ranges(starts, parts)])


@dataclass(frozen=True)
class ByDocuments:
    """Each part holds whole documents, or whole rows of a matrix."""

    shape: CorpusShape
    has_topics: bool = False
    breadth: float = TEXT_BREADTH

    def shares(self, parts: int, draws: np.random.Generator) -> Floats:
        """Only the documents near a cut make parts unequal, so the others are not drawn."""
        count, spread = self.shape.documents, self.shape.length_spread
        undrawn = max(0, count // parts - _DRAWN_PER_PART)
        lengths = lognormal_lengths(spread, count - undrawn * parts, draws)
        return np.asarray((_cut_lengths(lengths / lengths.mean(), parts) + undrawn) / count)

    def rate_variance(self, parts: int) -> float:
        """Of a word's rate among the parts, over the square of its mean."""
        documents = max(1, self.shape.documents / parts / (1 + self.shape.length_spread**2))
        return topic_variance() / documents if self.has_topics else 0.0

    def breadth_variance(self, parts: int) -> float:
        return self.breadth / max(1, self.shape.documents / parts)


@dataclass(frozen=True)
class ByWords:
    """Each part holds whole words, or whole columns of a matrix."""

    shape: CorpusShape
    tokens_of: Callable[[Floats], Floats] = np.asarray
    """From a word's share in the law to its tokens, or to a multiple of them."""

    def shares(self, parts: int, draws: np.random.Generator) -> Floats:
        """The frequent words come in any order, with the rare ones spread evenly between them."""
        law = split_vocabulary(self.shape, 1, _PLACED_WORDS)
        head, tail = self.tokens_of(law.head_shares), self.tokens_of(law.tail_shares)
        lengths = draws.permutation(head) + tail @ law.tail_words / len(head)
        return _cut_lengths(lengths / lengths.sum(), parts)

    def rate_variance(self, parts: int) -> float:
        """The rows are then documents, of which each word has its fair share."""
        return 0.0

    def breadth_variance(self, parts: int) -> float:
        return 0.0


Division = ByDocuments | ByWords


_HALVINGS = 64


def column_law(shape: SkewedShape) -> CorpusShape:
    return CorpusShape.plain(
        documents=shape.rows, vocabulary=shape.columns, tokens=1, skew=shape.skew
    )


@functools.lru_cache(maxsize=16)
def column_lengths(shape: SkewedShape) -> Callable[[Floats], Floats]:
    """From a column's share in the law. What a full column cannot hold goes to the others."""
    law = split_vocabulary(column_law(shape), 1)

    def lengths(log_scale: float, shares: Floats) -> Floats:
        return np.asarray(np.minimum(shape.rows, np.exp(log_scale) * shares))

    low, high = -1.0, 300.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        total = float(lengths(middle, law.head_shares).sum())
        total += float(lengths(middle, law.tail_shares) @ law.tail_words)
        low, high = (middle, high) if total < shape.entries else (low, middle)
    return functools.partial(lengths, high)


def generate_cells(shape: SkewedShape, draws: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows and columns, with no cell twice: a column of n cells has one in each n-th of the rows,
    before the rows are shuffled."""
    ends = np.cumsum(column_lengths(shape)(word_shares(column_law(shape))))
    lengths = np.diff(np.rint(ends * (shape.entries / ends[-1])), prepend=0).astype(np.int64)
    lengths = draws.permutation(lengths.clip(max=shape.rows))
    columns = np.repeat(np.arange(shape.columns, dtype=np.int32), lengths)
    stratum = np.arange(len(columns)) - (np.cumsum(lengths) - lengths)[columns]
    low, high = ((stratum + side) * shape.rows // lengths[columns] for side in (0, 1))
    places = low + (draws.random(len(columns)) * (high - low)).astype(np.int64)
    places += draws.integers(shape.rows, size=shape.columns)[columns]
    return np.tile(draws.permutation(shape.rows).astype(np.int32), 2)[places], columns


def generate_points(rows: int, columns: int, clusters: int, draws: np.random.Generator) -> Floats:
    """Unit Gaussians about centres that lie a few deviations apart."""
    centres = 3 * draws.standard_normal((clusters, columns))
    points = draws.standard_normal((rows, columns))
    points += centres[draws.integers(clusters, size=rows)]
    return points
