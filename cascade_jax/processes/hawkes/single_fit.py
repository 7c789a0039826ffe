"""Fitting one cascade, with no training set. See docs/reference/python.md."""

import dataclasses
import math
from typing import Any

import numpy as np

from cascade_jax.errors import UserError
from cascade_jax.processes import clock
from cascade_jax.processes.hawkes import fitting
from cascade_jax.processes.hawkes.given import Given, check_number
from cascade_jax.processes.hawkes.histories import Marks
from cascade_jax.processes.hawkes.objective import Family
from cascade_jax.processes.hawkes.process import EXPONENTIAL, KERNELS, POWER_LAW
from cascade_jax.processes.hawkes.simulation import Simulation
from cascade_jax.processes.hawkes.single import MAX_EVENTS, Hawkes

_EXTREME = 1e30  # Powers of times beyond this overflow.
_NAMES = {
    POWER_LAW: ("branching_factor", "beta", "c", "theta", "population"),
    EXPONENTIAL: ("branching_factor", "beta", "theta", "", "population"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class HawkesFit:
    """A process, and the cascade that it was fitted to.

    Attributes:
        process: Holds the parameters.
        at_bound: Those that rest on a bound, by name. The bound then decides their values.
        supercritical: Whether the events alone would put the branching factor at 1 or more. In a
            Hawkes process, only the prior or the bound then keeps the final size finite.
        diagnostic: HawkesN's D. Unless it is negative, the population is not identifiable.
    """

    process: Hawkes
    branching_factor: float
    log_likelihood: float
    observed: int
    at_bound: tuple[str, ...]
    supercritical: bool
    diagnostic: float | None
    given: Given = dataclasses.field(repr=False, compare=False)

    @property
    def population_known(self) -> bool:
        """Whether the likelihood has a best finite population."""
        return self.diagnostic is not None and self.diagnostic < 0

    def _arguments(self, horizon: Any) -> dict[str, Any]:
        past = {"times": self.given.age, "followers": self.given.followers}
        return past | {"window": self.given.window, "horizon": self.given.horizon(horizon)}

    def expected_size(self, horizon: Any = None) -> float:
        """This cascade's mean size at a horizon, or in the end."""
        return self.process.expected_size(**self._arguments(horizon))

    def size_distribution(self) -> np.ndarray:
        """[population + 1] the chance of each final size; for exponential HawkesN with no marks."""
        return self.process.size_distribution(self.given.age, window=self.given.window)

    def simulate(
        self, horizon: Any = None, *, max_events: int = MAX_EVENTS, seed: int | None = 0
    ) -> Simulation:
        """Continues this cascade."""
        return self.process.simulate(**self._arguments(horizon), max_events=max_events, seed=seed)


def fit_hawkes(
    times: Any,
    followers: Any = None,
    *,
    window: Any = None,
    kernel: str = POWER_LAW,
    prior: bool = True,
    mark_minimum: float | None = None,
    strict_ties: bool = False,
    max_kappa: float = math.inf,
) -> HawkesFit:
    """Fits a marked Hawkes process; see `Hawkes` for the first three arguments.

    Args:
        kernel: "power_law" or "exponential".
        prior: Whether to use weak priors. Without them the fit is by maximum likelihood, with a
            branching factor of at most 0.999.
        mark_minimum: Of the Pareto law of follower counts: 1 as published, or by default what
            matches this cascade's.
        strict_ties: Whether only earlier times excite. By default any earlier row does.
        max_kappa: A limit on kappa; 1 as published, for times in seconds.
    """
    check_number("max_kappa", max_kappa, infinite=True)
    family = Family(kernel=kernel, strict_ties=strict_ties, max_kappa=max_kappa)
    return _fit(Given.read(times, followers, window), family, prior, mark_minimum)


def fit_hawkesn(
    times: Any,
    followers: Any = None,
    *,
    window: Any = None,
    kernel: str = EXPONENTIAL,
    prior: bool = True,
    mark_minimum: float | None = None,
) -> HawkesFit:
    """Fits HawkesN, which adds a population. The arguments are those of `fit_hawkes`."""
    family = Family(kernel=kernel, finite=True)
    return _fit(Given.read(times, followers, window), family, prior, mark_minimum)


def _fit(given: Given, family: Family, prior: bool, mark_minimum: float | None) -> HawkesFit:
    if family.kernel not in KERNELS:
        raise UserError(f"Unknown kernel {family.kernel!r}. Use {' or '.join(KERNELS)}.")
    if prior not in (True, False):
        raise UserError(f"prior must be True or False, not {prior!r}.")
    if not 1 / _EXTREME <= given.window <= _EXTREME:
        raise UserError(
            f"A fit needs a window from {1 / _EXTREME:g} to {_EXTREME:g}, not {given.window:g}. It "
            "is the age to which the cascade was watched, by default that of the last event. Give "
            "one if all events have the same time, or else give the times in another unit."
        )
    marks = Marks.matching(given.followers[1:] if len(given.age) > 1 else given.followers)
    if mark_minimum is not None:
        check_number("mark_minimum", mark_minimum, 1, inclusive=True)
        marks = Marks(float(mark_minimum))
    if len(np.unique(np.maximum(given.followers[~np.isnan(given.followers)], 1))) > 1:
        family = dataclasses.replace(family, marks=marks)  # Equal marks say nothing of beta.
    fits = fitting.Fitter(
        family=family,
        prior=fitting.WEAK if prior else fitting.FLAT,
        reference=given.window,
        tick=clock.tick_of_gaps(np.diff(given.age)),
    ).fit(given.histories(marks))
    process = Hawkes.of(fits.processes)
    at_bound = [name for name, x in zip(_NAMES[family.kernel], fits.at_bound[0], strict=True) if x]
    return HawkesFit(
        process=process,
        branching_factor=process.branching_factor,
        log_likelihood=process.log_likelihood(
            given.age, given.followers, window=given.window, strict_ties=family.strict_ties
        ),
        observed=len(given.age),
        at_bound=(*at_bound, *["kappa"] * (process.kappa > 0.99 * family.max_kappa)),
        supercritical=bool(fits.supercritical[0]),
        diagnostic=float(fits.diagnostic[0]) if family.finite else None,
        given=given,
    )
