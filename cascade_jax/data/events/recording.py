"""What every reader returns, and how it becomes events with a start and an end."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import UNREAD, Events, counting, fragments
from cascade_jax.data.events.moments import ages_at, format_moment, unix_unit
from cascade_jax.data.messages import IN_COLUMNS, logger, quote, report_count
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError

# 1973 to 2055. Any later, and a spreadsheet's day numbers, which count from 1900, would pass.
_UNIX_SECONDS = (1e8, 2.7e9)
_MOMENTS = 4000  # About so many stand for the rows of a partition.
_FURTHEST_ZONE = 14 * units.HOUR  # How far ahead of UTC a local time without its offset can be.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recording:
    """A source's rows and its clock.

    Attributes:
        rows: Before the counting rules.
        origin: [cascades] the moment that each one's times count from; NaN when unknown.
        unit_seconds: Length of the unit of `origin` and of the times, or None when unknown.
        dated: Whether the source wrote its moments as dates, so that they count from 1970.
        zone: As in `times.Times`, like `timeless`.
        guessed_roots: Whether each cascade's first row was taken for its root, for want of a mark.
        num_rows: Of the source, if it has more or fewer than `rows`.
        growth: [cascades] labels, from prepared files; otherwise None.
        event: As in `Events`.
    """

    rows: counting.Rows
    origin: np.ndarray
    unit_seconds: float | None
    dated: bool = False
    zone: str = "utc"
    timeless: bool = False
    guessed_roots: bool = False
    num_rows: int | None = None
    growth: np.ndarray | None = None
    event: str = ""

    @classmethod
    def empty(cls) -> Self:
        """Of a source with no rows."""
        none, texts = np.zeros(0, np.int32), pa.array([], pa.string())
        index = dict.fromkeys(("cascade", "user", "link_row", "link_user"), none)
        rows = counting.Rows(ids=texts, users=texts, time=np.zeros(0), is_root=none > 0, **index)  # type: ignore[arg-type]
        return cls(rows=rows, origin=np.zeros(0), unit_seconds=1.0, dated=True)


class Tally(NamedTuple):
    """What counting a recording shows beside its events. The first four are as in `Recording`.

    Attributes:
        moments: [moments] of all rows, or of enough to find where they stop; ascending.
        weights: [moments] how many rows each stands for.
    """

    num_rows: int
    timeless: bool
    guessed_roots: bool
    growth: np.ndarray | None
    repairs: counting.Repairs
    moments: np.ndarray
    weights: np.ndarray

    def thinned(self) -> Self:
        """With a spread of the moments, the latest ones, and those around the longest silences."""
        if (count := len(self.moments)) <= _MOMENTS:
            return self
        silent = np.argpartition(np.diff(self.moments), -_MOMENTS // 20)[-_MOMENTS // 20 :]
        kept = [np.arange(0, count, count // _MOMENTS), np.arange(count - 20, count)]
        index = np.unique(np.concatenate([*kept, silent, silent + 1]))
        return self._replace(moments=self.moments[index], weights=np.diff(index, prepend=-1))

    @classmethod
    def joined(cls, tallies: Sequence[Self]) -> Self:
        """Of all partitions."""
        rows, timeless, guessed, _, repairs, *points = zip(*tallies, strict=True)
        moments, weights = map(np.concatenate, points)
        order, total = np.argsort(moments), counting.Repairs(*map(sum, zip(*repairs, strict=True)))
        own = sum(rows), all(timeless), any(guessed), None, total
        return cls(*own, moments[order], weights[order])


def count(recording: Recording, *, repeats: bool = False) -> tuple[Events, Tally]:
    """Applies the counting rules. With `repeats`, a user counts each time that they act."""
    rows = recording.rows
    events, repairs = counting.count_events(rows, repeats=repeats)
    events = dataclasses.replace(
        events,
        start=recording.origin + events.start,
        unit_seconds=recording.unit_seconds,
        dated=recording.dated,
        zone=recording.zone,
        linked=rows.linked,
        event=recording.event,
    )
    if "total" in events.columns:
        total = np.nan_to_num(events.columns["total"], nan=UNREAD).astype(np.int64)
        events = dataclasses.replace(events, total=total, columns={})
    moments = np.sort(rows.time + recording.origin[rows.cascade])
    marks = recording.timeless, recording.guessed_roots, recording.growth
    weights = np.broadcast_to(1, len(moments))
    return events, Tally(recording.num_rows or len(moments), *marks, repairs, moments, weights)


def placed(events: Events, tally: Tally, end: str | float = "") -> Events:
    """Logs what was repaired, and works out the clock and how long each cascade was followed."""
    start, unit = events.start, events.unit_seconds
    typical = np.nan if np.isnan(start).all() else np.nanmedian(start) * (unit or np.nan)
    is_unix = events.dated or bool(_UNIX_SECONDS[0] < typical < _UNIX_SECONDS[1])
    events = dataclasses.replace(events, unix_clock=is_unix)
    if len(events) == 0:
        logger.warning("The input holds no events.")
        return events
    if events.total is not None:
        return _as_readings(events, end, tally.repairs)
    day = units.DAY / unit if unit and (tally.timeless or _in_whole_days(events, unit)) else 0.0
    events = dataclasses.replace(events, tick=max(_tick(events), day))
    _report(events, tally.num_rows, tally.repairs)

    if tally.growth is not None:
        followed = np.full(len(events), _prepared_window(events, end))
        final_size = events.sizes + tally.growth
        return dataclasses.replace(events, followed=followed, final_size=final_size)
    if end != "":
        events = dataclasses.replace(events, followed=ages_at(end, events))
    if np.isnan(start).all() or (end != "" and not tally.guessed_roots):
        return events
    last, num_outliers = _find_end(tally.moments, tally.weights, events)
    if end == "":
        events = dataclasses.replace(events, followed=counting.elapsed(last, start))
        outliers = (
            f", not counting {num_outliers:,} far later than the rest" if num_outliers else ""
        )
        logger.info(f"The events stop at {format_moment(last, events)}{outliers}.")
    return _without_fragments(events, last) if tally.guessed_roots else events


def _as_readings(events: Events, end: str | float, repairs: counting.Repairs) -> Events:
    """An item is followed to its last reading, since silence says nothing of a counter."""
    logger.info(f"Read {num_readings(events):,} totals of {len(events):,} items.")
    report_count("Readings left out as earlier than their item's start", repairs.early)
    if end != "":
        read = events.count_before(ages_at(end, events))
        events = events.shortened(np.maximum(read, events.sizes > 0))
    followed = np.nan_to_num(events.known_to(np.inf, np.arange(len(events))))
    return dataclasses.replace(events, followed=followed)


def num_readings(events: Events) -> int:
    """Of polled totals."""
    return sum(events.map(lambda x: int(np.count_nonzero(x.total != UNREAD))))


def _tick(events: Events) -> float:
    """The least gap between a cascade's events, if so many tie that the clock must be coarse."""

    def spacing(own: Events) -> tuple[int, int, float]:
        apart = (gaps := own.gaps())[gaps > 0]
        return len(gaps), len(apart), apart.min(initial=np.inf)

    gaps, apart, least = zip(*events.map(spacing), strict=True)
    return float(min(least)) if 30 <= sum(apart) <= 0.9 * sum(gaps) else 0.0


def _in_whole_days(events: Events, unit: float) -> bool:
    """Whether most events are at one time of day, as dates are under any spelling or zone."""

    def days(own: Events) -> tuple[int, int, float]:
        ages = np.round(own.age[own.parent >= 0] * unit)
        # With summer time, a day may be an hour longer or shorter.
        whole = np.isin(ages % units.DAY, [0, units.HOUR, 23 * units.HOUR]) & (ages != units.HOUR)
        return len(ages), whole.sum(), ages.max(initial=0)

    starts = np.round(np.nan_to_num(events.start) * unit)
    by_time_of_day = np.sort(np.unique(starts % units.DAY, return_counts=True)[1])
    if by_time_of_day[-2:].sum() <= len(starts) / 2:
        return False
    ages, whole, oldest = zip(*events.map(days), strict=True)
    is_long = max(*oldest, np.ptp(starts)) >= 23 * units.HOUR
    return is_long and 10 <= sum(ages) < 2 * sum(whole)


def _without_fragments(events: Events, last: float) -> Events:
    """Takes the root from cascades that may have begun before the file, which ends at `last`."""
    if not (span := fragments.doubtful_span(events, last)):
        return events
    first = events.start.min()
    cause = (
        "First rows pile up where this export begins, so it seems to cut through cascades that "
        "began earlier, and no column says which."
    )
    way_out = (
        "Add a `start` or `parent` column, or export from an earlier moment. If no cascade began "
        f"earlier, add roots=first to {IN_COLUMNS}."
    )
    if span > (last - first) * 0.6:
        raise UserError(f"{cause} {way_out}")
    doubtful = events.start < first + span
    logger.warning(
        f"{cause} The {doubtful.sum():,} that appear before {format_moment(first + span, events)} "
        f"get the status no_root. {way_out}"
    )
    start, followed = (np.where(doubtful, np.nan, x) for x in (events.start, events.followed))
    kept = events.shortened(events.sizes * ~doubtful)
    return dataclasses.replace(kept, start=start, followed=followed)


def _report(events: Events, num_rows: int, repairs: counting.Repairs) -> None:
    counts = f"{events.offsets[-1]:,} events in {len(events):,} cascades"
    logger.info(f"Read {num_rows:,} rows: {counts}.")
    report_count("Rows left out as earlier than their cascade's root", repairs.early)
    if repairs.repeated:
        logger.info(
            f"Rows left out as repeating a user within a cascade: {repairs.repeated:,}. Sizes "
            "count people. To count every event, describe or train with --counting=paths "
            "(data.counting in a config)."
        )
    report_count("Events attached higher up, as their parent had not acted by then", repairs.moved)
    if len(rootless := np.flatnonzero(events.sizes == 0)):
        names = ", ".join(map(quote, events.ids.take(rootless[:5]).to_pylist()))
        logger.warning(
            f"Cascades without a root, such as a row whose parent is empty: {len(rootless):,} "
            f"({names}{', ...' if len(rootless) > 5 else ''}). They get the status no_root."
        )


def _find_end(moments: np.ndarray, weights: np.ndarray, events: Events) -> tuple[float, int]:
    """Returns the last of a `Tally`'s moments that is no outlier, and the number of outliers.

    Rows dated after today are outliers, unless every cascade starts then. So are the latest ten,
    or the latest tenth, when a silence sets them apart that is
    - over 10 times all that went before; in small files far more, since gaps there say little; or
    - in a file of many cascades, 3 times any recent silence, longer than the last 1% of the rows
      took, and followed by few new cascades. If it sets apart over 1% of the rows or three
      cascades, it must also be longer than a night.
    """
    rank, starts = np.cumsum(weights), np.sort(events.start[~np.isnan(events.start)])
    if unit := unix_unit(events):
        today = (time.time() + _FURTHEST_ZONE) / unit
        if starts[0] <= today:
            moments, starts = moments[moments <= today], starts[starts <= today]
    count = rank[len(moments) - 1]
    last = np.arange(
        rank.searchsorted(count - min(max(10, count // 10), count // 4)), len(moments) - 1
    )
    silence, span = moments[last + 1] - moments[last], moments[last] - moments[0]
    outlier = silence > max(10, 10_000 / count) * span
    if count >= 100 and len(events) >= 10:
        half = rank.searchsorted(count // 2 + 1)
        longest = np.maximum.accumulate(np.diff(moments[half:]))[last - 1 - half]
        recent = moments[last] - moments[rank.searchsorted(rank[last] - max(50, count // 100))]
        new = len(starts) - np.searchsorted(starts, moments[last], side="right")
        few = (new <= 3) & (count - rank[last] <= max(10, count // 100))
        long = silence > (units.DAY / unit if unit else span / 2)
        few |= long & (new <= max(3, len(starts) / 10))
        outlier |= (silence > np.maximum(3 * longest, recent)) & few
    outlier &= span > 0
    index = int(last[outlier][0]) if outlier.any() else len(moments) - 1
    return float(moments[index]), int(rank[-1] - rank[index])


def _prepared_window(events: Events, end: str | float) -> float:
    """The window of prepared files, which they do not state.

    It is `end`, or else a round age just past their latest event.
    """
    latest, unit = float(events.age.max(initial=0)), events.unit_seconds
    limit = latest * (1 + max(0.05, 10 / max(len(events.age), 1)))
    steps = [10.0**power for power in range(9, -1, -1)]
    if unit:
        steps = [x / unit for x in (units.YEAR, units.DAY, units.HOUR, units.MINUTE)]
    rounded = (math.floor(latest / step + 1) * step for step in steps)
    listed = next((age for age in rounded if age <= limit), latest + 1)
    window = listed if end == "" else units.parse_duration(end, unit, "end")
    if window > 2 * listed and len(events.age) - len(events) >= 100:  # It would hide all growth.
        raise UserError(
            f"For prepared files --end (data.end in a config) is the window they were prepared "
            f"with. It is {end}, but their events stop by age "
            f"{units.format_duration(listed, unit)}. Leave it out."
        )
    logger.info(
        f"These prepared files list events up to age {units.format_duration(window, unit)}, "
        "and their labels give the growth to the horizon they were prepared for."
    )
    return window
