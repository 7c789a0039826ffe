"""From a point estimate to a distribution of growth, by the errors on held-out cascades."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
lazy from scipy import special

from cascade_jax.data.dataset import FEW_TO_VALIDATE

# The distribution is kept at these probabilities, evenly spaced in log-odds from 1.8% to 98.2%.
_LOG_ODDS = np.linspace(-4.0, 4.0, 33)
_LEAST_TAIL_SLOPE = 0.1
_LOGISTIC_WIDTH = 1.7  # Log-odds for each standard deviation of a normal variable.
_PER_GROUP = 250
_MAX_GROUPS = 8


def _count(log2_growth: np.ndarray) -> np.ndarray:
    return np.round(np.exp2(np.clip(log2_growth, 0, 52)) - 1, 4)


class Estimate(NamedTuple):
    """A model's view of some cascades, on the scale of log2(growth + 1).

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
        return _count(self.mean)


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

    def interval(
        self, estimate: Estimate, coverage: float, share: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest whole growth [cascades] of a central interval.

        It holds the counts between two quantiles, and always the point forecast.

        Args:
            share: [cascades] the chance that each event of the estimated growth counts.
        """
        knots, log_odds = self._knots(estimate)
        point = share * estimate.growth

        def quantile(at: float) -> np.ndarray:
            place = np.interp(at, log_odds, np.arange(len(log_odds)))
            below = min(int(place), len(log_odds) - 2)
            low, high = knots[:, below], knots[:, below + 1]
            kept = share * _count(low + (place - below) * (high - low))
            luck = at / _LOGISTIC_WIDTH * np.sqrt(kept * (1 - share))  # Binomial.
            gap = np.abs(kept - point)
            return np.maximum(kept + np.sign(at) * (np.hypot(gap, luck) - gap), 0)

        edge = np.log((1 + coverage) / (1 - coverage))
        return (
            np.minimum(np.ceil(quantile(-edge)), np.floor(point)),
            np.maximum(np.floor(quantile(edge)), np.ceil(point)),
        )

    def chance_of_reaching(
        self, estimate: Estimate, growth: np.ndarray, share: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """[cascades] probability of at least `growth` [cascades] more; `share` is as above."""
        knots, log_odds = self._knots(estimate)
        needed = np.maximum(np.ceil(growth), 1)
        chance = _chance(knots, log_odds, needed)
        if (thin := np.broadcast_to(share < 1, chance.shape)).any():
            odds = 1 / np.maximum(np.broadcast_to(share, chance.shape)[thin], 1e-12) - 1
            chance[thin] = _thinned_chance(knots[thin], log_odds, needed[thin], odds)
        return np.where(growth <= 0, 1.0, chance)

    def _knots(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles of log2(growth + 1) [cascades, knots], and their log-odds [knots]."""
        errors = np.stack([np.interp(estimate.mean, self.means, e) for e in self.errors.T], axis=1)
        reach = 16.0  # In log-odds beyond the last level; the slope is that of the outer half.
        quarter = len(_LOG_ODDS) // 4
        slopes = (errors[:, [quarter, -1]] - errors[:, [0, -1 - quarter]]) / (_LOG_ODDS[-1] / 2)
        tails = errors[:, [0, -1]] + [-reach, reach] * np.maximum(slopes, _LEAST_TAIL_SLOPE)
        errors = np.concatenate([tails[:, :1], errors, tails[:, 1:]], axis=1)
        log_odds = np.concatenate([_LOG_ODDS[:1] - reach, _LOG_ODDS, _LOG_ODDS[-1:] + reach])
        return estimate.mean[:, None] + estimate.spread[:, None] * errors, log_odds


def _chance(knots: np.ndarray, log_odds: np.ndarray, count: np.ndarray) -> np.ndarray:
    """[cascades] probability of what rounds to `count` [cascades] or more."""
    edge = np.log2(count + 0.5)
    below = np.clip((knots <= edge[:, None]).sum(axis=1) - 1, 0, len(log_odds) - 2)
    low, high = (knots[np.arange(len(knots)), below + step] for step in (0, 1))
    part = np.clip((edge - low) / np.maximum(high - low, 1e-12), 0, 1)
    return 1 / (1 + np.exp(log_odds[below] + part * np.diff(log_odds)[below]))


def _thinned_chance(
    knots: np.ndarray, log_odds: np.ndarray, count: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """Likewise, when `odds` [cascades] events are passed over for each that counts.

    The number passed over is about a gamma variable, which is integrated out over its log-odds.
    """
    levels = special.expit(np.arange(-18.0, 7.0))
    weights = levels * (1 - levels)
    counts, which = np.unique(count, return_inverse=True)
    passed = special.gammaincinv(counts, levels[:, None])
    chances = [_chance(knots, log_odds, count + odds * row[which]) for row in passed]
    return np.average(chances, axis=0, weights=weights)
