"""Counts of what the simulator holds in memory for a job, besides its processes and its links."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SimulationSize:
    """A job works these out without building what they count."""

    programs: float = 0
    """Spawned programs that live at once, such as one for each client of each server."""
    operations: float = 0
    """Messages, and rounds of fetching and pushing, that are held as Python objects at once."""
    steps: float = 0
    """Of all its schedules."""
    numbers: float = 0
    """In those steps and in tables of workers × partitions, where the workers differ."""
    rows: float = 0
    """Rows of the model that are laid out one by one, to draw who visits which."""
    visits: float = 0
    """To rows, where each worker keeps a list of them."""
    locks: float = 0
    """Row locks that are ever taken."""
