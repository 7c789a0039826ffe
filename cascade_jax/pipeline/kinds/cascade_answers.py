"""One partition's cascades, cut at the moment of a forecast, and a model's answers for them."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cascade_jax.data.events import Cascades, Events, moments, observe
from cascade_jax.evaluation.calibration import LEAST_SPAN
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.models.interface import AnyAge
from cascade_jax.pipeline.kinds import horizons
from cascade_jax.pipeline.kinds.interface import (
    Answer,
    Asked,
    Trails,
    in_parts,
)
from cascade_jax.pipeline.question import Question
from cascade_jax.reporting.reasons import in_words

STATUSES = ("open", "complete", "too_young", "no_root")
_BEFORE_SIZE = ("growth", "growth_low", "growth_high")


class Cut(NamedTuple):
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
    ) -> Cut:
        """As in `cascade_forecasts.ask_at`. Any `spans` [steps] replace the `ages` [steps]."""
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


def asked(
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
    cut, window, horizon, until, status = Cut.of(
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
