# From two digests of NVIDIA's datasheets, https://maosong.website/p/nvidia-gpu-specs and
# https://www.koenli.com/3c9d5bd1.html
description: NVIDIA V100 SXM2 with 16 GB
sourced:
  [memory, memory_bandwidth, flops, tensor_flops, compute_units,
   link_bandwidth, peer_bandwidth, compute_capability]
processor: gpu
memory: 16 GiB
memory_bandwidth: 900 GB/s
flops: 15.7 TFLOP/s             # single precision, without tensor cores
tensor_flops: 125 TFLOP/s       # dense fp16
compute_units: 80
link_bandwidth: 16 GB/s         # PCIe 3.0 × 16
peer_bandwidth: 150 GB/s        # NVLink, each way
compute_capability: 7.0
matmul:                         # assumed: as on the a100-80gb
  {launch: 3.91 us, flops_efficiency: 87.9%, memory_efficiency: 83.5%, ramp: 1.1 us, overlap: 1.94}
sustained: 84.9%                # assumed: as on the a100
attention_efficiency: 31.7%     # assumed: as on the a100
elementwise_efficiency: 64.5%   # assumed: as on the a100
dispatch: 55.8 us               # assumed: as on the a100
burst: 32 B                     # assumed
memory_latency: 350 ns          # assumed
efficiency: 80%                 # assumed
scattered_efficiency: 50%       # assumed
launch: 10 us                   # assumed
link_latency: 10 us             # assumed
