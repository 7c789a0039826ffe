"""Scoring a stored model: on its own test cascades, or on other events."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from cascade_jax import fitted
from cascade_jax.cascades import forecasting, inputs
from cascade_jax.cascades.trained import Learnt, Trained
from cascade_jax.data import dataset
from cascade_jax.data.events import Cascades, Events, observe, reading, recording
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.evaluation.scored import Scored
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.pipeline import provenance
from cascade_jax.storage.workdir import Workdir

logger = logging.getLogger("cascade_jax")


def assess(
    trained: Trained,
    fingerprint: str,
    workdir: Workdir | None,
    source: reading.Source | None = None,
    *,
    threshold: str | float | None = None,
    observed: int | None = None,
    **fields: Any,
) -> Scored:
    """Forecasts complete cascades from the trained window.

    Args:
        trained: With its baselines.
        fingerprint: Of its training data.
        workdir: Where it is stored, which helps to find that data.
        source: Other events, or None for the run's own test cascades.
        threshold: A size, or a multiple as in "2x", on which to score the model's chances too.
        observed: Asks about the threshold when a cascade reaches this size, not at the window.
        fields: How to read `source`, as in `reading.read_events`.
    """
    goal = Threshold.parse(threshold)
    if observed:
        _check_observed(trained, goal, observed)
    if source is None:
        if stray := [name for name, x in fields.items() if not isinstance(x, str) or x]:
            raise UserError(f"--{stray[0]} says how to read --input. Give both, or neither.")
        own = provenance.read_training(trained.config, fingerprint, workdir, dataset.load_dataset)
        events, rows, trained = own.events, own.test_rows, trained.scored or trained
        seen: int | None = 0
        any_size = own.unfiltered(rows)
    else:
        events = recording.in_unit(inputs.read_new(trained, source, **fields), trained.unit_seconds)
        rows = _complete_rows(trained, events)
        trained, rows, seen = _unseen(_with_learnt(trained, fingerprint, workdir), events, rows)
        any_size = _new_of_any_size(trained, events) if observed else rows
    cascades = observe(events, trained.window, trained.horizon, rows)
    estimate, reaching = trained.model.predict(cascades), None
    if goal is not None and observed:
        # The size filter looks at the window, which may come after the question is asked.
        reaching = scores_at_size(trained, events, any_size, observed, goal)
        reaching["observed"] = observed
    elif goal is not None:
        reaching = metrics.threshold_scores(estimate, trained.calibration, cascades, goal)
        reaching["observed"] = None
    return Scored(
        name=trained.config.model.name,
        source=fitted.name_of(source, "the run's own test set"),
        events=events,
        rows=rows,
        cascades=cascades,
        estimate=estimate,
        baselines={name: model.predict(cascades) for name, model in trained.baselines.items()},
        calibration=trained.calibration,
        seen_in_training=seen,
        held_out=HeldOut.of(trained.model, events, rows, trained.window, trained.horizon),
        threshold=reaching,
    )


def _check_observed(trained: Trained, goal: Threshold | None, observed: int) -> None:
    if goal is None:
        raise UserError("--observed says when to ask about --threshold. Give both, as in 2x.")
    if observed < 1 or observed != int(observed):
        raise UserError(f"--observed must be a whole number of events, not {observed}.")
    if trained.model.oldest_age is None:
        raise UserError(
            f"The model {trained.config.model.name} forecasts only from its own window. Leave "
            "out --observed, or train one that serves any age, such as hybrid."
        )


def scores_at_size(
    trained: Trained, events: Events, rows: np.ndarray, size: int, goal: Threshold
) -> dict[str, Any]:
    """Scores on a threshold, asked about when each of cascades [rows] reaches a size."""
    asked, share = forecasting.stretched(trained, at_size(events, rows, size, trained.horizon))
    estimate = trained.model.predict(asked)
    return metrics.threshold_scores(estimate, trained.calibration, asked, goal, share)


def at_size(events: Events, rows: np.ndarray, size: int, horizon: float) -> Cascades:
    """Those of cascades [rows] that reach a size, each seen to the event that brings it there."""
    rows = rows[events.count_before(horizon, rows) >= size]
    if len(rows) == 0:
        raise UserError(f"No cascade here reaches {size:,} events. Lower --observed.")
    sizes = np.full(len(rows), int(size))
    window = np.nextafter(events.age[events.offsets[rows] + sizes - 1], np.inf)
    seen = observe(events, window, horizon, rows)
    return dataclasses.replace(  # Later events of the same age are still to come.
        seen,
        events=seen.events.take(np.arange(len(rows)), sizes),
        growth=seen.growth + seen.observed - sizes,
    )


def _complete_rows(trained: Trained, events: Events) -> np.ndarray:
    data = trained.config.data
    limits = {name: data[name] for name in ("min_observed", "max_observed")}
    rows, removed = dataset.select_cascades(events, trained.window, trained.horizon, **limits)
    summary = dataset.selection_summary(len(events), removed)
    if len(rows) == 0:
        raise UserError(
            f"There is no complete cascade to score. {summary} Bring older cascades, or give "
            "--end if collection went on after the last event."
        )
    logger.info(summary)
    return rows


def _new_of_any_size(trained: Trained, events: Events) -> np.ndarray:
    rows = dataset.select_cascades(events, trained.window, trained.horizon)[0]
    if trained.learnt is None:
        return rows
    return rows[~trained.learnt.among(observe(events, trained.window, trained.horizon, rows))]


def _with_learnt(trained: Trained, fingerprint: str, workdir: Workdir | None) -> Trained:
    """Format 1 does not say which cascades a model learnt from, but its data may be at hand."""
    if trained.learnt is not None:
        return trained
    try:
        with _quietly():
            own = provenance.read_training(
                trained.config, fingerprint, workdir, dataset.load_dataset
            )
    except UserError:
        logger.info("The training data is not at hand, so any overlap with it goes unchecked.")
        return trained
    return dataclasses.replace(trained, learnt=Learnt.of(own, own.train_rows, own.validation_rows))


def _unseen(
    trained: Trained, events: Events, rows: np.ndarray
) -> tuple[Trained, np.ndarray, int | None]:
    """The model to score, those of cascades [rows] that are new to it, and how many are not."""
    if trained.learnt is None:
        return trained, rows, None
    cascades = observe(events, trained.window, trained.horizon, rows)
    trained, seen = fitted.fairly_scored(
        trained, lambda x: x.learnt.among(cascades), "complete cascades"
    )
    return trained, rows[~seen], int(seen.sum())


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
