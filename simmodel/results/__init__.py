"""From what a driver observed to a result: metrics, notes, uncertainty and traces."""
