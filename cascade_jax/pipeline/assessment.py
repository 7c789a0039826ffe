"""Scoring a trained model: on its own test set, or on other data less what it learnt from."""

import dataclasses
import logging
import os
from typing import Any

import numpy as np
from etils import epath

from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.evaluation.scored import Scored
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.pipeline.kinds.interface import Sample
from cascade_jax.pipeline.trained import Trained

logger = logging.getLogger("cascade_jax")


def assess(
    trained: Trained,
    source: inputs.Source | None = None,
    *,
    threshold: str | float | None = None,
    observed: int | None = None,
    age: str = "",
    **fields: Any,
) -> tuple[Scored, dict[str, Any]]:
    """Returns forecasts beside their outcomes, and the contents of evaluation.json.

    Args:
        trained: With its baselines.
        source: Other data, read as `fields` say, or None for the run's own test set.
        threshold: A size, or a multiple as in "2x", on which to score the model's chances too.
        observed: Asks about the threshold when a cascade reaches this size, not at the window.
        age: Forecasts from this age, not from the window.
    """
    goal, options = Threshold.parse(threshold), trained.kind.given(fields)
    seen: int | None = 0
    if source is None:
        if options:
            raise UserError(f"--{min(options)} says how to read --input. Give both, or neither.")
        name, sample = "the run's own test set", trained.kind.test_set(trained.training_data())
        trained = trained.scored or trained
    else:
        name = epath.Path(source).name if isinstance(source, str | os.PathLike) else "a table"
        sample = trained.scope.complete(trained.scope.read(source, **options))
        trained, sample, seen = _unseen(_with_learnt(trained), sample)
    scored = trained.kind.score(trained, sample, threshold=goal, observed=observed, age=age)
    return scored, scored.scores | {"source": name, "seen_in_training": seen}


def _with_learnt(trained: Trained) -> Trained:
    """Format 1 does not say which cascades a model learnt from, but its data may be at hand."""
    if trained.scope.learnt is not None:
        return trained
    before, logger.disabled = logger.disabled, True
    try:
        learnt = trained.scope.of(trained.config, trained.training_data()).learnt
    except UserError:
        learnt = None
    finally:
        logger.disabled = before
    return dataclasses.replace(trained, scope=dataclasses.replace(trained.scope, learnt=learnt))


def _unseen(trained: Trained, sample: Sample) -> tuple[Trained, Sample, int | None]:
    """The model to score, the examples that are new to it, and how many are not.

    If the final model has learnt from all of them, the one from before the refit stands in.
    """
    if trained.scope.learnt is None:
        logger.info("The training data is not at hand, so any overlap with it goes unchecked.")
        return trained, sample, None
    count = f"{len(sample.rows):,} {trained.kind.noun}"
    for model in filter(None, [trained, trained.scored]):
        if not (seen := model.scope.has_seen(sample)).all():
            if seen.any():
                logger.warning(
                    f"Left out, since the model learnt from them: {seen.sum():,} of the {count}."
                )
            if model is not trained:
                logger.warning("The rest are its test set, so it is scored as before it saw them.")
            return model, sample.take(np.flatnonzero(~seen)), int(seen.sum())
    raise UserError(
        f"The model learnt from all of these {count}, so they cannot score it. Bring later ones, "
        "or leave out --input for the run's own test set."
    )
