"""Kernels that update the rows of a partition, and the sparse encoding of rows of counts.

A sparse message is an array of bytes: each row's number of entries (4 bytes), the values (4 each),
and their columns (2 each). A dense one keeps its own dtype, by which the receiver tells them apart.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..compiled.jit import kernel
from ..spec.arrays import Array, Ints

MAX_WIDTH = 2**16
_ROW_BYTES, _ENTRY_BYTES = 4, 6

ENCODE, DECODE, COUNT = "rows.encode", "rows.decode", "rows.count"
"""Their amount is the bytes of the dense rows, and their `rows` are the bytes on the wire."""
GATHER, STORE, SUBTRACT, ADD = "rows.gather", "rows.store", "rows.subtract", "rows.add"


@kernel
def add_rows(partition: Array, indices: Ints, changes: Array) -> None:
    for number in range(len(indices)):
        row, change = partition[indices[number]], changes[number]
        for column in range(len(row)):
            row[column] += change[column]


def warm_up(dtype: DTypeLike) -> None:
    add_rows(np.zeros((0, 1), dtype), np.zeros(0, np.int64), np.zeros((0, 1), dtype))


@kernel
def _list_entries(rows: Ints, lengths: Ints, values: Ints, columns: Ints) -> None:
    entry = 0
    for row in range(len(rows)):
        first = entry
        for column in range(rows.shape[1]):
            if rows[row, column]:
                values[entry], columns[entry] = rows[row, column], column
                entry += 1
        lengths[row] = entry - first


@kernel
def _place_entries(rows: Ints, lengths: Ints, values: Ints, columns: Ints) -> None:
    entry = 0
    for row in range(len(rows)):
        for _ in range(lengths[row]):
            rows[row, columns[entry]] = values[entry]
            entry += 1


def _sections(wire: Array, rows: int) -> tuple[Ints, Ints, Ints]:
    end = _ROW_BYTES * rows + 4 * ((len(wire) - _ROW_BYTES * rows) // _ENTRY_BYTES)
    numbers = wire[:end].view(np.int32)
    return numbers[:rows], numbers[rows:], wire[end:].view(np.uint16)


@dataclass(frozen=True)
class Encoding:
    name: str
    """`dense`, `sparse`, or `auto`, which picks the smaller for each message."""
    width: int

    def size_bytes(self, rows: Array, entries: Array) -> Ints:
        sparse = np.rint(_ROW_BYTES * rows + _ENTRY_BYTES * entries).astype(np.int64)
        dense = np.rint(rows).astype(np.int64) * 4 * self.width
        return np.asarray(np.minimum(sparse, dense) if self.name == "auto" else sparse)

    def encode(self, flat: Array) -> Array:
        if self.name == "dense":
            return flat
        rows = flat.reshape(-1, self.width)
        size = _ROW_BYTES * len(rows) + _ENTRY_BYTES * np.count_nonzero(rows)
        if self.name == "auto" and size >= flat.nbytes:
            return flat
        wire = np.empty(size, np.uint8)
        _list_entries(rows, *_sections(wire, len(rows)))
        return wire

    def decode(self, wire: Array, rows: int) -> Array:
        if self.name == "dense" or wire.dtype != np.uint8:
            return wire
        dense = np.zeros((rows, self.width), np.int32)
        _place_entries(dense, *_sections(wire, rows))
        return dense.reshape(-1)


def warm_up_encoding() -> None:
    encoding = Encoding("sparse", 1)
    encoding.decode(encoding.encode(np.ones(1, np.int32)), 1)
