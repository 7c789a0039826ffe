"""The Python interface. See docs/python.md."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from etils import epath
lazy import pandas as pd

from cascade_jax import settings
from cascade_jax.cascades import inputs
from cascade_jax.cascades.fitted import FittedModel
from cascade_jax.cascades.trained import Trained
from cascade_jax.config import Config
from cascade_jax.daily.fitted import FittedDailyModel
from cascade_jax.daily.trained import TrainedDaily
from cascade_jax.data import daily_dataset, dataset
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.events import event_table, reading
from cascade_jax.data.tabular import units
from cascade_jax.data.tabular.tables import MissingColumn
from cascade_jax.errors import UserError
from cascade_jax.fitted import as_text, given
from cascade_jax.models.registry import DAILY_MODELS, model_class
from cascade_jax.reporting import summary
from cascade_jax.storage.workdir import Workdir
lazy from cascade_jax.cascades import experiment
lazy from cascade_jax.daily import experiment as daily_experiment
lazy from cascade_jax.training.loop import Run


def fit(
    events: reading.Source,
    window: Any,
    horizon: Any = None,
    *,
    model: str | None = None,
    seed: int = 0,
    columns: str | Mapping[str, str] = "",
    items: reading.Source | None = None,
    tweets: reading.Source | None = None,
    time_unit: str | None = None,
    end: Any = None,
    config: Mapping[str, Any] | None = None,
) -> FittedModel | FittedDailyModel:
    """Trains on the complete cascades or daily series.

    The latest 15% are held out to give `metrics`, and then learnt from too.

    Args:
        events: A path or a DataFrame: events, or a daily table.
        window: The age at which cascades are usually forecast, as in "1h".
        horizon: The age that growth runs to, as in "24h". None: no limit.
        model: One of those in docs/models.md. By default `forecaster`, or
            for a daily table `rnn_mas`.
        seed: Decides the initial weights and the order of the data.
        columns: Other column names, as in `{"cascade": "tweet_id", "time": "created_at"}`.
        items: A table of each cascade's `start`; for citations, the file of dates. For daily
            series, each item's `channel`, `category` and `start`.
        tweets: A table of the tweets about daily items.
        time_unit: The unit of times that are plain numbers.
        end: When collection stopped. By default, where the events stop.
        config: Other fields by their dotted names, as in `{"data.test_share": 0.05}`.
    """
    tables = {"path": events, "items": items, "tweets": tweets}
    own = {"window": window, "horizon": horizon, "time_unit": time_unit, "end": end}
    if all(isinstance(x, str | os.PathLike | None) for x in tables.values()):
        own |= {name: _absolute(x) for name, x in tables.items()}
    fields: dict[str, Any] = {f"data.{name}": as_text(value) for name, value in own.items()}
    fields |= {"seed": seed, **({"model.name": model} if model else {}), **(config or {})}
    if "model.name" in fields:
        fit_kind = _fit_daily if fields["model.name"] in DAILY_MODELS else _fit_cascades
        return fit_kind(tables, columns, fields)
    only_daily = tweets is not None or as_text(window) == "0" or _names_daily_columns(columns)
    if only_daily or daily_reading.is_daily_folder(events):
        return _fit_daily(tables, columns, fields)
    try:
        return _fit_cascades(tables, columns, fields)
    except MissingColumn:
        if not daily_reading.is_daily(events):
            raise
    return _fit_daily(tables, columns, fields)


def _names_daily_columns(columns: str | Mapping[str, str]) -> bool:
    with contextlib.suppress(UserError):
        return not set(daily_reading.parse_columns(columns)) <= set(event_table.COLUMNS)
    return False


def _resolved(name: str, renamed: Mapping[str, str], fields: Mapping[str, Any]) -> Config:
    columns = ",".join(f"{ours}={x}" for ours, x in renamed.items() if "," not in x)
    return settings.load_config(str(settings.CONFIGS / name), {"data.columns": columns, **fields})


def _fit_cascades(
    tables: Mapping[str, Any], columns: str | Mapping[str, str], fields: Mapping[str, Any]
) -> FittedModel:
    inputs.refuse_daily(given(tables))
    renamed = event_table.parse_columns(columns)
    config = _resolved("events.py", renamed, fields)
    data = config.data
    model_class(config.model.name)  # Slips are refused before any data is read.
    dataset.check_settings(data)
    found = reading.read_events(
        tables["path"],
        columns=renamed or data.columns,
        items=data["items"] if tables["items"] is None else tables["items"],
        time_unit=data.time_unit,
        end=data.end,
        counting=data.counting,
    )
    parts = dataset.make_dataset(found, config)
    return FittedModel(*experiment.fit_and_score(config, parts, Run()), parts.fingerprint)


def _fit_daily(
    tables: Mapping[str, Any], columns: str | Mapping[str, str], fields: Mapping[str, Any]
) -> FittedDailyModel:
    renamed = daily_reading.parse_columns(columns)
    config = _resolved("views.py", renamed, fields)
    data, start = config.data, daily_experiment.load_start(config)
    daily_dataset.check_settings(data)
    daily_reading.refuse_end(data.end)
    sides = {
        name: data[name] if tables[name] is None else tables[name] for name in ("items", "tweets")
    }
    series = daily_reading.read_series(
        tables["path"], columns=renamed or data.columns, time_unit=data.time_unit, **sides
    )
    parts = daily_dataset.make_dataset(series, config)
    return FittedDailyModel(
        *daily_experiment.fit_and_score(config, parts, Run(), start), parts.fingerprint
    )


def load(path: epath.PathLike) -> FittedModel | FittedDailyModel:
    """Opens a workdir that `save` or the train command wrote."""
    workdir = Workdir(path)
    config, fingerprint = workdir.read_config()
    metrics = workdir.read_metrics()
    if config.model.name in DAILY_MODELS:
        return FittedDailyModel(TrainedDaily.read(workdir), metrics, fingerprint, workdir)
    return FittedModel(Trained.read(workdir, baselines=True), metrics, fingerprint, workdir)


def describe_events(
    events: reading.Source, window: Any, horizon: Any = None, **fields: Any
) -> pd.DataFrame:
    """Returns `cascade,status,start,observed,growth`; the arguments are those of `fit`."""
    found = reading.read_events(events, **given(fields))
    span = units.parse_span(as_text(window), as_text(horizon), found.unit_seconds)
    return summary.describe(found, *span).to_pandas()


def _absolute(path: Any) -> str:
    text = as_text(path)
    return os.path.abspath(os.path.expanduser(text)) if text and "://" not in text else text
