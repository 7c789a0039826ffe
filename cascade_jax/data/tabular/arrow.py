"""Operations on Arrow text that give NumPy arrays, with nulls counted as empty text."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Values = pa.Array | pa.ChunkedArray

_MIX = np.uint64(0xD6E8FEB86659FD93)


def is_text(values: Values) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_filled(values: Values) -> np.ndarray:
    """[values] False for nulls, NaN and empty text."""
    if is_text(values):
        return np.asarray(pc.binary_length(values).fill_null(0)) > 0
    return ~np.asarray(pc.is_null(values, nan_is_null=True))


def matches(text: Values, pattern: str) -> np.ndarray:
    """[text] True where the regular expression matches the whole entry; False for nulls."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def contains_any(text: Values, characters: str) -> bool:
    """Whether any entry has one of the characters. Several times quicker than `matches`."""
    blocks = map(joined, pa.chunked_array(text).chunks)
    return any(x.encode() in block for block in blocks for x in characters)


def trimmed(text: pa.ChunkedArray) -> Values:
    """Without the blanks around entries. Most columns have none, which is quicker to see."""
    blocks = (np.frombuffer(x.buffers()[2] or b"", np.int8) for x in text.chunks)
    return text if all(x.min(initial=33) > 32 for x in blocks) else pc.utf8_trim_whitespace(text)


def find(texts: Values, ids: pa.Array) -> np.ndarray:
    """[texts] position of each among `ids`, or -1."""
    return np.asarray(pc.index_in(texts.cast(pa.string()), ids).fill_null(-1))


def chained(columns: Iterable[Values], kind: pa.DataType) -> pa.ChunkedArray:
    """Columns end to end, as one type."""
    parts = (pa.chunked_array(x.cast(kind, safe=False)) for x in columns)
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], kind)


def stacked(parts: Sequence[Values]) -> pa.ChunkedArray:
    """Parts of one column end to end; as text if their types differ."""
    kinds = {x.type for x in parts}
    for vague in (pa.null(), pa.list_(pa.null())):
        kinds = kinds - {vague} or kinds
    return chained(parts, kinds.pop() if len(kinds) == 1 else pa.string())


def from_python(values: list[Any]) -> pa.Array:
    """Values as JSON holds them; as text if their types differ. NaN is null."""
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
        return pa.array(values, from_pandas=True)
    # Text that was cut short may end in half an emoji.
    texts = [
        None if x is None or x != x else str(x).encode(errors="backslashreplace") for x in values
    ]
    return pa.array(texts, pa.string())


def encode(*columns: Values, sort: bool = False) -> tuple[pa.Array, list[np.ndarray]]:
    """Numbers the distinct texts of some columns, sorted or in order of first appearance.

    Returns:
        The texts, and for each column int32 indices [rows] into them, -1 where it is empty.
    """
    ends = np.cumsum([len(x) for x in columns])
    text = chained(columns, pa.string())
    if len(text) == 0:
        return text.combine_chunks(), [np.zeros(0, np.int32) for _ in ends]
    pa.default_memory_pool().release_unused()  # Reading needs most memory here.
    encoded = text.dictionary_encode().chunks
    del columns, text
    pa.default_memory_pool().release_unused()
    texts = encoded[-1].dictionary
    kept = np.asarray(pc.sort_indices(texts)) if sort else np.arange(len(texts))
    kept = kept[is_filled(texts)[kept]]
    index = np.full(len(texts) + 1, -1, np.int32)
    index[kept] = np.arange(len(kept))
    codes = np.concatenate([index[chunk.indices.fill_null(-1)] for chunk in encoded])
    return texts.take(kept), np.split(codes, ends[:-1])


def numbered(numbers: np.ndarray, digits: int) -> pa.Array:
    """Writes integers [numbers] as text padded with zeros, which sorts as they do."""
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), digits, "0")


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Text as two arrays to hash: int64 offsets [entries + 1] from 0, and all its UTF-8 bytes."""
    sizes = np.asarray(pc.binary_length(text).fill_null(0))
    offsets = np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)
    return offsets, np.frombuffer(joined(text), np.uint8)


def hashes(text: Values) -> np.ndarray:
    """[text] uint64, the same on every machine. Arrow has no hash of its own to call."""
    offsets, data = text_buffers(pa.chunked_array(text).combine_chunks())
    data = np.append(data, np.zeros(8, np.uint8))
    words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))  # One begins at every byte.
    at, left = offsets[:-1], np.diff(offsets)
    found, rows = left.astype(np.uint64) * _MIX, np.arange(len(at))
    while len(rows):
        mixed = found[rows] ^ words[at] << (64 - 8 * left.clip(1, 8)).astype(np.uint64)
        mixed *= left > 0
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * _MIX
        found[rows] = mixed ^ mixed >> 32
        more = np.flatnonzero(left > 8)
        rows, at, left = rows[more], at[more] + 8, left[more] - 8
    return found


def joined(text: pa.Array) -> bytes:
    """All entries end to end."""
    entries = text.drop_null().cast(pa.large_binary())
    as_list = pa.LargeListArray.from_arrays([0, len(entries)], entries)
    return pc.binary_join(as_list, pa.scalar(b"", entries.type))[0].as_py()
