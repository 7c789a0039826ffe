"""The usual way to fit a Hawkes process: SciPy's L-BFGS-B on a vectorised NumPy likelihood."""

from typing import Any

import numpy as np
from scipy import optimize, special

from cascade_jax.processes.hawkes.histories import ALPHA


class Peer:
    """One cascade's exact power-law likelihood over all pairs of events, with its gradient.

    The variables are the first four of `processes.hawkes.objective`, less beta's if there
    are no marks.
    """

    def __init__(self, age: np.ndarray, log_mark: np.ndarray | None, end: float) -> None:
        later, self.earlier = np.tril_indices(len(age), -1)
        self.lag, self.left, self.count = age[later] - age[self.earlier], end - age, len(age) - 1
        self.rows = np.arange(self.count) * np.arange(1, self.count + 1) // 2
        self.log_mark = log_mark
        self.pair_mark = None if log_mark is None else log_mark[self.earlier]

    def __call__(self, x: np.ndarray, gradient: bool = False) -> Any:
        """The negative log-likelihood, and if asked for, its gradient."""
        marked = self.log_mark is not None
        branching, (c, theta) = special.expit(x[0]), np.exp(x[-2:])
        fraction = special.expit(x[1]) if marked else 0.0
        beta, fertility = fraction * (ALPHA - 1), branching * (1 - fraction)
        weight = np.exp(beta * self.log_mark) if marked else np.ones(len(self.left))

        base = 1 + self.lag / c
        log_base = np.log(base)
        term = np.exp(-(1 + theta) * log_base)
        if marked:
            term *= weight[self.earlier]
        total = np.add.reduceat(term, self.rows)

        def mean(values: np.ndarray) -> float:
            return (np.add.reduceat(values, self.rows) / total).sum()

        log_left = np.log1p(self.left / c)
        unborn = fertility * weight * np.exp(-theta * log_left)
        born = fertility * weight - unborn
        value = born.sum() - self.count * np.log(fertility * theta / c) - np.log(total).sum()
        if not gradient:
            return value
        by_fertility = born.sum() - self.count
        by_c = self.count - (1 + theta) * (self.count - mean(term / base))
        by_c -= theta * unborn @ (self.left / (self.left + c))
        by_theta = theta * (unborn @ log_left + mean(term * log_base)) - self.count
        slopes = [by_fertility * (1 - branching), by_c, by_theta]
        if marked:
            by_beta = born @ self.log_mark - mean(term * self.pair_mark)
            slopes.insert(1, by_beta * beta * (1 - fraction) - by_fertility * fraction)
        return value, np.array(slopes)

    def fit(self, starts: np.ndarray, low: np.ndarray, high: np.ndarray, gradient: bool) -> float:
        """The least negative log-likelihood from starts [starts, variables]."""
        options = {"jac": gradient, "method": "L-BFGS-B", "bounds": optimize.Bounds(low, high)}
        starts = np.clip(starts, low[None], high[None])
        return min(optimize.minimize(self, x, (gradient,), **options).fun for x in starts)
