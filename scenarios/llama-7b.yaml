version: 1
description: Llama 2 7B under FSDP on 64 H100 GPUs, for 2 trillion tokens (prediction only)
cluster: dgx-h100
workload:
  kind: transformer
  # Llama 2 7B (Touvron et al., 2023). For another model, write `config: config.json` instead.
  shape: {layers: 32, hidden: 4096, heads: 32, feed_forward: 11008, gated: true, vocabulary: 32000}
  sequence: 4096
  batch: 1024
  micro_batch: 2
  tokens: 2e12
strategy:
  device: cuda
  workers: 64
  workers_per_node: 8
  zero: 3
