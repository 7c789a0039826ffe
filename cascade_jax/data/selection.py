"""Which cascades can be learnt from or scored, and up to what age."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data import parts
from cascade_jax.data.events import Events, publication
from cascade_jax.data.tabular import units
from cascade_jax.errors import UserError


class Usable(NamedTuple):
    """Indices of cascades in order of start. The last three fields are as in `Dataset`."""

    complete: np.ndarray
    unfinished: np.ndarray
    removed: dict[str, int]
    any_size: np.ndarray
    next_sized: np.ndarray


def usable(events: Events, config: Config, window: float, horizon: float) -> Usable:
    """Applies the filters of `config.data`. There are unfinished ones if the model takes those."""
    data = config.data
    filters = publication.filters(events, data, window)
    select = functools.partial(select_cascades, events, window, filters=filters)
    sizes: dict[str, Any] = {"min_observed": data.min_observed, "max_observed": data.max_observed}
    rows, removed = select(horizon, **sizes)
    is_sized = data.min_observed > 1 or data.max_observed or events.total is not None
    any_size = select(horizon, any_size=True)[0] if is_sized else rows
    if horizon == math.inf and not data.name:  # Named protocols keep them, for their counts.
        young = events.followed[rows] < window
        rows, removed["window not yet passed"] = rows[~young], int(young.sum())
        any_size = any_size[~(events.followed[any_size] < window)]
    unfinished = any_unfinished = rows[:0]
    if data.unfinished and config.model.unfinished and horizon < math.inf and not data.name:
        is_open = ~is_complete(events, horizon) & (events.followed > window)
        unfinished, any_unfinished = (
            x[is_open[x]] for x, _ in (select(math.inf, **sizes), select(math.inf, any_size=True))
        )
    next_sized = np.append(_next_among(any_size, rows), _next_among(any_unfinished, unfinished))
    any_size = np.append(any_size, any_unfinished)
    order = np.argsort(events.start[any_size], kind="stable")
    return Usable(rows, unfinished, removed, any_size[order], next_sized[order])


def _next_among(rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """[rows] for each, the first from there on that is among those `kept`; else -1."""
    is_kept = np.isin(rows, kept)
    return np.append(kept, np.int64(-1))[np.cumsum(is_kept) - is_kept]


def select_cascades(
    events: Events,
    window: float,
    horizon: float,
    *,
    min_observed: int = 1,
    max_observed: int = 0,
    filters: Mapping[str, np.ndarray] | None = None,
    any_size: bool = False,
) -> tuple[np.ndarray, dict[str, int]]:
    """Finds the cascades that can be scored, and that pass any further `filters` [cascades].

    With `any_size`, those whose readings begin after the window are kept too.

    Returns:
        Their indices [kept] in order of start (of appearance, where starts are unknown), and how
        many cascades each filter removed.
    """
    check_window(events, window)
    check_clock(events, window)
    has_root = events.sizes > 0
    tests = {"no root": has_root, **(filters or {})}
    if horizon < math.inf:
        if np.isnan(events.followed[has_root]).any():
            raise UserError(
                "Times count from each cascade's own start, so it is unknown which cascades were "
                "followed to the horizon. Give how long all were followed as --end (data.end in a "
                "config), or add a `start` column to the events or to --items (data.items)."
            )
        tests["horizon not yet passed"] = is_complete(events, horizon)
    rows, removed = np.arange(len(events)), {}
    observed = events.size_before(window, rows)
    if events.total is not None:
        first = events.known_from(0.0, rows)
        in_time = first < np.minimum(horizon, events.followed) if any_size else first <= window
        tests["no reading by the window"] = in_time
    if min_observed > 1:
        tests[f"fewer than {min_observed:,} observed"] = observed >= min_observed
    if max_observed:
        tests[f"more than {max_observed:,} observed"] = observed <= max_observed

    for name, passes in tests.items():
        removed[name] = int(np.count_nonzero(~passes[rows]))
        rows = rows[passes[rows]]
    if not np.isnan(events.start[rows]).any():
        rows = rows[parts.by_start(events.ids.take(rows), events.start[rows])]
    return rows, removed


def is_complete(events: Events, horizon: float) -> np.ndarray:
    """[cascades] True where the size at the horizon is on record."""
    return (events.followed >= horizon) | (events.final_size is not None)


def reach(events: Events, horizon: float) -> np.ndarray:
    """[cascades] the horizon, or for an unfinished cascade the age that it has reached."""
    return np.where(is_complete(events, horizon) | (horizon == math.inf), horizon, events.followed)


def check_window(events: Events, window: float) -> None:
    """Refuses a window longer than that of prepared files, which list nothing after theirs."""
    if events.final_size is not None and (window > events.followed).any():
        asked, listed = (
            units.format_duration(age, events.unit_seconds)
            for age in (window, np.nanmin(events.followed))
        )
        raise UserError(
            f"The window ({asked}) is longer than that of these prepared files, whose events stop "
            f"by age {listed}. Shorten it, or read the raw lines. If they were prepared with a "
            "longer window, give that as --end (data.end in a config)."
        )


def check_clock(events: Events, window: float) -> None:
    """Refuses a window that ends before the clock has ticked, so that what it holds is unknown."""
    if window < 0.9 * events.tick:  # A local day may have 23 hours.
        tick, asked = (units.format_duration(x, events.unit_seconds) for x in (events.tick, window))
        raise UserError(
            f"These times move in steps of {tick}, as when dates have no time of day, so they "
            f"cannot show what happened within a window of {asked}. Give exact times, or use a "
            f"window of at least {tick}."
        )
