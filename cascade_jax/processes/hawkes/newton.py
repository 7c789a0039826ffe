"""Newton's method within bounds, for many small problems at once."""

from collections.abc import Callable

import numpy as np

type Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]

_TOLERANCE = 1e-6  # A search ends when a step's predicted gain is less.
_MAX_STEPS = 100
_FIRST_RADIUS, _MAX_RADIUS = 2.0, 4.0
_SAME_BASIN = 0.5  # Searches that come this close are taken to lead to one minimum.


def minimise(
    objective: Objective, starts: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The best point [problems, variables] that searches from some starts find.

    A search that has converged, or that has joined a better one, is not evaluated again.

    Args:
        objective: From problems [some] and their points [some, variables] to values, gradients
            and Hessians. Further results are ignored.
        starts: [problems, starts, variables], on scales where 1 is a long step.
        low: [problems, variables], like `high`. Equal bounds fix a variable.
    """
    count, each, width = starts.shape
    problem, rows = np.repeat(np.arange(count), each), np.arange(count * each)
    free = np.flatnonzero((low < high).any(axis=0))  # The others would only slow each step down.
    whole = np.clip(starts.reshape(-1, width), low[problem], high[problem])
    points, low, high = (x[:, free] for x in (whole, low[problem], high[problem]))

    def evaluate(rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        whole[rows[:, None], free] = points
        value, gradient, hessian, *_ = objective(problem[rows], whole[rows])
        return value, gradient[:, free], hessian[:, free[:, None], free]

    values, gradients, hessians = evaluate(rows, points)
    radius = np.full(len(rows), _FIRST_RADIUS)
    for _ in range(_MAX_STEPS):
        room = low[rows] - points[rows], high[rows] - points[rows]
        step, gain = _step(gradients[rows], hessians[rows], *room, radius[rows])
        trial = np.clip(points[rows] + step, low[rows], high[rows])
        rivals = (problem[rows] * each)[:, None] + np.arange(each)[None]
        close = np.abs(points[rivals] - trial[:, None]).max(axis=2) < _SAME_BASIN
        going = (gain > _TOLERANCE) & ~(close & (values[rivals] < values[rows, None])).any(axis=1)
        rows, trial, step = rows[going], trial[going], step[going]
        if len(rows) == 0:
            break
        value, gradient, hessian = evaluate(rows, trial)
        better = (value < values[rows]) & np.isfinite(hessian).all(axis=(1, 2))
        shorter = np.abs(step).max(axis=1) / 3
        radius[rows] = np.where(better, np.minimum(2 * radius[rows], _MAX_RADIUS), shorter)
        moved = rows[better]
        points[moved], values[moved] = trial[better], value[better]
        gradients[moved], hessians[moved] = gradient[better], hessian[better]
    whole[:, free] = points
    return whole[np.arange(count) * each + values.reshape(count, each).argmin(axis=1)]


def _step(
    gradient: np.ndarray, hessian: np.ndarray, down: np.ndarray, up: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A step [problems, variables] within `down` and `up`, and its predicted gain [problems]."""
    at_low, at_high = down > -1e-9, up < 1e-9
    held = (at_low & (gradient >= 0)) | (at_high & (gradient <= 0))
    step, gain = _free_step(gradient, hessian, held, radius)
    outward = (at_low & (step < 0)) | (at_high & (step > 0))
    if (again := outward.any(axis=1)).any():  # The other variables' pull holds these on the bound.
        arguments = (x[again] for x in (gradient, hessian, held | outward, radius))
        step[again] = _free_step(*arguments)[0]
        step[(at_low & (step < 0)) | (at_high & (step > 0))] = 0
    fits = np.divide(np.where(step < 0, down, up), step, out=np.ones_like(step), where=step != 0)
    return step * np.minimum(fits.min(axis=1, keepdims=True), 1), gain


def _free_step(
    gradient: np.ndarray, hessian: np.ndarray, held: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Goes downhill along each of the Hessian's axes: to the minimum, or as far as the radius."""
    free = ~held
    curvature, axes = np.linalg.eigh(hessian * (free[:, :, None] & free[:, None, :]))
    slope = np.einsum("pva,pv->pa", axes, gradient * free)
    along = -slope / np.maximum(np.abs(curvature), np.abs(slope) / radius[:, None] + 1e-12)
    return np.einsum("pva,pa->pv", axes, along) * free, -(slope * along).sum(axis=1) / 2
