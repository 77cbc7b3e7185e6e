# A job described as a list of steps, with no code. Write sizes and times with units.
# Try `simmodel simulate FILE`, `estimate FILE` or `run FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: steps
  iterations: 20
  # memory: 200 MB                # memory per worker
  steps:                          # every worker runs these steps in order
    - compute: 10 ms              # on one core; {total: 80 s} is divided among the workers
      # jitter: 10%               # adds a uniformly random delay of up to this share
    - shift: 1 MB                 # send to the next worker, receive from the previous
    - allreduce: 4 MB             # or broadcast, reduce, allgather, reduce_scatter, alltoall
      # algorithm: ring           # by default, the algorithm that MPICH would choose
strategy:
  workers: 2                      # processes; by default, as many as the cluster holds
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: ethernet-tree, strategy.workers: 8}
