version: 1
description: LDA on a generated corpus of 600,000 tokens, with two workers on this machine
workload:
  kind: lda
  shape: {documents: 4000, vocabulary: 2000, tokens: 600000, skew: 1.0}
  topics: 32
  holdout: 0.1
  iterations: 15
strategy:
  model: B
  workers: 2
