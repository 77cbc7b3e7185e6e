# The experiment of the Harp paper, which gives no word frequencies, so the skew is assumed.
version: 1
description: The Harp paper's clueweb LDA experiment, 10^10 parameters on 100 nodes of 40 threads
cluster: juliet
workload:
  kind: lda
  shape: {documents: 50.5e6, vocabulary: 1e6, tokens: 12.48e9, skew: 1.0, offset: 100}
  topics: 10000
  alpha: 0.01
  beta: 0.01
  iterations: 1
strategy:
  preset: rtt
  workers: 100
  threads: 40
  encoding: sparse
