"""The feature-driven and hybrid predictors of Mishra, Rizoiu and Xie (2016)."""

import dataclasses
from typing import Any

import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import AnyAgeConfig, ProcessConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.models.features import questions
from cascade_jax.models.interface import Fit, Model
from cascade_jax.models.point_process import layer
from cascade_jax.models.point_process.feature_groups import FeatureGroups
from cascade_jax.models.point_process.generative import Generative
from cascade_jax.models.point_process.hawkes import HawkesModel
from cascade_jax.models.point_process.layer import Inputs, Layer
from cascade_jax.models.point_process.past_success import PastSuccess


def _with_all_records(fit: Fit, dataset: Dataset) -> Fit:
    """Has the refitted model also know how the held-out cascades' authors did."""

    def refit(run: Any) -> Any:
        assert fit.refit is not None
        model: Any = fit.refit(run)
        groups = dataclasses.replace(model.groups, past_success=PastSuccess.of(dataset.unsplit()))
        return dataclasses.replace(model, groups=groups) if model.groups.past_success else model

    return dataclasses.replace(fit, refit=refit)


@dataclasses.dataclass(frozen=True)
class FeatureDriven(Model):
    """A random forest on the four groups of features."""

    section = AnyAgeConfig
    groups: FeatureGroups
    layer: Layer
    oldest_age: float

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        """Grows the forest."""
        groups = FeatureGroups.choose(dataset)
        oldest = float(questions.recorded_ages(dataset, dataset.train_rows).max())
        fit = layer.fit(config, dataset, groups.read, lambda found: cls(groups, found, oldest))
        return _with_all_records(fit, dataset)

    @property
    def tick(self) -> float:
        """See `AnyAge`."""
        return self.groups.summaries.tick

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates each cascade's growth from its own window to its own horizon."""
        return self.layer.predict(self.groups.read(cascades))


def _join(fitted: Inputs, features: Inputs) -> Inputs:
    gap = (fitted.guess - features.guess).astype(np.float32)
    return Inputs(np.column_stack([fitted.matrix, features.matrix, gap]), fitted.guess)


@dataclasses.dataclass(frozen=True)
class Hybrid(HawkesModel):
    """A random forest on those features and on each cascade's fitted Hawkes process."""

    section = ProcessConfig
    groups: FeatureGroups

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        """Learns the prior, then grows the forest."""
        generative = Generative.choose(config, dataset, finite=False)
        groups = FeatureGroups.choose(dataset)
        fit = layer.fit(
            config,
            dataset,
            lambda cascades: _join(generative.read(cascades)[0], groups.read(cascades)),
            lambda found: cls(generative, found, dataset.horizon, groups),
        )
        return _with_all_records(fit, dataset)

    def explain(self, cascades: Cascades) -> tuple[Estimate, dict[str, np.ndarray]]:
        """Estimates growth, and gives the fitted parameters."""
        fitted, columns = self.generative.read(cascades)
        return self.layer.predict(_join(fitted, self.groups.read(cascades))), columns
