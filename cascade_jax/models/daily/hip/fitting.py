"""Fits HIP's free run to many series at once, by weighted least squares.

The curve is linear in (gamma, eta, mu), which are solved exactly. Only the kernel's `shape`,
(logit n, log theta, log c) with n the branching factor, is searched: on a grid, then by
Levenberg-Marquardt steps. So every fit has n < 1.
"""

import itertools

import numpy as np
from scipy import linalg, special

from cascade_jax import _threads
from cascade_jax.models.daily.hip.curves import Parameters, Transform

_LEAST = np.array([-12.0, np.log(0.01), np.log(0.01)])
_MOST_THETA, _MOST_C = 30.0, 60.0
_GRID = np.array(
    [(_LEAST[0], 0.0, 0.0)]
    + [
        (special.logit(n), np.log(theta), np.log(c))
        for n in (0.2, 0.4, 0.6, 0.8, 0.9, 0.97)
        for theta, c in itertools.product((0.2, 1, 4), (0.1, 2, 8))
    ]
)
_ROWS_AT_ONCE = 512
_RIDGE = 1e-10  # For promotion that is constant or absent.


def _parameters(shape: np.ndarray, linear: np.ndarray) -> Parameters:
    """From `shape` [rows, 3] and (gamma, eta, mu) [rows, 2 + streams]."""
    theta, c = np.exp(shape[:, 1:].T)
    strength = special.expit(shape[:, 0]) / special.zeta(1 + theta, 1 + c)
    return Parameters(linear[:, 0], linear[:, 1], linear[:, 2:], strength, c, theta)


def _kernel(shape: np.ndarray, days: int) -> np.ndarray:
    return _parameters(shape, np.zeros((len(shape), 2))).kernel(days)


def _inputs(promotion: np.ndarray) -> np.ndarray:
    """[rows, 2 + streams, days] what gamma, eta and mu multiply."""
    rows, _, days = promotion.shape
    first = np.broadcast_to(np.arange(days) == 0, (rows, 1, days))
    return np.concatenate([first, ~first, promotion], axis=1)


def _solve(gram: np.ndarray, moment: np.ndarray) -> np.ndarray:
    """[k, ...] from positive definite `gram` [k, k, ...]. Faster than LAPACK on tiny ones."""
    gram, solution = gram.copy(), moment.copy()
    for i in range(len(gram)):
        factor = gram[:, i] / gram[i, i]
        factor[i] = 0
        gram -= factor[:, None] * gram[i]
        solution -= factor * solution[i]
    return solution / np.einsum("ii...->i...", gram)


def _non_negative(gram: np.ndarray, moment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares from normal equations [..., k, k] and [..., k], by trying each active set.

    Returns:
        The coefficients [..., k], and how much they take off the squared error [...].
    """
    size = moment.shape[-1]
    scale = np.sqrt(np.einsum("...ii->...i", gram))
    scale = np.where(scale > 0, scale, 1.0)
    gram = gram / scale[..., None] / scale[..., None, :] + _RIDGE * np.eye(size)
    gram = np.ascontiguousarray(np.moveaxis(gram, (-2, -1), (0, 1)))
    moment = np.ascontiguousarray(np.moveaxis(moment / scale, -1, 0))
    best, gain = np.zeros_like(moment), np.zeros_like(moment[0])
    for chosen in itertools.product([False, True], repeat=size):
        active, trial = np.flatnonzero(chosen), np.zeros_like(moment)
        trial[active] = _solve(gram[np.ix_(active, active)], moment[active])
        gained = (trial * moment).sum(axis=0)
        better = (trial >= 0).all(axis=0) & (gained > gain)
        best, gain = np.where(better, trial, best), np.where(better, gained, gain)
    return np.moveaxis(best, 0, -1) / scale, gain


def _on_grid(
    views: np.ndarray, promotion: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations for every shape: [rows, grid, k, k] and [rows, grid, k]."""
    days, root = views.shape[1], np.sqrt(weights)
    transform, inputs = Transform(days), _inputs(promotion)
    grams, moments = [], []
    for response in transform.back(1 / (1 - transform.forward(_kernel(_GRID, days)))):
        spread = np.triu(linalg.toeplitz(response))
        basis = (inputs.reshape(-1, days) @ spread).reshape(inputs.shape) * root[:, None]
        grams.append(basis @ basis.transpose(0, 2, 1))
        moments.append(np.einsum("rkd,rd->rk", basis, views * root))
    return np.stack(grams, axis=1), np.stack(moments, axis=1)


def _best_on_grid(gram: np.ndarray, moment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    linear, gain = _non_negative(gram, moment)
    best = (gain >= gain.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
    return _GRID[best], linear[np.arange(len(best)), best]


def _refine(
    views: np.ndarray,
    promotion: np.ndarray,
    weights: np.ndarray,
    shape: np.ndarray,
    steps: int,
    most: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Improves `shape` [rows, 3] up to `most` [3], and returns it with its (gamma, eta, mu)."""
    days, root = views.shape[1], np.sqrt(weights)
    transform, target = Transform(days), views * root
    inputs = transform.forward(_inputs(promotion))

    def attempt(shape: np.ndarray) -> list[np.ndarray]:
        """The shape, its best linear part and loss, and the normal equations of the next step."""
        phi = _kernel(shape, days)
        response = 1 / (1 - transform.forward(phi))[:, None]
        basis = transform.back(inputs * response) * root[:, None]
        moment = np.einsum("rkd,rd->rk", basis, target)
        linear, _ = _non_negative(basis @ basis.transpose(0, 2, 1), moment)
        residual = target - np.einsum("rk,rkd->rd", linear, basis)
        slopes = np.stack([_kernel(shape + x, days) - phi for x in 1e-6 * np.eye(3)], axis=1) / 1e-6
        curve = np.einsum("rk,rkf->rf", linear, inputs)[:, None] * response
        moved = transform.back(transform.forward(slopes) * curve * response) * root[:, None]
        jacobian = np.concatenate([moved, basis * (linear > 0)[..., None]], axis=1)
        gram = jacobian @ jacobian.transpose(0, 2, 1)
        descent = np.einsum("rkd,rd->rk", jacobian, residual)
        return [shape, linear, np.square(residual).sum(axis=1), gram, descent]

    state, damping = attempt(shape), np.full(len(shape), 0.01)
    for _ in range(steps):
        shape, _, loss, gram, descent = state
        pinned = np.where(descent[:, :3] < 0, shape <= _LEAST, shape >= most)
        free = np.concatenate([~pinned, np.ones_like(descent[:, 3:], bool)], axis=1)
        diagonal = _RIDGE * np.einsum("rii->ri", gram) + 1e-30
        diagonal[:, :3] += (damping * loss)[:, None]
        gram = gram * (free[:, None] & free[..., None]) + diagonal[:, None] * np.eye(free.shape[1])
        step = _solve(gram.transpose(1, 2, 0), (descent * free).T).T[:, :3]
        trial = attempt(np.clip(shape + np.clip(step, -2, 2), _LEAST, most))
        better = trial[2] < loss
        state = [np.where(better, new.T, old.T).T for new, old in zip(trial, state, strict=True)]
        damping *= np.where(better, 0.25, 6.0)
    return state[0], state[1]


def _parts(count: int) -> list[slice]:
    """Slices of `count` rows, each of which fits in a cache."""
    return [slice(first, first + _ROWS_AT_ONCE) for first in range(0, count, _ROWS_AT_ONCE)]


def fit_each(
    views: np.ndarray,
    promotion: np.ndarray,
    weights: np.ndarray,
    *,
    steps: int,
    max_branching: float,
) -> Parameters:
    """Fits each row of `views` [rows, days] by itself.

    Args:
        promotion: [rows, streams, days].
        weights: [rows, days] of the squared errors.
        steps: Of refinement, after the grid.
        max_branching: A cap on n, from 0.97 to just below 1.
    """
    most = np.array([special.logit(max_branching), np.log(_MOST_THETA), np.log(_MOST_C)])

    def fit(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        own = views[rows], promotion[rows], weights[rows]
        shape, linear = _best_on_grid(*_on_grid(*own))
        return _refine(*own, shape, steps, most) if steps else (shape, linear)

    fitted = _threads.each(fit, _parts(len(views)))
    return _parameters(*map(np.concatenate, zip(*fitted, strict=True)))


def fit_groups(
    views: np.ndarray, promotion: np.ndarray, weights: np.ndarray, memberships: np.ndarray
) -> Parameters:
    """Fits each group on the grid, by adding up its members' normal equations.

    Args:
        memberships: [levels, rows] the groups that each row is in, or -1. None is empty.
    """
    size, count = 2 + promotion.shape[1], memberships.max() + 2  # The last takes the -1s.
    gram, moment = np.zeros((count, len(_GRID), size, size)), np.zeros((count, len(_GRID), size))
    for rows in _parts(len(views)):
        equations = _on_grid(views[rows], promotion[rows], weights[rows])
        for group in memberships[:, rows]:
            np.add.at(gram, group, equations[0])
            np.add.at(moment, group, equations[1])
    return _parameters(*_best_on_grid(gram[:-1], moment[:-1]))
