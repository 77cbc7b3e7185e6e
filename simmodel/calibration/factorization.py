"""Probes of the factorization's kernels and of the file cache, on data that is drawn here.

Single calls of the factorization's kernels, on operands that are drawn here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..compiled.vectors import aligned_zeros
from ..data.partition import record_type
from ..data.scratch import SpillFile
from ..data.sparse import Compressed, Dense, Tile, Transposed, Uncompressed
from ..job import Job
from ..program import factors
from ..program.device import Device, find_backend, find_device
from ..program.kernels import Kernel
from ..program.operations import Compute, Program
from ..spec.arrays import Floats
from ..spec.seeds import generator
from ..workloads.factors.device import DeviceKernels
from ..workloads.factors.kernels import Givens, Kernels
from .devices import DeviceTrial
from .kernels import Trial
from .probe import Probe, Timings, doing, timed

_SEED = 20240229
FLOAT = np.dtype(np.float32)
SOLVERS = {f"factors.{solver}": solver for solver in ("mu", "hals", "als")}
SPARSE = {factors.MATRIX_PRODUCT: 1, factors.TENSOR_PRODUCT: 2, factors.LOOSE_PRODUCT: 1}
"""How many factors each reads."""
_CALL_ENTRIES = 2**22
"""A sparse product reads about this many entries of factors."""
_LONG_ROWS, _SHORT_ROWS = 64, 2


@dataclass(frozen=True)
class Operands:
    amount: int
    inputs: list[Floats]
    out: Floats
    tile: Tile | None = None
    rows: int = 0


@functools.cache
def _numbers() -> Floats:
    return generator(_SEED, "factors").random(2**16 + 1, np.float32) + np.float32(0.01)


def _filled(rows: int, width: int) -> Floats:
    array = aligned_zeros((rows, width), FLOAT)
    flat, numbers = array.reshape(-1), _numbers()
    for first in range(0, len(flat), len(numbers)):
        flat[first : first + len(numbers)] = numbers[: len(flat) - first]
    return array


def _problem(kernel: Kernel) -> factors.Problem:
    dimensions, solver = (1,) * (1 + SPARSE.get(kernel.name, 1)), SOLVERS.get(kernel.name, "mu")
    return factors.Problem(dimensions, False, kernel.width, FLOAT, solver)


def _kernels(kernel: Kernel) -> Kernels:
    return Kernels(_problem(kernel), Givens(1.0, 1.0, 0.0, 0, 1.0), 1, None)


def _sparse(kernel: Kernel, empty: bool, short_rows: bool, more: int) -> Operands:
    """Rows of unequal lengths, whose ends the processor cannot foresee."""
    modes, width, draws = SPARSE[kernel.name], kernel.width, generator(_SEED, "entries")
    height = max(1, kernel.working_set_bytes // (4 * width * modes))
    entries = (
        0 if empty else max(more * _CALL_ENTRIES // (width + 16), height) // (1 + 7 * short_rows)
    )
    length = _SHORT_ROWS if short_rows or kernel.name == factors.LOOSE_PRODUCT else _LONG_ROWS
    lengths = draws.poisson(length, entries // length)
    others = draws.integers(height, size=(lengths.sum(), modes), dtype=np.int32)
    operands = [_filled(height, width) for _ in range(modes)], _filled(len(lengths), width)
    if kernel.name != factors.LOOSE_PRODUCT:
        tile = Compressed(np.append(0, np.cumsum(lengths)), others, np.ones(len(others), FLOAT))
        return Operands(others.size, *operands, tile, len(lengths))
    records = np.ones(len(others), record_type(2, FLOAT))
    records["at"] = np.column_stack([np.repeat(np.arange(len(lengths)), lengths), others])
    return Operands(others.size, *operands, Uncompressed(records, 0))


def _by_columns(kernel: Kernel, empty: bool, more: int) -> Operands:
    """Its working set is the product, into which it scatters."""
    given = _sparse(replace(kernel, name=factors.MATRIX_PRODUCT), empty, False, more)
    assert isinstance(given.tile, Compressed)
    out = given.inputs[0][: 0 if empty else None]
    return Operands(given.amount, [given.out], out, Transposed(given.tile))


def operands_of(
    kernel: Kernel, empty: bool = False, short_rows: bool = False, more: int = 1
) -> Operands:
    """`more` multiplies the non-zeros of a sparse product."""
    name, width, size = kernel.name, kernel.width, kernel.working_set_bytes
    if name == factors.COLUMN_PRODUCT:
        return _by_columns(kernel, empty, more)
    if name in SPARSE:
        return _sparse(kernel, empty, short_rows, more)
    if name in (factors.DENSE_PRODUCT, factors.CELLS):
        side = max(256, min(size // (4 * width), 2**14))
        rows = 0 if empty else 2**19 // side
        tile = Dense.of(_filled(rows, side)) if name == factors.DENSE_PRODUCT else None
        return Operands(rows * side, [_filled(side, width)], _filled(rows, width), tile)
    rows = 0 if empty else max(1, size // (4 * width * (1 + (name in SOLVERS))))
    if name not in SOLVERS:
        return Operands(rows * width, [np.zeros((width, width), FLOAT)], _filled(rows, width))
    other = _filled(2 * width, width)
    inputs = [_kernels(kernel).combined([other.T @ other]), _filled(rows, width)]
    return Operands(rows * width, inputs, _filled(rows, width))


def on_processor(kernel: Kernel, given: Operands) -> Compute:
    kernels, inputs, out = _kernels(kernel), given.inputs, given.out
    run: Callable[[], Any]
    if given.tile:
        run = partial(kernels.multiply, given.tile, inputs, out)
    elif kernel.name == factors.CELLS:
        run = partial(kernels.squared_cells, out, inputs[0])
    elif kernel.name == factors.GRAM:
        run = partial(kernels.add_gram, out, out, inputs[0])
    else:
        run = partial(kernels.update, out, inputs[1], inputs[0])
    return Compute(kernel, given.amount, given.rows, run, brief=True)


def on_device(device: Device, kernel: Kernel, given: Operands) -> Compute:
    """A launch of nothing is never made, so the least call has one row."""
    kernels, arrays = DeviceKernels(device, _problem(kernel)), [*given.inputs, given.out]
    rows, width = max(1, len(given.out)), kernel.width
    ends = np.cumsum([0, *(max(array.size, width) for array in arrays), rows * width]).tolist()
    *inputs, out, scratch, end = ends
    chunk = len(given.tile.records) if isinstance(given.tile, Uncompressed) else 0
    kernels.reserve(end, np.array([inputs[: SPARSE.get(kernel.name, 1)]]), chunk)
    kernels.clear(0, end)
    for array, place in zip(arrays, ends, strict=False):
        kernels.upload(array, place)
    run: Callable[[], Any] = partial(kernels.clear, out, max(1, given.amount))
    if given.tile and given.amount:
        kernels.hold(given.tile)
        heights = [len(array) for array in given.inputs]
        run = partial(kernels.multiply, given.tile, 0, heights, rows, width, out)
    elif kernel.name == factors.GRAM:
        run = partial(kernels.gram, out, rows * bool(given.amount), 0, slice(scratch, end))
    elif kernel.name in SOLVERS and given.amount:
        run = partial(kernels.update, out, inputs[1], rows, 0, slice(scratch, end))
    return Compute(kernel, given.amount, given.rows, run, brief=True)


_BY_ROWS = (factors.GRAM, *SOLVERS)
_LARGEST_SET, _LARGEST_FILE = 2**27, 2**22


@dataclass(frozen=True)
class FactorProbe(Probe):
    """One kernel at some widths. With several workers it is timed on all, in step."""

    kernel: str
    widths: tuple[int, ...]
    working_sets: tuple[int, ...]
    device: str = "cpu"
    repeats: int = 2
    more: int = 4
    """Multiplies the non-zeros. A brief product, repeated, would find all its rows cached."""

    def warm_up(self) -> None:
        for kernel in (Kernel(self.kernel, width) for width in self.widths):
            call = self._maker(0)(kernel, operands_of(kernel, short_rows=True))
            assert call.run
            call.run()

    def _maker(self, worker: int) -> Callable[..., Compute]:
        if self.device == "cpu":
            return on_processor
        return partial(on_device, find_device(self.device, worker))

    def _cases(self) -> Iterator[tuple[Kernel, bool, bool]]:
        """Each with whether it is empty, and whether its rows are short."""
        for width in self.widths:
            kernels = [Kernel(self.kernel, width, min(n, _LARGEST_SET)) for n in self.working_sets]
            yield kernels[0], False, False
            if self.workers == 1:
                yield from ((kernel, False, False) for kernel in kernels[1:])
                yield kernels[0], True, False
                if self.kernel in (factors.MATRIX_PRODUCT, factors.TENSOR_PRODUCT):
                    yield kernels[0], False, True

    def program(self, worker: int) -> Program[Timings]:
        make, seconds = self._maker(worker), dict[Trial, float]()
        for kernel, empty, short_rows in self._cases():
            call = make(kernel, operands_of(kernel, empty, short_rows, self.more))
            trial = Trial(kernel, call.amount, call.rows, crowded=self.workers > 1)
            once = timed(doing(call), 20 if empty else self.repeats)
            seconds[trial] = (
                yield from self.in_step(worker, call, 2 * self.repeats) if trial.crowded else once
            )
        if self.device == "cpu":
            return Timings(seconds.items())
        info = find_device(self.device, worker).info
        return {DeviceTrial(self.device, info, trial): value for trial, value in seconds.items()}


@dataclass(frozen=True)
class FileProbe(Probe):
    """A scratch file that the system has in its cache, as it has those that fit in its memory."""

    def program(self, worker: int) -> Program[Timings]:
        file = SpillFile(8 * _LARGEST_FILE)
        timings: Timings = {}
        memory, piece = np.ones(8 * _LARGEST_FILE, np.uint8), _LARGEST_FILE // 8

        def whole(move: Callable[[Any, int], None], size: int) -> None:
            for offset in range(0, size or 1, piece):
                move(memory[offset : offset + min(piece, size or 1)], offset)

        for name, move in (("disk.write", file.write), ("disk.read", file.read)):
            for size in (0, 8 * _LARGEST_FILE):
                call = Compute(Kernel(name), size, run=partial(whole, move, size), brief=True)
                timings[Trial(call.kernel, size)] = yield from timed(doing(call), 1 if size else 20)
        return timings


def _crowd_on(device: str, crowd: int) -> int:
    """Only a device that is the processor is slowed by the node's other workers."""
    on_host = device == "cpu" or find_backend(device).devices()[0].processor == "cpu"
    return crowd if on_host else 1


def standard(crowd: int, device: str = "cpu") -> list[Probe]:
    """A device needs more work than a core to outweigh its launches, and a GPU far more."""
    on_cpu, more = device == "cpu", 1 if _crowd_on(device, 2) > 1 else 32
    sizes: dict[str, tuple[tuple[int, ...], tuple[int, ...]]]
    sizes = dict.fromkeys(SPARSE, ((16, 32, 128), (2**19, *[2**22] * on_cpu, 2**24 * more)))
    sizes[factors.LOOSE_PRODUCT] = (4, 64), (2**19, 2**23 * more)
    sizes |= dict.fromkeys(_BY_ROWS, ((4, 16, 64, 256), (2**20,) + (2**23 * more,) * (not on_cpu)))
    sizes[factors.DENSE_PRODUCT] = (8, 64, 256), (2**19,)
    if on_cpu:
        sizes[factors.CELLS] = (8, 128), (2**19,)
        sizes[factors.COLUMN_PRODUCT] = (4, 16, 64), (2**19, 2**23)
    else:
        sizes[factors.CLEAR] = (1,), (2**22,)
    probes: list[Probe] = [FileProbe(1)] * on_cpu
    for name, (widths, working_sets) in sizes.items():
        probes.append(FactorProbe(1, name, widths, working_sets, device))
        if _crowd_on(device, crowd) > 1:
            middle = (widths[len(widths) // 2],)
            largest = working_sets[:1] if on_cpu else working_sets[-1:]
            probes.append(FactorProbe(crowd, name, middle, largest, device))
    return probes


def near(job: Job, crowd: int) -> list[Probe]:
    """The kernels of this job's iterations, at its widths and working sets."""
    sets: dict[tuple[str, int, str], set[int]] = {}
    for kernel in job.strategy.primitives().script_kernels:
        if kernel.name.startswith("factors."):
            device: str = job.scenario.strategy.device if kernel.footprint else "cpu"
            size = kernel.working_set_bytes or (2**22 * (kernel.name == factors.CLEAR))
            sets.setdefault((kernel.name, kernel.width, device), set()).add(size)
    probes: list[Probe] = [FileProbe(1)] if sets and job.strategy.uses_disk else []
    for (name, width, device), sizes in sets.items():
        probe = FactorProbe(
            1, name, (width,), tuple(sorted({min(sizes), max(sizes)})), device, 3, 12
        )
        crowded = job.processes * job.threads > 1 and _crowd_on(device, crowd) > 1
        probes += [probe, *[replace(probe, workers=crowd)] * crowded]
    return probes
