"""The `mf` workload. Its unit of work is a rating."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...data.shares import RATINGS_BREADTH, ByDocuments
from ...data.skewed import column_law, column_lengths
from ...program.workload import Cut, Sizes
from ...spec.workloads import MfSpec, SkewedShape
from ..sparse.expecting import NOTE, reshaped_use, transposed_use
from ..sparse.parts import PartedNumerics, PartedWorkload
from .ccd import CcdNumerics, both_sides, ccd_sizes
from .ratings import Ratings
from .sgd import SgdNumerics, sgd_sizes

_LOADING_BYTES_A_RATING = {"sgd": 72, "ccd": 150}


class Mf(PartedWorkload[MfSpec]):
    @cached_property
    def _ratings(self) -> Ratings:
        return Ratings.of(self._spec, self._seed)

    def numerics(self, cut: Cut) -> PartedNumerics:
        return (SgdNumerics if self._spec.solver == "sgd" else CcdNumerics)(self._ratings, cut)

    def _expected(self, cut: Cut) -> Sizes | None:
        spec, seed, kept = self._spec, self._seed, 1 - self._spec.holdout
        if (shape := spec.shape) is None:
            return None
        lengths = column_lengths(shape)
        users = ByDocuments(law := column_law(shape), breadth=RATINGS_BREADTH)
        of_items = reshaped_use(law, lambda share: kept * lengths(share), cut, seed, users)
        if spec.solver == "sgd":
            return sgd_sizes(spec, cut, np.array([shape.rows / cut.workers]), of_items, NOTE)
        of_users = transposed_use(law, lambda share: kept * lengths(share), cut, seed)
        return ccd_sizes(spec, cut, both_sides(of_items, of_users, cut), NOTE)

    def _tiny(self) -> Mapping[str, Any]:
        return {"shape": SkewedShape(rows=2, columns=2)}

    @property
    def loading_bytes(self) -> float:
        spec, shape = self._spec, self._spec.shape
        count = shape.entries if shape else len(self._ratings.training.values)
        rows = sum(shape.dimensions if shape else self._ratings.training.shape)
        return _LOADING_BYTES_A_RATING[spec.solver] * count + (8 * spec.rank + 64) * rows
