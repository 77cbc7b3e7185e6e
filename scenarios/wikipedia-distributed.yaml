version: 1
description: The NMF paper's Wikipedia matrix at rank 300, on four PCs under scheme 3
cluster: nmf-pcs
workload:
  kind: nmf
  shape: {rows: 2437234, columns: 4475180, nonzeros: 156236043}
  rank: 300
  iterations: 100
  metric: cells           # as in the paper; `trace` gives the same value much faster
strategy:
  scheme: 3
  workers: 4
  memory_limit: 6 GB
