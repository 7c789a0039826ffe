"""Running sums by key, which can be read as they stood at any moment."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.ragged import count_below, offsets_of, stably_by

_FORGOTTEN = 1e-7  # The weight below which an earlier entry no longer counts.


class Standing(NamedTuple):
    """The `moment` [keys] of some keys' last entries, and their `sums` [keys, 1 + values].

    The first sum counts the entries. A key with none has the moment NaN.
    """

    moment: np.ndarray
    sums: np.ndarray


def pairs(key: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """Complex numbers, which NumPy sorts and searches by key and then by moment."""
    joined = np.empty(len(key), np.complex128)
    joined.real, joined.imag = key, moment
    return joined


@dataclasses.dataclass(frozen=True)
class Ledger:
    """Each key's sums after each of its moments. Later entries make earlier ones count for less.

    Attributes:
        offsets: [keys + 2] where each key's entries begin, after one that belongs to none.
        moments: [entries] ascending for each key.
        sums: [entries, 1 + values] float32; the first column counts the entries.
    """

    offsets: np.ndarray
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
        order = stably_by(key, np.argsort(moment))
        places = pairs(key[order], moment[order])
        distinct = np.flatnonzero(np.append(len(places) > 0, places[1:] != places[:-1]))
        columns = (np.add.reduceat(x[order], distinct, dtype=np.float64) for x in values.T)
        sums = np.column_stack([np.diff(distinct, append=len(places)), *columns])
        places = places[distinct]
        del order, distinct
        kept = (1 - 1 / memory) ** sums[:, 0]  # The share of the previous sums that stays.
        sums *= ((1 - kept) * memory / sums[:, 0])[:, None]  # As if they had come one by one.

        added, standing = np.array([-1 + 0j]), np.zeros((1, sums.shape[1]))
        if earlier is not None:
            known = np.flatnonzero(~np.isnan(earlier.moment))
            added = np.append(added, pairs(known, earlier.moment[known]))
            standing = np.vstack([standing, earlier.sums[known]])
        at = np.searchsorted(places, added, side="right")
        places, sums = np.insert(places, at, added), np.insert(sums, at, standing, axis=0)
        kept = np.insert(kept, at, 0) * (np.diff(places.real, prepend=-1) == 0)
        return cls.of_rows(
            places.real[1:].astype(np.int64), places.imag[1:], _accumulated(sums, kept)[1:]
        )

    @classmethod
    def of_rows(cls, key: np.ndarray, moment: np.ndarray, sums: np.ndarray) -> Self:
        """From entries that are summed already, in order of `key` and `moment` [entries]."""
        sums = np.concatenate([np.zeros((1, sums.shape[1])), sums], dtype=np.float32)
        return cls(1 + offsets_of(np.append(np.bincount(key), 0)), np.append(0.0, moment), sums)

    def at(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """[queries, 1 + values] from the entries before each `moment`; zeros for the key -1."""
        return self.sums.take(self.last(key, moment), axis=0)

    def idle(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """[queries] the time since the last entry before each `moment`; inf without one."""
        last = self.last(key, moment)
        return np.where(last > 0, moment - self.moments[last], np.inf)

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
        key = np.where(key < 0, len(self.offsets) - 2, np.minimum(key, len(self.offsets) - 2))
        return (first := self.offsets[key]), self.offsets[key + 1] - first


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
