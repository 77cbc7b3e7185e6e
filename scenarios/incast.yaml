version: 1
description: Three flows that share one node's link on a gigabit switch
cluster:
  nodes: [{count: 4}]
  network: {kind: star, bandwidth: 1 Gbit/s, link_latency: 50 us}
workload:
  kind: traffic
  flows:
    - {source: node1, destination: node0, size: 10 MB}
    - {source: node2, destination: node0, size: 20 MB}
    - {source: node3, destination: node0, size: 10 MB, start: 0.1 s}
