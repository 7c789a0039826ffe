"""From a trained model and events to a table of forecasts, a row for each cascade."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.cascades import inputs
from cascade_jax.cascades.trained import Trained
from cascade_jax.data import dataset
from cascade_jax.data.events import Cascades, Events, counting, observe, reading, recording
from cascade_jax.data.tabular import arrow, units
from cascade_jax.errors import UserError
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.models.registry import AnyAge, Explaining
from cascade_jax.pipeline.question import Question

STATUSES = ("open", "complete", "too_young", "no_root")
_DECIMALS = 4
_LEAST_CHANCE = 1e-6
_LEAST_SPAN = 1.25  # Models are asked about horizons of at least this many times the age.

logger = logging.getLogger("cascade_jax")


@dataclasses.dataclass(frozen=True)
class Forecast:
    """The answer.

    Attributes:
        table: `cascade,status,age,observed,growth,growth_low,growth_high,size`, then `p_exceed`
            if there is a threshold, then the model's own columns.
        horizon: In the unit of the events, like `age`.
        unit_seconds: Length of that unit, or None when unknown.
    """

    table: pa.Table
    horizon: float
    unit_seconds: float | None


def forecast(
    trained: Trained, source: reading.Source, question: Question, **fields: Any
) -> Forecast:
    """Reads events and forecasts each cascade; `fields` are those of `reading.read_events`."""
    given = inputs.read_new(trained, source, **fields)
    events = dataclasses.replace(recording.in_unit(given, trained.unit_seconds), final_size=None)
    horizon = _horizon(trained, question.horizon, given.unit_seconds)
    given_age, inclusive = _ages(given, question, end_is_stated=fields.get("end", "") != "")
    age = recording.convert(given_age, given.unit_seconds, trained.unit_seconds)
    cut = np.where(inclusive, np.nextafter(age, np.inf), age)

    oldest = trained.model.oldest_age
    youngest = trained.window if oldest is None else 0.0
    status = np.select([events.sizes == 0, age < youngest, age >= horizon], [3, 2, 1], 0)
    is_open, blank = status == 0, status >= 2
    observed = events.count_before(np.minimum(cut, horizon))

    figures = {name: np.zeros(len(events)) for name in ("growth", "growth_low", "growth_high")}
    if question.goal is not None:
        figures["p_exceed"] = (observed >= question.goal.sizes(observed)).astype(np.float64)
    model, own = trained.model, {}
    rows = np.flatnonzero(~blank if isinstance(model, Explaining) else is_open)
    if len(rows):
        window = np.minimum(cut[rows], min(trained.window if oldest is None else oldest, horizon))
        seen = observe(events, window, horizon, rows)
        seen = dataclasses.replace(seen, growth=np.zeros_like(seen.growth))  # That is the future.
        seen, share = stretched(trained, seen)
        estimate, added = (
            model.explain(seen) if isinstance(model, Explaining) else (model.predict(seen), {})
        )
        sizes = seen.observed, observed[rows]
        rest = _remaining(trained.calibration, estimate, share, *sizes, question)
        for name, values in rest.items():
            figures[name][is_open] = values[is_open[rows]]
        for name, values in added.items():
            own[name] = np.zeros(len(events), values.dtype)
            own[name][rows] = values

    numbers = {
        "age": given_age,
        "observed": observed,
        "growth": figures["growth"],
        "growth_low": figures["growth_low"].astype(np.int64),
        "growth_high": figures["growth_high"].astype(np.int64),
        "size": np.round(observed + figures["growth"], _DECIMALS),
    }
    if question.goal is not None:
        numbers["p_exceed"] = figures["p_exceed"]
    columns = {"cascade": events.ids, "status": arrow.take(arrow.from_texts(STATUSES), status)}
    columns |= {name: _column(values, blank) for name, values in (numbers | own).items()}
    return Forecast(
        pa.Table.from_arrays(list(columns.values()), names=list(columns)),
        float(recording.convert(np.array(horizon), trained.unit_seconds, given.unit_seconds)),
        given.unit_seconds,
    )


def stretched(trained: Trained, cascades: Cascades) -> tuple[Cascades, np.ndarray]:
    """Moves near horizons further off, and gives the share [cascades] of growth that comes in time.

    Models learn little about short spans, and their errors do not shrink to nothing with the time
    left. So they are asked about a longer span, whose events are spread evenly in log age.
    """
    share, model = np.ones(len(cascades)), trained.model
    if not isinstance(model, AnyAge):
        return cascades, share

    def on_clock(age: np.ndarray) -> np.ndarray:
        return np.ceil(age / model.tick) * model.tick if model.tick else age

    window, horizon = on_clock(cascades.window), on_clock(cascades.horizon)
    far = on_clock(window * (min(_LEAST_SPAN, trained.horizon / trained.window) - 1e-9))
    short = (cascades.window < cascades.horizon) & (horizon < far)
    share[short] = np.log(horizon[short] / window[short]) / np.log(far[short] / window[short])
    return dataclasses.replace(cascades, horizon=np.where(short, far, cascades.horizon)), share


def _column(values: np.ndarray, blank: np.ndarray) -> pa.Array:
    if values.dtype == bool:  # Arrow packs them into bits.
        return arrow.from_numpy(values.view(np.uint8), missing=blank).cast(pa.bool_())
    return arrow.from_numpy(values, missing=blank)


def _horizon(trained: Trained, text: str | float, unit_seconds: float | None) -> float:
    """The horizon in the model's unit, if the model serves it."""
    if text == "":
        return trained.horizon
    given = units.parse_duration(text, unit_seconds, "horizon")
    horizon = float(recording.convert(np.array(given), unit_seconds, trained.unit_seconds))
    if math.isclose(horizon, trained.horizon):
        return trained.horizon
    own = "no limit"
    if trained.horizon < math.inf:
        own = units.format_duration(trained.horizon, trained.unit_seconds)
    if trained.model.oldest_age is None:
        raise UserError(
            f"The model {trained.config.model.name} forecasts only to its own horizon ({own}), not "
            f"to {text}. Leave out --horizon, or train the forecaster, which serves shorter ones."
        )
    if horizon > trained.horizon:
        raise UserError(
            f"The horizon ({text}) is longer than the model's ({own}). Shorten it, or train with "
            "a longer data.horizon."
        )
    if horizon > trained.model.oldest_age:
        oldest = units.format_duration(trained.model.oldest_age, trained.unit_seconds)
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


def _remaining(
    calibration: Calibration,
    estimate: Estimate,
    share: np.ndarray,
    seen: np.ndarray,
    observed: np.ndarray,
    question: Question,
) -> dict[str, np.ndarray]:
    """Figures for growth from the size `observed`, given an estimate of that from the size `seen`.

    All are [cascades]. Only a `share` of the estimated growth counts.
    """
    low, high = calibration.interval(estimate, question.coverage, share)
    figures = {"growth": share * estimate.growth, "growth_low": low, "growth_high": high}
    since = observed - seen
    figures = {name: np.round(np.maximum(x - since, 0), _DECIMALS) for name, x in figures.items()}
    if question.goal is not None:
        wanted = question.goal.sizes(observed)
        chance = calibration.chance_of_reaching(estimate, wanted - seen, share)
        chance = np.clip(np.round(chance, 6), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        figures["p_exceed"] = np.where(observed >= wanted, 1.0, chance)
    return figures
