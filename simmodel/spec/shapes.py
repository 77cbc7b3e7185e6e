"""The schemas of shapes, which stand in for data."""

from __future__ import annotations

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from .section import KeyProblem, Section
from .units import Count, Number, Positive, Share

MAX_MODES = 16
Id = Annotated[Count, Field(lt=2**31)]


PLAIN_LAW = {"skew": 1.0, "offset": 0.0, "burstiness": 1.0, "length_spread": 0.0}
"""Zipf's law with independent tokens and documents of one length. No real corpus is like that."""


class CorpusShape(Section):
    # The defaults are fitted to KOS, NIPS and AP by benchmarks/default_shape.py.
    documents: Count
    """How many there are."""
    vocabulary: Id
    """How many different words there are."""
    tokens: Count
    """The words of all documents together."""
    skew: Annotated[Number, Field(le=10)] = 1.0
    """The exponent of Zipf's law over words; 0 is a flat vocabulary."""
    offset: Number = 34.0
    """Mandelbrot's: the word of rank r has a share in proportion to (r + offset)^−skew."""
    unused: Annotated[Share, Field(lt=1)] = 0.0
    """The share of the vocabulary that no document has."""
    burstiness: Annotated[Positive, Field(ge=1, le=1000)] = 1.5
    """Words come in bursts of this many, on average, and so are in fewer documents."""
    length_spread: Annotated[Number, Field(le=10)] = 0.5
    """The standard deviation of the documents' lengths, over their mean."""

    @classmethod
    def plain(cls, **keys: float) -> Self:
        """For data that is no text: the keys that are left out follow the plain law."""
        return cls.model_validate(PLAIN_LAW | keys)


class MatrixShape(Section):
    rows: Count
    """How many rows the data has."""
    columns: Id
    """How many columns it has."""


class SparseShape(MatrixShape):
    rows: Id
    nonzeros: Count | None = None
    """Without it, the matrix is dense."""

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        _require_cells(self.nonzeros, self.dimensions)
        return self

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.rows, self.columns


class SkewedShape(SparseShape):
    skew: Annotated[Number, Field(le=10)] = 1.0
    """The exponent of Zipf's law over columns; with 0, all have as many nonzeros."""

    @property
    def entries(self) -> int:
        return self.nonzeros or self.rows * self.columns


class TensorShape(Section):
    dimensions: Annotated[tuple[Id, ...], Field(min_length=3, max_length=MAX_MODES)]
    """The length of each mode."""
    nonzeros: Count
    """How many cells hold a value."""

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        _require_cells(self.nonzeros, self.dimensions)
        return self


def _require_cells(nonzeros: int | None, dimensions: tuple[int, ...]) -> None:
    if (nonzeros or 0) > (cells := math.prod(dimensions)):
        raise KeyProblem("nonzeros", f"found {nonzeros:,}, and there are only {cells:,} cells")
