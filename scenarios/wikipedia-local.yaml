version: 1
description: The NMF paper's Wikipedia matrix at rank 300, on one PC with its factors on disk
cluster: nmf-pcs
workload:
  kind: nmf
  shape: {rows: 2437234, columns: 4475180, nonzeros: 156236043}
  rank: 300
  iterations: 100
  metric: cells           # as in the paper; `trace` gives the same value much faster
strategy:
  workers: 1
  storage: disk
  memory_limit: 6 GB
