# The board of Ono et al., whose paper gives no clock rate and no time. The link and the two banks
# are those of Intel's reference platform for such a board:
# https://www.intel.com/content/www/us/en/docs/programmable/683645/17-1/features-of-the-stratix-v-network-reference.html
description: Terasic DE5-Net, a Stratix V FPGA with two banks of DDR3
sourced: [link_bandwidth]
processor: fpga
link_bandwidth: 4 GB/s          # PCIe 2.0 × 8
memory: 4 GiB                   # assumed: 2 GiB per bank
memory_bandwidth: 25.6 GB/s     # assumed: DDR3-1600, 64 bits per bank
burst: 64 B                     # assumed: eight transfers of 64 bits
memory_latency: 800 ns          # assumed: 200 clocks, where the paper says a few hundred
clock: 250 MHz                  # assumed
arithmetic_clocks: 150          # assumed: a product, 15 sums in a row and a search
flops: 128 GFLOP/s              # assumed: 256 multipliers, each with an adder
efficiency: 80%                 # assumed
scattered_efficiency: 50%       # assumed: closed DRAM rows, and turns between reads and writes
launch: 20 us                   # assumed
link_latency: 20 us             # assumed
