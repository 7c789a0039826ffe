"""A model's point estimates, and the quantiles of their errors on held-out examples."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.parts import FEW_TO_VALIDATE

# The distribution is kept at these probabilities, evenly spaced in log-odds from 1.8% to 98.2%.
_LOG_ODDS = np.linspace(-4.0, 4.0, 33)
_LEAST_TAIL_SLOPE = 0.1
_PER_GROUP = 250
_MAX_GROUPS = 8


def as_count(log2_growth: np.ndarray) -> np.ndarray:
    """Reverses log2(growth + 1), to four decimals."""
    return np.round(np.exp2(np.clip(log2_growth, 0, 52)) - 1, 4)


class Estimate(NamedTuple):
    """What a model says of some examples, on the scale of log2(growth + 1).

    Attributes:
        mean: [cascades], never negative. It is the point forecast that minimises MSLE.
        spread: [cascades] size of the likely error, up to a factor that calibration finds.
    """

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray) -> Self:
        """From a model that says nothing about its errors."""
        return cls(np.maximum(mean, 0.0, dtype=np.float64), np.ones(len(mean)))

    @property
    def growth(self) -> np.ndarray:
        """[cascades] the point forecast as a count, to four decimals."""
        return as_count(self.mean)


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Quantiles of `(truth - mean) / spread`, for low and for high means.

    They differ since growth cannot fall below zero. Beyond the outermost quantiles the tails are
    logistic, so that nothing is called impossible.

    Attributes:
        means: [groups] ascending; the typical mean in each group of held-out cascades.
        errors: [groups, levels] ascending along the levels.
    """

    means: np.ndarray
    errors: np.ndarray

    @classmethod
    def fit(cls, estimate: Estimate, log2_growth: np.ndarray, num_cascades: int) -> Self:
        """Learns from estimates [held out] about `num_cascades` that the model had not seen."""
        errors = (log2_growth - estimate.mean) / estimate.spread
        # A few cascades understate how far errors range, however often each is asked about.
        doubt = max(2 / num_cascades - 2 / FEW_TO_VALIDATE, 0) * _LOG_ODDS[None]
        count = int(np.clip(len(errors) // _PER_GROUP, 1, _MAX_GROUPS))
        edges = np.quantile(estimate.mean, np.arange(1, count) / count)
        group = np.searchsorted(edges, estimate.mean)
        groups = [group == number for number in np.unique(group)]
        levels = 1 / (1 + np.exp(-_LOG_ODDS))
        return cls(
            np.array([np.median(estimate.mean[members]) for members in groups]),
            # This method gives a new cascade the stated chance of falling below a quantile.
            np.array([np.quantile(errors[g], levels, method="weibull") for g in groups]) + doubt,
        )

    def knots(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles of log2(growth + 1) [cascades, knots], and their log-odds [knots]."""
        errors = np.stack([np.interp(estimate.mean, self.means, e) for e in self.errors.T], axis=1)
        reach = 16.0  # In log-odds beyond the last level; the slope is that of the outer half.
        quarter = len(_LOG_ODDS) // 4
        slopes = (errors[:, [quarter, -1]] - errors[:, [0, -1 - quarter]]) / (_LOG_ODDS[-1] / 2)
        tails = errors[:, [0, -1]] + [-reach, reach] * np.maximum(slopes, _LEAST_TAIL_SLOPE)
        errors = np.concatenate([tails[:, :1], errors, tails[:, 1:]], axis=1)
        log_odds = np.concatenate([_LOG_ODDS[:1] - reach, _LOG_ODDS, _LOG_ODDS[-1:] + reach])
        return estimate.mean[:, None] + estimate.spread[:, None] * errors, log_odds
