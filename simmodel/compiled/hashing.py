"""Counter-based random numbers: any driver can compute the n-th without computing the others."""

from __future__ import annotations

import numpy as np

from .jit import inlined, int64, kernel


@inlined
def mix(value: np.uint64) -> np.uint64:
    """Scramble 64 bits with the SplitMix64 finalizer (Steele, Lea and Flood, 2014)."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def hashed(seed: int, first: int, second: int) -> int:
    """Return 53 random bits that depend only on the arguments."""
    bits = mix(mix(mix(np.uint64(seed)) + np.uint64(first)) + np.uint64(second))
    return int64(bits >> np.uint64(11))


@kernel
def uniform(seed: int, stream: int, counter: int) -> float:
    """Return a stream's random number for this counter, uniform in [0, 1)."""
    return float(hashed(seed, stream, counter)) * 2.0**-53
