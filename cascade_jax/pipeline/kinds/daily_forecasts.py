"""Cutting daily series at the moment of a forecast, with the promotion that is planned."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import Series, Tweets
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.daily.windows import Known, Windows, cut
from cascade_jax.data.events.moments import NOW
from cascade_jax.data.messages import counted, name_some
from cascade_jax.data.tabular import inputs, units
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError
from cascade_jax.models.daily.interface import serves_any_age
from cascade_jax.models.daily.last_week import WEEK
from cascade_jax.pipeline.kinds import plans
from cascade_jax.pipeline.kinds.daily import DailyScope
from cascade_jax.pipeline.kinds.interface import (
    MAX_ROWS,
    Answer,
    Asked,
    Asking,
    Trails,
    in_parts,
    too_many_rows,
)
from cascade_jax.pipeline.question import Question

LATEST = "latest"

logger = logging.getLogger("cascade_jax")


class Part(NamedTuple):
    """`windows` for one call of the model, and their `rows` [windows] among the items."""

    rows: np.ndarray
    windows: Windows


def usable_days(
    scope: DailyScope,
    series: Series,
    seen: np.ndarray,
    *,
    any_age: bool,
    item: np.ndarray | None = None,
) -> np.ndarray:
    """[asked] how many days before day `seen` [asked] a forecast reads, or -1 for none.

    A model that serves `any_age` reads all that there are, or at least a week since a missing one.

    Args:
        item: [asked] indices into the series; repeats are allowed. By default each is asked about
            once, and those that cannot be served are reported.
    """
    reports, item = item is None, np.arange(len(series)) if item is None else item
    window, (first, last) = scope.window, series.recorded[:, item]
    # For each position among all days, how many in a row before it are on record.
    place = np.arange(len(series.views) + 1)
    run = place - np.maximum.accumulate(place * np.append(True, np.isnan(series.views)))
    within = np.where(seen > series.sizes[item], 0, seen.clip(0))
    whole = np.minimum(run[series.offsets[item] + within], np.minimum(within, window))
    young = (last < seen) | (seen < (0 if any_age else window))
    least = (
        np.where(whole == seen - first, np.minimum(seen, 1), min(WEEK, window))
        if any_age
        else window
    )
    gapped = ~young & (whole < least) & (seen > 0)
    lacking = f"the model needs the {window} days before the forecast, and they have too few"
    if any_age:
        lacking = "their record does not reach the day of the forecast"
    reasons = {
        f"{lacking}. With --now={LATEST}, rnn_mas serves items of any age": young,
        f"some of the {np.max(least, initial=0)} days before the forecast are missing": gapped,
    }
    for reason, which in reasons.items():
        if reports and which.any():
            names = name_some(series.items.ids, np.flatnonzero(which))
            logger.warning(
                f"No figures for {which.sum():,} of {len(series):,} ({names}): {reason}."
            )
    return np.where(young | gapped, -1, whole)


def cut_items(
    scope: DailyScope,
    series: Series,
    seen: np.ndarray,
    days: np.ndarray,
    ahead: np.ndarray,
    plan: plans.Plan,
    item: np.ndarray | None = None,
) -> Iterator[Part]:
    """Cuts items after their first `seen` days, to forecast so many `ahead` from `usable_days`.

    All three are [asked], like `item`, which is as in `usable_days` and goes with no plan. Those
    that are alike in these and in the promotion that is known are one part; the parts that know
    more come later.
    """
    item = np.arange(len(series)) if item is None else item
    rows = np.flatnonzero((days >= 0) & (ahead > 0))
    longest, planned = int(ahead[rows].max(initial=1)), np.zeros((len(item), 2), bool)
    coming, tweets = np.broadcast_to(0.0, (len(item), longest)), Tweets.none(len(item))

    def promise(stream: int, has_plan: np.ndarray) -> None:
        """Marks a stream's future as known for the items that have a plan [items]."""
        name, planned[:, stream] = plan._fields[stream], has_plan
        if len(rows) and not has_plan[rows].any():
            raise UserError(
                f"The plan has no {name} for any of these items in the days that are forecast, "
                f"which begin with {series.day_name(rows[0], seen[rows[0]])} for "
                f"{name_some(series.items.ids, rows[:1])}. Count its days as the input does."
            )
        if not has_plan[rows].all():
            names = name_some(series.items.ids, rows[~has_plan[rows]])
            logger.warning(f"The plan has no {name} for {names}: forecast from the past alone.")

    if plan.shares is not None:
        coming, stated = plans.planned_shares(plan.shares, series, seen, longest)
        promise(0, stated.any(axis=1))
        if left_out := np.count_nonzero(~stated[rows[planned[rows, 0]]]):
            logger.warning(f"Days that the plan leaves out, taken to have no shares: {left_out:,}.")
    if plan.tweets is not None:
        tweets = plan.tweets.take(np.arange(len(series)), seen, longest)
        promise(1, (plan.tweets.sizes > 0) & tweets.sizes[rows].any())

    def alike(rows: np.ndarray, window: int, ahead: int) -> Iterator[Part]:
        horizon = window + ahead
        past = cut(series, item[rows], seen[rows] - window, window, window).limited(scope.known)
        shares = np.full((len(rows), window), np.nan)
        shares[:, : past.known.share_days] = past.shares
        has_past = [~np.isnan(shares).any(axis=1), past.tweet_days == window]
        known = np.stack(np.broadcast_arrays(*has_past), axis=1) * window
        for name, lacking in zip(plan._fields, (planned[rows] & (known < window)).T, strict=True):
            if lacking.any():
                raise UserError(
                    f"Planned {name} are judged against past ones, which the input lacks for "
                    f"{name_some(series.items.ids, rows[lacking])}. Give those too."
                )
        known[planned[rows]] = horizon
        own: dict[str, Any] = {"horizon": horizon, "tweet_days": horizon, "future_views": None}
        own["shares"] = np.hstack([shares, coming[rows, :ahead]])
        windows = dataclasses.replace(
            past, tweets=past.tweets.plus(tweets.take(rows), window), **own
        )
        for setting in np.unique(known, axis=0).tolist():
            some = np.flatnonzero((known == setting).all(axis=1))
            yield Part(rows[some], windows.take(some).question(Known(*setting)))

    kinds, kind = np.unique([days[rows], ahead[rows]], axis=1, return_inverse=True)
    groups = [(rows[kind == k], *x) for k, x in enumerate(kinds.T.tolist())]
    return (
        *alike(some, *x) for own, *x in groups for some in in_parts(own, np.full(len(own), sum(x)))
    )


def _spans(scope: DailyScope, question: Question, seen: np.ndarray, *, any_age: bool) -> np.ndarray:
    """[items, steps] the days that each row covers, ascending; none if its horizon is past."""
    own = scope.horizon - scope.window
    ages = sorted({daily_dataset.parse_days(x, "horizon") for x in question.horizons})
    asked = sorted({daily_dataset.parse_days(x, "span") for x in question.spans} or {own})
    spans = np.tile(asked, (len(seen), 1))
    if ages and ages != [scope.horizon]:  # The model's own horizon moves with the forecast.
        asked, spans = ages, np.array(ages)[None] - seen[:, None]
    if not any_age and (
        asked != [own] or spans.shape[1] > 1 or (spans != own).any() or question.curve
    ):
        raise UserError(
            f"This model serves only its own horizon, here {scope.horizon} days: {own} ahead. "
            "Train rnn_mas, which serves any, or move the forecast with --now or --age."
        )
    if asked[0] < 1 or asked[-1] > scope.horizon:
        raise UserError(
            f"A horizon or span must be from 1 day to the model's horizon ({scope.horizon}). For "
            "more, train with a longer data.horizon."
        )
    if question.curve:
        spans = np.minimum(np.arange(1, spans.max(initial=1) + 1)[None], spans[:, -1:])
    if spans.size > MAX_ROWS:
        raise too_many_rows(spans.size)
    return spans


def _days_seen(
    scope: DailyScope, series: Series, question: Question, *, any_age: bool
) -> np.ndarray:
    """[items] how many of its days come before each item's forecast."""
    window, horizon, now = scope.window, scope.horizon, str(question.now).strip()
    if now == "" and question.age == "":
        if window and (older := int((series.recorded[1] > window).sum())):
            logger.info(
                f"The record of {counted(older, 'item')} runs past day {window}; the forecast "
                f"ignores the rest. For the {horizon - window} days after an item's last, add "
                f"--now={LATEST}."
            )
        return np.full(len(series), 0 if any_age and not series.sizes.any() else window)
    if window == 0 and series.sizes.any() and str(question.age) not in ("0", "0d"):
        raise UserError(
            "A cold start forecasts an item's first days, so it takes no --now or --age."
        )
    if now == "":
        age = daily_dataset.parse_days(str(question.age), "age")
        if age > daily_cells.MAX_DAYS:
            raise UserError(f"--age is at most {daily_cells.MAX_DAYS:,} days, not {question.age}.")
        return np.full(len(series), age)
    if now.lower() == LATEST:
        return series.recorded[1]
    if now.lower() == NOW:  # Today is not over, so yesterday is the last day observed.
        now = str(np.datetime64(int(time.time() // units.DAY) - 1, "D"))
    column = Column(
        "day",
        pa.array([now.encode(errors="replace")], pa.string()),
        lambda _: f"--now (a day, or {LATEST})",
    )
    (day,), dated = daily_cells.read_days(column, comma_locale=False)
    if not dated:
        return np.full(len(series), day + 1 - series.first_number)
    if np.isnan(series.first_date).any():
        raise UserError("--now is a date, but the days are numbered. Give a number, or `start`.")
    return (day + 1 - series.first_date).astype(np.int64)


def ask(trained: Any, source: inputs.Source, question: Question, **fields: Any) -> Asking:
    """The columns are `views,views_low,views_high`, any others, and the days if they were moved."""
    if question.goal is not None and question.goal.relative:
        raise UserError("For daily series the threshold is a number of views, as in 10000.")
    if question.explain:
        raise UserError(
            "--explain is for cascades and totals, and this is a model of daily series."
        )
    scope, any_age = trained.scope, serves_any_age(trained.model)
    series = scope.read(source, unstarted=any_age or scope.window == 0, **fields)
    if trained.is_packaged and question.now == question.age == "":  # It has no window of its own.
        question = dataclasses.replace(question, now=LATEST)
    seen = _days_seen(scope, series, question, any_age=any_age)
    plan = plans.read_plan(scope, question.plans, series, **fields)
    return ask_at(trained, series, None, seen, question, plan)


def ask_at(
    trained: Any,
    series: Series,
    item: np.ndarray | None,
    seen: np.ndarray,
    question: Question,
    plan: plans.Plan,
) -> Asking:
    """Asks about each `item` [asked], as in `usable_days`, after its first `seen` [asked] days."""
    scope, any_age = trained.scope, serves_any_age(trained.model)
    spans = _spans(scope, question, seen, any_age=any_age)
    moved = question.now != "" or question.age != "" or item is not None
    days = usable_days(
        scope, series, seen, any_age=any_age and (moved or not seen.any()), item=item
    )
    item = np.arange(len(series)) if item is None else item
    parts, steps = cut_items(scope, series, seen, days, spans[:, -1], plan, item), spans.shape[1]
    each = np.repeat(np.arange(len(item)), steps)
    blank = days[each] < 0
    model = trained.model.adapted(series, item, seen) if trained.is_packaged else trained.model

    def answers(part: Part) -> Iterator[Answer]:
        rows, windows = part
        if steps == 1:
            estimate, added = model.explain(windows)
            yield Answer(rows, trained.distribution(windows, estimate), added)
            return
        own = spans[rows[0]]  # Those of a part have the same longest span, and so all the same.
        wanted = np.unique(own[own > 0]).tolist()
        estimates = dict(zip(wanted, model.along(windows, wanted), strict=True))
        for step in np.flatnonzero(own > 0):
            found = trained.distribution(windows.sooner(own[step]), estimates[own[step]])
            yield Answer(rows * steps + step, found, {})

    def arrange(columns: dict[str, Any]) -> dict[str, Any]:
        ahead, own = spans.ravel(), {}
        if question.is_several:
            own = {
                "ahead": pa.array(ahead.clip(0)),
                "horizon": pa.array(seen[each] + ahead, mask=blank),
            }
        for name, x in columns.items():
            own[name] = pa.array(np.round(x + 0.0, 6), mask=blank | np.isnan(x))
        if moved or question.is_several:
            ends = {"first_day": seen[each], "last_day": seen[each] + ahead - 1}
            own |= {
                x: series.days(day, blank | (ahead <= 0), item[each]) for x, day in ends.items()
            }
        return own

    def trails(points: int) -> Trails:
        """The running total of the days that the forecast read."""
        read = days.clip(0)
        first = series.offsets[item] + np.where(days > 0, seen - days, 0)
        places = first[:, None] + np.outer(read, np.linspace(0, 1, points))
        total = np.cumulative_sum(np.nan_to_num(series.views), include_initial=True)
        sizes = np.interp(places, np.arange(len(total)), total) - total[first, None]
        return Trails(sizes, read / np.maximum(read + spans[:, -1], 1))

    longest = spans.max(initial=0)
    period = (
        f"the next {longest} days"
        if moved
        else f"days {seen.max(initial=0) + 1} to {seen.max(initial=0) + longest}"
    )
    asked = Asked(
        ids=series.items.ids,
        source=item[each],
        answers=(*answers(part) for part in parts),
        observed=np.zeros(len(each)),
        is_open=~blank & (spans.ravel() > 0),
        blank=blank,
        arrange=arrange,
        trails=trails,
        steps=steps,
    )
    return Asking(
        count=len(item),
        each=lambda work, *columns: iter([(slice(None), work(asked, *columns))]),
        overview=f"Forecast {np.count_nonzero(days >= 0):,} of {counted(len(series), 'item')}.",
        period=f"in {period}",
        targets=[f"ahead {x[0]}" if len(np.unique(x)) == 1 else "" for x in spans.T],
    )
