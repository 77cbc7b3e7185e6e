"""Model B: partitions rotate round a ring, so that each has one holder at a time."""
