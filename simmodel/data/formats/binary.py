"""Readers of binary files: NumPy's .npy and .npz, SciPy's sparse arrays, and Parquet."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from ...spec.arrays import Array, Floats, open_numpy_file
from ..sparse import Entries
from .contents import (
    Cells,
    canonical_entries,
    first_invalid,
    require_dimensions,
    require_nonzero,
    value_problem,
)
from .source import Source
from .table import Table, column_titles, require_table_memory


def read_numpy(source: Source) -> Entries | Floats:
    """Read a dense array, or a sparse one that `scipy.sparse.save_npz` wrote."""
    with open_numpy_file(content := source.seekable(), source.path) as found:
        if isinstance(found, np.ndarray) or len(found) == 1:
            return _dense(found if isinstance(found, np.ndarray) else found[min(found)], source)
        if "format" not in found:
            names = ", ".join(list(found)[:8]) or "nothing"
            raise source.fault(f"expected one array or a SciPy sparse array, found {names}")
        from scipy import sparse  # slow to import

        require_dimensions(found["shape"].tolist(), source)
        if isinstance(content, io.BytesIO):
            content.seek(0)
        matrix: Any = sparse.load_npz(content)
        if "indptr" in found:  # SciPy trusts the indices, and bad ones can crash the process
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr does not rise from 0 to the number of entries")
            matrix.check_format(full_check=True)
        listed = matrix.tocoo()
    _require_values(listed.data, source, listed.coords)
    return canonical_entries(source, [Cells(listed.shape, listed.coords, listed.data)])


def _require_values(values: Array, source: Source, indices: tuple[Array, ...] = ()) -> None:
    if values.dtype.kind not in "biuf":
        raise source.fault(f"expected real numbers, found {values.dtype}")
    if (place := first_invalid(values, source.purpose)) is not None:
        at = [each[place] for each in indices] or np.unravel_index(place, values.shape)
        name = f"the value at {list(map(int, at))}"
        raise source.fault(value_problem(name, float(values.flat[place])))
    require_nonzero(values, source)


def _dense(array: Array, source: Source) -> Floats:
    """Check a dense array. Return it as float32 if it was saved so, and otherwise as float64."""
    if array.ndim < 2:
        raise source.fault(f"expected two or more dimensions, found the shape {array.shape}")
    require_dimensions(array.shape, source)
    _require_values(array, source)
    is_single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return np.ascontiguousarray(array, np.float32 if is_single else np.float64)


def read_parquet(source: Source) -> Table:
    """Read a Parquet file as a table, with any named index as its first columns."""
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(source.seekable())
        cells = file.metadata.num_rows * file.metadata.num_columns
        require_table_memory(source, cells)
        stored = file.schema_arrow.names
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        # pandas stores its index last, and writes it first in a CSV.
        index = [x for x in index if x in stored and not x.startswith("__index_level_")]
        names = index + [x for x in stored if x not in index and not x.startswith("__index_level_")]
        frame = file.read(names, use_threads=False).to_pandas(ignore_metadata=True)
    except (pyarrow.ArrowException, OSError, ValueError, AttributeError, TypeError) as error:
        raise source.fault(f"the Parquet file is damaged or cut short ({error!s:.200})") from None
    frame = frame.set_axis(range(len(frame.columns)), axis=1)
    return Table(source, frame, column_titles(names, len(names)), header=names, index=len(index))
