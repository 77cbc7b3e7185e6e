# From two digests of NVIDIA's datasheets, https://www.koenli.com/3c9d5bd1.html and
# https://inferenceengineering.tech/cheat-sheets/hardware. The chip is the H100's.
# The compute capability is from https://pmc.ncbi.nlm.nih.gov/articles/PMC10448217/table/t0015
description: NVIDIA H200 SXM5 with 141 GB
sourced:
  [memory, memory_bandwidth, flops, tensor_flops,
   link_bandwidth, peer_bandwidth, compute_capability]
processor: gpu
memory: 141 GiB
memory_bandwidth: 4800 GB/s
flops: 66.9 TFLOP/s             # single precision, without tensor cores
tensor_flops: 989 TFLOP/s       # dense bf16
compute_units: 132              # assumed
link_bandwidth: 64 GB/s         # PCIe 5.0 × 16
peer_bandwidth: 450 GB/s        # NVLink, each way
compute_capability: 9.0
matmul:                         # assumed: as on the h100
  {launch: 2.61 us, flops_efficiency: 86.7%, memory_efficiency: 90.9%, ramp: 0.178 us, overlap: 3.53}
sustained: 67.9%                # assumed: as on the h100
attention_efficiency: 18.1%     # assumed: as on the h100
elementwise_efficiency: 64.5%   # assumed: as on the h100
dispatch: 55.8 us               # assumed: as on the h100
burst: 32 B                     # assumed
memory_latency: 300 ns          # assumed
efficiency: 80%                 # assumed
scattered_efficiency: 50%       # assumed
launch: 10 us                   # assumed
link_latency: 10 us             # assumed
