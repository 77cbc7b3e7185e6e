"""`shape`: the shape that stands in best for a corpus, a matrix or a tensor."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from ..spec.arrays import Floats, Ints
from ..spec.data import Column, DataKeys
from ..spec.errors import InputError, suggestion
from ..spec.yaml_files import Document, checked
from .corpus import Corpus, corpus_in
from .formats.source import FORMAT_NAMES, DataFile, Purpose, Source, opened
from .partition import balance_ranges
from .reading import read_source
from .sparse import Entries

if TYPE_CHECKING:
    import pandas as pd

_WORKERS = (2, 4, 16, 64)
_PURPOSES = {purpose.value: purpose for purpose in Purpose} | {"cvb": Purpose.CORPUS}


class Shape:
    """Its fields are the keys of a scenario's `shape`. Its `notes` say how the file was read."""

    __slots__ = ("notes",)
    notes: tuple[str, ...]

    def to_json(self) -> str:
        return json.dumps(vars(self), indent=1)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame([vars(self)])


@dataclass
class ShapeOfCorpus(Shape):
    documents: int
    vocabulary: int
    tokens: int
    skew: float
    offset: float
    unused: float
    burstiness: float
    length_spread: float


@dataclass
class ShapeOfMatrix(Shape):
    rows: int
    columns: int
    nonzeros: int | None
    """None where the workload keeps the matrix dense."""


@dataclass
class ShapeOfTensor(Shape):
    dimensions: list[int]
    """A list, since a tuple does not print as YAML."""
    nonzeros: int


FileShape = ShapeOfCorpus | ShapeOfMatrix | ShapeOfTensor


class _Keys(DataKeys):
    label: Column | None = None


def shape(
    path: str | Path,
    kind: str | None = None,
    *,
    format: str | None = None,
    columns: Mapping[str, Any] | None = None,
    label: str | int | None = None,
    ignore: Sequence[str | int] | None = None,
    header: bool | None = None,
) -> FileShape:
    """The sizes of a matrix or a tensor, or the sizes and word law of a corpus.

    The file is read as a workload of this `kind` reads it, and the other arguments are its keys.
    """
    given = {"format": format, "columns": columns, "label": label, "ignore": ignore}
    keys = checked(_Keys, Document.given({"data": str(path), "header": header, **given}, ""))
    kind = kind.lower() if kind else "linear" if label else None
    if kind not in _PURPOSES:
        problem = f"found {kind!r:.40}; {suggestion(str(kind), filter(None, _PURPOSES))}"
        raise InputError(problem, key=("kind",))
    if label and kind != "linear":
        raise InputError(f"only linear has labels, and the kind is {kind}", key=("label",))
    return shape_of(DataFile.of(keys), kind)


def shape_of(file: DataFile, kind: str | None) -> FileShape:
    with opened(file, _PURPOSES[kind]) as source:
        if kind is None and source.format in ("uci", "lda-c"):
            source.purpose = Purpose.CORPUS
        found = _fitted(corpus_in(source)) if source.purpose is Purpose.CORPUS else _counted(source)
    found.notes = (f"The file's format is {FORMAT_NAMES[source.format]}.", *source.notes)
    return found


def _counted(source: Source) -> ShapeOfMatrix | ShapeOfTensor:
    data = read_source(source)
    array, dimensions = data.array, data.dimensions
    nonzeros = len(array.values) if isinstance(array, Entries) else int(np.count_nonzero(array))
    if len(dimensions) > 2:
        return ShapeOfTensor(list(dimensions), nonzeros)
    keeps_dense = source.purpose in (Purpose.MATRIX, Purpose.POINTS)
    stays_dense = keeps_dense and not isinstance(array, Entries)
    return ShapeOfMatrix(dimensions[0], dimensions[1], None if stays_dense else nonzeros)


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
