"""Event tables: a row for each post, repost or citation."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import attributes, links, readings, starts
from cascade_jax.data.events.counting import Rows
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import IN_COLUMNS, logger, printable, quote, report_count
from cascade_jax.data.scale.whole import Whole
from cascade_jax.data.tabular import arrow, ids, inputs, numbers, tables, times
from cascade_jax.data.tabular.dates import DATE_ORDER, ORDER_NAMES, UTC_OFFSET
from cascade_jax.data.tabular.sources import EMPTY, Column
from cascade_jax.errors import UserError

_ROLES = ("cascade", "user", "parent", "time", "followers", "post", "parent_post", "start", "total")
_LINKS = ("parent", "parent_post")
_NOT_OF_ROOTS = (*_LINKS, "followers")  # A file of roots alone may lack them.
ROOTS = "roots"  # Declares that each cascade's root is its `first` row, or is `absent`.
LAST_DAY = "last_day"  # `last_day=whole` declares that a daily table's last day was over.
MISSING_DAYS = "missing_days"  # `missing_days=zero`: a daily table leaves out days without views.
EVENT = "event"  # What to count in an export of Twitter.
_CHOICES = {
    DATE_ORDER: ORDER_NAMES,
    ROOTS: ("first", "absent"),
    EVENT: ("retweet", "reply"),
    LAST_DAY: ("whole",),
    MISSING_DAYS: ("zero",),
}
COLUMNS = (*_ROLES, DATE_ORDER, UTC_OFFSET, ROOTS, EVENT)  # What `columns` may name.
_CORRECTION = 0.05  # The share by which a counter is sometimes corrected downwards.
_COUNTER = re.compile(
    r"^(?!.*id(_str)?$).*(count|total|cumul|num_|view|play|like|favou?r|score|point|vote|star(s|gaz)|share|"
    r"retweet|repost|comment|repl(y|ies)|download|citations|cited_by|subscri|follow|popular|"
    r"value|size)",
    re.IGNORECASE,
)
# One cascade is not assumed, since a column of ids under another name would then merge them all.
_ADVICE = {"cascade": "Links between posts will also do: post=NAME,parent_post=NAME."}


def parse_columns(
    columns: str | Mapping[str, str],
    known: Sequence[str] = COLUMNS,
    example: str = "cascade=tweet_id,time=created_at",
) -> dict[str, str]:
    """Reads text like the `example` as our names, which must be `known`, to the table's."""
    if isinstance(columns, str):
        pairs = [pair.partition("=")[::2] for pair in columns.split(",") if pair.strip()]
        columns = {ours.strip().lower(): theirs.strip() for ours, theirs in pairs}
    if not isinstance(columns, Mapping):
        raise UserError(f"columns is a dict, or text as in {example!r}, not {columns!r}.")
    for ours, theirs in columns.items():
        if ours not in known or not theirs or not isinstance(theirs, str):
            raise UserError(
                f"Cannot use {quote(f'{ours}={theirs}')} in {IN_COLUMNS}. "
                f"Write as in {example}, with one of {', '.join(known)} on the left."
            )
        if theirs not in _CHOICES.get(ours, [theirs]):
            raise UserError(f"Unknown {ours} {quote(theirs)}. Use {', '.join(_CHOICES[ours])}.")
    return dict(columns)


def names_in(columns: Mapping[str, str]) -> list[str]:
    """The main table's columns that are named, without the settings and what `items` may hold."""
    others = (*_CHOICES, UTC_OFFSET, "start")
    return [theirs for ours, theirs in columns.items() if ours not in others]


def lasting(columns: Mapping[str, str]) -> dict[str, str]:
    """Those of training's `columns` that hold for later files too."""
    return {ours: theirs for ours, theirs in columns.items() if ours not in (ROOTS, LAST_DAY)}


def read_event_table(
    source: inputs.Source,
    renamed: Mapping[str, str],
    items: inputs.Source | None,
    unit: float | None,
    request: attributes.Request,
    whole: Whole,
    *,
    expect_numbers: bool = False,
) -> Recording:
    """Reads the events, and each cascade's start from them or from `items`.

    Numbers of an unknown unit are refused if they look like dates, unless `expect_numbers`.
    """
    table, facts = _read_table(source, renamed, items is not None, request)
    columns, comma_locale = table.columns, table.comma_locale
    if len(table) == 0:
        return Recording.empty()
    if "cascade" not in columns:
        logger.info("There is no cascade column, so a cascade is the post at the top of a chain.")
    time, unit = _read_time(columns.pop("time"), comma_locale, unit, expect_numbers)
    followers = read_followers(table)
    is_counter = "total" in columns and ("total" in renamed or not _are_acts(columns, whole))
    total = readings.read_totals(table) if is_counter else None
    if is_counter:  # Whoever is named beside a reading is no participant.
        columns = {name: x for name, x in columns.items() if name in ("cascade", "start")}
    has_posts, started = "post" in columns, "start" in columns or items is not None
    linking = [columns[x].filled for x in _LINKS if facts and x in columns]
    rows, cascade = links.read_rows(columns, time.values, followers, whole, started=started)
    if facts:
        has_parent = np.logical_or.reduce([np.zeros(len(cascade), bool), *linking])
        own = attributes.from_roots(facts, comma_locale, cascade, time.values, has_parent, whole)
        rows = dataclasses.replace(rows, attributes=own)
    attributes.report_unused(table, request)
    if not (
        is_counter or has_posts or rows.linked or _users_differ(rows.cascade, rows.user, whole)
    ):
        _refuse_counter(table, rows)
    start = None
    if "start" in columns:
        start = starts.from_column(columns.pop("start"), cascade, rows.ids, comma_locale)
    elif items is not None:
        start = starts.from_items(items, renamed, rows.ids)
    elif not (rows.linked or is_counter):
        logger.info(
            "No parents are given, so each cascade's earliest event is its root and the rest "
            "hang from it."
        )
    arrow.release(len(cascade))
    clock = time, start, unit, renamed.get(ROOTS, ""), whole
    found = (
        starts.to_recording(rows, *clock)
        if total is None
        else readings.to_recording(rows, total, *clock)
    )
    return dataclasses.replace(found, num_rows=len(cascade))


def _wanted(renamed: Mapping[str, str], has_items: bool, keys: Sequence[str]) -> tables.Wanted:
    named = [x for x in renamed if x in _ROLES and not (x == "start" and has_items)]
    usual, required = {name: [name] for name in _ROLES}, [*keys, "time", *named]
    wanted = tables.Wanted.renaming(usual, renamed, required, _ADVICE, strictly=True)
    some = [x for x in required if x in _NOT_OF_ROOTS]
    every = [x for x in required if x not in some]
    return dataclasses.replace(wanted, required=every, somewhere=some)


def all_wanted(
    parts: Sequence[inputs.Part],
    renamed: Mapping[str, str],
    has_items: bool,
    request: attributes.Request,
) -> tables.Wanted:
    """Every column that `read_event_table` may look at, in a table that names its cascades."""
    wanted = attributes.beside(_wanted(renamed, has_items, ["cascade"]), request, parts)[0]

    def header(part: inputs.Part) -> list[str]:
        return [*x.header for x in tables.choose(tables.sheets(part, wanted), wanted)]

    found = wanted.find(header(parts[0])).keys()
    if found & {"post", "total"} or found >= {"user", "parent"}:
        return wanted
    unused = (*wanted.unused(header(x)) for x in parts)
    counts = {f"other {x}": [x] for x in unused if _COUNTER.search(x)}
    both = {"names": {**wanted.names, **counts}, "prose": [*wanted.prose, *counts]}
    return dataclasses.replace(wanted, **both)  # type: ignore[arg-type]


def _read_table(
    source: inputs.Source, renamed: Mapping[str, str], has_items: bool, request: attributes.Request
) -> tuple[tables.Table, attributes.Columns]:
    """Without a `cascade` column, links between posts will do."""

    def read(*keys: str) -> tuple[tables.Table, attributes.Columns]:
        table, facts = attributes.read_table(source, _wanted(renamed, has_items, keys), request)
        table.report_unused()
        report_count("Rows with none of the columns, skipped", np.count_nonzero(~table.filled))
        return table, facts

    try:
        return read("cascade")
    except tables.MissingColumn as error:
        with contextlib.suppress(tables.MissingColumn):
            return read("post", "parent_post")
        raise error from None


def _are_acts(columns: Mapping[str, Column], whole: Whole) -> bool:
    """Whether rows are people's acts, beside which a `total` is only a figure at collection."""
    is_linked = any(x in columns and columns[x].filled.any() for x in _LINKS)
    if "cascade" not in columns or whole.any("acts are linked", is_linked):
        return True
    if "user" not in columns:
        return False
    (_, (cascade,)), (_, (user,)) = (
        arrow.encode(ids.as_text(columns[x])) for x in ("cascade", "user")
    )
    return _users_differ(cascade, user, whole)


def _users_differ(cascade: np.ndarray, user: np.ndarray, whole: Whole) -> bool:
    """Whether any cascade has more than one user; both are [rows]."""
    someone = np.zeros(cascade.max() + 1, user.dtype)
    someone[cascade] = user
    return whole.any("users differ", (user != someone[cascade]).any())


def _refuse_counter(table: tables.Table, rows: Rows) -> None:
    """Where nothing tells rows apart, refuses them if they have a count that keeps rising."""
    for column in table.other_columns(_COUNTER.search):
        try:
            (count,) = numbers.parse_counts([column], table.comma_locale)
        except UserError:
            continue
        order = np.lexsort([count, rows.time, rows.cascade])
        count, within = count[order], np.diff(rows.cascade[order]) == 0
        steps, slack = np.diff(count)[within], _CORRECTION * count[:-1][within]
        rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < -slack)
        if rises >= 2 and falls <= rises / 4 and (steps > 1).any():  # Steps of 1 number events.
            raise UserError(
                f"{table.label} seems to hold readings of a counter, since {quote(column.name)} "
                f"keeps rising within a cascade. If so, add total={printable(column.name)} to "
                f"{IN_COLUMNS}. If these "
                "rows are events, remove that column, or name their users with user=NAME."
            )


def _read_time(
    column: Column, comma_locale: bool, unit: float | None, expect_numbers: bool
) -> tuple[times.Times, float | None]:
    if pa.types.is_duration(column.values.type):
        column.require(column.filled, EMPTY)
        return times.Times(times.ticks_to_seconds(column.values), dated=False), 1.0
    time = times.parse_times(column, comma_locale=comma_locale)
    if unit is None and not (time.dated or expect_numbers):
        times.check_plain_numbers(column, time.values)
    return time, 1.0 if time.dated else unit


def read_followers(table: tables.Table) -> np.ndarray | None:
    """Pops the `followers` [rows], NaN where unknown. A column with no count is as good as none."""
    if "followers" not in table.columns:
        return None
    (followers,) = numbers.parse_counts([table.columns.pop("followers")], table.comma_locale)
    report_count("Negative follower counts taken as unknown", np.count_nonzero(followers < 0))
    known = followers >= 0
    return np.where(known, followers, np.nan).astype(np.float32) if known.any() else None
