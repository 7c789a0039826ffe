"""Columns of numbers, with a decimal point or comma and any grouping of thousands."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.tabular import arrow
from cascade_jax.data.tabular.sources import Column

_SPACES = " '\xa0\u202f\u2019"
LOOKS_NUMERIC = rf"[+-]?(\d{{1,3}}([.,{_SPACES}]\d{{3}})+|\d*)([.,]\d*)?([eE][+-]?\d+)?"
ROUNDED = r"\d([.,]\d{1,5})?E\+1\d"  # What a spreadsheet leaves of a long number.
UNKNOWN = r"(?i:na|n/a|#n/a|<na>|nan|nat|null|none|\\n|-)"  # As R, pandas and SQL write it.
_POINT, _COMMA = (".", ","), (",", ".")  # The decimal mark, and what then groups thousands.
_GROUPED = r"[1-9]\d{0,2}(\.\d{3})+"


def _style(point: str, group: str) -> str:
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if group == "," else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+{lakhs})"
    return rf"[+-]?({whole}([{point}]\d*)?|[{point}]\d+)([eE][+-]?\d+)?"


def parse_numbers(
    column: Column, *, comma_locale: bool = False, whole: bool = False, problem: str = ""
) -> np.ndarray:
    """Returns finite float64 [rows], NaN where a value is empty.

    Args:
        column: Numbers or text. One style must fit all its values.
        comma_locale: Whether the file hints that a point may group thousands.
        whole: Whether these are counts, so that `1,234` can only be above a thousand.
        problem: What to say of a value that is no number.
    """
    problem = problem or "is not a number."
    numbers = np.full(len(column), np.nan)
    filled = column.filled
    if not filled.any():
        return numbers
    column = column.filter(filled)
    try:
        if comma_locale and arrow.is_text(column.values):
            values = _parse_styled(column, whole, problem)
        else:
            values = np.asarray(column.values.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        values = _parse_styled(column, whole, problem)
    except pa.ArrowNotImplementedError:
        raise column.error(0, problem) from None
    column.require(np.abs(values) < 1e30, problem)
    numbers[filled] = values
    return numbers


def may_group(text: arrow.Values) -> bool:
    """Whether points may group thousands, since nothing that writes 35 writes 1.2 as 1.200."""
    plain, grouped = arrow.matches(text, r"\d{1,3}"), arrow.matches(text, _GROUPED)
    return bool((plain | grouped).all() and plain.any() and arrow.matches(text, r".*\..*0").any())


def _parse_styled(column: Column, whole: bool, problem: str) -> np.ndarray:
    text = pc.utf8_trim_whitespace(column.values.cast(pa.string()))
    styles = {marks: arrow.matches(text, _style(*marks)) for marks in (_POINT, _COMMA)}
    column.require(styles[_POINT] | styles[_COMMA], problem)
    readings = []
    for (point, group), fits in styles.items():
        if fits.all():
            plain = pc.replace_substring_regex(text, f"[{group}{_SPACES}]", "")
            readings.append(np.asarray(pc.replace_substring(plain, point, ".").cast(pa.float64())))
    if not readings:
        row = max(int(fits.argmin()) for fits in styles.values())
        raise column.error(row, "has another decimal mark than those above. Use one throughout.")
    if not whole:
        column.require(
            readings[0] == readings[-1],
            "is ambiguous: its mark may be a decimal one or group thousands. Save the file "
            "with commas between fields, no grouping, and a decimal point in all numbers or none.",
        )
    return np.where(np.abs(readings[0]) > np.abs(readings[-1]), readings[0], readings[-1])


def parse_counts(columns: Sequence[Column], comma_locale: bool) -> list[np.ndarray]:
    """Reads a table's columns of counts, each as float64 [rows], NaN where blank or unknown."""
    columns = [without_unknown(column) for column in columns]
    grouped = comma_locale or _points_group(columns)
    return [parse_numbers(column, comma_locale=grouped, whole=True) for column in columns]


def without_unknown(column: Column) -> Column:
    """Empties the values that stand for an unknown number or time, such as `NA`."""
    if not (arrow.is_text(column.values) and arrow.contains_any(column.values, "nN-")):
        return column
    return column.without(column.matches(UNKNOWN))


def is_exact(numbers: np.ndarray, kind: pa.DataType) -> np.ndarray:
    """[numbers] False where a float of this kind no longer tells one integer from the next."""
    return ~(np.abs(numbers) >= (2.0**53 if pa.types.is_float64(kind) else 2.0**24))


def _points_group(counts: Sequence[Column]) -> bool:
    """Whether points group thousands in a table's `counts`, whatever separates its fields."""
    texts = [x for x in counts if arrow.is_text(x.values)]
    pointed = (
        x.filter(np.asarray(pc.match_substring(x.values, ".").fill_null(False))) for x in texts
    )
    marked = [x for x in pointed if len(x)]
    if not marked or not all(x.matches(_GROUPED).all() for x in marked):
        return False
    if any(x.matches(r"\d{4,}").any() for x in texts):
        return False
    if not any(x.matches(r"\d+|\d+\.\d+\..*").any() for x in texts):
        raise marked[0].error(
            0, "is ambiguous: its point may be a decimal one. Save the counts as plain digits."
        )
    return True
