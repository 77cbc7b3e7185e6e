version: 1
description: K-means on 200,000 generated points, with two workers on this machine
workload:
  kind: kmeans
  shape: {rows: 200000, columns: 32}
  clusters: 32
  iterations: 20
strategy:
  model: C
  workers: 2
