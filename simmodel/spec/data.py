"""The keys that name a workload's data file, and say how to read it.

The schemas of shapes, which stand in for data.
"""

from __future__ import annotations

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .section import KeyProblem, Name, Section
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


READING_KEYS = ("format", "columns", "label", "ignore", "header", "sparse")
Format = Literal["triplets", "dense", "uci", "lda-c", "svmlight", "matrix-market", "tns"]


def _name_or_position(value: object) -> object:
    if not isinstance(value, str) and (type(value) is not int or value < 1):
        raise ValueError(f"found {value!r:.60}, expected a column's name or its position from 1")
    return value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Column = Annotated[int | str, BeforeValidator(_name_or_position)]


class Columns(Section):
    row: Column | None = None
    """The column that holds the row of each entry, by name or by position from 1."""
    column: Column | None = None
    """The one that holds its column."""
    modes: Annotated[tuple[Column, ...], Field(min_length=3, max_length=MAX_MODES)] | None = None
    """For a tensor, in place of `row` and `column`: a column for each mode."""
    value: Column | None = None
    """The one that holds its value. With `none`, each entry is 1."""

    @model_validator(mode="after")
    def _names_all_ids_or_none(self) -> Self:
        if (self.row is None) != (self.column is None):
            raise ValueError("give both `row` and `column`, or neither")
        if self.row is not None:
            self.require_one_of("row", "modes")
        return self

    @property
    def ids(self) -> tuple[Column, ...]:
        return self.modes or tuple(each for each in (self.row, self.column) if each is not None)

    @property
    def has_no_value(self) -> bool:
        return isinstance(self.value, str) and self.value.lower() == "none"


class DataKeys(Section):
    data: Name | None = None
    """A data file, by its path from this file."""
    format: Format | None = None
    """What the data file holds; by default its content shows that."""
    columns: Columns | None = None
    """Which columns of a table of triplets hold the ids and the value."""
    ignore: Annotated[tuple[Column, ...], BeforeValidator(_listed)] | None = None
    """The columns of a table to leave out, by name or by position from 1."""
    header: bool | None = None
    """Whether a table starts with its columns' names; by default it does if they are words."""

    @model_validator(mode="after")
    def _has_a_file_to_read(self) -> Self:
        given = [key for key in READING_KEYS if getattr(self, key, None) is not None]
        if given and not (self.data or getattr(self, "sample", None)):
            raise KeyProblem(given[0], "this says how to read a data file, and there is none")
        if self.columns and self.format not in (None, "triplets", "tns"):
            raise KeyProblem("columns", f"this is for triplets, and the format is {self.format}")
        return self
