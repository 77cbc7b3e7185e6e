"""The job of a `traffic` workload, which has no data and no model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cost.closed_form import ClosedForm
from ..program.operations import Program
from ..spec.arrays import Floats
from ..spec.scenario import Scenario
from ..spec.workloads import TrafficSpec
from ..workloads.traffic import Flow, estimate_traffic, resolve_flows, traffic_program
from .base import Job
from .simulation_size import SimulationSize
from .site import Site, fabric_of


class TrafficJob(Job):
    def __init__(self, scenario: Scenario, spec: TrafficSpec, real: bool) -> None:
        fabric = fabric_of(scenario)
        self._flows = resolve_flows(spec, fabric)
        used = np.unique([(flow.source, flow.destination) for flow in self._flows])
        node_of = np.arange(used[-1] + 1)
        super().__init__(scenario, Site(fabric, node_of, node_of, used), real)

    def programs(
        self, workers: Sequence[int], iterations: int, native: bool = False
    ) -> list[Program[Any]]:
        outgoing, incoming = defaultdict[int, list[Flow]](list), defaultdict[int, list[Flow]](list)
        for flow in self._flows:
            outgoing[flow.source].append(flow)
            incoming[flow.destination].append(flow)
        return [traffic_program(outgoing[w], incoming[w], self.real) for w in workers]

    def memory_bytes(self) -> Floats:
        """A flow is a stream, and needs no room of its own."""
        return np.zeros(self.workers)

    def loading_bytes(self) -> float:
        return 2.0 * sum(flow.size_bytes for flow in self._flows) / self.workers

    def closed_form(self) -> ClosedForm:
        return estimate_traffic(self._flows, self.machine)

    def strategy_keys(self) -> tuple[str, ...]:
        return ()

    def effort(self) -> float:
        return len(self._flows)

    def simulation_size(self) -> SimulationSize:
        """A flow has a sender and a receiver."""
        return SimulationSize(programs=2 * len(self._flows))

    def flow_ends(self, returned: Sequence[Any]) -> list[float]:
        ends = {number: end for each in returned for number, end in each.items()}
        return [ends[flow.number] for flow in self._flows]
