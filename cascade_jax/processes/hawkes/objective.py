"""What a fit minimises: the negative log-likelihood plus a prior, over unconstrained variables."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from cascade_jax.processes.hawkes import expansion, exponentials
from cascade_jax.processes.hawkes.histories import Histories, Marks
from cascade_jax.processes.hawkes.process import POWER_LAW, Processes

# The variables: the logit of the branching factor (for HawkesN, its log), the logit of
# beta / (alpha - 1), log scale, log shape, and log(population - size).
BRANCHING, BETA, SCALE, SHAPE, SPARE = range(5)
MAX_SHAPE = 5.0
CAPACITY = 2**17  # Events in one compiled buffer. A longer cascade gets 16, 256, ... times that.
_BATCH = 256
_NODES, _MAX_SPACING = 40, 0.56
_STIFFNESS = 1e3  # Of the wall at `max_kappa`.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """Which process to fit.

    Attributes:
        marks: The distribution of follower counts, or None to fix beta at 0.
        finite: Whether the population is, as in HawkesN.
        strict_ties: Whether only earlier times excite. Otherwise any earlier row does.
        max_kappa: A limit on kappa, which depends on the unit of time.
    """

    kernel: str = POWER_LAW
    marks: Marks | None = None
    finite: bool = False
    strict_ties: bool = False
    max_kappa: float = np.inf

    @property
    def variables(self) -> np.ndarray:
        """[5] True for those that it has."""
        return np.array([True, self.marks is not None, True, self.kernel == POWER_LAW, self.finite])

    def processes(self, points: np.ndarray, sizes: np.ndarray) -> Processes:
        """The processes at points [fits, 5], for cascades of `sizes` [fits]."""
        marks, positive = self.marks or Marks(), np.exp(points.T)
        beta = special.expit(points[:, BETA]) * (marks.alpha - 1) * (self.marks is not None)
        branching = positive[BRANCHING] if self.finite else special.expit(points[:, BRANCHING])
        return Processes(
            kernel=self.kernel,
            fertility=branching / marks.mean_power(beta),
            beta=beta,
            scale=positive[SCALE],
            shape=positive[SHAPE],
            population=sizes + positive[SPARE] if self.finite else np.full(len(sizes), np.inf),
            marks=marks,
        )


def node_counts(end: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[cascades] exponentials that a power law needs, for bounds [cascades, 5]."""
    spacing = _reach(end, low, high)[1] / (_NODES - 2)
    return np.where(spacing > _MAX_SPACING, 2 * _NODES, _NODES)


def _reach(end: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    longest = end + np.exp(high[:, SCALE])
    return longest, exponentials.span(np.exp(low[:, SCALE]), longest, MAX_SHAPE)


class Likelihood:
    """The negative log-likelihood of some cascades. Use it under `double_precision`.

    Attributes:
        seeds: [cascades] events with no term of their own: the root, and for HawkesN or with
            strict ties, all at age 0.
    """

    def __init__(
        self, family: Family, histories: Histories, low: np.ndarray, high: np.ndarray
    ) -> None:
        self.family, self.first, self.sizes = family, histories.offsets[:-1], histories.sizes
        gap = histories.gaps_after()
        scored = np.roll(histories.age, -1) > (0 if family.finite or family.strict_ties else -1)
        scored[histories.offsets[1:] - 1] = False
        self.seeds = self.sizes - histories.totals(scored)
        capacity = CAPACITY
        while capacity <= len(gap):
            capacity *= 16
        events = np.zeros((capacity, 3))
        events[: len(gap)] = np.column_stack([gap, histories.log_mark, scored])
        self._events = jax.device_put(events)
        self._nodes = np.zeros((0, len(histories)))
        if family.kernel == POWER_LAW:
            count = node_counts(histories.end, low, high).max()
            self._nodes = exponentials.log_rates(*_reach(histories.end, low, high), count)

    def __call__(
        self, cascades: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values [fits], gradients [fits, 5] and Hessians [fits, 5, 5] at points [fits, 5].

        It is quickest when the cascades [fits] are in order of size.
        """
        family, sizes, seeds = self.family, self.sizes[cascades], self.seeds[cascades]
        marks = family.marks or Marks()
        constants = [
            (marks.alpha - 1) * (family.marks is not None),
            np.log(marks.minimum),
            family.finite,
            family.kernel == POWER_LAW,
            min(np.log(family.max_kappa), 1e9),
        ]
        depletion = np.zeros((len(sizes), 3))
        if family.finite:
            depletion = _depletion(np.exp(points[:, SPARE]), sizes, seeds)
        rows = np.column_stack([points, sizes, seeds, depletion, self._expand(cascades, points)])
        derive = functools.partial(_derivatives, np.array(constants, np.float64))
        found = _in_batches(derive, rows)
        return found[:, 0], found[:, 1:6], found[:, 6:].reshape(-1, 5, 5)

    def integrals(self, cascades: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `integral` and `counted` [fits] of `expansion.Expansion`, at a fertility of 1."""
        sums = expansion.unpack(self._expand(cascades, points))
        log_peak = points[:, SHAPE] * (self.family.kernel == POWER_LAW) - points[:, SCALE]
        height = np.exp(log_peak) / sums.peak[:, 0]
        return height * sums.integral[:, 0], height * sums.counted[:, 0]

    def _expand(self, cascades: np.ndarray, points: np.ndarray) -> np.ndarray:
        family, sizes = self.family, self.sizes[cascades]
        own = family.processes(points, sizes)
        columns = [self.first[cascades], sizes, own.beta, own.scale, own.shape]
        lanes = np.column_stack([*columns, self._nodes[:, cascades].T])
        kind = expansion.Kind(family.kernel, bool(family.marks), family.finite, family.strict_ties)
        return _in_batches(lambda x: expansion.expand(self._events, x, kind), lanes)


def _in_batches(function: Callable[[np.ndarray], jax.Array], rows: np.ndarray) -> np.ndarray:
    """Applies a compiled function to rows [fits, columns], in batches that zeros fill up."""
    padded = np.pad(rows, ((0, -len(rows) % _BATCH), (0, 0)))
    results = [function(batch) for batch in np.split(padded, len(padded) // _BATCH)]
    return np.concatenate(results)[: len(rows)]


def _depletion(spare: np.ndarray, sizes: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """[fits, 3] the sum of log(1 - earlier events / N), and its two derivatives by N."""
    population, scored = sizes + spare, sizes - seeds
    top, bottom = population - seeds + 1, spare + 1
    return np.column_stack(
        [
            special.gammaln(top) - special.gammaln(bottom) - scored * np.log(population),
            special.digamma(top) - special.digamma(bottom) - scored / population,
            special.zeta(2, top) - special.zeta(2, bottom) + scored / population**2,
        ]
    )


def _near(point: jax.Array, constants: jax.Array, row: jax.Array) -> jax.Array:
    """One fit's negative log-likelihood, to second order around the point that `row` holds."""
    max_beta, log_minimum, finite, is_power_law, log_max_kappa = constants
    centre, (size, seeds), depletion, packed = jnp.split(row, [5, 7, 10])

    def natural(x: jax.Array) -> jax.Array:
        beta = max_beta * jax.nn.sigmoid(x[BETA])
        return jnp.stack([x[SCALE], x[SHAPE], beta, size + jnp.exp(x[SPARE])])

    log_scale, log_shape, beta, population = here = natural(point)
    change = here - natural(centre)
    sums = expansion.nearby(expansion.unpack(packed), change[:3])
    log_sum = (
        sums.log_sum + depletion[0] + change[3] * (depletion[1] + change[3] * depletion[2] / 2)
    )
    log_branching = point[BRANCHING] - (1 - finite) * jnp.log1p(jnp.exp(point[BRANCHING]))
    log_mean_mark = beta * log_minimum + (max_beta > 0) * jnp.log1p(jnp.exp(point[BETA]))
    log_fertility = log_branching - log_mean_mark
    log_kappa = log_fertility + is_power_law * (log_shape + jnp.exp(log_shape) * log_scale)
    log_height = log_fertility + is_power_law * log_shape - log_scale - jnp.log(sums.peak)
    return (
        jnp.exp(log_height) * (sums.integral - sums.counted / population)
        - (size - seeds) * log_height
        - log_sum
        + _STIFFNESS * jnp.square(jax.nn.relu(log_kappa - log_max_kappa))
    )


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0))
def _derivatives(constants: jax.Array, row: jax.Array) -> jax.Array:
    """[31] the value, the gradient and the Hessian."""

    def gradient(point: jax.Array) -> tuple[jax.Array, jax.Array]:
        value, slope = jax.value_and_grad(_near)(point, constants, row)
        return slope, jnp.append(value, slope)

    hessian, lower = jax.jacfwd(gradient, has_aux=True)(row[:5])
    return jnp.append(lower, hessian)
