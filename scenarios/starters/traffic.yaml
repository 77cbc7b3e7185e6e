# Transfers between nodes, which share the links fairly.
# Try `simmodel simulate FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: ethernet-tree            # a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: traffic
  flows:                          # the result says when each flow finishes
    - {source: node0, destination: node3, size: 100 MB}
    - {source: node1, destination: node3, size: 50 MB, start: 20 ms}
