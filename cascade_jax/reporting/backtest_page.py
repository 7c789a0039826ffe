"""backtest.html: what alerts would have caught, how early, and what they would have missed."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from cascade_jax.data.messages import printable
from cascade_jax.data.tabular import units
from cascade_jax.evaluation.distribution import COVERAGE
from cascade_jax.reporting import backtest, drawing, page, watchlist
from cascade_jax.reporting.backtest import RULES, Scores
from cascade_jax.reporting.drawing import FAINT, OTHER, OURS, TRUTH, legend_above, new_axes

_COLOURS = {"model": OURS, "size": OTHER, "rate": FAINT}


def render(scores: Scores, leads: np.ndarray) -> str:
    """The page, given the `leads` [caught] at the model's cut-off."""
    drawn = {}
    if scores["reached"]:
        drawn = {"caught": _by_false_alarms(scores, "caught")}
    if len(leads):
        drawn |= {"early": _by_false_alarms(scores, "median_lead"), "leads": _leads(scores, leads)}
    if len(scores["over_time"]) > 1:
        drawn |= {"error": _error(scores), "coverage": _coverage(scores)}
    filters = {
        "duration": lambda x: backtest.duration(x, scores["unit_seconds"]),
        "percent": watchlist.percent,
        "cutoff": watchlist.cutoff_in_words,
        "printable": printable,
    }
    values: dict[str, Any] = {"words": backtest, "whole": backtest.at_cutoff(scores)}
    return page.render("backtest.html.jinja", drawn, filters, scores=scores, **values)


def _by_false_alarms(scores: Scores, key: str) -> Figure:
    """How many each rule catches, or how early, as its cut-off falls."""
    unit, name = _lead_unit(scores)
    label = (
        f"Caught, of {scores['reached']:,}" if key == "caught" else f"Typically early by, {name}"
    )
    figure, axes = new_axes("False alarms", label)
    scale, own = 1 if key == "caught" else unit, backtest.at_cutoff(scores)
    most = max(1.5 * own["false_alarms"], backtest.budgets(scores)[-1], 1)
    for rule, title in reversed(RULES.items()):
        found = [x for x in scores["rules"][rule][::-1] if x[key] is not None]
        found = found[: sum(x["false_alarms"] <= most for x in found) + 1]
        points = [x["false_alarms"] for x in found], [x[key] / scale for x in found]
        axes.step(*points, where="post", color=_COLOURS[rule], label=title, linewidth=2)
    if own[key] is not None:
        axes.plot(own["false_alarms"], own[key] / scale, "o", color=TRUTH, clip_on=False)
    axes.set_xlim(-0.02 * most, most)
    axes.set_ylim(0, 1.05 * scores["reached"] if key == "caught" else None)
    axes.locator_params("both" if key == "caught" else "x", integer=True)
    return legend_above(figure, *(x[::-1] for x in axes.get_legend_handles_labels()))


def _lead_unit(scores: Scores) -> tuple[float, str]:
    """A unit that suits the leads: its length in the input's, and its name."""
    if not (own := scores["unit_seconds"]):
        return 1.0, "time units"
    seconds = (backtest.at_cutoff(scores)["median_lead"] or 0) * own
    unit = max(x for x in (1.0, units.MINUTE, units.HOUR, units.DAY) if x == 1 or x <= seconds)
    return unit / own, units.unit_name(unit)


def _leads(scores: Scores, leads: np.ndarray) -> Figure:
    """The share of those that reached the threshold that had at least so much warning."""
    unit, name = _lead_unit(scores)
    figure, axes = new_axes(f"Warning, in {name}", "Had at least that much")
    lead, count = np.unique(leads / unit, return_counts=True)
    share = np.cumsum(count[::-1])[::-1] / scores["reached"]
    points = [0, *lead, lead[-1]], [share[0], *share, 0]
    axes.step(*points, where="pre", color=OURS, linewidth=2)
    axes.fill_between(*points, step="pre", color=OURS, alpha=0.15, linewidth=0)
    axes.set(xlim=(0, None), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(drawing.percent)
    return figure


def _over_time(scores: Scores, key: str, label: str) -> Figure:
    periods = scores["over_time"]
    figure, axes = new_axes(
        "Period beginning" if scores["from"] else "In order of the input", label
    )
    axes.plot([x[key] for x in periods], "o-", color=OURS)
    marked = np.unique(np.linspace(0, len(periods) - 1, 3).round().astype(int))
    names = [(periods[x]["from"] or f"part {x + 1}").replace(" ", "\n") for x in marked]
    axes.set_xticks(marked, names, fontsize="small")
    return figure


def _error(scores: Scores) -> Figure:
    figure = _over_time(scores, "typical_factor", "Typical miss, as a factor")
    worst = max(x["typical_factor"] for x in scores["over_time"])
    figure.axes[0].set_ylim(1, 1.05 + 1.3 * (worst - 1))
    figure.axes[0].yaxis.set_major_formatter(
        ticker.StrMethodFormatter("\N{MULTIPLICATION SIGN}{x:g}")
    )
    return figure


def _coverage(scores: Scores) -> Figure:
    figure = _over_time(scores, "coverage", "Outcomes within the range")
    figure.axes[0].axhline(COVERAGE, color=FAINT, linestyle="--")
    figure.axes[0].set_ylim(0, 1.03)
    figure.axes[0].yaxis.set_major_formatter(drawing.percent)
    return figure
