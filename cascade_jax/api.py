"""The Python interface. See docs/python.md."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from etils import epath

from cascade_jax import assessment, files, forecasting, settings
from cascade_jax.data import dataset, event_table, reading, summary, units
from cascade_jax.errors import UserError
from cascade_jax.evaluation.metrics import COVERAGE
from cascade_jax.models.registry import model_class
from cascade_jax.trained import Trained
from cascade_jax.workdir import Workdir

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FittedModel:
    """What `fit` and `load` return.

    Attributes:
        metrics: The contents of metrics.json: scores on the cascades that fitting held out.
        fingerprint: Of the training data.
        workdir: Where it was loaded from, or None.
    """

    trained: Trained
    metrics: dict[str, Any]
    fingerprint: str
    workdir: Workdir | None = None

    def __repr__(self) -> str:
        config = self.trained.config
        span = f"window={config.data.window!r}, horizon={config.data.horizon!r}"
        return f"FittedModel({config.model.name!r}, {span})"

    def predict(
        self,
        events: reading.Source,
        *,
        threshold: float | str | None = None,
        horizon: Any = None,
        now: Any = None,
        age: Any = None,
        coverage: float = COVERAGE,
        **fields: Any,
    ) -> "pd.DataFrame":
        """Forecasts every cascade, in order of first appearance.

        Args:
            events: A path or a DataFrame.
            threshold: Adds `p_exceed`, the chance of reaching this size by the horizon, or a
                multiple of the size so far, as in "2x".
            horizon: The age that growth runs to, if not the trained one.
            now: The moment of the forecast. By default, where the events stop.
            age: In place of `now`, the age of all cascades.
            coverage: The share of outcomes that intervals should hold.
            fields: `columns`, `items`, `time_unit` and `end`, as in `fit`.

        Returns:
            `cascade,status,age,observed,growth,growth_low,growth_high,size`, and `p_exceed`.
        """
        question = forecasting.Question(
            horizon=_text(horizon),
            now=_text(now),
            age=_text(age),
            coverage=coverage,
            threshold=threshold,
        )
        forecast = forecasting.forecast(self.trained, events, question, **_given(fields))
        return forecast.table.to_pandas()

    def evaluate(
        self,
        events: "reading.Source | None" = None,
        *,
        report: epath.PathLike | None = None,
        threshold: float | str | None = None,
        observed: int | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Scores the model and its baselines.

        Args:
            events: Its complete cascades are scored. By default the run's own test set is, which
                is read again from the training file.
            report: An .html file to write.
            threshold: Also scores the chance of reaching this size, or a multiple as in "2x".
            observed: Asks that when a cascade reaches this size, and not at the window.
            fields: `columns`, `items`, `time_unit` and `end`, as in `fit`.
        """
        if report is not None and epath.Path(report).suffix.lower() not in (".html", ".htm"):
            raise UserError(f"The report's name, {report}, must end in .html.")
        fields |= {"threshold": threshold, "observed": observed}
        scored = assessment.assess(
            self.trained, self.fingerprint, self.workdir, events, **_given(fields)
        )
        if report is not None:
            from cascade_jax.evaluation.report import render  # Matplotlib is slow to import.

            page = render(scored, self.metrics.get("curve", []))
            with files.write_atomically(epath.Path(report).expanduser()) as temporary:
                temporary.write_bytes(page.encode())
        return scored.scores

    def save(self, path: epath.PathLike) -> None:
        """Writes a workdir that `load` and the commands open. Another run's is refused."""
        workdir = _workdir(path)
        with workdir.locked():
            workdir.check_owner(self.trained.config, self.fingerprint)
            workdir.write_config(self.trained.config, self.fingerprint)
            self.trained.write(workdir)
            files.write_json(workdir.metrics_file, self.metrics)


def fit(
    events: reading.Source,
    window: Any,
    horizon: Any = None,
    *,
    model: str = "forecaster",
    seed: int = 0,
    columns: str | Mapping[str, str] = "",
    items: "reading.Source | None" = None,
    time_unit: str | None = None,
    end: Any = None,
    config: Mapping[str, Any] | None = None,
) -> FittedModel:
    """Trains on the complete cascades, except the latest 15%, which give `metrics`.

    Args:
        events: A path or a DataFrame.
        window: The age at which cascades are usually forecast, as in "1h".
        horizon: The age that growth runs to, as in "24h". None: no limit.
        model: One of those in docs/models.md.
        seed: Decides the initial weights and the order of the data.
        columns: Other column names, as in `{"cascade": "tweet_id", "time": "created_at"}`.
        items: A table of each cascade's `start`; for citations, the file of dates.
        time_unit: The unit of times that are plain numbers.
        end: When collection stopped. By default, where the events stop.
        config: Other fields by their dotted names, as in `{"data.test_share": 0.05}`.
    """
    from cascade_jax import experiment, runtime
    from cascade_jax.training.loop import Run

    renamed = event_table.parse_columns(columns)
    own = {"window": window, "horizon": horizon, "time_unit": time_unit, "end": end}
    own["columns"] = ",".join(f"{ours}={x}" for ours, x in renamed.items() if "," not in x)
    if all(isinstance(x, str | os.PathLike | None) for x in (events, items)):
        own |= {"path": _absolute(events), "items": _absolute(items)}
    fields = {f"data.{name}": _text(value) for name, value in own.items()}
    resolved = settings.load_config(
        str(settings.CONFIGS / "events.py"),
        {"model.name": model, "seed": seed, **fields, **(config or {})},
    )
    data = resolved.data
    runtime.configure()
    model_class(resolved.model.name)  # Slips are refused before any data is read.
    dataset.check_settings(data)
    found = reading.read_events(
        events,
        columns=renamed or data.columns,
        items=data["items"] if items is None else items,
        time_unit=data.time_unit,
        end=data.end,
        counting=data.counting,
    )
    parts = dataset.make_dataset(found, resolved)
    trained, scores = experiment.fit_and_score(resolved, parts, Run())
    return FittedModel(trained, scores, parts.fingerprint)


def load(path: epath.PathLike) -> FittedModel:
    """Opens a workdir that `save` or the train command wrote."""
    from cascade_jax import runtime

    runtime.configure()
    workdir = _workdir(path)
    trained = Trained.read(workdir, baselines=True)
    try:
        metrics = json.loads(workdir.metrics_file.read_text())
    except FileNotFoundError:  # Forecasts do not need it.
        metrics = {}
    except ValueError:
        raise UserError(f"{workdir.metrics_file} is damaged. Delete it, or train again.") from None
    return FittedModel(trained, metrics, workdir.read_config()[1], workdir)


def describe_events(
    events: reading.Source, window: Any, horizon: Any = None, **fields: Any
) -> "pd.DataFrame":
    """Returns `cascade,status,start,observed,growth`; the arguments are those of `fit`."""
    found = reading.read_events(events, **_given(fields))
    span = units.parse_span(_text(window), _text(horizon), found.unit_seconds)
    return summary.describe(found, *span).to_pandas()


def _text(value: Any) -> str:
    """A setting as a flag would give it. None is empty, and a timedelta is in seconds."""
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():f}".rstrip("0").removesuffix(".") + "s"
    return "" if value is None else str(value)


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _text(x) if name == "end" else x for name, x in fields.items() if x is not None}


def _absolute(path: Any) -> str:
    text = _text(path)
    return os.path.abspath(os.path.expanduser(text)) if text and "://" not in text else text


def _workdir(path: epath.PathLike) -> Workdir:
    return Workdir(os.path.expanduser(path))
