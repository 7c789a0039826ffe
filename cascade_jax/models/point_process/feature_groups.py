"""The four groups of features of Mishra, Rizoiu and Xie (2016), as far as events give them."""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.models.features.prefixes import as_matrix, five_points
from cascade_jax.models.features.summaries import Summaries
from cascade_jax.models.point_process.layer import Inputs
from cascade_jax.models.point_process.past_success import PastSuccess


@dataclasses.dataclass(frozen=True)
class FeatureGroups:
    """Volume, timing, users and past success. A group that training lacked is left out.

    Attributes:
        summaries: Gives the volume and timing that `trees` reads, and a first guess.
        followers: Whether the training cascades had follower counts.
    """

    summaries: Summaries
    followers: bool
    past_success: PastSuccess | None

    @classmethod
    def choose(cls, dataset: Dataset) -> Self:
        """Takes what the training cascades have."""
        summaries = Summaries.choose(dataset, context=True)
        followers = "followers" in summaries.extras
        return cls(dataclasses.replace(summaries, extras=[]), followers, PastSuccess.of(dataset))

    def read(self, cascades: Cascades) -> Inputs:
        """Describes each cascade at its own window."""
        events, rows = cascades.events, np.arange(len(cascades))
        prefixes = self.summaries.prefixes(events)
        summary = self.summaries.of(prefixes, rows, cascades.window, cascades.horizon)
        columns, roots = summary.views.gaps(), events.offsets[:-1]
        of_users = {}
        if self.followers:
            blank = np.full(len(events.age), np.nan)
            of_users["followers"] = blank if events.followers is None else events.followers
        if self.past_success is not None:
            of_users["past success"] = self.past_success.at_forecast(cascades)
        for name, values in of_users.items():
            columns |= five_points(name, values, events.offsets) | {f"root's {name}": values[roots]}
        return Inputs(np.hstack([summary.matrix, as_matrix(columns)]), summary.guess)
