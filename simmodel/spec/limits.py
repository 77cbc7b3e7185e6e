"""What a prediction keeps of its what-if runs: the resource that limits the job, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Resource = Literal[
    "compute", "servers", "bandwidth", "latency", "disk", "accelerator", "device_link"
]
"""`compute` is the workers' cores, and `servers` those of the processes that only serve."""

Reason = Literal["frequent_row", "locks", "uneven_work", "outside_kernels"]
"""Why a job gets less out of its resources than it could."""


@dataclass(frozen=True)
class Limit:
    """The resource whose doubling saves the most time in training."""

    resource: Resource
    saving: float
    """The share of `seconds` that its doubling saves."""
    source: Literal["simulated", "estimated"]
    """Whether the what-ifs were simulations or closed forms."""
    reason: Reason | None = None
    row_share: float | None = None
    """Where the reason is a frequent row, its share of all the work."""
