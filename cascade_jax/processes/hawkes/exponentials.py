"""The power law as a sum of exponentials, each of which is a recursion over events.

`x^-a` is the integral over u of `exp(a u - x exp(u))`, up to a factor, and the trapezoid rule
converges on it exponentially. That makes time and memory linear in the events.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_SLOWEST = 0.05  # The first even node's rate, times the longest lag.
_LUMP = 0.4  # A node at this share of that rate stands for all the slower ones.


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
    """The range of log rates [cascades] that serves `lag + c` between two limits."""
    return np.log((20 + 3 * theta) / _SLOWEST * longest / shortest)


def log_rates(longest: np.ndarray, width: np.ndarray, count: int) -> np.ndarray:
    """[count, cascades] logarithms of the rates, given the `span` as `width` [cascades]."""
    even = np.log(_SLOWEST / longest) + width * np.linspace(0, 1, count - 1)[:, None]
    return np.concatenate([even[:1] + np.log(_LUMP), even])


def log_weights(nodes: Any, c: Any, theta: Any, xp: Any = np) -> tuple[Any, Any, Any]:
    """Weights with which the exponentials add up to a multiple of `(lag + c)^-a`, a = 1 + theta.

    Args:
        nodes: [count, cascades] from `log_rates`.
        c: [cascades], like theta.
        xp: NumPy or jax.numpy.

    Returns:
        Their logarithms, which peak near 0, and two derivatives by a; each is [count, cascades].
    """
    a, spacing = (1 + theta)[None], nodes[2:3] - nodes[1:2]
    is_lump = (np.arange(len(nodes)) == 0)[:, None]
    series = 1 / xp.expm1(a * spacing)  # The lump is a geometric series.
    logs = xp.where(is_lump, nodes[1:2], nodes) - xp.log(a / c[None]) + 1
    return (
        a * logs + is_lump * xp.log(series) - c[None] * xp.exp(nodes),
        logs - is_lump * spacing * (1 + series),
        is_lump * spacing**2 * series * (1 + series),
    )
