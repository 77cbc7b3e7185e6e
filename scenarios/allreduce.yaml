version: 1
description: Compute with jitter, then a 100 MB allreduce, on 256 fat-tree nodes (prediction only)
cluster: infiniband-fat-tree
replications: 5
workload:
  kind: steps
  iterations: 10
  steps:
    - compute: 50 ms
      jitter: 10%
    - allreduce: 100 MB
      algorithm: ring
strategy:
  workers: 256
