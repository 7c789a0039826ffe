"""A daily table as one list of cells, each an item's counts on one day.

The table may be long, with a row for each item and day, or wide, with a column for each day.
"""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.data.tabular import (
    arrow,
    dates,
    ids,
    inputs,
    numbers,
    sources,
    tables,
    times,
    units,
)
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError

MAX_DAYS = 20_000  # Of one item: 54 years.
# Our name for each column of the daily, items and tweets tables, and the others that it goes by.
NAMES = {
    "item": ("video_id", "video", "content", "cascade"),
    "day": ("date",),
    "views": (),
    "shares": (),
    "channel": (),
    "category": (),
    "start": ("uploaded", "uploaded_utc", "video publish time"),
    "time": (),
    "followers": (),
    "user": (),
    "cohort": (),
}
ITEM_COLUMNS = ("channel", "category", "start")
_ADVICE = {"item": "Even a table of one item needs it."}
_DAY_HEADER = re.compile(
    r"(?:(?P<kind>views|shares)[ _.-]*)?(?:d|day|x)?[ _.]*(?P<day>\d{1,5}|\d{8}"  # R adds the x.
    r"|(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
    r"|(?:\d\d?\.?[ -](?P<after>[^\W\d]+)\.?|(?P<before>[^\W\d]+)\.? \d\d?,?)[ -]\d\d(?:\d\d)?"
    r")(?:[t ]\d\d?:\d\d.*)?)",
    re.IGNORECASE,
)


class NoRows(UserError):
    """A table that is empty."""


@dataclasses.dataclass(frozen=True)
class Cells:
    """One entry for each day of each item that a table states.

    Attributes:
        ids: [items] text, in order of first appearance. One empty id where there is no such column.
        item: [cells] index into `ids`.
        day: [cells] int64 day number as written, or if `dated` the date in days since 1970.
        counts: `views` and `shares`, where the table has them: [cells] float64, NaN where blank.
        written: [cells] the day as written, for messages.
        row_item: [rows of `table`] index into `ids`.
        row: [cells] the row of `table` that states each.
    """

    ids: pa.Array
    item: np.ndarray
    day: np.ndarray
    dated: bool
    counts: dict[str, np.ndarray]
    written: Column
    row_item: np.ndarray
    row: np.ndarray
    table: tables.Table


def wanted(
    ours: Sequence[str], required: Sequence[str], renamed: Mapping[str, str], *, main: bool = False
) -> tables.Wanted:
    """Columns by our names. Only the `main` table must use the new names."""
    usual = {name: (name, *NAMES[name]) for name in ours}
    return tables.Wanted.renaming(usual, renamed, required, _ADVICE, strictly=main)


class _Wide(tables.Wanted):
    """Also finds the headers that name a day, as `KIND DAY POSITION`."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        found = super().find(header)
        for i, name in enumerate(header):
            match = _DAY_HEADER.fullmatch(name.strip())
            if match and all(map(dates.is_month, filter(None, match.group("before", "after")))):
                found[f"{(match['kind'] or '').lower()} {match['day']} {i}"] = i
        return found


def is_daily(part: inputs.Part) -> bool:
    """Whether a table has `item` under a usual name, with `day` or a column for each day."""
    long = wanted(["item", "day"], ["item", "day"], {})
    wide = _Wide(**vars(wanted(["item"], ["item"], {})))
    return tables.has(part, long) or any(
        wide.is_met(x.header) and len(wide.find(x.header)) > 2 for x in tables.sheets(part, wide)
    )


def read_cells(
    source: inputs.Source,
    renamed: Mapping[str, str],
    kind: str = "views",
    *,
    needs_item: bool = True,
) -> Cells:
    """Reads a table of `kind`, "views" or "shares". One of views may hold shares too."""
    main = kind == "views"
    kinds = ["views", "shares"] if main else [kind]
    required = [*["item"] * needs_item, "day", kind, *(x for x in kinds[1:] if x in renamed)]
    long = wanted(["item", "day", *kinds, *ITEM_COLUMNS * main], required, renamed, main=main)
    try:
        table = tables.read_table(source, long)
    except tables.MissingColumn:
        if (wide := _read_wide(source, renamed, main)) is None:
            raise
        table = wide
    else:  # With one row for each item, `date` and `views` may be its upload and its total.
        if main and len(pc.unique(text := ids.as_text(table.columns["item"]))) == len(text):
            table = _read_wide(source, renamed, main) or table
    return to_cells(table, kinds)


def to_cells(table: tables.Table, kinds: Sequence[str] = ("views", "shares")) -> Cells:
    """Parses a table of counts of the first of the `kinds`, and perhaps of the others."""
    if len(table) == 0:
        raise NoRows(f"{table.label} has no rows.")
    columns, kind = table.columns, kinds[0]
    if "item" in columns:
        names, row_item = ids.read_ids(columns["item"])
    else:
        names, row_item = pa.array([""]), np.zeros(len(columns["day"]), np.int32)
    if "day" in columns:
        table.report_unused()
        day, dated = read_days(columns["day"], table.comma_locale)
        counts = read_counts({x: columns[x] for x in kinds if x in columns}, table.comma_locale)
        row = np.arange(len(day))
        cells = Cells(names, row_item, day, dated, counts, columns["day"], row_item, row, table)
    else:
        cells = _wide_cells(table, names, row_item, kinds)
    if len(names) > 1:  # Totals may have a row for each day. They hold as much as all the rest.
        sums = np.bincount(cells.item, np.nan_to_num(cells.counts[kind]), len(names))
        if sums.max() > 0.49 * sums.sum() and ids.is_total(names, int(sums.argmax())):
            columns["item"].require(row_item != sums.argmax(), ids.TOTALS_PROBLEM)
    return cells


def _read_wide(
    source: inputs.Source, renamed: Mapping[str, str], main: bool
) -> tables.Table | None:
    """The table, if it has `item` and columns for at least two days."""
    own = wanted(["item", *ITEM_COLUMNS * main], ["item"], renamed, main=main)
    try:
        table = tables.read_table(source, _Wide(**vars(own)))
    except tables.MissingColumn:
        return None
    return table if sum(name not in NAMES for name in table.columns) >= 2 else None


def _wide_cells(
    table: tables.Table, names: pa.Array, item: np.ndarray, kinds: Sequence[str]
) -> Cells:
    """The cells that are not blank. Each row's `item` [rows] is an index into `names` [items]."""
    headers: dict[str, dict[str, Column]] = {}
    for name, column in table.columns.items():
        kind, _, rest = name.partition(" ")
        if name not in NAMES and (kind := kind or kinds[0]) in kinds:
            text = rest.rpartition(" ")[0]
            if headers.setdefault(kind, {}).setdefault(text, column) is not column:
                raise UserError(f"{table.label} has two columns of {kind} for day {text}.")
    if kinds[0] not in headers:
        raise UserError(f"{table.label} has no columns of {kinds[0]}, such as d1, d2 and so on.")
    texts = list(dict.fromkeys(text for own in headers.values() for text in own))
    sources.check_num_rows(len(texts) * len(item), f"{table.label}, with a row for each day,")
    where, order = table.columns["item"].where, table.wanted.date_order
    header = Column("day", pa.array(texts), lambda _: f"{table.label}, header", order)
    day, dated = read_days(header, comma_locale=False)
    stacked = {kind: _stack(own, texts) for kind, own in headers.items()}
    grids = read_counts(stacked, table.comma_locale)
    grids = {kind: x.reshape(len(texts), -1).T for kind, x in grids.items()}  # [rows, days]
    row, position = np.nonzero(~np.isnan(grids[kinds[0]]))
    counts = {kind: grid[row, position] for kind, grid in grids.items()}
    days = pa.DictionaryArray.from_arrays(position.astype(np.int32), header.values)
    written = Column("day", days, lambda cell: where(row[cell]))
    return Cells(names, item[row], day[position], dated, counts, written, item, row, table)


def _stack(by_day: Mapping[str, Column], days: list[str]) -> Column:
    """One day's counts after another [days * rows], so that one style must fit them all."""
    first = next(iter(by_day.values()))
    parts = [by_day[x].values if x in by_day else pa.nulls(len(first)) for x in days]
    kind = pa.string() if any(map(arrow.is_text, parts)) else pa.float64()
    try:
        values = arrow.chained(parts, kind)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise UserError("A column for a day holds something other than counts.") from None

    def where(cell: int) -> str:
        return f"{first.where(cell % len(first))}, day {days[cell // len(first)]}"

    return Column("count", values, where)


def read_days(column: Column, comma_locale: bool) -> tuple[np.ndarray, bool]:
    """Day numbers or dates [rows] as int64, and whether they are dates. A clock is ignored."""
    if pa.types.is_duration(column.values.type):  # As from a date less the upload's.
        days = times.ticks_to_seconds(column.values) / units.DAY
        column = dataclasses.replace(column, values=pa.array(days, mask=~column.filled))
    read = times.parse_days(column, comma_locale=comma_locale, local=True)
    if read.dated:
        return (read.values // units.DAY).astype(np.int64), True
    column.require(
        (read.values % 1 == 0) & (read.values >= 0) & (read.values <= MAX_DAYS),
        f"is no day of an item's life, from 0 or 1 up to {MAX_DAYS:,}. Write dates as YYYY-MM-DD.",
    )
    return read.values.astype(np.int64), False


def read_counts(columns: Mapping[str, Column], comma_locale: bool) -> dict[str, np.ndarray]:
    """Each of a table's columns of counts [rows], NaN where blank or marked as unknown."""
    parsed = numbers.parse_counts(list(columns.values()), comma_locale)
    for column, counts in zip(columns.values(), parsed, strict=True):
        column.require(~(counts < 0), "is negative. Correct it, or leave it blank.")
        column.require(~(counts > 1e12), "is too large for one day's count.")
    return dict(zip(columns, parsed, strict=True))
