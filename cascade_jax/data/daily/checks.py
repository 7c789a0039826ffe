"""Daily numbers that are not what they seem: running totals, part of a day, or hours for days."""

import time
from collections.abc import Collection

import numpy as np

from cascade_jax.data.daily import Series
from cascade_jax.data.messages import IN_COLUMNS, logger, name_some
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError

_CORRECTION = 0.02  # The share by which a total is sometimes corrected downwards.
_LEAST_TOTALS = 0.01  # Fewer of the items than this may simply be growing.
_RECENT_DAYS = 28
_LEAST_SHORTFALL = 0.15  # Of a last day's log views.
_STANDARD_DEVIATIONS = 4
_LOG_ODDS = 10.0  # The evidence that it takes to doubt the tweets' unit.


def refuse_running_totals(series: Series, declared: Collection[str]) -> None:
    """Refuses counts that hardly ever fall, and whose gains shrink as often as daily counts do.

    Args:
        declared: The counts, `views` or `shares`, that the user says are each day's own.
    """
    for name, counts in {"views": series.views, "shares": series.shares}.items():
        if counts is None or name in declared:
            continue
        stated = np.flatnonzero(~np.isnan(counts))
        item = np.searchsorted(series.offsets, stated, side="right") - 1
        steps = np.where(np.diff(item) == 0, np.diff(counts[stated]), np.nan)
        gains = steps / np.diff(stated)
        kinds = [~np.isnan(steps), gains > 0, gains < 0, steps < -_CORRECTION * counts[stated[:-1]]]
        # A steady ramp is no total, but may be a test.
        kinds.append(np.append((np.diff(gains) < -1) & (gains[:-1] > 0), False)[: len(gains)])
        tallies = np.array([np.bincount(item[:-1][x], minlength=len(series)) for x in kinds])
        _, rises, falls, _, shrinking = tallies
        totals = (rises >= 20) & (falls <= rises / 20) & (shrinking >= rises / 10)
        days, rises, falls, drops, shrinking = tallies.sum(axis=1)
        steady = falls <= rises / 5 and drops <= rises / 50 and shrinking >= rises / 10
        if steady and rises >= np.clip(days / 2, 4, 20):
            totals[:] = True
        if totals.any() and totals.mean() >= _LEAST_TOTALS:
            rises, falls = tallies[1:3, totals].sum(axis=1)
            raise UserError(
                f"The {name} of {name_some(series.items.ids, np.flatnonzero(totals))} rise on "
                f"{rises:,} days and fall on {falls:,}, so they look like running totals. "
                + (
                    f"If they are, say so with total_views=NAME in {IN_COLUMNS}. "
                    if name == "views"
                    else "Give each day's own: its total less that of the day before. "
                )
                + f"If they are each day's own already, say it with --columns daily_{name}={name}, "
                "with the column's name on the right."
            )


def without_unfinished_days(series: Series) -> Series:
    """Leaves out days from today on, and last days that fall far short of those before."""
    lengths, today = series.sizes, time.time() // units.DAY
    unfinished = series.dated and (series.first_date + lengths > today).any()
    if unfinished and not _is_simulated(series, today):
        lengths = np.clip(today - series.first_date, 0, lengths).astype(np.int64)
    uncut = np.flatnonzero((lengths == series.sizes) & (lengths > 0))
    end = (series.first_date + lengths)[uncut]
    latest = uncut[end == end.max(initial=0)] if series.dated else uncut[:0]
    for rows in (uncut, latest) if len(latest) >= 3 else (uncut,):
        if len(rows) and _falls_short(series, rows):
            lengths[rows] -= 1
            break
    if len(cut := np.flatnonzero(lengths < series.sizes)) == 0:
        return series
    logger.warning(
        f"The last day of {name_some(series.items.ids, cut)} seems not to have been over, so it is "
        f"left out. If it was, add last_day=whole to {IN_COLUMNS}."
    )
    return series.take(np.arange(len(series)), lengths)


def _is_simulated(series: Series, today: float) -> bool:
    """Whether so many views lie in the future that the dates are not real, as in a simulation."""
    viewed = np.flatnonzero(series.views > 0)
    item = np.searchsorted(series.offsets, viewed, side="right") - 1
    future = series.first_date[item] + viewed - series.offsets[item] > today + 1
    return np.nanmin(series.first_date) >= today or future.sum() > max(10, len(viewed) / 100)


def _falls_short(series: Series, rows: np.ndarray) -> bool:
    """Whether items [rows] typically drop on their last day by far more than on any recent one."""
    first = series.sizes[rows] - _RECENT_DAYS
    logs = np.log1p(series.block(series.views, rows, first, _RECENT_DAYS))
    for lag in (1, 7):  # Against the day before, and the same day of the week before.
        change = logs[:, lag:] - logs[:, :-lag]
        change = change[:, ~np.isnan(change).all(axis=0)]
        if change.shape[1] > 7:
            *usual, last = np.nanmedian(change, axis=0)
            margin = max(_STANDARD_DEVIATIONS * np.std(usual), _LEAST_SHORTFALL)
            if last < min(np.median(usual), 0) - margin:
                return True
    return False


def likelier_unit(series: Series, item: np.ndarray, since: np.ndarray) -> float:
    """The seconds in a day, unless tweets follow the views far more closely in a smaller unit.

    Args:
        item: [tweets] each one's, or -1.
        since: [tweets] numbers from the beginning of its item's first day.
    """
    usable = (item >= 0) & (since >= 0) & (series.sizes[item] > 0)
    item, since = item[usable], since[usable]
    if len(item) == 0 or since.max() == 0:
        return units.DAY
    rate = np.nan_to_num(series.views) + 1
    before = np.append(0, np.cumsum(rate))
    first, last_day = series.offsets[item], series.sizes[item] - 1

    def log_likelihood(unit: float) -> float:
        """Of the times, if tweets come in proportion to views until the latest of them."""
        days, reach = (x * unit / units.DAY for x in (since, since.max()))
        own, end = (np.minimum(x, last_day).astype(np.int64) for x in (days, reach))
        total = before[first + end] - before[first] + (reach - end) * rate[first + end]
        return float(np.log(rate[first + own] * reach / total).sum())

    # Zero is the score of tweets that come evenly, whatever the views.
    scores = {unit: log_likelihood(unit) for unit in (units.HOUR, units.MINUTE)}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > max(log_likelihood(units.DAY), 0) + _LOG_ODDS else units.DAY
