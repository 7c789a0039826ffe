"""The expected number of later events: children of the events so far, and their descendants."""

import numpy as np
from scipy import special

from cascade_jax.processes.hawkes.histories import Histories
from cascade_jax.processes.hawkes.process import Processes

_CELLS = 2**18  # The size of the arrays that are worked on at once.


def direct_children(processes: Processes, histories: Histories) -> np.ndarray:
    """[cascades] A1: the children still expected of the events so far, before any depletion."""
    return _children_after(processes, histories, np.zeros((1, len(histories))))[0]


def expected_growth(
    processes: Processes, histories: Histories, horizon: np.ndarray, *, steps: int = 32
) -> np.ndarray:
    """[cascades] events expected from each cascade's end to its horizon [cascades].

    Without a horizon this is `A1 / (1 - branching factor)`, or inf from a factor of 1 on. With
    one, the renewal equation is solved in `steps` that lengthen geometrically. For HawkesN both
    are the mean-field size, which is the deterministic one of SIR.
    """
    population, branching = processes.population, processes.branching_factor
    spare = np.maximum(population - histories.sizes, 0)
    growth = _births(direct_children(processes, histories), branching, spare, population)
    ahead = horizon - histories.end
    growth[ahead <= 0] = 0
    rows = np.flatnonzero((ahead > 0) & (ahead < np.inf))
    for start in range(0, len(rows), _CELLS // steps):
        some = rows[start : start + _CELLS // steps]
        growth[some] = _renew(processes.take(some), histories.take(some), ahead[some], steps)
    return growth


def _births(
    due: np.ndarray, own: np.ndarray, spare: np.ndarray, population: np.ndarray
) -> np.ndarray:
    """Events [cascades] in a step, given `due` from earlier ones and `own` for each new one.

    That is `x = due + own x`, or in a population `x = spare (1 - exp(-(due + own x) / N))`.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        births = np.where(own < 1, due / (1 - own), np.inf)
    if (finite := population < np.inf).any():
        due, own, spare = (x[finite] / population[finite] for x in (due, own * population, spare))
        own = np.clip(own, 1e-12, 1e12)
        argument = np.maximum(-own * spare * np.exp(-due - own * spare), 1e-15 - np.exp(-1))
        exposure = due + own * spare + special.lambertw(argument).real
        births[finite] = -spare * population[finite] * np.expm1(-np.maximum(exposure, due))
    return births


def _renew(processes: Processes, histories: Histories, ahead: np.ndarray, steps: int) -> np.ndarray:
    """Steps through time `ahead` [cascades], taking each step's events as evenly spread."""
    knee = np.minimum(processes.scale, ahead)  # Steps are even before it.
    edges = knee * np.expm1(np.log1p(ahead / knee) * np.linspace(0, 1, steps + 1)[:, None])
    due = -np.diff(_children_after(processes, histories, edges), axis=0)
    population, branching = processes.population, processes.branching_factor
    spare, growth = np.maximum(population - histories.sizes, 0), np.zeros(len(ahead))
    with np.errstate(invalid="ignore", over="ignore"):
        before = processes.survival_integral(edges)
        for step in range(steps):
            after = processes.survival_integral(edges[step + 1 :] - edges[step + 1])
            unborn = (before[1:] - after) / (edges[step + 1] - edges[step])  # At each later edge.
            births = _births(due[step], branching * (1 - unborn[0]), spare - growth, population)
            due[step + 1 :] -= births * branching * np.diff(unborn, axis=0)
            growth, before = growth + births, after
    return np.where(np.isnan(growth), np.inf, growth)


def _children_after(processes: Processes, histories: Histories, edges: np.ndarray) -> np.ndarray:
    """Children of the events so far that come more than `edges` [edges, cascades] after the end."""
    cascade, weights = histories.row, processes.weights(histories)
    since, unborn = histories.end[cascade] - histories.age, np.zeros_like(edges)
    for start in range(0, len(cascade), length := _CELLS // len(edges)):
        part = slice(start, start + length)
        rows, first = np.unique(cascade[part], return_index=True)
        left = processes.take(cascade[part]).log_survival(edges[:, cascade[part]] + since[part])
        unborn[:, rows] += np.add.reduceat(np.exp(left) * weights[part], first, axis=1)
    return unborn
