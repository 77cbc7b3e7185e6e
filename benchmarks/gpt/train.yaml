# The job of train.py. ../ddp.py sets the workers, the batches and the bucket of each run.
cluster:
  nodes: [{name: host, count: 4, speed: 1}]
  network: {kind: star, bandwidth: 200 Mbit/s}
  calibration:
    between_nodes: {stream: true}   # over TCP, a message starts before its receive is posted
    testbed: {cores: 2, ranks: 2}   # the test bed's hosts share two cores
workload:
  kind: transformer
  shape: {layers: 4, hidden: 192, heads: 3, vocabulary: 512}
  sequence: 128
  batch: 4
  precision: fp32
  iterations: 4
strategy: {workers: 4}
