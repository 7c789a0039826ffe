"""Training examples for the models that serve any age.

One cascade gives many examples: its prefix at a random age (the example's window), labelled with
its growth to a random later age (the example's horizon).
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, growth_between, observe
from cascade_jax.evaluation.distribution import Estimate

YOUNGEST = 1e-3  # The least age of an example, as a fraction of the window.
LONGEST = 1e4  # Stands in for an unlimited horizon, as a multiple of the window.
_ANY_SIZE_FRACTION = 0.1
_EVENTS_AT_ONCE = 2_000_000


class Sample(NamedTuple):
    """Cascades `rows` seen to `window`, labelled with growth to `horizon`; all [examples]."""

    rows: np.ndarray
    window: np.ndarray
    horizon: np.ndarray
    log2_growth: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray, window: Any, horizon: Any) -> Self:
        """Labels cascades [rows]. The window and the horizon are scalars or [rows]."""
        if (events := dataset.events).total is not None:  # At a reading, if need be the first.
            window = np.fmax(events.known_to(window, rows), events.known_from(0.0, rows))
            horizon = np.where(horizon > window, horizon, dataset.reach(rows))
        growth = growth_between(events, window, horizon, rows)[1]
        return cls(rows, *np.broadcast_arrays(window, horizon, np.log2(growth + 1.0)))

    def cascades(self, dataset: Dataset) -> Iterator[Cascades]:
        """What a model may see of these examples, in parts that keep memory small."""
        part = np.cumsum(dataset.events.count_before(self.window, self.rows)) // _EVENTS_AT_ONCE
        for some in np.split(np.arange(len(part)), np.flatnonzero(np.diff(part)) + 1):
            yield observe(dataset.events, self.window[some], self.horizon[some], self.rows[some])

    def estimates(self, model: Any, dataset: Dataset) -> Estimate:
        """What a model makes of them."""
        found = map(model.predict, self.cascades(dataset))
        return Estimate(*map(np.concatenate, zip(*found, strict=True)))

    def after_configured(self, dataset: Dataset, rows: np.ndarray) -> Self:
        """Cascades [rows] at the data set's own window and horizon, and then these examples."""
        return type(self)(*map(np.concatenate, zip(configured(dataset, rows), self, strict=True)))


def configured(dataset: Dataset, rows: np.ndarray) -> Sample:
    """Cascades [rows] at the data set's own window and horizon."""
    return Sample.of(dataset, rows, dataset.window, dataset.reach(rows))


def recorded_ages(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """[rows] age up to which a cascade's events are known and of interest; at least the window."""
    events = dataset.events
    followed = np.nan_to_num(events.followed[rows], nan=events.age.max())
    return np.clip(followed, dataset.window, dataset.horizon)


def draw(
    dataset: Dataset, rows: np.ndarray, count: int, random: np.random.Generator, *, recency: float
) -> Sample:
    """Draws `count` examples from cascades [rows], which are in order of start.

    A quarter are at the data set's window and horizon, and many more near that window. The rest
    cover all ages: most on a log scale, and some evenly, to reach those just short of the horizon.

    Args:
        recency: How many times more often the latest cascade is drawn than the earliest.
    """
    if len(any_size := dataset.unfiltered(rows)) == len(rows):
        return _draw(dataset, rows, count, random, recency)
    # Those that will pass a size filter have more to come than others, so ages before the window
    # need all cascades. At later ages a few of the rest keep forecasts of their sizes right.
    anyone = _draw(dataset, any_size, count, copy.deepcopy(random), recency)  # At the same ages.
    sized = _draw(dataset, rows, count, random, recency)
    early = np.minimum(anyone.window, sized.window) < dataset.window
    chosen = early | (random.random(count) < _ANY_SIZE_FRACTION)
    return Sample(*(np.where(chosen, *pair) for pair in zip(anyone, sized, strict=True)))


def _draw(
    dataset: Dataset, rows: np.ndarray, count: int, random: np.random.Generator, recency: float
) -> Sample:
    total = np.cumsum(np.geomspace(1, recency, len(rows)))
    rows = rows[np.searchsorted(total, (np.arange(count) + random.random()) / count * total[-1])]
    oldest, usual = recorded_ages(dataset, rows), dataset.window

    def between(low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        return low * (high / low) ** random.random(count)

    near = usual * np.exp(-0.4 * np.abs(random.normal(size=count)))
    later = usual * usual / near
    choices = [
        np.full(count, usual),
        np.where((random.random(count) < 0.5) & (later < oldest), later, near),
        between(usual / 20, oldest),
        between(usual * YOUNGEST, oldest),
        oldest * random.uniform(YOUNGEST, 1, count),
    ]
    kind = random.choice(len(choices), count, p=[0.25, 0.3, 0.27, 0.1, 0.08])
    window = np.choose(kind, choices)
    whole = (kind == 0) | (random.random(count) < 0.7)
    # If an unfinished cascade were always asked about its own age, the span would tell its start.
    whole &= (dataset.reach(rows) == dataset.horizon) | (random.random(count) < 0.3)
    horizon = np.where(whole, dataset.reach(rows), between(window, oldest))
    return Sample.of(dataset, rows, window, horizon)
