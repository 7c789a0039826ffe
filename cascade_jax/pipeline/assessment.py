"""Scoring a trained model: on its own test set, or on other data less what it learnt from."""

import dataclasses
import logging
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from etils import epath

from cascade_jax.data.tabular import inputs
from cascade_jax.errors import UserError
from cascade_jax.evaluation.scored import Scored
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.pipeline.question import is_number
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
    if observed is not None and not is_number(observed):
        raise UserError(f"--observed must be a whole number of events, not {observed!r}.")
    if source is None:
        refuse_options(options)
        name, sample = "the run's own test set", trained.kind.test_set(trained.training_data())
        trained = trained.scored or trained
    else:
        name, sample = (
            name_of(source),
            trained.scope.complete(trained.scope.read(source, **options)),
        )
        trained, learnt = unseen(trained, lambda x: x.has_seen(sample), trained.kind.noun)
        if learnt is not None and learnt.any():
            sample = sample.take(np.flatnonzero(~learnt))
        seen = None if learnt is None else int(learnt.sum())
    scored = trained.kind.score(trained, sample, threshold=goal, observed=observed, age=age)
    return scored, scored.scores | {"source": name, "seen_in_training": seen}


def refuse_options(options: dict[str, Any]) -> None:
    """For a run's own data, which is read as it was in training."""
    if options:
        raise UserError(f"--{min(options)} says how to read --input. Give both, or neither.")


def name_of(source: inputs.Source) -> str:
    """What a report calls its data."""
    if isinstance(source, list | tuple) and len(source) == 1:
        return name_of(source[0])
    return epath.Path(source).name if isinstance(source, str | os.PathLike) else "a table"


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


def unseen(
    trained: Trained, has_seen: Callable[[Any], np.ndarray], noun: str
) -> tuple[Trained, np.ndarray | None]:
    """The model to score on some examples, and those [examples] that it learnt from, if known.

    If the final model has learnt from all of them, the one from before the refit stands in.

    Args:
        has_seen: Marks those that a model learnt from, given its `Scope`.
    """
    trained = _with_learnt(trained)
    if trained.scope.learnt is None:
        logger.info("The training data is not at hand, so any overlap with it goes unchecked.")
        return trained, None
    for model in filter(None, [trained, trained.scored]):
        seen = has_seen(model.scope)
        count = f"{len(seen):,} {noun}"
        if not (len(seen) and seen.all()):
            if seen.any():
                logger.warning(
                    f"Left out, since the model learnt from them: {seen.sum():,} of the {count}."
                )
            if model is not trained:
                logger.warning("The rest are its test set, so it is scored as before it saw them.")
            return model, seen
    raise UserError(
        f"The model learnt from all of these {count}, so they cannot score it. Bring later ones, "
        "or leave out --input for the run's own test set."
    )
