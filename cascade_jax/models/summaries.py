"""The row of figures that the forecaster's network and trees both read."""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax.data import units
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Events
from cascade_jax.errors import UserError
from cascade_jax.models.features import Views, as_matrix

_LONGEST = 1e4  # Stands in for an unlimited horizon, as a multiple of the window.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summaries:
    """Which figures the training data offered, and how they are scaled.

    Attributes:
        window: The data set's, which ages are measured against.
        followers: Whether follower counts are read.
        clock: Whether the time of day is read.
        center: [columns] subtracted from the figures.
        scale: [columns] divides them.
        offset: Mean of what is left to learn after the first guess.
    """

    window: float
    followers: bool
    clock: bool
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    offset: float = 0.0

    @classmethod
    def choose(cls, dataset: Dataset, *, context: bool) -> Self:
        """Takes what the training cascades have; without `context`, only timing and shape."""
        events = dataset.train.events
        unit = events.unit_seconds or np.nan
        span = np.ptp(events.start) * unit
        clock = context and events.unix_clock and dataset.window * unit < 7 * units.DAY
        # A cycle seen only once or twice cannot be told from a trend.
        clock = bool(clock and span > 2 * units.DAY)
        followers = events.followers is not None and not np.isnan(events.followers).all()
        return cls(
            window=dataset.window,
            followers=context and followers,
            clock=clock,
        )

    def usable(self, events: Events) -> Events:
        """Drops what training did not have, and refuses events that lack what it did."""
        if self.followers and events.followers is None:
            raise UserError(
                "This model reads follower counts, and these events have none. Add the `followers` "
                "column, or train with --config.model.context=false."
            )
        if self.clock and not events.unix_clock:
            raise UserError(
                "This model reads the time of day, and these events have no dates. Give absolute "
                "times or a `start` column, or train with --config.model.context=false."
            )
        return events if self.followers else dataclasses.replace(events, followers=None)

    def scaled_to(self, views: Views, horizon: np.ndarray, log2_growth: np.ndarray) -> Self:
        """Sets the scaling from training examples."""
        matrix, guess = self.of(views, horizon)
        return dataclasses.replace(
            self,
            center=matrix.mean(axis=0),
            scale=np.maximum(matrix.std(axis=0), np.float32(0.05)),
            offset=float(np.mean(log2_growth - guess)),
        )

    def of(self, views: Views, horizon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the figures [examples, columns], and a first guess of log2(growth + 1).

        The guess is in proportion to the events in the latest half of the window. Learning what it
        misses lets trees, too, follow cascades larger than any they have seen.
        """
        columns = views.timing_and_shape()
        ahead = np.log(np.clip(horizon / views.window, 1.0, _LONGEST))
        recent = views.end - views.since(0.5)
        guess = np.log2(1 + (recent + 0.3) * np.log1p(ahead) / np.log(2))
        age = np.log(views.window / self.window)
        columns |= {"age": age, "horizon": age + ahead, "ahead": np.log(ahead + 0.01)}
        columns["guess"] = guess
        if self.followers:
            columns |= views.audience()
        if self.clock:
            columns |= views.clock()
        matrix = as_matrix(columns)
        if self.center is not None:
            matrix = (matrix - self.center[None]) / self.scale
        return matrix, guess + self.offset
