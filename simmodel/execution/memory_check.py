"""Checks that a real run fits its hosts, and notes how those differ from the scenario's nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..job import Job
from ..spec.errors import InputError
from ..spec.host import HostResources, require_memory
from ..spec.units import format_count, show_bytes

_PROCESS_BYTES = 200e6


def _ranks_by_host(slots: Sequence[HostResources]) -> dict[str, list[int]]:
    ranks = defaultdict(list)
    for rank, slot in enumerate(slots):
        ranks[slot.host].append(rank)
    return ranks


def training_bytes(job: Job, processes: int = 1, model_copies: int = 2) -> float:
    """Return the memory to train all workers on one machine, and then join and sort the model."""
    memory, loading = job.strategy.memory(), processes * job.strategy.loading_bytes()
    return float(memory.peak_bytes.sum()) + loading + model_copies * memory.model_bytes


def require_local_memory(job: Job, in_one_process: bool) -> None:
    """Refuse a run that does not fit this machine. A model from other processes is copied again."""
    processes, copies = (1, 2) if in_one_process else (job.processes, 3)
    require_memory(training_bytes(job, processes, copies) + processes * _PROCESS_BYTES, "this run")


def require_host_memory(job: Job, slots: Sequence[HostResources]) -> None:
    """Refuse a run that does not fit the hosts on which a launcher placed its ranks."""
    memory = job.strategy.memory()
    needs = memory.peak_bytes + job.strategy.loading_bytes() + _PROCESS_BYTES
    needs[0] += 3 * memory.model_bytes
    for host, ranks in _ranks_by_host(slots[: job.processes]).items():
        if (needed := needs[ranks].sum()) > (has := slots[ranks[0]].memory_bytes):
            raise InputError(
                f"this run needs about {show_bytes(needed)} of memory for the {len(ranks)} of its "
                f"ranks on {host}, and may use only {show_bytes(has)} there"
            )


def cores_per_rank(slots: Sequence[HostResources]) -> int:
    """Return the fewest cores that any rank has to itself, and at least 1."""
    shares = (
        len(frozenset[int]().union(*(slots[rank].cores for rank in ranks))) // len(ranks)
        for ranks in _ranks_by_host(slots).values()
    )
    return max(1, min(*shares, *(len(slot.cores) for slot in slots)))


def placement_notes(job: Job, slots: Sequence[HostResources]) -> Iterator[str]:
    slots = slots[: job.processes]
    hosts, nodes = _ranks_by_host(slots), job.site.node_of
    pairs = {(slot.host, node) for slot, node in zip(slots, nodes.tolist(), strict=True)}
    if len(hosts) != (used := len(np.unique(nodes))):
        count = format_count(len(hosts), "host")
        yield f"The ranks ran on {count}; the scenario has them on {used}."
    elif len(pairs) != used:
        yield "The launcher grouped the ranks on its hosts differently from the scenario."
    if job.threads > (cores := cores_per_rank(slots)):
        yield (
            f"A rank's {job.threads} threads had {format_count(cores, 'core')}; give srun "
            "--cpus-per-task, or Open MPI's mpiexec --bind-to none."
        )
