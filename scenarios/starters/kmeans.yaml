# K-means clustering.
# Try `simmodel simulate FILE`, `estimate FILE` or `run FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: kmeans
  # data: points.csv              # rows of numbers, in place of the shape
  shape: {rows: 50000, columns: 16}
  clusters: 8
  iterations: 20                  # the maximum, if a target is set
  # target: {objective: 1e6}      # stop at this sum of squared distances
strategy:
  model: C                        # A: locks, B: rotation, C: sync and merge, D: parameter server
  workers: 2                      # processes; by default, as many as the cluster holds
  # threads: 2                    # threads per worker, or `all`
  # syncs_per_iteration: 4        # how often models C and D exchange their changes
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: ethernet-tree, strategy.workers: 8}
