"""A run on cascades: data in, a trained model and its scores out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from cascade_jax import threads
from cascade_jax.cascades.trained import Trained
from cascade_jax.data.dataset import Dataset
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.models.registry import Model, model_class
lazy from cascade_jax.training.loop import Run

BASELINES = ("trees", "constant")


def fit_and_score(
    config: ConfigDict, dataset: Dataset, run: Run, baselines: Mapping[str, Model] | None = None
) -> tuple[Trained, dict[str, Any]]:
    """Fits the model and the baselines, and returns the model and the contents of metrics.json."""
    name, test = config.model.name, dataset.test

    def fit_baselines() -> dict[str, Any]:
        known = dict(baselines or {})
        missing = [x for x in BASELINES if x != name and x not in known]
        return known | {x: model_class(x).fit(config, dataset, run).model for x in missing}

    pending = threads.in_background(fit_baselines)  # While the model's steps are being compiled.
    fit = model_class(name).fit(config, dataset, run)
    models = pending.result() | {name: fit.model}
    trained = Trained.of(fit, {x: models[x] for x in BASELINES}, config, dataset)
    estimates = {name: model.predict(test) for name, model in models.items()}
    held_out = HeldOut.of(
        fit.model, dataset.events, dataset.test_rows, dataset.window, dataset.horizon
    )
    median = np.median(dataset.train.observed + dataset.train.growth)
    return trained, {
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
