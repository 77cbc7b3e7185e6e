"""Type aliases for NumPy arrays, and safe reading and writing of .npy and .npz files."""

from __future__ import annotations

import io
import mmap
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .files import read_bytes
from .host import require_memory

Array = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

_PIECE_BYTES = 2**19
"""Arrays are written in pieces, so that a memory-mapped one is never all in memory."""


@contextmanager
def open_numpy_file(content: Path | IO[bytes], path: Path) -> Iterator[Array | Mapping[str, Array]]:
    """Open a NumPy file as an array, or as a mapping that reads each array on access.

    Any exception inside the `with` block is reported as damage to the file.
    """
    try:
        if isinstance(loaded := np.load(content, allow_pickle=False), np.ndarray):
            yield loaded
            return
        with loaded:
            members = loaded.zip.infolist()
            if not all(member.filename.endswith(".npy") for member in members):
                problem = "this is a zip archive, not an .npz file; unpack it, or save it as CSV"
                raise InputError(problem, where=str(path))
            require_memory(sum(m.file_size for m in members), "unpacking this", where=str(path))
            yield loaded
    except InputError:
        raise
    except Exception as error:  # NumPy parses a header as Python, and decompressors' errors vary
        problem = f"this is not a valid .npy or .npz file; it may be cut short ({error!s:.200})"
        raise InputError(problem, where=str(path)) from None


def read_arrays(path: Path) -> dict[str, Array]:
    """Return all arrays of an .npz file, by name."""
    if not (content := read_bytes(path)).startswith(b"PK"):
        raise InputError("this is not a valid .npz file", where=str(path))
    with open_numpy_file(io.BytesIO(content), path) as archive:
        return {name: np.asarray(archive[name]) for name in archive}


def write_arrays(stream: IO[bytes], arrays: Mapping[str, Any]) -> None:
    """Write an .npz file. Integers are compressed; for floats that is slow and saves little."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, given in arrays.items():
            array, entry = np.asarray(given), zipfile.ZipInfo(f"{name}.npy")
            if array.dtype.kind != "f":
                entry.compress_type = zipfile.ZIP_DEFLATED
            header = np.lib.format.header_data_from_array_1_0(array)
            content = (array.T if header["fortran_order"] else array).ravel().view(np.uint8)
            mapping = _memory_map_of(given)
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for first in range(0, len(content), _PIECE_BYTES):
                    member.write(content[first : first + _PIECE_BYTES].data)
                    if mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
                        mapping.madvise(mmap.MADV_DONTNEED)


def _memory_map_of(array: Any) -> mmap.mmap | None:
    """Return the memory map behind a read-only array, whose pages can safely be dropped."""
    if not isinstance(array, np.memmap) or array.mode != "r":
        return None
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None
