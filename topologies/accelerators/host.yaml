# All assumed: round figures for one core of an x86 server under PoCL. `simmodel calibrate --device
# opencl` replaces them with measured ones.
description: The node's own processor as an OpenCL device, with one core per worker
processor: cpu
memory: 9 PB                    # the node's memory is the limit
memory_bandwidth: 20 GB/s
flops: 10 GFLOP/s
link_bandwidth: 10 GB/s
burst: 64 B
efficiency: 80%
scattered_efficiency: 50%
launch: 50 us
link_latency: 30 us
