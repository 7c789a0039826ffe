"""The predictive distribution of growth, from which every output and score is read.

Growth is `2**z - 1`, rounded to a whole count and never negative. The variable `z` is given by its
quantiles at a few *knots*, between which it is linear in the log-odds of the probability.
"""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

COVERAGE = 0.8
_WHOLE = np.arange(1.0, 4)  # Counts that expectations take one by one, since rounding matters.
_STEP = 0.25
_LOG_ODDS = np.arange(-6, 9, _STEP) + _STEP / 2  # Where means over the distribution are taken.
_LEVELS = (np.arange(100) + 0.5) / 100


def as_count(log2_growth: np.ndarray) -> np.ndarray:
    """Reverses log2(growth + 1), to four decimals."""
    return np.round(np.exp2(np.clip(log2_growth, 0, 52)) - 1, 4)


def _above(log_odds: np.ndarray) -> np.ndarray:
    """The probability of what lies beyond a quantile."""
    return 1 / (1 + np.exp(log_odds))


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


class Knots(NamedTuple):
    """The quantiles `z` [knots, examples] at some `log_odds` [knots]; both ascend."""

    z: np.ndarray
    log_odds: np.ndarray

    def at(self, log_odds: float) -> np.ndarray:
        """[examples] a quantile of `z`."""
        place = np.interp(log_odds, self.log_odds, np.arange(len(self.z)))
        below = min(int(place), len(self.z) - 2)
        return self.z[below] + (place - below) * (self.z[below + 1] - self.z[below])

    def odds_of(self, z: np.ndarray | float) -> np.ndarray:
        """[examples] the log-odds of being below `z`, a scalar or [examples]."""
        passed = np.clip((z - self.z[:-1]) / np.maximum(np.diff(self.z, axis=0), 1e-12), 0, 1)
        return self.log_odds[0] + np.diff(self.log_odds) @ passed

    def chance(self, count: np.ndarray | float) -> np.ndarray:
        """[examples] probability of at least a positive whole `count`."""
        return _above(self.odds_of(np.log2(count + 0.5)))

    def mean_log(self) -> np.ndarray:
        """[examples] the expectation of log2(growth + 1)."""
        small = sum(self.chance(count) * np.log2(1 + 1 / count) for count in _WHOLE)
        edge = self.odds_of(np.log2(_WHOLE[-1] + 1))
        # Beyond the edge it is the integral of the chance of exceeding, which has a closed form.
        tails = np.minimum(np.logaddexp(0, -self.log_odds)[:, None], np.logaddexp(0, -edge))
        slopes = np.diff(self.z, axis=0) / np.diff(self.log_odds)[:, None]
        beyond = np.maximum(self.z[0] - np.log2(_WHOLE[-1] + 1), 0)
        return small + beyond - (slopes * np.diff(tails, axis=0)).sum(axis=0)

    def centred(self, mean: np.ndarray) -> Self:
        """Shifted until `mean_log` is `mean` [examples], by secants or else by bisection."""
        wanted, z = np.log(np.maximum(mean, 1e-8)), self.z.copy()
        rows, slope = np.arange(len(mean)), 1 / np.maximum(mean, 0.5)
        low, high = -z[-1], mean + 1 - z[0]  # The steps that are certain to go too far.
        gap = np.log(self.mean_log()) - wanted
        for _ in range(40):
            if not (left := np.abs(gap) > 1e-4).any():
                break
            rows, slope, low, high, gap = (x[left] for x in (rows, slope, low, high, gap))
            low, high = np.where(gap < 0, 0, low), np.where(gap > 0, 0, high)
            step = -gap / np.maximum(slope, 1e-9)
            step = np.where((low < step) & (step < high), step, (low + high) / 2)
            z[:, rows] += step
            now = np.log(self._replace(z=z[:, rows]).mean_log()) - wanted[rows]
            slope, gap, low, high = (now - gap) / (step + 1e-300), now, low - step, high - step
        return self._replace(z=z)


@dataclasses.dataclass(frozen=True)
class Distribution:
    """For each example, the distribution of its growth: an `estimate`, and calibrated `knots`.

    Attributes:
        since: [examples] how much of that growth has come already, and so no longer counts.
    """

    estimate: Estimate
    knots: Knots
    since: np.ndarray | int = 0

    @property
    def point(self) -> np.ndarray:
        """[examples] the forecast that minimises MSLE."""
        return np.round(np.maximum(self.estimate.growth - self.since, 0), 4)

    @property
    def mean(self) -> np.ndarray:
        """[examples] the expected growth, leaving out what is rarer than 1 in 8,000."""
        total = sum(self.knots.chance(count + self.since) for count in _WHOLE)
        for log_odds in _LOG_ODDS:
            weight = _above(log_odds - _STEP / 2) - _above(log_odds + _STEP / 2)
            weight += (log_odds == _LOG_ODDS[0]) * _above(_STEP / 2 - log_odds)
            beyond = np.exp2(np.minimum(self.knots.at(log_odds), 52)) - 1 - self.since - _WHOLE[-1]
            total += weight * np.maximum(beyond, 0)
        return np.round(np.maximum(total, self.point), 4)

    def quantile(self, level: float) -> np.ndarray:
        """[examples] the least whole growth that is not exceeded with a probability of `level`."""
        count = np.floor(as_count(self.knots.at(np.log(level / (1 - level)))) + 0.5)
        return np.maximum(count - self.since, 0)

    def interval(self, coverage: float = COVERAGE) -> tuple[np.ndarray, np.ndarray]:
        """The ends [examples] of a central interval: two quantiles, or else the point forecast."""
        low, high = self.quantile((1 - coverage) / 2), self.quantile((1 + coverage) / 2)
        return np.minimum(low, self.point), np.maximum(high, self.point)

    def chance_of_reaching(self, growth: np.ndarray) -> np.ndarray:
        """[examples] probability of at least `growth` [examples] more."""
        needed = np.maximum(np.ceil(growth + self.since), 1)
        return np.where(growth <= 0, 1.0, self.knots.chance(needed))

    def crps(self, growth: np.ndarray) -> np.ndarray:
        """[examples] the continuous ranked probability score, on the scale of log2(growth + 1)."""
        total = np.zeros(len(growth))
        for level in _LEVELS:  # It is twice the mean of the quantiles' pinball losses.
            error = np.log2((growth + 1.0) / (self.quantile(level) + 1))
            total += error * (level - (error < 0))
        return 2 * total / len(_LEVELS)
