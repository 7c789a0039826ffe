"""Why a forecast differs from that of a usual cascade of the same age and size.

A usual cascade has the mean features of training examples of that age and size. The difference is
shared among the groups of features by their Shapley values, on the scale of log growth, so that
their factors multiply out to the forecast.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cascade_jax.data.context import ATTRIBUTE
from cascade_jax.evaluation.distribution import as_count

LEAST_GROWTH = 0.01  # A lower forecast is explained as if it were this.
_ORDERS = 2


class Reasons(NamedTuple):
    """The growth of a `usual` cascade [examples], and `factors` [examples] on it by group."""

    usual: np.ndarray
    factors: dict[str, np.ndarray]


def terms(size: np.ndarray, age: np.ndarray, horizon: np.ndarray) -> np.ndarray:
    """[examples, terms] what usual features are linear in. Ages [examples] are in windows."""
    age, size = np.maximum(age, 1e-3), np.maximum(size, 1)
    ahead, age, log_size = np.log(np.clip(horizon / age, 1, 1e4)), np.log(age), np.log(size)
    own = [np.ones(len(age)), log_size, 1 / size, size == 1, age, np.abs(age), log_size * age]
    return np.column_stack([*own, ahead, np.log(ahead + 0.01)])


def usual_weights(terms: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """[terms, columns] the least-squares fit of features [examples, columns], which may be NaN."""
    masked = np.ma.masked_invalid(matrix)
    return np.linalg.lstsq(terms, masked.filled(masked.mean(axis=0).filled(0)), rcond=1e-6)[0]


def topic(extra: str) -> str:
    """What a group is explained as. Numbered attributes, such as an embedding's, go together."""
    if extra.startswith(ATTRIBUTE):
        return re.sub(r"(?<=\D[_ .])\d+$", "*", extra)
    return "clock" if extra == "week" else extra


def attribute(
    estimate: Callable[[np.ndarray], np.ndarray],
    actual: np.ndarray,
    usual: np.ndarray,
    groups: np.ndarray,
) -> Reasons:
    """Turns the usual features into the actual ones [examples, columns], one topic at a time.

    It does so in a few orders and their reverses. That gives the Shapley values exactly where
    topics interact at most in pairs, and otherwise estimates them.

    Args:
        estimate: Gives log2(growth + 1) [examples] from features.
        groups: [columns] the extra that each belongs to.
    """

    def log_growth(features: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(as_count(estimate(features)), LEAST_GROWTH))

    names, which = np.unique([topic(x) for x in groups], return_inverse=True)
    first, last, random = log_growth(usual), log_growth(actual), np.random.default_rng(0)
    shares = np.zeros((len(names), len(actual)))
    for forward in (random.permutation(len(names)) for _ in range(_ORDERS)):
        for order in (forward, forward[::-1]):
            mixed = (
                np.where(np.isin(which, order[:k]), actual, usual) for k in range(1, len(order))
            )
            shares[order] += np.diff([first, *map(log_growth, mixed), last], axis=0)
    return Reasons(
        np.exp(first), dict(zip(names.tolist(), np.exp(shares / (2 * _ORDERS)), strict=True))
    )
