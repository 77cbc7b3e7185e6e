"""A probe of the disk that holds the temporary folder. It bypasses the page cache."""

from __future__ import annotations

import os
import tempfile
import time
from dataclasses import dataclass

from ..data.scratch import reporting_disk_errors
from ..program.kernels import BURN
from ..program.operations import Compute, Program
from ..spec.calibration import DiskCosts
from ..spec.seeds import generator
from ..spec.units import write_rate
from .probe import Probe, Samples, Timings, seconds_text

_PIECE_BYTES, _PIECES, _PAGE_BYTES, _SEEKS = 2**20, 32, 4096, 16
DISK_KEYS = _READ, _WRITE, _SEEK = "disk read", "disk write", "disk seek"


@dataclass(frozen=True)
class DiskProbe(Probe):
    def program(self, worker: int) -> Program[Timings]:
        if not hasattr(os, "posix_fadvise"):  # nothing else can empty the cache
            return {}
        timings: Timings = yield Compute(BURN, 0, run=_time_the_disk, brief=True)
        return timings


def _time_the_disk() -> Timings:
    draws = generator(0, "disk")
    piece, timings = draws.bytes(_PIECE_BYTES), Timings()  # random, so incompressible
    pages = draws.choice(_PIECES, _SEEKS, replace=False) * _PIECE_BYTES
    with reporting_disk_errors("a probe's file"), tempfile.TemporaryFile(buffering=0) as file:
        began = time.perf_counter()
        for _ in range(_PIECES):
            file.write(piece)
        os.fsync(file.fileno())
        timings[_WRITE] = time.perf_counter() - began
        for name, size, offsets, advice in (
            (_READ, _PIECE_BYTES, range(0, _PIECES * _PIECE_BYTES, _PIECE_BYTES), "SEQUENTIAL"),
            (_SEEK, _PAGE_BYTES, pages.tolist(), "RANDOM"),
        ):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, getattr(os, f"POSIX_FADV_{advice}"))
            began = time.perf_counter()
            for offset in offsets:
                os.pread(file.fileno(), size, offset)
            timings[name] = time.perf_counter() - began
    return timings


def fit_disk(samples: Samples) -> DiskCosts | None:
    if _READ not in samples:
        return None
    read, write = (_PIECES * _PIECE_BYTES / samples[key] for key in (_READ, _WRITE))
    return DiskCosts(
        read=write_rate(float(f"{read:.3g}")),
        write=write_rate(float(f"{write:.3g}")),
        latency=seconds_text(samples[_SEEK] / _SEEKS),
        uncertainty=samples.uncertainty([_READ, _WRITE]),
    )
