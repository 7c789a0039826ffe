"""Figures of daily series: the report's, and those of what-if questions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from cascade_jax.evaluation.scored import Scored
from cascade_jax.reporting import drawing
from cascade_jax.reporting.drawing import NUMBER, OURS, PLAIN, TRUTH, as_label, new_axes

_MAX_CURVES = 6
_MAX_BARS = 40


def examples(scored: Scored) -> Figure:
    """Three windows, chosen by their forecast alone, and how they turned out."""
    figure, axes = new_axes("Day", "Daily views")
    windows, forecast, ahead = scored.examples, scored.distribution.point, scored.examples.ahead
    which = drawing.at_quantiles(forecast, [0.1, 0.6, 0.98])
    low, high, point = np.stack([*scored.distribution.interval(), forecast])[:, which] / ahead
    day, views, window = np.arange(1, windows.horizon + 1), windows.all_views[which], windows.window
    ends = [window + 1, windows.horizon]
    for i, (series, colour) in enumerate(zip(views, drawing.EXAMPLE_COLOURS, strict=False)):
        band = axes.fill_between(ends, low[i], high[i], color=colour, alpha=0.15, linewidth=0)
        (mean,) = axes.plot(ends, [point[i]] * 2, color=colour)
        (seen,) = axes.plot(day[:window], series[:window], color=colour, linewidth=1)
        (later,) = axes.plot(day[window:], series[window:], ":", color=colour, linewidth=1)
    axes.locator_params("x", integer=True)
    drawing.count_scale(axes, "y", min(views.min(), low.min()), max(views.max(), high.max()))
    drawing.label_examples(axes, windows.horizon, point, low, high)
    labels = ["Observed", "Later", "Forecast per day, 80% interval"]
    return drawing.legend_above(figure, [seen, later, (band, mean)], labels)


def curves(names: Sequence[str], views: np.ndarray, label: str, title: str, note: str) -> Figure:
    """Daily `views` [items, days]: all of a few items, or those at even steps of their total."""
    figure, axes = new_axes(f"Day\n\n{note}", label, width=8)
    figure.set_figheight(4.2)
    order = np.argsort(-views.sum(axis=1), kind="stable")
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MAX_CURVES).round().astype(int))]
    for row in shown:
        axes.plot(np.arange(1, views.shape[1] + 1), views[row], label=str(row))
    totals = np.abs(views[shown]).sum(axis=1)
    if totals.max() > 30 * totals.min() and (peak := np.abs(views[shown]).max()) > 0:
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(peak) - 3))
    axes.yaxis.set_major_formatter(NUMBER)
    axes.locator_params("x", integer=True)
    axes.set_title(title, loc="left")
    of_all = f"{len(shown)} of {len(order):,} items" if len(shown) < len(order) else None
    legend = figure.legend(loc="outside right upper", frameon=False, fontsize="small", title=of_all)
    for text, row in zip(legend.get_texts(), shown, strict=True):
        text.set(text=as_label(names[row]), **PLAIN)
    return figure


def bars(names: Sequence[str], views: np.ndarray, error: np.ndarray, note: str) -> Figure:
    """The first of some voices' `views` [voices], each with one standard `error` [voices]."""
    figure, axes = new_axes(f"Views gained, with simulation error\n\n{note}", "", width=8)
    count = min(len(names), _MAX_BARS)
    figure.set_figheight(1.8 + 0.2 * count)
    axes.barh(np.arange(count), views[:count], xerr=error[:count], color=OURS, ecolor=TRUTH)
    labels = [as_label(x) for x in names[:count]]
    axes.set_yticks(np.arange(count), labels, fontsize="small", **PLAIN)
    axes.set_ylim(count - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.xaxis.set_major_formatter(NUMBER)
    axes.set_title("Loudness: the views that follow from a tweet", loc="left")
    return figure
