"""report.html for cascades."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cascade_jax.data.events import recording
from cascade_jax.data.tabular.sources import printable
from cascade_jax.evaluation.scored import Scored
from cascade_jax.reporting import drawing, figures, page, process_figures, summary, tables


def render(scored: Scored, curve: Sequence[Mapping[str, Any]]) -> str:
    """Fills in the template. `curve` is that of metrics.json, and may be empty."""
    drawn = {
        "sizes": figures.sizes(scored),
        "scatter": drawing.predicted_against_true(
            scored.growth, scored.cascades.growth, "growth", from_zero=True
        ),
        "error_by_size": figures.error_by_size(scored),
        "calibration": drawing.calibration({"": (lambda x: scored.held(x).mean(), drawing.OURS)}),
        **drawing.learning(curve),
    }
    if scored.events.final_size is None:  # Prepared files list nothing after their window.
        drawn |= {"pace": figures.pace(scored), "examples": figures.examples(scored)}
    followed = {}
    if scored.held_out is not None:
        for row, figure in process_figures.intensities(scored, scored.held_out):
            drawn[f"intensity {row}"] = figure
            followed[f"intensity {row}"] = printable(scored.cascades.events.ids[row].as_py())
        if scored.held_out.counts.any():
            drawn["rescaling"] = process_figures.rescaling(scored.held_out)
    errors = scored.errors()
    return page.render(
        "cascade_jax.reporting",
        "report.html.jinja",
        drawn,
        scores=scored.scores,
        window=scored.duration(scored.window),
        horizon=scored.duration(scored.horizon) if scored.horizon < np.inf else None,
        typical_factor=2 ** np.sqrt(np.median(errors[scored.name])),
        other_scores=tables.other_scores(scored.scores),
        followed=followed,
        facts=_facts(scored),
        bands=_bands(scored),
        misses=_misses(scored),
    )


def _facts(scored: Scored) -> dict[str, str]:
    events, cascades = scored.events, scored.cascades
    facts = {
        "Read": f"{len(events.age):,} events in {len(events):,} cascades",
        "Scored": f"{len(cascades):,} cascades",
    }
    if not np.isnan(start := cascades.events.start).any():
        clock = dataclasses.replace(events, dated=events.unix_clock)
        ends = (recording.format_moment(x, clock) for x in (start.min(), start.max()))
        facts["Started"] = " to ".join(ends)
    facts["Observed"] = summary.spread(cascades.observed)
    facts["Growth"] = f"{summary.spread(cascades.growth)}; {scored.scores['zero_share']:.0%} zero"
    return facts


def _bands(scored: Scored) -> list[dict[str, Any]]:
    error, held = scored.errors()[scored.name], scored.held()
    return [
        {"label": label, "cascades": x.sum(), "msle": error[x].mean(), "held": held[x].mean()}
        for label, x in scored.by_size().items()
    ]


def _misses(scored: Scored) -> list[dict[str, Any]]:
    cascades, (low, high) = scored.cascades, scored.interval()
    columns = {"observed": cascades.observed, "true": cascades.growth}
    columns |= {"forecast": scored.growth, "low": low, "high": high}
    return page.worst_misses(cascades.events.ids, scored.errors()[scored.name], **columns)
