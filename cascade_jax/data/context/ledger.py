"""Running sums by key, which can be read as they stood at any moment."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.ragged import stably_by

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
        places: [entries] ascending `pairs` of key and moment. The first belongs to no key.
        sums: [entries, 1 + values] float32; the first column counts the entries.
    """

    places: np.ndarray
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
        values = np.insert(values[order].astype(np.float64), 0, 1, axis=1)
        distinct = np.flatnonzero(np.diff(places, prepend=-1) != 0)
        places, sums = places[distinct], np.add.reduceat(values, distinct)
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
        return cls(places, _accumulated(sums, kept).astype(np.float32))

    def at(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """[queries, 1 + values] from the entries before each `moment`; zeros for the key -1."""
        return self.sums[self._last(key, moment)]

    def idle(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        """[queries] the time since the last entry before each `moment`; inf without one."""
        last = self._last(key, moment)
        return np.where(last > 0, moment - self.places[last].imag, np.inf)

    def standing(self, key: np.ndarray, margin: float) -> Standing:
        """After all the entries of some keys [keys], and so many units of time later."""
        last = self._last(key, np.full(len(key), np.inf))
        return Standing(
            np.where(last > 0, self.places[last].imag + margin, np.nan), self.sums[last]
        )

    def _last(self, key: np.ndarray, moment: np.ndarray) -> np.ndarray:
        last = np.searchsorted(self.places, pairs(key, moment)) - 1
        return np.where((self.places[last].real == key) & (key >= 0), last, 0)


def _accumulated(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Solves `sums[i] = values[i] + kept[i] * sums[i - 1]` in place, by doubling the reach."""
    active, reach = np.flatnonzero(kept), 1
    while len(active):
        values[active] += kept[active, None] * values[active - reach]
        kept[active] *= kept[active - reach]
        kept[active[kept[active] < _FORGOTTEN]] = 0
        active, reach = active[kept[active] > 0], 2 * reach
    return values
