# The four PCs of the paper on GPU-based distributed NMF. Four constants are fitted to four of the
# times in its Table 2, as docs/explanation/papers.md shows:
#   58 s of compute in a local iteration     43.35 ps per multiply-add
#   729 s of disk in a local iteration       70 MB/s
#   287 s of network in a distributed one    17.34% of 1 Gbit/s
#   45,865 s for the local metric            14.02 ps per cell and column
version: 1
description: The NMF paper's four PCs, with 6 GB free, SATA disks and 1 Gbit/s
assumptions:
  - The kernel costs are fitted to the paper's times, so the cpu device stands for its GPU.
nodes:
  - name: pc
    count: 4
    cores: 4
    memory: 6 GB
    disk: {bandwidth: 70 MB/s}
    accelerator: {profile: gtx560}
network: {kind: star, bandwidth: 1 Gbit/s, link_latency: 25 us}
calibration:
  host: fitted to the paper's Table 2
  between_nodes:
    ranges: [{efficiency: 0.1734}]
  kernels:
    factors.product:
      points: [{width: 1, per_unit: 0.04335 ns}, {width: 300, per_unit: 13.005 ns}]
    factors.loose:
      points: [{width: 1, per_unit: 0.04335 ns}, {width: 300, per_unit: 13.005 ns}]
    factors.columns:
      points: [{width: 1, per_unit: 0.04335 ns}, {width: 300, per_unit: 13.005 ns}]
    factors.gram:
      points: [{width: 1, per_unit: 0.04335 ns}, {width: 300, per_unit: 13.005 ns}]
    factors.mu:
      points: [{width: 1, per_unit: 0.04335 ns}, {width: 300, per_unit: 13.005 ns}]
    factors.dense:
      points: [{width: 1, per_unit: 0.04335 ns}, {width: 300, per_unit: 13.005 ns}]
    factors.cells:
      points: [{width: 1, per_unit: 0.01402 ns}, {width: 300, per_unit: 4.206 ns}]
