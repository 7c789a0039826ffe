"""The groups of features beside the timing. Data may have or lack each."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cascade_jax.data.context import ATTRIBUTE, RECENT
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Events
from cascade_jax.data.tabular import units
from cascade_jax.models.features.prefixes import Prefixes, RunningTotals, as_matrix, prefixes_of
from cascade_jax.models.features.questions import LONGEST, YOUNGEST

_SAMPLE, _PERIODS = 20_000, 5

# Those that come from a cascade's own events. The others are the groups of its context.
_OWN = {
    "links": Prefixes.shape,
    "followers": Prefixes.audience,
    "clock": Prefixes.clock,
    "week": Prefixes.week,
}


def offered(dataset: Dataset) -> list[str]:
    """Those that the training cascades have."""
    events = dataset.train.events
    days = (events.unit_seconds or np.nan) / units.DAY
    # A cycle seen only once or twice cannot be told from a trend.
    window, span = dataset.window * days, np.ptp(events.start) * days if events.unix_clock else 0
    own = {
        "links": (events.parent > 0).any(),
        "followers": known(events, "followers").any(),
        "clock": window < 7 and span > 2,
        "week": (window < 7 or events.total is not None) and span > 21,
    }
    events.context.work_out()  # That takes most memory, so it comes before any features are held.
    others = [x for x in events.context.groups if x != RECENT or _drifts(dataset)]
    return [name for name, has in own.items() if has] + others


def _drifts(dataset: Dataset) -> bool:
    """Whether the record of all cascades lowers a linear model's error in periods held out.

    It has only a few independent values, so where it does not, models would use it as a calendar.
    """
    rows = dataset.rows[~np.isin(dataset.rows, dataset.test_rows)]
    cascades = dataset.examples(rows[:: len(rows) // _SAMPLE + 1])
    age, truth = cascades.window, cascades.log2_growth
    window = np.maximum(age, dataset.window * YOUNGEST)
    timing = as_matrix(
        prefixes_of(RunningTotals(cascades.events), np.arange(len(age)), window, age).timing()
    )
    ahead = np.log(np.log(np.clip(cascades.horizon / window, 1.01, LONGEST)))
    plain = np.column_stack([np.ones(len(age)), timing, ahead, ahead * timing[:, 0]])
    period = np.arange(len(age)) * _PERIODS // len(age)

    def error(features: np.ndarray) -> float:
        total = 0.0
        for held in (period == k for k in range(_PERIODS)):
            seen = features[~held]
            gram = seen.T @ seen + 0.1 * np.eye(features.shape[1])
            total += np.square(
                features[held] @ np.linalg.solve(gram, seen.T @ truth[~held]) - truth[held]
            ).sum()
        return total

    return error(np.hstack([plain, cascades.events.context.columns(RECENT, age)])) < 0.99 * error(
        plain
    )


def of_context(extras: Sequence[str]) -> list[str]:
    """Those that need the context."""
    return [name for name in extras if name not in _OWN]


def is_attribute(extra: str) -> bool:
    return extra.startswith(ATTRIBUTE)


def totals(events: Events, extras: Sequence[str]) -> RunningTotals:
    """Prepares events, with follower counts if and only if they are to be read."""
    followers = None
    if "followers" in extras:
        blank = np.full(len(events.age), np.nan, np.float32)
        followers = blank if events.followers is None else events.followers
    return RunningTotals(dataclasses.replace(events, followers=followers))


def columns(extra: str, prefixes: Prefixes, age: np.ndarray) -> np.ndarray:
    """[examples, columns], NaN where unknown. `age` [examples] is the unrounded window."""
    if extra not in _OWN:
        return prefixes.events.context.take(prefixes.rows).columns(extra, age)
    has = known(prefixes.events, extra)[prefixes.rows]
    return np.where(has[:, None], as_matrix(_OWN[extra](prefixes)), np.float32(np.nan))


def known(events: Events, extra: str) -> np.ndarray:
    """[cascades] True where the source gives one of the extras that are not context."""
    if extra == "followers" and events.followers is not None:
        return ~np.isnan(events.followers.take(events.offsets[:-1], mode="clip"))  # The root's.
    given = {"links": events.linked, "followers": False}.get(extra, events.unix_clock)
    return np.full(len(events), given)
