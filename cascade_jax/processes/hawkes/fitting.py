"""Fitting a process to each of many cascades, by the mode of its posterior.

Cascades are fitted together only for speed: a fit depends on its own cascade alone. They can share
what they have in common through a prior, which `Fitter.with_learnt_prior` estimates from them.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from cascade_jax import _threads
from cascade_jax.processes.hawkes import newton, objective
from cascade_jax.processes.hawkes.histories import Histories
from cascade_jax.processes.hawkes.objective import BRANCHING, SCALE, SPARE, Family, Objective
from cascade_jax.processes.hawkes.process import POWER_LAW, Processes

MAX_BRANCHING, _MAX_CENTRE = 0.999, 0.95
_GROUP = 1024  # Cascades that one thread fits together.
_HALF_WEIGHT_SIZE, _PRIOR_WEIGHT, _LEAST_DEVIATION = 10, 5, 0.3
_NEAR = 0.01  # How close to a bound is on it.
# Variables as in `objective`, with the scale over the span and the spare population over the size.
_STARTS = np.array(
    [
        [1.0, 0.0, np.log(0.05), 0.0, 0.0],
        [2.0, -2.0, np.log(0.003), -1.0, 2.0],
        [1.0, 2.0, np.log(0.5), 1.0, -1.5],
    ]
)


class Prior(NamedTuple):
    """Independent normal priors on the five variables of `objective`.

    Attributes:
        mean: [5], with the scale over the reference time and the spare population over the size.
        deviation: [5]; inf for no prior.
    """

    mean: np.ndarray
    deviation: np.ndarray

    def to_tree(self) -> list[np.ndarray]:
        """Workdirs keep it as a pair."""
        return [self.mean, self.deviation]

    @classmethod
    def from_tree(cls, tree: list[np.ndarray]) -> Self:
        return cls(*tree)


WEAK = Prior(np.array([0.5, 0.0, np.log(0.1), 0.0, 1.0]), np.array([1.25, 2.0, 4.0, 1.5, 2.0]))
FLAT = Prior(WEAK.mean, np.full(5, np.inf))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fits:
    """The fitted `processes`, and how far to trust each.

    Attributes:
        points: [cascades, 5] the variables of `objective`.
        at_bound: [cascades, 5] True where a variable rests on a bound.
        supercritical: [cascades] True where the events alone, at the other fitted parameters,
            would put the branching factor at 1 or more.
        diagnostic: [cascades] HawkesN's D at the best fit with no limit of population. Above 0,
            the likelihood there still rises with N, so N is not identifiable. Zero for Hawkes,
            and where no event is later than the first.
    """

    processes: Processes
    points: np.ndarray
    at_bound: np.ndarray
    supercritical: np.ndarray
    diagnostic: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitter:
    """The settings of a fit.

    Attributes:
        reference: A time of the order of the window. The prior's scale counts in it.
        tick: The clock's step. With ties, the likelihood has no limit as the scale falls below it.
    """

    family: Family
    prior: Prior = WEAK
    reference: float
    tick: float = 0.0

    @property
    def blank(self) -> float | None:
        """The log mark of an unknown follower count, or None where counts are ignored.

        It has the mean weight at the prior's beta. The typical count has less, which would make
        the events to come seem more fertile than those so far.
        """
        if (marks := self.family.marks) is None:
            return None
        beta = self.family.processes(self.prior.mean[None], np.ones(1)).beta
        return float((np.log(marks.mean_power(beta)) / beta)[0])

    def bounds(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest values [cascades, 5]; both 0 for a variable that is not used."""
        span, gaps = np.maximum(histories.end, self.reference), histories.gaps_after()
        total = histories.totals(np.log(gaps, out=np.zeros_like(gaps), where=gaps > 0))
        usual_gap = np.exp(total / np.maximum(histories.totals(gaps > 0), 1))
        shortest = np.clip(usual_gap / 100, span * 1e-12, span * 1e-5)
        shortest = np.clip(self.tick, shortest, span)
        most = 100.0 if self.family.finite else MAX_BRANCHING / (1 - MAX_BRANCHING)
        low = (1e-4, 1e-4, shortest, 0.01, 0.01)
        high = (most, 1e4, 10 * span, objective.MAX_SHAPE, 1e4 * histories.sizes)
        logs = (np.log(np.column_stack(np.broadcast_arrays(*x))) for x in (low, high))
        return tuple(x * self.family.variables[None] for x in logs)

    def starting_points(self, histories: Histories) -> np.ndarray:
        """[cascades, starts, 5], which may lie beyond the bounds."""
        span = np.maximum(histories.end, self.reference)
        return _STARTS[None] + _origins(span, histories.sizes)[:, None]

    def fit(self, histories: Histories) -> Fits:
        """Finds the mode of each cascade's posterior, or with a flat prior, of its likelihood."""
        low, high = self.bounds(histories)
        kinds = objective.node_counts(histories.end, low, high) * (self.family.kernel == POWER_LAW)
        groups = list(_groups(histories.sizes, kinds))
        parts = _threads.each(
            lambda x: self._fit_group(histories.take(x), low[x], high[x]), groups, most=4
        )
        order = np.argsort(np.concatenate(groups))
        points, best, diagnostic = (np.concatenate(x)[order] for x in zip(*parts, strict=True))
        return Fits(
            processes=self.family.processes(points, histories.sizes),
            points=points,
            at_bound=(np.minimum(points - low, high - points) < _NEAR) & (low < high),
            supercritical=best >= 1,
            diagnostic=diagnostic,
        )

    def with_learnt_prior(self, histories: Histories) -> Self:
        """Centres the prior on one fit to all of some cascades, with the spread of a fit to each.

        The population's prior stays, since finished cascades have nobody to spare.
        """
        histories = histories.take(np.argsort(histories.sizes))
        points, sizes = self.fit(histories).points, histories.sizes
        # Short cascades say little, so they count less. The present prior counts as a few more.
        weights = ((sizes - 1) / (sizes + _HALF_WEIGHT_SIZE))[:, None]
        total = weights.sum() + _PRIOR_WEIGHT
        apart = points - np.average(points, axis=0, weights=weights[:, 0] + 1e-9)[None]
        squares = (weights * apart**2).sum(axis=0) + _PRIOR_WEIGHT * self.prior.deviation**2
        deviation = np.clip(np.sqrt(squares / total), _LEAST_DEVIATION, self.prior.deviation)
        deviation[SPARE] = self.prior.deviation[SPARE]
        return dataclasses.replace(self, prior=Prior(self._pooled(histories, points), deviation))

    def _pooled(self, histories: Histories, points: np.ndarray) -> np.ndarray:
        """[5] one fit to all cascades, in the prior's terms.

        Each cascade keeps the population that it has at points [cascades, 5].
        """
        rows, (low, high) = np.arange(len(histories)), self.bounds(histories)
        low[:, SCALE], low[:, SPARE], high[:, SPARE] = low[:, SCALE].min(), 0, 0
        if not self.family.finite:  # A nearly critical prior would not rein in any forecast.
            high[:, BRANCHING] = special.logit(_MAX_CENTRE)
        each = self._objective(histories, low, high, prior_weight=1 / len(rows))

        def total(problems: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, ...]:
            found = each(rows, np.where(np.arange(5) == SPARE, points, point))
            return tuple(x.sum(axis=0, keepdims=True) for x in found)

        start = np.median(points, axis=0)[None, None]
        best = newton.minimise(total, start, low[:1], high.min(axis=0)[None])
        return np.where(low < high, best - _origins(self.reference, np.ones(1)), self.prior.mean)[0]

    def _fit_group(
        self, histories: Histories, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points [cascades, 5], `Evaluation.best_branching` there, and the diagnostic."""
        each, rows = self._objective(histories, low, high), np.arange(len(histories))
        points = newton.minimise(each, self.starting_points(histories), low, high)
        found = unlimited = each(rows, points)
        if self.family.finite:
            vast = np.where(np.arange(5) == SPARE, high, low)
            unlimited = each(rows, newton.minimise(each, points[:, None], vast, high))
        return points, found.best_branching, unlimited.diagnostic

    def _objective(
        self, histories: Histories, low: np.ndarray, high: np.ndarray, prior_weight: float = 1.0
    ) -> Objective:
        mean = self.prior.mean + _origins(self.reference, histories.sizes)
        precision = prior_weight * self.prior.deviation**-2.0 * (low < high)
        return Objective(self.family, histories, (low, high), mean, precision)


def _origins(time: np.ndarray | float, sizes: np.ndarray) -> np.ndarray:
    """[cascades, 5] what turns relative variables into those of `objective`."""
    origins = np.zeros((len(sizes), 5))
    origins[:, SCALE], origins[:, SPARE] = np.log(time), np.log(sizes)
    return origins


def _groups(sizes: np.ndarray, kinds: np.ndarray) -> Iterator[np.ndarray]:
    """Divides cascades into groups of one kind that fit a buffer, each in order of size."""
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        rows = rows[np.argsort(-sizes[rows], kind="stable")]
        while len(rows):
            count = max(np.searchsorted(np.cumsum(sizes[rows[:_GROUP]]), objective.CAPACITY), 1)
            yield rows[:count][::-1]
            rows = rows[count:]
