"""What a forecast of cascades settles over the whole input: ages, horizons and who answers."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cascade_jax.data import selection
from cascade_jax.data.context import lending
from cascade_jax.data.events import Events, counting, moments
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.tabular import inputs, units
from cascade_jax.errors import UserError
from cascade_jax.models.interface import Explained, Model
from cascade_jax.pipeline.kinds import adaptation, cascade_answers, horizons
from cascade_jax.pipeline.kinds.cascade_answers import STATUSES, Cut
from cascade_jax.pipeline.kinds.interface import (
    MAX_ROWS,
    Asking,
    too_many_rows,
)
from cascade_jax.pipeline.question import Question

_WHY_BLANK = {
    "too_young": "their start, their first reading or this model's window is still to come",
    "no_root": "the input lacks their beginning, such as a row with an empty parent",
}

logger = logging.getLogger("cascade_jax")


def ask(trained: Any, source: inputs.Source, question: Question, **fields: Any) -> Asking:
    """The columns are `status,age,observed,growth,growth_low,growth_high,size`, then any others."""
    scope, model = trained.scope, trained.model
    if question.plans:
        raise UserError("--promotion is for daily series, and this is a model of cascades.")
    if question.explain and not isinstance(model, Explained):
        raise UserError(f"--explain needs forecaster or trees; this is {scope.config.model.name}.")
    given, end_is_stated = scope.read(source, **fields), "end" in fields
    ages = _ages(given, question, end_is_stated=end_is_stated)
    asking = ask_at(trained, given, np.arange(len(given)), *ages, question, end_is_stated)
    if question.age != "" or np.isnan(given.start).all():
        return asking
    zone = " UTC" * (given.zone != "none" and moments.unix_unit(given) is not None)
    moment = moments.as_date(np.nanmax(given.start + ages[0]), given)
    return dataclasses.replace(asking, moment=moment + zone)


def ask_at(
    trained: Any,
    given: Events,
    cascade: np.ndarray,
    given_age: np.ndarray,
    inclusive: np.ndarray,
    question: Question,
    end_is_stated: bool,
) -> Asking:
    """Asks about some of the `given` events, each at an age of its own.

    Args:
        cascade: [asked] indices into the events; repeats are allowed.
        given_age: [asked] in their unit.
        inclusive: [asked] True where the events of that very age count.
    """
    scope, model, unit = trained.scope, trained.model, given.unit_seconds
    if model.reads:
        scope.check_attributes(given)
    events = dataclasses.replace(moments.in_unit(given, scope.unit_seconds), final_size=None)
    ages, spans = _ages_and_spans(trained, question, unit)
    if (rows := len(cascade) * (len(spans) or len(ages))) > MAX_ROWS:
        raise too_many_rows(rows)
    age = moments.convert(given_age, unit, scope.unit_seconds)
    last = Cut.of(trained, events, cascade, age, inclusive, ages[-1:], spans[-1:])
    adds_columns = type(model).explain is not Model.explain  # Complete cascades get them too.
    asked = np.flatnonzero(last.status <= adds_columns)
    trust = {"silent": not end_is_stated, "age": age.max(initial=0) if question.age != "" else None}

    def in_context(rows: np.ndarray, age: np.ndarray) -> Events:
        """It serves the forecasts, and also some other cascades at an age [rows]."""
        wanted = np.append(cascade[asked], rows), np.append(last.window[asked], age)
        whole = dataclasses.replace(events, final_size=given.final_size)
        memory = scope.memory if model.reads else None  # Else it is the baselines'.
        found = lending.attach(whole, memory, model.reads, *wanted, **trust)
        return dataclasses.replace(found, final_size=None)

    serving = adaptation.serving(
        trained, events, in_context, cascade[asked], last.age[asked], adapt=question.adapt, **trust
    )
    serves = np.full(len(cascade), -1, np.int8)
    serves[asked] = serving.which
    prepare = functools.partial(
        cascade_answers.asked, trained, serving.models, question, unit, ages, spans
    )
    events = serving.events

    def each(work: Callable[..., Any], *more: np.ndarray) -> Iterator[tuple[Any, Any]]:
        def run(events: Events, *columns: np.ndarray) -> Any:
            return work(prepare(events, *columns[:4]), *columns[4:])

        return events.map_rows(
            run, cascade, given_age, inclusive, serves, *more, label="Forecasting"
        )

    overview, period = _in_words(trained, last.status, age, last.horizon[:, -1], spans)
    return Asking(
        count=len(cascade),
        each=each,
        overview=overview,
        period=period,
        targets=[f"ahead {x:.9g}" for x in spans] or [f"age {x:.9g}" for x in ages],
        unit_seconds=unit,
        warning=serving.warning,
        engine=events.engine if isinstance(events, Partitioned) else None,
    )


def _in_words(
    trained: Any, status: np.ndarray, age: np.ndarray, horizon: np.ndarray, spans: np.ndarray
) -> tuple[str, str]:
    """The `overview` and the `period` of `Asking`, from each cascade's last row [cascades]."""
    scope, model, is_open = trained.scope, trained.model, status == 0
    counts = {STATUSES[k]: n for k, n in enumerate(np.bincount(status)) if n}
    kinds = ", ".join(f"{n:,} {x}" for x, n in counts.items())
    lines = [f"Cascades: {len(status):,} ({kinds})." if kinds else "There is nothing to forecast."]
    lines += [
        f"The {x} ones have no figures: {why}." for x, why in _WHY_BLANK.items() if x in counts
    ]
    if stale := np.count_nonzero(is_open & (age >= horizon)):
        lines.append(f"Open ones whose polling stopped before the horizon, not listed: {stale:,}.")
    is_open &= age < horizon
    furthest, period = horizon[is_open].max(initial=0), ""
    if len(spans):
        period = f"in the next {scope.duration(spans[-1])}"
        period += ", counted from the last reading" * scope.totals
        if capped := np.count_nonzero(is_open & (age + spans[-1] > horizon)):
            lines.append(
                f"Spans stop at age {scope.duration(furthest)}, which cuts {capped:,} short."
            )
    elif furthest < math.inf:
        period = f"by age {scope.duration(furthest)}"
    if (ageing := getattr(model, "ageing", None)) and furthest > ageing.reached:
        lines.append(ageing.caution(furthest, scope.unit_seconds))
    return "\n".join(lines), period


def _ages_and_spans(
    trained: Any, question: Question, unit: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The horizons [steps] in the model's unit, and any spans [steps] that take their place."""
    scope, model = trained.scope, trained.model
    spans = np.unique([horizons.parse(scope, model, x, unit, "span") for x in question.spans])
    ages = np.unique(
        [horizons.parse(scope, model, x, unit) for x in question.horizons] or scope.horizon
    )
    if question.curve and len(spans):  # Its points are then spans too.
        spans = np.union1d(spans, horizons.curve(scope, model, spans[-1]))
    elif question.curve:
        ages = np.union1d(ages, horizons.curve(scope, model, ages[-1]))
    return ages, spans


def _ages(
    events: Events, question: Question, *, end_is_stated: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each cascade's age at the forecast, and whether events of that very age count; [cascades]."""
    rooted, prepared = events.sizes > 0, events.final_size is not None
    if len(events) == 0:
        return events.followed, rooted
    polled = events.total is not None
    if question.age != "":
        stated = units.parse_duration(question.age, events.unit_seconds, "age", zero=True)
        selection.check_window(events, stated)
        age = np.full(len(events), stated)
        if not (end_is_stated or polled) and (
            short := np.count_nonzero(rooted & (events.followed < age))
        ):
            logger.warning(
                f"Warning: cascades not yet {question.age} old where the events stop: {short:,}. "
                "They are taken to have been silent since. If they were not, leave out --age."
            )
    elif question.now != "":
        now = moments.parse_moment(question.now, events, "forecast's moment (--now)")
        age = counting.elapsed(now, events.start)
        if not (age >= 0).any():
            first = moments.format_moment(np.nanmin(events.start), events)
            logger.warning(f"Warning: --now is before the first cascade starts, at {first}.")
    elif np.isnan(events.followed[rooted]).any():
        raise UserError(
            "Times count from each cascade's own start, so their ages now are unknown. Give the "
            "age of all with --age, as in --age=1h, or add a `start` column."
        )
    elif polled and not np.isnan(events.start).all():
        age = counting.elapsed(np.nanmax(events.start + events.followed), events.start)
    else:
        age = events.followed
    if polled:
        return age, np.zeros(len(age), bool)  # A reading of that very age always counts.
    if end_is_stated or prepared:  # Silence after the record ends is no evidence.
        age = np.minimum(age, events.followed)
    is_moment = question.age == "" and not prepared and not np.isnan(events.start).all()
    return age, is_moment | (age == 0)  # The root always counts.
