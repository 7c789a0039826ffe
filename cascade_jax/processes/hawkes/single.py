"""One process with given parameters, for use from Python. See docs/reference/python.md."""

import dataclasses
import functools
import logging
import math
from typing import Any, Self

import numpy as np

from cascade_jax.errors import UserError
from cascade_jax.processes.hawkes import growth, intensity, simulation
from cascade_jax.processes.hawkes.given import Given, as_numbers, check_number, read_seed
from cascade_jax.processes.hawkes.histories import ALPHA, Histories, Marks
from cascade_jax.processes.hawkes.process import EXPONENTIAL, POWER_LAW, Processes
from cascade_jax.processes.hawkes.sir import SIR

MAX_EVENTS = 100_000
_MOST_EVENTS = 10_000_000  # About 2 GB.
_STEPS = 512
_ROOT = (0.0,)

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hawkes:
    """A marked Hawkes process, or with a `population`, HawkesN.

    Its methods take a cascade as `times` (numbers or date-times in any order, or a DataFrame with
    `time` and optionally `followers`), `followers`, and `window`: the age to which it was watched.
    Ages count from the first event. Later events are ignored, and with no window the record ends
    at the last. Date-times count in seconds, and allow ages such as "1h".

    Attributes:
        kappa: The height of the kernel, or virality.
        theta: How fast the kernel decays.
        c: The power law's delay. None makes the kernel exponential.
        beta: The exponent of follower counts.
        population: N, the most that can take part.
        alpha: The exponent of the Pareto law of follower counts to come.
        mark_minimum: The least count under that law.
    """

    kappa: float
    theta: float
    c: float | None = None
    beta: float = 0.0
    population: float = math.inf
    alpha: float = ALPHA
    mark_minimum: float = 1.0

    def __post_init__(self) -> None:
        for name in ("kappa", "theta", *(["c"] if self.c is not None else [])):
            check_number(name, getattr(self, name))
        check_number("beta", self.beta, inclusive=True)
        check_number("population", self.population, 1, inclusive=True, infinite=True)
        check_number("alpha", self.alpha, 1)
        check_number("mark_minimum", self.mark_minimum, 1, inclusive=True)
        if self.beta > 10 or (self.c and (self.theta > 100 or not 0 < self._fertility < 1e200)):
            raise UserError(
                f"The parameters of {self} are too extreme to compute with. Keep beta to 10 and a "
                "power law's theta to 100, and choose a unit of time in which c is nearer 1."
            )

    @classmethod
    def of(cls, process: Processes) -> Self:
        """The first process of a batch."""
        fields = process.published() | {"population": process.population}
        own = {name: float(values[0]) for name, values in fields.items()}
        return cls(**own, alpha=process.marks.alpha, mark_minimum=process.marks.minimum)

    @classmethod
    def from_sir(cls, sir: SIR) -> Self:
        """The HawkesN whose intensity is SIR's rate of infection, averaged over the recoveries."""
        return cls(kappa=sir.r0, theta=sir.recovery_rate, population=sir.population)

    def to_sir(self) -> SIR:
        """Reverses `from_sir`."""
        if self.c is not None or self.beta or self.population == math.inf:
            raise UserError(
                "Only HawkesN with an exponential kernel and no marks is an SIR model. For the "
                "sizes of any other process, call simulate with many seeds."
            )
        rates = {"infection_rate": self.kappa * self.theta, "recovery_rate": self.theta}
        return SIR(population=self.population, **rates)

    @property
    def _fertility(self) -> float:
        if self.c is None:
            return self.kappa
        return self.kappa / self.theta * math.exp(min(-self.theta * math.log(self.c), 700))

    @functools.cached_property
    def _batch(self) -> Processes:
        fields = {"fertility": self._fertility, "beta": self.beta, "population": self.population}
        fields |= {"scale": self.c or 1 / self.theta, "shape": self.theta}
        return Processes(
            kernel=EXPONENTIAL if self.c is None else POWER_LAW,
            marks=Marks(self.mark_minimum, self.alpha),
            **{name: np.array([value], np.float64) for name, value in fields.items()},
        )

    def _past(self, given: Given) -> Histories:
        if len(given.age) > self.population:
            raise UserError(
                f"There are {len(given.age):,} events, but a population of {self.population:g}."
            )
        return given.histories(self._batch.marks)

    @property
    def branching_factor(self) -> float:
        """The expected children of one event; for HawkesN, while the population is untouched."""
        return float(self._batch.branching_factor[0])

    def intensity(self, at: Any, times: Any, followers: Any = None) -> Any:
        """Events for each unit of time at an age, or at ages [points], given the earlier events."""
        past, ages = self._past(Given.read(times, followers)), as_numbers("ages", at)
        if not np.isfinite(ages).all():
            raise UserError("The ages at which to find the intensity must be finite.")
        latest = np.searchsorted(past.age, ages) - 1
        found = intensity.rates(self._batch, past, np.maximum(latest, 0), np.maximum(ages, 0))
        return (np.exp(found.log_intensity) * (latest >= 0)).reshape(np.shape(at))[()]

    def rescaled_gaps(self, times: Any, followers: Any = None) -> np.ndarray:
        """[events - 1] the intensity's integral over each gap; Exp(1) if the process is right."""
        past = self._past(Given.read(times, followers))
        latest = np.arange(len(past.age) - 1)
        return intensity.rates(self._batch, past, latest, past.age[1:]).integral

    def log_likelihood(
        self, times: Any, followers: Any = None, *, window: Any = None, strict_ties: bool = False
    ) -> float:
        """Of the events after the root and the silence to the window, which may be infinite.

        Args:
            strict_ties: Whether only earlier times excite. By default any earlier row does.
                With strict ties, and in HawkesN, all events of age 0 are given, like the root.
        """
        process, past = self._batch, self._past(Given.read(times, followers, window))
        age, is_finite = past.age, self.population < math.inf
        if strict_ties and is_finite:
            raise UserError("HawkesN counts tied events in their order. Leave out strict_ties.")
        scored = np.flatnonzero(age > 0) if strict_ties or is_finite else np.arange(1, len(age))
        latest = np.searchsorted(age, age[scored]) - 1 if strict_ties else scored - 1
        latest = np.append(latest, np.arange(len(age) - 1))
        found = intensity.rates(process, past, latest, np.append(age[scored], age[1:]))
        to_last = dataclasses.replace(past, end=age[-1:])
        # The closing silence may be endless, so it is measured by the children still to come.
        closing = growth.direct_children(process, to_last) - growth.direct_children(process, past)
        left = 1 - len(age) / self.population
        integral = found.integral[len(scored) :].sum() + closing[0] * left
        return float(found.log_intensity[: len(scored)].sum() - integral)

    def direct_children(self, times: Any, followers: Any = None, *, window: Any = None) -> float:
        """A1: the children still expected of the events so far."""
        past = self._past(Given.read(times, followers, window))
        return float(growth.direct_children(self._batch, past)[0])

    def expected_size(
        self, times: Any = _ROOT, followers: Any = None, *, window: Any = None, horizon: Any = None
    ) -> float:
        """The mean size at a horizon, or in the end. For HawkesN it is the deterministic size."""
        given = Given.read(times, followers, window)
        ages = np.array([given.horizon(horizon)])
        if given.window == math.inf:
            return float(len(given.age))
        rest = growth.expected_growth(self._batch, self._past(given), ages, steps=_STEPS)[0]
        if not math.isfinite(rest):
            raise UserError(
                f"The branching factor is {self.branching_factor:.4g}, so the process is "
                "supercritical and its expected size has no limit. Give a near horizon or a "
                "population, or simulate it."
            )
        return len(given.age) + float(rest)

    def size_distribution(self, times: Any = _ROOT, *, window: Any = None) -> np.ndarray:
        """[population + 1] the chance of each final size, under the equivalent SIR model.

        Each participant so far is still infectious with the chance `exp(-theta * time since)`.
        """
        sir, past = self.to_sir(), self._past(Given.read(times, None, window))
        return sir.size_distribution_given(np.exp(-self.theta * (past.end[0] - past.age)))

    def simulate(
        self,
        times: Any = _ROOT,
        followers: Any = None,
        *,
        window: Any = None,
        horizon: Any = None,
        max_events: int = MAX_EVENTS,
        seed: int | None = 0,
    ) -> simulation.Simulation:
        """Continues a cascade, by default a lone root, to a horizon or until it dies out."""
        check_number("max_events", max_events, 1, inclusive=True)
        if max_events > _MOST_EVENTS:
            raise UserError(f"max_events can be at most {_MOST_EVENTS:,}, not {max_events:,}.")
        given = Given.read(times, followers, window)
        past, end = self._past(given), given.horizon(horizon)
        drawn = simulation.simulate(self._batch, past, end, max_events, read_seed(seed))
        if drawn.capped:
            logger.warning(
                f"Warning: the simulation hit its cap of {max_events:,} events at age "
                f"{drawn.times[-1]:.4g}. Raise max_events, or shorten the horizon."
            )
        return drawn
