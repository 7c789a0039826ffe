"""A run on daily series: data in, a trained model and its scores out."""

import dataclasses
import logging
from typing import Any

import pyarrow.compute as pc

from cascade_jax import settings
from cascade_jax.config import Config
from cascade_jax.daily.scores import Scored
from cascade_jax.daily.trained import TrainedDaily
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.models.daily.interface import DailyFit, DailyModel, daily_class
from cascade_jax.storage.workdir import Workdir
lazy from cascade_jax.training.loop import Run

BASELINES = ("last_week", "ridge")
_SHARING = ("rnn_mas", "hip")  # The models in which an item or a group can have parameters.

logger = logging.getLogger("cascade_jax")


def load_start(config: Config) -> DailyModel | None:
    """The model that `model.pretrained` names."""
    if not config.model.pretrained:
        return None
    if config.model.name != "rnn_mas":
        raise UserError(f"Only rnn_mas can start from model.pretrained, not {config.model.name}.")
    workdir = Workdir(config.model.pretrained)
    if (name := workdir.read_config()[0].model.name) != "rnn_mas":
        raise UserError(f"model.pretrained must be a run of rnn_mas; {workdir.path} is of {name}.")
    return TrainedDaily.read(workdir).model


def fit_and_score(
    config: Config, dataset: DailyDataset, run: Run, start: DailyModel | None = None
) -> tuple[TrainedDaily, dict[str, Any]]:
    """Fits the model and the baselines, and returns the model and the contents of metrics.json.

    On users' own data the model that is returned has since learnt from the test windows too.
    """
    if config.model.sharing not in ("auto", "all") and config.model.name not in _SHARING:
        logger.warning(
            f"Warning: {config.model.name} is one model for all items, whatever model.sharing "
            f"says. Only {' and '.join(_SHARING)} can share by {config.model.sharing}."
        )
    fit, trained = _fit(config, dataset, run, start)
    scores: dict[str, Any] = {
        "model": config.model.name,
        "items": len(pc.unique(dataset.windows.items.ids)),
        "windows": len(dataset.windows),
        "removed": dataset.removed,
        "validation_msle": None,
        "test_windows": 0,
        "test_msle": None,
        "baselines": {},
        "settings": {},
    }
    if len(dataset.test):
        held_out = dataset.validation
        estimate = fit.trial.predict(held_out.question(held_out.past))
        scores["validation_msle"] = metrics.msle(estimate.mean, held_out.log2_growth)
        scores |= Scored(trained, dataset.test).scores
    history = {"epoch_seconds": fit.history.epoch_seconds, "curve": fit.history.curve}
    if settings.refits(config) and len(dataset.test):
        logger.info(f"Scored. Now learning from all {len(dataset.windows):,} windows.")
        final = _fit(config, dataset.unsplit(), run.refitting(), start)[1]
        trained = dataclasses.replace(final, scored=trained)
    return trained, scores | {"cascades": scores["items"]} | history


def _fit(
    config: Config, dataset: DailyDataset, run: Run, start: DailyModel | None
) -> tuple[DailyFit, TrainedDaily]:
    fit = daily_class(config.model.name).fit(config, dataset, run, start)
    baselines = {name: daily_class(name).fit(config, dataset, run).model for name in BASELINES}
    return fit, TrainedDaily.of(fit, baselines, config, dataset)
