"""The feature-driven and hybrid predictors of Mishra, Rizoiu and Xie (2016).

Both give the prediction layer the paper's four groups of features, as far as the events have them:
volume, timing, the users' followers, and the users' past success. The hybrid adds what `hawkes`
gives it.
"""

import dataclasses
import math
from typing import ClassVar, Self

import numpy as np

from cascade_jax.config import Config, ModelConfig
from cascade_jax.config.models import AnyAgeConfig, ProcessConfig
from cascade_jax.data import names
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, growth_between
from cascade_jax.models.features import extras, questions
from cascade_jax.models.features.prefixes import as_matrix, five_points
from cascade_jax.models.features.summaries import Summaries
from cascade_jax.models.interface import Fit
from cascade_jax.models.point_process.hawkes import HawkesModel, choose_fitter
from cascade_jax.models.point_process.layer import Inputs, LayerModel


@dataclasses.dataclass(frozen=True)
class PastSuccess:
    """The sizes of training cascades, each usable from the moment at which it was known.

    Attributes:
        users: [users] those who started one.
        moments: [cascades] ascending; when each size became known.
        keys: [cascades] ascending; `user * (cascades + 1) + index into moments`.
        totals: [cascades + 1] running total of the sizes, in the order of the keys.
    """

    users: names.Names
    moments: np.ndarray
    keys: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> Self | None:
        """Takes sizes at the horizon, or without one at the window, from all but the test part.

        Returns None without users or starts, since nothing then says which cascades came earlier.
        """
        events, rows = dataset.events, np.union1d(dataset.train_rows, dataset.validation_rows)
        rows = rows[(events.user[events.offsets[rows]] >= 0) & ~np.isnan(events.start[rows])]
        if len(rows) == 0:
            return None
        rows = rows[np.argsort(events.start[rows], kind="stable")]
        age = dataset.horizon if dataset.horizon < math.inf else dataset.window
        observed, growth = growth_between(events, dataset.window, age, rows)
        sizes = observed + growth * (age > dataset.window)
        users, user = np.unique(events.user[events.offsets[rows]], return_inverse=True)
        keys = user * (len(rows) + 1) + np.arange(len(rows))
        totals = np.append(0, np.cumsum(sizes[np.argsort(keys)]))
        return cls(events.users.take(users), events.start[rows] + age, np.sort(keys), totals)

    def at_forecast(self, cascades: Cascades) -> np.ndarray:
        """[events] mean size of the cascades that each event's user had started; 0 for none.

        It is NaN where the user or the moment is unknown.
        """
        events = cascades.events
        user = np.append(names.find(events.users, self.users), np.int64(-1))[events.user]
        # Strictly earlier, so that a cascade at its horizon does not count itself.
        known = np.searchsorted(self.moments, events.start + cascades.window)
        key = user * (len(self.keys) + 1)
        first, end = np.searchsorted(self.keys, [key, key + np.repeat(known, events.sizes)])
        mean = (self.totals[end] - self.totals[first]) / np.maximum(end - first, 1)
        unknown = (events.user < 0) | np.repeat(np.isnan(events.start), events.sizes)
        return np.where(unknown, np.nan, mean)


@dataclasses.dataclass(frozen=True)
class FeatureGroups:
    """The groups of features. One that the training cascades lacked is left out.

    Attributes:
        summaries: Gives the volume and timing that `trees` reads, and the base estimate.
        followers: Whether the training cascades had follower counts.
    """

    summaries: Summaries
    followers: bool
    past_success: PastSuccess | None

    @classmethod
    def choose(cls, dataset: Dataset) -> Self:
        """Takes what the training cascades have."""
        followers = "followers" in extras.offered(dataset)
        return cls(Summaries.of_dataset(dataset, []), followers, PastSuccess.of(dataset))

    def read(self, cascades: Cascades) -> Inputs:
        """Describes each cascade at its own window."""
        events, rows = cascades.events, np.arange(len(cascades))
        totals = self.summaries.totals(events)
        summary = self.summaries.of(totals, rows, cascades.window, cascades.horizon)
        columns, roots = summary.prefixes.gaps(), events.offsets[:-1]
        of_users = {}
        if self.followers:
            blank = np.full(len(events.age), np.nan)
            of_users["followers"] = blank if events.followers is None else events.followers
        if self.past_success is not None:
            of_users["past success"] = self.past_success.at_forecast(cascades)
        for name, values in of_users.items():
            columns |= five_points(name, values, events.offsets) | {f"root's {name}": values[roots]}
        return Inputs(np.hstack([summary.matrix, as_matrix(columns)]), summary.base)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureDriven(LayerModel):
    """A random forest on the four groups of features."""

    section: ClassVar[type[ModelConfig]] = AnyAgeConfig
    groups: FeatureGroups

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        oldest = float(questions.recorded_ages(dataset, dataset.train_rows).max())
        model = cls(groups=FeatureGroups.choose(dataset), oldest_age=oldest)
        return model.fit_layer(config, dataset)

    @property
    def tick(self) -> float:
        return self.groups.summaries.tick

    def read(self, cascades: Cascades) -> tuple[Inputs, dict[str, np.ndarray]]:
        return self.groups.read(cascades), {}

    def with_records_of(self, dataset: Dataset) -> Self:
        past = self.groups.past_success and PastSuccess.of(dataset.unsplit())
        return dataclasses.replace(self, groups=dataclasses.replace(self.groups, past_success=past))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hybrid(HawkesModel, FeatureDriven):
    """A random forest on those features and on each cascade's fitted Hawkes process."""

    section = ProcessConfig

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        fitter, groups = choose_fitter(config, dataset, finite=False), FeatureGroups.choose(dataset)
        model = cls(fitter=fitter, groups=groups, oldest_age=dataset.horizon)
        return model.fit_layer(config, dataset)

    def read(self, cascades: Cascades) -> tuple[Inputs, dict[str, np.ndarray]]:
        (fitted, columns), features = super().read(cascades), self.groups.read(cascades)
        gap = (fitted.base - features.base).astype(np.float32)
        return Inputs(np.column_stack([fitted.matrix, features.matrix, gap]), fitted.base), columns
