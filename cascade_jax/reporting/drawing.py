"""Colours, axes and common plots. Figures avoid pyplot, so no backend or style is touched."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cascade_jax.data.messages import printable

OURS, OTHER, TRUTH, FAINT = "#1f63b5", "#d9822b", "#24292f", "#8c959f"
EXAMPLE_COLOURS = ("#2f8f5b", "#8a5fbf", OURS)
BASELINE_COLOURS = {"trees": OTHER, "constant": FAINT, "pretrained": "#1a7f37"}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # Text that is never a formula.
NUMBER = "{x:,.10g}"  # A format of ticks.
_MAX_POINTS = 3000
_MAX_LABEL = 28
_LABEL_HEIGHT = 0.15  # Of two lines of text, as a share of the axes.


def new_axes(x_label: str, y_label: str, *, width: float = 4.6) -> tuple[Figure, Axes]:
    """A figure in the report's style."""
    figure = Figure(figsize=(width, 3.3), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ec", linewidth=0.7)
    axes.set_axisbelow(True)
    return figure, axes


def count_scale(axes: Axes, which: str, least: float, most: float) -> None:
    """Spaces an axis by log(count + 1), with round ticks."""
    scale = (lambda x: np.log1p(np.maximum(x, -0.9)), np.expm1)
    getattr(axes, f"set_{which}scale")("function", functions=scale)
    low, high = np.expm1(np.log1p([least, max(most, least + 3)]) + np.array([-0.12, 0.12]))
    steps = [1] if (high + 1) / (low + 1) > 300 else [1, 3] if high / (low + 1) > 20 else [1, 2, 5]
    ticks = [0, *(step * 10**power for power in range(16) for step in steps)]
    ticks = [x for x in ticks if low <= x <= high]
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(ticker.FixedLocator(ticks) if len(ticks) > 1 else ticker.AutoLocator())
    axis.set_major_formatter(ticker.EngFormatter(sep=""))
    getattr(axes, f"set_{which}lim")(low, high)


def log_scale(axes: Axes, which: str) -> None:
    """Makes an axis logarithmic, with round ticks. Call it after drawing, or setting limits."""
    getattr(axes, f"set_{which}scale")("log")
    low, high = getattr(axes, f"get_{which}lim")()
    steps = [1] if high > 300 * low else [1, 2, 5] if high > 4 * low else [1, 1.5, 2, 3, 4, 5, 7]
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=9 if steps == [1] else 15))
    axis.set_major_formatter(NUMBER)
    axis.set_minor_locator(ticker.NullLocator())


def percent(fraction: float, _: object) -> str:
    """A formatter of ticks."""
    return f"{fraction * 100:g}%"


def probability_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    """A figure with both axes in per cent, and the line on which they are equal."""
    figure, axes = new_axes(x_label, y_label)
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1)
    axes.xaxis.set_major_formatter(percent)
    axes.yaxis.set_major_formatter(percent)
    return figure, axes


def legend_above(figure: Figure, *entries: Any) -> Figure:
    """Adds a legend of the labelled lines, or of `entries`: their handles, then their labels."""
    place: dict[str, Any] = {"loc": "outside upper center", "ncols": 3, "columnspacing": 1}
    figure.legend(*entries, frameon=False, fontsize="small", **place)
    return figure


def label_examples(
    axes: Axes, x: float, point: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """Writes each example's forecast [examples] beside it, in its colour and clear of the others.

    Call it once the y axis has its scale and limits.
    """
    scale = axes.yaxis.get_transform().transform
    bottom, top = scale(np.array(axes.get_ylim()))
    height, least = (scale(point) - bottom) / (top - bottom), 0.06
    order = np.argsort(point, kind="stable")
    for rank, i in enumerate(order):
        place = np.clip(height[i], least, 0.94 - _LABEL_HEIGHT * (len(order) - 1 - rank))
        least = place + _LABEL_HEIGHT
        axes.annotate(
            f"{point[i]:,.0f}\n({low[i]:,.0f} to {high[i]:,.0f})",
            (x, point[i]),
            (1.03, place),
            textcoords="axes fraction",
            color=EXAMPLE_COLOURS[i],
            fontsize="small",
            va="center",
            arrowprops={
                "arrowstyle": "-",
                "color": EXAMPLE_COLOURS[i],
                "linewidth": 0.6,
                "relpos": (0, 0.5),
            },
        )


def as_label(name: str) -> str:
    """A user's text, cut short, with what the font lacks spelt out. Show it with `PLAIN`."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = "".join(x if font.get_char_index(ord(x)) else ascii(x)[1:-1] for x in printable(name))
    return text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 3] + "..."


def as_image(figure: Figure, kind: str, **options: Any) -> bytes:
    """The contents of a file of that kind, such as "pdf"."""
    image = io.BytesIO()
    figure.savefig(image, format=kind, **options)
    return image.getvalue()


def sample(count: int) -> np.ndarray:
    """A random sample of `count` positions, small enough to plot."""
    return np.random.default_rng(0).permutation(count)[:_MAX_POINTS]


def at_quantiles(values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """The positions of the `values` [examples] at some quantiles, without repeats."""
    ranks = np.unique((np.array(levels) * len(values)).astype(int))
    return np.argsort(values, kind="stable")[ranks]


def predicted_against_true(
    predicted: np.ndarray, true: np.ndarray, noun: str, colour: str = OURS, *, from_zero: bool
) -> Figure:
    """A point for each pair of counts [points], or for a sample of many."""
    figure, axes = new_axes(f"Forecast {noun}", f"True {noun}")
    points = np.stack([predicted, true])[:, sample(len(true))]
    least, most = 0 if from_zero else points.min(), max(points.max(), 3)
    axes.plot([least, most], [least, most], color=FAINT, linewidth=1)
    opacity = float(np.clip(8 / np.sqrt(points.shape[1]), 0.2, 0.9))
    axes.plot(*points, "o", color=colour, alpha=opacity, markersize=4, markeredgewidth=0)
    for axis in "xy":
        count_scale(axes, axis, least, most)
    return figure


def calibration(lines: Mapping[str, tuple[Callable[[float], float], str]]) -> Figure:
    """The coverage that intervals achieved, against their stated level.

    Args:
        lines: By label, a function from the level to the coverage, and a colour.
    """
    figure, axes = probability_axes("Stated coverage", "Outcomes held")
    levels = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
    for label, (held, colour) in lines.items():
        axes.plot(levels, [held(level) for level in levels], "o-", color=colour, label=label)
    if any(lines):
        axes.legend(frameon=False)
    return figure


def learning(curve: Sequence[Mapping[str, Any]]) -> dict[str, Figure]:
    """The `loss` and the `validation` score by epoch, if the `curve` of metrics.json has them."""
    if not curve or any(point.get("validation_msle") is None for point in curve):
        return {}
    best = min(curve, key=lambda point: point["validation_msle"])
    drawn = {}
    for name, field, label in [
        ("loss", "train_loss", "Training loss"),
        ("validation", "validation_msle", f"Validation {best.get('score_name', 'MSLE')}"),
    ]:
        drawn[name], axes = new_axes("Epoch", label)
        axes.plot([x["epoch"] for x in curve], [x[field] for x in curve], ".-", color=OURS)
        axes.axvline(best["epoch"], color=FAINT, linestyle="--", label="Best on validation")
        legend_above(drawn[name])
    return drawn
