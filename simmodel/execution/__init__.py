"""Running a job for real: the checks before it starts, resuming, and its measured result."""
