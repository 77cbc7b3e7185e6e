"""Measure a machine's costs, and validate predictions against real runs."""
