version: 1
workload: {kind: lda, shape: {documents: 12, vocabulary: 9, tokens: 150}, topics: 3, iterations: 3}
strategy: {model: B, workers: 2}
checkpoint: {every: 2}
