"""How large the cascades that a user started have become."""

import dataclasses
import math
from typing import Self

import numpy as np

from cascade_jax.data import names
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, growth_between


@dataclasses.dataclass(frozen=True)
class PastSuccess:
    """The sizes of training cascades, each usable from the moment at which it was known.

    Attributes:
        users: [users] those who started one.
        moments: [cascades] ascending; when each size became known.
        keys: [cascades] ascending; `user * (cascades + 1) + index into moments`.
        totals: [cascades + 1] running total of the sizes, in the order of the keys.
    """

    users: names.Names
    moments: np.ndarray
    keys: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> Self | None:
        """Takes sizes at the horizon, or without one at the window, from all but the test part.

        Returns None without users or starts, since nothing then says which cascades came earlier.
        """
        events, rows = dataset.events, np.union1d(dataset.train_rows, dataset.validation_rows)
        rows = rows[(events.user[events.offsets[rows]] >= 0) & ~np.isnan(events.start[rows])]
        if len(rows) == 0:
            return None
        rows = rows[np.argsort(events.start[rows], kind="stable")]
        age = dataset.horizon if dataset.horizon < math.inf else dataset.window
        observed, growth = growth_between(events, dataset.window, age, rows)
        sizes = observed + growth * (age > dataset.window)
        users, user = np.unique(events.user[events.offsets[rows]], return_inverse=True)
        keys = user * (len(rows) + 1) + np.arange(len(rows))
        totals = np.append(0, np.cumsum(sizes[np.argsort(keys)]))
        return cls(events.users.take(users), events.start[rows] + age, np.sort(keys), totals)

    def at_forecast(self, cascades: Cascades) -> np.ndarray:
        """[events] mean size of the cascades that each event's user had started; 0 for none.

        It is NaN where the user or the moment is unknown.
        """
        events = cascades.events
        user = np.append(names.find(events.users, self.users), np.int64(-1))[events.user]
        # Strictly earlier, so that a cascade at its horizon does not count itself.
        known = np.searchsorted(self.moments, events.start + cascades.window)
        key = user * (len(self.keys) + 1)
        first, end = np.searchsorted(self.keys, [key, key + np.repeat(known, events.sizes)])
        mean = (self.totals[end] - self.totals[first]) / np.maximum(end - first, 1)
        unknown = (events.user < 0) | np.repeat(np.isnan(events.start), events.sizes)
        return np.where(unknown, np.nan, mean)
