"""Sweeps and plans: studies that simulate many variants of one scenario."""
