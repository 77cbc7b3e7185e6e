"""Calibrates a network from the logs of OSU, Intel MPI Benchmarks, nccl-tests and iperf3."""
