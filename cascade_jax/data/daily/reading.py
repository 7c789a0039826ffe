"""Daily series from wherever they are: tables, a folder of them, or a platform's export."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np
from etils import epath

from cascade_jax.data import platforms
from cascade_jax.data.daily import Items, Series, blank_texts, checks, sides, table, totals
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.events import attributes, event_table
from cascade_jax.data.messages import logger
from cascade_jax.data.ragged import select
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.tabular import arrow, dates, inputs, sources, tables
from cascade_jax.data.tabular.inputs import Source
from cascade_jax.errors import UserError

# What the tables in a folder may be called.
_STEMS = {
    "views": ("daily", "views"),
    "shares": ("shares",),
    "items": ("items", "videos"),
    "tweets": ("tweets",),
}
_TOTALS = "total_views"
# Naming a column so says that it holds each day's own counts, or totals, whatever they look like.
_DECLARED = {"daily_views": "views", "daily_shares": "shares", _TOTALS: "views"}
_SETTINGS = (dates.DATE_ORDER, dates.UTC_OFFSET, event_table.LAST_DAY, event_table.MISSING_DAYS)
_SUFFIXES = (".csv", ".tsv", ".parquet")


def parse_columns(columns: str | Mapping[str, str]) -> dict[str, str]:
    """Reads `item=video,day=when` as our names to the tables'."""
    known = (*daily_cells.NAMES, *_DECLARED, *_SETTINGS)
    return event_table.parse_columns(columns, known, "item=clip,day=when")


def by_role(columns: Mapping[str, str]) -> dict[str, str]:
    """What `parse_columns` read, with `daily_views` and `total_views` as `views`."""
    return {_DECLARED.get(ours, ours): x for ours, x in columns.items() if _DECLARED.get(ours) != x}


def tables_in(folder: epath.Path) -> dict[str, epath.Path]:
    """The tables of a folder, by their role."""
    paths = {
        role: inputs.first_existing(folder / f"{x}{suffix}" for x in stems for suffix in _SUFFIXES)
        for role, stems in _STEMS.items()
    }
    return {role: path for role, path in paths.items() if path}


@sources.within_memory()
def read_series(
    source: Source,
    *,
    columns: str | Mapping[str, str] = "",
    items: Source | None = None,
    tweets: Source | None = None,
    time_unit: str = "",
    unstarted: bool = False,
    ahead: int = 0,
    request: attributes.Request | None = None,
) -> Series:
    """Reads daily series as docs/reference/formats.md describes, and logs what they lack.

    Args:
        source: One or more tables, or a folder that holds one and those that go with it.
        time_unit: Of tweets' times that are plain numbers; days by default.
        unstarted: Whether a list of items without any days will do.
        ahead: How many days past the series its tweets may be expected to reach.
        request: The attributes to read. By default, those that a platform's reader offers.
    """
    columns = parse_columns(columns)
    renamed, request = by_role(columns), request or attributes.Request()
    given = {"views": source, "items": items, "tweets": tweets}
    found = {role: x for role, each in given.items() if (x := inputs.resolve(each)) is not None}
    if "views" not in found:
        raise UserError("Say where the daily table is with --config.data.path=FILE.")
    if is_daily_folder(found["views"]):
        found = tables_in(found.pop("views")) | found
    try:
        cells, listed, columns = _read_main(inputs.parts(found["views"]), columns)
    except daily_cells.NoRows as error:
        logger.warning(str(error))
        return Series.unstarted(Items.named(blank_texts(0)))
    except tables.MissingColumn:
        if not unstarted:
            raise
        cells, listed = None, sides.read_items(found["views"], renamed)
    if "items" in found:
        listed = sides.read_items(found["items"], renamed, listed, bare=bool(request.kinds))
    listed = _with_attributes(
        listed, [found[x] for x in ("items", "views") if x in found], renamed, request
    )
    stated = {x: arrow.is_filled(getattr(listed, x)) for x in ("channel", "category")}
    for name, filled in (stated | {"start": ~np.isnan(listed.uploaded)}).items():
        if name in renamed and not filled.any():
            raise tables.MissingColumn(f"No table gives a {name} in a column {renamed[name]!r}.")
    if cells is None or (unstarted and np.isnan(cells.counts["views"]).all()):
        series = Series.unstarted(listed)
    elif _TOTALS in columns:
        series = table.to_series(totals.to_days(cells, listed), listed)
    else:
        series = table.to_series(cells, listed, columns.get(event_table.MISSING_DAYS, ""))
    if "shares" in found:
        shares = daily_cells.read_cells(found["shares"], renamed, "shares")
        series = table.with_shares(series, shares)
    checks.refuse_running_totals(series, [_DECLARED[x] for x in columns if x in _DECLARED])
    if not columns.keys() & {event_table.LAST_DAY, _TOTALS}:
        series = checks.without_unfinished_days(series)
    if "tweets" in found:
        read = sides.read_tweets(found["tweets"], renamed, series, time_unit, ahead)
        series = dataclasses.replace(series, tweets=read)
    if np.any(series.sizes):
        table.report(series, advise=not columns.keys() & {_TOTALS, event_table.MISSING_DAYS})
    return series


def _with_attributes(
    items: Items, sources: list[Source], renamed: Mapping[str, str], request: attributes.Request
) -> Items:
    """Each is taken from a platform's reader, or else from the first table that has it."""
    found = attributes.from_platform(items.attributes, request)
    wanted = daily_cells.wanted(["item", *daily_cells.ITEM_COLUMNS], ["item"], renamed)
    for source in sources:
        left, is_main = request.less(found), source is sources[-1]
        if left.kinds or (left.training and not is_main):
            with contextlib.suppress(tables.MissingColumn):  # An export has no such columns.
                own = dataclasses.replace(left, own=left.own and not is_main)
                found |= attributes.from_items(source, wanted, own, items.ids, key="item")
    if request.training:
        attributes.check_found(request, found)
    return dataclasses.replace(items, attributes=found)


def _read_main(
    parts: list[inputs.Part], columns: dict[str, str]
) -> tuple[daily_cells.Cells, Items, dict[str, str]]:
    """Its cells, its items, and the `columns` with what the table itself declares."""
    renamed, own = by_role(columns), {}
    platform = platforms.recognise(parts)
    if platform and platform.shape != "daily":
        raise tables.MissingColumn(f"{parts[0]} is events from {platform.name}, not daily views.")
    if platform and not (_TOTALS in columns or renamed.keys() & {"item", "day", "views", "shares"}):
        platform.announce((export := platform.read(parts)).skipped)
        cells = daily_cells.to_cells(export.table)
        own = select(export.attributes, np.unique(cells.row_item, return_index=True)[1])
        columns = {"daily_views": "views", event_table.MISSING_DAYS: platform.zeros} | columns
    elif _TOTALS in columns:
        cells = totals.read_readings(parts, renamed)
    else:
        try:
            cells = daily_cells.read_cells(parts, renamed)
        except tables.MissingColumn:
            if "views" in renamed or not _has(parts[0], _TOTALS):
                raise
            return _read_main(parts, columns | {_TOTALS: _TOTALS})
    items = dataclasses.replace(Items.named(cells.ids), attributes=own)
    return cells, table.with_item_columns(items, cells.table.columns, cells.row_item), columns


def _has(part: inputs.Part, *names: str) -> bool:
    return tables.has(part, tables.Wanted({name: [name] for name in names}, names))


def is_daily(source: Source, columns: str | Mapping[str, str] = "") -> bool:
    """Whether an input is daily series, by its own columns or by those that are named."""
    try:
        named = parse_columns(columns)
    except UserError:
        return False
    if not named.keys() <= set(event_table.COLUMNS) or is_daily_folder(source):
        return True
    if "time" in named or not (parts := inputs.parts(source)) or _has(parts[0], "cascade", "time"):
        return False
    if platform := platforms.recognise(parts):
        return platform.shape == "daily"
    return daily_cells.is_daily(parts[0])


def is_daily_folder(source: Source) -> bool:
    """Whether it is a folder that holds a daily table under its usual name."""
    return inputs.is_folder(path := inputs.resolve(source)) and "views" in tables_in(path)


def refuse_cluster(engine: Engine | None) -> None:
    """Daily series are not divided."""
    if engine and engine.scheduler:
        raise UserError("--scheduler is for events. Daily series are read on this machine.")


def refuse_end(end: object) -> None:
    """Refuses the one reading field that only cascades have."""
    if end not in ("", None):
        raise UserError("A daily series ends on its last day, so it takes no --end (data.end).")
