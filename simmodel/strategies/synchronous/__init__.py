"""Model C: compute on a copy of the rows, and then merge all workers' changes."""
