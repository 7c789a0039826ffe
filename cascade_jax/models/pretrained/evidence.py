"""What the cascades of a file show of their domain, in the order in which it became known.

Each cascade gives examples along a *ladder*: its growth from one age to a later one, which is known
once it has reached the later. So even unfinished cascades show how the domain ages. Which examples
are known by a moment, and their order, depend on nothing after that moment.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data import parts
from cascade_jax.data.events import Events, growth_between
from cascade_jax.data.events.moments import on_clock
from cascade_jax.models.pretrained.curves import is_daily

type Rung = tuple[np.ndarray | float, float]  # From an age, a scalar or [cascades], to an age.

_ENDS = (1 / 256, 1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 1)  # Fractions of the horizon.
_DAY_ENDS = (3, 5, 8, 14, 21)  # And then every 30 days.
_GOLDEN = (5**0.5 - 1) / 2
_PERIODS = 16  # In a horizon. In each, a rung takes only `_ALIKE` cascades of about one size.
_ALIKE = 24
_AT_ONCE = 2_000_000  # Cascades, which bounds the memory in use.


class Evidence(NamedTuple):
    """Cascades `rows` grew by `log2_growth` from `age` to `horizon`; all are [examples].

    That was known at the `moment`, which ascends. Without starts, all cascades start at 0.
    """

    rows: np.ndarray
    age: np.ndarray
    horizon: np.ndarray
    log2_growth: np.ndarray
    moment: np.ndarray

    def take(self, index: np.ndarray | slice) -> Self:
        return type(self)(*(x[index] for x in self))

    def known_by(self, moments: np.ndarray, precision: int) -> np.ndarray:
        """[moments] how many examples were known, rounded down to so many binary digits.

        The rounding lets many moments share one fit.
        """
        count = np.searchsorted(self.moment, moments, side="right")
        shift = np.maximum(np.frexp(count)[1] - precision, 0)
        return count >> shift << shift


def moments_of(events: Events, rows: np.ndarray, age: np.ndarray) -> np.ndarray:
    """[rows] when each is of that `age`."""
    return np.nan_to_num(events.start[rows]) + age


def in_order(events: Events, rows: np.ndarray) -> np.ndarray:
    """Those of cascades [rows] that have begun, as they appeared, whatever the file's order."""
    rows = rows[events.sizes[rows] > 0]
    appeared = moments_of(events, rows, events.known_from(0.0, rows))
    return rows[parts.by_start(events.ids.take(rows), appeared)]


def ladder(events: Events, count: int, horizon: float) -> Iterator[Rung]:
    """Rungs for `count` cascades, which between them cover every age below the horizon."""
    daily = is_daily(events)
    ends = np.multiply(_ENDS, horizon)
    if daily:
        ends = np.append(_DAY_ENDS, np.arange(30, events.age.max(initial=0) + 1, 30))
    for k, end in enumerate(ends):
        turn = (np.arange(count) * _GOLDEN + k * 2**0.5) % 1
        if daily:
            yield end - 1.5 * (np.minimum(end, 120) / 1.5) ** turn, end
            yield end * (1 - turn) / 2 if end < 150 else end - 30, end
        else:
            yield end / (1.15 * 8**turn), end
            yield end / (8 * 16**turn), end


def gather(
    events: Events, rows: np.ndarray, rungs: Iterable[Rung], horizon: float, reach: np.ndarray
) -> Evidence:
    """The examples of cascades [rows], which are `in_order` and known up to an age `reach` [rows].

    Where cascades are many, most of the small ones are left out.
    """
    found, tick = [], events.tick

    def candidates(place: np.ndarray, age: np.ndarray, wanted: float) -> tuple[np.ndarray, ...]:
        """Of some positions among the rows: a key that like examples share, then their columns."""
        start = np.nan_to_num(events.start[rows[place]])
        age, until = on_clock(age[place], tick), on_clock(np.float64(wanted), tick)
        some = (reach[place] > until - tick / 2) | (reach[place] == until)
        place, moment = place[some], start[some] + until
        age, end = (events.known_to(x, rows[place]) for x in (age[some], until))
        # A counter's example runs between two readings, unless polling has stopped.
        kept = (age < end) & (until - end <= (0 if tick else (end - age) / 2))
        place, age, end, moment = (x[kept] for x in (place, age, end, moment))
        period = np.floor(moment * _PERIODS / horizon)
        period += place % _PERIODS * np.isnan(events.start[rows[place]])  # Undated ones.
        key = period * 32 + np.frexp(events.size_before(age, rows[place]))[1] // 2
        return _first_few(key, rows[place], age, end, moment)

    for age, wanted in rungs:
        blocks = (
            np.arange(x, min(x + _AT_ONCE, len(rows))) for x in range(0, len(rows) + 1, _AT_ONCE)
        )
        shares = [candidates(x, np.broadcast_to(age, rows.shape), wanted) for x in blocks]
        found.append(_first_few(*map(np.concatenate, zip(*shares, strict=True)))[1:])
    rows, age, end, moment = map(np.concatenate, zip(*found, strict=True))
    growth = growth_between(events, age, end, rows)[1]
    evidence = Evidence(rows, age, end, np.log2(growth + 1.0), moment)
    return evidence.take(np.argsort(moment, kind="stable"))


def _first_few(keys: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """The keys and the columns, all [entries], with only the first `_ALIKE` entries of each key."""
    ordered = keys[order := np.argsort(keys, kind="stable")]
    is_early = np.arange(len(keys)) - np.searchsorted(ordered, ordered) < _ALIKE
    kept = np.sort(order[is_early])
    return tuple(x[kept] for x in (keys, *columns))
