"""The horizons that cascades are forecast to, and a model's growth curve through them."""

import dataclasses
import math
from typing import Any

import numpy as np

from cascade_jax.data.events import Cascades, moments
from cascade_jax.data.events.moments import on_clock
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError
from cascade_jax.evaluation.calibration import LEAST_SPAN
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.features.questions import LONGEST, YOUNGEST
from cascade_jax.models.interface import AnyAge, Model
from cascade_jax.pipeline.kinds.cascades import CascadeScope

_CURVE_POINTS = 20
# A model is asked about these multiples of a cascade's age, and about the trained horizon.
_MULTIPLES = LEAST_SPAN ** (1.6 ** np.arange(9))


def parse(
    scope: CascadeScope, model: Any, text: str, unit_seconds: float | None, what: str = "horizon"
) -> float:
    """A horizon, or a span ahead, in the model's unit; refused unless the model serves it."""
    given = units.parse_duration(text, unit_seconds, what)
    horizon = float(moments.convert(np.array(given), unit_seconds, scope.unit_seconds))
    if math.isclose(horizon, scope.horizon) and what == "horizon":
        return scope.horizon
    own = scope.duration(scope.horizon)
    model = any_age(scope, model, f"to {text}" if what == "horizon" else f"{text} ahead")
    if horizon > scope.horizon * (1 + 1e-9):
        raise UserError(
            f"The {what} ({text}) is longer than the model's horizon ({own}). Shorten it, or train "
            "with a longer data.horizon."
        )
    if horizon > model.oldest_age * (1 + 1e-9):
        oldest = scope.duration(model.oldest_age)
        raise UserError(
            f"The training data has no sizes between age {oldest} and the model's horizon ({own}), "
            f"so it cannot forecast to {text}. Ask for at most {oldest}, or for its own horizon."
        )
    return horizon


def any_age(scope: CascadeScope, model: object, wanted: str) -> AnyAge:
    """Refuses a model that is tied to its window and horizon."""
    if not isinstance(model, AnyAge):
        raise UserError(
            f"The model {scope.config.model.name} forecasts only from its own window to its own "
            f"horizon, not {wanted}. Leave that out, or train the forecaster, which serves any age."
        )
    return model


def curve(scope: CascadeScope, model: Any, last: float) -> np.ndarray:
    """[horizons] round ages from a quarter of the window up to `last`, evenly spread in log age."""
    model = any_age(scope, model, "along a curve")
    top, unit = min(last, model.oldest_age), scope.unit_seconds
    ages = np.geomspace(min(scope.window, top) / 4, top, _CURVE_POINTS)[:-1]
    steps = np.ones(len(ages))
    if unit:  # So that they are round in minutes, hours, days or years.
        names = np.array([1.0, units.MINUTE, units.HOUR, units.DAY, units.YEAR]) / unit
        steps = names[np.searchsorted(names[1:], ages, side="right")]
    ages = np.array([float(f"{x:.2g}") for x in ages / steps]) * steps
    ages = on_clock(ages, max(model.tick, scope.tick or 0))
    return np.unique([*ages[ages < top], top, last])


def longest(scope: CascadeScope, model: object, cascades: Cascades) -> Cascades:
    """At the trained horizon, or further off where that is too near to learn about."""
    if not isinstance(model, AnyAge):
        return cascades
    least = min(LEAST_SPAN, scope.horizon / scope.window) - 1e-9
    far = on_clock(on_clock(cascades.window, model.tick) * least, model.tick)
    is_near = (on_clock(np.array(scope.horizon), model.tick) < far) & (
        cascades.window < scope.horizon
    )
    return dataclasses.replace(cascades, horizon=np.where(is_near, far, scope.horizon))


def along(
    scope: CascadeScope, model: Model, cascades: Cascades, horizons: np.ndarray, last: Estimate
) -> list[Estimate]:
    """An estimate for each column of `horizons` [cascades, columns], which never falls.

    The curve is linear in log age between points that depend only on the cascade's age, so that an
    answer is the same whatever else is asked. It starts from 0, and no point exceeds the next.

    Args:
        cascades: As `longest` gives them.
        last: The model's estimate of those.
    """
    if not isinstance(model, AnyAge) or (horizons == cascades.horizon[:, None]).all():
        return [last] * horizons.shape[1]
    age, least = on_clock(cascades.window, model.tick)[:, None], YOUNGEST * scope.window

    def place(horizon: np.ndarray) -> np.ndarray:
        return np.log(
            np.clip((on_clock(horizon, model.tick) + least) / (age + least), 1, 10 * LONGEST)
        )

    top = cascades.horizon[:, None]
    served = (
        top if model.oldest_age >= scope.horizon else np.maximum(model.oldest_age, age * LEAST_SPAN)
    )
    points = on_clock(np.minimum(np.maximum(age, least) * _MULTIPLES, served), model.tick)
    points = np.hstack([age, np.minimum(points, top), top])
    places, wanted = place(points), place(horizons)
    growth, spread = (
        np.repeat(x[:, None], points.shape[1], axis=1) for x in (last.growth, last.spread)
    )
    for k in range(points.shape[1] - 2, 0, -1):
        growth[:, k], spread[:, k] = growth[:, k + 1], spread[:, k + 1]
        needed = (places[:, k] < places[:, k + 1]) & (wanted.min(axis=1) < places[:, k + 1])
        if len(rows := np.flatnonzero(needed)):
            found = model.predict(dataclasses.replace(cascades.take(rows), horizon=points[rows, k]))
            growth[rows, k], spread[rows, k] = (
                np.minimum(found.growth, growth[rows, k]),
                found.spread,
            )
    growth[:, 0], spread[:, 0] = 0, spread[:, 1]

    def at(wanted: np.ndarray) -> Estimate:
        rows, after = np.arange(len(age)), (places[:, 1:-1] < wanted[:, None]).sum(axis=1) + 1
        low, high = places[rows, after - 1], places[rows, after]
        part = np.clip((wanted - low) / np.maximum(high - low, 1e-300), 0, 1)
        count, width = (
            x[rows, after - 1] * (1 - part) + x[rows, after] * part for x in (growth, spread)
        )
        # Counts are rounded, which must not show where the model was asked that very question.
        return Estimate(np.where(wanted == places[:, -1], last.mean, np.log2(1 + count)), width)

    return [at(x) for x in wanted.T]
