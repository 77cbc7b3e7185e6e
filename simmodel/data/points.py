"""Generated points, in clusters."""

from __future__ import annotations

import numpy as np

from ..spec.arrays import Floats


def generate_points(rows: int, columns: int, clusters: int, draws: np.random.Generator) -> Floats:
    """Unit Gaussians about centres that lie a few deviations apart."""
    centres = 3 * draws.standard_normal((clusters, columns))
    points = draws.standard_normal((rows, columns))
    points += centres[draws.integers(clusters, size=rows)]
    return points
