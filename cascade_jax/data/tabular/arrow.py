"""Operations on Arrow text that give NumPy arrays, with nulls counted as empty text."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax import _threads
from cascade_jax.data.ragged import argsort, blocks

type Values = pa.Array | pa.ChunkedArray

_MANY = 4096
_TABLE = 2**16  # Texts whose hash table stays within the cache.
_MASKS = np.array([256**x - 1 for x in range(9)], np.uint64)  # For so many bytes of a word.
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
    parts = map(joined, pa.chunked_array(text).chunks)
    return any(x.encode() in block for block in parts for x in characters)


def trimmed(text: pa.ChunkedArray) -> Values:
    """Without the blanks around entries. Most columns have none, which is quicker to see."""
    parts = (np.frombuffer(x.buffers()[2] or b"", np.int8) for x in text.chunks)
    return text if all(x.min(initial=33) > 32 for x in parts) else pc.utf8_trim_whitespace(text)


def find(texts: Values, ids: pa.Array) -> np.ndarray:
    """[texts] the first position of each among `ids`, or -1."""
    texts = texts.cast(pa.string())
    if len(ids) < 4 * _TABLE:
        return np.asarray(pc.index_in(texts, ids).fill_null(-1))

    def parts(text: Values) -> list[np.ndarray]:  # Each has a hash table that fits in the cache.
        part = (hashes(text) >> 58).astype(np.uint8)
        return np.split(
            np.argsort(part, stable=True), np.bincount(part, minlength=64).cumsum()[:-1]
        )

    def search(part: tuple[np.ndarray, np.ndarray]) -> None:
        asked, known = part
        found[asked] = np.append(known, -1)[
            pc.index_in(texts.take(asked), ids.take(known)).fill_null(-1)
        ]

    texts, found = pa.chunked_array(texts).combine_chunks(), np.empty(len(texts), np.int32)
    _threads.each(search, zip(*_threads.each(parts, [texts, ids]), strict=True))
    return found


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
    release(ends[-1])  # Reading needs most memory here.
    del columns
    texts, code = (_distinct_by_hash if sort and len(text) > _TABLE else distinct)(text)
    del text
    release(ends[-1])
    kept = sort_order(texts) if sort else np.arange(len(texts))
    kept = kept[is_filled(texts)[kept]]
    index = np.full(len(texts) + 1, -1, np.int32)
    index[kept] = np.arange(len(kept))
    return texts.take(kept), np.split(index[code], ends[:-1])


def distinct(text: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Values in order of first appearance, and each entry's index [text]; -1 for a null."""
    if len(text) == 0:
        return text.combine_chunks(), np.zeros(0, np.int32)
    encoded = text.dictionary_encode().chunks
    return encoded[-1].dictionary, np.concatenate([x.indices.fill_null(-1) for x in encoded])


def _distinct_by_hash(text: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Like `distinct`, in any order. Sorting beats a hash table that outgrows the cache."""
    text = text.fill_null("")
    short = hashes(text) >> len(text).bit_length() + 1
    short = short[order := argsort(short)]
    starts = np.flatnonzero(np.append(True, short[1:] != short[:-1]))
    is_first, code = np.zeros(len(order), bool), np.empty(len(order), np.int32)
    is_first[first := order[starts]] = True
    own = np.cumsum(is_first, dtype=np.int32)[first] - 1
    code[order] = np.repeat(own, np.diff(starts, append=len(order)))
    texts = text.filter(is_first).combine_chunks()
    others = np.flatnonzero(pc.not_equal(text, texts.take(code)))  # They only share a hash.
    more, own = distinct(text.take(others))
    code[others] = len(texts) + own
    return pa.concat_arrays([texts, more]), code


def numbered(numbers: np.ndarray, digits: int) -> pa.Array:
    """Writes integers [numbers] as text padded with zeros, which sorts as they do."""
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), digits, "0")


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Text as two arrays to hash: int64 offsets [entries + 1] from 0, and all its UTF-8 bytes."""
    sizes = np.asarray(pc.binary_length(text).fill_null(0))
    offsets = np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)
    return offsets, np.frombuffer(joined(text), np.uint8)


def _words(text: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The uint64 that begins at each byte of the text, and its entries' starts and sizes [text]."""
    offsets, data = text_buffers(text if isinstance(text, pa.Array) else text.combine_chunks())
    data = np.append(data, np.zeros(8, np.uint8))
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,)), offsets[:-1], np.diff(offsets)


def sort_order(text: pa.Array) -> np.ndarray:
    """[text] the positions of distinct texts in ascending order."""
    if len(text) < _MANY:
        return np.asarray(pc.sort_indices(text), np.int64)
    words, at, size = _words(text)  # Integers sort several times faster, and settle most.
    ends = itertools.zip_longest(*pc.min_max(text.cast(pa.binary())).as_py().values())
    shared = [least == most for least, most in ends].index(False)  # Bytes that all begin with.
    head = (words[at + shared] & _MASKS[(size - shared).clip(0, 8)]).byteswap()
    head = head[order := np.argsort(head)]
    tied = np.append(head[1:] == head[:-1], False)
    tied = np.flatnonzero(tied | np.roll(tied, 1))
    order[tied] = order[tied][pc.sort_indices(text.take(order[tied]))]
    return order


def hashes(text: Values) -> np.ndarray:
    """[text] uint64, the same on every machine. Arrow has no hash of its own to call."""
    return np.concatenate([_hashes(*_words(text[x])) for x in blocks(len(text))])


def _hashes(words: np.ndarray, at: np.ndarray, left: np.ndarray) -> np.ndarray:
    found, rows = left.astype(np.uint64) * _MIX, np.arange(len(at))
    while len(rows):
        mixed = found[rows] ^ words[at] & _MASKS.take(left, mode="clip")
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * _MIX
        found[rows] = mixed ^ mixed >> 32
        more = left > 8
        rows, at, left = rows[more], at[more] + 8, left[more] - 8
    return found


def release(count: int) -> None:
    """Gives back the memory that Arrow has freed, which is worth its time only with many rows."""
    if count > 2_000_000:
        pa.default_memory_pool().release_unused()


def joined(text: pa.Array) -> bytes:
    """All entries end to end."""
    entries = text.drop_null().cast(pa.large_binary())
    _, offsets, data = entries.buffers()
    if len(entries) == 0 or data is None:
        return b""
    first, end = np.frombuffer(offsets, np.int64)[[entries.offset, entries.offset + len(entries)]]
    return data[first:end].to_pybytes()
