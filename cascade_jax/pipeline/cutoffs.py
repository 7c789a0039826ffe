"""The cut-off that a backtest left in a workdir, and the one question that it holds for."""

import hashlib
import json
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from cascade_jax.models import stored
from cascade_jax.pipeline.question import Question, is_number
from cascade_jax.pipeline.trained import Trained

logger = logging.getLogger("cascade_jax")


def scope(trained: Trained, question: Question, targets: Sequence[str]) -> list[str]:
    """Names a model with a threshold and each of some `Asking.targets`.

    A model is known by its data and its calibration, which any further training changes.
    """
    learnt = [trained.fingerprint, *map(stored.to_tree, trained.calibrations.values())]
    text = json.dumps(learnt, default=lambda x: np.asarray(x).tolist(), sort_keys=True)
    model = hashlib.sha256(text.encode()).hexdigest()[:16]
    return [f"model {model}, threshold {question.goal}, {target}" for target in targets]


def find(trained: Trained, question: Question, targets: Sequence[str]) -> np.ndarray | None:
    """[targets] the chance from which to alert, NaN where none holds; None if none does at all."""
    if question.cutoff is not None:
        return np.full(len(targets), question.cutoff, np.float64)
    if question.goal is None or trained.workdir is None:
        return None
    found: dict[str, Any] = trained.workdir.read_backtest()
    if not (found.get("applies_to") and is_number(cutoff := found.get("cutoff"))):
        return None
    holds = [[x] == found["applies_to"] for x in scope(trained, question, targets)]
    if not any(holds):
        logger.info(
            f"No alerts: the backtest was of another model or question ({found.get('goal')}). Run "
            "it for this one, or give --cutoff."
        )
        return None
    return np.where(holds, cutoff, np.nan)
