"""The report's figures for a point process."""

import numpy as np
from matplotlib.figure import Figure

from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.evaluation.scored import ScoredCascades
from cascade_jax.reporting import drawing
from cascade_jax.reporting.drawing import FAINT, OURS, TRUTH, legend_above, new_axes
from cascade_jax.reporting.figures import age_axis

_POINTS, _BINS, _MAX_TICKS, _MAX_QUANTILES = 400, 24, 600, 200
_YOUNGEST = 0.01  # Where the axis begins, as a fraction of the window.


def intensities(scored: ScoredCascades, held_out: HeldOut) -> list[tuple[int, Figure]]:
    """Up to two cascades, a middling and a large one at the window, by their rows in `scored`."""
    order = np.argsort(scored.examples.observed, kind="stable")
    order = order[min(np.count_nonzero(scored.examples.observed < 3), len(order) - 1) :]
    chosen = order[drawing.at_quantiles(np.arange(len(order)), [0.5, 0.95])].tolist()
    return [(row, _intensity(scored, held_out, row)) for row in chosen]


def _intensity(scored: ScoredCascades, held_out: HeldOut, row: int) -> Figure:
    """One cascade's intensity over its events, and beside the rate at which they came."""
    unit = scored.events.unit_seconds
    hourly = unit is not None and scored.window * unit < 3 * 86400
    name, seconds = ("hour", 3600) if hourly else ("day", 86400)
    figure, axes = new_axes("Age", f"Events per {name if unit else 'unit of time'}")
    factor, events = seconds / unit if unit else 1.0, held_out.events.take(np.array([row]))
    first, last = scored.window * _YOUNGEST, max(held_out.end[row], 2 * scored.window)
    shown = events.age[events.age >= first]
    shown = shown[:: len(shown) // _MAX_TICKS + 1]

    around = [shown, np.nextafter(shown, np.inf)] if len(shown) < _POINTS / 2 else []
    ages = np.sort(np.concatenate([np.geomspace(first, last, _POINTS), *around]))
    latest = np.searchsorted(events.age, ages) - 1
    found = held_out.model.rates(events, held_out.window[row : row + 1], latest, ages)
    rate = np.exp(found.log_intensity) * factor
    edges = np.geomspace(first, last, _BINS + 1)
    counted = np.histogram(events.age, edges)[0] / np.diff(edges) * factor
    floor = max(min(rate.min(), factor / last) / 2, factor / last / 1000)

    axes.stairs(counted, edges, fill=True, color=FAINT, alpha=0.3, label="Counted")
    axes.plot(ages, np.maximum(rate, floor / 2), color=OURS, linewidth=1, label="Intensity")
    foot = axes.get_xaxis_transform()
    axes.plot(shown, 0 * shown + 0.025, "|", transform=foot, color=TRUTH, mew=0.5, label="Events")
    age_axis(axes, scored, first, last)
    axes.set_ylim(floor / 2, 2 * max(rate.max(), counted.max(), floor))
    drawing.log_scale(axes, "y")
    return legend_above(figure)


def rescaling(held_out: HeldOut) -> Figure:
    """The distribution of rescaled gaps against Exp(1), with the band of a 5% KS test."""
    figure, axes = drawing.probability_axes("Gaps expected to be shorter", "Gaps that are shorter")
    gaps, levels = held_out.completed_gaps(), np.linspace(0, 1, _MAX_QUANTILES + 1)
    shorter = np.searchsorted(-np.expm1(-gaps), levels, side="right") / len(gaps)
    band = 1.36 / np.sqrt(len(gaps))
    axes.fill_between(levels, levels - band, levels + band, color=FAINT, alpha=0.25, linewidth=0)
    axes.plot(levels, shorter, color=OURS)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return figure
