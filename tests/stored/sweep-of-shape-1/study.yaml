version: 1
scenario:
  cluster:
    nodes:
    - {count: 4}
    network: {bandwidth: 1 GB/s}
  workload:
    kind: lda
    shape: {documents: 10000.0, vocabulary: 2000, tokens: 1000000.0}
    topics: 16
    iterations: 2
vary:
  strategy.workers: [2, 4]
