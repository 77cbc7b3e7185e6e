version: 1
description: Logistic regression on 20,000 generated sparse rows, with two workers on this machine
workload:
  kind: linear
  shape: {rows: 20000, columns: 5000, nonzeros: 600000}
  loss: logistic
  holdout: 0.1
  iterations: 40
strategy:
  model: C
  workers: 2
