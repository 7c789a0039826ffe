"""Cutting cascades at the moment of a forecast: now, at a stated age, or on reaching a size."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data import dataset
from cascade_jax.data.events import Cascades, Events, counting, observe, recording
from cascade_jax.data.tabular import inputs, units
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.evaluation.scored import ScoredCascades
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.models.interface import AnyAge, Model
from cascade_jax.pipeline.kinds.cascades import CascadeScope
from cascade_jax.pipeline.kinds.interface import Asked, Part, Sample, predictions
from cascade_jax.pipeline.question import Question

STATUSES = ("open", "complete", "too_young", "no_root")
_WHY_BLANK = {
    "too_young": "they start after the forecast, or are younger than this model's window",
    "no_root": "the input lacks their beginning, such as a row with an empty parent",
}
_LEAST_SPAN = 1.25  # Models are asked about horizons of at least this many times the age.

logger = logging.getLogger("cascade_jax")


def ask(
    scope: CascadeScope, model: Model, source: inputs.Source, question: Question, **fields: Any
) -> Asked:
    """The columns are `status,age,observed,growth,growth_low,growth_high,size`, then any others."""
    if question.plans:
        raise UserError("--promotion is for daily series, and this is a model of cascades.")
    given = scope.read(source, **fields)
    events = dataclasses.replace(recording.in_unit(given, scope.unit_seconds), final_size=None)
    horizon = _horizon(scope, model, question.horizon, given.unit_seconds)
    given_age, inclusive = _ages(given, question, end_is_stated="end" in fields)
    age = recording.convert(given_age, given.unit_seconds, scope.unit_seconds)
    cut = np.where(inclusive, np.nextafter(age, np.inf), age)

    youngest, oldest = (0.0, model.oldest_age) if isinstance(model, AnyAge) else [scope.window] * 2
    status = np.select([events.sizes == 0, age < youngest, age >= horizon], [3, 2, 1], 0)
    is_open, blank = status == 0, status >= 2
    observed, parts = events.count_before(np.minimum(cut, horizon)), []
    adds_columns = type(model).explain is not Model.explain  # Complete cascades get them too.
    if len(rows := np.flatnonzero(~blank if adds_columns else is_open)):
        seen = observe(events, np.minimum(cut[rows], min(oldest, horizon)), horizon, rows)
        seen = dataclasses.replace(seen, growth=np.zeros_like(seen.growth))  # That is the future.
        parts.append(Part(rows, *stretched(scope, model, seen), observed[rows] - seen.observed))

    def arrange(columns: dict[str, Any]) -> dict[str, Any]:
        own = {"status": pa.array(STATUSES).take(status), "age": given_age, "observed": observed}
        own["growth"] = columns["growth"]
        own |= {name: columns[name].astype(np.int64) for name in ("growth_low", "growth_high")}
        own["size"] = np.round(observed + columns["growth"], 4)
        return own | columns | own

    counts = {STATUSES[k]: n for k, n in zip(*np.unique(status, return_counts=True), strict=True)}
    kinds = ", ".join(f"{n:,} {x}" for x, n in counts.items())
    lines = [f"Cascades: {len(events):,} ({kinds})." if kinds else "There is nothing to forecast."]
    lines += [
        f"The {x} ones have no figures: {why}." for x, why in _WHY_BLANK.items() if x in counts
    ]
    until = float(recording.convert(np.array(horizon), scope.unit_seconds, given.unit_seconds))
    return Asked(
        ids=events.ids,
        parts=parts,
        observed=observed,
        is_open=is_open,
        blank=blank,
        arrange=arrange,
        overview="\n".join(lines),
        period=f"by age {units.format_duration(until, given.unit_seconds)}"
        if until < math.inf
        else "",
        unit_seconds=given.unit_seconds,
    )


def stretched(
    scope: CascadeScope, model: object, cascades: Cascades
) -> tuple[Cascades, np.ndarray]:
    """Moves near horizons further off, and gives the share [cascades] of growth that comes in time.

    Models learn little about short spans, and their errors do not shrink to nothing with the time
    left. So they are asked about a longer span, whose events are spread evenly in log age.
    """
    share = np.ones(len(cascades))
    if not isinstance(model, AnyAge):
        return cascades, share

    def on_clock(age: np.ndarray) -> np.ndarray:
        return np.ceil(age / model.tick) * model.tick if model.tick else age

    window, horizon = on_clock(cascades.window), on_clock(cascades.horizon)
    far = on_clock(window * (min(_LEAST_SPAN, scope.horizon / scope.window) - 1e-9))
    short = (cascades.window < cascades.horizon) & (horizon < far)
    share[short] = np.log(horizon[short] / window[short]) / np.log(far[short] / window[short])
    return dataclasses.replace(cascades, horizon=np.where(short, far, cascades.horizon)), share


def _horizon(
    scope: CascadeScope, model: Model, text: str | float, unit_seconds: float | None
) -> float:
    """The horizon in the model's unit, if the model serves it."""
    if text == "":
        return scope.horizon
    given = units.parse_duration(text, unit_seconds, "horizon")
    horizon = float(recording.convert(np.array(given), unit_seconds, scope.unit_seconds))
    if math.isclose(horizon, scope.horizon):
        return scope.horizon
    own = "no limit"
    if scope.horizon < math.inf:
        own = units.format_duration(scope.horizon, scope.unit_seconds)
    if not isinstance(model, AnyAge):
        raise UserError(
            f"The model {scope.config.model.name} forecasts only to its own horizon ({own}), not "
            f"to {text}. Leave out --horizon, or train the forecaster, which serves shorter ones."
        )
    if horizon > scope.horizon:
        raise UserError(
            f"The horizon ({text}) is longer than the model's ({own}). Shorten it, or train with "
            "a longer data.horizon."
        )
    if horizon > model.oldest_age:
        oldest = units.format_duration(model.oldest_age, scope.unit_seconds)
        raise UserError(
            f"The training data has no sizes between age {oldest} and the model's horizon ({own}), "
            f"so it cannot forecast to {text}. Ask for at most {oldest}, or leave out --horizon."
        )
    return horizon


def _ages(
    events: Events, question: Question, *, end_is_stated: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each cascade's age at the forecast, and whether events of that very age count; [cascades]."""
    rooted, prepared = events.sizes > 0, events.final_size is not None
    if len(events) == 0:
        return events.followed, rooted
    if question.age != "":
        stated = units.parse_duration(question.age, events.unit_seconds, "age", zero=True)
        dataset.check_window(events, stated)
        age = np.full(len(events), stated)
        if not end_is_stated and (short := np.count_nonzero(rooted & (events.followed < age))):
            logger.warning(
                f"Warning: cascades not yet {question.age} old where the events stop: {short:,}. "
                "They are taken to have been silent since. If they were not, leave out --age."
            )
    elif question.now != "":
        now = recording.parse_moment(question.now, events, "forecast's moment (--now)")
        age = counting.elapsed(now, events.start)
        if not (age >= 0).any():
            first = recording.format_moment(np.nanmin(events.start), events)
            logger.warning(f"Warning: --now is before the first cascade starts, at {first}.")
    elif np.isnan(events.followed[rooted]).any():
        raise UserError(
            "Times count from each cascade's own start, so their ages now are unknown. Give the "
            "age of all with --age, as in --age=1h, or add a `start` column."
        )
    else:
        age = events.followed
    if end_is_stated or prepared:  # Silence after the record ends is no evidence.
        age = np.minimum(age, events.followed)
    is_moment = question.age == "" and not prepared and not np.isnan(events.start).all()
    return age, is_moment | (age == 0)  # The root always counts.


def score(
    trained: Any, sample: Sample, goal: Threshold | None = None, observed: int | None = None
) -> ScoredCascades:
    """Forecasts from the trained window; a `goal` may be asked about at a size, `observed`."""
    scope, events, cascades = trained.scope, sample.data, sample.examples
    found, reaching = predictions(trained, cascades), None
    if observed:
        reaching = _scores_at_size(trained, sample, goal, observed)
    elif goal is not None:
        outcomes = cascades.observed, cascades.growth
        reaching = metrics.threshold_scores(found["distribution"], *outcomes, goal)
    return ScoredCascades(
        **found,
        events=events,
        rows=sample.rows,
        held_out=HeldOut.of(trained.model, events, sample.rows, scope.window, scope.horizon),
        threshold=reaching and reaching | {"observed": observed or None},
    )


def _scores_at_size(
    trained: Any, sample: Sample, goal: Threshold | None, size: int
) -> dict[str, Any]:
    """A size filter looks at the window, which may come after the question, so it is not used."""
    if goal is None:
        raise UserError("--observed says when to ask about --threshold. Give both, as in 2x.")
    if size < 1 or size != int(size):
        raise UserError(f"--observed must be a whole number of events, not {size}.")
    if not isinstance(trained.model, AnyAge):
        raise UserError(
            f"The model {trained.config.model.name} forecasts only from its own window. Leave "
            "out --observed, or train one that serves any age, such as hybrid."
        )
    scope, events, rows = trained.scope, sample.data, sample.any_size
    if scope.learnt is not None:
        rows = rows[~scope.learnt.among(observe(events, scope.window, scope.horizon, rows))]
    asked, share = stretched(scope, trained.model, at_size(events, rows, size, scope.horizon))
    distribution = trained.distribution(asked, share)
    return metrics.threshold_scores(distribution, asked.observed, asked.growth, goal)


def at_size(events: Events, rows: np.ndarray, size: int, horizon: float) -> Cascades:
    """Those of cascades [rows] that reach a size, each seen to the event that brings it there."""
    rows = rows[events.count_before(horizon, rows) >= size]
    if len(rows) == 0:
        raise UserError(f"No cascade here reaches {size:,} events. Lower --observed.")
    sizes = np.full(len(rows), int(size))
    window = np.nextafter(events.age[events.offsets[rows] + sizes - 1], np.inf)
    seen = observe(events, window, horizon, rows)
    return dataclasses.replace(  # Later events of the same age are still to come.
        seen,
        events=seen.events.take(np.arange(len(rows)), sizes),
        growth=seen.growth + seen.observed - sizes,
    )
