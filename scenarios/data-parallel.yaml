version: 1
description: Data-parallel training that overlaps allreduce with the backward pass (prediction only)
cluster: ethernet-tree
workload:
  kind: steps
  iterations: 100
  let:                              # all values are assumed, and are roughly those of ResNet-50
    model: 100 MB
    bucket: 25 MB
    batch: 2048                     # examples per iteration, over all workers
    forward: 1 ms                   # per example
    backward: 2 * forward
    buckets: ceil(model / bucket)
    examples: batch / workers
  memory: 4 * model + 80 MB * examples
  steps:
    - read: 110 kB * examples       # the next batch
      overlap: true
      phase: forward
    - compute: forward * examples
      phase: forward
    - phase: backward
      repeat: buckets
      steps:
        - compute: backward * examples / buckets
        - allreduce: model / buckets
          algorithm: ring
          overlap: true
    - wait:
      phase: exposed allreduce
    - compute: model / (20 GB/s)
      phase: optimizer
strategy:
  workers: 16
