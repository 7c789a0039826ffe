"""A run on cascades: data in, a trained model and its scores out."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from cascade_jax import _threads, settings
from cascade_jax.cascades.trained import Learnt, Trained
from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.models.registry import Model, model_class
lazy from cascade_jax.training.loop import Run

BASELINES = ("trees", "constant")

logger = logging.getLogger("cascade_jax")


def fit_and_score(
    config: Config, dataset: Dataset, run: Run, baselines: Mapping[str, Model] | None = None
) -> tuple[Trained, dict[str, Any]]:
    """Fits the model and the baselines, and returns the model and the contents of metrics.json.

    On users' own data the model that is returned has since learnt from the test cascades too.

    Args:
        baselines: Any that have been fitted already, by name.
    """
    name, test, known = config.model.name, dataset.test, dict(baselines or {})
    missing = [x for x in BASELINES if x != name and x not in known]
    pending = _threads.in_background(  # While the model's steps are being compiled.
        lambda: {x: model_class(x).fit(config, dataset, run) for x in missing}
    )
    fit = model_class(name).fit(config, dataset, run)
    fits = pending.result() | {name: fit}
    models = known | {x: each.model for x, each in fits.items()}
    trained = Trained.of(fit, {x: models[x] for x in BASELINES}, config, dataset)
    estimates = {name: model.predict(test) for name, model in models.items()}
    held_out = HeldOut.of(
        fit.model, dataset.events, dataset.test_rows, dataset.window, dataset.horizon
    )
    median = np.median(dataset.train.observed + dataset.train.growth)
    scores = {
        "model": name,
        "cascades": len(dataset),
        "removed": dataset.removed,
        "validation_msle": metrics.msle(fit.validation.mean, dataset.validation.log2_growth),
        **metrics.score(
            estimates[name], trained.calibration, {x: estimates[x] for x in BASELINES}, test
        ),
        "median_size_are": metrics.are(
            np.maximum(median, test.observed), test.observed + test.growth
        ),
        **({} if held_out is None else {"held_out": held_out.scores()}),
        "epoch_seconds": fit.history.epoch_seconds,
        "curve": fit.history.curve,
    }
    if settings.refits(config) and fit.refit is not None:
        logger.info(f"Scored. Now learning from all {len(dataset.rows):,} cascades.")
        models |= {x: each.refit(run.refitting()) for x, each in fits.items() if each.refit}
        trained = dataclasses.replace(
            trained,
            model=models[name],
            baselines={x: models[x] for x in BASELINES},
            learnt=Learnt.of(dataset, dataset.rows),
            scored=trained,
        )
    return trained, scores
