"""The keys that describe a workload's data: a file and how to read it, or a shape instead."""

from __future__ import annotations

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .section import KeyProblem, Name, Section
from .units import Count, Number, Positive, Share

MAX_MODES = 16
Id = Annotated[Count, Field(lt=2**31)]


PURE_ZIPF = {"skew": 1.0, "offset": 0.0, "burstiness": 1.0, "length_spread": 0.0}
"""Pure Zipf's law, with independent tokens and documents of equal length. No real corpus fits."""


class CorpusShape(Section):
    """The size and word statistics of a corpus."""

    # The defaults are fitted to KOS, NIPS and AP by benchmarks/default_shape.py.
    documents: Count
    """The number of documents."""
    vocabulary: Id
    """The number of distinct words."""
    tokens: Count
    """The total number of words in all documents."""
    skew: Annotated[Number, Field(le=10)] = 1.0
    """The exponent of Zipf's law for word frequencies. With 0, all words are equally frequent."""
    offset: Number = 34.0
    """Mandelbrot's offset: the frequency of the r-th word is proportional to (r + offset)^−skew."""
    unused: Annotated[Share, Field(lt=1)] = 0.0
    """The fraction of the vocabulary that occurs in no document."""
    burstiness: Annotated[Positive, Field(ge=1, le=1000)] = 1.5
    """The mean length of a burst of one word. Longer bursts put a word in fewer documents."""
    length_spread: Annotated[Number, Field(le=10)] = 0.5
    """The standard deviation of the document lengths, divided by their mean."""

    @classmethod
    def pure_zipf(cls, **keys: float) -> Self:
        """Return a shape for data that is not text. Omitted keys follow pure Zipf's law."""
        return cls.model_validate(PURE_ZIPF | keys)


class MatrixShape(Section):
    """The size of a dense matrix."""

    rows: Count
    """The number of rows."""
    columns: Id
    """The number of columns."""


class SparseShape(MatrixShape):
    """The size of a matrix that may be sparse."""

    rows: Id
    nonzeros: Count | None = None
    """The number of non-zero cells. Without it, the matrix is dense."""

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        _require_cells(self.nonzeros, self.dimensions)
        return self

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.rows, self.columns


class SkewedShape(SparseShape):
    """The size of a matrix in which some columns have more non-zeros than others."""

    skew: Annotated[Number, Field(le=10)] = 1.0
    """The exponent of Zipf's law for the non-zeros per column. With 0, all columns are alike."""

    @property
    def entries(self) -> int:
        return self.nonzeros or self.rows * self.columns


class TensorShape(Section):
    """The size of a sparse tensor."""

    dimensions: Annotated[tuple[Id, ...], Field(min_length=3, max_length=MAX_MODES)]
    """The length of each mode."""
    nonzeros: Count
    """The number of non-zero cells."""

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        _require_cells(self.nonzeros, self.dimensions)
        return self


def _require_cells(nonzeros: int | None, dimensions: tuple[int, ...]) -> None:
    if (nonzeros or 0) > (cells := math.prod(dimensions)):
        raise KeyProblem("nonzeros", f"found {nonzeros:,}, but there are only {cells:,} cells")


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
    """Which columns of a table hold the ids and the value of each entry."""

    row: Column | None = None
    """The table column that holds each entry's row id, by name or by position from 1."""
    column: Column | None = None
    """The table column that holds each entry's column id."""
    modes: Annotated[tuple[Column, ...], Field(min_length=3, max_length=MAX_MODES)] | None = None
    """For a tensor, instead of `row` and `column`: the table column of each mode's ids."""
    value: Column | None = None
    """The table column that holds each entry's value. With `none`, every entry is 1."""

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
    """The keys that name a data file and say how to read it."""

    data: Name | None = None
    """The path of the data file, relative to this file."""
    format: Format | None = None
    """The format of the data file. By default it is detected from the content."""
    columns: Columns | None = None
    """Which columns of a table of triplets hold the ids and the value."""
    ignore: Annotated[tuple[Column, ...], BeforeValidator(_listed)] | None = None
    """The columns of a table to leave out, by name or by position from 1."""
    header: bool | None = None
    """Whether a table's first line holds column names. By default it does if it holds words."""

    @model_validator(mode="after")
    def _has_a_file_to_read(self) -> Self:
        given = [key for key in READING_KEYS if getattr(self, key, None) is not None]
        if given and not (self.data or getattr(self, "sample", None)):
            raise KeyProblem(given[0], "this key applies to a data file, but none is given")
        if self.columns and self.format not in (None, "triplets", "tns"):
            raise KeyProblem("columns", f"this key needs format triplets, not {self.format}")
        return self
