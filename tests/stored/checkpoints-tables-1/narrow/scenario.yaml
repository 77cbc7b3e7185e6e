version: 1
workload: {kind: nmf, data: table.csv, rank: 2, iterations: 3}
strategy: {workers: 2}
checkpoint: {every: 2}
