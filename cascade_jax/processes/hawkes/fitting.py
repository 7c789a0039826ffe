"""Fitting a process to each of many cascades. A fit depends on its own cascade alone."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from cascade_jax import _threads
from cascade_jax.processes.hawkes import exponentials, newton, objective
from cascade_jax.processes.hawkes.histories import Histories
from cascade_jax.processes.hawkes.newton import Derivatives
from cascade_jax.processes.hawkes.objective import BRANCHING, SCALE, SPARE, Family, Likelihood
from cascade_jax.processes.hawkes.process import POWER_LAW, Processes

MAX_BRANCHING, _MAX_CENTRE = 0.999, 0.95
_GROUP = 1024  # Cascades that one thread fits together.
_TELLING_SIZE, _PRIOR_WEIGHT, _LEAST_DEVIATION = 10, 5, 0.3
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

    def added_to(self, nll: Derivatives, points: np.ndarray, used: np.ndarray) -> Derivatives:
        """The posterior at points [fits, 5] in the prior's terms, by the variables `used` alone."""
        value, gradient, hessian = nll
        precision, apart = self.deviation[None, used] ** -2.0, (points - self.mean[None])[:, used]
        return (
            value + (precision * apart**2).sum(axis=1) / 2,
            gradient[:, used] + precision * apart,
            hessian[:, used[:, None], used] + np.diag(precision[0])[None],
        )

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
    """What fitting gives.

    Attributes:
        points: [cascades, 5] the variables of `objective`.
        at_bound: [cascades, 5] True where a variable rests on a bound.
        supercritical: [cascades] True where the events alone, at the other fitted parameters,
            would put the branching factor at 1 or more.
        diagnostic: [cascades] HawkesN's D at the best fit with no limit of population. Above 0,
            the likelihood there still rises with N, so the events do not tell N. Zero for Hawkes,
            and where no event is later than the first.
    """

    processes: Processes
    points: np.ndarray
    at_bound: np.ndarray
    supercritical: np.ndarray
    diagnostic: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitter:
    """How to fit.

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
        """The lowest and highest values [cascades, 5] of the variables."""
        span, gaps = np.maximum(histories.end, self.reference), histories.gaps_after()
        logs = histories.totals(np.log(gaps, out=np.zeros_like(gaps), where=gaps > 0))
        usual_gap = np.exp(logs / np.maximum(histories.totals(gaps > 0), 1))
        shortest = np.clip(usual_gap / 100, span * 1e-12, span * 1e-5)
        shortest = np.clip(self.tick, shortest, span)
        most = 100.0 if self.family.finite else MAX_BRANCHING / (1 - MAX_BRANCHING)
        low = (1e-4, 1e-4, shortest, 0.01, 0.01)
        high = (most, 1e4, 10 * span, objective.MAX_SHAPE, 1e4 * histories.sizes)
        return tuple(np.log(np.column_stack(np.broadcast_arrays(*x))) for x in (low, high))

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
        processes = self.family.processes(points, histories.sizes)
        return Fits(
            processes=processes,
            points=points,
            at_bound=((points < low + _NEAR) | (points > high - _NEAR))
            & self.family.variables[None],
            supercritical=best * processes.marks.mean_power(processes.beta) >= 1,
            diagnostic=diagnostic,
        )

    def with_learnt_prior(self, histories: Histories) -> Self:
        """Centres the prior on one fit to all of some cascades, with the spread of a fit to each.

        The population's prior stays, since finished cascades have nobody to spare.
        """
        histories = histories.take(np.argsort(histories.sizes))
        points, sizes = self.fit(histories).points, histories.sizes
        # Cascades count by how much they can tell, and the present prior counts as a few more.
        weights = ((sizes - 1) / (sizes + _TELLING_SIZE))[:, None]
        total = weights.sum() + _PRIOR_WEIGHT
        apart = points - np.average(points, axis=0, weights=weights[:, 0] + 1e-9)[None]
        squares = (weights * apart**2).sum(axis=0) + _PRIOR_WEIGHT * self.prior.deviation**2
        deviation = np.clip(np.sqrt(squares / total), _LEAST_DEVIATION, self.prior.deviation)
        deviation[SPARE] = self.prior.deviation[SPARE]
        return dataclasses.replace(self, prior=Prior(self._shared(histories, points), deviation))

    def _shared(self, histories: Histories, points: np.ndarray) -> np.ndarray:
        """[5] one set of variables for all cascades, in the prior's terms.

        Each cascade keeps the population that it has at points [cascades, 5].
        """
        used, rows = np.flatnonzero(self.family.variables[:SPARE]), np.arange(len(histories))
        origin, (low, high) = _origins(self.reference, np.ones(1))[0], self.bounds(histories)
        low[:, SCALE] = low[:, SCALE].min()
        if not self.family.finite:  # A prior that is nearly critical would keep nothing sane.
            high[:, BRANCHING] = special.logit(_MAX_CENTRE)

        def posterior(problems: np.ndarray, values: np.ndarray) -> Derivatives:
            shared = points.copy()
            shared[:, used] = values
            sums = tuple(x.sum(axis=0, keepdims=True) for x in likelihood(rows, shared))
            return self.prior.added_to(sums, shared[:1] - origin[None], used)

        with exponentials.double_precision():
            likelihood = Likelihood(self.family, histories, low, high)
            start = np.median(points, axis=0)[None, None, used]
            best = newton.minimise(posterior, start, low[:1, used], high.min(axis=0)[None, used])
        mean = self.prior.mean.copy()
        mean[used] = best[0] - origin[used]
        return mean

    def _fit_group(
        self, histories: Histories, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points [cascades, 5], the fertility that suits the events best there, and D."""
        rows, sizes = np.arange(len(histories)), histories.sizes
        with exponentials.double_precision():
            likelihood = Likelihood(self.family, histories, low, high)
            points = self._minimise(likelihood, self.starting_points(histories), low, high)
            integral, counted = likelihood.integrals(rows, points)
            integral = integral - counted / self.family.processes(points, sizes).population
            best = (sizes - likelihood.seeds) / np.maximum(integral, 1e-12)
            if not self.family.finite:
                return points, best, np.zeros(len(rows))
            vast = np.where(np.arange(5)[None] == SPARE, high, low)
            limit = self._minimise(likelihood, points[:, None], vast, high)
            counted = likelihood.integrals(rows, limit)[1]
        earlier = (sizes * (sizes - 1.0) - likelihood.seeds * (likelihood.seeds - 1)) / 2
        diagnostic = earlier - self.family.processes(limit, sizes).fertility * counted
        return points, best, np.where(sizes > likelihood.seeds, diagnostic, 0.0)

    def _minimise(
        self, likelihood: Likelihood, starts: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """The best point [cascades, 5] from starts [cascades, starts, 5]."""
        used = np.flatnonzero(self.family.variables)
        origins = _origins(self.reference, likelihood.sizes)

        def whole(values: np.ndarray) -> np.ndarray:
            points = np.zeros((len(values), 5))
            points[:, used] = values
            return points

        def posterior(rows: np.ndarray, values: np.ndarray) -> Derivatives:
            points = whole(values)
            return self.prior.added_to(likelihood(rows, points), points - origins[rows], used)

        return whole(newton.minimise(posterior, starts[..., used], low[:, used], high[:, used]))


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
