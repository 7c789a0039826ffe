"""Reading and writing moments, and converting the events' times between units.

A *moment* is a point in the source's own time, and an *age* counts from a cascade's start.
"""

import dataclasses
import math
import re
import time

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import Events, counting
from cascade_jax.data.messages import logger, quote
from cascade_jax.data.tabular import times, units
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

NOW = "now"  # As a moment: the present, by this computer's clock.
FAR_FUTURE = 1e11  # In Unix seconds, the year 5138.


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
    if str(text).strip().lower() == NOW:
        return _present(events, what)
    written = str(text).strip().encode(errors="replace")  # An argument need not be UTF-8.
    column = Column(what, pa.array([written], pa.string()), lambda _: "In the settings")
    moment = times.parse_times(column)
    if not moment.dated:
        if events.unix_clock and moment.values[0] * (events.unit_seconds or 0) > FAR_FUTURE:
            raise column.error(
                0, f"is not in {units.unit_name(events.unit_seconds)}, as times are."
            )
        return float(moment.values[0])
    if times.clash(moment.zone, events.zone):
        raise column.error(
            0,
            "has no UTC offset, but the data's times do. Add it, as in +02:00, or Z for UTC."
            if moment.zone == "none"
            else "has a UTC offset, but the data's times do not. Write it on their clock, without.",
        )
    if events.unit_seconds is None:
        raise UserError(
            f"The {what} is a date-time, but the data's times are plain numbers. Give it as such "
            "a number, or name their unit with --time_unit (data.time_unit in a config)."
        )
    return float(moment.values[0] / events.unit_seconds)


def _present(events: Events, what: str) -> float:
    if (unit := unix_unit(events)) is None:
        raise UserError(
            f"The {what} is {NOW}, but the data's times are neither dates nor Unix time. Give it "
            "as a number in their own time."
        )
    if events.dated and events.zone == "none" and time.localtime().tm_gmtoff:
        logger.warning(
            "Warning: the data's times have no UTC offset, so they are taken to be UTC. If they "
            f"are local, add their offset, or write out the {what} on their clock."
        )
    return math.floor(time.time()) / unit


def format_moment(moment: float, events: Events) -> str:
    """Writes a moment so that `parse_moment` reads it back."""
    if events.dated and events.unit_seconds and abs(moment * events.unit_seconds) < 1e12:
        return times.format_date_time(moment * events.unit_seconds)
    return np.format_float_positional(moment, trim="-")


def as_column(values: np.ndarray, events: Events) -> pa.Array:
    """Moments [rows] for an output: date-times if the source had those, and null for NaN."""
    if events.dated and events.unit_seconds:
        return times.to_timestamps(values * events.unit_seconds)
    return pa.array(values, mask=np.isnan(values))


def as_date(moment: float, events: Events) -> str:
    """Writes a moment for a reader: to the minute in UTC, or as a number without a calendar."""
    unit = events.unit_seconds if events.dated else unix_unit(events)
    if unit is None or abs(moment * unit) > FAR_FUTURE:
        return f"time {moment:.10g}"
    return str(np.datetime64(int(moment * unit // 60), "m")).replace("T", " ")


def convert(values: np.ndarray, old: float | None, new: float | None) -> np.ndarray:
    """Converts times [values] between units of so many seconds; an unknown unit changes nothing."""
    return values * old / new if old and new and old != new else values


def on_clock(age: np.ndarray, tick: float) -> np.ndarray:
    """Rounds ages up to whole ticks: with dates, ages 2.1 and 3 both mean three days seen."""
    return np.ceil(age / tick) * tick if tick else age


def in_unit(events: Events, unit_seconds: float | None) -> Events:
    """Converts all times to another unit. Two unknown units are taken to be the same."""
    if unit_seconds == units.YEAR:
        events = as_years(events)
    if events.unit_seconds == unit_seconds or len(events) == 0:
        return dataclasses.replace(events, unit_seconds=unit_seconds)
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
    scaled = events.scaled(lambda values: convert(values, events.unit_seconds, unit_seconds))
    tick = events.tick * events.unit_seconds / unit_seconds
    return dataclasses.replace(scaled, tick=tick, unit_seconds=unit_seconds)


def with_span(
    events: Events, window: str | float, horizon: str | float
) -> tuple[Events, float, float]:
    """The window and the horizon in the events' unit, which they may show to be years."""
    if str(window)[-1:].isalpha():
        events = as_years(events)
    return events, *units.parse_span(window, horizon, events.unit_seconds)


def as_years(events: Events) -> Events:
    """Takes numbers of an unknown unit for years if they all look like them, as 2013 does."""

    def are_years(own: Events) -> bool:
        moments = own.start[own.row] + own.age
        return bool(((moments % 1 == 0) & (moments >= 1500) & (moments <= 2100)).all())

    if events.unit_seconds is not None or events.offsets[-1] == 0 or not all(events.map(are_years)):
        return events
    return dataclasses.replace(events, unit_seconds=units.YEAR, tick=max(events.tick, 1.0))


def unix_unit(events: Events) -> float | None:
    """The seconds in the unit of times that are Unix time, or look like it; else None."""
    if events.unit_seconds or np.isnan(events.start).all():
        return events.unit_seconds if events.unix_clock else None
    return units.of_unix_time(float(np.nanmedian(events.start)))
