"""Boosted trees on timing and shape: the baseline to beat."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.features.prefixes import Prefixes, Views, as_matrix
from cascade_jax.models.interface import Fit, Model

_MAX_TREES = 600
STEADY = {  # Quiet, and the same from run to run.
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # They run beside a network's training.
    "verbosity": -1,
}
_SHARED = STEADY | {"learning_rate": 0.05, "feature_fraction": 0.5, "max_bin": 63}
_GRID = [
    {"num_leaves": leaves, "min_data_in_leaf": least, "extra_trees": extra}
    for (leaves, least), extra in itertools.product([(4, 20), (12, 40), (31, 20)], [False, True])
]


class Rows(NamedTuple):
    """Examples for trees: `features` [examples, columns] and `target` [examples]."""

    features: np.ndarray
    target: np.ndarray


class Boosted(NamedTuple):
    """The `trial` trees, which have not seen the validation part, and the `final` ones.

    `grow` learns from other examples with the settings that were chosen.
    """

    trial: lightgbm.Booster
    final: lightgbm.Booster
    grow: Callable[[Rows], lightgbm.Booster]


def boost(
    train: Rows, validation: Rows, both: Rows, grid: list[dict[str, Any]], seed: int
) -> Boosted:
    """Picks settings and the number of trees on validation, then learns from `both` parts."""
    shared = _SHARED | {"seed": seed}
    data = lightgbm.Dataset(*train, params=shared)
    held_out = lightgbm.Dataset(*validation, reference=data, params=shared)

    def attempt(choice: dict[str, Any]) -> lightgbm.Booster:
        stop = lightgbm.early_stopping(30, verbose=False)
        return lightgbm.train(shared | choice, data, _MAX_TREES, [held_out], callbacks=[stop])

    tried = [(attempt(choice), choice) for choice in grid]
    best, choice = min(tried, key=lambda pair: min(pair[0].best_score["valid_0"].values()))

    def grow(rows: Rows) -> lightgbm.Booster:
        rounds = round(best.best_iteration * len(rows.target) / len(train.target))
        return lightgbm.train(shared | choice, lightgbm.Dataset(*rows), rounds)

    return Boosted(best, grow(both), grow)


def _features(cascades: Cascades) -> np.ndarray:
    views = Views(Prefixes(cascades.events), np.arange(len(cascades)), cascades.window)
    return as_matrix(views.timing() | views.shape())


@dataclasses.dataclass(frozen=True)
class Trees(Model):
    """LightGBM, tuned on validation."""

    booster: lightgbm.Booster

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        """Tunes and trains."""
        parts = [Rows(_features(x), x.log2_growth) for x in (dataset.train, dataset.validation)]
        both = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        trial, final, grow = boost(parts[0], parts[1], both, _GRID, config.seed)

        def refit(_: object) -> Trees:
            everything = dataset.unsplit().train
            return cls(grow(Rows(_features(everything), everything.log2_growth)))

        return Fit.of(cls(final), dataset, cls(trial).predict(dataset.validation), refit=refit)

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates growth from the trained window."""
        return Estimate.of(np.asarray(self.booster.predict(_features(cascades))))
