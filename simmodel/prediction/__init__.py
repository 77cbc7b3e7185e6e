"""Predicting a job: simulating it within limits, and finding what would make it faster."""
