"""The `steps` workload: a job that is described in a scenario file, with no code."""
