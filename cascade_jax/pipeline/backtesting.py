"""Replaying a history: which alerts a model would have raised, and which cut-off to use.

The forecasts are those that `predict --now` would have made at each check. Two plain rules are
given the same checks: the size so far, and the recent rate.
"""

import dataclasses
import functools
import logging
import math
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.messages import counted
from cascade_jax.data.tabular import inputs, units
from cascade_jax.errors import UserError
from cascade_jax.evaluation.alerts import Rule
from cascade_jax.pipeline import assessment, cutoffs, forecasting
from cascade_jax.pipeline.kinds.interface import Asked, Replay
from cascade_jax.pipeline.question import Question, is_number
from cascade_jax.pipeline.trained import Trained
lazy from cascade_jax.reporting import backtest_page

EVEN_CHANCE = 0.5  # The cut-off where none can be chosen.
_USUAL_BUDGET = 0.2  # False alarms for each cascade that reaches the threshold.
_PERIODS, _LEAST_IN_PERIOD = 12, 40
_LEAST_SETTLED = 0.2  # The share of the checks that a cut-off is chosen on.
_MISSES = 20

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What a replay found.

    Attributes:
        scores: The contents of backtest.json.
        alerts: `cascade,reached_at,alerted_at` at the model's cut-off.
        leads: [caught] the leads of those alerts.
    """

    scores: dict[str, Any]
    alerts: pa.Table
    leads: np.ndarray

    def page(self) -> str:
        """The contents of backtest.html."""
        return backtest_page.render(self.scores, self.leads)


def check(question: Question, false_alarms: float | None) -> None:
    """Refuses what is wrong with a backtest's settings, whatever the data."""
    if question.goal is None or question.goal.relative:
        raise UserError("A backtest needs a fixed size to reach, as in --threshold=500.")
    if len(question.horizons) + len(question.spans) > 1:
        raise UserError("A backtest takes one horizon or span. Run it again for each other one.")
    if false_alarms is not None and not (is_number(false_alarms) and 0 <= false_alarms < math.inf):
        raise UserError(f"--false_alarms is a number a day, as in 2 or 0.5, not {false_alarms!r}.")


def backtest(
    trained: Trained,
    source: inputs.Source | None,
    question: Question,
    *,
    every: str = "",
    false_alarms: float | None = None,
    name: str = "",
    **fields: Any,
) -> Backtest:
    """Replays `source`, read as `fields` say, or by default the run's own test period.

    Args:
        trained: With the model that was scored on the test set, if it has since learnt from it.
        question: Its threshold, and its horizon or span.
        every: The time between checks. By default a round one that suits the horizon.
        false_alarms: The budget for a day.
        name: What to call the source, if it has been read already.
    """
    check(question, false_alarms)
    kind, options = trained.kind, trained.kind.at_scale(fields)
    history, noun = kind.history, f"{kind.key}s"
    seen: int | None = 0
    if source is None:
        engine = options.pop("engine", None)
        assessment.refuse_options(options)
        name, end = "the run's own test period", bool(trained.config.data.end)
        model, (data, barred) = (
            trained.scored or trained,
            history.test_period(trained.training_data(engine)),
        )
    else:
        name, end = name or assessment.name_of(source), "end" in options
        if len(data := trained.scope.read(source, **options)) == 0:
            raise UserError("The input has no rows, so there is nothing to replay.")
        mature = history.mature(trained.scope, data)
        model, learnt = assessment.unseen(
            trained, lambda x: np.isinf(history.learnt_until(x, data))[mature], noun
        )
        barred = np.zeros(len(data)) if learnt is None else history.learnt_until(model.scope, data)
        seen = None if learnt is None else int(np.isinf(barred).sum())
    replay = history.replay(model, data, barred, question, every, end)
    if len(replay.ids) == 0:
        raise UserError(
            f"No outcome is known for any of the {noun} that are new to the model. Bring a longer "
            "history, or give --end if collection went on after the last event."
        )
    logger.info(f"Replaying {counted(len(replay.ids), kind.key)}: {len(replay.row):,} forecasts.")
    rules, over_time = _score(replay, question)
    recommended = _recommend(replay, rules, false_alarms)
    chosen = {x: recommended["later"]["rules"][x]["cutoff"] for x in rules} if recommended else {}
    cutoff = chosen.setdefault("model", EVEN_CHANCE)
    assert question.goal is not None
    scores = {
        "model": trained.config.model.name,
        "source": name,
        "noun": kind.key,
        "threshold": question.goal.value,
        "goal": f"{question.goal} {replay.goal}",
        "every": replay.every,
        "recent": replay.recent,
        "unit_seconds": replay.unit_seconds,
        **_dates(replay, replay.start),
        "cascades": len(replay.ids),
        "reached": int(np.count_nonzero(~np.isnan(replay.reached_at))),
        "unknown": replay.unknown,
        "seen_in_training": seen,
        "forecasts": len(replay.row),
        "warning": replay.asking.warning or None,
        "cutoff": cutoff,
        "recommended": recommended,
        "applies_to": recommended and cutoffs.scope(trained, question, replay.asking.targets),
        "misses": _misses(replay, rules["model"], cutoff),
        "over_time": over_time,
        "rules": {x: rule.outcomes(chosen.get(x, 0)) for x, rule in rules.items()},
    }
    times = {"reached_at": replay.reached_at, "alerted_at": rules["model"].alerted_at(cutoff)}
    alerts = pa.table({"cascade": replay.ids} | {k: replay.as_column(x) for k, x in times.items()})
    leads = rules["model"].leads(cutoff)
    return Backtest(scores, alerts, leads[~np.isnan(leads)])


def _score(replay: Replay, question: Question) -> tuple[dict[str, Rule], list[dict[str, Any]]]:
    """Makes the forecasts. Returns the three rules, and the model's errors by period."""
    assert question.goal is not None
    chance, error, held = (np.zeros(len(replay.row), x) for x in (float, float, bool))
    work = functools.partial(_forecasts, question.goal.value)
    for some, found in replay.asking.each(work, replay.growth):
        chance[some], error[some], held[some] = found
    shared = {"row": replay.row, "moment": replay.moment, "reached_at": replay.reached_at}
    rules = {
        "model": Rule(score=chance, step=forecasting.LEAST_CHANCE, **shared),
        "size": Rule(score=replay.size, **shared),
        "rate": Rule(score=replay.rate, **shared),
    }
    scored = np.flatnonzero(~np.isnan(error))
    if replay.timed:
        scored = scored[np.argsort(replay.moment[scored], kind="stable")]
    count = min(math.ceil(len(scored) / _LEAST_IN_PERIOD / 2), _PERIODS)
    periods = [
        _dates(replay, replay.moment[some])
        | {
            "forecasts": len(some),
            "msle": float(np.square(error[some]).mean()),
            "typical_factor": float(2 ** np.median(np.abs(error[some]))),
            "forecast_over_truth": float(2 ** error[some].mean()),
            "coverage": float(held[some].mean()),
        }
        for some in (np.array_split(scored, count) if count else ())
    ]
    return rules, periods


def _forecasts(threshold: float, asked: Asked, truth: np.ndarray) -> tuple[np.ndarray, ...]:
    """The chance, the error against the `truth`, and whether the interval held; all [checks]."""
    chance, error, held = (
        np.zeros(len(truth)),
        np.full(len(truth), np.nan),
        np.zeros(len(truth), bool),
    )
    for rows, growth, _ in asked.answers:
        chance[rows] = forecasting.chance(growth, threshold - asked.observed[rows])
        low, high = growth.interval()
        error[rows] = np.log2((growth.point + 1) / (truth[rows] + 1))
        held[rows] = (low <= truth[rows]) & (truth[rows] <= high)
    return chance, error, held


def _dates(replay: Replay, moments: np.ndarray) -> dict[str, str | None]:
    ends = {"from": moments.min(), "to": moments.max()}
    return {name: replay.as_date(x) if replay.timed else None for name, x in ends.items()}


def _recommend(
    replay: Replay, rules: dict[str, Rule], budget: float | None
) -> dict[str, Any] | None:
    """Chooses each rule's cut-off as one could have midway, and follows it from then on.

    The choice knows only the outcomes that had been settled by then. None without a calendar, or
    if no part of the replay comes after any outcome.
    """
    if not (replay.timed and len(replay.row)):
        return None
    # As many are over by then as are still to start. Items that are followed for years may all
    # start together, so enough of their checks must be settled too.
    midway = np.median(replay.start + replay.due) / 2
    split = float(max(midway, np.quantile(replay.settled, _LEAST_SETTLED, method="lower")))
    was_reached = (replay.reached_at <= split) & (replay.due <= split)
    is_earlier = (replay.settled <= split) | was_reached[replay.row]
    is_later = replay.moment >= split
    if not is_later.any():
        return None
    # Where the length of a day is unknown, the time that an outcome takes stands in.
    day = (
        units.DAY / replay.unit_seconds
        if replay.unit_seconds
        else (replay.due - replay.start).min()
    )
    parts = {
        "earlier": (is_earlier, was_reached, split - replay.due.min()),
        "later": (is_later, replay.reached_at > split, replay.moment.max() - split),
    }
    found: dict[str, Any] = {"split": replay.as_date(split), "budget_is_given": budget is not None}
    chosen: dict[str, float] = {}
    for part, (checks, reached, length) in parts.items():
        days = float(max(length + replay.every, day if part == "earlier" else 0) / day)
        own = {name: rule.within(checks, reached) for name, rule in rules.items()}
        if not chosen:
            budget = max(_USUAL_BUDGET * int(reached.sum()), 1) / days if budget is None else budget
            chosen = {name: x.cutoff_for(round(budget * days, 6)) for name, x in own.items()}
        found[part] = {
            "days": days,
            "cascades": len(np.union1d(replay.row[checks], np.flatnonzero(reached))),
            "reached": int(reached.sum()),
            "rules": {name: x.outcome(chosen[name]) for name, x in own.items()},
        }
    return {"cutoff": chosen["model"], "false_alarms_a_day": float(budget or 0)} | found


def _misses(replay: Replay, rule: Rule, cutoff: float) -> list[dict[str, Any]]:
    """Those that reached the threshold without an alert: the ones that it doubted most."""
    missed = np.flatnonzero(~np.isnan(replay.reached_at) & (rule.peaks < cutoff))
    checks = np.bincount(replay.row, rule.score > 0, len(replay.ids))
    return [
        {
            "cascade": replay.ids[row].as_py(),
            "reached_on": replay.as_date(replay.reached_at[row]) if replay.timed else None,
            "took": float(replay.reached_at[row] - replay.start[row]),
            "forecasts": int(checks[row]),
            "highest_chance": float(rule.peaks[row]),
        }
        for row in missed[np.lexsort([rule.peaks[missed], checks[missed] == 0])][:_MISSES]
    ]
