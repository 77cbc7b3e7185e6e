# A linear model: a support vector machine, logistic regression or the lasso.
# Try `simmodel simulate FILE`, `estimate FILE` or `run FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: linear
  # data: train.svm               # labelled rows, in place of the shape
  shape: {rows: 10000, columns: 2000, nonzeros: 200000}
  loss: logistic                  # or hinge, lasso
  # solver: sgd                   # the default is cd (coordinate descent)
  # regularization: 1e-4          # by default 1 / the number of training rows
  holdout: 0.1                    # the share of rows held out to test the model
  iterations: 30
strategy:
  model: C                        # A: locks, B: rotation, C: sync and merge, D: parameter server
  workers: 2                      # processes; by default, as many as the cluster holds
  # threads: 2                    # threads per worker, or `all`
  # syncs_per_iteration: 4        # how often models C and D exchange their changes
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: ethernet-tree, strategy.workers: 8}
