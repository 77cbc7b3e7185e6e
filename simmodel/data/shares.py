"""The share of a shape's tokens that each part gets, when no document is split."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..spec.arrays import Floats
from ..spec.workloads import CorpusShape
from .partition import balance_ranges
from .zipf import lognormal_lengths, split_vocabulary, topic_variance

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
