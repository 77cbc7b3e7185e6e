"""This machine's cores and memory, and this process's rank under an MPI or Slurm launcher."""

from __future__ import annotations

import os
import platform
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from .errors import Key, TooLargeError
from .units import show_bytes

_LAUNCHER_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


@dataclass(frozen=True)
class Launch:
    """A process's rank in a job that a launcher started, and the number of ranks."""

    rank: int
    size: int
    by_srun: bool = False
    """Whether the rank comes from Slurm's variables only, and not from an MPI launcher's."""


def launch() -> Launch | None:
    """Return this process's rank under `mpiexec` or `srun`, or None without a launcher."""
    for rank, size in _LAUNCHER_VARIABLES:
        if os.environ.get(rank, "").isdecimal() and os.environ.get(size, "").isdecimal():
            found = Launch(int(os.environ[rank]), int(os.environ[size]), rank == "SLURM_PROCID")
            # An interactive shell from `srun --pty` is a step of one task, not an MPI job.
            return None if found.by_srun and found.size == 1 else found
    return None


def is_root_rank() -> bool:
    """Return whether this process prints and saves: it is rank 0, or there is no launcher."""
    place = launch()
    return place is None or place.rank == 0


def usable_cores() -> set[int]:
    """Return the numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def local_cores() -> int:
    """Return how many cores this process may run on."""
    return len(usable_cores())


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's cgroups and their ancestors."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no limit reads as "max"
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


def usable_memory(root: Path = Path("/")) -> int:
    """Return the machine's memory in bytes, or a lower limit from a cgroup or `ulimit`."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    own = [limit for limit in limits if limit != resource.RLIM_INFINITY]
    return min([psutil.virtual_memory().total, *_cgroup_limits(root), *own])


def resident_bytes() -> int:
    """Return this process's resident memory."""
    return int(psutil.Process().memory_info().rss)


class NeedsAllMemory(BaseException):
    """A task exceeds its process's share of memory, but fits the machine. It is rerun alone."""


@dataclass(frozen=True)
class MemoryShare:
    """Describes a pool of forked processes that run at once and share the machine's memory."""

    processes: int = 1
    inherited_bytes: int = 0
    """The memory inherited from the parent, which counts once for all processes."""


_share: ContextVar[MemoryShare | None] = ContextVar("share", default=None)


@contextmanager
def sharing_memory(share: MemoryShare) -> Iterator[None]:
    """Make `require_memory` raise `NeedsAllMemory` when a task exceeds this process's share."""
    token = _share.set(share)
    try:
        yield
    finally:
        _share.reset(token)


def require_memory(
    needed_bytes: float,
    purpose: str,
    where: str | None = None,
    *,
    key: Key = (),
    advice: str = "",
    held_bytes: int = 0,
) -> None:
    """Refuse an allocation that would end in swapping or in an out-of-memory kill.

    `needed_bytes` is in addition to `held_bytes`, which the process already has.
    """
    if (total := needed_bytes + held_bytes) > (usable := usable_memory()):
        allowed = usable < psutil.virtual_memory().total
        has = "this job is allowed" if allowed else "this machine has"
        problem = f"{purpose} needs about {show_bytes(total)} of memory, "
        problem += f"and {has} {show_bytes(usable)}"
        raise TooLargeError(f"{problem}; {advice}" if advice else problem, where=where, key=key)
    if (share := _share.get()) and share.processes > 1:
        own = needed_bytes + max(0, held_bytes - share.inherited_bytes)
        if share.inherited_bytes + share.processes * own > usable:
            raise NeedsAllMemory


def processor_name() -> str:
    """Return the model name of this machine's CPU."""
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@dataclass(frozen=True)
class HostResources:
    """The host that a process runs on, and the cores and memory that it may use there."""

    host: str
    processor: str
    cores: frozenset[int]
    memory_bytes: int


def own_resources() -> HostResources:
    """Return the host and the resources of this process."""
    return HostResources(
        platform.node(), processor_name(), frozenset(usable_cores()), usable_memory()
    )


def local_cluster() -> dict[str, Any]:
    """Return the keys of the cluster `local`, which describes this machine."""
    memory = f"{psutil.virtual_memory().total // 2**20} MiB"
    node = {"name": "node", "count": 1, "cores": local_cores(), "memory": memory}
    return {"description": "This machine", "single_machine": True, "nodes": [node]}
