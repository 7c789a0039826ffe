"""report.html for daily series."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cascade_jax.daily import scores
from cascade_jax.reporting import daily_figures, drawing, page

_STYLES = {"past": ("Past alone", drawing.OURS), "promoted": ("Promotion given", drawing.OTHER)}


def render(
    scored: scores.Scored, found: Mapping[str, Any], curve: Sequence[Mapping[str, float]]
) -> str:
    """Fills in the template. `found` are the scores, and `curve` is that of metrics.json."""
    drawn, lines = {"examples": daily_figures.examples(scored), **drawing.learning(curve)}, {}
    for setting in scored.settings:
        label, colour = _STYLES[setting]
        pairs = scored.estimates[setting][scored.name].growth, scored.windows.growth
        drawn[setting] = drawing.predicted_against_true(*pairs, "views", colour, from_zero=False)
        lines[label] = functools.partial(scored.held, setting), colour
    return page.render(
        "cascade_jax.reporting",
        "daily.html.jinja",
        drawn | {"calibration": drawing.calibration(lines)},
        scores=found,
        titles=scores.SETTINGS,
        few=scores.FEW_TO_RANK,
        misses=_misses(scored),
    )


def _misses(scored: scores.Scored) -> list[dict[str, Any]]:
    windows, estimate = scored.windows, scored.estimates["past"][scored.name]
    low, high = scored.interval("past")
    columns = {"day": windows.skipped + windows.window + 1, "true": windows.growth}
    columns |= {"forecast": estimate.growth, "low": low, "high": high}
    errors = np.abs(estimate.mean - windows.log2_growth)
    return page.worst_misses(windows.items.ids, errors, **columns)
