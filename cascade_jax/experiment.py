"""A whole run: data in, a trained model and its scores in a workdir."""

import contextlib
import logging
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from cascade_jax import archive
from cascade_jax.data.dataset import Dataset, load_dataset
from cascade_jax.evaluation.metrics import msle
from cascade_jax.files import write_json
from cascade_jax.models.registry import Model, model_class
from cascade_jax.training.history import History
from cascade_jax.training.loop import Run
from cascade_jax.workdir import Workdir

logger = logging.getLogger("cascade_jax")


def train(config: ConfigDict, path: epath.PathLike, **circumstances: Any) -> dict[str, Any]:
    """Trains or resumes in a workdir, and returns what it wrote to metrics.json.

    Args:
        circumstances: Fields of `Run`.
    """
    kind = model_class(config.model.name)
    dataset = load_dataset(config)
    workdir = Workdir(path)
    leader = jax.process_index() == 0
    with workdir.locked() if leader else contextlib.nullcontext():
        workdir.check_owner(config, dataset.fingerprint)
        if jax.process_count() > 1:
            multihost_utils.assert_equal(np.frombuffer(dataset.fingerprint.encode(), np.uint8))
        if leader:
            workdir.write_config(config, dataset.fingerprint)
        run = Run(checkpoints=workdir.checkpoints, **circumstances)
        model, history = kind.fit(config, dataset, run)
        metrics = score(model, history, config, dataset, run)
        if leader:
            archive.write(workdir.model_file, model.to_tree())
            write_json(workdir.metrics_file, metrics)
    return metrics


def score(
    model: Model, history: History, config: ConfigDict, dataset: Dataset, run: Run
) -> dict[str, Any]:
    """The contents of metrics.json."""
    test, validation = dataset.test, dataset.validation
    constant, _ = model_class("constant").fit(config, dataset, run)
    return {
        "model": config.model.name,
        "cascades": len(dataset),
        "removed": dataset.removed,
        "test_cascades": len(test),
        "zero_share": float(np.mean(test.growth == 0)),
        "validation_msle": msle(model.predict(validation), validation.log2_growth),
        "test_msle": msle(model.predict(test), test.log2_growth),
        "baselines": {"constant": msle(constant.predict(test), test.log2_growth)},
        "epoch_seconds": history.epoch_seconds,
        "curve": history.curve,
    }
