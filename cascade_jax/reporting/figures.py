"""The figures of the report on cascades."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cascade_jax.evaluation.scored import ScoredCascades
from cascade_jax.reporting import drawing
from cascade_jax.reporting.drawing import FAINT, OURS, count_scale, legend_above, new_axes


def age_axis(axes: Axes, scored: ScoredCascades, first: float, last: float) -> None:
    """A logarithmic axis that marks the window."""
    ticks = [first, scored.window, last]
    drawing.log_scale(axes, "x")
    axes.set_xticks(ticks, [scored.duration(age) for age in (*ticks[:2], scored.horizon)])
    axes.axvline(scored.window, color=FAINT, linewidth=1)


def _ages(scored: ScoredCascades) -> np.ndarray:
    """[ages] from well inside the window to the horizon, or to the last event if there is none."""
    last = scored.horizon
    if last == np.inf:
        last = max(scored.events.take(scored.rows).age.max(), 2 * scored.window) * 1.001
    early = np.geomspace(scored.window / 20, scored.window, 60)
    return np.concatenate([early, np.geomspace(scored.window, last, 60)[1:]])


def _sizes_at(scored: ScoredCascades, ages: np.ndarray, which: np.ndarray) -> np.ndarray:
    """[which, ages] recorded sizes of some scored cascades [which]."""
    rows = np.repeat(scored.rows[which], len(ages))
    return scored.events.size_at(np.tile(ages, len(which)), rows).reshape(-1, len(ages))


def sizes(scored: ScoredCascades) -> Figure:
    """The fraction of cascades that reach each size, at the window and in the end."""
    figure, axes = new_axes("Size", "Cascades at least this large")
    observed = scored.examples.observed
    final = observed + scored.examples.growth
    for label, size, colour in [("At the window", observed, FAINT), ("Final", final, OURS)]:
        values, counts = np.unique(size, return_counts=True)
        reached = np.cumsum(counts[::-1])[::-1] / len(size)
        marker = "o" if len(values) < 10 else ""
        axes.step(values, reached, where="pre", label=label, color=colour, marker=marker)
    count_scale(axes, "x", observed.min(), final.max())
    axes.set_ylim(min(0.08, 0.7 / len(final)), 1.3)
    drawing.log_scale(axes, "y")
    axes.yaxis.set_major_formatter(drawing.percent)
    axes.legend(frameon=False)
    return figure


def pace(scored: ScoredCascades) -> Figure:
    """How much of their final size cascades have reached at each age."""
    figure, axes = new_axes("Age", "Size, of final size")
    ages = _ages(scored)
    size = _sizes_at(scored, ages, drawing.sample(len(scored.rows)))
    low, middle, high = np.quantile((size + 1e-9) / (size[:, -1:] + 1e-9), [0.1, 0.5, 0.9], axis=0)
    axes.fill_between(ages, low, high, color=OURS, alpha=0.15, linewidth=0, label="Middle 80%")
    axes.plot(ages, middle, color=OURS, label="Median")
    age_axis(axes, scored, ages[0], ages[-1])
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_major_formatter(drawing.percent)
    axes.legend(frameon=False, loc="lower right")
    return figure


def examples(scored: ScoredCascades, *, width: float = 4.6) -> Figure:
    """Three cascades, chosen by their forecast growth alone, and how they turned out."""
    figure, axes = new_axes("Age", "Size", width=width)
    forecast = scored.distribution.point
    which = drawing.at_quantiles(forecast + 1e-6 * scored.examples.observed, [0.4, 0.85, 0.99])
    ages, observed = _ages(scored), scored.examples.observed[which]
    size = _sizes_at(scored, ages, which)
    low, high, point = (observed + x[which] for x in (*scored.distribution.interval(), forecast))
    before, after, ends = ages <= scored.window, ages >= scored.window, [scored.window, ages[-1]]
    for i, (start, colour) in enumerate(zip(observed, drawing.EXAMPLE_COLOURS, strict=False)):
        fan = axes.fill_between(ends, [start, low[i]], [start, high[i]], color=colour, alpha=0.15)
        fan.set_linewidth(0)
        (seen,) = axes.plot(ages[before], size[i, before], color=colour)
        (later,) = axes.plot(ages[after], size[i, after], ":", color=colour)
        axes.vlines(ages[-1], low[i], high[i], color=colour)
        (dot,) = axes.plot(ages[-1], point[i], "o", color=colour)
    age_axis(axes, scored, ages[0], ages[-1])
    count_scale(axes, "y", size.min(), max(size.max(), high.max(), point.max()))
    drawing.label_examples(axes, ages[-1], point, low, high)
    labels = ["Observed", "What followed", "Forecast, 80% interval"]
    return legend_above(figure, [seen, later, (fan, dot)], labels)


def error_by_size(scored: ScoredCascades) -> Figure:
    """Each model's MSLE within bands of observed size."""
    figure, axes = new_axes("Observed size", "MSLE")
    bands, errors = scored.by_size(), {x: scored.errors(x) for x in scored.estimates}
    places = np.arange(len(bands))
    for i, (name, error) in enumerate(errors.items()):
        heights = [max(error[members].mean(), 0.01) for members in bands.values()]
        colour = drawing.BASELINE_COLOURS.get(name, OURS)
        axes.plot(places, heights, "o-", label=name, color=colour, zorder=9 - i)
    drawing.log_scale(axes, "y")  # Else the constant's errors dwarf the others.
    axes.set_xticks(places, list(bands), fontsize="small", rotation=30 * (len(bands) > 5))
    axes.grid(False, axis="x")
    return legend_above(figure)


def reliability(scored: ScoredCascades) -> Figure:
    """How often cascades grew to 1.5, 2 and 5 times their size, against the chance stated."""
    figure, axes = drawing.probability_axes("Stated chance", "Share that did")
    observed, growth = scored.examples.observed, scored.examples.growth
    for multiple, colour in ((1.5, FAINT), (2, OURS), (5, drawing.OTHER)):
        needed = (multiple - 1) * observed
        chance = scored.distribution.chance_of_reaching(needed)
        count = int(np.clip(len(chance) // 40, 1, 10))
        groups = np.array_split(np.argsort(chance, kind="stable"), count)
        points = ([x[some].mean() for some in groups] for x in (chance, growth >= needed))
        axes.plot(*points, "o-", color=colour, markersize=4, label=f"{multiple:g} times its size")
    return legend_above(figure)
