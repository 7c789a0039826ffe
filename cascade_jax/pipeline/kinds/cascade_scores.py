"""Scoring a model of cascades: at the window, at other ages, and on reaching a size."""

import dataclasses
import math
from typing import Any

import numpy as np

from cascade_jax.data import selection
from cascade_jax.data.events import Cascades, Events, observe
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.calibration import LEAST_SPAN
from cascade_jax.evaluation.distribution import Distribution
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.evaluation.scored import Scored, ScoredCascades
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.models.interface import AnyAge
from cascade_jax.pipeline.kinds import horizons
from cascade_jax.pipeline.kinds.cascade_answers import answers_at
from cascade_jax.pipeline.kinds.interface import Sample, predictions
from cascade_jax.pipeline.question import Question

_AGES = 4.0 ** np.arange(-2, 4)  # Multiples of the window.


def score(
    trained: Any,
    sample: Sample,
    *,
    threshold: Threshold | None = None,
    observed: int | None = None,
    age: str = "",
    by_age: bool = True,
) -> ScoredCascades:
    """Forecasts from the trained window, or from another `age`.

    Args:
        observed: Asks about the `threshold` on reaching this size.
        by_age: Whether to score a model that serves any age at several.
    """
    scope, events, reaching = trained.scope, sample.data, None
    window = units.parse_duration(age, scope.unit_seconds, "age") if age else scope.window
    if math.isclose(window, scope.window):
        rows, found = sample.rows, predictions(trained, sample.examples)
    else:  # The baselines know only the window.
        oldest = horizons.any_age(scope, trained.model, f"from age {age}").oldest_age
        if window >= scope.horizon or window > oldest:
            limit = scope.duration(min(oldest, scope.horizon))
            raise UserError(f"The age ({age}) must be below {limit}, where this model's data ends.")
        selection.check_window(events, window)
        rows, found = _at_age(trained, sample, window)
        if len(rows) == 0:
            raise UserError(f"No cascade here was followed beyond age {age}.")
    if observed:
        reaching = _scores_at_size(trained, sample, threshold, observed)
    elif threshold is not None:
        outcomes = found["examples"].observed, found["examples"].growth
        reaching = metrics.threshold_scores(found["distribution"], *outcomes, threshold)
    ages: dict[float, Scored] = {}
    if by_age and isinstance(trained.model, AnyAge):
        limit = min(
            trained.model.oldest_age,
            np.nanmax(events.followed) if events.final_size is not None else math.inf,
        )
        for other in scope.window * _AGES:
            if events.tick <= other <= limit and other * LEAST_SPAN < scope.horizon:
                some, own = _at_age(trained, sample, other)
                ages |= {other: Scored(**own)} if len(some) else {}
    return ScoredCascades(
        **found,
        window=window,
        events=events,
        rows=rows,
        held_out=HeldOut.of(trained.model, events, rows, window, scope.horizon),
        threshold=reaching and reaching | {"observed": observed or None},
        ages=ages,
    )


def _unfiltered(trained: Any, sample: Sample) -> np.ndarray:
    """[cascades] A size filter looks at the window, so it must not choose for other moments."""
    scope, rows = trained.scope, sample.any_size
    if scope.learnt is None:
        return rows
    return rows[~scope.learnt.among(sample.data, rows, scope.window, scope.horizon)]


def _distribution(trained: Any, cascades: Cascades) -> Distribution:
    until, question = cascades.horizon[:, None], Question()
    return next(answers_at(trained, cascades, until, np.zeros(len(cascades), int), question))[0]


def _at_age(trained: Any, sample: Sample, age: float) -> tuple[np.ndarray, dict[str, Any]]:
    """The rows [cascades] that can be scored from an age, and the fields of their `Scored`."""
    rows = _unfiltered(trained, sample)
    reach = selection.reach(sample.data, trained.scope.horizon)
    rows = rows[(reach[rows] > age) & ~np.isnan(sample.data.known_to(age, rows))]
    cascades = observe(sample.data, age, reach[rows], rows)
    found = {"examples": cascades, "distribution": len(rows) and _distribution(trained, cascades)}
    return rows, found | {"name": trained.config.model.name, "baselines": {}}


def _scores_at_size(
    trained: Any, sample: Sample, goal: Threshold | None, size: int
) -> dict[str, Any]:
    if goal is None:
        raise UserError("--observed says when to ask about --threshold. Give both, as in 2x.")
    if trained.scope.totals:
        raise UserError("Polled totals do not show when a size was reached. Leave out --observed.")
    if size < 1 or size != int(size):
        raise UserError(f"--observed must be a whole number of events, not {size}.")
    horizons.any_age(trained.scope, trained.model, "on reaching a size (--observed)")
    rows = _unfiltered(trained, sample)
    rows = rows[selection.reach(sample.data, trained.scope.horizon)[rows] == trained.scope.horizon]
    asked = at_size(sample.data, rows, size, trained.scope.horizon)
    distribution = _distribution(trained, asked)
    return metrics.threshold_scores(distribution, asked.observed, asked.growth, goal)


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
