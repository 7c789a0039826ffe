"""The Hawkes intensity process of Rizoiu et al. (WWW 2017): its curves and measures.

    x[t] = (gamma if t == 0 else eta) + mu . s[t] + sum_{k=1..t} phi[k] x[t-k]
    phi[k] = C (k + c)^-(1 + theta)

All of it is NumPy: the normal equations need float64, which not every accelerator has.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

MEASURED_DAYS = 10_000
_MATURE = 0.95


class Parameters(NamedTuple):
    """Each is [rows], but `mu` is [rows, streams of promotion]."""

    gamma: np.ndarray
    eta: np.ndarray
    mu: np.ndarray
    C: np.ndarray
    c: np.ndarray
    theta: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Parameters:
        """Selects rows."""
        return Parameters(*(x[rows] for x in self))

    def kernel(self, days: int) -> np.ndarray:
        """[rows, days] phi, which is 0 at a lag of 0."""
        phi = np.zeros((len(self.C), days))
        log_lag = np.log(np.arange(1, days) + self.c[:, None])
        phi[:, 1:] = self.C[:, None] * np.exp(-(1 + self.theta[:, None]) * log_lag)
        return phi

    @property
    def branching_factor(self) -> np.ndarray:
        """[rows] the sum of phi over all lags."""
        return self.C * special.zeta(1 + self.theta, 1 + self.c)


def run(
    parameters: Parameters, promotion: np.ndarray, observed: np.ndarray | None = None
) -> np.ndarray:
    """Daily views [rows, days] under `promotion` [rows, streams, days].

    Args:
        observed: [rows, window] views that stand in for the model's own on the first days.
    """
    days = promotion.shape[-1]
    views = np.einsum("rs,rsd->rd", parameters.mu, promotion) + parameters.eta[:, None]
    views[:, 0] += parameters.gamma - parameters.eta
    if window := 0 if observed is None else observed.shape[1]:
        views[:, :window] = observed
    backwards = np.ascontiguousarray(parameters.kernel(days)[:, ::-1])
    for day in range(max(window, 1), days):
        views[:, day] += np.einsum("rk,rk->r", views[:, :day], backwards[:, -1 - day : -1])
    return views


class Transform:
    """Turns convolution over `days` days into a product, for series that do not explode.

    Series are damped before the FFT, so that what wraps around is smaller by the factor `leak`.
    """

    def __init__(self, days: int, padding: float = 1.4, leak: float = 1e-9) -> None:
        self.days, self.size = days, fft.next_fast_len(int(days * padding) + 1, real=True)
        self.damping = leak ** (np.arange(days) / self.size)

    def forward(self, series: np.ndarray) -> np.ndarray:
        """[..., days] to [..., frequencies]."""
        return fft.rfft(series * self.damping, self.size)

    def back(self, spectrum: np.ndarray) -> np.ndarray:
        """[..., frequencies] to [..., days]."""
        return fft.irfft(spectrum, self.size)[..., : self.days] / self.damping


def measures(parameters: Parameters) -> dict[str, np.ndarray]:
    """What one view and one unit of the first stream lead to; each [rows].

    The branching factor must be below 1, as that of every fit is.
    """
    transform = Transform(MEASURED_DAYS, padding=1.0, leak=1e-7)
    response, maturity = [], []
    for first in range(0, len(parameters.C), 16):
        phi = parameters.take(slice(first, first + 16)).kernel(MEASURED_DAYS)
        reached = transform.back(1 / (1 - transform.forward(phi))).cumsum(axis=1)
        response.append(reached[:, -1].copy())
        maturity.append(1 + (reached >= _MATURE * reached[:, -1:]).argmax(axis=1))
    found = {"endogenous_response": np.concatenate(response)}
    if parameters.mu.shape[1]:
        found["exogenous_sensitivity"] = parameters.mu[:, 0]
        found["virality"] = parameters.mu[:, 0] * found["endogenous_response"]
    return found | {"maturity": np.concatenate(maturity)}
