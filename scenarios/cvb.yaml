version: 1
description: Variational LDA on 400,000 generated tokens, with two workers on this machine
workload:
  kind: cvb
  shape: {documents: 3000, vocabulary: 2000, tokens: 400000}
  topics: 16
  alpha: 0.2
  holdout: 0.1
  iterations: 30
strategy:
  model: B
  workers: 2
