version: 1
description: The Harp paper's clueweb LDA experiment, scaled down for `simulate --numerics`
cluster: juliet
workload:
  kind: lda
  shape: {documents: 2000, vocabulary: 5000, tokens: 500000, skew: 1.0, offset: 100}
  topics: 64
  alpha: 0.01
  beta: 0.01
  iterations: 20
  evaluate_every: 2
strategy:
  preset: rtt
  workers: 8
  threads: 4
  encoding: sparse
