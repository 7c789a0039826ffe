"""How cascades slow down with age, for forecasts beyond the ages that training saw."""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.tabular import units

_SEEN, _UNSEEN = 14, 30  # Doublings of age that the curve has before and after the last one seen.
_SLOWING = 0.85  # What each unseen doubling does to the ratio of its growth to that of the last.


@dataclasses.dataclass(frozen=True)
class Ageing:
    """The size of a typical cascade at each doubling of age, up to `reached` and beyond.

    Attributes:
        sizes: [doublings] ascending.
    """

    reached: float
    sizes: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray) -> Self | None:
        """From cascades [rows], each as far as it goes. None if enough have reached the horizon."""
        reached, reach, factors = dataset.reached(rows), dataset.reach(rows), []
        if reached >= dataset.horizon:
            return None
        for age in reached / 2.0 ** np.arange(_SEEN)[::-1]:
            before, after = (
                dataset.events.size_at(x, rows[reach >= age]).clip(1) for x in (age / 2, age)
            )
            # The square root keeps a few giants from deciding.
            factors.append(
                (np.sum(np.maximum(after, before) / np.sqrt(before)) + 0.1) / np.sqrt(before).sum()
            )
        growth = np.diff(np.cumprod([1, *factors]))
        ratio = np.clip(growth[-2:].sum() / growth[-3:-1].sum(), 0.3, 1.8)
        later = growth[-1] * np.cumprod(ratio * _SLOWING ** np.arange(1, _UNSEEN + 1))
        return cls(reached, np.cumsum([1, *growth, *later]))

    def caution(self, horizon: float, unit_seconds: float | None) -> str:
        """Says how far a forecast extrapolates."""
        last, asked = (units.format_duration(x, unit_seconds) for x in (self.reached, horizon))
        return (
            f"Few or no training cascades were older than {last}, so forecasts to {asked} "
            f"extrapolate {horizon / self.reached:.3g} times as far, with wider intervals."
        )

    def within(self, age: np.ndarray, horizon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A horizon that a model can be asked about, and the factor on its growth; [examples].

        A cascade older than half of `reached` is to be described as if it were of that age.
        """
        alike = np.minimum(age, self.reached / 2)
        nearer = np.minimum(horizon, self.reached * np.maximum(age / (self.reached / 2), 1))
        factor = self._ratio(age, horizon) / self._ratio(
            alike, nearer * alike / np.maximum(age, 1e-300)
        )
        return nearer, np.where((alike == age) & (nearer == horizon), 1.0, factor)

    def _ratio(self, age: np.ndarray, horizon: np.ndarray) -> np.ndarray:
        """The growth to come, over that in the latest half of the age."""
        doublings = np.arange(-_SEEN, _UNSEEN + 1)
        ages = np.log2(np.maximum([age / 2, age, horizon], 1e-300) / self.reached)
        half, now, then = np.interp(ages, doublings, self.sizes)
        return (then - now + 1e-12) / (now - half + 1e-12)
