version: 1
description: 128 nodes on 10 Gbit/s Ethernet, in 8 racks whose uplinks are oversubscribed 4:1
assumptions:
  - The ethernet-tree cluster is an example, with assumed nodes and 10 us links at wire speed.
nodes:
  - name: node
    count: 128                    # assumed
    cores: 16                     # assumed
    memory: 128 GiB               # assumed
    disk: {bandwidth: 500 MB/s}   # assumed: a SATA solid-state drive
network:
  kind: tree
  bandwidth: 10 Gbit/s            # assumed: the nominal rate, with no framing
  link_latency: 10 us             # assumed
  nodes_per_switch: 16            # assumed
  uplink: 40 Gbit/s               # assumed: 16 × 10 Gbit/s over 40 Gbit/s is 4:1
