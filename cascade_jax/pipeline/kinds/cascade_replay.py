"""The history of some cascades or polled totals, laid out for a backtest; see `History`."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from cascade_jax.data import selection
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Events, counting, growth_between, moments
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError
from cascade_jax.pipeline.kinds import horizons
from cascade_jax.pipeline.kinds.cascade_forecasts import ask_at
from cascade_jax.pipeline.kinds.cascades import CascadeScope
from cascade_jax.pipeline.kinds.interface import Replay, regular_checks
from cascade_jax.pipeline.question import Question

_USUAL_CHECKS = 150  # By default a cascade gets at most so many, at the shortest of these steps.
_USUAL_IN_ALL = 4_000_000  # And all together so many.
_ROUND_STEPS = ("1s", "10s", "1min", "5min", "10min", "30min", "1h", "3h", "6h", "1d", "7d", "30d")


def test_period(dataset: Dataset) -> tuple[Events, np.ndarray]:
    """The test cascades whatever their size, and all that began after the first of them."""
    events, rows = dataset.sampled or (dataset.events, np.arange(len(dataset.events)))
    is_new = events.start >= dataset.events.start[dataset.test_rows].min()
    learnt = np.append(dataset.train_rows, dataset.validation_rows)
    is_new[rows[dataset.unfiltered(dataset.test_rows)]] = True
    is_new[rows[dataset.unfiltered(learnt)]] = False
    return dataclasses.replace(events, context=None), np.where(is_new, 0, np.inf)


def learnt_until(scope: CascadeScope, events: Events) -> np.ndarray:
    own, rows = moments.in_unit(events, scope.unit_seconds), np.arange(len(events))
    return np.where(scope.learnt.among(own, rows, scope.window, scope.horizon), np.inf, 0)


def mature(scope: CascadeScope, events: Events) -> np.ndarray:
    own = moments.in_unit(events, scope.unit_seconds)
    return selection.select_cascades(own, scope.window, scope.horizon)[0]


def replay(
    trained: Any, events: Events, barred: np.ndarray, question: Question, every: str, end: bool
) -> Replay:
    """Checks fall on multiples of `every` in the input's time, as those of a scheduled job do."""
    scope, unit = trained.scope, events.unit_seconds
    in_given_unit = functools.partial(moments.convert, old=scope.unit_seconds, new=unit)
    own_horizon = _horizon(trained, events, question)
    horizon, window = float(in_given_unit(own_horizon)), float(in_given_unit(scope.window))
    step = units.parse_duration(every, unit, "time between checks (--every)") if every else None
    if step and step >= horizon:
        raise UserError(
            f"--every ({every}) must be shorter than the horizon ({scope.duration(own_horizon)})."
        )

    assert question.goal is not None
    reaching = functools.partial(_age_on_reaching, question.goal.value, horizon)
    reached = events.each(reaching, np.arange(len(events)))
    is_new = (barred == 0) & (events.sizes > 0)
    rows = np.flatnonzero(is_new & (~np.isnan(reached) | selection.is_complete(events, horizon)))
    step = step or _usual_step(events, horizon, len(rows))
    timed = not np.isnan(events.start).all()
    start, stop = np.nan_to_num(events.start[rows]), np.fmin(reached[rows], horizon)

    first = np.floor(start / step) if timed else np.ones(len(rows))
    row, tick = regular_checks(first, np.ceil((start + stop) / step) + 1 - first)
    moment = counting.elapsed(tick * step + step, np.full(len(tick), step))  # 3 times 0.1 is 0.3.
    age = counting.elapsed(moment, start[row])
    row, moment, age = (x[(age >= 0) & (age < stop[row])] for x in (row, moment, age))

    cascade, inclusive = rows[row], np.full(len(row), timed and events.total is None)
    cut = np.where(inclusive, np.nextafter(age, np.inf), age)
    size, growth = growth_between(events, cut, horizon, cascade)
    recent = max(step, min(window, horizon / 2))
    before = events.size_at(np.fmax(events.known_to(cut, cascade) - recent, 0), cascade)
    # Errors are those of each cascade's first check from the window on, as training scores them.
    is_due = age >= min(window, horizon / 2)
    is_scored = is_due & (np.diff(np.where(is_due, row, -1), prepend=-1) != 0)
    is_scored &= selection.is_complete(events, horizon)[cascade]
    due = start + np.nan_to_num(events.known_from(horizon, rows), posinf=horizon)
    return Replay(
        ids=events.ids.take(rows),
        start=start,
        reached_at=start + reached[rows],
        due=due,
        row=row,
        moment=moment,
        settled=due[row],
        size=size,
        rate=np.maximum(size - before, 0),
        growth=np.where(is_scored, growth, np.nan),
        asking=ask_at(trained, events, cascade, age, inclusive, question, end),
        unknown=int(is_new.sum()) - len(rows),
        every=step,
        recent=recent,
        timed=timed,
        unit_seconds=unit or moments.unix_unit(events),
        goal=f"by age {scope.duration(own_horizon)}",
        as_column=functools.partial(moments.as_column, events=events),
        as_date=functools.partial(moments.as_date, events=events),
    )


def _horizon(trained: Any, events: Events, question: Question) -> float:
    """The age by which the threshold is to be reached, in the model's unit."""
    scope, model = trained.scope, trained.model
    if events.final_size is not None:
        raise UserError("Prepared files stop at their window, so there is no history to replay.")
    if question.spans:
        raise UserError("For cascades a backtest takes --horizon, as in 24h, and not --ahead.")
    asked = [horizons.parse(scope, model, x, events.unit_seconds) for x in question.horizons]
    if (horizon := max(asked, default=scope.horizon)) == math.inf:
        raise UserError(
            "This model has no horizon, so no alert could be found false. Give one with --horizon."
        )
    if np.isnan(events.followed[events.sizes > 0]).any():
        raise UserError(
            "Times count from each cascade's own start, so it is unknown which outcomes are whole. "
            "Give how long all were followed as --end, or add a `start` column."
        )
    return horizon


def _usual_step(events: Events, horizon: float, cascades: int) -> float:
    checks = np.clip(_USUAL_IN_ALL / max(cascades, 1), 2, _USUAL_CHECKS)
    least, unit = max(horizon / checks, events.tick), events.unit_seconds
    steps = [units.parse_duration(x, unit) for x in _ROUND_STEPS] if unit else []
    return next((x for x in steps if least <= x < horizon), float(f"{least:.2g}"))


def _age_on_reaching(
    threshold: float, horizon: float, events: Events, rows: np.ndarray
) -> np.ndarray:
    """[all rows] the age of the event or reading that brings each to a size in time, else NaN.

    A total that reaches it on the way to a reading after the horizon does so at the horizon.
    """
    row = events.row
    size = events.position + 1 if events.total is None else events.total
    enough = (size >= threshold) & (events.position < events.count_before(horizon)[row])
    age = np.where(events.size_at(horizon, rows) >= threshold, horizon, np.nan)
    np.fmin.at(age, row[enough], events.age[enough])
    return age
