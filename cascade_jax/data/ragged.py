"""The container behind cascades, daily series and event streams: rows of different lengths.

A *row* is one cascade or item, and its *entries* are its events or days. The entries of all rows
lie end to end in flat arrays, and `offsets` says where each row begins, as in a CSR matrix or an
Arrow list. A subclass declares its fields, and lists which are per row and which per entry; one
`take` then selects from all of them.

Data that only some sources have needs no field. A reader puts it by name in `columns` (per entry)
or `attributes` (per row), and it stays with its entries and rows until a feature reads it.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

type Named = Mapping[str, np.ndarray | pa.Array]

IN_CACHE = 2**14  # Entries whose temporary arrays stay within a processor's cache.
_MANY = 1024


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Turns run lengths [runs] into int64 boundaries [runs + 1]."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenates `arange(start, start + size)` for each run; [runs] to [sum(sizes)]."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


def count_below(values: np.ndarray, first: np.ndarray, sizes: np.ndarray, limit: Any) -> np.ndarray:
    """[runs] how many are below a `limit` (a scalar or [runs]) in ascending runs of `values`."""
    if len(sizes) > IN_CACHE:
        limit = np.broadcast_to(limit, sizes.shape)
        found = (count_below(values, first[x], sizes[x], limit[x]) for x in blocks(len(sizes)))
        return np.concatenate(list(found))
    if (longest := int(sizes.max(initial=0))) == 0:
        return sizes.copy()
    low, left = first.copy(), sizes.copy()
    for _ in range((longest - 1).bit_length()):  # A bisection of all runs at once.
        left -= (half := left >> 1)
        low += half * (values.take(low + half, mode="clip") < limit)
    return low - first + left * (values.take(low, mode="clip") < limit)


def blocks(count: int, size: int = IN_CACHE) -> list[slice]:
    """At least one slice, which together cover so many entries."""
    return [slice(x, x + size) for x in range(0, count or 1, size)]


def argsort(values: np.ndarray) -> np.ndarray:
    """[values] the ascending order of integers, with ties as they were.

    Sorting them with their positions in the low bits is several times faster than NumPy's way.
    """
    shift = len(values).bit_length()
    if len(values) < _MANY or int(values.max()) - int(least := values.min()) >> 63 - shift:
        return np.argsort(values, stable=True)
    packed = values.astype(np.int64) - least.astype(np.int64)
    packed <<= shift
    packed |= np.arange(len(values))
    packed.sort()
    packed &= 2**shift - 1
    return packed


def by_time(key: np.ndarray, time: np.ndarray) -> np.ndarray:
    """[entries] their order by a `key` [entries] of 0 or more, and then by a finite `time`."""
    span = np.ptp(time) + 1 if len(time) else 0
    if 0 < span * (int(key.max(initial=0)) + 1) < 2**40 and (np.rint(time) == time).all():
        return argsort(key * np.int64(span) + (time - time.min()).astype(np.int64))
    order = np.argsort(time)
    return order[argsort(key[order])]


def whole_runs(offsets: np.ndarray, size: int) -> np.ndarray:
    """Runs [blocks + 1] that divide those of `offsets` into blocks of about `size` entries."""
    inner = offsets[:-1].searchsorted(np.arange(size, offsets[-1], size))
    return np.append(0, np.union1d(inner, len(offsets) - 1))


def select(values: Any, index: np.ndarray) -> Any:
    """Indexes the first axis of an array, a container or a mapping of those. None stays None."""
    if isinstance(values, Mapping):
        return {name: select(x, index) for name, x in values.items()}
    if isinstance(values, np.ndarray):
        return values[index]
    return None if values is None else values.take(index)


@dataclasses.dataclass(frozen=True)
class Batch:
    """Rows, stored as the fields that `PER_ROW` names. Other fields hold for all rows."""

    PER_ROW: ClassVar[tuple[str, ...]] = ()

    def take(self, rows: np.ndarray) -> Self:
        """Selects rows [rows]; repeats are allowed."""
        return dataclasses.replace(self, **self._select(self.PER_ROW, rows))

    def _select(self, fields: tuple[str, ...], index: np.ndarray) -> dict[str, Any]:
        return {name: select(getattr(self, name), index) for name in fields}


@dataclasses.dataclass(frozen=True)
class Ragged(Batch):
    """Rows that each own a run of entries, stored as the fields that `PER_ENTRY` names.

    Attributes:
        offsets: [rows + 1] int64 from 0; row i owns entries `offsets[i]:offsets[i + 1]`.
        columns: Further arrays [entries, ...] by name, NumPy or Arrow.
        attributes: Further arrays [rows, ...] by name, NumPy or Arrow.
    """

    PER_ENTRY: ClassVar[tuple[str, ...]] = ()

    offsets: np.ndarray
    columns: Named = dataclasses.field(default_factory=dict, kw_only=True)
    attributes: Named = dataclasses.field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        for named, count in ((self.columns, self.offsets[-1]), (self.attributes, len(self))):
            for name, values in named.items():
                if len(values) != count:
                    raise ValueError(f"{name!r} has {len(values):,} values, not {count:,}.")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        """[rows] number of entries."""
        return np.diff(self.offsets)

    @property
    def row(self) -> np.ndarray:
        """[entries] the row that each belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def position(self) -> np.ndarray:
        """[entries] counted from 0 within the row."""
        return ranges(np.zeros(len(self), np.int64), self.sizes)

    def take(
        self, rows: np.ndarray, sizes: np.ndarray | None = None, skip: np.ndarray | int = 0
    ) -> Self:
        """Selects rows [rows], or a run of entries from each; repeats are allowed.

        Args:
            sizes: [rows] how many entries to keep, which each row must have. By default, the rest.
            skip: A scalar or [rows]; how many entries to leave out at the beginning.
        """
        rows = np.asarray(rows, np.int64)
        sizes = self.sizes[rows] - skip if sizes is None else sizes
        entries = ranges(self.offsets[rows] + skip, sizes)
        return dataclasses.replace(
            self,
            offsets=offsets_of(sizes),
            **self._select((*self.PER_ROW, "attributes"), rows),
            **self._select((*self.PER_ENTRY, "columns"), entries),
        )
