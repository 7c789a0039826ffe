"""report.html for daily series: one page that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cascade_jax.daily import figures, scores
from cascade_jax.data import arrow
from cascade_jax.data.sources import printable
from cascade_jax.evaluation import report
from cascade_jax.evaluation.figures import learning

_MISSES = 10


def render(
    scored: scores.Scored, found: Mapping[str, Any], curve: Sequence[Mapping[str, float]]
) -> str:
    """Fills in the template. `found` are the scores, and `curve` is that of metrics.json."""
    drawn = {x: figures.predicted_against_true(scored, x) for x in scored.settings}
    drawn |= {"examples": figures.examples(scored), "calibration": figures.calibration(scored)}
    if curve and all(point.get("validation_msle") is not None for point in curve):
        drawn["loss"] = learning(curve, "train_loss", "Training loss")
        drawn["validation"] = learning(curve, "validation_msle", "Validation error")
    template = report.environment("cascade_jax.daily").get_template("daily.html.jinja")
    return template.render(
        scores=found,
        titles=scores.SETTINGS,
        few=scores.FEW_TO_RANK,
        misses=_misses(scored),
        images={name: report.inline(figure) for name, figure in drawn.items()},
    )


def _misses(scored: scores.Scored) -> list[dict[str, Any]]:
    windows, estimate = scored.windows, scored.estimates["past"][scored.name]
    worst = np.argsort(-np.abs(estimate.mean - windows.log2_total), kind="stable")[:_MISSES]
    low, high = scored.interval("past")
    columns = {"day": windows.skipped + windows.window + 1, "true": windows.total}
    columns |= {"forecast": estimate.growth, "low": low, "high": high}
    return [
        {"id": printable(name)} | {key: values[row] for key, values in columns.items()}
        for name, row in zip(arrow.take(windows.items.ids, worst).to_pylist(), worst, strict=True)
    ]
