"""Dates in the common spellings, without their time of day.

pandas reads each date in every order of day, month and year. Which order is meant is then settled
by the whole column, and never guessed: if two orders fit and disagree, the column is refused.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from cascade_jax.data.messages import IN_COLUMNS, logger
from cascade_jax.data.tabular import arrow
from cascade_jax.data.tabular.sources import Column

PROBLEM = "is neither a number nor a date-time such as 2024-03-05T08:00:00Z."
FIX = "Write dates as YYYY-MM-DD."
DATE_ORDER = "date_order"  # The setting in --columns that names one of the following.
ORDER_NAMES = ("day_first", "month_first", "year_first", "year_day_month")
UTC_OFFSET = "utc_offset"  # The setting that says what a zone's name means.

# In English, German, French and Spanish.
_MONTHS = (
    "january januar jänner janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
_WEEKDAYS = (
    "monday tuesday wednesday thursday friday saturday sunday",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "lunes martes miércoles jueves viernes sábado domingo",
)
_FILLERS = r"(?<=\d)(st|nd|rd|th|er)\b|\b(de|of)\b|[年月日]"
_WORD = re.compile(r"[^0-9\s,./-]+")
# For each of `ORDER_NAMES`, the formats of what `_normalised` leaves. Those that have only one
# reading are listed with the first.
_FORMATS = (
    ("%d %m %Y", "%d %m %y", "%Y %m %d", "month %m %d %Y", "month %m %d %y", "month %m %Y %d"),
    ("%m %d %Y", "%m %d %y"),
    ("%y %m %d",),
    ("%y %d %m",),  # Only with dots, as in the well-known table of YouTube's trending videos.
)
_PARTIAL = ("%Y", "%Y %m", "month %m %Y")  # Each is the first day of its period.
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST, _YEAR_DAY_MONTH = range(4)
_PLAIN = ""  # The style of dates that can be read in one way only.
_EITHER_CENTURY = range(2040, 2069)  # Two digits are 1969 to 2039.


def spelling(settings: Mapping[str, str]) -> dict[str, Any]:
    """What the settings in --columns say of dates and times, as the fields of a `Column`."""
    return {name: settings.get(name, "") for name in (DATE_ORDER, UTC_OFFSET)}


def parse_dates(column: Column, text: pa.Array, *, partial: bool = False) -> np.ndarray:
    """Reads the lower-case dates `text` [rows] of a column's values, as days since 1970 [rows].

    Dates of one style, such as `9/9/9999`, must all fit one order, and no other that differs,
    unless the user has named one that fits. If `partial`, a year or a month is a date too.
    """
    column, texts, code = column.distinct(text)
    dates, styles = zip(*map(_normalised, texts.to_pylist()), strict=True)
    orders = (_FORMATS[0] + _PARTIAL * partial, *_FORMATS[1:])
    readings = np.column_stack([_read(list(dates), formats) for formats in orders])
    readings[np.array(styles) != ".yy", _YEAR_DAY_MONTH] = np.nan
    column.require(arrow.is_filled(texts), PROBLEM)
    column.require(~np.isnan(readings).all(axis=1), PROBLEM)
    days, style_of = np.zeros(len(texts)), np.array(styles)
    for style in dict.fromkeys(styles):
        own = style_of == style
        days[own] = _settle(column.filter(own), readings[own], style)
    _refuse_half_converted(column, days, style_of)
    return days[code]


def from_digits(values: np.ndarray, digits: int) -> np.ndarray | None:
    """Unix seconds [rows] if all numbers [rows] are the first `digits` of a YYYYMMDDhhmmss."""
    scale = 10.0 ** (digits - 4)
    if len(values) == 0 or not 1900 * scale < values.min() <= values.max() < 2100 * scale:
        return None
    text = pa.array(values.astype(np.int64)).cast(pa.string())
    moments = pc.strptime(text, "%Y%m%d%H%M%S"[: digits - 2], "s", error_is_null=True)
    if moments.null_count or (values % 1).any():
        return None
    return np.asarray(moments).astype(np.float64)


def is_month(word: str) -> bool:
    return bool(_lookup(word.lower(), _MONTHS))


def _lookup(word: str, names: tuple[str, ...]) -> int:
    """The position from 1 of the names that `word` abbreviates, or 0."""
    hits = (i for i, own in enumerate(names, 1) if f" {word}" in f" {own}")
    return next(hits, 0) if len(word) >= 3 and word != "jui" else 0  # Juin or juillet.


def _normalised(text: str) -> tuple[str, str]:
    """A date as numbers between blanks, with a named month in front, and the date's style."""
    text = re.sub(_FILLERS, " ", text)
    numbers, words = re.findall(r"[0-9]+", text), _WORD.findall(text)
    if words[:1] == ["mar"] and any(map(is_month, words[1:])):  # A Tuesday.
        del words[0]
    words = [x for x in words if is_month(x) or not _lookup(x, _WEEKDAYS)]
    date = " ".join([*(f"month {_lookup(x, _MONTHS)}" for x in words), *numbers])
    if len(numbers) < 2 or len(numbers[0]) == 4 or (words and len(numbers[-1]) == 4):
        return date, _PLAIN
    mark = "month " if words else re.split(r"[0-9]+", text)[1].strip()
    return date, mark + ("yy" if len(numbers[-1]) <= 2 else "Y")


def _read(dates: list[str], formats: tuple[str, ...]) -> np.ndarray:
    """[dates] days since 1970, by whichever of the formats fits; NaN where none does."""
    read = [pd.to_datetime(dates, format=x, errors="coerce") for x in formats]
    return np.fmin.reduce([(x.where(x.year > 0) - pd.Timestamp(0, unit="s")).days for x in read])


def _parts(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The year and the day of the month of days since 1970; all [rows]."""
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    return np.asarray(dates.year), np.asarray(dates.day)


def _settle(column: Column, readings: np.ndarray, style: str) -> np.ndarray:
    """Chooses among the readings [rows, orders] of dates in one style, NaN where they fail."""
    fits = {order: days for order, days in enumerate(readings.T) if not np.isnan(days).any()}
    if not fits:
        row = int(np.isnan(readings).argmax(axis=0).max())
        raise column.error(row, f"has day and month in another order than those above. {FIX}")
    named = {x: days for x, days in fits.items() if ORDER_NAMES[x] == column.date_order}
    if named and len(fits) > 1:
        logger.info(f"Reading the {column.name} column with {DATE_ORDER}={column.date_order}.")
        fits = named
    if "." in style and _DAY_FIRST in fits:  # Where dates are written 05.03.2024, it is the rule.
        fits.pop(_MONTH_FIRST, None)
    if _YEAR_FIRST in fits and style != _PLAIN:  # The end that takes a month of values is the day.
        kinds = {order: [len(np.unique(x)) for x in _parts(days)] for order, days in fits.items()}
        fits = {x: fits[x] for x, (years, days) in kinds.items() if not years >= 28 > days} or fits
    days, *others = [x for order, x in fits.items() if order != _YEAR_DAY_MONTH] or fits.values()
    doubt = "its two-digit year" if _YEAR_FIRST in fits else "day or month"
    choices = " or ".join(f"{DATE_ORDER}={ORDER_NAMES[order]}" for order in fits)
    way_out = f" Or add {choices} to {IN_COLUMNS}."
    problem = f"is ambiguous: {doubt} may come first. {FIX}"
    for other in others:
        column.require(days == other, problem if column.date_order is None else problem + way_out)
    if style.endswith("yy"):
        column.require(
            ~np.isin(_parts(days)[0], _EITHER_CENTURY),
            f"has a two-digit year that may be of either century. {FIX}",
        )
    return days


def _refuse_half_converted(column: Column, days: np.ndarray, style: np.ndarray) -> None:
    """A spreadsheet that expects the other order swaps the dates it can, and leaves the rest."""
    late = _parts(days)[1] > 12
    if late.any() and not late.all() and not np.isin(style[late], [_PLAIN, *style[~late]]).any():
        raise column.error(
            int(late.argmin()),
            "is spelt otherwise than all dates after the 12th of a month, as when a spreadsheet "
            "has swapped its day and month. Export the original again.",
        )
