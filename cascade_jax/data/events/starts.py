"""Where the cascades of an event table begin: at a stated start, or else at their root rows."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import ANONYMOUS, counting
from cascade_jax.data.events.counting import Rows
from cascade_jax.data.events.recording import Recording
from cascade_jax.data.messages import IN_COLUMNS, Count, logger, quote, report_count
from cascade_jax.data.scale.whole import Whole
from cascade_jax.data.tabular import arrow, dates, ids, inputs, numbers, tables, times, units
from cascade_jax.data.tabular.dates import FIX
from cascade_jax.data.tabular.sources import Column
from cascade_jax.data.tabular.times import Times
from cascade_jax.errors import UserError

_STEPS = {"day": units.DAY, "hour": units.HOUR, "minute": units.MINUTE, "second": 1.0}
_FEWEST_CUT = 5  # Cascades that must begin before the first row for an export to count as cut.


def from_column(
    column: Column, cascade: np.ndarray, names: pa.Array, comma_locale: bool, *, every: bool = True
) -> Times:
    """[cascades] from a column whose rows belong to `cascade` [rows], or to none where -1.

    Unless `every` cascade needs a start, it is NaN for those that have none.
    """
    column = numbers.without_unknown(column)
    rows = column.filled & (cascade >= 0)
    column, unknown = column.filter(rows), np.full(len(names), np.nan)
    given = times.parse_days(column, comma_locale=comma_locale)
    start = ids.one_each(column, cascade[rows], given.values, unknown, "cascade")
    if every and len(missing := np.flatnonzero(np.isnan(start))):
        raise UserError(
            f"Cascade {quote(names[int(missing[0])].as_py())} has no start ({len(missing):,} in "
            "all). Give every cascade one, or remove their events."
        )
    return dataclasses.replace(given, values=start)


def items_wanted(renamed: Mapping[str, str], *required: str) -> tables.Wanted:
    """The columns of a table of items that have a role."""
    headers = {
        "cascade": [renamed.get("cascade", "cascade"), "cascade", "item"],
        "start": [renamed.get("start", "start")],
    }
    advice = {"start": "For its other columns to be used, name them in data.attributes."}
    return tables.Wanted(headers, ["cascade", *required], advice, **dates.spelling(renamed))


def from_items(
    items: inputs.Source, renamed: Mapping[str, str], names: pa.Array, *, every: bool = True
) -> Times:
    """[cascades] from a table of `cascade,start`."""
    table = tables.read_table(items, items_wanted(renamed, "start"), "The table of items")
    cascade = arrow.find(ids.as_text(table.columns["cascade"]), names)
    return from_column(table.columns["start"], cascade, names, table.comma_locale, every=every)


def to_recording(
    rows: Rows, time: Times, start: Times | None, unit: float | None, roots: str, whole: Whole
) -> Recording:
    """Decides whether times are moments or count from each cascade's start, and adds lost roots.

    Args:
        roots: The user's word that each cascade's root is its "first" row, or is "absent"; or "".
    """
    clock = time if start is None or time.dated else start
    found = Recording(
        rows=rows,
        origin=np.zeros(len(rows.ids)),
        unit_seconds=unit,
        dated=clock.dated,
        zone=clock.zone,
        timeless=time.timeless,
    )
    first = counting.root_times(rows)
    # Where a cascade usually has several rows without a parent, those are its direct reposts.
    marked = rows.linked and whole.exceeds("roots are marked", 1.5 * len(first), rows.is_root.sum())
    at_zero, rooted_count = np.count_nonzero(first == 0), np.count_nonzero(~np.isnan(first))
    from_zero = whole.decide("times are ages", _are_most, at_zero, rooted_count)
    if start is None or (time.dated and marked and whole.all("rooted", rooted_count == len(first))):
        if time.dated or not from_zero:
            return dataclasses.replace(found, guessed_roots=not rows.linked and roots != "first")
        logger.info("Times count from each cascade's own start.")
        return dataclasses.replace(found, origin=np.full(len(first), np.nan))

    moment = on_the_clock(start, time, unit)
    if not are_moments(rows, time, moment, whole, may_be=not from_zero):
        rooted = with_roots(rows, np.zeros(len(first)), marked)
        return dataclasses.replace(found, rows=rooted, origin=moment)
    if not (marked or roots == "absent"):
        is_first = (
            ~np.isnan(first) if roots == "first" else _is_truncated(moment, first, unit, whole)
        )
        moment = np.where(is_first, first, moment)
    is_cut = before_the_export(rows.cascade, rows.time, moment, rows.time.min(), whole)
    rooted = with_roots(rows, np.where(is_cut, np.nan, moment), marked)
    # From a day alone, the age of a later moment is known only to the day.
    vague = start.timeless and whole.exceeds(
        "roots are added", len(rooted.time) - len(rows.time), len(first) / 2
    )
    return dataclasses.replace(found, rows=rooted, timeless=time.timeless or vague)


def _are_most(counts: np.ndarray, totals: np.ndarray) -> bool:
    return bool(counts.sum() > max(totals.sum() / 2, 1))


def are_moments(
    rows: Rows, time: Times, start: np.ndarray, whole: Whole, *, may_be: bool = True
) -> bool:
    """Whether times are on the clock of the `start` [cascades], and not ages since then."""
    if time.dated:
        return True
    later = np.count_nonzero((rows.time >= start[rows.cascade]) & (rows.time != 0))
    found = may_be and whole.exceeds("times are moments", later, 0.75 * len(rows.time))
    logger.info(f"Times are read as {'moments, like' if found else 'ages since'} `start`.")
    return bool(found)


def _is_truncated(
    start: np.ndarray, first: np.ndarray, unit: float | None, whole: Whole
) -> np.ndarray:
    """[cascades] whose `start` is the time of their `first` row, less its last digits."""
    scale = unit or units.of_unix_time(float(np.median(start))) or math.nan
    seconds, lag = np.round(start * scale, 3), (first - start) * scale
    name = whole.decide("starts are truncated", _truncation, seconds, lag)
    if (step := _STEPS.get(name, 0)) > units.MINUTE:
        raise UserError(
            f"`start` gives only the {name}, so it is unclear whether a cascade's first row is "
            "its root or a repost. Give exact starts, or add roots=first or roots=absent to "
            f"{IN_COLUMNS}."
        )
    return (lag >= 0) & (lag < step)


def _truncation(start: np.ndarray, lag: np.ndarray) -> str:
    """The step that each `start` was cut to, if any, given its first row's `lag`; in seconds."""
    for name, step in _STEPS.items():
        within = (lag >= 0) & (lag < step)
        if np.ptp(start % step) != 0 or within.mean() < 0.75:
            continue
        # What was cut off is spread evenly over the step, unlike the wait for a first repost.
        share = lag[within] / step
        if step == 1 or (len(share) >= 10 and abs(share.mean() - 0.5) < 0.2 and share.std() > 0.15):
            return name
    return ""


def before_the_export(
    cascade: np.ndarray, time: np.ndarray, start: np.ndarray, began: float, whole: Whole
) -> np.ndarray:
    """[cascades] whose `start` is so long before collection `began` that they have lost events.

    Args:
        cascade: [rows] of the events that followed a start, like their `time`.
    """
    first = np.full(len(start), np.inf)
    np.minimum.at(first, cascade, time)
    early = start < whole.decide("the export's beginning", _cut_at, start, first, began)
    if early.any():
        logger.warning("Cascades that began before this export did: %s.", Count(early.sum()))
    return early


def _cut_at(start: np.ndarray, first: np.ndarray, began: np.ndarray) -> float:
    """When collection began, if that cut many cascades off from their `start`; else -inf."""
    lead = began.min() - start
    early, waits = lead > 0, (first - start)[(lead <= 0) & np.isfinite(first)]
    is_cut = early.sum() >= _FEWEST_CUT and len(waits)
    return began.min() if is_cut and np.median(lead[early]) > np.quantile(waits, 0.9) else -np.inf


def on_the_clock(start: Times, time: Times, unit: float | None) -> np.ndarray:
    """[cascades] the starts in the unit of the times."""
    if start.dated and unit is None:
        raise UserError(
            "The starts are date-times but the times are plain numbers. Name their unit with "
            "--time_unit (data.time_unit in a config), as in seconds or minutes."
        )
    if start.dated and time.dated and not start.timeless and times.clash(start.zone, time.zone):
        raise UserError(
            "Of the times and the starts, only one has a UTC offset, so they may be on different "
            "clocks. Give both their offset."
        )
    typical = float(np.median(start.values))
    own = 1.0 if start.dated else units.of_unix_time(typical)
    if time.dated and own is None:
        raise UserError(
            f"The times are date-times but the starts are plain numbers, such as {typical:g}. {FIX}"
        )
    if start.dated or time.dated:
        return start.values * (own or 1.0) / (unit or 1.0)
    theirs = units.of_unix_time(float(np.median(time.values)))
    if own and theirs and own != theirs:
        raise UserError(
            f"The times seem to be Unix {units.unit_name(theirs)} and the starts Unix "
            f"{units.unit_name(own)}. Use one unit for both, or write the starts as date-times."
        )
    return start.values


def with_roots(rows: Rows, start: np.ndarray, marked: bool, *, quietly: bool = False) -> Rows:
    """Gives a cascade without a `marked` root its row at `start` [cascades], or an anonymous one.

    Where `start` is NaN it gets neither.
    """
    is_root = rows.is_root & marked
    lacking = np.bincount(rows.cascade[is_root], minlength=len(start)) == 0
    if not lacking.any():
        return rows
    is_root |= lacking[rows.cascade] & (counting.elapsed(rows.time, start[rows.cascade]) == 0)
    lacking[rows.cascade[is_root]] = False
    added = np.flatnonzero(lacking & ~np.isnan(start))
    if not quietly:
        report_count("Cascades with no row at their start, given an anonymous root", len(added))

    def extended(column: np.ndarray, values: np.ndarray | float) -> np.ndarray:
        return np.append(column, np.full(len(added), values, column.dtype))

    return dataclasses.replace(
        rows,
        cascade=extended(rows.cascade, added),
        user=extended(rows.user, ANONYMOUS),
        time=extended(rows.time, start[added]),
        is_root=extended(is_root, True),
        columns={name: extended(x, math.nan) for name, x in rows.columns.items()},
    )
