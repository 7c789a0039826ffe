"""Features of a cascade's prefix: its events before some age.

Training describes each cascade at many ages. `RunningTotals` makes one pass over all events, after
which `Prefixes` computes a feature with a few look-ups, however large the cascade. No feature
depends on an event beyond the prefix.
"""

import functools
from typing import Any

import numpy as np

from cascade_jax.data.events import Events
from cascade_jax.data.ragged import offsets_of, ranges
from cascade_jax.data.tabular import units

_RECENT_FRACTIONS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 0.9, 0.98)
_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_LATEST = (1, 2, 3, 5, 10, 30)
_WEEK = 7 * units.DAY
_FIXED_POINT = 1024  # Totals are integers, so that other cascades leave no rounding in them.


def log_fraction(fraction: np.ndarray) -> np.ndarray:
    """A logarithm for fractions of the window, which may be zero."""
    return np.log(fraction + 1e-3)


class RunningTotals:
    """Cumulative sums and maxima over the events of all cascades.

    Attributes:
        parent: [events] index of each event's parent among all events; a root's is its own.
        depth: [events] links up to the root.
        log_followers: [events] log(1 + followers), if the events have them; 0 where blank.
    """

    def __init__(self, events: Events) -> None:
        self.events = events
        count = len(events.age)
        self.parent = events.parent_indices()
        is_child = events.parent >= 0
        self.depth, ancestor = is_child.astype(np.int32), self.parent
        while (further := self.depth[ancestor]).any():  # Each pass doubles the reach.
            self.depth, ancestor = self.depth + further, ancestor[ancestor]

        self._links = np.sort(self.parent[is_child] * count + np.flatnonzero(is_child))
        source, child = np.divmod(self._links, max(count, 1))
        place = np.arange(len(source))
        eldest = np.maximum.accumulate(np.where(np.diff(source, prepend=-1) > 0, place, 0))
        birth_order = np.zeros(count, np.int32)  # 1 for a first child, 0 for a root.
        birth_order[child] = place - eldest + 1

        del source, child, place, eldest, ancestor, further
        indirect = self.depth > 1
        added = {
            "depth": self.depth,
            "direct": self.depth == 1,
            "deep": self.depth > 2,
            "parents": birth_order == 1,
            "siblings": birth_order * indirect,
        }
        peaks = {"depth": self.depth, "children": birth_order * indirect}
        if events.followers is not None:
            followers = np.clip(np.nan_to_num(events.followers), 0, 1e10)
            self.log_followers = np.log1p(followers)
            logs = (self.log_followers * _FIXED_POINT).astype(np.int32) * is_child
            added |= {"followers": followers.astype(np.int64) * is_child, "log_followers": logs}
            peaks["log_followers"] = logs
        self._sums = {
            name: np.cumulative_sum(
                x, dtype=np.int32 if x.dtype == bool else np.int64, include_initial=True
            )
            for name, x in added.items()
        }
        floor = events.row << 32  # Lifts each cascade above the last, to restart the maximum.
        self._peaks = {
            name: np.maximum.accumulate(x + floor).astype(np.int32) for name, x in peaks.items()
        }

    def sum(self, name: str, first: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Sums a quantity over events `first:end`, each [examples]."""
        return self._sums[name][end] - self._sums[name][first]

    def peak(self, name: str, end: np.ndarray) -> np.ndarray:
        """The largest value of a quantity among a cascade's events before `end` [examples]."""
        return self._peaks[name][end - 1]

    def children(self, event: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Counts the children of each `event` among the events before `end`, each [nodes]."""
        key = event * len(self.parent)
        return np.searchsorted(self._links, key + end) - np.searchsorted(self._links, key)


class Prefixes:
    """Cascades `rows` [examples], each seen up to its `window` [examples].

    Attributes:
        first: [examples] index of the root among all events.
        end: [examples] index after the last event seen.
    """

    def __init__(self, totals: RunningTotals, rows: np.ndarray, window: np.ndarray) -> None:
        self.totals, self.events, self.rows, self.window = totals, totals.events, rows, window
        self.first = self.events.offsets[rows]
        self._starts: dict[float, np.ndarray] = {}
        self.end = self.since(0.0)
        self.size = self.end - self.first

    def since(self, fraction: float) -> np.ndarray:
        """[examples] index of the first event in the last `fraction` of the window."""
        if fraction not in self._starts:
            earlier = self.events.count_before(self.window * (1 - fraction), self.rows)
            self._starts[fraction] = self.first + earlier
        return self._starts[fraction]

    @property
    def observed(self) -> np.ndarray:
        """[examples]."""
        return self.size

    def recent(self, fraction: float) -> np.ndarray:
        """[examples] the growth in the last `fraction` of the window."""
        return self.end - self.since(fraction)

    def steps(self, lengths: np.ndarray) -> np.ndarray:
        """[steps, 2] the latest `lengths` [examples] events' time ago, and the gap after each."""
        back = ranges(np.zeros_like(lengths), lengths)
        age = self.events.age[np.repeat(self.end - 1, lengths) - back]
        since = 1 - age / np.repeat(self.window, lengths)
        gap = np.where(back == 0, since, np.diff(since, prepend=0))
        return (
            np.stack([log_fraction(since), log_fraction(gap)], axis=1, dtype=np.float32) / 2 + 1.5
        )

    def timing(self) -> dict[str, np.ndarray]:
        """Columns [examples] by name. Times are fractions of the window, so no unit shows."""
        age = self.events.age
        first, end, size, window = self.first, self.end, self.size, self.window
        starts = {fraction: self.since(fraction) for fraction in _RECENT_FRACTIONS}
        columns = {"size": np.log(size)}
        for fraction, start in starts.items():
            columns[f"count in last {fraction}"] = np.log1p(end - start)
        for fraction in (0.1, 0.5):
            columns[f"fraction in last {fraction}"] = np.log((end - starts[fraction] + 0.5) / size)
        for quantile in _QUANTILES:
            index = first + np.ceil(quantile * (size - 1)).astype(np.int64)
            columns[f"age quantile {quantile}"] = age[index] / window
        for k in _LATEST:
            columns[f"since last {k}"] = log_fraction(1 - age[np.maximum(end - k, first)] / window)
        for k in (1, 5):
            columns[f"until {k}"] = log_fraction(age[np.minimum(first + k, end - 1)] / window)
        return columns

    def gaps(self) -> dict[str, np.ndarray]:
        """Columns [examples] about the gaps between events, as fractions of the window."""
        age, first, last, window = self.events.age, self.first, self.end - 1, self.window
        later = ranges(first + 1, self.size - 1)
        fractions = (age[later] - age[later - 1]) / np.repeat(window, self.size - 1)
        columns = five_points("gap", fractions, offsets_of(self.size - 1))
        middle = (first + last) // 2
        for half, (start, end) in {"first": (first, middle), "second": (middle, last)}.items():
            mean = (age[end] - age[start]) / np.maximum(end - start, 1) / window
            columns[f"mean gap, {half} half"] = np.where(end > start, mean, np.nan)
        return columns

    def shape(self) -> dict[str, np.ndarray]:
        """Columns [examples] about who took it from whom."""
        totals, first, end, size = self.totals, self.first, self.end, self.size
        columns = {"deepest": np.log1p(totals.peak("depth", end))}
        columns["most children"] = np.log1p(totals.peak("children", end))
        columns["most children, fraction"] = totals.peak("children", end) / size
        columns["siblings"] = np.log1p(totals.sum("siblings", first, end) / size)
        columns["direct"] = np.log1p(totals.sum("direct", first, end))
        starts = {"all": first, "half": self.since(0.5), "fifth": self.since(0.2)}
        for part, start in starts.items():
            count = end - start + 1.0
            columns[f"depth, {part}"] = np.log1p(totals.sum("depth", start, end) / count)
            for name in ("direct", "deep", "parents"):
                columns[f"{name}, {part}"] = totals.sum(name, start, end) / count
        return columns

    def audience(self) -> dict[str, np.ndarray]:
        """Columns [examples] about follower counts, which the events must have."""
        totals, first, end = self.totals, self.first, self.end
        columns = {
            "root followers": totals.log_followers[first],
            "most followers": totals.peak("log_followers", end) / _FIXED_POINT,
            "mean followers": totals.sum("log_followers", first, end) / self.size / _FIXED_POINT,
        }
        for fraction in (0.1, 0.5, 1.0):
            followers = totals.sum("followers", self.since(fraction), end)
            columns[f"followers in last {fraction}"] = np.log1p(followers)
        return columns

    def clock(self) -> dict[str, np.ndarray]:
        """Columns [examples] for the time of day at the start and at the forecast."""
        cycles = {"day": units.DAY, "half day": units.DAY / 2}
        return self._phases("start", 0.0, cycles) | self._phases("forecast", self.window, cycles)

    def week(self) -> dict[str, np.ndarray]:
        """Columns [examples] for the time of the week at the forecast."""
        return self._phases("forecast", self.window, {"week": _WEEK, "half week": _WEEK / 2})

    def _phases(self, name: str, age: Any, cycles: dict[str, float]) -> dict[str, np.ndarray]:
        moment = (np.nan_to_num(self.events.start[self.rows]) + age) * (
            self.events.unit_seconds or 1
        )
        columns: dict[str, np.ndarray] = {}
        for cycle, seconds in cycles.items():
            angle = 2 * np.pi * (moment % seconds) / seconds
            columns |= {
                f"{name}, {cycle}, sine": np.sin(angle),
                f"{name}, {cycle}, cosine": np.cos(angle),
            }
        return columns


class Readings(Prefixes):
    """Prefixes of polled totals, each of which ends at a reading of some `age` [examples].

    The `window` is that age, unless it is nearly 0. `size` counts readings.
    """

    def __init__(
        self, totals: RunningTotals, rows: np.ndarray, window: np.ndarray, age: np.ndarray
    ) -> None:
        super().__init__(totals, rows, age)
        self.age, self.window = age, window

    @functools.cached_property
    def observed(self) -> np.ndarray:  # type: ignore[override]
        return self.events.size_before(self.age, self.rows)

    def recent(self, fraction: float) -> np.ndarray:
        return (self.observed - self.events.size_at(self.age * (1 - fraction), self.rows)).clip(0)

    def _pace(self, reading: np.ndarray, example: Any = slice(None)) -> np.ndarray:
        """[readings] the log of the rate since the one before, over the example's mean rate."""
        total, age, first = self.events.total, self.events.age, self.first[example]
        assert total is not None
        reading = np.maximum(reading, np.minimum(first + 1, self.end[example] - 1))
        before = np.maximum(reading - 1, first)
        span = (age[reading] - age[before]) / self.window[example] + 1e-3
        growth = (total[reading] - total[before].clip(0)).clip(0)
        return np.log((growth + 0.5) / (span * self.observed[example] + 0.5))

    def steps(self, lengths: np.ndarray) -> np.ndarray:
        """[steps, 2] each of the latest `lengths` [examples] readings' time ago, and its pace."""
        steps, example = super().steps(lengths), np.repeat(np.arange(len(lengths)), lengths)
        steps[:, 1] = self._pace(self.end[example] - 1 - ranges(0 * lengths, lengths), example) / 2
        return steps

    def timing(self) -> dict[str, np.ndarray]:
        events, observed, last, window = self.events, self.observed, self.end - 1, self.window
        columns = {"base": np.log2(1 + self.recent(0.5))}  # First, since `trees` build on it.
        columns |= {
            "size": np.log1p(observed),
            "none": observed == 0,
            "readings": np.log(self.size),
        }
        for fraction in _RECENT_FRACTIONS:
            columns[f"fraction in last {fraction}"] = np.log(
                (self.recent(fraction) + 0.5) / (observed + 1)
            )
        columns["count in last 0.1"] = np.log1p(self.recent(0.1))
        for k in range(7):
            columns[f"pace {k} back"] = self._pace(last - k)
            columns[f"change of pace {k} back"] = self._pace(last - k) - self._pace(last - k - 1)
        first = events.known_from(0.0, self.rows)
        columns["first reading"] = first / window
        columns["first total"] = np.log((events.size_before(first, self.rows) + 1) / (observed + 1))
        before = np.maximum(last - 1, self.first)
        columns["gap"] = log_fraction((events.age[last] - events.age[before]) / window)
        columns["fall"] = np.log(
            (events.size_before(events.age[before], self.rows) + 1) / (observed + 1)
        ).clip(0)
        return columns


def prefixes_of(
    totals: RunningTotals, rows: np.ndarray, window: np.ndarray, age: np.ndarray
) -> Prefixes:
    """Of either kind. The `window` [examples] is the `age`, rounded up."""
    if totals.events.total is None:
        return Prefixes(totals, rows, window)
    return Readings(totals, rows, window, age)


def five_points(name: str, values: np.ndarray, offsets: np.ndarray) -> dict[str, np.ndarray]:
    """Columns [runs]: the least, the quartiles and the most of each run of values [values].

    Negative values count as 0. NaN is left out, and a run with nothing else gives NaN.
    """
    known = ~np.isnan(values)
    run = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))[known]
    # Positive floats sort as their bits do, so one sort of integers orders all runs.
    bits = np.abs(np.maximum(values[known], 0), dtype=np.float32).view(np.int32)
    ordered = np.sort(run << 32 | bits).astype(np.int32).view(np.float32)
    ordered = np.append(ordered, np.float64(np.nan))
    counts = np.bincount(run, minlength=len(offsets) - 1)
    first, columns = np.where(counts > 0, offsets_of(counts)[:-1], -1), {}
    for quantile in (0.0, 0.25, 0.5, 0.75, 1.0):
        part, below = np.modf(quantile * np.maximum(counts - 1, 0))
        low, high = (ordered[first + below.astype(np.int64) + up] for up in (0, part > 0))
        columns[f"{name}, quantile {quantile}"] = low + part * (high - low)
    return columns


def as_matrix(columns: dict[str, np.ndarray]) -> np.ndarray:
    """[examples, columns] float32."""
    return np.stack(list(columns.values()), axis=1, dtype=np.float32)
