"""The paper's figures: of the data, of the scores, and of the learned representations."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.figure import Figure

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.data.tabular import units
from cascade_jax.reporting import drawing
from cascade_jax.reporting.drawing import FAINT, OURS, TRUTH, legend_above, log_scale, new_axes
from cascade_jax.reproduction.results import kept_rows

LARGE = 100
_PALETTE = (OURS, "#2a9d78", "#9a5fc7", "#c8443c", "#0f8fa8", "#7a6a21", "#cf5ea0")
_BINS = 14
_LEAST_IN_BIN = 5
_MAX_PACED = 20_000

type ByWindow = Mapping[str, Cascades]


def _colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def _time_scale(duration: float, unit_seconds: float | None) -> tuple[float, str]:
    """The factor to, and the name of, a unit that suits durations of about this length."""
    if unit_seconds is None:
        return 1.0, units.unit_name(None)
    larger = (units.YEAR, units.MONTH, units.DAY, units.HOUR, units.MINUTE)
    unit = next((x for x in larger if duration * unit_seconds >= 2 * x), 1.0)
    return unit_seconds / unit, units.unit_name(unit)


def _final(cascades: Cascades) -> np.ndarray:
    return cascades.observed + cascades.growth


def sizes(by_window: ByWindow) -> Figure:
    """How many cascades end at each size, on log-log axes."""
    figure, axes = new_axes("Final size", "Cascades")
    for i, (window, cascades) in enumerate(by_window.items()):
        values, counts = np.unique(_final(cascades), return_counts=True)
        axes.plot(values, counts, ".", color=_colour(i), alpha=0.6, label=f"Window {window}")
    for which in "xy":
        log_scale(axes, which)
    return legend_above(figure)


def pace(dataset: Dataset, windows: Sequence[float]) -> Figure:
    """Mean size against age, as a fraction of the mean final size."""
    events = dataset.events
    rows = np.random.default_rng(0).permutation(kept_rows(dataset))[:_MAX_PACED]
    last = max(events.age[events.offsets[rows + 1] - 1].max() * 1.001, *windows)
    final = events.count_before(dataset.horizon, rows)
    if events.final_size is not None:  # Prepared files list nothing after their window.
        final = events.final_size[rows]
    elif dataset.horizon < np.inf:
        last = dataset.horizon
    ages = np.linspace(0, 1, 100)[1:] ** 2 * last
    reached = [events.count_before(age, rows).sum() / final.sum() for age in ages]
    factor, unit = _time_scale(last, events.unit_seconds)
    figure, axes = new_axes(f"Age ({unit})", "Mean size, of mean final size")
    axes.plot(ages * factor, reached, color=_colour(0))
    for window in windows:
        axes.axvline(window * factor, color=FAINT, linewidth=1)
    axes.set(xlim=(0, last * factor * 1.01), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(drawing.percent)
    return figure


def mean_gaps(cascades: Cascades) -> np.ndarray:
    """[cascades] mean time between observed events; 0 for a lone root."""
    events = cascades.events
    return events.age[events.offsets[1:] - 1] / np.maximum(cascades.observed - 1, 1)


def gaps(by_window: ByWindow) -> dict[str, Figure]:
    """The distribution of the mean gap, and what it says of final size. None without gaps."""
    found = {window: mean_gaps(cascades) for window, cascades in by_window.items()}
    positive = np.concatenate([x[x > 0] for x in found.values()])
    if len(positive) == 0:
        return {}
    unit_seconds = next(iter(by_window.values())).events.unit_seconds
    factor, unit = _time_scale(float(np.median(positive)), unit_seconds)
    edges = np.geomspace(positive.min() / 1.01, positive.max() * 1.01, _BINS + 1) * factor
    middles, label = np.sqrt(edges[:-1] * edges[1:]), f"Mean gap ({unit})"
    drawn = {
        "gap_distribution": new_axes(label, "Cascades"),
        "gap_size": new_axes(label, "Mean final size"),
        "gap_large": new_axes(label, f"Cascades that end above {LARGE}"),
    }
    for i, (window, gap) in enumerate(found.items()):
        size, gap = _final(by_window[window])[gap > 0], gap[gap > 0] * factor
        counts, total, large = (
            np.histogram(gap, edges, weights=x)[0] for x in (None, size, 1.0 * (size > LARGE))
        )
        enough = np.where(counts >= np.clip(counts.max(), 1, _LEAST_IN_BIN), counts, np.nan)
        lines = (counts / max(len(gap), 1), total / enough, large / enough)
        for (_, axes), line in zip(drawn.values(), lines, strict=True):
            axes.plot(middles, line, "o-", markersize=4, color=_colour(i), label=f"Window {window}")
    for name, (figure, axes) in drawn.items():
        log_scale(axes, "x")
        if name == "gap_size":
            drawing.count_scale(axes, "y", *axes.dataLim.intervaly)
        else:
            axes.set_ylim(bottom=0)
            axes.yaxis.set_major_formatter(drawing.percent)
        legend_above(figure)
    return {name: figure for name, (figure, _) in drawn.items()}


def msle_by_window(scores: pd.DataFrame, models: Sequence[str]) -> Figure:
    """Bars for those models' mean test MSLE, their spread, and the published scores."""
    figure, axes = new_axes("Window", "Test MSLE")
    windows, width = scores["window"].unique(), 0.84 / len(models)
    for i, model in enumerate(models):
        rows = scores[scores["model"] == model]
        places = np.arange(len(windows)) + (i - (len(models) - 1) / 2) * width
        colour = drawing.BASELINE_COLOURS.get(model, _colour(i))
        spread = {"yerr": rows["test_msle_sd"].fillna(0), "error_kw": {"linewidth": 1}}
        axes.bar(places, rows["test_msle"], 0.9 * width, color=colour, label=model, **spread)
        if rows["published"].notna().any():
            axes.plot(places, rows["published"], "D", color=TRUTH, mfc="white", markersize=4)
    axes.set_xticks(np.arange(len(windows)), windows)
    axes.grid(False, axis="x")
    return legend_above(figure)


def msle_by_ratio(ratios: pd.DataFrame) -> Figure:
    """Mean test MSLE and its spread against the pooling ratio, a line for each window."""
    figure, axes = new_axes("Pooling ratio r", "Test MSLE")
    for i, (window, rows) in enumerate(ratios.groupby("window", sort=False)):
        line = rows["ratio"], rows["test_msle"], rows["test_msle_sd"].fillna(0)
        axes.errorbar(*line, fmt="o-", markersize=4, color=_colour(i), label=f"Window {window}")
    axes.set_xticks(ratios["ratio"].unique())
    return legend_above(figure)


def projection(points: pd.DataFrame, layer: str) -> Figure:
    """One layer's t-SNE, coloured by final size, with the largest cascades on top."""
    figure, axes = new_axes("", "")
    points = points.sort_values("size")
    scale = colors.LogNorm(points["size"].min(), points["size"].max() + 1)
    area = float(np.clip(6000 / len(points), 6, 30))
    place = points[f"{layer}_x"], points[f"{layer}_y"]
    dots = axes.scatter(*place, s=area, c=points["size"], norm=scale, linewidths=0)
    log_scale(figure.colorbar(dots, label="Final size").ax, "y")
    axes.set_axis_off()
    return figure
