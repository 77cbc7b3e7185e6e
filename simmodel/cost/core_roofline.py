"""The roofline of a worker's cores, for work that is stated as operations and bytes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..spec.arrays import Floats, Ints
from ..spec.units import show_bytes
from .machine import Machine

_TYPICAL_CORE_FLOPS = 100e9
"""Assumed, at speed 1: two 256-bit fused multiply-adds per clock at about 3 GHz."""
_CORE_EFFICIENCY = 0.8
"""Assumed: the share of its peak that a core reaches in BLAS's matrix product."""
_CORE_BANDWIDTH = 12e9
"""Assumed, at speed 1: the bytes per second that one core alone gets from memory."""


class CoreRoofline:
    """Prices work on workers of so many threads, and remembers what it had to assume."""

    def __init__(self, machine: Machine, threads: int) -> None:
        self._machine, self._threads = machine, threads
        self._assumed: dict[str, None] = {}

    def peak_flops(self, workers: Ints) -> Floats:
        """Return the peak rate of one core of each worker."""
        nodes, node_of = self._machine.fabric.nodes, self._machine.node_of[workers]
        stated, typical = nodes.flops[node_of], _TYPICAL_CORE_FLOPS * nodes.speed[node_of]
        return np.where(np.isnan(stated), typical, stated / nodes.cores[node_of])

    def seconds(self, workers: Ints, flops: Floats, size_bytes: Floats) -> Floats:
        """Return the time on the reference core, which the simulator scales by a worker's speed.

        The last axis of `flops` and `size_bytes` is that of `workers`.
        """
        nodes, node_of = self._machine.fabric.nodes, self._machine.node_of[workers]
        cores, speed = nodes.cores[node_of], nodes.speed[node_of]
        # Together, a node's cores reach any bandwidth that the user has written for it.
        written = np.array([group.is_written("memory_bandwidth") for group in nodes.groups])
        share = nodes.memory_bandwidth[node_of] / cores * written[nodes.group_of[node_of]]
        bandwidth = np.fmax(_CORE_BANDWIDTH * speed, share)
        if flops.any():
            words = f"matrix products reach {_CORE_EFFICIENCY:.0%} of a core's peak"
            if np.isnan(nodes.flops[node_of]).any():
                words += f", which is {_TYPICAL_CORE_FLOPS / 1e9:g} GFLOP/s times its speed"
                words += " unless the node states its flops"
            self._assumed[words] = None
        if size_bytes.any():
            self._assumed[f"one core alone moves {show_bytes(bandwidth.min())} per second"] = None
        computing = flops / (_CORE_EFFICIENCY * self.peak_flops(workers))
        return np.asarray(np.maximum(computing, size_bytes / bandwidth) * speed / self._threads)

    def notes(self) -> Iterator[str]:
        if self._assumed:
            yield f"Assumed: {'; '.join(self._assumed)}."
