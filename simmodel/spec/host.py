"""What this machine has, and whether a launcher started this process."""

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
    rank: int
    size: int
    by_srun: bool = False
    """Whether Slurm alone tells of it, and no MPI launcher."""


def launch() -> Launch | None:
    """This process's place in the job that `mpiexec` or `srun` started, if any."""
    for rank, size in _LAUNCHER_VARIABLES:
        if os.environ.get(rank, "").isdecimal() and os.environ.get(size, "").isdecimal():
            found = Launch(int(os.environ[rank]), int(os.environ[size]), rank == "SLURM_PROCID")
            # An interactive shell from `srun --pty` is a step of one task, and no MPI job.
            return None if found.by_srun and found.size == 1 else found
    return None


def speaks() -> bool:
    """Under a launcher every rank runs the command, and the first alone prints and saves."""
    place = launch()
    return place is None or place.rank == 0


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def local_cores() -> int:
    return len(usable_cores())


def _group_limits(root: Path) -> Iterator[int]:
    """Of this process's control groups and those above them, as containers and Slurm set."""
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
    """The machine's, or less under a container, a Slurm job or `ulimit`."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    own = [limit for limit in limits if limit != resource.RLIM_INFINITY]
    return min([psutil.virtual_memory().total, *_group_limits(root), *own])


def resident_bytes() -> int:
    """The memory that this process holds now."""
    return int(psutil.Process().memory_info().rss)


class NeedsAllMemory(BaseException):
    """A task fits the machine, but not its share of it. This is no error: it is run again alone."""


@dataclass(frozen=True)
class MemoryShare:
    """Of one of several processes that were forked from one, and that work side by side."""

    processes: int = 1
    inherited_bytes: int = 0
    """What it had from its parent, which is in memory once for all of them."""


_share: ContextVar[MemoryShare | None] = ContextVar("share", default=None)


@contextmanager
def sharing_memory(share: MemoryShare) -> Iterator[None]:
    """Within this, `require_memory` raises `NeedsAllMemory` beyond the process's share."""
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
    """Refuse now what would otherwise end in swapping, or in the kernel killing the process.

    The need comes on top of `held_bytes`, which the process has already.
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
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@dataclass(frozen=True)
class Seat:
    """Where a process runs, and what it may use there."""

    host: str
    processor: str
    cores: frozenset[int]
    memory_bytes: int


def own_seat() -> Seat:
    return Seat(platform.node(), processor_name(), frozenset(usable_cores()), usable_memory())


def local_cluster() -> dict[str, Any]:
    memory = f"{psutil.virtual_memory().total // 2**20} MiB"
    node = {"name": "node", "count": 1, "cores": local_cores(), "memory": memory}
    return {"description": "This machine", "single_machine": True, "nodes": [node]}
