"""A forecast for the terminal: counts by status, and the cascades to look at first."""

import math

import numpy as np

from cascade_jax.cascades.forecasting import STATUSES, Forecast
from cascade_jax.data.tabular import arrow, units
from cascade_jax.data.tabular.sources import printable
from cascade_jax.pipeline.question import Question
from cascade_jax.reporting.tables import format_table

_REACHED = 3  # Rows for cascades past the threshold, which would push out those still in question.
_WHY_BLANK = {
    "too_young": "they start after the forecast, or are younger than this model's window",
    "no_root": "the input lacks their beginning, such as a row with an empty parent",
}


def summarise(forecast: Forecast, question: Question, top: int) -> str:
    """Lists the `top` open cascades: by their chance of the threshold, else by growth."""
    table = forecast.table
    having = {name: arrow.matches(table["status"], name) for name in STATUSES}
    counts = ", ".join(f"{rows.sum():,} {name}" for name, rows in having.items() if rows.any())
    lines = [f"Cascades: {len(table):,} ({counts})."]
    lines += [
        f"The {name} ones have no figures: {why}."
        for name, why in _WHY_BLANK.items()
        if having[name].any()
    ]
    ranked_by = ["growth"] if question.goal is None else ["growth", "p_exceed"]
    rows = np.flatnonzero(having["open"])
    rows = rows[np.lexsort([-arrow.to_numpy(table[name])[rows] for name in ranked_by])]
    if question.goal is not None:
        reached = int(np.sum(arrow.to_numpy(table["p_exceed"])[rows] == 1))
        shown = max(_REACHED, top - (len(rows) - reached))
        if top and reached > shown:
            lines.append(f"Open ones that have reached {question.goal} already: {reached:,}.")
            rows = np.delete(rows, slice(shown, reached))
    rows = rows[:top]
    if len(rows) == 0:
        return "\n".join(lines)

    header = ["Cascade", "Age", "Observed", "Growth", f"{question.coverage * 100:g}% interval"]
    header.append("Size")
    title = "Most growth to come"
    if question.goal is not None:
        header.append("Chance")
        title = f"Likeliest to reach {question.goal}" + " their size" * question.goal.relative
    if forecast.horizon < math.inf:
        title += f" by age {units.format_duration(forecast.horizon, forecast.unit_seconds)}"
    cells = [
        [
            printable(row["cascade"]),
            units.format_duration(row["age"], forecast.unit_seconds),
            f"{row['observed']:,}",
            f"{row['growth']:,.0f}",
            f"{row['growth_low']:,} to {row['growth_high']:,}",
            f"{row['size']:,.0f}",
            *([_percent(row["p_exceed"])] if "p_exceed" in row else []),
        ]
        for row in table.take(arrow.from_numpy(rows)).to_pylist()
    ]
    return "\n".join([*lines, "", f"{title}:", format_table(header, cells)])


def _percent(chance: float) -> str:
    if chance == 1:
        return "reached"
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"
