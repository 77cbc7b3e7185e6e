"""What the workloads on sparse data share: partitioning, shards and the loop over rows."""
