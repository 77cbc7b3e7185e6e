# From Glenn Lockwood's digest of NVIDIA's datasheet, https://glennklockwood.com/garden/processors/A100
# The compute capability is from https://pmc.ncbi.nlm.nih.gov/articles/PMC10448217/table/t0015
description: NVIDIA A100 SXM4 with 40 GB
sourced:
  [memory, memory_bandwidth, flops, tensor_flops, compute_units,
   link_bandwidth, peer_bandwidth, compute_capability,
   sustained, attention_efficiency]
processor: gpu
memory: 40 GiB
memory_bandwidth: 1555 GB/s
flops: 19.5 TFLOP/s             # single precision, without tensor cores
tensor_flops: 312 TFLOP/s       # dense bf16
compute_units: 108
link_bandwidth: 32 GB/s         # PCIe 4.0 × 16
peer_bandwidth: 300 GB/s        # NVLink, each way
compute_capability: 8.0
matmul:                         # assumed: as on the a100-80gb
  {launch: 3.91 us, flops_efficiency: 87.9%, memory_efficiency: 83.5%, ramp: 1.1 us, overlap: 1.94}
sustained: 84.9%                # fitted by benchmarks/evidence/constants.py to MPT's runs
attention_efficiency: 31.7%     # likewise
elementwise_efficiency: 64.5%   # assumed: as on the a100-80gb
dispatch: 55.8 us               # assumed: as on the a100-80gb
burst: 32 B                     # assumed
memory_latency: 350 ns          # assumed
efficiency: 80%                 # assumed
scattered_efficiency: 50%       # assumed
launch: 10 us                   # assumed
link_latency: 10 us             # assumed
