"""The power-law kernel as a sum of exponentials, which makes time and memory linear in the events.

An exponential kernel needs no sum over pairs of events, since its total decays by one factor from
each event to the next. `x^-a` is the integral over u of `exp(a u - x exp(u))`, up to a factor, and
the trapezoid rule converges on it exponentially. Each node u of that rule is the log of a rate.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_SLOWEST = 0.05  # The rate of the first evenly spaced node, times the longest lag.
_REMAINDER = 0.4  # One more node, at this fraction of that rate, stands for all slower ones.


@contextlib.contextmanager
def double_precision() -> Iterator[None]:
    """Computes in float64 on the CPU, which a TPU cannot and a GPU does slowly in long loops."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        device = None
    with jax.enable_x64(True), jax.default_device(device):
        yield


def span(shortest: np.ndarray, longest: np.ndarray, theta: Any) -> np.ndarray:
    """[cascades] the range of log rates that is needed for `lag + c` between two limits."""
    return np.log((20 + 3 * theta) / _SLOWEST * longest / shortest)


def log_rates(longest: np.ndarray, width: np.ndarray, count: int) -> np.ndarray:
    """[count, cascades] the nodes, given the `span` as `width` [cascades]."""
    even = np.log(_SLOWEST / longest) + width * np.linspace(0, 1, count - 1)[:, None]
    return np.concatenate([even[:1] + np.log(_REMAINDER), even])


def coefficients(nodes: Any, c: Any, theta: Any) -> Any:
    """[count, cascades] with which the exponentials sum to the density of lags, exactly at lag 0.

    It takes `log_rates`, c [cascades] and theta [cascades], in NumPy or in JAX.
    """
    xp, a, spacing = c.__array_namespace__(), (1 + theta)[None], nodes[2:3] - nodes[1:2]
    is_first = (np.arange(len(nodes)) == 0)[:, None]  # Its weight is a geometric series.
    logs = a * (xp.where(is_first, nodes[1:2], nodes) - xp.log(a / c[None]) + 1)  # They peak at 0.
    weights = xp.exp(logs - is_first * xp.log(xp.expm1(a * spacing)) - c[None] * xp.exp(nodes))
    return weights * (theta / c / weights.sum(axis=0))[None]
