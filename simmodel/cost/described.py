"""The closed form of the `traffic` workload."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..spec.results import Term
from ..workloads.traffic import Flow
from .closed_form import ClosedForm
from .hockney import message_times
from .machine import Machine
from .sharing import Traffic, on_routes


def traffic_form(flows: Sequence[Flow], machine: Machine) -> ClosedForm:
    form = ClosedForm(machine)
    sources, destinations, sizes = np.array(
        [(f.source, f.destination, f.size_bytes) for f in flows]
    ).T
    times = message_times(machine, sources, destinations, sizes)
    starts = np.array([flow.start_seconds for flow in flows])
    usage, left = on_routes(machine, sources, destinations), starts + times.sending + times.delay
    ends = (
        Traffic(machine).ends(usage, destinations, left, times.carried_bytes, times.flight)
        + times.receiving
    )
    last = int(ends.argmax())
    form.terms += [
        Term(f"flow {last}", "latency", "start + α", starts[last] + times.latency[last]),
        Term(f"flow {last}", "bandwidth", "n β", times.transfer[last]),
    ]
    shared = Term(f"flow {last}", "bandwidth", "the other flows on its busiest link", 0)
    form.adjust_to(float(ends[last]), shared)
    form.flow_ends, form.worker_seconds = ends.tolist(), np.zeros(machine.workers)
    np.maximum.at(form.worker_seconds, np.append(sources, destinations), np.tile(ends, 2))
    np.add.at(form.bytes_sent, sources, sizes)
    np.add.at(form.bytes_received, destinations, sizes)
    return form
