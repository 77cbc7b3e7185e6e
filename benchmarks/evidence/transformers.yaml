# One iteration of a transformer on a bundled cluster. Each option has what one source states, or
# what is assumed of it. The tables of runs give the model's sizes and its layout.
version: 1
description: One iteration of a transformer, as in four published sets of runs
cluster: dgx-a100
workload:
  kind: transformer
  shape: {layers: 24, hidden: 2048, heads: 16, vocabulary: 51200}
  sequence: 2048
  batch: 8
strategy: {device: cuda, workers: 8, workers_per_node: 8}
options:
  vtrain:                             # assumed: 80 GB, unfused attention and the vocabulary
    cluster.nodes.0.nics: 4           # 800 Gbit/s per node
    workload.precision: fp16
    workload.attention: unfused
    workload.recompute: full
    strategy.bucket: 1 TB             # Megatron-DeepSpeed reduces after the backward pass
  selene:
    workload.precision: fp16
    workload.attention: unfused
  mpt:                                # the A100 nodes have 1,600 Gbit/s, as a DGX A100 has
    workload.shape.vocabulary: 50368
  mpt-h100:                           # assumed: the network of a DGX H100
    cluster: dgx-h100
    workload.shape.vocabulary: 50368
  nanotron:                           # Hugging Face's cluster is of AWS p5 instances
    cluster: aws-p5
    workload.shape.gated: true
    workload.sequence: 4096
    workload.reduce_precision: fp32
