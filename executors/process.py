"""Run one task in this process, and measure its loading time and peak memory."""

from __future__ import annotations

import ctypes
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

from simmodel.program.executor import Progress, Task
from simmodel.program.metrics import Metrics

from .loop import Loop, Transport

_PROGRESS_SECONDS = 0.2


def _resident_bytes() -> int:
    """Return the resident memory, after releasing freed memory if the C library can."""
    gc.collect()
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
    return int(psutil.Process().memory_info().rss)


def _restart_peak() -> bool:
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True


def _peak_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


@contextmanager
def frozen_gc() -> Iterator[None]:
    """Hide all objects loaded so far from the garbage collector, which would pause to scan them."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def run_task(
    task: Task,
    workers: Sequence[int],
    transport: Transport | None,
    start_together: Callable[[], None],
    progress: Progress,
) -> Metrics:
    """Load and run the programs of `workers`. Peak memory is counted above the idle interpreter."""
    progress(task.name, 0.0)
    idle_bytes = _resident_bytes()
    began = report_at = time.perf_counter()
    programs = dict(zip(workers, task.programs(workers), strict=True))
    load_seconds = time.perf_counter() - began

    def on_mark(marks: int) -> None:
        nonlocal report_at
        if time.perf_counter() > report_at:
            report_at = time.perf_counter() + _PROGRESS_SECONDS
            progress(task.name, marks / (task.iterations * len(workers)))

    loop = Loop(programs, transport, on_mark, lambda: (_resident_bytes(), _restart_peak()))
    loaded_bytes, has_peak = _resident_bytes(), _restart_peak()
    with threadpool_limits(1):
        start_together()
        tally = loop.run()
    peak_bytes = _peak_bytes() if has_peak else max(loaded_bytes, _resident_bytes())
    for worker in tally.workers.values():
        worker.load_seconds = load_seconds
        worker.peak_memory_bytes = max(0, peak_bytes - idle_bytes) // len(workers)
    return tally
