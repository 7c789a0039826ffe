"""A forecast for the terminal: the cascades or items to look at first."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.messages import printable
from cascade_jax.data.tabular import units
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.reporting.tables import format_table

_REACHED = 3  # Rows for cascades past the threshold, which would push out those still in question.


def listing(
    table: pa.Table,
    *,
    point: str,
    period: str,
    goal: Threshold | None,
    coverage: float,
    unit_seconds: float | None,
    top: int,
) -> list[str]:
    """Lines for the `top` rows of a forecast: by their chance of the `goal`, else by `point`."""
    lines, key = [], table.column_names[0]
    title = "Most growth to come" if point == "growth" else f"Most {point}"
    ranked_by = [point] if goal is None else ["p_exceed", point]
    table = table.sort_by([(name, "descending") for name in ranked_by])
    if goal is not None:
        title = f"Likeliest to reach {goal}" + " their size" * goal.relative
        reached = np.count_nonzero(table["p_exceed"].to_numpy() == 1)
        shown = max(_REACHED, top - (len(table) - reached))
        if top and reached > shown:
            lines.append(f"Open ones that have reached {goal} already: {reached:,}.")
            table = pa.concat_tables([table[:shown], table[reached:]])

    def count(name: str) -> Callable[[dict[str, Any]], str]:
        return lambda row: f"{row[name]:,.0f}"

    low, high = count(f"{point}_low"), count(f"{point}_high")
    columns: dict[str, tuple[str, Callable[[dict[str, Any]], str]]] = {
        key: (key.title(), lambda row: printable(row[key])),
        "age": ("Age", lambda row: units.format_duration(row["age"], unit_seconds)),
        "observed": ("Observed", count("observed")),
        point: (point.title(), count(point)),
        f"{point}_low": (f"{coverage * 100:g}% interval", lambda x: f"{low(x)} to {high(x)}"),
        "size": ("Size", count("size")),
        "first_day": ("From", lambda row: row["first_day"]),
        "p_exceed": ("Chance", lambda row: _percent(row["p_exceed"])),
    }
    header, writers = zip(*(x for k, x in columns.items() if k in table.column_names), strict=True)
    cells = [[write(row) for write in writers] for row in table[:top].to_pylist()]
    title = f"{title} {period}".strip()
    if not cells:
        return lines
    head, *rows = format_table(header, cells).split("\n")
    if "reasons" in table.column_names:
        rows = [f"{x}\n    {why}" for x, why in zip(rows, table["reasons"][:top], strict=True)]
    return [*lines, "", f"{title}:", head, *rows]


def _percent(chance: float) -> str:
    if chance == 1:
        return "reached"
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"
