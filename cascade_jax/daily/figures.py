"""Figures of daily series: the report's, and those of what-if questions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from cascade_jax.daily.scores import Scored
from cascade_jax.data.sources import printable
from cascade_jax.evaluation.figures import count_scale, new_axes

_OURS, _TRUTH, _FAINT = "#1f63b5", "#24292f", "#8c959f"
_SETTINGS = {"past": ("Past alone", _OURS), "promoted": ("Promotion given", "#d9822b")}
_MAX_POINTS = 3000
_MAX_CURVES = 6
_MAX_BARS = 40


def _literal(name: str) -> str:
    """A user's text as a label, which matplotlib would otherwise read as a formula or hide."""
    text = printable(name).replace("$", r"\$")
    return " " + (text if len(text) <= 28 else text[:25].rstrip("\\") + "...")


def predicted_against_true(scored: Scored, setting: str) -> Figure:
    """A point for each window, or for a sample of many."""
    figure, axes = new_axes("Forecast views", "True views")
    which = np.random.default_rng(0).permutation(len(scored.windows))[:_MAX_POINTS]
    points = np.stack([scored.estimates[setting][scored.name].growth, scored.windows.total])
    least, most = points[:, which].min(), points[:, which].max()
    axes.plot([least, most], [least, most], color=_FAINT, linewidth=1)
    opacity = float(np.clip(8 / np.sqrt(len(which)), 0.2, 0.9))
    colour = _SETTINGS[setting][1]
    axes.plot(*points[:, which], "o", color=colour, alpha=opacity, markersize=4, markeredgewidth=0)
    for axis in "xy":
        count_scale(axes, axis, least, most)
    return figure


def examples(scored: Scored) -> Figure:
    """Three windows, chosen by their forecast alone, and how they turned out."""
    figure, axes = new_axes("Day", "Daily views")
    windows, forecast = scored.windows, scored.estimates["past"][scored.name].growth
    order = np.argsort(forecast, kind="stable")
    which = np.unique(order[(np.array([0.1, 0.6, 0.98]) * len(order)).astype(int)])
    low, high, point = (x[which] / windows.ahead for x in (*scored.interval("past"), forecast))
    day, views, window = np.arange(1, windows.horizon + 1), windows.all_views[which], windows.window
    ends = [window + 1, windows.horizon]
    for i, (series, colour) in enumerate(zip(views, ("#2f8f5b", "#8a5fbf", _OURS), strict=False)):
        band = axes.fill_between(ends, low[i], high[i], color=colour, alpha=0.15, linewidth=0)
        (mean,) = axes.plot(ends, [point[i]] * 2, color=colour)
        (seen,) = axes.plot(day[:window], series[:window], color=colour, linewidth=1)
        (later,) = axes.plot(day[window:], series[window:], ":", color=colour, linewidth=1)
    count_scale(axes, "y", min(views.min(), low.min()), max(views.max(), high.max()))
    handles: list[Any] = [seen, later, (band, mean)]
    figure.legend(
        handles,
        ["Observed", "What followed", "Forecast mean, 80% interval"],
        loc="outside upper center",
        ncols=3,
        frameon=False,
        fontsize="x-small",
    )
    return figure


def calibration(scored: Scored) -> Figure:
    """The share of outcomes that intervals held, against the share they were asked to."""
    figure, axes = new_axes("Stated coverage", "Outcomes held")
    levels = [*np.arange(0.1, 0.91, 0.1), 0.95]
    axes.plot([0, 1], [0, 1], color=_FAINT, linewidth=1)
    for setting in scored.settings:
        label, colour = _SETTINGS[setting]
        axes.plot(
            levels, [scored.held(setting, x) for x in levels], "o-", color=colour, label=label
        )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def curves(names: Sequence[str], views: np.ndarray, label: str, title: str, note: str) -> Figure:
    """Daily `views` [items, days]: all of a few items, or those at even steps of their total."""
    figure, axes = new_axes(f"Day\n\n{note}", label, width=8)
    figure.set_figheight(4.2)
    order = np.argsort(-views.sum(axis=1), kind="stable")
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MAX_CURVES).round().astype(int))]
    for row in shown:
        axes.plot(np.arange(1, views.shape[1] + 1), views[row], label=_literal(names[row]))
    totals = np.abs(views[shown]).sum(axis=1)
    if totals.max() > 30 * totals.min() and (peak := np.abs(views[shown]).max()) > 0:
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(peak) - 3))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set_title(title, loc="left")
    of_all = f"{len(shown)} of {len(order):,} items" if len(shown) < len(order) else None
    figure.legend(loc="outside right upper", frameon=False, fontsize="small", title=of_all)
    return figure


def bars(names: Sequence[str], views: np.ndarray, error: np.ndarray, note: str) -> Figure:
    """The first of some voices' `views` [voices], each with one standard `error` [voices]."""
    figure, axes = new_axes(f"Views gained, with simulation error\n\n{note}", "", width=8)
    count = min(len(names), _MAX_BARS)
    figure.set_figheight(1.8 + 0.2 * count)
    axes.barh(np.arange(count), views[:count], xerr=error[:count], color=_OURS, ecolor=_TRUTH)
    axes.set_yticks(np.arange(count), [_literal(x) for x in names[:count]], fontsize="small")
    axes.set_ylim(count - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set_title("Loudness: the views that follow from a tweet", loc="left")
    return figure
