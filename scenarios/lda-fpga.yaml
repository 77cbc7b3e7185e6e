version: 1
description: Pipelined LDA sampling on a DE5-Net FPGA, with a corpus the size of KOS
cluster:
  nodes:
    - {name: host, cores: 6, memory: 16 GB, accelerator: {profile: de5-net}}
workload:
  kind: lda
  shape:
    {documents: 3430, vocabulary: 6906, tokens: 467714, skew: 0.918, offset: 17.625,
     burstiness: 1.564, length_spread: 0.71}
  topics: 16
  holdout: 0.1
  iterations: 500
strategy: {device: opencl}
options:
  unpipelined: {strategy.pipelined: false}
  hbm: {cluster.nodes.0.accelerator.profile: u280}
  gpu: {strategy.device: cuda, cluster.nodes.0.accelerator.profile: a100}
