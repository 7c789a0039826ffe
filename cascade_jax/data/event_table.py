"""Event tables: a row for each post, repost or citation."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from etils import epath
lazy import pandas as pd

from cascade_jax.data import arrow, counting, ids, numbers, tables, times
from cascade_jax.data.counting import Rows
from cascade_jax.data.dates import DATE_ORDER, ORDER_NAMES
from cascade_jax.data.events import ANONYMOUS
from cascade_jax.data.recording import Recording
from cascade_jax.data.sources import EMPTY, Column, quote
from cascade_jax.errors import UserError

_ROLES = ("cascade", "user", "parent", "time", "followers", "post", "parent_post", "start")
COLUMNS = (*_ROLES, DATE_ORDER)  # What `columns` may name.
# Not assumed, since a column of ids under another name would then merge all cascades into one.
_ADVICE = {"cascade": "If all rows are one cascade, add that column, with the same id in each."}

logger = logging.getLogger("cascade_jax")


def parse_columns(
    columns: str | Mapping[str, str],
    known: Sequence[str] = COLUMNS,
    example: str = "cascade=tweet_id,time=created_at",
) -> dict[str, str]:
    """Reads text like the `example` as our names, which must be `known`, to the table's."""
    if isinstance(columns, str):
        pairs = [pair.partition("=")[::2] for pair in columns.split(",") if pair.strip()]
        columns = {ours.strip().lower(): theirs.strip() for ours, theirs in pairs}
    for ours, theirs in columns.items():
        if ours not in known or not theirs:
            raise UserError(
                f"Cannot use {quote(f'{ours}={theirs}')} in --columns (data.columns in a config). "
                f"Write as in {example}, with one of {', '.join(known)} on the left."
            )
    if columns.get(DATE_ORDER, ORDER_NAMES[0]) not in ORDER_NAMES:
        raise UserError(
            f"Unknown {DATE_ORDER} {quote(columns[DATE_ORDER])}. Use {', '.join(ORDER_NAMES)}."
        )
    return dict(columns)


def read_event_table(
    source: epath.Path | pd.DataFrame,
    renamed: Mapping[str, str],
    items: epath.Path | pd.DataFrame | None,
    unit: float | None,
    *,
    expect_numbers: bool = False,
) -> Recording:
    """Reads the events, and each cascade's start from them or from `items`.

    Numbers of an unknown unit are refused if they look like dates, unless `expect_numbers`.
    """
    named = (x for x in renamed if x in _ROLES and (x != "start" or items is None))
    required = ["cascade", "time", *named]
    usual = {name: [name] for name in _ROLES}
    wanted = tables.Wanted.renaming(usual, renamed, required, _ADVICE, strictly=True)
    table = tables.read_table(source, wanted)
    table.require_rows("events")
    table.report_unused(wanted)
    columns, comma_locale = table.columns, table.comma_locale

    # Columns are popped so that their text is freed as soon as it has been read.
    names, cascade = ids.read_ids(columns.pop("cascade"))
    time, unit = _read_time(columns.pop("time"), comma_locale, unit, expect_numbers)
    followers = None
    if "followers" in columns:
        followers = read_followers(columns.pop("followers"), comma_locale)
    start = None
    if "start" in columns:
        start = _read_start(columns.pop("start"), cascade, names, comma_locale)
    elif items is not None:
        start = _read_items(items, renamed, names)

    rows = _link_rows(columns, names, cascade, time.values)
    pa.default_memory_pool().release_unused()
    return _place(dataclasses.replace(rows, followers=followers), time.dated, start, unit)


def _read_time(
    column: Column, comma_locale: bool, unit: float | None, expect_numbers: bool
) -> tuple[times.Times, float | None]:
    if pa.types.is_duration(column.values.type):
        column.require(arrow.is_filled(column.values), EMPTY)
        return times.Times(times.ticks_to_seconds(column.values), dated=False), 1.0
    time = times.parse_times(column, comma_locale=comma_locale)
    if unit is None and not (time.dated or expect_numbers):
        times.check_plain_numbers(column, time.values)
    return time, 1.0 if time.dated else unit


def read_followers(column: Column, comma_locale: bool) -> np.ndarray | None:
    """[rows] NaN where unknown. A column with no count at all is as good as none."""
    (followers,) = numbers.parse_counts([column], comma_locale)
    if negative := np.count_nonzero(followers < 0):
        logger.info(f"Negative follower counts taken as unknown: {negative:,}.")
    known = followers >= 0
    return np.where(known, followers, np.nan).astype(np.float32) if known.any() else None


def _read_start(
    column: Column, cascade: np.ndarray, names: pa.Array, comma_locale: bool
) -> times.Times:
    """[cascades] from a column whose rows belong to `cascade` [rows], or to none where -1."""
    column = numbers.without_unknown(column)
    rows = np.flatnonzero(arrow.is_filled(column.values) & (cascade >= 0))
    column, unknown = column.take(rows), np.full(len(names), np.nan)
    given = times.parse_days(column, comma_locale=comma_locale)
    start = ids.one_each(column, cascade[rows], given.values, unknown, "cascade")
    if len(missing := np.flatnonzero(np.isnan(start))):
        raise UserError(
            f"Cascade {quote(names[int(missing[0])].as_py())} has no start ({len(missing):,} in "
            "all). Give every cascade one, or remove their events."
        )
    return times.Times(start, given.dated)


def _read_items(
    items: epath.Path | pd.DataFrame, renamed: Mapping[str, str], names: pa.Array
) -> times.Times:
    headers = {
        "cascade": [renamed.get("cascade", "cascade"), "cascade", "item"],
        "start": [renamed.get("start", "start")],
    }
    wanted = tables.Wanted(headers, list(headers), date_order=renamed.get(DATE_ORDER, ""))
    table = tables.read_table(items, wanted, "The table of items")
    cascade = arrow.find(ids.as_text(table.columns["cascade"]), names)
    return _read_start(table.columns["start"], cascade, names, table.comma_locale)


def _link_rows(
    columns: dict[str, Column], names: pa.Array, cascade: np.ndarray, time: np.ndarray
) -> Rows:
    """Works out who took each row from whom, consuming `columns`."""
    by_post = "parent_post" in columns and ("post" in columns or "parent" not in columns)
    if by_post and "post" not in columns:
        raise UserError(
            "The table has `parent_post` but no `post` column for it to refer to. "
            "Name one with --columns post=NAME (data.columns in a config)."
        )
    linked = by_post or "parent" in columns
    if linked:
        columns |= ids.without_null(columns, "parent_post" if by_post else "parent")
    nobody = pa.nulls(len(time), pa.string())
    user_text = ids.as_text(columns.pop("user")) if "user" in columns else nobody
    if by_post:
        users, (user,) = arrow.encode(user_text, sort=True)
        del user_text
        user, is_root, parent = _follow_posts(columns, cascade, time, user, len(users))
    elif "parent" in columns:
        parent_text = ids.undo_floats(columns.pop("parent"), user_text)
        users, (user, parent) = arrow.encode(user_text, parent_text, sort=True)
        is_root = parent < 0
    else:
        logger.info(
            "There is no parent column, so each cascade's earliest event is its root "
            "and the rest hang from it."
        )
        users, (user,) = arrow.encode(user_text, sort=True)
        is_root, parent = np.ones(len(time), bool), user
    _report_null_user(users, user)
    link_row = np.flatnonzero(~is_root).astype(np.int32)
    return Rows(
        ids=names,
        users=users,
        cascade=cascade,
        user=user,
        time=time,
        is_root=is_root,
        link_row=link_row,
        link_user=parent[link_row],
        linked=linked,
    )


def _report_null_user(users: pa.Array, user: np.ndarray) -> None:
    """`NA` is a name like any other, but hardly that of the busiest user."""
    counts = np.bincount(user + 1, minlength=2)[1:]
    busiest = users[counts.argmax() : counts.argmax() + 1]
    if counts.max() > 1 and arrow.matches(busiest, numbers.UNKNOWN).any():
        logger.warning(
            f"Warning: {counts.max():,} rows have the user {quote(busiest[0].as_py())}, who counts "
            "once in a cascade. If that means unknown, leave those cells empty."
        )


def _follow_posts(
    columns: dict[str, Column],
    cascade: np.ndarray,
    time: np.ndarray,
    user: np.ndarray,
    num_users: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turns links between posts into links between their authors.

    Returns:
        All [rows]: the user, with anonymous authors numbered by post from `num_users` on; whether
        the row is a root; and the parent's user, or ANONYMOUS if that post is absent or later.
    """
    post_text = ids.as_text(columns.pop("post"))
    parent_text = ids.undo_floats(columns.pop("parent_post"), post_text)
    anonymous = user == ANONYMOUS
    posts, (post, parent_post) = arrow.encode(post_text, parent_text, sort=bool(anonymous.any()))
    del post_text, parent_text
    user = np.where(anonymous & (post >= 0), num_users + post, user)

    row_of_post = np.full(len(posts) + 1, -1, np.int32)
    row_of_post[post] = np.arange(len(post))
    if np.count_nonzero(row_of_post[:-1] >= 0) == np.count_nonzero(post >= 0):
        source = row_of_post[parent_post]
    else:  # Ids repeat, perhaps once in every cascade. Within one, the earliest row is the post.
        base = cascade.astype(np.int64) * (len(posts) + 1)
        order = np.lexsort([user, time, base + post])
        source = order[counting.search((base + post)[order], base + parent_post)]
    usable = (post[source] == parent_post) & (cascade[source] == cascade) & (time[source] <= time)
    return user, parent_post < 0, np.where(usable, user[source], ANONYMOUS)


def _place(rows: Rows, dated: bool, start: times.Times | None, unit: float | None) -> Recording:
    """Decides whether times are moments, or count from each cascade's own start."""
    first = counting.root_times(rows)
    half = np.count_nonzero(~np.isnan(first)) / 2
    origin = np.zeros(len(first))
    if start is None:
        if not dated and np.count_nonzero(first == 0) > max(half, 1):
            logger.info("Times count from each cascade's own start.")
            origin[:] = np.nan
    elif dated or np.count_nonzero((first == start.values) & (first != 0)) > half:
        logger.info("The times are moments already, so `start` is not used.")
    elif not start.dated:
        origin = start.values
    elif unit is None:
        raise UserError(
            "The starts are date-times but the times are plain numbers. Name their unit with "
            "--time_unit (data.time_unit in a config), as in seconds or minutes."
        )
    else:
        return dataclasses.replace(
            _place(rows, False, times.Times(start.values / unit, False), unit), dated=True
        )
    return Recording(rows=rows, origin=origin, unit_seconds=unit, dated=dated)
