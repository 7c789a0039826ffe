"""Filters on when a cascade started, by the clock of a fixed time zone."""

import datetime
import re

import numpy as np
lazy import pandas as pd

from cascade_jax.config import DataConfig
from cascade_jax.data.events import Events
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError

_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?-(\d\d?)(?::([0-5]\d))?")
_LEAP_YEAR = 2000


def check(data: DataConfig) -> None:
    """Refuses what cannot be read in `data.hours`, `data.skip_dates` and `data.utc_offset`."""
    if not -12 <= data.utc_offset <= 14:
        raise UserError(f"data.utc_offset must be -12 to 14 hours, not {data.utc_offset}.")
    if data.hours not in ("", "casflow"):
        _parse_hours(data.hours)
    if data.skip_dates:
        _parse_dates(data.skip_dates)


def filters(events: Events, data: DataConfig, window: float) -> dict[str, np.ndarray]:
    """For each filter in use, its reason for removing, and which cascades [cascades] pass it."""
    if not (data.hours or data.skip_dates):
        return {}
    if not (events.unix_clock and events.unit_seconds):
        raise UserError(
            "data.hours and data.skip_dates need to know when each cascade started. Give "
            "date-times, or Unix times with data.time_unit, or leave those fields empty."
        )
    local = np.nan_to_num(events.start) * events.unit_seconds + data.utc_offset * units.HOUR
    day, second = np.divmod(np.round(local, 3), units.DAY)
    passes = {}
    if hours := data.hours:
        if hours == "casflow":  # Its script keeps one more hour at the windows of DeepHawkes.
            longer = window * events.unit_seconds / units.HOUR in (1, 2, 3)
            hours = "08:00-19:00" if longer else "08:00-18:00"
        first, end = _parse_hours(hours)
        name = f"started outside {hours} UTC{data.utc_offset:+g}"
        passes[name] = _within(second, first, end)
    if data.skip_dates:
        first, last, yearly = _parse_dates(data.skip_dates)
        number = _date_number(pd.DatetimeIndex(day.astype("datetime64[D]")), yearly)
        skipped = _within(np.asarray(number), first, last + 1)
        passes[f"started in {data.skip_dates}"] = ~skipped
    return passes


def _within(values: np.ndarray, first: float, end: float) -> np.ndarray:
    """[values] in [first, end). A range that ends before it starts wraps round."""
    after, before = values >= first, values < end
    return after & before if first < end else after | before


def _date_number(date: datetime.date | pd.DatetimeIndex, yearly: bool) -> int | pd.Index:
    """One date or many as the integer YYYYMMDD, or if `yearly` as MMDD."""
    return (0 if yearly else date.year * 10_000) + date.month * 100 + date.day


def _parse_hours(text: str) -> tuple[float, float]:
    """The range's ends in seconds since midnight."""
    if match := _HOURS.fullmatch(text.replace(" ", "")):
        parts = np.array(match.groups("0"), float).reshape(2, 2)
        first, end = parts @ [units.HOUR, units.MINUTE]
        if first != end and first < units.DAY and end <= units.DAY:
            return first, end
    raise UserError(
        f"Cannot read data.hours {text!r}. Write two different times of day, as in 08:00-24:00, "
        "or leave it empty for all."
    )


def _parse_dates(text: str) -> tuple[float, float, bool]:
    """The first and last day as YYYYMMDD or MMDD, and whether it is the second, for every year."""
    yearly = bool(re.fullmatch(r"\d\d-\d\d\.\.\d\d-\d\d", text))

    def number(day: str) -> int:
        date = datetime.date.fromisoformat(f"{_LEAP_YEAR}-{day}" if yearly else day)
        return _date_number(date, yearly)

    try:
        left, right = text.split("..")
        first, last = number(left) if left else -np.inf, number(right) if right else np.inf
        if (left or right) and (yearly or first <= last):
            return first, last, yearly
    except ValueError:
        pass
    raise UserError(
        f"Cannot read data.skip_dates {text!r}. Write the first and the last day to skip, as in "
        "2012-04-11..2012-04-30, 1997-01-01.. for no last, or 04-11..04-30 for every year."
    )
