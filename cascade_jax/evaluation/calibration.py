"""From a model's estimates to distributions, by its errors on examples that it has not seen.

Training fits an `ErrorModel`. Workdirs before format 4 have an `ErrorTable`.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.parts import FEW_TO_VALIDATE
from cascade_jax.evaluation.distribution import Estimate, Knots

LEAST_SPAN = 1.25  # Models are asked about horizons of at least this many times the age.

_TABLE_ODDS = np.linspace(-4.0, 4.0, 33)  # From 1.8% to 98.2%.
_LEAST_TAIL_SLOPE = 0.1

_KNOT_ODDS = np.array([-20.0, -2.0, 0.0, 2.0, 3.5, 20.0])
# How the log slopes between those knots follow from the scale, the skew and the two tails.
_SLOPES = np.array([[1, -1, 0, 1], [1, -1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0]])
# The last two decide the mean, which a slope of 1.44 makes infinite. Audiences are finite, so they
# are at most 1, and the last is lower than the likelihood of the bulk suggests.
_THINNING = np.array([[1.0], [0.6]])
_USUAL = np.array([-0.5, 0.0, 0.0, 0.0, -4.0])  # Those four and the log floor, before any data.
_TRUST = np.array(
    [[1.0, 40, 40, 40, 1], [300, 1000, 1000, 3000, 1e4]]
)  # In that, and in terms of 0.
_USUAL_FOR_DAYS = np.array(
    [0.3, 0.3, 0, 1.0, 0, -0.1, 0.1, 0, 0]
)  # The scale's weights, before any data.
_CAUTION = 1.05  # Widens all, since models were chosen on the held-out examples, and data drifts.
_DOUBT_BEYOND = 0.15  # Slope added for each doubling of age that training did not see.


class Examples(NamedTuple):
    """What errors depend on, beside the estimate. `Cascades` have the same three [examples]."""

    window: np.ndarray
    horizon: np.ndarray
    observed: np.ndarray


class Days(NamedTuple):
    """The same for daily series, each [rows].

    Attributes:
        window: The days observed. `age` also counts earlier ones.
        swing: The standard deviation of the last 28 days' log views.
        jitter: Their mean change from day to day, beyond that of a week before.
    """

    window: np.ndarray
    age: np.ndarray
    ahead: np.ndarray
    swing: np.ndarray
    jitter: np.ndarray

    @classmethod
    def of(cls, windows: Windows) -> Self:
        logs, each = np.log1p(windows.views[:, -28:]), np.ones(len(windows))
        moves = [each / 2] * 2
        if windows.window > 1:
            steps = np.diff(logs)
            if windows.window > 10:
                steps = (steps[:, 7:] - steps[:, :-7]) / np.sqrt(2)
            moves = [logs.std(axis=1), np.abs(steps).mean(axis=1)]
        return cls(
            windows.window * each, windows.window + windows.skipped, windows.ahead * each, *moves
        )


def _ahead(examples: Any) -> np.ndarray:
    """[examples] the span to come, in log age."""
    return np.log(np.clip(examples.horizon / np.maximum(examples.window, 1e-100), 1, 1e4))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ErrorModel:
    """A distribution whose shape depends on the estimate, the age, the span and the size.

    It is centred so that its mean of log2(growth + 1) is the estimate. Its scale, its skew and the
    weight of each tail are linear in the terms, and are fitted by maximum likelihood. So is a floor
    under the estimate, since no growth is impossible.

    Models of daily series estimate the median, so that is their centre. Their terms include how
    much the item's own views have varied.

    Attributes:
        window: The trained one, which ages are measured against. None for the packaged model,
            which has no time scale, and reads daily series as totals.
        reached: The greatest age in training, if short of the horizon. Beyond it, doubt grows.
        limits: [2, terms] the range of each term among the held-out examples.
        center: [terms].
        weights: [1 + terms, 5].
        doubt: Added to every slope, where there were few cascades to learn from.
    """

    window: float | None
    reached: float | None
    limits: np.ndarray
    center: np.ndarray
    weights: np.ndarray
    doubt: float

    @classmethod
    def fit(
        cls,
        estimate: Estimate,
        examples: Examples | Days,
        log2_growth: np.ndarray,
        cascades: int,
        window: float | None,
        reached: float | None = None,
    ) -> Self:
        """Learns from the truth [examples] about so many different `cascades`."""
        terms, growth = _terms(estimate, examples, window), np.rint(np.exp2(log2_growth) - 1)
        model = cls(
            window=window,
            reached=reached,
            limits=np.quantile(terms, [0.002, 0.998], axis=0),
            center=terms.mean(axis=0),
            weights=np.vstack([_USUAL, np.zeros((terms.shape[1], len(_USUAL)))]),
            doubt=0.0,
        )
        design, prior, caution = model._design(estimate, examples), model.weights, _CAUTION
        trust = np.repeat(_TRUST, [1, terms.shape[1]], axis=0)
        if isinstance(examples, Days):
            prior[1:, 0], trust, caution = _USUAL_FOR_DAYS, trust / 4, 1.0
            trust[1:3, 0] /= 20  # Volatility tells so much that a few items show its weight.
        # Many examples of one cascade say little more than a few.
        share = min(3 * cascades / len(growth), 1.0)

        # Decisions and sums rest on the large forecasts, which are few.
        weight = (estimate.mean + 0.5) / (estimate.mean.mean() + 0.5)

        def likelihood(shape: np.ndarray) -> np.ndarray:
            knots = model._knots(shape, estimate, examples)
            chance = np.where(growth > 0, knots.chance(growth), 1) - knots.chance(growth + 1)
            return weight * np.log(chance + 1e-5 / (growth + 1) ** 2)

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            each = likelihood(design @ weights)
            return share * each.sum() - (trust * (weights - prior) ** 2).sum() / 2, each

        weights = prior
        best, each = objective(weights)
        for _ in range(20):  # Fisher scoring, with the scores' outer products as the information.
            shape = design @ weights
            slopes = [(likelihood(shape + 0.01 * x) - each) / 0.01 for x in np.eye(len(_USUAL))]
            scores = (design[:, :, None] * np.transpose(slopes)[:, None]).reshape(len(each), -1)
            gradient = share * scores.sum(axis=0) - (trust * (weights - prior)).ravel()
            information = share * (scores.T / weight) @ scores + np.diag(trust.ravel())
            step, before = np.linalg.solve(information, gradient).reshape(prior.shape), best
            for length in (2.0, 1.0, 0.3, 0.1):
                if (found := objective(weights + length * step))[0] > best:
                    weights, (best, each) = weights + length * step, found
                    break
            if best - before < 0.3:
                break
        doubt = max(1 / cascades - 1 / FEW_TO_VALIDATE, 0) * (
            0.4 if isinstance(examples, Days) else 2
        )
        weights[0] += np.log(caution) * np.array([1, 0, -2, 0, 0])  # Without raising the mean.
        return dataclasses.replace(model, weights=weights, doubt=doubt)

    def knots(self, estimate: Estimate, examples: Any) -> Knots:
        if isinstance(examples, Windows) and self.window is None:
            ages = examples.skipped + examples.window, examples.skipped + examples.horizon
            examples = Examples(*ages, examples.views.sum(axis=1))
        elif isinstance(examples, Windows):
            examples = Days.of(examples)
        return self._knots(self._design(estimate, examples) @ self.weights, estimate, examples)

    def _design(self, estimate: Estimate, examples: Any) -> np.ndarray:
        terms = np.clip(_terms(estimate, examples, self.window), *self.limits) - self.center
        return np.insert(terms, 0, 1, axis=1)

    def _knots(self, shape: np.ndarray, estimate: Estimate, examples: Any) -> Knots:
        slopes = np.exp(np.clip(_SLOPES @ shape[:, :4].T, -5, 1.5))
        if self.reached:
            unseen = np.log2(np.maximum(examples.horizon / self.reached, 1))
            slopes = np.hypot(slopes, _DOUBT_BEYOND * unseen)
        slopes += self.doubt
        slopes[-2:] = np.minimum(slopes[-2:], 1) * _THINNING
        z = np.cumulative_sum(slopes * np.diff(_KNOT_ODDS)[:, None], axis=0, include_initial=True)
        if isinstance(examples, Days):
            return Knots(z - z[2] + estimate.mean, _KNOT_ODDS)
        mean = np.hypot(estimate.mean, np.exp(shape[:, 4]) * -np.expm1(-_ahead(examples)))
        return Knots(z - z[2] + mean, _KNOT_ODDS).centred(mean)


def _terms(estimate: Estimate, examples: Any, window: float | None) -> np.ndarray:
    """[examples, terms], each of which varies by about 1."""
    mean = estimate.mean
    if isinstance(examples, Days):
        # In the first days these tell of the launch, and only later of the item's temper.
        moves, settled = (
            np.log(np.add([examples.swing, examples.jitter], 0.05) / 0.3),
            1 - np.exp(-examples.window / 10),
        )
        moves = [*moves * settled, moves[0] * (1 - settled)]
        span = np.log(examples.ahead / 14)
        ages = [examples.window == 0, 2 / (1 + examples.window), np.log1p(examples.age) / 2]
        return np.column_stack([*moves, *ages, span, span * ages[-1] / 2, np.log1p(mean) * 2])
    terms = [
        1.5 * np.log(estimate.spread),
        np.sqrt(mean),
        2 * np.exp(-2 * mean),
        np.log(np.maximum(examples.window / window, 1e-3)) / 2 if window else 0 * mean,
        np.log(_ahead(examples) + 0.05),
        np.log(np.maximum(examples.observed, 1)) / 2,
        2 / np.maximum(examples.observed, 1),
    ]
    return np.column_stack(terms)


@dataclasses.dataclass(frozen=True)
class ErrorTable:
    """Quantiles of `(truth - mean) / spread`, for low and for high means.

    They differ since growth cannot fall below zero. Beyond the outermost quantiles the tails are
    logistic, so that nothing is called impossible.

    Attributes:
        means: [groups] ascending; the typical mean in each group of held-out examples.
        errors: [groups, levels] ascending along the levels.
    """

    means: np.ndarray
    errors: np.ndarray

    def knots(self, estimate: Estimate, examples: Any) -> Knots:
        errors = np.stack([np.interp(estimate.mean, self.means, e) for e in self.errors.T])
        reach = np.array([[-16.0], [16.0]])  # In log-odds; the slope is that of the outer half.
        quarter = len(_TABLE_ODDS) // 4
        slopes = (errors[[quarter, -1]] - errors[[0, -1 - quarter]]) / (_TABLE_ODDS[-1] / 2)
        tails = errors[[0, -1]] + reach * np.maximum(slopes, _LEAST_TAIL_SLOPE)
        errors = np.concatenate([tails[:1], errors, tails[1:]])
        log_odds = np.concatenate([_TABLE_ODDS[:1] - 16, _TABLE_ODDS, _TABLE_ODDS[-1:] + 16])
        knots = Knots(estimate.mean + estimate.spread * errors, log_odds)
        # The errors are those of longer spans, and would not shrink to nothing with the time left.
        if not examples.known and (short := _ahead(examples) < np.log(LEAST_SPAN) - 1e-6).any():
            knots.z[:, short] = Knots(knots.z[:, short], log_odds).centred(estimate.mean[short]).z
        return knots


type Calibration = ErrorModel | ErrorTable
