"""Asking of each training cascade many questions: given this age, how big by that one?"""

from typing import NamedTuple, Self

import numpy as np

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import growth_between

YOUNGEST = 1e-3  # The least age asked about, as a share of the window.


class Questions(NamedTuple):
    """Cascades `rows`, each seen to `window`, and its `log2_growth` to `horizon`; all [examples]."""

    rows: np.ndarray
    window: np.ndarray
    horizon: np.ndarray
    log2_growth: np.ndarray

    @classmethod
    def ask(
        cls, dataset: Dataset, rows: np.ndarray, window: np.ndarray, horizon: np.ndarray
    ) -> Self:
        """Looks up the answers."""
        growth = growth_between(dataset.events, window, horizon, rows)[1]
        return cls(rows, window, horizon, np.log2(growth + 1.0))

    @classmethod
    def as_configured(cls, dataset: Dataset, rows: np.ndarray) -> Self:
        """The data set's own window and horizon, for cascades [rows]."""
        spans = (np.full(len(rows), age) for age in (dataset.window, dataset.horizon))
        return cls.ask(dataset, rows, *spans)

    def join(self, other: Self) -> Self:
        """These, then the others."""
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))


def recorded_ages(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """[rows] age up to which a cascade's events are known and of interest; at least the window."""
    events = dataset.events
    followed = np.nan_to_num(events.followed[rows], nan=events.age.max())
    return np.clip(followed, dataset.window, dataset.horizon)


def draw(dataset: Dataset, rows: np.ndarray, count: int, random: np.random.Generator) -> Questions:
    """Draws `count` questions, spread evenly over cascades [rows].

    Half are at about the data set's window. The rest cover all ages: most on a log scale, and some
    evenly, which reaches those just short of the horizon. Most run to the data set's horizon.
    """
    rows = np.sort(np.resize(random.permutation(rows), count))
    oldest, usual = recorded_ages(dataset, rows), dataset.window

    def between(low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        return low * (high / low) ** random.random(count)

    near = usual * np.exp(-0.4 * np.abs(random.normal(size=count)))
    later = usual * usual / near
    choices = [
        np.where((random.random(count) < 0.5) & (later < oldest), later, near),
        between(usual / 20, oldest),
        between(usual * YOUNGEST, oldest),
        oldest * random.uniform(YOUNGEST, 1, count),
    ]
    window = np.choose(random.choice(4, count, p=[0.5, 0.3, 0.1, 0.1]), choices)
    horizon = np.where(random.random(count) < 0.7, dataset.horizon, between(window, oldest))
    return Questions.ask(dataset, rows, window, horizon)
