"""The public functions that predict or run one scenario, and that prepare a Slurm batch."""
