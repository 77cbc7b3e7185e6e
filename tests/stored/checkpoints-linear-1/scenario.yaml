version: 1
workload: {kind: linear, data: rows.csv, loss: logistic, iterations: 200}
strategy: {model: C, workers: 2}
checkpoint: {every: 3}
