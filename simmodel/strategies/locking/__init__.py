"""Model A: lock a row, compute on it, and unlock it."""
