# Unless marked, figures are from Amr Ragab's "Amazon EC2 P4d instances deep dive", read at
# https://dustinward.cloud/amazon-ec2-p4d-instances-deep-dive
version: 1
description: 16 cloud instances with 8 A100 GPUs each and 400 Gbit/s, based on Amazon's p4d.24xlarge
assumptions:
  - The price, 32.77 US dollars per instance-hour with GPUs, is assumed; check the current one.
  - The instances are assumed to share one switch over 10 us links, which a single flow can fill.
nodes:
  - name: node
    count: 16                     # assumed
    cores: 48                     # 96 vCPUs, assumed to be two per core
    memory: 1.1 TB
    disk: {bandwidth: 16 GB/s}    # the local NVMe drives as RAID 0, reading
    price_per_hour: 32.77         # assumed: on demand
    accelerator:
      profile: a100
      count: 8
      price_per_hour: 0           # part of the instance's price
network:
  kind: star                      # assumed
  bandwidth: 400 Gbit/s
  link_latency: 10 us             # assumed
  price_per_port_hour: 0          # assumed: part of the instance's price
