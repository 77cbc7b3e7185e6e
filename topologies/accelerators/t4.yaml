# From https://sysrqmts.com/it/gpus/compare/nvidia-tesla-t10-processor-vs-nvidia-tesla-t4
description: NVIDIA T4 with 16 GB, which has no NVLink
sourced: [memory, memory_bandwidth, flops, tensor_flops, compute_units, link_bandwidth]
processor: gpu
memory: 16 GiB
memory_bandwidth: 320 GB/s      # 256 bits of GDDR6 at 10 Gbit/s
flops: 8.1 TFLOP/s              # single precision, without tensor cores
tensor_flops: 65 TFLOP/s        # dense fp16
compute_units: 40
link_bandwidth: 16 GB/s         # PCIe 3.0 × 16
compute_capability: 7.5         # assumed
matmul:                         # assumed: as on the a100-80gb
  {launch: 3.91 us, flops_efficiency: 87.9%, memory_efficiency: 83.5%, ramp: 1.1 us, overlap: 1.94}
sustained: 84.9%                # assumed: as on the a100
attention_efficiency: 31.7%     # assumed: as on the a100
elementwise_efficiency: 64.5%   # assumed: as on the a100
dispatch: 55.8 us               # assumed: as on the a100
burst: 32 B                     # assumed
memory_latency: 400 ns          # assumed
efficiency: 80%                 # assumed
scattered_efficiency: 50%       # assumed
launch: 10 us                   # assumed
link_latency: 10 us             # assumed
