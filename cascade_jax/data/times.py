"""Columns of times: numbers, or date-times in the common spellings."""

import dataclasses
import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import arrow, numbers, units
from cascade_jax.data.sources import Column

_PROBLEM = "is neither a number nor a date-time such as 2024-03-05T08:00:00Z."
_FIX = "Write dates as YYYY-MM-DD."
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
# The year may follow the clock, as in "Wed Oct 10 20:19:24 +0000 2018".
_PARTS = (
    r"^(?P<date>[^:]*?)(?:[t\s,]+(?:at )?(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>z|utc|gmt)?"
    r"\s*(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?(?: (?P<year>\d{4}))?)?$"
)


@dataclasses.dataclass(frozen=True)
class Times:
    """Finite float64 values [rows]: Unix seconds if `dated`, else in a unit that is not known."""

    values: np.ndarray
    dated: bool


def parse_times(column: Column, *, comma_locale: bool = False) -> Times:
    """Reads all numbers or all date-times, as the first value is. Without an offset, UTC."""
    values = column.values
    column.require(arrow.is_filled(values), "is empty. Fill it in or remove the row.")
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(values.type):
        return Times(ticks_to_seconds(values), dated=True)
    if arrow.is_text(values) and len(values):
        first = values[0].as_py().strip()
        if not re.fullmatch(numbers.LOOKS_NUMERIC, first):
            return Times(_parse_date_times(column), dated=True)
        numbers.refuse_rounded(column)
    problem = "is not a number like the first. Use all numbers or all date-times."
    if not arrow.is_text(values):
        problem = _PROBLEM
    return Times(numbers.parse_numbers(column, comma_locale=comma_locale, problem=problem), False)


def check_plain_numbers(column: Column, values: np.ndarray, *, first_day: int = 32_000) -> None:
    """Refuses numbers [rows] of an unknown unit that look like dates in disguise.

    A spreadsheet counts days from 1900. Those suspected run from `first_day` (1987) to 2050.
    """
    least, most = values.min(), values.max()
    if least > 1900_00_00 and most < 2100_00_00:
        month, day = np.divmod(values % 10_000, 100)
        if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            raise column.error(0, f"looks like a date. {_FIX} Or name a unit with --time_unit.")
    if least > first_day and most < 55_000:
        raise column.error(
            0,
            f"looks like a spreadsheet's day number. {_FIX} Or name the unit, as in "
            "--time_unit=days (data.time_unit in a config).",
        )


def ticks_to_seconds(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Converts Arrow timestamps or durations [rows]."""
    per_second = round(1 / units.parse_unit(values.type.unit))
    seconds, ticks = np.divmod(arrow.to_numpy(values.cast(pa.int64())), per_second)
    return seconds + ticks / per_second


def to_timestamps(seconds: np.ndarray) -> pa.Array:
    """Turns Unix seconds [rows] into UTC timestamps, NaN into null."""
    ticks = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return arrow.from_numpy(ticks, missing=np.isnan(seconds)).cast(pa.timestamp("us", "UTC"))


def format_date_time(seconds: float) -> str:
    """Writes Unix seconds in ISO form, in UTC."""
    text = np.datetime_as_string(np.datetime64(round(seconds * 1e6), "us"))
    return f"{text.rstrip('0').removesuffix('.')}Z"


def _parse_date_times(column: Column) -> np.ndarray:
    for zone in ("UTC", None):
        kind = pa.timestamp("us", zone)
        try:
            column.values[:1].cast(kind)  # Failing is slow, so fail on one value if possible.
            return ticks_to_seconds(column.values.cast(kind))
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring_regex(pc.utf8_lower(column.values), r"[\s\p{Zs}]+", " ")
    found = arrow.whole(pc.extract_regex(pc.utf8_trim_whitespace(text), _PARTS))
    column.require(arrow.to_numpy(found.is_valid()), _PROBLEM)

    def number(name: str) -> np.ndarray:
        digits = pc.ascii_lpad(pc.replace_substring(found.field(name), ",", "."), 1, "0")
        return arrow.to_numpy(digits.cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    twelve_hour = arrow.is_filled(found.field("half"))
    column.require(
        (hour <= np.where(twelve_hour, 12, 24)) & (minute < 60) & (second < 61), _PROBLEM
    )
    hour = np.where(twelve_hour, hour % 12 + 12 * arrow.matches(found.field("half"), "p"), hour)
    offset = number("zone_hour") * units.HOUR + number("zone_minute") * units.MINUTE
    offset[arrow.matches(found.field("sign"), "-")] *= -1
    days = _parse_dates(column, found.field("date"), number("year"))

    zoned = arrow.is_filled(found.field("zone")) | arrow.is_filled(found.field("sign"))
    if offset.any():
        column.require(zoned, "has no UTC offset, but others do. Give all of them one.")
    return days * units.DAY + hour * units.HOUR + minute * units.MINUTE - offset + second


def _parse_dates(column: Column, text: pa.Array, late_year: np.ndarray) -> np.ndarray:
    """[rows] days since 1970. The whole column decides between day first and month first."""
    texts, (codes,) = arrow.encode(text)
    column.require(codes >= 0, _PROBLEM)
    keys = codes * np.int64(10_000) + late_year.astype(np.int64)
    _, rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    readings = np.zeros((len(rows), 2))
    dotted = True
    for index in np.argsort(rows):  # Distinct dates are few.
        row = int(rows[index])
        date = texts[int(codes[row])].as_py() + (f" {late_year[row]:.0f}" if late_year[row] else "")
        if re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d", date):
            raise column.error(row, f"has a two-digit year, which is ambiguous. {_FIX}")
        readings[index] = _read_date(date)
        if np.isnan(readings[index]).all():
            raise column.error(row, _PROBLEM)
        dotted &= "." in date
    day_first, month_first = readings[inverse].T
    fits = [days for days in (day_first, month_first) if not np.isnan(days).any()]
    if not fits:
        row = max(int(np.isnan(days).argmax()) for days in (day_first, month_first))
        raise column.error(row, f"has day and month in another order than those above. {_FIX}")
    if not dotted:  # Where dates are written 05.03.2024, the day comes first.
        column.require(fits[0] == fits[-1], f"is ambiguous: day or month may come first. {_FIX}")
    return fits[0]


def _read_date(text: str) -> tuple[float, float]:
    """Days since 1970 if days come before months, and if after; NaN where that is no date."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[年月日]", " ", text)
    digits = re.findall(r"[0-9]+", text)
    words = [x for x in re.findall(r"[^0-9\s,./-]+", text) if not _lookup(x, _WEEKDAYS)]
    if len(words) == 1 and len(digits) == 2:
        day, year = digits[::-1] if len(digits[0]) == 4 else digits
        if len(year) == 2:
            year = ("19" if int(year) >= 69 else "20") + year
        digits = [year, str(_lookup(words[0], _MONTHS)), day]
    elif words or len(digits) != 3:
        return np.nan, np.nan
    a, b, c = digits
    if len(a) == 4:
        return _day_number(a, b, c), _day_number(a, b, c)
    return _day_number(c, b, a), _day_number(c, a, b)


def _lookup(word: str, names: str) -> int:
    """The position from 1 of the name that `word` abbreviates, or 0."""
    hits = (i for i, name in enumerate(names.split(), 1) if name.startswith(word))
    return next(hits, 0) if len(word) >= 3 else 0


def _day_number(year: str, month: str, day: str) -> float:
    try:
        date = datetime.date(int(year), int(month), int(day))
    except (ValueError, OverflowError):
        return np.nan
    return (date - datetime.date(1970, 1, 1)).days if len(year) == 4 else np.nan
