# From Glenn Lockwood's digest of NVIDIA's datasheet, https://glennklockwood.com/garden/processors/h100
# The tensor cores' rate and NVLink are from https://inferenceengineering.tech/cheat-sheets/hardware
# The compute capability is from https://pmc.ncbi.nlm.nih.gov/articles/PMC10448217/table/t0015
description: NVIDIA H100 SXM5 with 80 GB
sourced:
  [memory, memory_bandwidth, flops, tensor_flops, compute_units,
   link_bandwidth, peer_bandwidth, compute_capability, matmul,
   sustained, attention_efficiency]
processor: gpu
memory: 80 GiB
memory_bandwidth: 3350 GB/s
flops: 66.9 TFLOP/s             # single precision, without tensor cores
tensor_flops: 989 TFLOP/s       # dense bf16
compute_units: 132
link_bandwidth: 64 GB/s         # PCIe 5.0 × 16
peer_bandwidth: 450 GB/s        # NVLink, each way
compute_capability: 9.0
matmul:                         # fitted by benchmarks/gemm.py to the measurements of
                                # https://github.com/ai-dynamo/aiconfigurator
  {launch: 2.61 us, flops_efficiency: 86.7%, memory_efficiency: 90.9%, ramp: 0.178 us, overlap: 3.53}
sustained: 67.9%                # fitted by benchmarks/evidence/constants.py to MPT's runs
attention_efficiency: 18.1%     # likewise
elementwise_efficiency: 64.5%   # assumed: as on the a100-80gb
dispatch: 55.8 us               # assumed: as on the a100-80gb
burst: 32 B                     # assumed
memory_latency: 300 ns          # assumed
efficiency: 80%                 # assumed
scattered_efficiency: 50%       # assumed
launch: 10 us                   # assumed
link_latency: 10 us             # assumed
