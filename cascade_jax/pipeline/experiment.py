"""A whole run of either kind, in a workdir."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

from etils import epath

from cascade_jax.cascades import experiment as cascades
from cascade_jax.config import Config
from cascade_jax.daily import experiment as daily
from cascade_jax.data import daily_dataset
from cascade_jax.data.dataset import Dataset, load_dataset
from cascade_jax.errors import UserError
from cascade_jax.fitted import Storable
from cascade_jax.models.registry import DAILY_MODELS, Model, model_class
from cascade_jax.storage.workdir import Workdir
from cascade_jax.training import hosts
from cascade_jax.training.loop import Run


def train(
    config: Config,
    path: epath.PathLike,
    *,
    dataset: Dataset | None = None,
    baselines: Mapping[str, Model] | None = None,
    **circumstances: Any,
) -> dict[str, Any]:
    """Trains or resumes in a workdir, and returns what it wrote to metrics.json.

    Args:
        dataset: The config's cascades, if they have been read already.
        baselines: Any that have been fitted to them already, by name.
        circumstances: Fields of `Run`.
    """
    if config.model.name in DAILY_MODELS:
        start, series = daily.load_start(config), daily_dataset.load_dataset(config)
        fit_daily = functools.partial(daily.fit_and_score, config, series, start=start)
        return run_in(path, config, series.fingerprint, fit_daily, **circumstances)
    model_class(config.model.name)  # Refuse a wrong name before reading any data.
    dataset = load_dataset(config) if dataset is None else dataset
    fit = functools.partial(cascades.fit_and_score, config, dataset, baselines=baselines)
    return run_in(path, config, dataset.fingerprint, fit, **circumstances)


def run_in(
    path: epath.PathLike,
    config: Config,
    fingerprint: str,
    fit: Callable[[Run], tuple[Storable, dict[str, Any]]],
    **circumstances: Any,
) -> dict[str, Any]:
    """Claims a workdir, and stores there the trained model and the scores that `fit` gives."""
    workdir = Workdir(path)
    if not hosts.same(fingerprint.encode()):
        raise UserError("The hosts have read different data. Give each the same files.")
    with contextlib.ExitStack() as held:
        with hosts.together():
            if hosts.is_leader():
                held.enter_context(workdir.claimed(config, fingerprint))
        trained, scores = fit(Run(checkpoints=workdir.checkpoints, **circumstances))
        if hosts.is_leader():
            workdir.write_results(trained.to_tree(), scores)
    return scores
