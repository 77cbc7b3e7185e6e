"""A user's workload, written as if for one process.

The data is a list of *entries*, such as ratings or tokens. Each names one *row* of the shared
model, such as its item or word, and one *owner*, such as its user or document. An owner's entries
all stay on one worker, with a row of the model that is the owner's own.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..spec.plugins import WorkloadPluginSpec


@dataclass
class Data:
    """One item of each array for each entry. Rows and owners are numbered from 0."""

    row: NDArray[np.integer[Any]]
    owner: NDArray[np.integer[Any]]
    value: NDArray[Any]
    """Numbers of any shape and type."""


@dataclass
class Model:
    shared: NDArray[Any]
    """Rows × width. Where workers change copies of a row at once, their changes are added up."""
    own: NDArray[Any] = field(default_factory=lambda: np.zeros((0, 0)))
    """Owners × any width, if owners keep anything."""


@dataclass
class Batch(Data):
    """Some of a worker's entries, grouped by row. They number only the rows and owners at hand.

    Changes to `value` last, so it can hold an entry's own state.
    """

    iteration: int
    """From 0."""
    copies: NDArray[np.floating[Any]]
    """For each row at hand, how many copies of it may be changing at once. Under A and B, one."""
    _generator: Callable[[], np.random.Generator] = field(repr=False)

    @cached_property
    def draws(self) -> np.random.Generator:
        """Seeded by the scenario, and different for each batch."""
        return self._generator()


@dataclass(frozen=True, kw_only=True)
class Expected:
    """The sizes of data that a prediction need not load."""

    entries: int
    rows: int
    owners: int
    width: int
    own_width: int = 0
    skew: float = 0.0
    """The exponent of Zipf's law by which entries choose rows; with 0, all rows are as likely."""
    dtype: DTypeLike = np.float64
    value_bytes: int = 8
    """Of each entry's value."""


class Workload(WorkloadPluginSpec):
    """Subclass this, with `kind: str = "name"`. Further annotated fields are its scenario keys."""

    whole_owners: ClassVar[bool] = False
    """Whether `update` needs all of an owner's entries in one batch. Models A and B are then
    refused, since they bring the rows a few at a time."""
    averageable: ClassVar[bool] = False
    """Whether the mean of several copies of `shared` is a model too, as it is for weights and not
    for counts. A strategy that averages copies is refused otherwise."""
    entry_seconds: ClassVar[float] = 100e-9
    """What `update` is assumed to take for each entry, until `calibrate` has measured it."""

    @abstractmethod
    def load(self, draws: np.random.Generator) -> Data:
        """Read or generate all the data. Every process must get the same."""

    @abstractmethod
    def initial(self, data: Data, draws: np.random.Generator) -> Model:
        """The whole model before training."""

    @abstractmethod
    def update(self, model: Model, batch: Batch) -> None:
        """Change the part of the model that is at hand. An iteration brings each entry once."""

    @abstractmethod
    def quality(self, model: Model, data: Data) -> Mapping[str, float]:
        """Of the whole model. It includes the `measures`: by default, an `objective` to lower."""

    def expected(self) -> Expected | None:
        """With this, predictions load nothing, and so reach any size."""
        return None

    def reduced(self) -> Self:
        """One that is small enough for `calibrate` to load and time."""
        return self
