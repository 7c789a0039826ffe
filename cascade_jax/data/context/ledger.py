"""Running sums by key, which can be read as they stood at any moment."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from cascade_jax import _threads
from cascade_jax.data.ragged import by_time, count_below, offsets_of, whole_runs

_BLOCK = 2**16  # Entries that are summed at a time.
_FORGOTTEN = 1e-7  # The weight below which an earlier entry no longer counts.


class Standing(NamedTuple):
    """The `moment` [keys] of some keys' last entries, and their `sums` [keys, 1 + values].

    The first sum counts the entries. A key with none has the moment NaN.
    """

    moment: np.ndarray
    sums: np.ndarray


class Rows(NamedTuple):
    """Entries of a `key` and a `moment` [entries], with their `values` or sums [entries, ...]."""

    key: np.ndarray
    moment: np.ndarray
    values: np.ndarray


def pairs(key: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """Complex numbers, which NumPy sorts and searches by key and then by moment."""
    joined = np.empty(len(key), np.complex128)
    joined.real, joined.imag = key, moment
    return joined


@dataclasses.dataclass(frozen=True)
class Ledger:
    """Each key's sums after each of its moments. Later entries make earlier ones count for less.

    Attributes:
        first: [keys + 1] where each key's entries begin, and how many they are as `sizes`. The
            last key stands for any other, and the first entry belongs to none.
        moments: [entries] ascending for each key.
        sums: [entries, 1 + values] float32; the first column counts the entries.
    """

    first: np.ndarray
    sizes: np.ndarray
    moments: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(
        cls,
        key: np.ndarray,
        moment: np.ndarray,
        values: np.ndarray,
        memory: float,
        earlier: Standing | None = None,
    ) -> Self:
        """Sums `values` [entries, values], each of a `key` and known from a `moment` [entries].

        Args:
            memory: The number of entries that a key's count tends to.
            earlier: Where keys 0, 1, ... stood in other data. From its moment on, that replaces
                all of a key's entries so far, so that none counts twice.
        """
        order, count = by_time(key, moment), len(earlier.moment) if earlier else 0
        offsets = offsets_of(np.bincount(key, minlength=count))

        def block(keys: tuple[int, int]) -> Rows:
            some, before = order[slice(*offsets[list(keys)])], None
            if earlier:
                known = keys[0] + np.flatnonzero(~np.isnan(earlier.moment[slice(*keys)]))
                before = Rows(known, earlier.moment[known], earlier.sums[known])
            return _summed(Rows(key[some], moment[some], values[some]), memory, before)

        rows = _threads.each(block, itertools.pairwise(whole_runs(offsets, _BLOCK)))
        return cls.of_rows(rows, len(offsets) - 1, sum(len(x.key) for x in rows), values.shape[1])

    @classmethod
    def of_rows(cls, pieces: Iterable[Rows], keys: int, count: int, width: int) -> Self:
        """From `count` entries that are summed already, of `width` values.

        Each key's are in one of the `pieces`, next to one another and in order of moment.
        """
        first, sizes = np.zeros((2, keys + 1), np.int64)
        moments, sums = np.zeros(1 + count), np.zeros((1 + count, 1 + width), np.float32)
        end = 1
        for key, moment, own in pieces:
            starts = np.flatnonzero(np.diff(key, prepend=-1))
            first[key[starts]], sizes[key[starts]] = end + starts, np.diff(starts, append=len(key))
            moments[end : end + len(key)], sums[end : end + len(key)] = moment, own
            end += len(key)
        return cls(first, sizes, moments, sums)

    def at(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """[queries, 1 + values] from the entries before each `moment`; zeros for the key -1."""
        return self.sums.take(self.last(key, moment), axis=0)

    def standing(self, key: np.ndarray, margin: float) -> Standing:
        """After all the entries of some keys [keys], and so many units of time later."""
        last = self.last(key, np.full(len(key), np.inf))
        return Standing(np.where(last > 0, self.moments[last] + margin, np.nan), self.sums[last])

    def last(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """[queries] the last entry before each `moment`, or 0."""
        first, sizes = self.runs(key)
        count = count_below(self.moments, first, sizes, moment)
        return (first + count - 1) * (count > 0)

    def runs(self, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first entry of some keys, and how many they have; [keys]."""
        key = np.minimum(key, len(self.first) - 1)
        return self.first[key], self.sizes[key]


def _summed(entries: Rows, memory: float, earlier: Rows | None) -> Rows:
    """The sums after each moment of some entries, which are in order of key and moment."""
    places = pairs(entries.key, entries.moment)
    distinct = np.flatnonzero(np.append(len(places) > 0, places[1:] != places[:-1]))
    sums = np.empty((len(distinct), 1 + entries.values.shape[1]), order="F")
    sums[:, 0] = np.diff(distinct, append=len(places))
    for total, column in zip(sums.T[1:], entries.values.T, strict=True):
        np.add.reduceat(column, distinct, dtype=np.float64, out=total)
    places = places[distinct]
    kept = (1 - 1 / memory) ** sums[:, 0]  # The share of the previous sums that stays.
    sums *= ((1 - kept) * memory / sums[:, 0])[:, None]  # As if they had come one by one.
    if earlier:
        at = np.searchsorted(places, added := pairs(earlier.key, earlier.moment), side="right")
        places, sums = np.insert(places, at, added), np.insert(sums, at, earlier.values, axis=0)
        kept = np.insert(kept, at, 0)
    kept *= np.diff(places.real, prepend=-1) == 0
    sums = _accumulated(sums, kept).astype(np.float32)
    return Rows(places.real.astype(np.int32), places.imag.copy(), sums)


def _accumulated(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Solves `sums[i] = values[i] + kept[i] * sums[i - 1]` by doubling the reach."""
    active, reach, values = np.flatnonzero(kept), 1, np.asfortranarray(values)
    while len(active):
        share, earlier = kept[active], active - reach
        for column in values.T:
            column[active] += share * column[earlier]
        share *= kept[earlier]
        kept[active] = share = share * (share >= _FORGOTTEN)
        active, reach = active[share > 0], 2 * reach
    return values
