"""Scoring a stored model: on its own test cascades, or on other events."""

import contextlib
import logging
import os
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cascade_jax import inputs
from cascade_jax.data import arrow, dataset, reading, recording
from cascade_jax.data.events import Cascades, Events, observe
from cascade_jax.errors import UserError
from cascade_jax.evaluation.scored import Scored
from cascade_jax.trained import Trained
from cascade_jax.workdir import Workdir

logger = logging.getLogger("cascade_jax")


def assess(
    trained: Trained,
    fingerprint: str,
    workdir: Workdir | None,
    source: "reading.Source | None" = None,
    **fields: Any,
) -> Scored:
    """Forecasts complete cascades from the trained window.

    Args:
        trained: With its baselines.
        fingerprint: Of its training data.
        workdir: Where it is stored, which helps to find that data.
        source: Other events, or None for the run's own test cascades.
        fields: How to read `source`, as in `reading.read_events`.
    """
    if source is None:
        if stray := [name for name, x in fields.items() if not isinstance(x, str) or x]:
            raise UserError(f"--{stray[0]} says how to read --input. Give both, or neither.")
        own = inputs.read_training(trained.config, fingerprint, workdir)
        events, rows, label = own.events, own.test_rows, "the run's own test set"
    else:
        events = recording.in_unit(inputs.read_new(trained, source, **fields), trained.unit_seconds)
        rows = _complete_rows(trained, events)
        is_path = isinstance(source, str | os.PathLike)
        label = pathlib.PurePath(str(source)).name if is_path else "a DataFrame"
    cascades = observe(events, trained.window, trained.horizon, rows)
    return Scored(
        name=trained.config.model.name,
        source=label,
        events=events,
        rows=rows,
        cascades=cascades,
        estimate=trained.model.predict(cascades),
        baselines={name: model.predict(cascades) for name, model in trained.baselines.items()},
        calibration=trained.calibration,
        seen_in_training=0 if source is None else _seen(cascades, trained, fingerprint, workdir),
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


def _seen(
    cascades: Cascades, trained: Trained, fingerprint: str, workdir: Workdir | None
) -> int | None:
    """Counts and warns of the cascades that the model learnt from, if its data is still there."""
    try:
        with _quietly():
            own = inputs.read_training(trained.config, fingerprint, workdir)
    except UserError:
        logger.info("The training data is not at hand, so any overlap with it goes unchecked.")
        return None
    count = _count_shared(cascades, own.train) + _count_shared(cascades, own.validation)
    if count:
        logger.warning(
            f"Warning: the model learnt from {count:,} of these {len(cascades):,} cascades, so "
            "the scores flatter it. Leave those out of the input for a fair test."
        )
    return count


def _count_shared(ours: Cascades, theirs: Cascades) -> int:
    """An id may be used anew, so the start must match too, or where it is unknown, the sizes."""
    match = arrow.to_numpy(pc.index_in(ours.events.ids, theirs.events.ids), -1)
    apart = np.abs(ours.events.start - theirs.events.start[match])
    alike = (ours.observed == theirs.observed[match]) & (ours.growth == theirs.growth[match])
    same = np.where(np.isnan(apart), alike, apart < ours.window / 1000)
    return int(np.count_nonzero(same & (match >= 0)))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
