import math

import numba
import numpy as np
import pytest
from scenes import cluster, machine

from simmodel.engine.kernel.fairness import join
from simmodel.engine.kernel.flows import CompiledFlows
from simmodel.engine.kernel.state import FOR_PYTHON, add_hop, new_activity
from simmodel.engine.reference import ReferenceFlows


@numba.njit
def start_over(state, links, amount):
    index = new_activity(state, FOR_PYTHON, 0)
    state.activities[index]["amount"] = amount
    for link in links:
        add_hop(state, index, link)
    join(state, index)
    return index


@pytest.fixture
def link_sharing():
    """Finish times of flows (start, bytes, links) on routes that need not be any network's."""

    def finish_times(solver, capacities, flows):
        bare = machine(cluster(len(capacities)), 1)
        bare.capacity[: len(capacities)] = capacities
        sharing = (ReferenceFlows if solver == "plain" else CompiledFlows)(bare)
        numbers, ends = {}, [None] * len(flows)

        def advance(until):
            while True:
                now, tokens = sharing.advance(until)
                for token in tokens:
                    ends[numbers.pop(token)] = now
                if sharing.idle or now >= until:
                    return

        for number in sorted(range(len(flows)), key=lambda number: flows[number][0]):
            start, size, links = flows[number]
            advance(start)
            if solver == "plain":
                numbers[sharing.start(links, size, math.inf)] = number
            else:
                sharing._grow()
                numbers[start_over(sharing._state, np.array(links), float(size))] = number
        advance(math.inf)
        return ends

    return finish_times
