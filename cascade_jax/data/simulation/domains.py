"""Random domains, from which the packaged model learns: a wide prior over how cascades grow.

A *domain* stands for one platform or field. It has an ageing curve, from minutes to decades, and
its own sizes, variety, bursts, branching, daily cycle and clock. Each of its cascades then departs
from the domain's curve at random. Times are in seconds. docs/reference/pretrained.md says which
real data informed the ranges.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import UNREAD, Events
from cascade_jax.data.ragged import offsets_of
from cascade_jax.data.tabular.units import DAY, HOUR, MINUTE, YEAR

_GRID = np.linspace(np.log(1e-5), np.log(1.05), 140)  # Log ages, as fractions of the horizon.
_MOST_EVENTS = 3000  # That a cascade is expected to draw directly.
_GENERATIONS = 8


class Dice(np.random.Generator):
    """A generator with the draws that the prior is written in."""

    def between(self, low: Any, high: Any, size: Any = None) -> Any:
        """Evenly on a log scale."""
        return np.exp(self.uniform(np.log(low), np.log(high), size))

    def around(self, median: Any, sigma: Any, size: Any = None) -> Any:
        """Log-normal."""
        return median * np.exp(sigma * self.normal(size=size))

    def chance(self, probability: float, size: Any = None) -> Any:
        return self.random(size) < probability


class Ageing(NamedTuple):
    """The growth in each doubling of age rises as `age**rise`, and from `turn` falls as
    `age**-fall`. From the `cutoff` it falls much faster. Ages are fractions of the `horizon`."""

    horizon: float
    turn: float
    rise: float
    fall: float
    cutoff: float


def _ageing(dice: Dice, kind: str) -> Ageing:
    family = dice.choice(["posts", "slow", "papers", "any"], p=[0.62, 0.14, 0.14, 0.1])
    rise = dice.choice([dice.around(1, 0.2), dice.between(0.15, 1), dice.uniform(1, 2.2)])
    fall, lasting = dice.around(0.7, 0.65) - 0.45, dice.between(0.1, 30)
    if kind == "daily":
        horizon, turn = dice.between(40, 500) * DAY, dice.around(4 * DAY, 1.6)
        fall, lasting = max(fall - dice.uniform(-0.6, 0.9), -1.1), lasting * 5
    elif family == "papers":
        horizon, turn = dice.between(2, 30) * YEAR, dice.around(2 * YEAR, 0.7)
        rise, fall, lasting = dice.uniform(0.9, 2.2), dice.uniform(-0.9, 1), lasting * 5
    elif family == "posts":  # Most attention is gone after a day or two, whatever the horizon.
        horizon = dice.around(2 * DAY, 1.2)
        turn = dice.around(40 * MINUTE * (horizon / DAY) ** 0.4, 1.5)
        lasting = dice.around((DAY / horizon) ** 0.6, 1.4)
    else:
        horizon = dice.between(14, 700) * DAY if family == "slow" else dice.between(MINUTE, YEAR)
        turn, fall = horizon / dice.between(1, 300), fall - dice.uniform(-0.3, 0.5)
    return Ageing(horizon, turn / horizon, rise, fall, lasting)


def _wander(dice: Dice, count: int, reach: float) -> np.ndarray:
    """[count, grid] curves of unit variance, which stay alike over about `reach` in log age."""
    centres = np.arange(_GRID[0] - reach, _GRID[-1] + 2 * reach, reach / 2)
    bumps = np.exp(-np.square((_GRID - centres[:, None]) / reach * 1.5))
    return dice.normal(size=(count, len(centres))) @ (bumps / np.linalg.norm(bumps, axis=0))


def _curves(dice: Dice, ageing: Ageing, appeal: np.ndarray, *, daily: bool) -> np.ndarray:
    """[cascades, grid] expected growth by each age, where a usual cascade's ends at 1."""
    count, age = len(appeal), np.exp(_GRID)
    own = dice.normal(size=(3, count, 1))
    later = dice.between(0.15, 1.6) * own[0] + dice.normal(0.15, 0.25) * appeal[:, None]
    since = _GRID - np.log(ageing.turn) - later
    fall, sharp = ageing.fall + dice.between(0.05, 0.5) * own[1], dice.between(0.5, 3)
    logs = ageing.rise * since - (ageing.rise + fall) * np.logaddexp(0, sharp * since) / sharp
    cutoff = np.log(ageing.cutoff) + dice.between(0.1, 1) * own[2]
    logs -= dice.uniform(0.5, 3) * np.logaddexp(0, 2 * (_GRID - cutoff)) / 2
    logs += dice.between(0.05, 0.6) * _wander(dice, 1, 1.5)
    unrest = dice.between(0.25, 1.5) * (0.4 if ageing.horizon > YEAR else 1)
    unrest = dice.around(unrest * (0.6 if daily else 1), 0.4, (count, 1))
    for reach, share in ((4.0, 1.0), (1.3, 0.8), (0.35, 0.7)):
        logs += unrest * share * dice.uniform(0.2, 1.2) * _wander(dice, count, reach)
    curves = np.cumsum(np.exp(logs - logs.max()) + 1e-30, axis=1)
    total, fixed = curves[:, -1:], dice.uniform(0, 1) ** 0.5  # How far the appeal fixes the total.
    curves /= total**fixed * np.median(total) ** (1 - fixed)
    if dice.chance(0.7 if daily else 0.35):  # A steady trickle, which outlasts the launch.
        trickle = dice.around(dice.between(0.05, 1.5), dice.uniform(0.5, 1.3), (count, 1))
        steps = np.diff(age ** dice.uniform(0.5, 1), prepend=0)
        curves += trickle * np.cumsum(steps * np.exp(unrest * _wander(dice, count, 0.7)), axis=1)
    often, strong = dice.between(0.01, 0.6), dice.between(0.1, 1.5)
    often *= 0.15 if ageing.horizon > YEAR else 1
    earliest = min(ageing.turn, 0.5) / dice.between(1, 10)
    for _ in range(3):  # Bursts, as when somebody well known joins in.
        rows = np.flatnonzero(dice.chance(often, count))
        at = dice.between(earliest, 1, (len(rows), 1))
        length = np.minimum(dice.around(ageing.turn / 2, 1, at.shape), at * dice.between(0.1, 2))
        shape = 1 - (1 + np.maximum(age - at, 0) / length) ** -dice.uniform(0.5, 2)
        curves[rows] += dice.around(strong * (earliest / at) ** 0.2, 1.2, at.shape) * shape
    return curves


def _along(curves: np.ndarray, rows: np.ndarray, age: np.ndarray) -> np.ndarray:
    """[points] the `curves` of some `rows` at an `age`, as a fraction of the horizon."""
    place = np.interp(np.log(age + 1e-12), _GRID, np.arange(len(_GRID)) * (1 - 1e-9))
    below, part = place.astype(np.int64), place % 1
    return (curves[rows, below] * (1 - part) + curves[rows, below + 1] * part) * (age > 0)


@dataclasses.dataclass(frozen=True)
class _Cycles:
    """The log of the activity swings by `depth` [2] over a day and a week, from a `phase` [2]."""

    depth: np.ndarray
    phase: np.ndarray

    def activity(self, moment: np.ndarray, span: np.ndarray | float = 0.0) -> np.ndarray:
        """[points] about 1, averaged over a `span` around each moment."""
        period = np.array([[DAY], [7 * DAY]])
        wave = np.cos(2 * np.pi * (moment / period + self.phase[:, None])) * np.sinc(span / period)
        return np.exp(self.depth @ wave)


def _events(
    dice: Dice, ageing: Ageing, curves: np.ndarray, start: np.ndarray, cycles: _Cycles
) -> tuple[np.ndarray, np.ndarray]:
    """The cascade and the age of each event [events] but the roots. Some bring on others."""
    count, peak = len(curves), np.exp(cycles.depth.sum())
    branching = dice.chance(0.75) * dice.uniform(0, 0.85)
    total = np.minimum(curves[:, -1] * (1 - branching), _MOST_EVENTS)
    row = np.repeat(np.arange(count), dice.poisson(total * peak))
    shares = curves / curves[:, -1:] + 2 * np.arange(count)[:, None]
    logs = np.interp(2 * row + dice.random(len(row)), shares.ravel(), np.tile(_GRID, count))
    age = np.where(logs > _GRID[-1] - 1e-3, 0, np.exp(logs))
    kept = dice.random(len(row)) * peak < cycles.activity(start[row] + age * ageing.horizon)
    found = [(row[kept], age[kept])]
    fertility = np.minimum(dice.around(branching, dice.uniform(0, 0.5), count), 1.05)
    delay, tail = min(ageing.turn, 0.3) * dice.between(0.02, 2), dice.uniform(0.4, 1.5)
    marks, fading = dice.between(0.03, 3), dice.uniform(0, 0.4)
    for _ in range(_GENERATIONS):
        row, age = found[-1]
        expected = fertility[row] * dice.gamma(marks, 1 / marks, len(row))
        source = np.repeat(np.arange(len(row)), dice.poisson(expected))
        later = age[source] + delay * dice.pareto(tail, len(source))
        kept = (later < 1.05) & dice.chance((1 + later / ageing.turn / 3) ** -fading, len(source))
        found.append((row[source[kept]], later[kept]))
    row, age = map(np.concatenate, zip(*found, strict=True))
    return row, age * ageing.horizon


def _readings(
    dice: Dice, kind: str, ageing: Ageing, curves: np.ndarray, start: np.ndarray, cycles: _Cycles
) -> tuple[np.ndarray, np.ndarray]:
    """The ages and the totals [cascades, readings], of which the first is at the start."""
    count, horizon, older = len(curves), ageing.horizon, np.zeros((len(curves), 1))
    step = DAY if kind == "daily" else horizon / dice.between(8, 200)
    age = step * np.arange(horizon // step + 2) + older
    if kind == "daily" and dice.chance(0.3):  # The record begins at an unknown age.
        older, horizon = dice.uniform(0, 0.8, older.shape), 5 * horizon
    elif kind != "daily":
        age[:, 1:] -= step * dice.random(older.shape) * dice.chance(0.6)
        age[:, 1:] += step * dice.between(0.1, 5, older.shape) * dice.chance(0.25)
    rows = np.repeat(np.arange(count), age.shape[1])
    expected = np.diff(_along(curves, rows, (older + age / horizon).ravel()).reshape(age.shape))
    span = np.diff(age)
    middle = start[:, None] + age[:, 1:] - span / 2
    expected *= cycles.activity(middle.ravel(), span.ravel()).reshape(span.shape)
    temper = dice.around(dice.between(0.03, 0.25), 0.7, count).clip(max=1)
    shocks = dice.standard_t(3, (3, *span.T.shape)).clip(-6, 6) * temper
    shocks[1] *= dice.uniform(0, 0.6)
    spikes = dice.chance(dice.between(0.001, 0.03), span.T.shape)
    shocks[2] = spikes * dice.exponential(1, span.T.shape).clip(max=4)
    memory, state = np.array([[0.3], [dice.uniform(0.85, 0.99)], [0.7]]), np.zeros((3, count))
    for k in range(span.shape[1]):
        state = memory * state + shocks[:, k]
        expected[:, k] *= np.exp(state.sum(axis=0).clip(-8, 6))
    counts = dice.poisson(expected.clip(0, 1e12))
    return age, np.cumulative_sum(counts, axis=1, include_initial=True)


def simulate(dice: Dice, kind: str, count: int) -> tuple[Events, float]:
    """So many cascades of a new domain, in order of start, and the horizon that they all reach.

    The `kind` is "events", "totals" or "daily". Daily series are totals whose `tick` is a day.
    """
    ageing = _ageing(dice, kind)
    horizon, drawn = ageing.horizon, count * int(dice.choice([1, 3, 10], p=[0.55, 0.25, 0.2]))
    appeal = dice.normal(size=drawn)
    usual = dice.between(0.1, 100) if kind == "events" else dice.between(0.3, 1e5)
    variety = dice.between(0.4, 2.2) * (0.6 if horizon > YEAR else 1)
    size = usual * np.exp(variety * appeal) * (30 if kind == "daily" else 1)
    curves = _curves(dice, ageing, appeal, daily=kind == "daily") * size[:, None]
    # Many collections keep only what did well in the end.
    curves = curves[np.sort(np.argsort(-curves[:, -1])[:count])]
    start = 1.5e9 + np.sort(dice.random(count)) * horizon * dice.between(1.5, 60)
    start += dice.uniform(0, YEAR)
    cycles = _Cycles(dice.uniform(0, [0.9, 0.25]) * dice.chance(0.75, 2), dice.random(2))
    tick, total = 0.0, None
    if kind == "events":
        row, age = _events(dice, ageing, curves, start, cycles)
        age *= ~dice.chance(dice.chance(0.1) * dice.uniform(0, 0.3), len(age))  # With the root.
        ticks = [x for x in (MINUTE, HOUR, DAY, YEAR) if horizon / 3000 < x < horizon / 2.5]
        if ticks and dice.chance(0.5 if horizon > YEAR else 0.2):
            tick = float(dice.choice(ticks))
            age, start = (start[row] % tick + age) // tick * tick, start // tick * tick
        row, age = np.append(np.arange(count), row), np.append(np.zeros(count), age)
        sizes, age = np.bincount(row), age[np.argsort(row + age / (3 * horizon))]
    else:
        tick = DAY * (kind == "daily")
        start = start // tick * tick if tick else start
        age, total = _readings(dice, kind, ageing, curves, start, cycles)
        total[:, 0] = 0 if tick or dice.chance(0.2) else UNREAD
        sizes, age, total = np.full(count, age.shape[1]), age.ravel(), total.ravel()
    unit = tick if kind == "daily" else 1.0
    known = kind == "daily" or dice.chance(0.85)
    events = Events(
        ids=pa.array(np.arange(count)),
        offsets=offsets_of(sizes),
        start=start / unit,
        followed=np.full(count, 1.05 * horizon / unit),
        age=age / unit,
        user=np.zeros(len(age), np.int32),
        parent=np.zeros(len(age), np.int32),
        users=pa.array([], pa.string()),
        total=total,
        unit_seconds=unit if known else None,
        unix_clock=known and dice.chance(0.85),
        tick=tick / unit,
    )
    if kind == "daily" and dice.chance(0.25):  # The record begins after the item did.
        events = events.take(
            np.arange(count), skip=dice.integers(sizes // 2) * dice.chance(0.7, count)
        )
    return events, (horizon // tick * tick if tick else horizon) / unit
