"""Cutting daily series at the moment of a forecast, with the promotion that is planned."""

import dataclasses
import logging
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import Series
from cascade_jax.data.daily import cells as daily_cells
from cascade_jax.data.daily.windows import Known, Windows, cut
from cascade_jax.data.messages import counted, name_some
from cascade_jax.data.tabular import inputs
from cascade_jax.data.tabular.sources import Column
from cascade_jax.errors import UserError
from cascade_jax.pipeline.kinds import plans
from cascade_jax.pipeline.kinds.daily import DailyScope
from cascade_jax.pipeline.kinds.interface import Answer, Asked
from cascade_jax.pipeline.question import Question

LATEST = "latest"

logger = logging.getLogger("cascade_jax")


class Part(NamedTuple):
    """`windows` for one call of the model, and their `rows` [windows] among the items."""

    rows: np.ndarray
    windows: Windows


def cut_items(scope: DailyScope, series: Series, seen: np.ndarray, plan: plans.Plan) -> list[Part]:
    """Cuts each item after its first `seen` [items] days, and says why any cannot be served.

    Those of which the same promotion is known are one part; the parts that know more come later.
    """
    window, horizon = scope.window, scope.horizon
    everyone, skipped = np.arange(len(series)), seen - window
    young = (skipped < 0) | (series.recorded[1] < seen)
    gapped = ~young & np.isnan(series.block(series.views, everyone, skipped, window)).any(axis=1)
    reasons = {
        f"the model needs the {window} days before the forecast, and they have too few. One "
        "trained with a shorter data.window can serve them": young,
        f"some of the {window} days before the forecast are missing": gapped,
    }
    for reason, which in reasons.items():
        if which.any():
            names = name_some(series.items.ids, np.flatnonzero(which))
            logger.warning(
                f"No figures for {which.sum():,} of {len(series):,} ({names}): {reason}."
            )
    rows = np.flatnonzero(~(young | gapped))
    past = cut(series, rows, skipped[rows], window, window).limited(scope.known)
    shares = np.full((len(rows), horizon), np.nan)
    shares[:, : past.known.share_days] = past.shares
    has_past = [~np.isnan(shares[:, :window]).any(axis=1), past.tweet_days == window]
    known = np.stack(np.broadcast_arrays(*has_past), axis=1) * window

    def promise(stream: int, planned: np.ndarray) -> None:
        """Marks a stream's future as known for the `planned` [served] items."""
        name, lacking = plan._fields[stream], planned & (known[:, stream] < window)
        if len(rows) and not planned.any():
            raise UserError(
                f"The plan has no {name} for any of these items in the days that are forecast, "
                f"which begin with {series.day_name(rows[0], seen[rows[0]])} for "
                f"{name_some(series.items.ids, rows[:1])}. Count its days as the input does."
            )
        if lacking.any():
            raise UserError(
                f"Planned {name} are judged against past ones, which the input lacks for "
                f"{name_some(series.items.ids, rows[lacking])}. Give those too."
            )
        if not planned.all():
            names = name_some(series.items.ids, rows[~planned])
            logger.warning(f"The plan has no {name} for {names}: forecast from the past alone.")
        known[planned, stream] = horizon

    tweets = past.tweets
    if plan.shares is not None:
        coming, stated = plans.planned_shares(plan.shares, series, seen, horizon - window)
        shares[:, window:], planned = coming[rows], stated[rows].sum(axis=1) > 0
        promise(0, planned)
        if left_out := np.count_nonzero(~stated[rows[planned]]):
            logger.warning(f"Days that the plan leaves out, taken to have no shares: {left_out:,}.")
    if plan.tweets is not None:
        ahead = plan.tweets.take(rows, seen[rows], horizon - window)
        promise(1, (plan.tweets.sizes[rows] > 0) & ahead.sizes.any())
        tweets = tweets.plus(ahead, window)
    own: dict[str, Any] = {"horizon": horizon, "tweet_days": horizon, "future_views": None}
    windows, parts = dataclasses.replace(past, shares=shares, tweets=tweets, **own), []
    for setting in np.unique(known, axis=0).tolist():
        some = np.flatnonzero((known == setting).all(axis=1))
        parts.append(Part(rows[some], windows.take(some).question(Known(*setting))))
    return parts


def _days_seen(scope: DailyScope, series: Series, question: Question) -> np.ndarray:
    """[items] how many of its days come before each item's forecast."""
    window, horizon, now = scope.window, scope.horizon, str(question.now).strip()
    if (
        question.horizon != ""
        and daily_dataset.parse_days(str(question.horizon), "horizon") != horizon
    ):
        raise UserError(
            f"A model of daily series serves only its own horizon, here {horizon} days. Train "
            "another with data.horizon, or move the forecast with --now or --age."
        )
    if now == "" and question.age == "":
        if window and (older := int((series.recorded[1] > window).sum())):
            logger.info(
                f"The record of {counted(older, 'item')} runs past day {window}; the forecast "
                f"ignores the rest. For the {horizon - window} days after an item's last, add "
                f"--now={LATEST}."
            )
        return np.full(len(series), window)
    if window == 0:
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


def ask(trained: Any, source: inputs.Source, question: Question, **fields: Any) -> Asked:
    """The columns are `views,views_low,views_high`, any others, and the days if they were moved."""
    if question.goal is not None and question.goal.relative:
        raise UserError("For daily series the threshold is a number of views, as in 10000.")
    if question.is_several or question.explain:
        raise UserError(
            "--explain, --ahead, --curve and lists of horizons are for cascades, and this is a "
            "model of daily series."
        )
    scope = trained.scope
    series = scope.read(source, **fields)
    seen, ahead = _days_seen(scope, series, question), scope.horizon - scope.window
    parts = cut_items(scope, series, seen, plans.read_plan(scope, question.plans, series, **fields))
    served = np.isin(np.arange(len(series)), [*part.rows for part in parts])
    moved = question.now != "" or question.age != ""

    def answer(part: Part) -> Answer:
        estimate, added = trained.model.explain(part.windows)
        return Answer(part.rows, trained.distribution(part.windows, estimate), added)

    def arrange(columns: dict[str, Any]) -> dict[str, Any]:
        own = {
            name: pa.array(np.round(x + 0.0, 6), mask=~served | np.isnan(x))
            for name, x in columns.items()
        }
        days = {"first_day": seen, "last_day": seen + ahead - 1} if moved else {}
        return own | {name: series.days(day, ~served) for name, day in days.items()}

    days = f"the next {ahead} days" if moved else f"days {scope.window + 1} to {scope.horizon}"
    return Asked(
        ids=series.items.ids,
        answers=map(answer, parts),
        observed=np.zeros(len(series)),
        is_open=served,
        blank=~served,
        arrange=arrange,
        overview=f"Forecast {served.sum():,} of {counted(len(series), 'item')}.",
        period=f"in {days}",
    )
