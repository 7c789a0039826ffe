"""A forecast as a watch-list: the cascades or items to look at first, here for the terminal."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from cascade_jax.data.messages import printable
from cascade_jax.data.tabular import units
from cascade_jax.evaluation.threshold import Threshold
from cascade_jax.reporting.tables import format_table

_REACHED = 3  # Rows for the cascades that are past the threshold, and so no longer in question.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Watchlist:
    """A forecast's `table`, with one row for each cascade or item.

    Attributes:
        is_listed: [rows] True for those that are still growing.
        point: The column of the point forecast.
        overview: Says what became of the rows.
        period: Says what is forecast, as in "by age 24h".
        cutoff: The chance of the `goal` from which the `alert` column is true, if it has one.
        unit_seconds: The length of the unit of ages, or None when unknown.
        moment: When the forecast is for, or empty if that differs between rows.
        warning: Says that another model has answered, if it has.
    """

    table: pa.Table
    is_listed: np.ndarray
    point: str
    model: str
    overview: str
    period: str
    goal: Threshold | None
    cutoff: float | None
    coverage: float
    unit_seconds: float | None
    moment: str
    warning: str = ""

    @property
    def has_reached(self) -> np.ndarray:
        """[rows] True for listed ones that are past the threshold."""
        return self.is_listed & (self.goal is not None and self.table["p_exceed"].to_numpy() == 1)

    @property
    def alerts(self) -> int:
        return 0 if self.cutoff is None else self.table["alert"].to_pylist().count(True)

    @property
    def title(self) -> str:
        """Says what the rows that are still in question are ranked by."""
        title = "Most growth to come" if self.point == "growth" else f"Most {self.point}"
        if self.goal is not None:
            title = f"Likeliest to reach {self.goal}" + " their size" * self.goal.relative
        return f"{title} {self.period}".strip()

    def summary(self, top: int, *, reasons: bool) -> str:
        """What became of the rows, the `top` ones to look at, and then those past the threshold."""
        lines, reached = [self.overview], self.has_reached
        if self.cutoff is not None:
            lines.append(
                f"Alerts, from a chance of {cutoff_in_words(self.cutoff)}: {self.alerts:,}."
            )
        ranked_by = [self.point] if self.goal is None else ["p_exceed", self.point]
        lines += self._listing(self.title, self.is_listed & ~reached, ranked_by, top, reasons)
        if reached.any():
            title = f"Already reached {self.goal} ({reached.sum():,})"
            lines += self._listing(title, reached, ["size"], min(top, _REACHED), reasons)
        return "\n".join(lines)

    def _listing(
        self, title: str, rows: np.ndarray, ranked_by: list[str], top: int, reasons: bool
    ) -> list[str]:
        table = self.table.filter(rows).sort_by([(name, "descending") for name in ranked_by])[:top]
        if len(table) == 0:
            return []
        key, point = table.column_names[0], self.point

        def count(name: str) -> Callable[[dict[str, Any]], str]:
            return lambda row: f"{row[name]:,.0f}"

        low, high = count(f"{point}_low"), count(f"{point}_high")
        columns: dict[str, tuple[str, Callable[[dict[str, Any]], str]]] = {
            key: (key.title(), lambda row: printable(row[key])),
            "age": ("Age", lambda row: units.format_duration(row["age"], self.unit_seconds)),
            "observed": ("Observed", count("observed")),
            point: (point.title(), count(point)),
            f"{point}_low": (
                f"{self.coverage * 100:g}% interval",
                lambda x: f"{low(x)} to {high(x)}",
            ),
            "size": ("Size", count("size")),
            "first_day": ("From", lambda row: row["first_day"]),
            "p_exceed": ("Chance", lambda row: percent(row["p_exceed"])),
            "alert": ("", lambda row: "alert" if row["alert"] else ""),
        }
        header, writers = zip(
            *(x for k, x in columns.items() if k in table.column_names), strict=True
        )
        cells = [[write(row) for write in writers] for row in table.to_pylist()]
        head, *lines = format_table(header, cells).split("\n")
        if reasons:
            lines = [f"{x}\n    {why}" for x, why in zip(lines, table["reasons"], strict=True)]
        return ["", f"{title}:", head, *lines]


def cutoff_in_words(chance: float) -> str:
    """A cut-off on the model's chance, with all its digits."""
    return f"{chance * 100:.6g}%"


def percent(chance: float) -> str:
    """A chance, no more exactly than it is known."""
    if chance == 1:
        return "reached"
    return "<1%" if chance < 0.01 else ">99%" if chance > 0.99 else f"{chance:.0%}"
