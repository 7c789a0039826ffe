"""The stochastic SIR epidemic, which is HawkesN with its recoveries observed."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize
lazy from scipy import signal

from cascade_jax.errors import UserError
from cascade_jax.processes.hawkes.given import as_numbers, check_number, check_whole, read_seed

MAX_POPULATION = 100_000  # For the distribution of final size, whose time is quadratic.
_MAX_SIMULATED = 10_000_000
_NEGLIGIBLE = 1e-30


class Epidemic(NamedTuple):
    """Ascending times of `infections`, with the first cases at 0, and of `recoveries`."""

    infections: np.ndarray
    recoveries: np.ndarray


class _Record(NamedTuple):
    """The gaps between events, each [events + 1]. The last one ends at the window."""

    length: np.ndarray
    cases: np.ndarray
    infectious: np.ndarray
    change: np.ndarray  # At its end: 1 for an infection, -1 for a recovery, and 0 for the window.

    @classmethod
    def of(cls, infections: Any, recoveries: Any, window: float | None) -> Self:
        infections, recoveries = (as_numbers("times", x) for x in (infections, recoveries))
        times = np.concatenate([infections, recoveries])
        if not (np.isfinite(times) & (times >= 0)).all() or not (infections == 0).any():
            raise UserError("Times must be finite and count from the first cases, which are at 0.")
        window = times.max() if window is None else window
        check_number("The window", window, inclusive=True)
        order = np.argsort(times, kind="stable")
        order = order[times[order] <= window]
        is_new, given = order < len(infections), np.count_nonzero(infections == 0) - 1
        infectious = np.cumsum(2 * is_new - 1)[given:]
        if (infectious[:-1] < 1).any():
            raise UserError("An infection or a recovery comes when nobody is infectious.")
        length, cases = np.diff(times[order][given:], append=window), np.cumsum(is_new)[given:]
        return cls(length, cases, infectious, np.diff(infectious, append=infectious[-1]))

    def exposure(self, population: float) -> np.ndarray:
        """[events + 1] susceptible times infectious, over the population."""
        return self.infectious * (1 - self.cases / population)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SIR:
    """Infections come at the rate `infection_rate S I / N`, recoveries at `recovery_rate I`."""

    population: float
    infection_rate: float
    recovery_rate: float

    def __post_init__(self) -> None:
        check_number("population", self.population, 1, inclusive=True)
        check_number("infection_rate", self.infection_rate)
        check_number("recovery_rate", self.recovery_rate)

    @property
    def r0(self) -> float:
        """The basic reproduction number, which is HawkesN's kappa."""
        return self.infection_rate / self.recovery_rate

    @classmethod
    def fit(cls, infections: Any, recoveries: Any, *, window: float | None = None) -> Self:
        """Maximises the likelihood of an `Epidemic`, over up to 10,000 times its cases."""
        record = _Record.of(infections, recoveries, window)
        new, recovered = np.sum(record.change > 0), np.sum(record.change < 0)
        if not (new and recovered and record.length[:-1].any()):
            raise UserError("A fit needs an infection and a recovery after the first cases.")

        def best(log_ratio: float) -> Any:
            population = float(record.cases[-1] * math.exp(log_ratio))
            return cls(
                population=population,
                infection_rate=float(new / (record.exposure(population) @ record.length)),
                recovery_rate=float(recovered / (record.infectious @ record.length)),
            )

        found = optimize.minimize_scalar(
            lambda x: -best(x)._log_likelihood(record), bounds=(0, math.log(1e4))
        )
        return best(found.x)

    def log_likelihood(
        self, infections: Any, recoveries: Any, *, window: float | None = None
    ) -> float:
        """Of an `Epidemic` that was watched to the window; by default, to its last event."""
        record = _Record.of(infections, recoveries, window)
        self._check_cases(record.cases[-1], 0)
        return self._log_likelihood(record)

    def _log_likelihood(self, record: _Record) -> float:
        infection = self.infection_rate * record.exposure(self.population)
        recovery = self.recovery_rate * record.infectious
        rates = np.append(infection[record.change > 0], recovery[record.change < 0])
        return float(np.log(rates).sum() - (infection + recovery) @ record.length)

    def _check_cases(self, infectious: int, recovered: int) -> None:
        cases = check_whole("infectious", infectious) + check_whole("recovered", recovered)
        if cases > self.population:
            raise UserError(f"There are {cases:,} cases, but a population of {self.population:g}.")

    def simulate(
        self, infectious: int = 1, *, horizon: float | None = None, seed: int | None = 0
    ) -> Epidemic:
        """Runs an epidemic from its first cases."""
        self._check_cases(infectious, 0)
        horizon = math.inf if horizon is None else horizon
        check_number("horizon", horizon, inclusive=True, infinite=True)
        if self.population > _MAX_SIMULATED:
            raise UserError(f"The population of a simulation can be at most {_MAX_SIMULATED:,}.")
        random, time = np.random.default_rng(read_seed(seed)), 0.0
        infections, recoveries = [0.0] * int(infectious), list[float]()
        while active := len(infections) - len(recoveries):
            left = self.population - len(infections)
            spreading = self.infection_rate * left / self.population * (left >= 1)
            time += random.standard_exponential() / (active * (spreading + self.recovery_rate))
            if time >= horizon:
                break
            spreads = random.random() * (spreading + self.recovery_rate) < spreading
            (infections if spreads else recoveries).append(time)
        return Epidemic(np.array(infections), np.array(recoveries))

    def deterministic_size(self, infectious: int = 1, recovered: int = 0) -> float:
        """The final number of cases under the differential equations."""
        self._check_cases(infectious, recovered)
        susceptible, rate = self.population - infectious - recovered, self.r0 / self.population

        def excess(new: float) -> float:
            return -susceptible * math.expm1(-rate * (infectious + new)) - new

        return infectious + recovered + (susceptible and optimize.brentq(excess, 0, susceptible))

    def size_distribution(self, infectious: int = 1, recovered: int = 0) -> np.ndarray:
        """[population + 1] the chance of each final number of cases. It can have two modes."""
        self._check_cases(infectious, recovered)
        self._check_population()
        counts = 1.0 * (np.arange(infectious + 1) == infectious)
        return self._final_sizes(counts, infectious + recovered)

    def size_distribution_given(self, chances: np.ndarray) -> np.ndarray:
        """Likewise, where each case so far is still infectious with its chance [cases]."""
        self._check_population()
        counts = np.ones(1)
        for chance in chances[chances > _NEGLIGIBLE]:
            counts = _trimmed(np.convolve(counts, [1 - chance, chance]))
        return self._final_sizes(counts, len(chances))

    def _check_population(self) -> None:
        if self.population > MAX_POPULATION:
            raise UserError(
                f"The distribution of final size is for populations up to {MAX_POPULATION:,}, not "
                f"{self.population:,.0f}. Simulate with many seeds instead."
            )

    def _final_sizes(self, infectious: np.ndarray, cases: int) -> np.ndarray:
        """From the distribution of the number infectious [counts], one infection at a time."""
        sizes = np.zeros(round(self.population) + 1)
        for size in range(int(cases), len(sizes)):
            susceptible = len(sizes) - 1 - size
            recovers = 1 / (1 + self.r0 * susceptible / self.population)
            # Each count is passed on the way down from a higher one, by a run of recoveries. The
            # floor keeps that run out of subnormal numbers, which are slow.
            passed = signal.lfilter([1], [1, -recovers], infectious[:0:-1] + 1e-200)[::-1]
            sizes[size] = infectious[0] + recovers * passed[:1].sum()
            infectious = _trimmed(np.append([0, 0], (1 - recovers) * passed))
            if len(infectious) == 1:
                break
        return sizes


def _trimmed(chances: np.ndarray) -> np.ndarray:
    """Drops a negligible upper tail, but keeps the first entry."""
    return chances[: np.flatnonzero(chances > _NEGLIGIBLE).max(initial=0) + 1]
