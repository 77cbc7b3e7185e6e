version: 1
description: 8 small nodes, each wired to its two neighbours by gigabit Ethernet
assumptions:
  - The gigabit-ring cluster is an example, with assumed nodes and 50 us links at wire speed.
nodes:
  - name: node
    count: 8                      # assumed
    cores: 4                      # assumed
    memory: 16 GiB                # assumed
    disk: {bandwidth: 500 MB/s}   # assumed: a SATA solid-state drive
network:
  kind: ring
  bandwidth: 1 Gbit/s             # assumed: the nominal rate, with no framing
  link_latency: 50 us             # assumed
