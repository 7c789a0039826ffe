"""The history of some daily series, laid out for a backtest; see `History`.

As in a forecast, the threshold is a number of views within a span of days. So an item reaches it
on the first day that ends a run of that many days, or fewer, with so many views.
"""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data import daily_dataset, names
from cascade_jax.data.daily import Series
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.data.messages import counted
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError
from cascade_jax.models.daily.interface import serves_any_age
from cascade_jax.models.daily.last_week import WEEK
from cascade_jax.pipeline.kinds import daily, plans
from cascade_jax.pipeline.kinds.daily import DailyScope
from cascade_jax.pipeline.kinds.daily_forecasts import ask_at
from cascade_jax.pipeline.kinds.interface import Replay, regular_checks
from cascade_jax.pipeline.question import Question


def test_period(dataset: DailyDataset) -> tuple[Series, np.ndarray]:
    """The test items, from the day on which training's windows of them end."""
    barred = np.full(len(dataset.series), np.inf)
    barred[dataset.item[daily.test_set(dataset).rows]] = 0
    items, until = dataset.days_of(np.union1d(dataset.train_rows, dataset.validation_rows))
    barred[items] += until
    return dataset.series, barred


def learnt_until(scope: DailyScope, series: Series) -> np.ndarray:
    """An item may be replayed from the day on which training's record of it ends."""
    item = names.find(series.items.ids, scope.learnt["ids"])
    rows, barred = np.flatnonzero(item >= 0), np.where(item >= 0, np.inf, 0)
    if "until" in scope.learnt:  # Format 1 does not say which days it has seen.
        day, date = scope.learnt["until"][item[rows]].T
        by_date = date - series.first_date[rows]
        until = np.where(np.isnan(by_date), day, by_date).clip(0)
        is_left = until + scope.horizon - scope.window <= series.recorded[1][rows]
        barred[rows] = np.where(is_left, until, np.inf)
    return barred


def mature(scope: DailyScope, series: Series) -> np.ndarray:
    return np.flatnonzero(np.ptp(series.recorded, axis=0) > scope.horizon - scope.window)


def replay(
    trained: Any, series: Series, barred: np.ndarray, question: Question, every: str, end: bool
) -> Replay:
    """A check's moment is the last day that it has observed, as with `predict --now`."""
    scope = trained.scope
    if question.horizons:
        raise UserError("For daily series a backtest takes --ahead, as in 30, and not --horizon.")
    if scope.window == 0:
        raise UserError("A cold start forecasts each item once, so there is nothing to replay.")
    (span,) = question.spans or [str(scope.horizon - scope.window)]
    ahead = daily_dataset.parse_days(span, "span")
    step = daily_dataset.parse_days(every or "1", "time between checks (--every)")
    if step < 1:
        raise UserError("--every must be at least 1 day.")

    total, missing = (
        np.cumulative_sum(x, include_initial=True)
        for x in (np.nan_to_num(series.views), np.isnan(series.views))
    )
    least = 1 if serves_any_age(trained.model) else scope.window
    begin, last = np.maximum(series.recorded[0] + least, barred), series.recorded[1]
    assert question.goal is not None
    reached = _days_on_reaching(series, total, begin, ahead, question.goal.value)
    rows = np.flatnonzero(~np.isnan(reached) | (begin + ahead <= last))
    # The moment at which an item has been observed for 0 days.
    zero = (
        series.first_date[rows] - 1
        if series.dated
        else np.full(len(rows), series.first_number - 1.0)
    )

    first = np.ceil((zero + begin[rows]) / step)
    final = np.where(np.isnan(reached), last - ahead, reached - 1)[rows]
    row, tick = regular_checks(first, (zero + final) // step + 1 - first)
    moment = (tick * step).astype(np.float64)
    item, seen = rows[row], (moment - zero[row]).astype(np.int64)
    now = series.offsets[item] + seen
    then = np.minimum(now + ahead, series.offsets[item + 1])
    is_whole = (then == now + ahead) & (missing[then] == missing[now])
    growth = np.where(is_whole, total[then] - total[now], np.nan)
    is_known = is_whole | ~np.isnan(reached[item])
    row, moment, item, seen, now, growth = (
        x[is_known] for x in (row, moment, item, seen, now, growth)
    )
    return Replay(
        ids=series.items.ids.take(rows),
        start=zero + begin[rows],
        reached_at=zero + reached[rows],
        due=zero + begin[rows] + ahead,
        row=row,
        moment=moment,
        settled=moment + ahead,
        size=np.rint(total[now] - total[now - seen]),
        rate=np.rint(total[now] - total[now - np.minimum(seen, WEEK)]),
        growth=growth,
        asking=ask_at(trained, series, item, seen, question, plans.Plan()),
        unknown=int(np.isfinite(barred).sum()) - len(rows),
        every=step,
        recent=WEEK,
        timed=series.dated,
        unit_seconds=units.DAY,
        goal=f"views within {counted(ahead, 'day')}",
        as_column=functools.partial(_as_column, dated=series.dated),
        as_date=lambda day: str(_as_column(np.floor([day]), series.dated)[0]),
    )


def _days_on_reaching(
    series: Series, total: np.ndarray, begin: np.ndarray, ahead: int, threshold: float
) -> np.ndarray:
    """[items] how many days each had been observed when it reached the threshold, else NaN.

    Args:
        total: [days + 1] the running total of all views.
        begin: [items] the first day whose views count.
    """
    row, seen = series.row, series.position + 1
    since = series.offsets[row] + np.clip(begin[row], seen - ahead, seen).astype(np.int64)
    enough = total[1:] - total[since] >= threshold
    days = np.full(len(series), np.nan)
    np.fmin.at(days, row[enough], seen[enough])
    return days


def _as_column(days: np.ndarray, dated: bool) -> pa.Array:
    whole = pa.array(np.nan_to_num(days).astype(np.int32), mask=np.isnan(days))
    return whole.cast(pa.date32()).cast(pa.string()) if dated else whole
