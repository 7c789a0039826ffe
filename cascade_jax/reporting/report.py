"""report.html: a model's scores, forecasts, calibration and worst misses."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cascade_jax.data.events import moments
from cascade_jax.data.messages import printable
from cascade_jax.evaluation.scored import Scored, ScoredCascades, ScoredWindows
from cascade_jax.reporting import (
    daily_figures,
    drawing,
    figures,
    page,
    process_figures,
    summary,
    tables,
)

_MISSES = 10
_STYLES = {"past": ("Past alone", drawing.OURS), "promoted": ("Promotion given", drawing.OTHER)}


def render(scored: Any, scores: dict[str, Any], curve: Sequence[Mapping[str, Any]]) -> str:
    """The page for `Scored` examples. `curve` is that of metrics.json, and may be empty."""
    of_kind = _of_windows if isinstance(scored, ScoredWindows) else _of_cascades
    template, drawn, values = of_kind(scored)
    return page.render(template, drawn | drawing.learning(curve), scores=scores, **values)


def _of_windows(scored: ScoredWindows) -> tuple[str, dict[str, Any], dict[str, Any]]:
    windows, drawn, lines = scored.examples, {"examples": daily_figures.examples(scored)}, {}
    for setting, found in scored.settings.items():
        label, colour = _STYLES[setting]
        pairs = found.distribution.point, windows.growth
        drawn[setting] = drawing.predicted_against_true(*pairs, "views", colour, from_zero=False)
        lines[label] = (lambda x, found=found: found.held(x).mean()), colour
    drawn["calibration"] = drawing.calibration(lines)
    misses = _worst_misses(scored, day=windows.skipped + windows.window + 1)
    values = {"titles": tables.SETTINGS, "few": tables.FEW_TO_RANK, "misses": misses}
    values["ages"] = [tables.AGE_HEADER, *map(tables.age_cells, scored.scores["by_age"])]
    return "daily.html.jinja", drawn, values


def _of_cascades(scored: ScoredCascades) -> tuple[str, dict[str, Any], dict[str, Any]]:
    drawn = {
        "sizes": figures.sizes(scored),
        "scatter": drawing.predicted_against_true(
            scored.distribution.point, scored.examples.growth, "growth", from_zero=True
        ),
        "error_by_size": figures.error_by_size(scored),
        "calibration": drawing.calibration({"": (lambda x: scored.held(x).mean(), drawing.OURS)}),
    }
    drawn["reliability"] = figures.reliability(scored)
    if scored.events.final_size is None:  # Prepared files list nothing after their window.
        drawn |= {"pace": figures.pace(scored), "examples": figures.examples(scored)}
    followed = {}
    if scored.held_out is not None:
        for row, figure in process_figures.intensities(scored, scored.held_out):
            drawn[f"intensity {row}"] = figure
            followed[f"intensity {row}"] = printable(scored.examples.events.ids[row].as_py())
        if scored.held_out.counts.any():
            drawn["rescaling"] = process_figures.rescaling(scored.held_out)
    values = {
        "window": scored.duration(scored.window),
        "horizon": scored.duration(scored.horizon) if scored.horizon < np.inf else None,
        "typical_factor": 2 ** np.sqrt(np.median(scored.errors(scored.name))),
        "other_scores": tables.other_scores(scored.scores),
        "followed": followed,
        "facts": _facts(scored),
        "cells": tables.band_cells,
        "misses": _worst_misses(scored, observed=scored.examples.observed),
    }
    return "report.html.jinja", drawn, values


def _facts(scored: ScoredCascades) -> dict[str, str]:
    events, cascades = scored.events, scored.examples
    facts = {
        "Read": f"{len(events.age):,} events in {len(events):,} cascades",
        "Scored": f"{len(cascades):,} cascades",
    }
    if events.total is not None:
        facts["Read"] = f"{np.count_nonzero(events.total >= 0):,} totals of {len(events):,} items"
    if not np.isnan(start := cascades.events.start).any():
        clock = dataclasses.replace(events, dated=events.unix_clock)
        ends = (moments.format_moment(x, clock) for x in (start.min(), start.max()))
        facts["Started"] = " to ".join(ends)
    facts["Observed"] = summary.spread(cascades.observed)
    facts["Growth"] = f"{summary.spread(cascades.growth)}; {scored.scores['zero_share']:.0%} zero"
    return facts


def _worst_misses(scored: Scored, **columns: np.ndarray) -> list[dict[str, Any]]:
    """The largest errors, each with its forecast and some `columns` [examples]."""
    examples, (low, high) = scored.examples, scored.distribution.interval()
    columns |= {
        "true": examples.growth,
        "forecast": scored.distribution.point,
        "low": low,
        "high": high,
    }
    return [
        {"id": printable(examples.ids[row].as_py())} | {key: x[row] for key, x in columns.items()}
        for row in np.argsort(-scored.errors(scored.name), kind="stable")[:_MISSES]
    ]
