# Matrix factorization of ratings.
# Try `simmodel simulate FILE`, `estimate FILE` or `run FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: mf
  # data: ratings.csv             # users, items and ratings, in place of the shape
  shape: {rows: 3000, columns: 1000, nonzeros: 150000}
  rank: 16
  # solver: ccd                   # coordinate descent; the default is sgd
  # regularization: 12            # the weight of the L2 penalty on the factors
  holdout: 0.1                    # the share of ratings held out to measure the RMSE
  iterations: 20                  # the maximum, if a target is set
  # target: {rmse: 0.9}           # stop once an evaluation is at least this good
strategy:
  model: B                        # A: locks, B: rotation, C: sync and merge, D: parameter server
  workers: 2                      # processes; by default, as many as the cluster holds
  # threads: 2                    # threads per worker, or `all`
  # syncs_per_iteration: 4        # how often models C and D exchange their changes
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: ethernet-tree, strategy.workers: 8}
