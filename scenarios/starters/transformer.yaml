# The training of a transformer on GPUs. It needs the model's sizes only, and no data.
# Try `simmodel simulate FILE`, `estimate FILE` or `plan FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: dgx-h100                 # a cluster file, or a name from `simmodel list`
workload:
  kind: transformer
  # For a model of your own, replace the shape by `config: config.json`, from Hugging Face.
  shape: {layers: 16, hidden: 2048, heads: 32, kv_heads: 8, feed_forward: 8192, gated: true,
          vocabulary: 32000}      # `gated` is Llama's style; leave it out for GPT's
  sequence: 2048                  # tokens per sequence
  batch: 256                      # sequences per iteration, over all workers
  micro_batch: 4                  # sequences per pass; gradients accumulate over the passes
  tokens: 2e10                    # to train on; or `iterations: 100`
  # precision: bf16               # or fp16, fp32
  # recompute: full               # none, selective or full; saves memory and takes longer
strategy:
  device: cuda
  workers: 16                     # one for each GPU
  workers_per_node: 8
  zero: 1                         # shards the optimizer's state; 2: gradients too; 3: FSDP
  # tensor: 2                     # workers that share each layer
  # pipeline: 2                   # stages; what tensor and pipeline leave over is data parallel
  # interleave: 2                 # chunks of layers per stage, for a smaller pipeline bubble
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: dgx-a100, strategy.workers: 64}
