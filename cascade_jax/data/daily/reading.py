"""Daily series from wherever they are: a table, or a folder of tables."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from etils import epath

from cascade_jax.data.daily import Items, Series, checks, sides, table
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.events import event_table, reading
from cascade_jax.data.tabular import arrow, dates, sources, tables
from cascade_jax.errors import UserError

# What the tables in a folder may be called.
_STEMS = {
    "views": ("daily", "views"),
    "shares": ("shares",),
    "items": ("items", "videos"),
    "tweets": ("tweets",),
}
# Naming a column so says that its counts are each day's own, however much they look like totals.
_DECLARED_DAILY = {"daily_views": "views", "daily_shares": "shares"}
_SUFFIXES = (".csv", ".tsv", ".parquet")


def parse_columns(columns: str | Mapping[str, str]) -> dict[str, str]:
    """Reads `item=video,day=when` as our names to the tables'."""
    known = (*daily_cells.NAMES, *_DECLARED_DAILY, dates.DATE_ORDER, event_table.LAST_DAY)
    return event_table.parse_columns(columns, known, "item=clip,day=when")


def by_role(columns: Mapping[str, str]) -> dict[str, str]:
    """What `parse_columns` read, with `daily_views` as `views`."""
    return {
        _DECLARED_DAILY.get(ours, ours): x
        for ours, x in columns.items()
        if _DECLARED_DAILY.get(ours) != x
    }


def tables_in(folder: epath.Path) -> dict[str, epath.Path]:
    """The tables of a folder, by their role."""
    paths = {
        role: sources.first_existing(folder / f"{x}{suffix}" for x in stems for suffix in _SUFFIXES)
        for role, stems in _STEMS.items()
    }
    return {role: path for role, path in paths.items() if path}


@sources.within_memory()
def read_series(
    source: reading.Source,
    *,
    columns: str | Mapping[str, str] = "",
    items: reading.Source | None = None,
    tweets: reading.Source | None = None,
    time_unit: str = "",
    unstarted: bool = False,
    ahead: int = 0,
) -> Series:
    """Reads daily series as docs/formats.md describes, and logs what is missing from them.

    Args:
        source: A table, or a folder that holds it and those that go with it.
        time_unit: Of tweets' times that are plain numbers; days by default.
        unstarted: Whether a list of items without any days will do.
        ahead: How many days past the series its tweets may be expected to reach.
    """
    columns = parse_columns(columns)
    renamed = by_role(columns)
    given = {"views": source, "items": items, "tweets": tweets}
    found = {role: x for role, each in given.items() if (x := reading.resolve(each)) is not None}
    if "views" not in found:
        raise UserError("Say where the daily table is with --config.data.path=FILE.")
    if isinstance(folder := found["views"], epath.Path) and folder.is_dir():
        del found["views"]
        found = tables_in(folder) | found
        if "views" not in found:
            raise UserError(f"The folder {folder} holds no daily.csv or views.csv. Name a file.")
    try:
        cells = daily_cells.read_cells(found["views"], renamed)
        listed = table.with_item_columns(
            Items.named(cells.ids), cells.table.columns, cells.row_item
        )
    except tables.MissingColumn:
        if not unstarted:
            raise
        cells, listed = None, sides.read_items(found["views"], renamed)
    if "items" in found:
        listed = sides.read_items(found["items"], renamed, listed)
    stated = {x: arrow.is_filled(getattr(listed, x)) for x in ("channel", "category")}
    for name, filled in (stated | {"start": ~np.isnan(listed.uploaded)}).items():
        if name in renamed and not filled.any():
            raise tables.MissingColumn(f"No table gives a {name} in a column {renamed[name]!r}.")
    if cells is None or (unstarted and np.isnan(cells.counts["views"]).all()):
        series = Series.unstarted(listed)
    else:
        series = table.to_series(cells, listed)
    if "shares" in found:
        shares = daily_cells.read_cells(found["shares"], renamed, "shares")
        series = table.with_shares(series, shares)
    checks.refuse_running_totals(series, [_DECLARED_DAILY.get(x, "") for x in columns])
    if event_table.LAST_DAY not in columns:
        series = checks.without_unfinished_days(series)
    if "tweets" in found:
        read = sides.read_tweets(found["tweets"], renamed, series, time_unit, ahead)
        series = dataclasses.replace(series, tweets=read)
    if np.any(series.sizes):
        table.report(series)
    return series


def is_daily(source: reading.Source) -> bool:
    """Whether a table has the columns of daily series under their usual names."""
    try:
        daily_cells.read_cells(reading.resolve(source), {})
    except tables.MissingColumn as error:
        return error.column == "views"  # It has `item` and `day`.
    return True


def is_daily_folder(source: reading.Source) -> bool:
    """Whether it is a folder that holds a daily table."""
    return isinstance(path := reading.resolve(source), epath.Path) and "views" in tables_in(path)


def refuse_end(end: object) -> None:
    """Refuses the one reading field that only cascades have."""
    if end not in ("", None):
        raise UserError("A daily series ends on its last day, so it takes no --end (data.end).")
