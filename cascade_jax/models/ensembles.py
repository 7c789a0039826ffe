"""Boosted trees and random forests from LightGBM, with the settings that all models use."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from cascade_jax.models._lightgbm import lightgbm

_COMMON = {  # Quiet, and the same from run to run.
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # They run beside a network's training.
    "verbosity": -1,
    "max_bin": 63,
}
_BOOSTING = _COMMON | {"learning_rate": 0.05, "feature_fraction": 0.5}
_FOREST = _COMMON | {
    "boosting": "rf",
    "bagging_fraction": 0.63,
    "bagging_freq": 1,
    "feature_fraction_bynode": 1 / 3,
    "num_leaves": 200,
}
_MAX_TREES = 600
_TOO_FEW = 4  # Rows of which a forest's bag might hold none.


class Rows(NamedTuple):
    """Examples for trees: `features` [examples, columns] and `target` [examples]."""

    features: np.ndarray
    target: np.ndarray


def boost(
    train: Rows, validation: Rows, grid: list[dict[str, Any]], seed: int
) -> tuple[lightgbm.Booster, Callable[[Rows], lightgbm.Booster]]:
    """Picks settings from `grid`, and the number of trees, on validation.

    Returns:
        The best trees, and a function that learns from other examples with the same choices.
    """
    common = _BOOSTING | {"seed": seed}
    data = lightgbm.Dataset(*train, params=common)
    held_out = lightgbm.Dataset(*validation, reference=data, params=common)

    def attempt(choice: dict[str, Any]) -> lightgbm.Booster:
        stop = lightgbm.early_stopping(30, verbose=False)
        return lightgbm.train(common | choice, data, _MAX_TREES, [held_out], callbacks=[stop])

    tried = [(attempt(choice), choice) for choice in grid]
    best, choice = min(tried, key=lambda pair: min(pair[0].best_score["valid_0"].values()))

    def retrain(rows: Rows) -> lightgbm.Booster:
        rounds = round(best.best_iteration * len(rows.target) / len(train.target))
        return lightgbm.train(common | choice, lightgbm.Dataset(*rows), rounds)

    return best, retrain


@dataclasses.dataclass(frozen=True)
class Forest:
    """A random forest for regression on columns that may be blank.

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
        settings = _FOREST | {"min_data_in_leaf": leaf_size, "seed": seed}
        data = lightgbm.Dataset(np.where(blank, fill, rows.features), rows.target - mean)
        return cls(lightgbm.train(settings, data, trees), mean, fill)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """[examples] from [examples, columns]."""
        if self.booster is None:
            return np.full(len(features), self.mean)
        filled = np.where(np.isnan(features), self.fill, features)
        return self.mean + np.asarray(self.booster.predict(filled))
