"""Independent random streams, derived from a scenario's seed."""

from __future__ import annotations

import zlib

import numpy as np


def generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Return the random generator of one stream, which `purpose` and `indices` identify."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *indices])


def derived_seed(seed: int, purpose: str, *indices: int) -> int:
    """Return a stream's seed for the counter-based generator of the compiled kernels."""
    return int(generator(seed, purpose, *indices).integers(2**62))
