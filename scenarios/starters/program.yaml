# Your own algorithm, written as a Python function. A scenario file never loads code, so pass the
# function from Python: simmodel.simulate("FILE", program=function), or the same with simmodel.run.
# See "Parallel programs" in docs/reference/python.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: program
  iterations: 10                  # the function reads this as worker.iterations
strategy:
  workers: 2                      # processes; by default, as many as the cluster holds
