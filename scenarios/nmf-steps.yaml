version: 1
description: NMF scheme 3 written as a list of steps, on 16 nodes (prediction only)
cluster: ethernet-tree
workload:
  kind: steps
  iterations: 30
  let:
    m: 200000                       # rows of W
    n: 120000                       # columns of H
    nonzeros: 2e7
    k: 32
    row: 4 B * k
    w: m / workers                  # a worker's own rows of each factor
    h: n / workers
    tile: nonzeros / workers^2
    most: max(1, min(16, 1024 // workers))
    w_pieces: min(most, ceil(w * row / 256 KiB))    # large messages travel in pieces
    h_pieces: min(most, ceil(h * row / 256 KiB))
  steps:
    - phase: update H
      steps:
        - compute: {kernel: factors.gram, units: w * k, width: k, working_set: w * row}
        - {send: k * row, destination: 0, add: true}
        - {send: k * row, source: 0, destination: worker}
        - repeat: workers           # a partial product for each owner, starting with this worker
          counter: turn
          steps:
            - compute:
                {kernel: factors.product, units: tile, rows: h, width: k, working_set: w * row}
            - repeat: h_pieces
              send: h * row / h_pieces
              destination: (worker + turn) % workers
              add: true
        - compute: {kernel: factors.mu, units: h * k, width: k, working_set: 2 * h * row}
    - phase: update W
      steps:
        - compute: {kernel: factors.gram, units: h * k, width: k, working_set: h * row}
        - {send: k * row, destination: 0, add: true}
        - {send: k * row, source: 0, destination: worker}
        - repeat: workers           # a partial product for each owner, starting with this worker
          counter: turn
          steps:
            - compute:
                {kernel: factors.product, units: tile, rows: w, width: k, working_set: h * row}
            - repeat: w_pieces
              send: w * row / w_pieces
              destination: (worker + turn) % workers
              add: true
        - compute: {kernel: factors.mu, units: w * k, width: k, working_set: 2 * w * row}
strategy:
  workers: 16
