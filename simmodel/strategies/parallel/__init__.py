"""Data, tensor and pipeline parallelism for a network of layers, written as one script."""
