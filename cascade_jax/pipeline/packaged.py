"""The packaged model, set up for one input and one question. It stands in for a trained one."""

from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax import defaults
from cascade_jax.config import resolve
from cascade_jax.data import daily_dataset
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.daily.windows import Known
from cascade_jax.data.events import Events, attributes, moments, reading
from cascade_jax.data.tabular import inputs, units
from cascade_jax.errors import UserError
from cascade_jax.models.daily.pretrained import PretrainedDaily
from cascade_jax.models.pretrained.curves import DAYS_READ
from cascade_jax.models.pretrained.model import Packaged, Pretrained
from cascade_jax.pipeline.kinds import KINDS
from cascade_jax.pipeline.kinds.adaptation import WINDOWS
from cascade_jax.pipeline.kinds.cascades import CascadeScope, Learnt
from cascade_jax.pipeline.kinds.daily import DailyScope
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained

_NO_ATTRIBUTES = attributes.Request(training=False, own=False)
_NOBODY = pa.array([], pa.string())
_USUAL_DAYS = 30  # Ahead, if nothing else is asked.


def model_for(source: inputs.Source, question: Question, **fields: Any) -> tuple[Trained, Any]:
    """The model, and the `Events` or `Series` that were read, which its scope takes as a source."""
    is_daily = daily_reading.is_daily(source, fields.get("columns") or "")
    given = KINDS["daily" if is_daily else "cascades"].at_scale(fields)
    scope, model, data = (_daily if is_daily else _cascades)(source, question, given)
    trained = Trained(
        config=scope.config,
        scope=scope,
        model=model,
        baselines={},
        calibrations={Known(0, 0) if is_daily else (): Packaged.read().errors},
        fingerprint="",
        is_packaged=True,
    )
    return trained, data


def _cascades(source: inputs.Source, question: Question, fields: Any) -> tuple[Any, Any, Any]:
    if not (asked := question.horizons or question.spans):
        raise UserError(
            "Say what to forecast: the age that growth runs to, as in --horizon=24h, or a span, as "
            "in --ahead=1h. Or name a trained model with --workdir."
        )
    events = reading.read_events(source, request=_NO_ATTRIBUTES, **fields)
    events = moments.as_years(events) if any(x[-1].isalpha() for x in asked) else events
    what = "horizon" if question.horizons else "span"
    horizon = max(units.parse_duration(x, events.unit_seconds, what) for x in asked)
    if horizon < 0.9 * events.tick:
        tick = units.format_duration(events.tick, events.unit_seconds)
        raise UserError(
            f"These times move in steps of {tick}, as when dates have no time of day. Give exact "
            f"times, or a longer {what}."
        )
    window = horizon / WINDOWS
    if question.spans:  # Far enough for the oldest cascade, and the same from day to day.
        window, reach = horizon, _oldest(events, question) + horizon
        horizon = WINDOWS * window * 4 ** np.ceil(np.log2(max(reach / (WINDOWS * window), 1)) / 2)
    scope = CascadeScope(
        config=resolve(defaults.of_model("pretrained"), {"data.horizon": f"{horizon:.15g}"}),
        window=window,
        horizon=horizon,
        learnt=Learnt(_NOBODY, np.zeros(0), np.zeros(0)),
        unit_seconds=events.unit_seconds,
        tick=events.tick,
        unix_unit=None,
        event=events.event,
        totals=events.total is not None,
        memory=None,
    )
    return scope, Pretrained.packaged(horizon, events.tick), events


def _oldest(events: Events, question: Question) -> float:
    """The greatest age at the forecast."""
    if question.age != "":
        return units.parse_duration(question.age, events.unit_seconds, "age", zero=True)
    now = np.fmax.reduce(events.start + events.followed, initial=-np.inf)
    if question.now != "" and len(events):
        now = moments.parse_moment(question.now, events, "forecast's moment (--now)")
    ages = np.where(np.isnan(events.start), events.followed, now - events.start)
    return float(np.fmax.reduce(ages, initial=0))


def _daily(source: inputs.Source, question: Question, fields: Any) -> tuple[Any, Any, Any]:
    if question.plans or "tweets" in fields:
        raise UserError(
            "The packaged model reads views alone. For shares, tweets or a plan, train a model and "
            "name it with --workdir."
        )
    daily_reading.refuse_end(fields.pop("end", ""))
    series = daily_reading.read_series(source, request=_NO_ATTRIBUTES, **fields)
    days = [daily_dataset.parse_days(x, "horizon") for x in question.horizons + question.spans]
    if max(days, default=0) > daily_dataset.MAX_HORIZON:
        raise UserError(f"A horizon or span is at most {daily_dataset.MAX_HORIZON:,} days.")
    # The model's own horizon would move with the forecast, so it is never the one asked for.
    horizon = max(max(days) + 1, DAYS_READ + 1) if days else DAYS_READ + _USUAL_DAYS
    scope = DailyScope(
        config=defaults.of_model("pretrained_daily"),
        window=DAYS_READ,
        horizon=horizon,
        learnt={"ids": _NOBODY},
        known=Known(0, 0),
        followers=None,
        attributes={},
        sample=None,
    )
    return scope, PretrainedDaily.packaged(DAYS_READ, horizon), series
