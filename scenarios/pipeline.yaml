version: 1
description: Pipeline-parallel training with one stage per worker, as in GPipe (to predict)
cluster: ethernet-tree
workload:
  kind: steps
  iterations: 10
  let:                              # all assumed
    microbatches: 8
    forward: 400 ms / workers       # one stage's time for one micro-batch
    backward: 2 * forward
    activations: 4 MB               # per micro-batch, between two stages
  steps:
    - phase: forward
      repeat: microbatches + workers - 1
      only: round - microbatches + 1 .. round       # stage s has micro-batch round - s
      steps:
        - compute: forward
        - {send: activations, destination: worker + 1}
    - phase: backward
      repeat: microbatches + workers - 1
      only: workers - 1 - round .. workers - 2 - round + microbatches
      steps:
        - compute: backward
        - {send: activations, destination: worker - 1}
    - compute: 80 ms / workers
      phase: optimizer
strategy:
  workers: 8
