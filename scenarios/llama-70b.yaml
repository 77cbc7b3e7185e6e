version: 1
description: Llama 2 70B on 512 H100 GPUs, for 2 trillion tokens (prediction only)
cluster: dgx-h100
workload:
  kind: transformer
  shape:                            # Llama 2 70B (Touvron et al., 2023)
    layers: 80
    hidden: 8192
    heads: 64
    kv_heads: 8
    feed_forward: 28672
    gated: true
    vocabulary: 32000
  sequence: 4096
  batch: 1024
  micro_batch: 1
  tokens: 2e12
strategy:
  device: cuda
  workers: 512
  workers_per_node: 8
  tensor: 8
  pipeline: 4
  interleave: 2
  zero: 1
