"""`shape`: the shape that stands in best for a corpus, a matrix or a tensor."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from ..spec.arrays import Floats, Ints
from ..spec.errors import InputError
from ..spec.files import read_bytes
from .arrays.formats import dimensions_of, is_corpus, read_array, read_signed
from .corpus import Corpus, read_corpus
from .entries import Entries
from .partition import balance_ranges

if TYPE_CHECKING:
    import pandas as pd

_WORKERS = (2, 4, 16, 64)


class Shape:
    """Its fields are the keys of a scenario's `shape`."""

    def to_json(self) -> str:
        return json.dumps(vars(self), indent=1)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([vars(self)])


@dataclass(frozen=True)
class ShapeOfCorpus(Shape):
    documents: int
    vocabulary: int
    tokens: int
    skew: float
    offset: float
    unused: float
    burstiness: float
    length_spread: float


@dataclass(frozen=True)
class ShapeOfMatrix(Shape):
    rows: int
    columns: int
    nonzeros: int


@dataclass(frozen=True)
class ShapeOfTensor(Shape):
    dimensions: list[int]
    """A list, since a tuple does not print as YAML."""
    nonzeros: int


def shape(path: str | Path) -> ShapeOfCorpus | ShapeOfMatrix | ShapeOfTensor:
    """The sizes of a matrix or a tensor, or the sizes and word law of a corpus."""
    if os.path.exists(path) and Path(path).is_fifo():  # it is read more than once
        with tempfile.TemporaryDirectory(prefix="simmodel-") as folder:
            (copy := Path(folder, Path(path).name)).write_bytes(read_bytes(Path(path)))
            return shape(copy)
    if is_corpus(Path(path)):
        return _fitted(read_corpus(Path(path)))
    return _counted(_array(Path(path)))


def shape_keys(path: Path) -> dict[str, Any]:
    """As `shape`, for a prediction: a dense table stays dense."""
    if is_corpus(path):
        return dict(vars(_fitted(read_corpus(path))))
    keys = dict(vars(_counted(array := _array(path))))
    return keys if isinstance(array, Entries) else keys | {"nonzeros": None}


def _array(path: Path) -> Entries | Floats:
    try:
        return read_array(path)
    except InputError as refusal:
        try:
            return read_signed(path)
        except InputError:
            raise refusal from None


def _counted(array: Entries | Floats) -> ShapeOfMatrix | ShapeOfTensor:
    dimensions = dimensions_of(array)
    nonzeros = len(array.values) if isinstance(array, Entries) else int(np.count_nonzero(array))
    if len(dimensions) == 2:
        return ShapeOfMatrix(dimensions[0], dimensions[1], nonzeros)
    return ShapeOfTensor(list(dimensions), nonzeros)


def _fitted(corpus: Corpus) -> ShapeOfCorpus:
    unused = min(0.999, 1 - len(_frequencies(corpus)) / corpus.vocabulary)
    fitted = fitted_law([corpus]) | {"unused": unused}
    rounded = {key: round(value, 3) for key, value in fitted.items()}
    return ShapeOfCorpus(corpus.documents, corpus.vocabulary, corpus.tokens, **rounded)


def fitted_law(corpora: Sequence[Corpus]) -> dict[str, float]:
    """The keys of a shape that do not depend on its size. Each corpus has the same weight.

    The words' law is fitted by likelihood, and the burstiness to the words that workers need.
    """
    counts = [_frequencies(corpus) for corpus in corpora]

    def log_shares(law: Floats, words: int) -> Floats:
        logs = -law[0] * np.log(np.arange(1.0, words + 1) + np.expm1(law[1]))
        return np.asarray(logs - np.logaddexp.reduce(logs))

    def surprise(law: Floats) -> float:
        return float(np.mean([-each @ log_shares(law, len(each)) / each.sum() for each in counts]))

    law = minimize(surprise, [1.0, 1.0], bounds=[(0, 10), (0, 15)]).x
    means = [each.sum() * np.exp(log_shares(law, len(each))) for each in counts]
    needed = [_distinct_words(corpus, n) for corpus in corpora for n in _WORKERS]

    def misfit(burstiness: float) -> float:
        expected = [-np.expm1(-each / n / burstiness).sum() for each in means for n in _WORKERS]
        return float(np.sum(np.log(np.divide(expected, needed)) ** 2))

    lengths = [np.diff(corpus.starts) for corpus in corpora]
    return {
        "skew": float(law[0]),
        "offset": float(np.expm1(law[1])),
        "burstiness": float(minimize_scalar(misfit, bounds=(1, 100)).x),
        "length_spread": min(10.0, float(np.mean([each.std() / each.mean() for each in lengths]))),
    }


def _frequencies(corpus: Corpus) -> Ints:
    """Of the words that occur, the most frequent first."""
    frequencies = -np.sort(-np.bincount(corpus.words, minlength=corpus.vocabulary))
    return np.asarray(frequencies[frequencies > 0])


def _distinct_words(corpus: Corpus, workers: int) -> float:
    """That a worker has, on average."""
    cuts = corpus.starts[balance_ranges(corpus.starts, workers)]
    return float(np.mean([len(np.unique(words)) for words in np.split(corpus.words, cuts[1:-1])]))
