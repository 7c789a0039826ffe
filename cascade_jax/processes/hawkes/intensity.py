"""The intensity of given processes at any ages, in time that is linear in the events.

The kernel is a sum of `exponentials`, each with a running total of the events' weights. Events are
read in chunks, which bounds the memory and needs one compiled shape.
"""

import jax
import numpy as np

from cascade_jax.processes.hawkes import exponentials
from cascade_jax.processes.hawkes.histories import Histories
from cascade_jax.processes.hawkes.process import EXPONENTIAL, Processes
from cascade_jax.processes.rates import Rates

_CHUNK = 2048
_NODES, _MAX_SPACING = 64, 0.35


@jax.jit
def _states(state: jax.Array, decay: jax.Array, weight: jax.Array) -> jax.Array:
    """[events, terms] the state just after each event, from that [terms] after the one before."""

    def step(state: jax.Array, event: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        state = state * event[0] + event[1]
        return state, state

    return jax.lax.scan(step, state, (decay, weight))[1]


def _count_terms(processes: Processes, longest: np.ndarray) -> int:
    if processes.kernel == EXPONENTIAL:
        return 1
    width = exponentials.span(processes.scale, longest + processes.scale, processes.shape)
    spacing = np.minimum(_MAX_SPACING, 0.7 / np.sqrt(1 + processes.shape))
    return _NODES * int(np.ceil((width / spacing + 2).max() / _NODES))


def _terms(processes: Processes, longest: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rates and coefficients, each [cascades, count], for lags up to `longest` [cascades]."""
    scale, shape = processes.scale, processes.shape
    if processes.kernel == EXPONENTIAL:
        return 1 / scale[:, None], 1 / scale[:, None]
    longest = 10 * (longest + scale)  # The margin keeps the error under one in a million.
    nodes = exponentials.log_rates(longest, exponentials.span(scale, longest, shape), count)
    return np.exp(nodes).T, exponentials.coefficients(nodes, scale, shape).T


def rates(
    processes: Processes,
    histories: Histories,
    latest: np.ndarray,
    age: np.ndarray,
    *,
    least_spare: float = 0.0,
) -> Rates:
    """The intensity at ages [points], each after the event `latest` [points] of `histories`.

    Args:
        least_spare: How many members of a population are taken to be left, whatever has happened.
    """
    cascade, weights = histories.row, processes.weights(histories)
    longest = histories.age[histories.offsets[1:] - 1].copy()
    np.maximum.at(longest, cascade[latest], age)
    count = _count_terms(processes, longest)
    gaps = np.diff(histories.age, prepend=0.0)
    gaps[histories.offsets[:-1]] = np.inf  # A root starts afresh.
    order = np.argsort(latest, kind="stable")
    cuts = np.searchsorted(latest[order], np.arange(0, len(gaps) + _CHUNK, _CHUNK))
    found, state = Rates(np.zeros(len(age)), np.zeros(len(age))), np.zeros(count)
    for number, start in enumerate(range(0, len(gaps), _CHUNK)):
        part = slice(start, start + _CHUNK)
        own = slice(cascade[start], cascade[part][-1] + 1)
        terms = _terms(processes.take(own), longest[own], count)
        rate, coefficients = (x[cascade[part] - own.start] for x in terms)
        decay, weight = np.ones((_CHUNK, count)), np.zeros(_CHUNK)
        decay[: len(rate)] = np.exp(-rate * gaps[part, None])
        weight[: len(rate)] = weights[part]
        with exponentials.double_precision():
            states = np.asarray(_states(state, decay, weight))
        state = states[-1]
        points = order[cuts[number] : cuts[number + 1]]
        for some in np.split(points, range(4 * _CHUNK, len(points), 4 * _CHUNK)):
            rows, lag = latest[some] - start, age[some] - histories.age[latest[some]]
            height, fall = coefficients[rows] * states[rows], rate[rows] * lag[:, None]
            # The slowest decay is taken out of the sum, which then cannot underflow.
            total = (height * np.exp(fall[:, :1] - fall)).sum(axis=1)
            found.log_intensity[some] = np.log(np.maximum(total, 1e-300)) - fall[:, 0]
            found.integral[some] = -(height / rate[rows] * np.expm1(-fall)).sum(axis=1)
    population = processes.population[cascade[latest]]
    left = np.maximum(1 - (histories.position[latest] + 1) / population, least_spare / population)
    with np.errstate(divide="ignore"):
        return Rates(found.log_intensity + np.log(left), found.integral * left)
