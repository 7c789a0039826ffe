"""The predictive distribution of growth, from which every output and score is read."""

import dataclasses

import numpy as np
lazy from scipy import special

from cascade_jax.evaluation.calibration import Calibration, Estimate, as_count

COVERAGE = 0.8
_LOGISTIC_WIDTH = 1.7  # Log-odds for each standard deviation of a normal variable.


@dataclasses.dataclass(frozen=True)
class Distribution:
    """For each example, the distribution of its growth: an estimate with calibrated errors.

    Attributes:
        share: [examples] the chance that each event of the estimated growth comes in time. It is
            below 1 where the model was asked about a longer span than is wanted.
        since: [examples] how much of that growth has come already, and so no longer counts.
    """

    estimate: Estimate
    calibration: Calibration
    share: np.ndarray | float = 1.0
    since: np.ndarray | int = 0

    @property
    def point(self) -> np.ndarray:
        """[examples] the forecast that minimises MSLE."""
        return np.round(np.maximum(self.share * self.estimate.growth - self.since, 0), 4)

    def interval(self, coverage: float = COVERAGE) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest whole growth [examples] of a central interval.

        It holds the counts between two quantiles, and always the point forecast.
        """
        knots, log_odds = self.calibration.knots(self.estimate)
        point = self.share * self.estimate.growth

        def quantile(at: float) -> np.ndarray:
            place = np.interp(at, log_odds, np.arange(len(log_odds)))
            below = min(int(place), len(log_odds) - 2)
            low, high = knots[:, below], knots[:, below + 1]
            kept = self.share * as_count(low + (place - below) * (high - low))
            noise = at / _LOGISTIC_WIDTH * np.sqrt(kept * (1 - self.share))  # Binomial.
            gap = np.abs(kept - point)
            return np.maximum(kept + np.sign(at) * (np.hypot(gap, noise) - gap), 0)

        edge = np.log((1 + coverage) / (1 - coverage))
        low = np.minimum(np.ceil(quantile(-edge)), np.floor(point))
        high = np.maximum(np.floor(quantile(edge)), np.ceil(point))
        return np.maximum(low - self.since, 0), np.maximum(high - self.since, 0)

    def chance_of_reaching(self, growth: np.ndarray) -> np.ndarray:
        """[examples] probability of at least `growth` [examples] more."""
        knots, log_odds = self.calibration.knots(self.estimate)
        needed = np.maximum(np.ceil(growth + self.since), 1)
        chance = _chance(knots, log_odds, needed)
        share = np.broadcast_to(self.share, chance.shape)
        if (thin := share < 1).any():
            odds = 1 / np.maximum(share[thin], 1e-12) - 1
            chance[thin] = _thinned_chance(knots[thin], log_odds, needed[thin], odds)
        return np.where(growth <= 0, 1.0, chance)


def _chance(knots: np.ndarray, log_odds: np.ndarray, count: np.ndarray) -> np.ndarray:
    """[examples] probability of what rounds to `count` [examples] or more."""
    edge = np.log2(count + 0.5)
    below = np.clip((knots <= edge[:, None]).sum(axis=1) - 1, 0, len(log_odds) - 2)
    low, high = (knots[np.arange(len(knots)), below + step] for step in (0, 1))
    part = np.clip((edge - low) / np.maximum(high - low, 1e-12), 0, 1)
    return 1 / (1 + np.exp(log_odds[below] + part * np.diff(log_odds)[below]))


def _thinned_chance(
    knots: np.ndarray, log_odds: np.ndarray, count: np.ndarray, odds: np.ndarray
) -> np.ndarray:
    """Likewise, when `odds` [examples] events are passed over for each that counts.

    The number passed over is about a gamma variable, which is integrated out over its log-odds.
    """
    levels = special.expit(np.arange(-18.0, 7.0))
    weights = levels * (1 - levels)
    counts, which = np.unique(count, return_inverse=True)
    passed = special.gammaincinv(counts, levels[:, None])
    chances = [_chance(knots, log_odds, count + odds * row[which]) for row in passed]
    return np.average(chances, axis=0, weights=weights)
