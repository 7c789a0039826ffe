"""The tables that go with daily series: items, tweets, users, and plans of promotion."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from cascade_jax.data.daily import Items, Series, Tweets, checks
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.daily import table as daily_table
from cascade_jax.data.events import event_table
from cascade_jax.data.messages import logger, name_some
from cascade_jax.data.tabular import arrow, ids, inputs, sources, tables, times, units
from cascade_jax.errors import UserError

_FOR_ALL = "The plan has no `item` column, so it is taken as every item's."
_NOT_DAYS = re.compile(r"(?<![a-z])(h|hrs?|hours?|mins?|minutes?|s|secs?|seconds?|ms)(?![a-z])")
_NAME_UNIT = (
    "Name the unit with --time_unit (data.time_unit in a config), as in seconds, hours or days."
)


class Users(NamedTuple):
    """Who might tweet: `names` [users] text, `followers` [users], and `cohort` [users] text."""

    names: pa.Array
    followers: np.ndarray
    cohort: pa.Array


def _read(
    source: inputs.Source,
    kind: str,
    required: list[str],
    optional: Sequence[str],
    renamed: Mapping[str, str],
) -> tables.Table:
    wanted = daily_cells.wanted([*required, *optional], required, renamed)
    table = tables.read_table(source, wanted, f"The table of {kind}")
    table.report_unused()
    return table


def read_items(
    source: inputs.Source,
    renamed: Mapping[str, str],
    items: Items | None = None,
    *,
    bare: bool = False,
) -> Items:
    """Adds a table's `channel`, `category` and `start` to `items`, by default those it lists.

    It may lack all three if it is `bare`, as when it is there for its attributes.
    """
    table = _read(source, "items", ["item"], daily_cells.ITEM_COLUMNS, renamed)
    table.require_rows()
    column = table.columns["item"]
    if items is None:
        names, item = ids.read_ids(column)
        return daily_table.with_item_columns(Items.named(names), table.columns, item)
    if len(table.columns) == 1 and not bare:
        raise UserError(f"{table.label} has no column channel, category or start.")
    item = arrow.find(ids.as_text(column), items.ids)
    if len(absent := np.setdiff1d(np.arange(len(items)), item)):
        logger.warning(f"{table.label} does not list {name_some(items.ids, absent)}.")
    return daily_table.with_item_columns(items, table.columns, item)


def read_tweets(
    source: inputs.Source,
    renamed: Mapping[str, str],
    series: Series,
    unit: str,
    ahead: int = 0,
    *,
    needs_item: bool = True,
) -> Tweets:
    """Reads `item,time` and perhaps `followers,user`. A number counts from its item's day 0.

    Tweets may reach `ahead` days past the series without casting doubt on their unit.
    """
    required = ["item", "time"] if needs_item else ["time"]
    table = _read(source, "tweets", required, ("item", "followers", "user"), renamed)
    columns = table.columns
    if "item" in columns:
        item = arrow.find(ids.as_text(columns["item"]), series.items.ids)
    else:
        row, item = daily_table.for_every_item(np.arange(len(columns["time"])), series)
        columns |= {name: x.take(row) for name, x in columns.items()}
        logger.warning(_FOR_ALL)
    if len(item) == 0:
        return Tweets.none(len(series))
    if (item < 0).all():
        raise UserError(f"{table.label} names none of the daily table's items.")
    time = _days_since_start(table, renamed.get("time", ""), item, series, unit, ahead)
    followers = event_table.read_followers(table)
    followers = np.full(len(item), np.nan) if followers is None else followers
    users, (user,) = arrow.encode(_text_or_null(table, "user", len(item)), sort=True)

    repeated = pd.DataFrame({"item": item, "user": user, "time": time}).duplicated().to_numpy()
    dropped = {"about other items": item < 0}
    dropped["before their item's first day"] = (item >= 0) & (time < 0)
    dropped["repeated"] = (item >= 0) & (time >= 0) & repeated & (user >= 0)
    if reasons := [f"{x.sum():,} {why}" for why, x in dropped.items() if x.any()]:
        logger.warning(f"Tweets left out: {', '.join(reasons)}.")
    kept = ~np.any(list(dropped.values()), axis=0)
    return Tweets.of(len(series), item[kept], time[kept], followers[kept], user[kept], users)


def _text_or_null(table: tables.Table, name: str, count: int) -> pa.Array:
    """[count] a column of ids that the table may lack."""
    text = ids.as_text(table.columns[name]) if name in table.columns else pa.nulls(count)
    return arrow.chained([text], pa.string()).combine_chunks()


def _days_since_start(
    table: tables.Table, header: str, item: np.ndarray, series: Series, unit: str, ahead: int
) -> np.ndarray:
    """[tweets] days since their `item` [tweets] began; `header` is the time column's own name."""
    column = table.columns["time"]
    read = times.parse_times(column, comma_locale=table.comma_locale)
    seconds = 1.0 if read.dated else units.parse_unit(unit or "days")
    days = read.values * seconds / units.DAY
    # Of Unix time, more days have passed than any item has been followed for.
    if read.dated or (unit and days.min() > max(10_000, series.sizes.max())):
        origin = np.where(item < 0, 0, series.first_date[item])
        column.require(
            ~np.isnan(origin),
            "is a moment, but its item's days are numbered. Give each item's `start`, or give "
            "times as days since the item's first day began.",
        )
        return (read.values * seconds - origin * units.DAY) / units.DAY
    if not unit:
        if _NOT_DAYS.search(header.lower()):
            raise UserError(f"{table.label}: {header!r} seems not to be in days. {_NAME_UNIT}")
        reach, own = 1.5 * series.sizes.max() + ahead, np.where(item < 0, 0, days)
        if np.count_nonzero(own > reach) > np.count_nonzero(item >= 0) / 100:
            problem = f"is far past the items' last day if it is in days. {_NAME_UNIT}"
            raise column.error(int(own.argmax()), problem)
        if (likelier := checks.likelier_unit(series, item, days)) != units.DAY:
            raise UserError(
                f"{table.label}: the times follow the views more closely as "
                f"{units.unit_name(likelier)} than as days. {_NAME_UNIT}"
            )
        logger.info(
            "Tweets' times are read as days since their item's first day began, up to "
            f"{own.max():,.1f}; --time_unit names another unit."
        )
    return days


def read_users(source: inputs.Source, renamed: Mapping[str, str]) -> Users:
    """Reads `user,followers` and perhaps `cohort`."""
    table = _read(source, "users", ["user", "followers"], ("cohort",), renamed)
    table.require_rows()
    columns = table.columns
    names, user = ids.read_ids(columns["user"])
    columns["user"].require(user == np.arange(len(user)), "is listed twice. Remove one row.")
    counts = daily_cells.read_counts({"followers": columns["followers"]}, table.comma_locale)
    followers = counts["followers"]
    columns["followers"].require(~np.isnan(followers), "is unknown. Fill it in or remove the row.")
    return Users(names, followers, _text_or_null(table, "cohort", len(user)))


@sources.within_memory()
def read_promotion(
    source: inputs.Source, renamed: Mapping[str, str], series: Series, unit: str, ahead: int
) -> daily_cells.Cells | Tweets:
    """Reads a plan: shares by day or else single tweets, for each item or for all."""
    try:
        cells = daily_cells.read_cells(source, renamed, "shares", needs_item=False)
    except tables.MissingColumn as error:
        try:
            return read_tweets(source, renamed, series, unit, ahead, needs_item=False)
        except tables.MissingColumn:
            raise UserError(
                f"{error} A plan has the columns item,day,shares or item,time,followers."
            ) from None
    if "item" not in cells.table.columns:
        logger.warning(_FOR_ALL)
    return cells
