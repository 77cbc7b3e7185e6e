"""The costs of kernels and messages on a machine, and the estimates and bounds built on them."""
