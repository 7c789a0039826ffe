"""A whole run: data in, a trained model and its scores in a workdir."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from cascade_jax.data.dataset import Dataset, load_dataset
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.files import write_json
from cascade_jax.models.registry import DAILY_MODELS, Model, model_class
from cascade_jax.trained import Trained
from cascade_jax.training.loop import Run
from cascade_jax.workdir import Workdir

BASELINES = ("trees", "constant")


def train(
    config: ConfigDict,
    path: epath.PathLike,
    *,
    dataset: Dataset | None = None,
    baselines: Mapping[str, Model] | None = None,
    **circumstances: Any,
) -> dict[str, Any]:
    """Trains or resumes in a workdir, and returns what it wrote to metrics.json.

    Args:
        dataset: The config's, if it has been read already.
        baselines: Any that have been fitted to it already, by name.
        circumstances: Fields of `Run`.
    """
    if config.model.name in DAILY_MODELS:
        from cascade_jax.daily import experiment as daily

        return daily.train(config, path, **circumstances)
    model_class(config.model.name)  # Refuse a wrong name before reading any data.
    dataset = load_dataset(config) if dataset is None else dataset
    fit = functools.partial(fit_and_score, config, dataset, baselines=baselines)
    return run_in(path, config, dataset.fingerprint, fit, **circumstances)


def run_in(
    path: epath.PathLike,
    config: ConfigDict,
    fingerprint: str,
    fit: Callable[[Run], tuple[Any, dict[str, Any]]],
    **circumstances: Any,
) -> dict[str, Any]:
    """Claims a workdir, and stores there the trained model and the scores that `fit` gives."""
    workdir = Workdir(path)
    leader = jax.process_index() == 0
    with workdir.locked() if leader else contextlib.nullcontext():
        workdir.check_owner(config, fingerprint)
        if jax.process_count() > 1:
            multihost_utils.assert_equal(np.frombuffer(fingerprint.encode(), np.uint8))
        if leader:
            workdir.write_config(config, fingerprint)
        run = Run(checkpoints=workdir.checkpoints, **circumstances)
        trained, scores = fit(run)
        if leader:
            trained.write(workdir)
            write_json(workdir.metrics_file, scores)
    return scores


def fit_and_score(
    config: ConfigDict, dataset: Dataset, run: Run, baselines: Mapping[str, Model] | None = None
) -> tuple[Trained, dict[str, Any]]:
    """Fits the model and the baselines, and returns the model and the contents of metrics.json."""
    name, test = config.model.name, dataset.test

    def fit_baselines() -> dict[str, Any]:
        known = dict(baselines or {})
        missing = [x for x in BASELINES if x != name and x not in known]
        return known | {x: model_class(x).fit(config, dataset, run).model for x in missing}

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pending = pool.submit(fit_baselines)  # While the model's steps are being compiled.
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
