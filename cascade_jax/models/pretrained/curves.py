"""What the packaged model reads: a cascade's size at some fractions of its age, and its clock.

Events, polled totals and daily series all have such a curve, so one network serves them. A daily
series is read as totals whose `tick` is a day.
"""

import numpy as np
import pyarrow as pa

from cascade_jax.data.daily import Series
from cascade_jax.data.events import Events
from cascade_jax.data.events.moments import on_clock
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.data.tabular import units

DAYS_READ = 90  # Of a daily series, the latest.
_OLDEST_DAYS = 365  # An older one is read as if it were this old.
_EDGES = np.array([0, 0.005, 0.02, 0.06, 0.15, 0.3, 0.5, 0.65, 0.78, 0.88, 0.95, 0.985, 1])
_RECENT = [4, 6, 8, 10]  # Edges from which the growth is also summed.
_YOUNGEST = 1e-6  # The least age, as a fraction of the horizon.


def is_daily(events: Events) -> bool:
    return events.total is not None and events.tick > 0


def as_totals(series: Series, skipped: np.ndarray | int = 0) -> Events:
    """A reading of 0 before each item's first day on record, and one after every day.

    A missing day is taken to be like the one before. `skipped` [items] days are added to the ages.
    """
    first, last = series.recorded
    sizes = last - first + 1
    offsets, day = offsets_of(sizes), ranges(first, sizes)
    views = np.append(series.views, 0)[np.repeat(series.offsets[:-1], sizes) + day - 1]
    views[offsets[:-1]] = 0
    total = np.cumsum(views[np.maximum.accumulate(np.arange(len(day)) * ~np.isnan(views))])
    return Events(
        ids=series.items.ids,
        offsets=offsets,
        start=series.first_date - skipped,
        followed=last + skipped + 0.0,
        age=day + np.repeat(skipped + np.zeros(len(series)), sizes),
        user=np.zeros(len(day), np.int32),
        parent=np.zeros(len(day), np.int32),
        users=pa.array([], pa.string()),
        total=np.rint(total - np.repeat(total[offsets[:-1]], sizes)).astype(np.int64),
        unit_seconds=units.DAY,
        unix_clock=True,
        tick=1.0,
    )


def _sizes(events: Events, rows: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """[examples, edges] at those `ages`, less the root. They rise evenly within a tick."""

    def at(ages: np.ndarray) -> np.ndarray:
        size = events.size_at(ages.ravel(), np.repeat(rows, ages.shape[1])).reshape(ages.shape)
        return np.maximum(size - (events.total is None), 0)

    if events.total is not None or not events.tick:
        return at(ages)
    whole, part = np.divmod(ages, events.tick)
    before, after = (at(np.minimum((whole + x) * events.tick, ages[:, -1:])) for x in (0, 1))
    return before + (after - before) * part / events.tick


def _phases(events: Events, start: np.ndarray, age: np.ndarray) -> list[np.ndarray]:
    """Columns [examples] for the time of day and of the week; zeros without a clock."""
    known = events.unix_clock & ~np.isnan(start)
    days = np.nan_to_num([start, start + age]) * (events.unit_seconds or 0) / units.DAY
    turns = 2 * np.pi * np.array([days[0] % 1, days[1] % 1, days[1] / 7 % 1])
    by_hour = known & (events.tick * (events.unit_seconds or 0) < units.DAY / 2)
    return [*np.cos(turns) * [by_hour, by_hour, known], *np.sin(turns) * [by_hour, by_hour, known]]


def features(
    events: Events,
    rows: np.ndarray,
    age: np.ndarray,
    horizon: np.ndarray,
    hidden: np.ndarray | bool = False,
) -> np.ndarray:
    """[examples, columns] of about unit size, after a base estimate of log2(growth + 1).

    Args:
        rows: [examples] cascades, of which only what came before `age` [examples] is read. For
            totals that is the age of a reading.
        hidden: [examples] True to show only the size, and not when it came.
    """
    polled, daily, each = events.total is not None, is_daily(events), np.ones(len(rows))
    first = events.known_from(0.0, rows)
    if not polled:
        age, horizon = on_clock(age, events.tick), on_clock(horizon, events.tick)
    since = np.maximum(age - DAYS_READ, first) if daily else 0 * each
    ages = np.minimum(since[:, None] + (age - since)[:, None] * _EDGES, age[:, None])
    ages[:, -1] = age
    sizes = _sizes(events, rows, ages)
    counts = np.maximum(np.diff(sizes[:, 1:], prepend=sizes[:, :1] * daily), 0)
    size, step = counts.sum(axis=1), events.tick * each
    if polled:
        step = age - np.nan_to_num(events.known_to(np.nextafter(age, -np.inf), rows))
    shown = each * ~np.asarray(hidden)
    counts = np.where(shown[:, None], counts, size[:, None] * np.diff(_EDGES))
    recent = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1][:, _RECENT]

    phases, least = _phases(events, events.start[rows], age), horizon * _YOUNGEST
    if daily:
        older = np.maximum(age - _OLDEST_DAYS, 0)
        age, horizon, since, first = (
            np.maximum(x - older, 0) for x in (age, horizon, since, first)
        )
    span, age = np.maximum(age - since, least), np.maximum(age, least)
    ahead = np.log(np.clip(horizon / age, 1.001, 3e4))
    pace = np.log((counts + 0.5) / (size[:, None] * np.diff(_EDGES) + 0.5)).clip(-8, 5) / 2
    lately = np.log((recent + 0.5) / (size[:, None] * (1 - _EDGES[_RECENT]) + 0.5)).clip(-8, 5) / 2
    seconds = np.log(np.array([age, horizon]) * (events.unit_seconds or 1) / units.DAY)
    columns = [
        np.log2(1 + (recent[:, 1] + 0.3) * age / span * np.log2(1 + ahead)),
        np.log1p(size).clip(max=12) / 3 - 1,
        *(2 / np.sqrt(1 + x) for x in (size, *recent.T)),
        *pace.T,
        *lately.T,
        *(counts[:, [0, -3, -2, -1]] > 0).T * shown,
        np.log(ahead) / 2,
        ahead / 3,
        *seconds.clip(-10, 10) * bool(events.unit_seconds) / 3,
        np.sqrt(np.minimum(step / span, 1)) * 2,
        np.minimum(first / age, 1) * 2,
        np.log(age / span),
        *phases,
        *(x * each for x in (polled, daily, events.unit_seconds is None)),
        1 - shown,
    ]
    return np.stack(columns, axis=1, dtype=np.float32)
