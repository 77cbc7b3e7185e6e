# A topic model (LDA), trained by collapsed variational Bayes.
# Try `simmodel simulate FILE`, `estimate FILE` or `run FILE`. All keys: docs/reference/keys.md.
version: 1
cluster: local                    # this machine, a cluster file, or a name from `simmodel list`
seed: 0                           # all random numbers are derived from this seed
workload:
  kind: cvb
  # data: docword.kos.txt.gz      # a UCI or LDA-C corpus, in place of the shape
  shape:                          # sizes of generated data; `simmodel shape` prints a file's sizes
    documents: 2000
    vocabulary: 1000
    tokens: 200000
    # skew: 1.0                   # the Zipf exponent of word frequencies; 0 is uniform
  topics: 16
  # alpha: 0.1                    # the prior on a document's topics; by default 50 / topics
  # beta: 0.1                     # the prior on a topic's words
  holdout: 0.1                    # the share of tokens held out to measure perplexity
  iterations: 20                  # the maximum, if a target is set
  # target: {perplexity: 500}     # stop once an evaluation is at least this good
strategy:
  model: B                        # A: locks, B: rotation, C: sync and merge, D: parameter server
  workers: 2                      # processes; by default, as many as the cluster holds
  # threads: 2                    # threads per worker, or `all`
  # syncs_per_iteration: 4        # how often models C and D exchange their changes
options:                          # named sets of overrides; apply one with `--set option=cluster`
  cluster: {cluster: ethernet-tree, strategy.workers: 8}
