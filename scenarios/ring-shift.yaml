version: 1
description: A ring shift, a computation and an allreduce, written as steps, on this machine
workload:
  kind: steps
  iterations: 20
  steps:
    - shift: 1 MB
    - compute: 10 ms
    - allreduce: 64 kB
strategy:
  workers: 2
