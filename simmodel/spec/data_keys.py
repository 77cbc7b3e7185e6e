"""The keys that name a workload's data file, and say how to read it."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .section import KeyProblem, Name, Section
from .shapes import MAX_MODES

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
