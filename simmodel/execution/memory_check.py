"""Whether a real run fits the hosts that it has, and how those differ from the scenario's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..job import Job
from ..spec.errors import InputError
from ..spec.host import HostResources, require_memory
from ..spec.units import format_count, show_bytes

_PROCESS_BYTES = 200e6


def _ranks_by_host(seats: Sequence[HostResources]) -> dict[str, list[int]]:
    ranks = defaultdict(list)
    for rank, seat in enumerate(seats):
        ranks[seat.host].append(rank)
    return ranks


def training_bytes(job: Job) -> float:
    """To train all workers in one process. At the end the model is joined and reordered."""
    return (
        float(job.strategy.memory().peak_bytes.sum())
        + job.strategy.loading_bytes()
        + 2 * job.strategy.memory().model_bytes
    )


def require_room_here(job: Job, in_one_process: bool) -> None:
    """At the end the model is joined and reordered, and from ranks it arrives as one copy more."""
    processes, copies = (1, 2) if in_one_process else (job.processes, 3)
    loading = processes * (job.strategy.loading_bytes() + _PROCESS_BYTES)
    require_memory(
        float(job.strategy.memory().peak_bytes.sum())
        + loading
        + copies * job.strategy.memory().model_bytes,
        "this run",
    )


def require_room_on(job: Job, seats: Sequence[HostResources]) -> None:
    needs = job.strategy.memory().peak_bytes + job.strategy.loading_bytes() + _PROCESS_BYTES
    needs[0] += 3 * job.strategy.memory().model_bytes
    for host, ranks in _ranks_by_host(seats[: job.processes]).items():
        if (needed := needs[ranks].sum()) > (has := seats[ranks[0]].memory_bytes):
            raise InputError(
                f"this run needs about {show_bytes(needed)} of memory for the {len(ranks)} of its "
                f"ranks on {host}, and may use {show_bytes(has)} there"
            )


def cores_a_rank(seats: Sequence[HostResources]) -> int:
    """The least that any has to itself, or else 1."""
    shares = (
        len(frozenset[int]().union(*(seats[rank].cores for rank in ranks))) // len(ranks)
        for ranks in _ranks_by_host(seats).values()
    )
    return max(1, min(*shares, *(len(seat.cores) for seat in seats)))


def seating_notes(job: Job, seats: Sequence[HostResources]) -> Iterator[str]:
    seats = seats[: job.processes]
    hosts, nodes = _ranks_by_host(seats), job.site.node_of
    pairs = {(seat.host, node) for seat, node in zip(seats, nodes.tolist(), strict=True)}
    if len(hosts) != (used := len(np.unique(nodes))):
        count = format_count(len(hosts), "host")
        yield f"The ranks ran on {count}; the scenario has them on {used}."
    elif len(pairs) != used:
        yield "The launcher grouped the ranks on its hosts otherwise than the scenario does."
    if job.threads > (cores := cores_a_rank(seats)):
        yield (
            f"A rank's {job.threads} threads had {format_count(cores, 'core')}; give srun "
            "--cpus-per-task, or Open MPI's mpiexec --bind-to none."
        )
