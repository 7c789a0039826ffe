"""The Python interface. See docs/reference/python.md."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath
lazy import pandas as pd

from cascade_jax import settings
from cascade_jax.data.daily import reading as daily_reading
from cascade_jax.data.events import event_table
from cascade_jax.data.scale.engine import Engine
from cascade_jax.data.tabular.inputs import Source
from cascade_jax.models.registry import section_of
from cascade_jax.pipeline import packaged
from cascade_jax.pipeline.fitted import FittedDailyModel, FittedModel, as_text
from cascade_jax.pipeline.kinds import KINDS
from cascade_jax.pipeline.question import Question
from cascade_jax.pipeline.trained import Trained
from cascade_jax.reporting import summary
from cascade_jax.storage.workdir import Workdir
lazy from cascade_jax.pipeline import experiment
lazy from cascade_jax.training.loop import Run

_WHERE = ("scheduler", "scratch")
_CLASSES: dict[str, Any] = {"cascades": FittedModel, "daily": FittedDailyModel}


def fit(
    events: Source,
    window: Any = None,
    horizon: Any = None,
    *,
    model: str | None = None,
    seed: int = 0,
    columns: str | Mapping[str, str] = "",
    items: Source | None = None,
    attributes: str | Sequence[str] = (),
    tweets: Source | None = None,
    time_unit: str | None = None,
    end: Any = None,
    config: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    scratch: Any = None,
) -> FittedModel | FittedDailyModel:
    """Trains on cascades or daily series.

    The latest 15% are held out to give `metrics`, and then learnt from too.

    Args:
        events: Events or a daily table: a path, a pandas, polars or Arrow table, or a list.
        window: The age at which cascades are usually forecast, as in "1h". Daily series need none.
        horizon: The age that growth runs to, as in "24h". None: no limit, or for those 120 days.
        model: One of those in docs/reference/models.md. By default `forecaster`, or
            for a daily table `rnn_mas`.
        seed: Decides the initial weights and the order of the data.
        columns: Other column names, as in `{"cascade": "tweet_id", "time": "created_at"}`.
        items: A table of each cascade's `start` or attributes; for citations, the file of dates.
            For daily series, each item's `channel`, `category` and `start`.
        attributes: Columns of `items`, or of the root's row, that were known at posting.
        tweets: A table of the tweets about daily items.
        time_unit: The unit of times that are plain numbers.
        end: When collection stopped. By default, where the events stop.
        config: Other fields by their dotted names, as in `{"data.test_share": 0.05}`.
        scheduler: The address of a Dask scheduler that shares the reading of a large input.
        scratch: A folder for its temporary files.
    """
    tables = {"path": events, "items": items, "tweets": tweets}
    own = {"window": window, "horizon": horizon, "time_unit": time_unit, "end": end}
    own["attributes"] = as_text(attributes).removesuffix(",")
    if all(isinstance(x, str | os.PathLike | None) for x in tables.values()):
        own |= {name: _absolute(x) for name, x in tables.items()}
    fields: dict[str, Any] = {f"data.{name}": as_text(value) for name, value in own.items()}
    fields |= {"seed": seed, **({"model.name": model} if model else {}), **(config or {})}
    rest = tables, columns, fields, Engine(scheduler, scratch)
    if "model.name" in fields:
        return _fit(section_of(fields["model.name"]).kind, *rest)
    daily = tweets is not None or as_text(window) == "0" or daily_reading.is_daily(events, columns)
    return _fit("daily" if daily else "cascades", *rest)


def _fit(
    kind: str,
    tables: Mapping[str, Any],
    columns: str | Mapping[str, str],
    fields: Mapping[str, Any],
    engine: Engine,
) -> Any:
    daily = kind == "daily"
    renamed = (daily_reading if daily else event_table).parse_columns(columns)
    stored = ",".join(f"{ours}={x}" for ours, x in renamed.items() if "," not in x)
    file = settings.CONFIGS / ("views.py" if daily else "events.py")
    config = settings.read(str(file), {"data.columns": stored, **fields})
    given = KINDS[kind].given(
        {"items": tables["items"], "tweets": tables["tweets"], "columns": renamed or None}
    )
    start = experiment.pretrained(config)
    dataset = KINDS[kind].load(config, engine, path=tables["path"], **given)
    return _CLASSES[kind](*experiment.fit_and_score(config, dataset, Run(), **start))


def forecast(events: Source, horizon: Any = None, **options: Any) -> pd.DataFrame:
    """Forecasts with no training, by the packaged model, which adapts to the rest of the input.

    Args:
        events: Events, polled totals or a daily table, as for `fit`.
        horizon: The age that growth runs to, as in "24h", or a list of them.
        options: Those of a fitted model's `predict`, such as `ahead`, `threshold` and `now`.
    """
    asked: dict[str, Any] = {name: as_text(options.get(name)) for name in ("ahead", "now", "age")}
    question = Question(horizon=as_text(horizon), promotion=options.get("promotion"), **asked)
    fields = {name: options.get(name) for name in (*KINDS["daily"].options, *_WHERE)}
    trained, data = packaged.model_for(events, question, **fields | {"end": as_text(fields["end"])})
    return FittedModel(trained, {}).predict(data, horizon=horizon, **options)


def load(path: epath.PathLike) -> FittedModel | FittedDailyModel:
    """Opens a workdir that `save` or the train command wrote."""
    workdir = Workdir(path)
    trained = Trained.read(workdir, baselines=True)
    return _CLASSES[trained.config.model.kind](trained, workdir.read_metrics())


def describe_events(
    events: Source, window: Any = None, horizon: Any = None, **fields: Any
) -> pd.DataFrame:
    """Returns `cascade,status,start,observed,growth`; the arguments are those of `fit`.

    For daily series, which need no window, it is `item,first_day,days,missing_days,views`.
    """
    kind = KINDS["daily" if "tweets" in fields else "cascades"]
    where = {name: fields.pop(name, None) for name in _WHERE}
    given = kind.given(fields | {"end": as_text(fields.get("end"))}) | where
    return summary.describe(events, as_text(window), as_text(horizon), **given)[0].to_pandas()


def _absolute(path: Any) -> str:
    text = as_text(path)
    return os.path.abspath(os.path.expanduser(text)) if text and "://" not in text else text
