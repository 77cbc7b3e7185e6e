# Non-negative factorization of a sparse tensor.
# Try `simmodel simulate FILE`, `estimate FILE` or `run FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: ntf
  # data: counts.tns              # a tensor, in place of the shape
  shape:                          # sizes of generated data; `simmodel shape` prints a file's sizes
    dimensions: [300, 200, 100]
    nonzeros: 50000
  rank: 8
  # solver: als                   # or mu; the default is hals
  iterations: 30                  # the maximum, if a tolerance is set
  # tolerance: 1e-4               # stop when the error changes by less than this share
strategy:
  workers: 2                      # processes; by default, as many as the cluster holds
  # threads: 2                    # threads per worker, or `all`
  # memory_limit: 500 MB          # per worker
  # storage: disk                 # keep the factors on disk instead of in memory
  # device: opencl                # or cuda; `simmodel doctor` shows which work on this machine
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: ethernet-tree, strategy.workers: 8}
