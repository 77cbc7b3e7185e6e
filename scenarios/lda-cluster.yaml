version: 1
description: LDA on 2 billion tokens and 1,000 topics, on 32 Ethernet nodes (prediction only)
cluster: ethernet-tree
workload:
  kind: lda
  shape: {documents: 8e6, vocabulary: 200000, tokens: 2e9, skew: 0.9}
  topics: 1000
  iterations: 200
strategy:
  model: B
  workers: 32
options:
  fast-net: {cluster.network.bandwidth: 100 Gbit/s, cluster.network.uplink: 400 Gbit/s}
  scattered: {strategy.placement: scatter}
  straggler: {cluster.stragglers: [{worker: 5, slowdown: 2}]}
