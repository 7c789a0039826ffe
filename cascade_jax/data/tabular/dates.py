"""Dates in the common spellings. Which number is the day is settled by a column, never guessed."""

import datetime
import functools
import logging
import re

import numpy as np
import pyarrow as pa

from cascade_jax.data.tabular import arrow
from cascade_jax.data.tabular.sources import Column

PROBLEM = "is neither a number nor a date-time such as 2024-03-05T08:00:00Z."
FIX = "Write dates as YYYY-MM-DD."
DATE_ORDER = "date_order"  # Among the names of columns, it takes one of the following.
ORDER_NAMES = ("day_first", "month_first", "year_first")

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
_ORDERS = ((2, 1, 0), (2, 0, 1), (0, 1, 2))  # Where year, month and day stand.
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = range(3)
_PLAIN = ""  # The style of dates that can be read in one way only.
_EITHER_CENTURY = range(2040, 2069)  # Two digits are 1969 to 2039.

logger = logging.getLogger("cascade_jax")


def parse_dates(column: Column, text: pa.Array) -> np.ndarray:
    """Reads the lower-case dates `text` [rows] of a column's values, as days since 1970 [rows].

    Dates of one style, such as `9/9/9999`, must all fit one order, and no other that differs,
    unless the user has named one that fits.
    """
    column, texts, code = column.distinct(text)
    column.require(arrow.is_filled(texts), PROBLEM)
    styles, readings = [], np.zeros((len(texts), len(_ORDERS)))
    for row, date in enumerate(texts.to_pylist()):  # Distinct dates are few.
        style, readings[row] = _read_date(date)
        if np.isnan(readings[row]).all():
            raise column.error(row, PROBLEM)
        styles.append(style)
    days, style_of = np.zeros(len(texts)), np.array(styles)
    for style in dict.fromkeys(styles):
        rows = np.flatnonzero(style_of == style)
        days[rows] = _settle(column.take(rows), readings[rows], style)
    _refuse_half_converted(column, days, style_of)
    return days[code]


def from_digits(values: np.ndarray, digits: int) -> np.ndarray | None:
    """Unix seconds [rows] if all numbers [rows] are the first `digits` of a YYYYMMDDhhmmss."""
    scale = 10.0 ** (digits - 4)
    if len(values) == 0 or not 1900 * scale < values.min() <= values.max() < 2100 * scale:
        return None
    whole = values.astype(np.int64) * 10 ** (14 - digits)
    month, day, hour, minute, second = (whole // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = ((whole // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    valid = (values % 1 == 0) & (month >= 1) & (month <= 12) & (_parts(days)[1] == day)
    if not (valid & (hour < 24) & (minute < 60) & (second < 60)).all():
        return None
    return ((days * 24.0 + hour) * 60 + minute) * 60 + second


def _parts(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The year and the day of the month of days since 1970; all [rows]."""
    date = days.astype(np.int64).astype("datetime64[D]")
    year = date.astype("datetime64[Y]").astype(np.int64) + 1970
    return year, (date - date.astype("datetime64[M]")).astype(np.int64) + 1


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
    days, *others = fits.values()
    doubt = "its two-digit year" if _YEAR_FIRST in fits else "day or month"
    choices = " or ".join(f"{DATE_ORDER}={ORDER_NAMES[order]}" for order in fits)
    way_out = f" Or add {choices} to --columns (data.columns in a config)."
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


def _read_date(text: str) -> tuple[str, list[float]]:
    """The date's style, and its days since 1970 in each order; NaN where that gives no date."""
    text = re.sub(_FILLERS, " ", text)
    digits, words = re.findall(r"[0-9]+", text), re.findall(r"[^0-9\s,./-]+", text)
    if words[:1] == ["mar"] and any(map(is_month, words[1:])):  # A Tuesday.
        del words[0]
    months = [month for word in words if (month := _lookup(word, _MONTHS))]
    known = all(_lookup(word, _MONTHS) or _lookup(word, _WEEKDAYS) for word in words)
    if not known or len(months) + len(digits) != 3 or len(months) > 1:
        return _PLAIN, [np.nan] * len(_ORDERS)
    if months:
        day, year = digits[::-1] if len(digits[0]) == 4 else digits
        style = "month yy" if len(year) == 2 else _PLAIN
        return style, [_day_number(year, str(months[0]), day), np.nan, np.nan]
    if len(digits[0]) == 4:
        return _PLAIN, [_day_number(*digits), np.nan, np.nan]
    style = re.split(r"[0-9]+", text)[1].strip() + ("yy" if len(digits[2]) <= 2 else "Y")
    return style, [_day_number(*(digits[place] for place in order)) for order in _ORDERS]


def is_month(word: str) -> bool:
    return bool(_lookup(word.lower(), _MONTHS))


@functools.lru_cache(1024)
def _lookup(word: str, names: tuple[str, ...]) -> int:
    """The position from 1 of the names that `word` abbreviates, or 0."""
    hits = [i for i, own in enumerate(names, 1) if any(x.startswith(word) for x in own.split())]
    return hits[0] if hits and len(word) >= 3 and word != "jui" else 0  # Juin or juillet.


def _day_number(year: str, month: str, day: str) -> float:
    if len(year) not in (2, 4) or max(len(month), len(day)) > 2:
        return np.nan
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    try:
        return (datetime.date(int(year), int(month), int(day)) - datetime.date(1970, 1, 1)).days
    except ValueError:
        return np.nan
