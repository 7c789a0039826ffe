"""The random forest of the feature-driven models and of the Hawkes prediction layer."""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.baselines.trees import STEADY, Rows

_SETTINGS = STEADY | {
    "boosting": "rf",
    "bagging_fraction": 0.63,
    "bagging_freq": 1,
    "feature_fraction_bynode": 1 / 3,
    "num_leaves": 200,
    "max_bin": 63,
}
_TOO_FEW = 4  # Rows of which a bag might hold none.


@dataclasses.dataclass(frozen=True)
class Forest:
    """A regression on columns that may be blank.

    Attributes:
        booster: Predicts the target less `mean`; None if there were too few rows for trees.
        fill: [columns] the training medians, which stand in for NaN.
    """

    booster: lightgbm.Booster | None
    mean: float
    fill: np.ndarray

    @classmethod
    def fit(cls, rows: Rows, *, leaf_size: int, trees: int, seed: int) -> Self:
        """Grows trees whose leaves hold at least `leaf_size` rows."""
        blank = np.isnan(rows.features)
        fill = np.nanmedian(np.where(blank.all(axis=0)[None], 0, rows.features), axis=0)
        mean = float(rows.target.mean())
        if len(rows.target) < _TOO_FEW:
            return cls(None, mean, fill)
        settings = _SETTINGS | {"min_data_in_leaf": leaf_size, "seed": seed}
        data = lightgbm.Dataset(np.where(blank, fill, rows.features), rows.target - mean)
        return cls(lightgbm.train(settings, data, trees), mean, fill)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """[examples] from [examples, columns]."""
        if self.booster is None:
            return np.full(len(features), self.mean)
        filled = np.where(np.isnan(features), self.fill, features)
        return self.mean + np.asarray(self.booster.predict(filled))
