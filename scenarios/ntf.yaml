version: 1
description: NTF (non-negative CP) of a generated sparse tensor, with two workers on this machine
workload:
  kind: ntf
  shape: {dimensions: [400, 300, 200], nonzeros: 100000}
  rank: 16
  iterations: 30
strategy:
  workers: 2
