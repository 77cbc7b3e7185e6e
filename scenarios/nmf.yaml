version: 1
description: NMF of a generated sparse matrix under scheme 3, with two workers on this machine
workload:
  kind: nmf
  shape: {rows: 20000, columns: 12000, nonzeros: 1e6}
  rank: 32
  iterations: 30
strategy:
  scheme: 3
  workers: 2
