"""What a fit minimises: the negative log-likelihood plus a normal prior, with two derivatives.

A *point* holds five unconstrained variables: the logit of the branching factor (for HawkesN, its
log), the logit of beta / (alpha - 1), log scale, log shape, and log(population - size). The sums
over events come from `expansion` as polynomials around the point, and JAX differentiates the rest.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from cascade_jax.processes.hawkes import expansion, exponentials
from cascade_jax.processes.hawkes.histories import Histories, Marks
from cascade_jax.processes.hawkes.process import POWER_LAW, Processes

BRANCHING, BETA, SCALE, SHAPE, SPARE = range(5)
MAX_SHAPE = 5.0
CAPACITY = 2**17  # Events in one compiled buffer. A longer cascade gets 16, 256, ... times that.
_BATCH = 256
_NODES, _MAX_SPACING = 40, 0.56
_PENALTY = 1e3  # On the square of log(kappa / max_kappa), where that is positive.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """Which process to fit.

    Attributes:
        marks: The distribution of follower counts, or None to fix beta at 0.
        finite: Whether the population is, as in HawkesN.
        strict_ties: Whether only earlier times excite. Otherwise any earlier row does.
        max_kappa: A limit on kappa, which depends on the unit of time.
    """

    kernel: str = jax.tree.static(default=POWER_LAW)
    marks: Marks | None = None
    finite: bool = jax.tree.static(default=False)
    strict_ties: bool = jax.tree.static(default=False)
    max_kappa: float = np.inf

    @property
    def variables(self) -> np.ndarray:
        """[5] True for those that it has."""
        return np.array([True, self.marks is not None, True, self.kernel == POWER_LAW, self.finite])

    def processes(self, points: Any, sizes: Any) -> Processes:
        """The processes at points [..., 5], for cascades of `sizes` [...], in NumPy or in JAX."""
        xp, marks = points.__array_namespace__(), self.marks or Marks()
        branching, odds, scale, shape, spare = xp.exp(points.T)
        beta = odds / (1 + odds) * (marks.alpha - 1) if self.marks else xp.zeros_like(odds)
        branching = branching if self.finite else branching / (1 + branching)
        return Processes(
            kernel=self.kernel,
            fertility=branching / marks.mean_power(beta),
            beta=beta,
            scale=scale,
            shape=shape,
            population=sizes + spare if self.finite else xp.full_like(spare, np.inf),
            marks=marks,
        )


def node_counts(end: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[cascades] exponentials that a power law needs, for bounds [cascades, 5]."""
    spacing = _lag_range(end, low, high)[1] / (_NODES - 2)
    return np.where(spacing > _MAX_SPACING, 2 * _NODES, _NODES)


def _lag_range(end: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    longest = end + np.exp(high[:, SCALE])
    return longest, exponentials.span(np.exp(low[:, SCALE]), longest, MAX_SHAPE)


class Evaluation(NamedTuple):
    """The objective at some points.

    Attributes:
        value: [fits], with its `gradient` [fits, 5] and `hessian` [fits, 5, 5].
        best_branching: [fits] the branching factor of greatest likelihood, given the rest.
        diagnostic: [fits] HawkesN's D, if the population is vast; see `fitting.Fits`.
    """

    value: Any
    gradient: Any
    hessian: Any
    best_branching: Any
    diagnostic: Any


class Objective:
    """The objective of some cascades, for points between `bounds`, each [cascades, 5].

    The prior's `mean` and `precision` have that shape too. An event is *scored* if it has a term of
    the likelihood: all but the root, or for HawkesN and with strict ties, all after age 0.
    """

    def __init__(
        self,
        family: Family,
        histories: Histories,
        bounds: tuple[np.ndarray, np.ndarray],
        mean: np.ndarray,
        precision: np.ndarray,
    ) -> None:
        self._family, self._first, gap = family, histories.offsets[:-1], histories.gaps_after()
        scored = np.roll(histories.age, -1) > (0 if family.finite or family.strict_ties else -1)
        scored[histories.offsets[1:] - 1] = False
        self._known = np.column_stack([histories.sizes, histories.totals(scored), mean, precision])
        capacity = CAPACITY
        while capacity <= len(gap):
            capacity *= 16
        events = np.zeros((capacity, 3))
        events[: len(gap)] = np.column_stack([gap, histories.log_mark, scored])
        with exponentials.double_precision():
            self._events = jax.device_put(events)
        self._nodes = np.zeros((len(histories), 0))
        if family.kernel == POWER_LAW:
            count = node_counts(histories.end, *bounds).max()
            self._nodes = exponentials.log_rates(*_lag_range(histories.end, *bounds), count).T

    def __call__(self, cascades: np.ndarray, points: np.ndarray) -> Evaluation:
        """Evaluates points [fits, 5]; quickest when the cascades [fits] are in order of size."""
        family, known = self._family, self._known[cascades]
        own = family.processes(points, known[:, 0])
        columns = [self._first[cascades], known[:, 0], own.beta, own.scale, own.shape]
        lanes = _batches(np.column_stack([*columns, self._nodes[cascades]]))
        rows, results = _batches(np.hstack([points, known])), []
        kind = family.kernel, family.marks is not None, family.finite, family.strict_ties
        with exponentials.double_precision():
            for some, fits in zip(rows, lanes, strict=True):
                results.append(_evaluate(family, some, expansion.expand(self._events, fits, *kind)))
        return Evaluation(*(np.concatenate(x)[: len(points)] for x in zip(*results, strict=True)))


def _batches(rows: np.ndarray) -> np.ndarray:
    """From [fits, columns] to [batches, _BATCH, columns], padded with zeros."""
    return np.pad(rows, ((0, -len(rows) % _BATCH), (0, 0))).reshape(-1, _BATCH, rows.shape[1])


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _evaluate(family: Family, row: jax.Array, tables: jax.Array) -> Evaluation:
    centre, (size, scored), mean, precision = jnp.split(row, [5, 7, 12])
    fitted, (_, integral, counted) = family.processes(centre, size), tables[:, 0]

    def value_at(point: jax.Array) -> jax.Array:
        own, change = family.processes(point, size), point - centre
        log_sum, integral, counted = expansion.nearby(
            tables, change[SCALE], change[SHAPE], own.beta - fitted.beta
        )
        log_kappa = log_fertility = jnp.log(own.fertility)
        if family.kernel == POWER_LAW:
            log_kappa += point[SHAPE] + own.shape * point[SCALE]
        if family.finite:  # Adds log(1 - earlier events / N) for each scored event.
            least = own.population - size + 1
            log_sum += gammaln(least + scored) - gammaln(least) - scored * jnp.log(own.population)
            integral -= counted / own.population
        nll = own.fertility * integral - scored * log_fertility - log_sum
        excess = jax.nn.relu(log_kappa - jnp.log(family.max_kappa))
        return nll + precision @ (point - mean) ** 2 / 2 + _PENALTY * excess**2

    def gradient_at(point: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        value, gradient = jax.value_and_grad(value_at)(point)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(gradient_at, has_aux=True)(centre)
    best = scored / jnp.maximum(integral - counted / fitted.population, 1e-12)
    earlier = scored * (2 * size - scored - 1) / 2  # Events before each scored one, summed.
    diagnostic = jnp.where(family.finite & (scored > 0), earlier - fitted.fertility * counted, 0)
    return Evaluation(
        value, gradient, hessian, best * fitted.marks.mean_power(fitted.beta), diagnostic
    )
