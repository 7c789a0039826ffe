"""Crossings between NumPy and Arrow.

Arrow's own (`pa.array`, `to_numpy`, Python values as operands) import pandas, which takes longer
than reading a small file does.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def from_numpy(values: np.ndarray) -> pa.Array:
    """Wraps numbers [values]."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(values: pa.Array | pa.ChunkedArray, missing: float = 0) -> np.ndarray:
    """Unwraps numbers or booleans [values], with `missing` for nulls. May be read-only."""
    values = whole(values)
    if pa.types.is_boolean(values.type):
        return to_numpy(values.cast(pa.uint8()), missing).view(bool)
    dtype = np.dtype(str(values.type).replace("float", "float32").replace("double", "float64"))
    if len(values) == 0:
        return np.zeros(0, dtype)
    data = np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
    if values.null_count:
        return np.where(to_numpy(values.is_valid()), data, dtype.type(missing))
    return data


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Joins the chunks, if there are any."""
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.combine_chunks() if values.num_chunks else pa.nulls(0, values.type)


def take(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """Selects entries [rows]."""
    return values.take(from_numpy(np.asarray(rows, np.int64)))


def numbered(numbers: np.ndarray, digits: int) -> pa.Array:
    """Writes integers [numbers] as text padded with zeros, which sorts as they do."""
    return pc.ascii_lpad(from_numpy(numbers).cast(pa.string()), digits, "0")
