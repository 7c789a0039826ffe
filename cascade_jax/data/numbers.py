"""Columns of numbers, with a decimal point or comma and any grouping of thousands."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data import arrow
from cascade_jax.data.sources import Column

LOOKS_NUMERIC = r"[+-]?(\d{1,3}([.,' \xa0\u202f\u2019]\d{3})+|\d*)([.,]\d*)?([eE][+-]?\d+)?"
_SPACES = " '\xa0\u202f\u2019"
_POINT, _COMMA = (".", ","), (",", ".")  # The decimal mark, and what then groups thousands.
_SAMPLE = 1000
_GROUPED = r"[1-9]\d{0,2}(\.\d{3})+"


def _style(point: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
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
    numbers = np.full(len(column.values), np.nan)
    filled = arrow.is_filled(column.values)
    if not filled.any():
        return numbers
    if not filled.all():
        column = column.take(np.flatnonzero(filled))
    try:
        if comma_locale and arrow.is_text(column.values):
            values = _parse_styled(column, whole, problem)
        else:
            values = arrow.to_numpy(column.values.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        values = _parse_styled(column, whole, problem)
    except pa.ArrowNotImplementedError:
        raise column.error(0, problem) from None
    column.require(np.abs(values) < 1e30, problem)
    numbers[filled] = values
    return numbers


def _parse_styled(column: Column, whole: bool, problem: str) -> np.ndarray:
    text = pc.utf8_trim_whitespace(column.values.cast(pa.string()))
    styles = {marks: arrow.matches(text, _style(*marks)) for marks in (_POINT, _COMMA)}
    column.require(styles[_POINT] | styles[_COMMA], problem)
    readings = []
    for (point, group), fits in styles.items():
        if fits.all():
            plain = pc.replace_substring_regex(text, f"[{group}{_SPACES}]", "")
            readings.append(
                arrow.to_numpy(pc.replace_substring(plain, point, ".").cast(pa.float64()))
            )
    if not readings:
        row = max(int(fits.argmin()) for fits in styles.values())
        raise column.error(row, "has another decimal mark than those above. Use one throughout.")
    if not whole:
        column.require(
            readings[0] == readings[-1],
            "is ambiguous: its mark may be a decimal one or group thousands. Save the file "
            "with commas between fields, decimal points and no grouping.",
        )
    return np.where(np.abs(readings[0]) > np.abs(readings[-1]), readings[0], readings[-1])


def points_group(counts: Sequence[Column]) -> bool:
    """Whether points group thousands in a table's `counts`, whatever separates its fields."""
    texts = [x for x in counts if arrow.is_text(x.values)]
    pointed = [arrow.to_numpy(pc.match_substring(x.values, "."), False) for x in texts]
    marked = [x.take(np.flatnonzero(some)) for x, some in zip(texts, pointed, strict=True)]
    marked = [x for x in marked if len(x.values)]
    if not marked or not all(arrow.matches(x.values, _GROUPED).all() for x in marked):
        return False
    if any(arrow.matches(x.values, r"\d{4,}").any() for x in texts):
        return False
    if not any(arrow.matches(x.values, r"\d+|\d+\.\d+\..*").any() for x in texts):
        raise marked[0].error(
            0, "is ambiguous: its point may be a decimal one. Save the counts as plain digits."
        )
    return True


def refuse_rounded(column: Column) -> None:
    """Refuses a column of long numbers that a spreadsheet has cut down to the like of 1.7E+12."""
    sample = column.values[:_SAMPLE]
    if arrow.is_text(sample) and arrow.matches(sample, r"\d([.,]\d{1,5})?E\+1\d").all():
        column.require(
            np.zeros(len(sample), bool),
            "has lost digits in a spreadsheet. Export it again with that column as text.",
        )
