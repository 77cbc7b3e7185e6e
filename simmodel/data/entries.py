"""The nonzeros of a matrix or tensor, in one order whatever their source."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..spec.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Entries:
    """Sorted lexicographically, with no coordinate twice, and no zeros but among ratings."""

    dimensions: tuple[int, ...]
    indices: Ints
    """Modes × nonzeros, int32, C-contiguous, counted from 0."""
    values: Floats
    """Float64, all finite. Only points and ratings may be negative."""
    ids: tuple[Array | None, ...] = ()
    """For each mode, the file's own label of each index, where labels were renumbered."""


def entries_of(dense: Array) -> Entries:
    """Of an array that is known to be finite."""
    at = np.nonzero(dense)
    return Entries(dense.shape, np.array(at, np.int32), dense[at].astype(np.float64))
