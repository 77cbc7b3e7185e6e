"""The steps of a factorization on one worker's device, and their reference implementation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...data.partition import record_type
from ...data.sparse import Compressed, Dense, Tile, Uncompressed, compress_records
from ...program.device import Argument, Defines, Device, DeviceBuffer, Matrix, SparseMatrix
from ...program.factors import Problem
from ...spec.arrays import Array, Floats, Ints
from .kernels import CpuKernels

_SOURCE = Path(__file__).with_name("steps.cl")
_GROUP, _LARGE_GRID = 64, 2**17
GRAM_ROWS = 512
"""The rows in each partial sum of a Gram matrix, if the scratch space holds that many sums."""
_long, _int = np.int64, np.int32


class DeviceKernels:
    """Runs the kernels of steps.cl, or the device's own linear algebra library if it has one."""

    def __init__(self, device: Device, problem: Problem, span: int | None = None) -> None:
        self._device, self._problem, self._itemsize = device, problem, problem.dtype.itemsize
        self._span = span or (16 if device.info.processor == "cpu" else 1)
        real = "float" if problem.dtype == np.float32 else "double"
        defines: Defines = {"REAL": real, "SPAN": self._span, "INPUTS": len(problem.dimensions) - 1}
        self._module = device.build(_SOURCE, defines)
        self._min_items = 0
        self._held: dict[int, SparseMatrix | DeviceBuffer] = {}

    def warm_up(self, min_items: Sequence[int] = (0, _LARGE_GRID)) -> None:
        """Launch each kernel, since that finishes compiling it. PoCL recompiles for large grids."""
        for items in min_items:
            self._min_items = items
            self._launch_all()
        self._min_items = 0

    def _launch_all(self) -> None:
        modes, rank = len(self._problem.dimensions), self._problem.rank
        rows, records = 2 * GRAM_ROWS, np.zeros(6, record_type(modes, self._problem.dtype))
        records["at"], records["value"] = np.array([0, 0, 0, 2, 3, 3])[:, None], 1
        square = 2 * rows * rank
        scratch = slice(square + rank**2, square + 3 * rank**2)
        self.reserve(scratch.stop, np.zeros((1, modes - 1), int), len(records))
        self.upload(np.ones(scratch.stop, self._problem.dtype), 0)
        self.clear(rows * rank, rows * rank)
        for tile in (compress_records(records, 0, 4), Uncompressed(records, 0)):
            self.hold(tile)
            self.multiply(tile, 0, [4] * (modes - 1), 4, rank, rows * rank)
        self.gram(0, rows, square, scratch)
        self.update(0, rows * rank, 4, square, scratch)

    def reserve(self, items: int, inputs: Ints, chunk_entries: int) -> int:
        allocate, self._input_places = self._device.allocate, inputs
        self._space, self._inputs = allocate(items * self._itemsize), allocate(inputs.size * 8)
        sizes = 4, 4 * inputs.shape[1], self._itemsize
        self._chunk = [allocate(chunk_entries * size) for size in sizes]
        return self._device.upload(self._inputs, inputs.astype(np.int64))

    def upload(self, array: Array, place: int) -> int:
        return self._device.upload(self._space, array, place * self._itemsize)

    def download(self, array: Array, place: int) -> int:
        return self._device.download(array, self._space, place * self._itemsize)

    def hold(self, tile: Tile) -> int:
        """Upload a tile. Indices go mode by mode, which is the layout that the libraries need."""
        device, before = self._device, self._device.uploaded_bytes
        if isinstance(tile, Compressed):
            arrays = tile.starts.astype(np.int32), tile.others.T, tile.values
            starts, others, values = map(device.copy_of, arrays)
            self._held[id(tile)] = SparseMatrix(starts, others, values, len(tile.values), True)
        elif isinstance(tile, Uncompressed):
            at = tile.records["at"]
            arrays = at[:, tile.mode], np.delete(at, tile.mode, axis=1).T, tile.records["value"]
            for buffer, array in zip(self._chunk, arrays, strict=True):
                device.upload(buffer, array)
        elif isinstance(tile, Dense) and id(tile.whole) not in self._held:
            self._held[id(tile.whole)] = device.copy_of(tile.whole)
        return device.uploaded_bytes - before

    def _launch(self, kernel: str, items: int, *arguments: Argument) -> None:
        items = max(items, self._min_items)
        self._device.launch(self._module, kernel, items, _GROUP, self._space, *arguments)

    def _spans(self, width: int) -> int:
        return -(-width // self._span)

    def _at(self, place: int, rows: int, columns: int) -> Matrix:
        return Matrix(self._space, int(place), int(rows), int(columns), int(columns))

    def clear(self, place: int, items: int) -> None:
        self._launch("clear", items, _long(place), _long(items))
        self._device.finish()

    def multiply(
        self, tile: Tile, mode: int, heights: Sequence[int], rows: int, width: int, out: int
    ) -> None:
        right = self._at(self._input_places[mode, 0], heights[0], width)
        result = self._at(out, rows, width)
        if isinstance(tile, Dense) and not tile.cells.size:
            self.clear(out, rows * width)
        elif isinstance(tile, Dense):
            held, cells = self._held[id(tile.whole)], tile.cells
            assert isinstance(held, DeviceBuffer)
            first = (cells.ctypes.data - tile.whole.ctypes.data) // self._itemsize
            strides = (stride // self._itemsize for stride in cells.strides)
            self._dense(Matrix(held, first, rows, heights[0], *strides), right, result)
        elif isinstance(tile, Uncompressed):
            row_ids, others, values = self._chunk
            chunk = SparseMatrix(row_ids, others, values, len(tile.records), False)
            self._sparse(chunk, mode, right, result)
        else:
            matrix = self._held[id(tile)]
            assert isinstance(matrix, SparseMatrix)
            self._sparse(matrix, mode, right, result)
        self._device.finish()

    def _sparse(self, left: SparseMatrix, mode: int, right: Matrix, out: Matrix) -> None:
        if self._device.algebra and len(self._problem.dimensions) == 2 and left.entries:
            self._device.algebra.sparse_product(left, right, out, self._problem.dtype)
            return
        given = self._inputs, _int(mode), left.rows, left.columns, left.values, _long(left.entries)
        spans, target = self._spans(out.columns), (_int(out.columns), _long(out.first))
        if left.compressed:
            self._launch("multiply_rows", out.rows * spans, *given, _long(out.rows), *target)
        else:
            self._launch("add_loose", left.entries * spans, *given, *target)

    def _dense(self, left: Matrix, right: Matrix, out: Matrix, parts: int = 1) -> None:
        if self._device.algebra and left.rows * left.columns:
            self._device.algebra.dense_product(left, right, out, self._problem.dtype)
            return
        sizes = left.first, left.down, left.along, right.first, left.rows, left.columns
        given: list[Argument] = [left.buffer, *map(_long, sizes), _int(out.columns), _int(parts)]
        items = parts * out.rows * self._spans(out.columns)
        self._launch("multiply_dense", items, *given, _long(out.first))

    def gram(self, factor: int, rows: int, out: int, scratch: slice) -> None:
        """Compute a Gram matrix. Without a library, partial sums over rows run in parallel."""
        rank = self._problem.rank
        block, room = self._at(factor, rows, rank), (scratch.stop - scratch.start) // rank**2
        if self._device.algebra or (parts := min(room, -(-rows // GRAM_ROWS))) < 2:
            self._dense(block.transposed, block, self._at(out, rank, rank))
        else:
            self._dense(block.transposed, block, self._at(scratch.start, rank, rank), parts)
            sums = _long(scratch.start), _long(rank**2), _int(parts), _long(out)
            self._launch("add_parts", rank**2, *sums)
        self._device.finish()

    def update(self, factor: int, product: int, rows: int, combined: int, scratch: slice) -> None:
        """Update a factor. The denominator D is made and used one block of rows at a time."""
        rank, solver = self._problem.rank, self._problem.solver
        if solver == "hals":
            places = factor, product, combined, rows
            self._launch("sweep_columns", rows, *map(_long, places), _int(rank))
            self._device.finish()
            return
        height = (scratch.stop - scratch.start) // rank
        for row in range(0, rows, height):
            some, own, wanted = min(height, rows - row), factor + row * rank, product + row * rank
            left = self._at(own if solver == "mu" else wanted, some, rank)
            self._dense(left, self._at(combined, rank, rank), self._at(scratch.start, some, rank))
            if solver == "mu":
                places = own, wanted, scratch.start, some * rank
                self._launch("rescale", some * rank, *map(_long, places))
            else:
                places = own, scratch.start, combined, some * rank
                self._launch("project", some * rank, *map(_long, places), _int(rank))
        self._device.finish()


class ReferenceKernels:
    """Runs the device's steps with the CPU kernels, to train in virtual time without a device."""

    def __init__(self, kernels: CpuKernels, problem: Problem) -> None:
        self._kernels, self._rank, self._dtype = kernels, problem.rank, problem.dtype
        self._held: set[int] = set()

    def reserve(self, items: int, inputs: Ints, chunk_entries: int) -> int:
        self._space: Floats = np.full(items, np.nan, self._dtype)
        self._inputs = inputs
        return 8 * inputs.size

    def _at(self, place: int, rows: int, columns: int) -> Floats:
        return self._space[place : place + rows * columns].reshape(rows, columns)

    def upload(self, array: Array, place: int) -> int:
        self._at(place, *array.shape)[:] = array
        return array.nbytes

    def download(self, array: Array, place: int) -> int:
        array[:] = self._at(place, *array.shape)
        return array.nbytes

    def hold(self, tile: Tile) -> int:
        if isinstance(tile, Compressed):
            return 4 * len(tile.starts) + tile.others.nbytes + tile.values.nbytes
        if isinstance(tile, Dense) and id(tile.whole) not in self._held:
            self._held.add(id(tile.whole))
            return tile.whole.nbytes
        return tile.records.nbytes if isinstance(tile, Uncompressed) else 0

    def clear(self, place: int, items: int) -> None:
        self._space[place : place + items] = 0

    def multiply(
        self, tile: Tile, mode: int, heights: Sequence[int], rows: int, width: int, out: int
    ) -> None:
        inputs = [self._at(*each, width) for each in zip(self._inputs[mode], heights, strict=True)]
        self._kernels.multiply(tile, inputs, self._at(out, rows, width))

    def gram(self, factor: int, rows: int, out: int, scratch: slice) -> None:
        block = self._at(factor, rows, self._rank)
        self.clear(out, self._rank**2)
        self._kernels.add_gram(block, block, self._at(out, self._rank, self._rank))

    def update(self, factor: int, product: int, rows: int, combined: int, scratch: slice) -> None:
        blocks = (self._at(place, rows, self._rank) for place in (factor, product))
        self._kernels.update(next(blocks), next(blocks), self._at(combined, self._rank, self._rank))
