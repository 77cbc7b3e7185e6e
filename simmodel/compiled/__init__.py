"""Building blocks for kernels that Numba compiles."""
