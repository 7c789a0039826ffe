"""Cutting cascades at the moment of a forecast: now, or at a stated age."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data import selection
from cascade_jax.data.context import lending
from cascade_jax.data.events import Cascades, Events, counting, moments, observe
from cascade_jax.data.events.partitioned import Partitioned
from cascade_jax.data.tabular import inputs, units
from cascade_jax.errors import UserError
from cascade_jax.evaluation.calibration import LEAST_SPAN
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.models.interface import AnyAge, Explained, Model
from cascade_jax.pipeline.kinds import adaptation, horizons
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
from cascade_jax.reporting.reasons import in_words

STATUSES = ("open", "complete", "too_young", "no_root")
_WHY_BLANK = {
    "too_young": "their start, their first reading or this model's window is still to come",
    "no_root": "the input lacks their beginning, such as a row with an empty parent",
}
_BEFORE_SIZE = ("growth", "growth_low", "growth_high")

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
    last = _Cut.of(trained, events, cascade, age, inclusive, ages[-1:], spans[-1:])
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
    prepare = functools.partial(_asked, trained, serving.models, question, unit, ages, spans)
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


class _Cut(NamedTuple):
    """Some cascades at the moment of their forecast, in the model's unit.

    Attributes:
        age: [cascades] a hair later where the events of that very age count.
        window: [cascades] up to which the model sees them.
        horizon: [cascades, steps].
        until: Likewise, but a hair later where its own events count.
        status: [cascades * steps] indices into `STATUSES`.
    """

    age: np.ndarray
    window: np.ndarray
    horizon: np.ndarray
    until: np.ndarray
    status: np.ndarray

    @classmethod
    def of(
        cls,
        trained: Any,
        events: Events,
        cascade: np.ndarray,
        age: np.ndarray,
        inclusive: np.ndarray,
        ages: np.ndarray,
        spans: np.ndarray,
    ) -> _Cut:
        """The arguments are as in `ask_at` and `_ages_and_spans`."""
        scope, model = trained.scope, trained.model
        horizon = until = np.broadcast_to(ages, (len(age), len(ages)))
        if len(spans):
            limit = min(scope.horizon, model.oldest_age)
            horizon = np.minimum(age[:, None] + spans, limit)
            until = np.fmin(
                np.where(inclusive[:, None], np.nextafter(horizon, np.inf), horizon), limit
            )
        youngest, oldest = (
            (0.0, model.oldest_age) if isinstance(model, AnyAge) else [scope.window] * 2
        )
        known = events.known_to(age, cascade)  # For totals, only as far as the last reading.
        status = (known[:, None] >= horizon).astype(np.int8)
        status[(age < youngest) | np.isnan(known)] = 2
        status[events.sizes[cascade] == 0] = 3
        cut = np.where(inclusive, np.nextafter(age, np.inf), age)
        # The growth of totals runs from the last reading, however old.
        window = cut if scope.totals else np.minimum(cut, np.minimum(oldest, until[:, -1]))
        return cls(cut, window, horizon, until, status.ravel())


def _asked(
    trained: Any,
    models: list[Any],
    question: Question,
    unit: float | None,
    ages: np.ndarray,
    spans: np.ndarray,
    events: Events,
    cascade: np.ndarray,
    given_age: np.ndarray,
    inclusive: np.ndarray,
    serves: np.ndarray,
) -> Asked:
    """Of one partition. `serves` [asked] is the one of the `models` that answers, or -1."""
    scope = trained.scope
    age = moments.convert(given_age, unit, scope.unit_seconds)
    cut, window, horizon, until, status = _Cut.of(
        trained, events, cascade, age, inclusive, ages, spans
    )
    count, steps = horizon.shape
    each = np.repeat(np.arange(count), steps)
    source, is_open = cascade[each], status == 0
    observed = events.size_at(np.fmin(events.known_to(cut[each], source), until.ravel()), source)

    def answers() -> Iterator[Answer]:
        for index, serving in enumerate(models):
            some = np.flatnonzero(serves == index)
            for rows in in_parts(some, events.count_before(window[some], cascade[some])):
                seen = observe(events, window[rows], scope.horizon, cascade[rows])
                seen = dataclasses.replace(seen, growth=np.zeros_like(seen.growth))  # The future.
                since = observed[rows * steps + steps - 1] - seen.observed
                for step, x in enumerate(answers_at(serving, seen, until[rows], since, question)):
                    yield Answer(rows * steps + step, *x)

    def trails(points: int) -> Trails:
        """The chart runs with the square root of age, since most happens early."""
        now = np.nan_to_num(np.minimum(events.known_to(cut, cascade), until[:, -1])).clip(0)
        sizes = [events.size_at(now * x**2, cascade) for x in np.linspace(0, 1, points)]
        whole = np.where(np.isinf(until[:, -1]), 4 * now, until[:, -1])
        return Trails(np.column_stack(sizes), np.sqrt(now / np.maximum(whole, 1e-300)))

    def arrange(columns: dict[str, Any]) -> dict[str, Any]:
        in_given_unit = functools.partial(moments.convert, old=scope.unit_seconds, new=unit)
        own = {"status": pa.array(STATUSES).take(status), "age": given_age[each]}
        if len(spans):
            own["ahead"] = pa.array(np.tile(in_given_unit(spans), count))
        if question.is_several:
            own["horizon"] = pa.array(in_given_unit(horizon).ravel(), from_pandas=True)
        own |= {"observed": observed} | {x: columns[x] for x in _BEFORE_SIZE}
        own["size"] = np.round(observed + columns["growth"], 4)
        if question.explain:
            texts = np.where(is_open, columns.pop("reasons", None), None)
            columns["reasons"] = pa.array(texts, pa.large_string())
        return own | columns

    return Asked(
        ids=events.ids,
        source=source,
        answers=answers(),
        observed=observed,
        is_open=is_open,
        blank=status >= 2,
        arrange=arrange,
        trails=trails,
        steps=steps,
        is_current=age[each] < horizon.ravel(),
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


def answers_at(
    trained: Any, seen: Cascades, until: np.ndarray, since: np.ndarray, question: Question
) -> Iterator[tuple[Distribution, dict[str, np.ndarray]]]:
    """The growth to each column of horizons `until` [cascades, steps], and any columns to add."""
    scope, model = trained.scope, trained.model
    whole = horizons.longest(scope, model, seen)
    estimate, added = model.explain(whole)
    estimates = horizons.along(scope, model, whole, until, estimate)
    if question.explain:  # The reasons are those of the longest span, or of one long enough.
        least = np.minimum(seen.window * LEAST_SPAN, whole.horizon)
        explained = dataclasses.replace(seen, horizon=np.maximum(until[:, -1], least))
        same = np.array_equal(explained.horizon, whole.horizon)
        why = model.reasons(explained), seen.events.context
        growth = (estimate if same else model.predict(explained)).growth
    for horizon, own in zip(until.T, estimates, strict=True):
        found = trained.distribution(dataclasses.replace(seen, horizon=horizon), own, since)
        if question.explain:
            added = added | {"reasons": np.array(in_words(*why, growth, found.point), object)}
        yield found, added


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
