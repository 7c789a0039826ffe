"""report.html: one page that needs no network and runs no script."""

import base64
import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from cascade_jax.data import arrow, recording, summary
from cascade_jax.data.sources import printable
from cascade_jax.evaluation import figures, process_figures, tables
from cascade_jax.evaluation.scored import Scored

_MISSES = 10


def render(scored: Scored, curve: Sequence[Mapping[str, Any]]) -> str:
    """Fills in the template. `curve` is that of metrics.json, and may be empty."""
    drawn = {
        "sizes": figures.sizes(scored),
        "scatter": figures.predicted_against_true(scored),
        "error_by_size": figures.error_by_size(scored),
        "calibration": figures.calibration(scored),
    }
    if scored.events.final_size is None:  # Prepared files list nothing after their window.
        drawn |= {"pace": figures.pace(scored), "examples": figures.examples(scored)}
    if curve:
        drawn["loss"] = figures.learning(curve, "train_loss", "Training loss")
        score_name = curve[0].get("score_name", "MSLE")
        drawn["validation"] = figures.learning(curve, "validation_msle", f"Validation {score_name}")
    followed = {}
    if scored.held_out is not None:
        for row, figure in process_figures.intensities(scored, scored.held_out):
            drawn[f"intensity {row}"] = figure
            followed[f"intensity {row}"] = printable(scored.cascades.events.ids[row].as_py())
        if scored.held_out.counts.any():
            drawn["rescaling"] = process_figures.rescaling(scored.held_out)
    errors = scored.errors()
    template = environment().get_template("report.html.jinja")
    return template.render(
        scores=scored.scores,
        window=scored.duration(scored.window),
        horizon=scored.duration(scored.horizon) if scored.horizon < np.inf else None,
        typical_factor=2 ** np.sqrt(np.median(errors[scored.name])),
        other_scores=tables.other_scores(scored.scores),
        followed=followed,
        facts=_facts(scored),
        bands=_bands(scored),
        misses=_misses(scored),
        images={name: inline(figure) for name, figure in drawn.items()},
    )


def environment(*packages: str) -> jinja2.Environment:
    """Escaping templates from some packages' folders, then from this one, which has style.css."""
    folders = [jinja2.PackageLoader(x, ".") for x in (*packages, "cascade_jax.evaluation")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["show"] = format
    return templates


def inline(figure: Figure) -> str:
    """The figure as the address of an image that needs no file."""
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _facts(scored: Scored) -> dict[str, str]:
    events, cascades = scored.events, scored.cascades
    facts = {
        "Read": f"{len(events.age):,} events in {len(events):,} cascades",
        "Scored": f"{len(cascades):,} cascades",
    }
    if not np.isnan(start := cascades.events.start).any():
        clock = dataclasses.replace(events, dated=events.unix_clock)
        ends = (recording.format_moment(x, clock) for x in (start.min(), start.max()))
        facts["Their starts"] = " to ".join(ends)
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
    cascades = scored.cascades
    worst = np.argsort(-scored.errors()[scored.name], kind="stable")[:_MISSES]
    ids, (low, high) = arrow.take(cascades.events.ids, worst).to_pylist(), scored.interval()
    columns = {"observed": cascades.observed, "true": cascades.growth}
    columns |= {"forecast": scored.growth, "low": low, "high": high}
    return [
        {"id": printable(name)} | {key: values[row] for key, values in columns.items()}
        for name, row in zip(ids, worst, strict=True)
    ]
