"""What a Hawkes process reads of cascades: when each event came, and its mark."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from cascade_jax.data.events import Events
from cascade_jax.data.ragged import Ragged

ALPHA = 2.016  # Follower counts have a density in proportion to m^-ALPHA.
MAX_MARK = 1e10


def log_marks(followers: np.ndarray) -> np.ndarray:
    """[events] logarithms of follower counts, where 0 counts as 1; NaN stays NaN."""
    return np.log(np.clip(followers, 1, MAX_MARK), dtype=np.float64)


class Marks(NamedTuple):
    """Follower counts as a Pareto distribution. As published, its `minimum` is 1."""

    minimum: float = 1.0
    alpha: float = ALPHA

    @classmethod
    def matching(cls, followers: np.ndarray) -> Self:
        """The distribution whose geometric mean is that of the known counts [events]."""
        known = log_marks(followers[~np.isnan(followers)])
        return cls(max(float(np.exp(known.mean() - 1 / (ALPHA - 1))), 1.0) if len(known) else 1.0)

    @property
    def log_typical(self) -> float:
        """The mean of log(m)."""
        return float(np.log(self.minimum) + 1 / (self.alpha - 1))

    def mean_power(self, beta: Any) -> Any:
        """The mean of m^beta; infinite from beta = alpha - 1 on."""
        with np.errstate(divide="ignore"):
            return self.minimum**beta / (1 - beta / (self.alpha - 1)).clip(min=0)


@dataclasses.dataclass(frozen=True)
class Histories(Ragged):
    """A row for each cascade, with at least its root.

    Attributes:
        age: [events] ascending from 0 within a cascade.
        log_mark: [events].
        end: [cascades] the age to which each was watched.
    """

    PER_ROW = ("end",)
    PER_ENTRY = ("age", "log_mark")

    age: np.ndarray
    log_mark: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, events: Events, end: np.ndarray, blank: float | None) -> Self:
        """`blank` is the log mark of an unknown follower count. With None, all are ignored."""
        log_mark = np.full(len(events.age), blank or 0.0)
        if blank is not None and events.followers is not None:
            log_mark = np.nan_to_num(log_marks(events.followers), nan=blank)
        named = {"columns": events.columns, "attributes": events.attributes}
        return cls(events.offsets, events.age, log_mark, end, **named)

    def gaps_after(self) -> np.ndarray:
        """[events] time to the next event, or from a cascade's last to its end."""
        following = np.roll(self.age, -1)
        following[self.offsets[1:] - 1] = self.end
        return following - self.age

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sums values [events] within each cascade."""
        return np.add.reduceat(values, self.offsets[:-1], dtype=np.float64)
