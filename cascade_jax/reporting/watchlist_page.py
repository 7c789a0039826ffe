"""The watch-list as a page. Its rows are columns of JSON, and a script draws a few at a time."""

import json
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cascade_jax.data.messages import counted
from cascade_jax.errors import UserError
from cascade_jax.reporting import page
from cascade_jax.reporting.watchlist import Watchlist, cutoff_in_words

POINTS = 12  # Of each row's curve.
MAX_ROWS = 500_000
_STATUSES = {
    "open": "no longer polled",
    "complete": "finished",
    "too_young": "too young",
    "no_root": "beginning unknown",
}


def check_size(count: int) -> None:
    """Refuses more rows than a browser opens with ease."""
    if count > MAX_ROWS:
        raise UserError(
            f"A watch-list holds {MAX_ROWS:,} rows, not {count:,}. Give only the recent ones, or "
            "leave out --report."
        )


def render(watchlist: Watchlist, sizes: np.ndarray, elapsed: np.ndarray) -> str:
    """The page. `sizes` [rows, POINTS] and `elapsed` [rows] are as in `Trails`."""
    table, point, goal = watchlist.table, watchlist.point, watchlist.goal

    def column(name: str) -> np.ndarray:
        return np.asarray(table[name].to_numpy(), np.float64)

    is_daily, reached = point == "views", watchlist.has_reached
    so_far = sizes[:, -1] if is_daily else column("observed")
    base = 0 if is_daily else so_far  # What counts towards the forecast and the threshold.
    numbers = {"soFar": so_far, "elapsed": 100 * elapsed}
    numbers |= {x or "point": base + column(f"{point}_{x}".strip("_")) for x in ("", "low", "high")}
    if goal is not None and goal.relative:
        numbers["goal"] = np.ceil(goal.sizes(so_far))
    rows: dict[str, Any] = {name: _whole(x) for name, x in numbers.items()}
    rows["id"] = table[0].to_pylist()
    rows["group"] = np.where(watchlist.is_listed, reached, 2).tolist()
    rows["curve"] = _whole(100 * sizes.ravel() / np.repeat(np.fmax(so_far, 1), POINTS))
    own = {"age": "age", "chance": "p_exceed", "reasons": "reasons", "from": "first_day"}
    rows |= {k: table[name].to_pylist() for k, name in own.items() if name in table.column_names}
    if "age" in rows:
        rows["age"] = [x if x is None or x < 100 else round(x) for x in rows["age"]]
        rows["status"] = pc.index_in(table["status"], pc.cast([*_STATUSES], "string")).to_pylist()
    if watchlist.cutoff is not None:
        rows["alert"] = table["alert"].fill_null(False).cast("int8").to_pylist()
    data = {
        "rows": rows,
        "points": POINTS,
        "statuses": [*_STATUSES.values()],
        "isDaily": is_daily,
        "goal": goal and goal.value,
        "unitSeconds": watchlist.unit_seconds,
    }
    return page.render(
        "watchlist.html.jinja",
        {},
        script="watchlist.js",
        # No text can then end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        watchlist=watchlist,
        headline=_headline(watchlist),
        has=rows.keys(),
        is_daily=is_daily,
    )


def _whole(values: np.ndarray) -> list[int | None]:
    return np.where(
        np.isnan(values), None, np.rint(np.nan_to_num(values)).astype(np.int64)
    ).tolist()


def _headline(watchlist: Watchlist) -> str:
    reached, goal = watchlist.has_reached, watchlist.goal
    watched = watchlist.is_listed & ~reached
    text = f"{counted(watched.sum(), watchlist.table.column_names[0])} to watch."
    if goal is not None and watched.any():
        expected = pc.sum(watchlist.table["p_exceed"].filter(watched)).as_py()
        size = f"{goal}{' their size' * goal.relative}{' views' * (watchlist.point == 'views')}"
        about = f"About {expected:,.0f} of them should" if expected >= 0.5 else "Probably none will"
        text += f" {about} reach {size} {watchlist.period}".rstrip()
        text += f", and another {reached.sum():,} already did." if reached.any() else "."
    if watchlist.cutoff is not None:
        chance = cutoff_in_words(watchlist.cutoff)
        text = (
            f"{counted(watchlist.alerts, 'alert')}, at a chance of {chance} or more, among {text}"
        )
    return text
