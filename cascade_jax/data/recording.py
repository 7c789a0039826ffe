"""What every reader returns, and how its rows are placed in time."""

import dataclasses
import logging
import math
import re

import numpy as np

from cascade_jax.data import arrow, counting, times, units
from cascade_jax.data.events import Events
from cascade_jax.data.sources import Column, quote
from cascade_jax.errors import UserError

# 1973 to 2055. Any later, and a spreadsheet's day numbers, which count from 1900, would pass.
_UNIX_SECONDS = (1e8, 2.7e9)

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recording:
    """A source's rows and its clock.

    Attributes:
        rows: Before the counting rules.
        origin: [cascades] the moment that each one's times count from; NaN when unknown.
        unit_seconds: Length of the unit of `origin` and of the times, or None when unknown.
        dated: Whether the source wrote its moments as dates, so that they count from 1970.
        growth: [cascades] labels, from prepared files; otherwise None.
    """

    rows: counting.Rows
    origin: np.ndarray
    unit_seconds: float | None
    dated: bool = False
    growth: np.ndarray | None = None


def to_events(recording: Recording, end: str | float = "", *, repeats: bool = False) -> Events:
    """Counts the rows, logs what was repaired, and works out how long each cascade was followed.

    With `repeats`, a user counts each time that they act.
    """
    rows, unit = recording.rows, recording.unit_seconds
    events, repairs = counting.count_events(rows, repeats=repeats)
    start = recording.origin + events.start
    typical = np.nan if np.isnan(start).all() else np.nanmedian(start) * (unit or np.nan)
    events = dataclasses.replace(
        events,
        start=start,
        unit_seconds=unit,
        dated=recording.dated,
        linked=rows.linked,
        unix_clock=recording.dated or bool(_UNIX_SECONDS[0] < typical < _UNIX_SECONDS[1]),
    )
    _report(events, len(rows.time), repairs)

    if recording.growth is not None:
        listed = _listed_age(events) if end == "" else _stated_age(events, end)
        followed = np.full(len(events), listed)
        logger.info(
            f"These prepared files list events up to age {units.format_duration(listed, unit)}, "
            "and their labels give the growth to the horizon they were prepared for."
        )
        events = dataclasses.replace(events, final_size=events.sizes + recording.growth)
    elif end != "":
        followed = ages_at(end, events)
    elif np.isnan(start).all():
        followed = events.followed
    else:
        last, num_stray = find_end(rows.time + recording.origin[rows.cascade], rows)
        followed = counting.elapsed(last, start)
        strays = f", not counting {num_stray:,} far later than the rest" if num_stray else ""
        logger.info(f"The events stop at {format_moment(last, events)}{strays}.")
    return dataclasses.replace(events, followed=followed)


def _report(events: Events, num_rows: int, repairs: counting.Repairs) -> None:
    logger.info(f"Read {num_rows:,} rows: {len(events.age):,} events in {len(events):,} cascades.")
    for label, count in {
        "Rows left out as earlier than their cascade's root": repairs.early,
        "Rows left out as repeating a user within a cascade": repairs.repeated,
        "Events attached higher up, as their parent had not acted by then": repairs.reattached,
    }.items():
        if count:
            logger.info(f"{label}: {count:,}.")
    if len(rootless := np.flatnonzero(events.sizes == 0)):
        names = ", ".join(map(quote, arrow.take(events.ids, rootless[:5]).to_pylist()))
        logger.warning(
            f"Cascades without a root, that is, a row whose parent is empty: {len(rootless):,} "
            f"({names}{', ...' if len(rootless) > 5 else ''}). They get the status no_root."
        )


def ages_at(end: str | float, events: Events) -> np.ndarray:
    """Returns each cascade's age [cascades] when collection stopped.

    `end` is a moment, or the age of all: a duration with a unit, or a bare number where times count
    from each cascade's own start.
    """
    has_unit = re.fullmatch(r"[\d.]+\s*[a-zA-Z]+", str(end).strip())
    if has_unit or np.isnan(events.start).all():
        return np.full(len(events), units.parse_duration(end, events.unit_seconds, "end"))
    ages = counting.elapsed(parse_moment(end, events, "end"), events.start)
    if not (ages >= 0).any():
        raise UserError(
            f"The end ({end}) is before the first cascade starts, at "
            f"{format_moment(np.nanmin(events.start), events)}. Give a moment in the data's own "
            "time, or how long each cascade was followed with a unit, as in 24h."
        )
    return ages


def parse_moment(text: str | float, events: Events, what: str = "moment") -> float:
    """Converts a number or a date-time to the time of `events.start`; `what` is for messages."""
    if np.isnan(events.start).all():
        raise UserError(
            "Times count from each cascade's own start, so they cannot be compared with the "
            f"{what} {quote(str(text))}. Give an age, or add a `start` column."
        )
    column = Column(what, arrow.from_texts([str(text).strip()]), lambda _: "In the settings")
    moment = times.parse_times(column)
    if not moment.dated:
        return float(moment.values[0])
    if events.unit_seconds is None:
        raise UserError(
            f"The {what} is a date-time, but the data's times are plain numbers. Give it as such "
            "a number, or name their unit with --time_unit (data.time_unit in a config)."
        )
    return float(moment.values[0] / events.unit_seconds)


def format_moment(moment: float, events: Events) -> str:
    """Writes a moment so that `parse_moment` reads it back."""
    if events.dated and events.unit_seconds and abs(moment * events.unit_seconds) < 1e12:
        return times.format_date_time(moment * events.unit_seconds)
    return np.format_float_positional(moment, trim="-")


def convert(values: np.ndarray, old: float | None, new: float | None) -> np.ndarray:
    """Converts times [values] between units of so many seconds; an unknown unit changes nothing."""
    return values * old / new if old and new and old != new else values


def in_unit(events: Events, unit_seconds: float | None) -> Events:
    """Converts all times to another unit. Two unknown units are taken to be the same."""
    if events.unit_seconds == unit_seconds:
        return events
    if events.unit_seconds is None:
        raise UserError(
            f"The model counts in {units.unit_name(unit_seconds)}, but these times are plain "
            "numbers. Name their unit with --time_unit."
        )
    if unit_seconds is None:
        raise UserError(
            f"These times are in {units.unit_name(events.unit_seconds)}, but the model was trained "
            "on numbers of an unknown unit. Give such numbers, or train with data.time_unit set."
        )
    start, followed, age = (
        convert(values, events.unit_seconds, unit_seconds)
        for values in (events.start, events.followed, events.age)
    )
    return dataclasses.replace(
        events, start=start, followed=followed, age=age, unit_seconds=unit_seconds
    )


def find_end(time: np.ndarray, rows: counting.Rows) -> tuple[float, int]:
    """Returns the last of moments [rows] that is no stray, and the number of strays.

    Strays are the latest few rows (3, or one in a thousand) when a silence sets them apart that is
    - over 10 times all that went before; in small files far more, since gaps there say little; or
    - in a file of many cascades, 3 times any recent silence, longer than the last 1% of the rows
      took, and followed by no new cascade.
    """
    last_root = time[rows.is_root].max(initial=-np.inf)
    time = np.sort(time)
    count = len(time)
    last = np.arange(count - 1 - min(max(3, count // 1000), count // 4), count - 1)
    silence, span = time[last + 1] - time[last], time[last] - time[0]
    stray = (silence > max(10, 10_000 / count) * span) & (span > 0)
    if count >= 100 and len(rows.ids) >= 10:
        longest = np.maximum.accumulate(np.diff(time[count // 2 :]))[last - 1 - count // 2]
        recent = time[last] - time[last - max(50, count // 100)]
        stray |= (
            (silence > np.maximum(3 * longest, recent)) & (time[last] >= last_root) & (span > 0)
        )
    index = int(last[stray][0]) if stray.any() else count - 1
    return float(time[index]), count - 1 - index


def _stated_age(events: Events, end: str | float) -> float:
    """`end` as the window of prepared files. Their horizon in its place would hide all growth."""
    stated, listed = units.parse_duration(end, events.unit_seconds, "end"), _listed_age(events)
    if stated > 2 * listed and len(events.age) - len(events) >= 100:
        raise UserError(
            f"For prepared files --end (data.end in a config) is the window they were prepared "
            f"with. It is {end}, but their events stop by age "
            f"{units.format_duration(listed, events.unit_seconds)}. Leave it out."
        )
    return stated


def _listed_age(events: Events) -> float:
    """The window of prepared files, which they do not state: a round age just past their latest."""
    latest = float(events.age.max(initial=0))
    limit = latest * (1 + max(0.05, 10 / max(len(events.age), 1)))
    steps = [10.0**power for power in range(9, -1, -1)]
    if events.unit_seconds:
        steps = [x / events.unit_seconds for x in (units.YEAR, units.DAY, units.HOUR, units.MINUTE)]
    rounded = (math.floor(latest / step + 1) * step for step in steps)
    return next((age for age in rounded if age <= limit), latest + 1)
