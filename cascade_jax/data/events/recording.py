"""What every reader returns, and how it becomes events with a start and an end."""

import dataclasses
import math
import time
from typing import Self

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import UNREAD, Events, counting, fragments
from cascade_jax.data.events.moments import ages_at, format_moment, unix_unit
from cascade_jax.data.messages import IN_COLUMNS, logger, quote, report_count
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError

# 1973 to 2055. Any later, and a spreadsheet's day numbers, which count from 1900, would pass.
_UNIX_SECONDS = (1e8, 2.7e9)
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


def to_events(recording: Recording, end: str | float = "", *, repeats: bool = False) -> Events:
    """Counts the rows, logs what was repaired, and works out how long each cascade was followed.

    With `repeats`, a user counts each time that they act.
    """
    rows, unit = recording.rows, recording.unit_seconds
    events, repairs = counting.count_events(rows, repeats=repeats)
    start = recording.origin + events.start
    typical = np.nan if np.isnan(start).all() else np.nanmedian(start) * (unit or np.nan)
    by_day = recording.timeless or (unit and _in_whole_days(events, start, unit))
    events = dataclasses.replace(
        events,
        start=start,
        unit_seconds=unit,
        dated=recording.dated,
        zone=recording.zone,
        tick=max(_tick(events), units.DAY / unit if unit and by_day else 0.0),
        linked=rows.linked,
        event=recording.event,
        unix_clock=recording.dated or bool(_UNIX_SECONDS[0] < typical < _UNIX_SECONDS[1]),
    )
    if len(events) == 0:
        logger.warning("The input holds no events.")
        return events
    if "total" in events.columns:
        return _as_readings(events, end, repairs)
    _report(events, recording.num_rows or len(rows.time), repairs)

    if recording.growth is not None:
        followed = np.full(len(events), _prepared_window(events, end))
        final_size = events.sizes + recording.growth
        return dataclasses.replace(events, followed=followed, final_size=final_size)
    if end != "":
        events = dataclasses.replace(events, followed=ages_at(end, events))
    if np.isnan(start).all() or (end != "" and not recording.guessed_roots):
        return events
    last, num_outliers = _find_end(rows.time + recording.origin[rows.cascade], events)
    if end == "":
        events = dataclasses.replace(events, followed=counting.elapsed(last, start))
        outliers = (
            f", not counting {num_outliers:,} far later than the rest" if num_outliers else ""
        )
        logger.info(f"The events stop at {format_moment(last, events)}{outliers}.")
    return _without_fragments(events, last) if recording.guessed_roots else events


def _as_readings(events: Events, end: str | float, repairs: counting.Repairs) -> Events:
    """An item is followed to its last reading, since silence says nothing of a counter."""
    total = np.nan_to_num(events.columns["total"], nan=UNREAD).astype(np.int64)
    events, rows = (
        dataclasses.replace(events, total=total, columns={}, tick=0.0),
        np.arange(len(events)),
    )
    logger.info(f"Read {np.count_nonzero(total >= 0):,} totals of {len(events):,} items.")
    report_count("Readings left out as earlier than their item's start", repairs.early)
    if end != "":
        events = events.take(
            rows, np.maximum(events.count_before(ages_at(end, events)), events.sizes > 0)
        )
    return dataclasses.replace(events, followed=np.nan_to_num(events.known_to(np.inf, rows)))


def _tick(events: Events) -> float:
    """The least gap between a cascade's events, if so many tie that the clock must be coarse."""
    gaps = events.gaps()
    apart = gaps[gaps > 0]
    return float(apart.min()) if 30 <= len(apart) <= 0.9 * len(gaps) else 0.0


def _in_whole_days(events: Events, start: np.ndarray, unit: float) -> bool:
    """Whether most events are at one time of day, as dates are under any spelling or zone."""
    ages = np.round(events.age[events.parent >= 0] * unit)
    starts = np.round(np.nan_to_num(start) * unit)
    if len(ages) < 10 or max(ages.max(), np.ptp(starts)) < 23 * units.HOUR:
        return False
    # With summer time, a day may be an hour longer or shorter.
    whole = np.isin(ages % units.DAY, [0, units.HOUR, 23 * units.HOUR]) & (ages != units.HOUR)
    by_time_of_day = np.sort(np.unique(starts % units.DAY, return_counts=True)[1])
    return whole.mean() > 0.5 and by_time_of_day[-2:].sum() > len(starts) / 2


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
    kept = events.take(np.arange(len(events)), events.sizes * ~doubtful)
    return dataclasses.replace(kept, start=start, followed=followed)


def _report(events: Events, num_rows: int, repairs: counting.Repairs) -> None:
    logger.info(f"Read {num_rows:,} rows: {len(events.age):,} events in {len(events):,} cascades.")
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


def _find_end(moments: np.ndarray, events: Events) -> tuple[float, int]:
    """Returns the last of the `moments` [rows] that is no outlier, and the number of outliers.

    Rows dated after today are outliers, unless every cascade starts then. So are the latest ten,
    or the latest tenth, when a silence sets them apart that is
    - over 10 times all that went before; in small files far more, since gaps there say little; or
    - in a file of many cascades, 3 times any recent silence, longer than the last 1% of the rows
      took, and followed by few new cascades. If it sets apart over 1% of the rows or three
      cascades, it must also be longer than a night.
    """
    total, moments = len(moments), np.sort(moments)
    starts = np.sort(events.start[~np.isnan(events.start)])
    if unit := unix_unit(events):
        today = (time.time() + _FURTHEST_ZONE) / unit
        if starts[0] <= today:
            moments, starts = moments[moments <= today], starts[starts <= today]
    count = len(moments)
    last = np.arange(count - 1 - min(max(10, count // 10), count // 4), count - 1)
    silence, span = moments[last + 1] - moments[last], moments[last] - moments[0]
    outlier = silence > max(10, 10_000 / count) * span
    if count >= 100 and len(events) >= 10:
        longest = np.maximum.accumulate(np.diff(moments[count // 2 :]))[last - 1 - count // 2]
        recent = moments[last] - moments[last - max(50, count // 100)]
        new = len(starts) - np.searchsorted(starts, moments[last], side="right")
        few = (new <= 3) & (count - 1 - last <= max(10, count // 100))
        long = silence > (units.DAY / unit if unit else span / 2)
        few |= long & (new <= max(3, len(starts) / 10))
        outlier |= (silence > np.maximum(3 * longest, recent)) & few
    outlier &= span > 0
    index = int(last[outlier][0]) if outlier.any() else count - 1
    return float(moments[index]), total - 1 - index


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
