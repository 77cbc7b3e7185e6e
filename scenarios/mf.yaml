version: 1
description: Factorization of 400,000 generated ratings by SGD, with two workers on this machine
workload:
  kind: mf
  shape: {rows: 5000, columns: 2000, nonzeros: 400000}
  rank: 16
  holdout: 0.1
  iterations: 30
strategy:
  model: B
  workers: 2
