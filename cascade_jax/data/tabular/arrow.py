"""Crossings between NumPy and Arrow.

Arrow's own (`pa.array`, `to_numpy`, Python values as operands) import pandas, which takes longer
than reading a small file does.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def from_numpy(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """Wraps numbers [values], with nulls where `missing` [values] is True."""
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str]) -> pa.Array:
    """Wraps a few strings."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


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
    return pa.concat_arrays(values.chunks) if values.num_chunks else pa.nulls(0, values.type)


def take(values: pa.Array, rows: np.ndarray) -> pa.Array:
    """Selects entries [rows]."""
    return values.take(from_numpy(np.asarray(rows, np.int64)))


def find(texts: pa.Array | pa.ChunkedArray, ids: pa.Array) -> np.ndarray:
    """[texts] position of each among `ids`, or -1."""
    return to_numpy(pc.index_in(texts.cast(pa.string()), ids), -1)


def without(values: pa.Array | pa.ChunkedArray, blank: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """Puts nulls where `blank` [values] is True."""
    return pc.if_else(
        from_numpy(blank.view(np.uint8)).cast(pa.bool_()), pa.nulls(1, values.type)[0], values
    )


def numbered(numbers: np.ndarray, digits: int) -> pa.Array:
    """Writes integers [numbers] as text padded with zeros, which sorts as they do."""
    return pc.ascii_lpad(from_numpy(numbers).cast(pa.string()), digits, "0")


def is_filled(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """[values] False for nulls, NaN and empty text."""
    if is_text(values):
        return to_numpy(pc.binary_length(values)) > 0
    return ~to_numpy(pc.is_null(values, nan_is_null=True))


def is_text(values: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    """[text] True where the regular expression matches the whole entry."""
    return to_numpy(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def may_hold(text: pa.Array | pa.ChunkedArray, marks: str) -> bool:
    """False only if no entry has any of the characters `marks`. Far quicker than `matches`."""
    blocks = (bytes(chunk.buffers()[2] or b"") for chunk in getattr(text, "chunks", [text]))
    return any(mark.encode() in block for block in blocks for mark in marks)


def encode(
    *columns: pa.Array | pa.ChunkedArray, sort: bool = False
) -> tuple[pa.Array, list[np.ndarray]]:
    """Numbers the distinct texts of some columns, sorted or in order of first appearance.

    Returns:
        The texts, and for each column int32 indices [rows] into them, -1 where it is empty.
    """
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    chunks = [chunk.cast(pa.string()) for chunk in chunks if len(chunk)]
    if not chunks:
        return pa.nulls(0, pa.string()), [np.zeros(0, np.int32) for _ in columns]
    encoded = pa.chunked_array(chunks).dictionary_encode()
    texts = encoded.chunks[-1].dictionary
    kept = np.flatnonzero(is_filled(texts))
    if sort:
        kept = kept[to_numpy(pc.sort_indices(take(texts, kept)))]
    index = np.full(len(texts) + 1, -1, np.int32)
    index[kept] = np.arange(len(kept))
    codes = np.concatenate([index[to_numpy(chunk.indices, -1)] for chunk in encoded.chunks])
    return take(texts, kept), np.split(codes, np.cumsum([len(x) for x in columns[:-1]], dtype=int))


def split(
    text: pa.Array, separator: str | None, *, max_splits: int | None = None, reverse: bool = False
) -> tuple[np.ndarray, pa.Array]:
    """Splits entries [text] at a separator, or at blanks. Returns counts [text] and all parts."""
    if separator is None:
        parts = pc.ascii_split_whitespace(text, max_splits=max_splits, reverse=reverse)
    else:
        parts = pc.split_pattern(text, separator, max_splits=max_splits, reverse=reverse)
    return to_numpy(pc.list_value_length(parts)), parts.flatten()


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Int64 offsets [entries + 1] from 0, and the UTF-8 bytes [offsets[-1]] that they cut."""
    if len(text) == 0:
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    text = text.cast(pa.large_string())
    offsets = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)
    return offsets - offsets[0], np.frombuffer(text.buffers()[2], np.uint8)[
        offsets[0] : offsets[-1]
    ]
