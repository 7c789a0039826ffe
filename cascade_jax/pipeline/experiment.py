"""One run: fit a model and its baselines, score them, and learn from the test set too."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from etils import epath

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.config.models import RnnMasConfig
from cascade_jax.data.scale.engine import Engine
from cascade_jax.errors import UserError
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.registry import model_class
from cascade_jax.pipeline.kinds import KINDS
from cascade_jax.pipeline.trained import Trained
from cascade_jax.storage.workdir import Workdir
from cascade_jax.training import hosts
from cascade_jax.training.loop import Run

logger = logging.getLogger("cascade_jax")


def train(
    config: Config,
    path: epath.PathLike,
    *,
    dataset: Any = None,
    engine: Engine | None = None,
    baselines: Mapping[str, Model] | None = None,
    **circumstances: Any,
) -> dict[str, Any]:
    """Trains or resumes in a workdir, and returns what it wrote to metrics.json.

    Args:
        dataset: The config's data, if it has been read already.
        engine: Where a large input is read.
        baselines: Any that have been fitted to it already, by name.
        circumstances: Fields of `Run`.
    """
    workdir, start = Workdir(path), pretrained(config)
    dataset = KINDS[config.model.kind].load(config, engine) if dataset is None else dataset
    if not hosts.same(dataset.fingerprint.encode()):
        raise UserError("The hosts have read different data. Give each the same files.")
    with contextlib.ExitStack() as held:
        with hosts.together():
            if hosts.is_leader():
                held.enter_context(workdir.claimed(config, dataset.fingerprint))
        run = Run(checkpoints=workdir.checkpoints, scalars=workdir.scalars, **circumstances)
        trained, scores = fit_and_score(config, dataset, run, baselines=baselines, **start)
        if hosts.is_leader():
            workdir.write_results(trained.to_tree(), scores)
    return scores


def pretrained(config: Config) -> dict[str, Any]:
    """The model that `model.pretrained` names, if any, as the keyword `start` of its `fit`."""
    if not (path := isinstance(config.model, RnnMasConfig) and config.model.pretrained):
        return {}
    ours, theirs = config.model.name, Workdir(path).read_config()[0].model.name
    if theirs != ours:
        raise UserError(f"model.pretrained must be a run of {ours}; {path} is of {theirs}.")
    return {"start": Trained.read(Workdir(path)).model}


def fit_and_score(
    config: Config,
    dataset: Any,
    run: Run,
    *,
    baselines: Mapping[str, Model] | None = None,
    **start: Any,
) -> tuple[Trained, dict[str, Any]]:
    """Returns the trained model and the contents of metrics.json.

    On users' own data the model that is returned has since learnt from the test set too.
    """
    kind, name, known = KINDS[config.model.kind], config.model.name, dict(baselines or {})

    def fit(model: str, data: Any, run: Run) -> Fit:
        return model_class(model).fit(config, data, run, **(start if model == name else {}))

    def assemble(fits: dict[str, Fit], data: Any, scored: Trained | None = None) -> Trained:
        models = known | {model: each.model for model, each in fits.items()}
        return Trained(
            config=config,
            scope=kind.scope.of(config, data, {*x.reads for x in models.values()}),
            model=models[name],
            baselines={model: models[model] for model in kind.baselines},
            calibrations=fits[name].calibrate(scored is not None),
            fingerprint=dataset.fingerprint,
            scored=scored,
        )

    missing = [x for x in kind.baselines if x != name and x not in known]
    # These are fitted while the model's steps are being compiled.
    pending = _threads.in_background(lambda: {x: fit(x, dataset, run) for x in missing})
    fits = {name: fit(name, dataset, run)} | pending.result()
    if config.data.attributes not in ("", "none") and not fits[name].model.reads:
        logger.warning(f"Warning: {name} reads no attributes. Only its baseline, trees, does.")
    trained, history = assemble(fits, dataset), fits[name].history
    scores: dict[str, Any] = {"model": name, "validation_msle": None, "test_msle": None}
    scores |= kind.about(dataset) | {"baselines": {}}
    scores |= {"epoch_seconds": history.epoch_seconds, "curve": history.curve}
    if len(dataset.test_rows) == 0:  # Too little data to hold any out.
        return trained, scores
    scores["validation_msle"] = fits[name].validation_msle
    scores |= kind.score(trained, kind.test_set(dataset), by_age=False).scores
    if config.refits:
        logger.info(f"Scored. Now learning from all the {kind.noun}.")
        everything, run = dataset.shifted(), run.refitting()
        fits = {
            model: dataclasses.replace(each, model=each.refit(run))
            if each.refit
            else fit(model, everything, run)
            for model, each in fits.items()
        }
        trained = assemble(fits, everything, scored=trained)
    return trained, scores
