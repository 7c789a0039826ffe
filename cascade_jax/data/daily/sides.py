"""The tables that go with daily series: items, tweets, users, and plans of promotion."""

import dataclasses
import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from etils import epath
lazy import pandas as pd

from cascade_jax.data.daily import Items, Series, Tweets, checks
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.daily import table as daily_table
from cascade_jax.data.events import event_table
from cascade_jax.data.tabular import arrow, ids, sources, tables, times, units
from cascade_jax.errors import UserError

_FOR_ALL = "The plan has no `item` column, so it is taken as every item's."
_NOT_DAYS = re.compile(r"(?<![a-z])(h|hrs?|hours?|mins?|minutes?|s|secs?|seconds?|ms)(?![a-z])")
_NAME_UNIT = (
    "Name the unit with --time_unit (data.time_unit in a config), as in seconds, hours or days."
)

logger = logging.getLogger("cascade_jax")


class Users(NamedTuple):
    """Who might tweet: `names` [users] text, `followers` [users], and `cohort` [users] text."""

    names: pa.Array
    followers: np.ndarray
    cohort: pa.Array


def _read(
    source: epath.Path | pd.DataFrame,
    kind: str,
    required: list[str],
    optional: tuple[str, ...],
    renamed: Mapping[str, str],
) -> tables.Table:
    wanted = daily_cells.wanted([*required, *optional], required, renamed)
    table = tables.read_table(source, wanted, f"The table of {kind}")
    table.report_unused(wanted)
    return table


def read_items(
    source: epath.Path | pd.DataFrame, renamed: Mapping[str, str], items: Items | None = None
) -> Items:
    """Adds a table's `channel`, `category` and `start` to `items`, by default those it lists."""
    table = _read(source, "items", ["item"], daily_cells.FACTS, renamed)
    table.require_rows()
    column, facts = table.columns.pop("item"), table.columns
    if items is None:
        names, item = ids.read_ids(column)
        return daily_table.with_facts(Items.named(names), facts, item)
    if not facts:
        raise UserError(f"{table.label} has no column channel, category or start.")
    item = arrow.find(ids.as_text(column), items.ids)
    if len(absent := np.setdiff1d(np.arange(len(items)), item)):
        logger.warning(f"{table.label} does not list {daily_table.name_some(items.ids, absent)}.")
    return daily_table.with_facts(items, facts, item)


def read_tweets(
    source: epath.Path | pd.DataFrame,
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
    if "item" in table.columns:
        item = arrow.find(ids.as_text(table.columns["item"]), series.items.ids)
    else:
        row, item = daily_table.for_every_item(np.arange(len(table.columns["time"].values)), series)
        table = dataclasses.replace(
            table, columns={k: x.take(row) for k, x in table.columns.items()}
        )
        logger.warning(_FOR_ALL)
    columns = table.columns
    if len(item) == 0:
        return Tweets.none(len(series))
    if (item < 0).all():
        raise UserError(f"{table.label} names none of the daily table's items.")
    time = _days_since_start(table, renamed.get("time", ""), item, series, unit, ahead)
    followers = None
    if "followers" in columns:
        followers = event_table.read_followers(columns["followers"], table.comma_locale)
    if followers is None:
        followers = np.full(len(item), np.nan)
    user_text = ids.as_text(columns["user"]) if "user" in columns else pa.nulls(len(item))
    users, (user,) = arrow.encode(user_text, sort=True)

    order = np.lexsort([user, time, item])
    repeated = np.zeros(len(item), bool)
    repeated[order[1:]] = np.all([np.diff(x[order]) == 0 for x in (user, time, item)], axis=0)
    dropped = {"about other items": item < 0}
    dropped["before their item's first day"] = (item >= 0) & (time < 0)
    dropped["repeated"] = (item >= 0) & (time >= 0) & repeated & (user >= 0)
    if reasons := [f"{x.sum():,} {why}" for why, x in dropped.items() if x.any()]:
        logger.warning(f"Tweets left out: {', '.join(reasons)}.")
    kept = ~np.any(list(dropped.values()), axis=0)
    return Tweets.of(len(series), item[kept], time[kept], followers[kept], user[kept], users)


def _days_since_start(
    table: tables.Table, header: str, item: np.ndarray, series: Series, unit: str, ahead: int
) -> np.ndarray:
    column = table.columns["time"]
    read = times.parse_times(column, comma_locale=table.comma_locale)
    seconds = 1.0 if read.dated else units.parse_unit(unit or "days")
    days = read.values * seconds / units.DAY
    # Of Unix time, more days have passed than any item has been followed for.
    if read.dated or (unit and days.min() > max(10_000, series.lengths.max())):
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
        reach, own = 1.5 * series.lengths.max() + ahead, np.where(item < 0, 0, days)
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


def read_users(source: epath.Path | pd.DataFrame, renamed: Mapping[str, str]) -> Users:
    """Reads `user,followers` and perhaps `cohort`."""
    table = _read(source, "users", ["user", "followers"], ("cohort",), renamed)
    table.require_rows()
    columns = table.columns
    names, user = ids.read_ids(columns["user"])
    columns["user"].require(user == np.arange(len(user)), "is listed twice. Remove one row.")
    counts = daily_cells.read_counts({"followers": columns["followers"]}, table.comma_locale)
    followers = counts["followers"]
    columns["followers"].require(~np.isnan(followers), "is unknown. Fill it in or remove the row.")
    cohort = ids.as_text(columns["cohort"]) if "cohort" in columns else pa.nulls(len(user))
    return Users(names, followers, arrow.whole(cohort.cast(pa.string())))


@sources.within_memory()
def read_promotion(
    source: epath.Path | pd.DataFrame,
    renamed: Mapping[str, str],
    series: Series,
    unit: str,
    ahead: int,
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
    if not arrow.is_filled(cells.ids).any():
        logger.warning(_FOR_ALL)
    return cells
