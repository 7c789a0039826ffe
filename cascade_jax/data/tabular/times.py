"""Columns of times: numbers, or date-times in the common spellings.

Arrow reads ISO 8601. Any other spelling is divided into the time of day, which one regular
expression reads for the whole column, and the date, which goes to `dates`.
"""

import dataclasses
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.messages import IN_COLUMNS
from cascade_jax.data.tabular import arrow, dates, numbers, units
from cascade_jax.data.tabular.dates import FIX, PROBLEM
from cascade_jax.data.tabular.sources import EMPTY, Column

_SAMPLE = 1000
# Hours ahead of UTC, for the names that have one usual meaning. CST, IST and BST have not.
_ZONES = {
    -10: "hst", -9: "akst", -8: "pst akdt", -7: "pdt mst", -6: "mdt", -5: "est cdt", -4: "edt",
    -3: "brt", 0: "z utc gmt wet", 1: "cet mez west wat", 2: "cest mesz eet sast",
    3: "eest msk eat", 7: "wib", 8: "hkt sgt awst", 9: "jst kst", 9.5: "acst", 10: "aest",
    10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
}  # fmt: skip
# The offset may be followed by its name, or by the year as in "Wed Oct 10 20:19:24 +0000 2018".
_PARTS = (
    r"^(?P<date>[^:]*?)(?:(?:t|[ ,]+)(?:at )?(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.? ?m\.?)? ?(?P<zone>[a-z]{1,5})? ?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>[01]?\d):?(?P<zone_minute>[0-5]\d)?"
    r"(?: ?\(.*\)|\[.*\]| [a-z]{3,5})?)?(?P<year> ?\b\d{4})?)?$"
)


@dataclasses.dataclass(frozen=True)
class Times:
    """Finite float64 values [rows]: Unix seconds if `dated`, else in a unit that is not known.

    Attributes:
        zone: "local" if they were written with an offset from UTC, "none" if they were dates that
            name no zone, and else "utc".
        timeless: Whether they are dates without a time of day.
    """

    values: np.ndarray
    dated: bool
    zone: str = "utc"
    timeless: bool = False


def clash(zone: str, other: str) -> bool:
    """Whether one was written in local time with its offset, and the other with no zone at all."""
    return {zone, other} == {"local", "none"}


def parse_times(column: Column, *, comma_locale: bool = False, local: bool = False) -> Times:
    """Reads all numbers or all date-times, as the first value is. Without an offset, UTC.

    Args:
        column: Text, numbers, dates or timestamps.
        comma_locale: Whether the file hints that a point may group thousands.
        local: Whether to take each clock as it is written, whatever its zone.
    """
    values = column.values
    column.require(arrow.is_filled(values), EMPTY)
    if pa.types.is_date(values.type):
        return Times(ticks_to_seconds(values.cast(pa.timestamp("s"))), True, "none", timeless=True)
    if pa.types.is_timestamp(values.type):
        return _dated(ticks_to_seconds(pc.local_timestamp(values) if local else values), values)
    problem = PROBLEM
    if arrow.is_text(values) and len(values):
        first = values[0].as_py().strip()
        is_year = len(first) == 4 and arrow.matches(values, r"\d{4}-\d\d.*").any()
        if is_year or not re.fullmatch(numbers.LOOKS_NUMERIC, first):
            return _dated(_parse_date_times(column, local), values)
        column.require(
            ~arrow.matches(values[:_SAMPLE], numbers.ROUNDED),
            "has lost digits in a spreadsheet. Export it again with that column as text.",
        )
        comma_locale = comma_locale or numbers.may_group(values[:_SAMPLE])
        problem = "is not a number like the first. Use all numbers or all date-times."
    found = numbers.parse_numbers(column, comma_locale=comma_locale, problem=problem)
    if pa.types.is_float32(values.type) and np.abs(found).min(initial=np.inf) > 1e8:
        raise column.error(0, "is a float32, too coarse for a clock. Read times as float64.")
    for digits in (12, 14):
        if (seconds := dates.from_digits(found, digits)) is not None:
            return Times(seconds, dated=True, zone="none")
    _refuse_two_units(column, found)
    return Times(found, dated=False)


def _dated(seconds: np.ndarray, written: arrow.Values) -> Times:
    """Judges the spelling of date-times [rows] by a sample, whether text or timestamps."""
    sampled = np.arange(len(written)) % (len(written) // _SAMPLE + 1) == 0
    sample = written.filter(sampled).cast(pa.string())
    clock = r".*\d:\d\d[^+-]*"
    zone = "utc" if arrow.matches(sample, f"(?i){clock}(z|utc|gmt|[+-]\\d).*").any() else "none"
    named = arrow.matches(sample, f"{clock} [A-Z]{{3,4}}( .*)?").any() and zone == "none"
    zone = "local" if named or arrow.matches(sample, f"{clock}[+-][0:]*[1-9].*").any() else zone
    at_midnight = (
        len(seconds) >= 10 and arrow.matches(sample, ".*[ T]00:00:00[^1-9]*([+-].*)?").all()
    )
    return Times(seconds, True, zone, at_midnight or not arrow.matches(sample, ".*:.*").any())


def _refuse_two_units(column: Column, values: np.ndarray) -> None:
    """Refuses Unix seconds among Unix milliseconds [rows], if neither are just a few strays."""
    coarse, fine = ((values > 1e9 * scale) & (values < 3e9 * scale) for scale in (1, 1000))
    if (coarse | fine).all() and min(coarse.sum(), fine.sum()) > max(3, len(values) // 1000):
        column.require(fine == fine[0], "is in another unit than the first. Use one throughout.")


def parse_days(column: Column, *, comma_locale: bool = False, local: bool = False) -> Times:
    """Like `parse_times`, for a column in which 20240315 can only be a date."""
    found = parse_times(column, comma_locale=comma_locale, local=local)
    seconds = None if found.dated else dates.from_digits(found.values, 8)
    return found if seconds is None else Times(seconds, True, "none", timeless=True)


def check_plain_numbers(column: Column, values: np.ndarray, *, first_day: int = 32_000) -> None:
    """Refuses numbers [rows] of an unknown unit that look like dates in disguise.

    A spreadsheet counts days from 1900. Those suspected run from `first_day` (1987) to 2050.
    """
    if dates.from_digits(values, 8) is not None:
        raise column.error(0, f"looks like a date. {FIX} Or name a unit with --time_unit.")
    if values.min() > first_day and values.max() < 55_000:
        raise column.error(
            0,
            f"looks like a spreadsheet's day number. {FIX} Or name the unit, as in "
            "--time_unit=days (data.time_unit in a config).",
        )


def ticks_to_seconds(values: arrow.Values) -> np.ndarray:
    """Converts Arrow timestamps or durations [rows]; a null gives 0."""
    per_second = round(1 / units.parse_unit(values.type.unit))
    seconds, ticks = np.divmod(np.asarray(values.cast(pa.int64()).fill_null(0)), per_second)
    return seconds + ticks / per_second


def to_timestamps(seconds: np.ndarray) -> pa.Array:
    """Turns Unix seconds [rows] into UTC timestamps, NaN into null."""
    ticks = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return pa.array(ticks, mask=np.isnan(seconds)).cast(pa.timestamp("us", "UTC"))


def format_date_time(seconds: float) -> str:
    """Writes Unix seconds in ISO form, in UTC."""
    text = np.datetime_as_string(np.datetime64(round(seconds * 1e6), "us"))
    return f"{text.rstrip('0').removesuffix('.')}Z"


def _parse_date_times(column: Column, local: bool) -> np.ndarray:
    for zone in (None,) if local else ("UTC", None):
        kind = pa.timestamp("us", zone)
        try:
            column.values[:1].cast(kind)  # Failing is slow, so fail on one value if possible.
            return ticks_to_seconds(column.values.cast(kind))
        except pa.ArrowInvalid:
            pass
    column, text, code = column.distinct(column.values)
    text = pc.replace_substring_regex(pc.utf8_lower(text.cast(pa.string())), r"[\s\p{Zs}]+", " ")
    found = pc.extract_regex(pc.utf8_trim_whitespace(text), _PARTS)
    column.require(np.asarray(found.is_valid()), PROBLEM)

    def number(name: str) -> np.ndarray:
        digits = pc.ascii_lpad(pc.replace_substring(found.field(name), ",", "."), 1, "0")
        return np.asarray(digits.cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    twelve_hour = arrow.is_filled(found.field("half"))
    column.require((hour <= np.where(twelve_hour, 12, 24)) & (minute < 60) & (second < 61), PROBLEM)
    hour = np.where(twelve_hour, hour % 12 + 12 * arrow.matches(found.field("half"), "p"), hour)
    date = pc.binary_join_element_wise(found.field("date"), found.field("year"), " ")
    partial = not (hour + minute + second).any()  # Among exact times, 2024-03 has been cut short.
    seconds = dates.parse_dates(column, date, partial=partial) * units.DAY + hour * units.HOUR
    seconds += minute * units.MINUTE
    if not local:
        signed = arrow.is_filled(found.field("sign"))
        offset = number("zone_hour") * units.HOUR + number("zone_minute") * units.MINUTE
        offset[arrow.matches(found.field("sign"), "-")] *= -1
        offset[~signed] = _named_offsets(
            column.filter(~signed), found.field("zone").filter(~signed)
        )
        if offset.any():
            zoned = signed | arrow.is_filled(found.field("zone"))
            column.require(zoned, "has no UTC offset, but others do. Give all of them one.")
        seconds -= offset
    return (seconds + second)[code]


def _named_offsets(column: Column, zones: pa.Array) -> np.ndarray:
    """[rows] seconds ahead of UTC, from the names of the rows' `zones` [rows]; 0 without one."""
    names, (zone,) = arrow.encode(zones)
    known = {name: hours for hours, own in _ZONES.items() for name in own.split()}
    hours = np.array([*(known.get(x, np.nan) for x in names.to_pylist()), 0.0])
    stated = re.fullmatch(r"([+-]?)(\d\d?):?([0-5]\d)?", column.utc_offset)
    if stated and np.isnan(hours).sum() == 1:
        size = int(stated[2]) + int(stated[3] or 0) / 60
        hours[np.isnan(hours)] = -size if stated[1] == "-" else size
    column.require(
        ~np.isnan(hours[zone]),
        "names a zone that is ambiguous or unknown. Write its offset, or if it is the only such "
        f"name, say what it means with {dates.UTC_OFFSET}=-06:00 in {IN_COLUMNS}.",
    )
    return hours[zone] * units.HOUR
