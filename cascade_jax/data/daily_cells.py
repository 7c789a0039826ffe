"""A daily table as people save it, long or with a column for each day, as one list of cells."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from cascade_jax.data import arrow, event_table, numbers, tables, times, units
from cascade_jax.data.sources import Column
from cascade_jax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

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
FACTS = ("channel", "category", "start")
_ADVICE = {"item": "If all rows are one video, add that column, with the same id in each."}
_DAY_HEADER = re.compile(
    r"(?:(?P<kind>views|shares)[ _.-]*)?(?:d|day)?[ _]*(?P<day>\d{1,5}"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[t ]00:00.*)?"
    r"|(?:\d\d?[ -][a-z]{3,9}|[a-z]{3,9} \d\d?,?)[ -]\d{4})",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class Cells:
    """One entry for each day of each item that a table states.

    Attributes:
        ids: [items] text, in order of first appearance. One empty id where there is no such column.
        item: [cells] index into `ids`.
        day: [cells] int64 day number as written, or if `dated` the date in days since 1970.
        counts: `views` and `shares`, where the table has them: [cells] float64, NaN where blank.
        place: [cells] the day as written, for messages.
        facts: The table's `channel`, `category` and `start` columns [rows].
        row_item: [rows] index into `ids`.
    """

    ids: pa.Array
    item: np.ndarray
    day: np.ndarray
    dated: bool
    counts: dict[str, np.ndarray]
    place: Column
    facts: dict[str, Column]
    row_item: np.ndarray


def wanted(
    ours: Sequence[str], required: Sequence[str], renamed: Mapping[str, str], *, main: bool = False
) -> tables.Wanted:
    """Columns by our names. One that was given another role does not keep its own name's.

    Only the `main` table must use the new names; the others may keep the usual ones.
    """
    taken = set(renamed.values())
    names = {x: [name for name in (x, *NAMES[x]) if name not in taken] for x in ours}
    names = {
        x: [renamed[x], *usual * (not main)] if x in renamed else usual
        for x, usual in names.items()
    }
    return tables.Wanted({x: found for x, found in names.items() if found}, required, _ADVICE)


class _ByDay(tables.Wanted):
    """Also finds the headers that name a day, as `KIND DAY POSITION`."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        found = super().find(header)
        matches = [(i, _DAY_HEADER.fullmatch(name.strip())) for i, name in enumerate(header)]
        days = {f"{(x['kind'] or '').lower()} {x['day']} {i}": i for i, x in matches if x}
        return found | days


def read_cells(
    source: "epath.Path | pd.DataFrame",
    renamed: Mapping[str, str],
    kind: str = "views",
    *,
    needs_item: bool = True,
) -> Cells:
    """Reads a table of `kind`, "views" or "shares". One of views may hold shares too."""
    main = kind == "views"
    kinds = ["views", "shares"] if main else [kind]
    facts, item = FACTS if main else (), ["item"] if needs_item else []
    required = [*item, "day", kind, *(x for x in kinds[1:] if x in renamed)]
    try:
        table = tables.read_table(
            source, wanted(["item", "day", *kinds, *facts], required, renamed, main=main)
        )
    except tables.MissingColumn as error:
        if (wide := _read_wide(source, renamed, main)) is None:
            raise error from None
        table = wide
    else:  # With one row for each item, `date` and `views` may be its upload and its total.
        if main and _all_differ(table.columns["item"]):
            table = _read_wide(source, renamed, main) or table
    columns, label = table.columns, source if isinstance(source, epath.Path) else "The table"
    num_rows = len(next(iter(columns.values())).values)
    if num_rows == 0:
        raise UserError(f"{label} has a header but no rows.")
    ids, row_item = arrow.from_texts([""]), np.zeros(num_rows, np.int32)
    if "item" in columns:
        ids, row_item = read_ids(columns["item"])
    own = {
        "ids": ids,
        "row_item": row_item,
        "facts": {x: columns[x] for x in facts if x in columns},
    }
    if "day" not in columns:
        return Cells(**own, **_by_day(table, row_item, kinds, label))
    day, dated = read_days(columns["day"], table.comma_locale)
    stated = {x: columns[x] for x in kinds if x in columns}
    grouped = table.comma_locale or numbers.points_group(list(stated.values()))
    counts = {x: read_counts(column, grouped) for x, column in stated.items()}
    return Cells(**own, item=row_item, day=day, dated=dated, counts=counts, place=columns["day"])


def _all_differ(ids: Column) -> bool:
    return len(pc.unique(event_table.as_text(ids))) == len(ids.values)


def _read_wide(
    source: "epath.Path | pd.DataFrame", renamed: Mapping[str, str], main: bool
) -> tables.Table | None:
    """The table, if it has `item` and columns for at least two days."""
    names = wanted(["item", *FACTS * main], ["item"], renamed, main=main).names
    try:
        table = tables.read_table(source, _ByDay(names, ["item"]))
    except tables.MissingColumn:
        return None
    return table if sum(name not in NAMES for name in table.columns) >= 2 else None


def _by_day(table: tables.Table, row_item: np.ndarray, kinds: list[str], label: object) -> dict:
    """The fields of `Cells` from a table with a column for each day. Blank cells are left out."""
    headers = {}
    for name, column in table.columns.items():
        kind, _, rest = name.partition(" ")
        if name not in NAMES and (kind or kinds[0]) in kinds:
            headers[kind or kinds[0], rest.rpartition(" ")[0]] = column
    texts = list(dict.fromkeys(text for _, text in headers))
    if not any(kind == kinds[0] for kind, _ in headers):
        raise UserError(f"{label} has no columns of {kinds[0]}, such as d1, d2 and so on.")
    header = Column("day", arrow.from_texts(texts), lambda _: f"{label}, header")
    day, dated = read_days(header, comma_locale=False)
    grids: dict[str, np.ndarray] = {}
    grouped = table.comma_locale or numbers.points_group(list(headers.values()))
    for (kind, text), column in headers.items():
        if kind not in grids:
            grids[kind] = np.full((len(row_item), len(texts)), np.nan)
        named = dataclasses.replace(column, name=f"day {text} count")
        grids[kind][:, texts.index(text)] = read_counts(named, grouped)
    row, position = np.nonzero(~np.isnan(grids[kinds[0]]))
    where = next(iter(headers.values())).where
    return {
        "item": row_item[row],
        "day": day[position],
        "dated": dated,
        "counts": {kind: grid[row, position] for kind, grid in grids.items()},
        "place": Column("day", arrow.take(header.values, position), lambda i: where(row[i])),
    }


def read_ids(column: Column) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids [items] in order of first appearance, and each row's [rows]."""
    ids, (item,) = arrow.encode(event_table.as_text(column))
    column.require(item >= 0, "is empty. Fill it in or remove the row.")
    for row in (0, len(item) - 1) if len(ids) > 1 else ():
        name = ids[int(item[row])].as_py().casefold().rstrip(":")
        if name in event_table.TOTALS and np.count_nonzero(item == item[row]) == 1:
            raise column.error(row, "looks like a row of totals. Remove it.")
    return ids, item


def read_days(column: Column, comma_locale: bool) -> tuple[np.ndarray, bool]:
    """Day numbers or dates [rows] as int64, and whether they are dates. A clock is ignored."""
    values = column.values
    if arrow.is_text(values):  # The date as written, whatever its offset from UTC.
        values = pc.replace_substring_regex(values, r"(:\d\d(?:\.\d+)?) ?[+-]\d\d:?\d\d$", r"\1")
    elif pa.types.is_timestamp(values.type):
        values = pc.local_timestamp(values)
    read = times.parse_times(dataclasses.replace(column, values=values), comma_locale=comma_locale)
    if read.dated:
        return (read.values // units.DAY).astype(np.int64), True
    column.require(
        (read.values % 1 == 0) & (read.values >= 0) & (read.values <= MAX_DAYS),
        f"is no day of an item's life, from 0 or 1 up to {MAX_DAYS:,}. Write dates as YYYY-MM-DD.",
    )
    return read.values.astype(np.int64), False


def read_counts(column: Column, comma_locale: bool) -> np.ndarray:
    """[rows] NaN where blank or marked as unknown."""
    column = event_table.without_unknown(column)
    counts = numbers.parse_numbers(column, comma_locale=comma_locale, whole=True)
    column.require(~(counts < 0), "is negative. Correct it, or leave it blank.")
    column.require(~(counts > 1e12), "is too large for one day's count.")
    return counts
