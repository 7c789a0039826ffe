"""Marked Hawkes processes (Mishra, Rizoiu and Xie, 2016) and HawkesN (Rizoiu et al., 2018).

    intensity(t) = (1 - events before t / population) * sum of kappa * m^beta * g(t - earlier time)
    power law: g(x) = (x + c)^-(1 + theta)        exponential: g(x) = theta * exp(-theta * x)

Here g is scaled to a density of lags, and `fertility` takes the place of kappa. Unlike kappa, it
does not depend on the unit of time.
"""

import dataclasses

import numpy as np

from cascade_jax.data.ragged import Batch
from cascade_jax.processes.hawkes.histories import Histories, Marks

POWER_LAW, EXPONENTIAL = KERNELS = ("power_law", "exponential")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Processes(Batch):
    """One process for each of some cascades.

    Attributes:
        fertility: [cascades] expected children of an event whose mark is 1.
        beta: [cascades] the exponent of the marks.
        scale: [cascades] the power law's c, or the exponential's 1 / theta.
        shape: [cascades] the power law's theta; the exponential ignores it.
        population: [cascades] HawkesN's N; inf for a Hawkes process.
        marks: The distribution of the marks to come.
    """

    PER_ROW = ("fertility", "beta", "scale", "shape", "population")

    kernel: str
    fertility: np.ndarray
    beta: np.ndarray
    scale: np.ndarray
    shape: np.ndarray
    population: np.ndarray
    marks: Marks

    @property
    def branching_factor(self) -> np.ndarray:
        """[cascades] expected children of an event of unknown mark, while the population lasts."""
        return self.fertility * self.marks.mean_power(self.beta)

    def published(self) -> dict[str, np.ndarray]:
        """Columns [cascades] `kappa`, `beta`, `theta` and, for the power law, `c`."""
        if self.kernel == EXPONENTIAL:
            return {"kappa": self.fertility, "beta": self.beta, "theta": 1 / self.scale}
        kappa = self.fertility * self.shape * self.scale**self.shape
        return {"kappa": kappa, "beta": self.beta, "c": self.scale, "theta": self.shape}

    def weights(self, histories: Histories) -> np.ndarray:
        """[events] expected children of each event, over all time."""
        cascade = histories.row
        return self.fertility[cascade] * np.exp(self.beta[cascade] * histories.log_mark)

    def log_survival(self, lag: np.ndarray) -> np.ndarray:
        """The logarithm of the fraction of children that come after a lag [..., cascades]."""
        scaled = lag / self.scale
        return -scaled if self.kernel == EXPONENTIAL else -self.shape * np.log1p(scaled)

    def survival_integral(self, lag: np.ndarray) -> np.ndarray:
        """The integral of that fraction from 0 to a lag [..., cascades]."""
        if self.kernel == EXPONENTIAL:
            return -self.scale * np.expm1(-lag / self.scale)
        power = np.where(self.shape == 1, 1e-12, 1 - self.shape)
        return self.scale * np.expm1(power * np.log1p(lag / self.scale)) / power
