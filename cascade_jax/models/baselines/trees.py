"""Boosted trees on the timing and shape of a cascade at the window: the baseline to beat."""

import dataclasses
import itertools

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.features.prefixes import Prefixes, RunningTotals, as_matrix
from cascade_jax.models.interface import Fit, Model

_GRID = [
    {"num_leaves": leaves, "min_data_in_leaf": least, "extra_trees": extra}
    for (leaves, least), extra in itertools.product([(4, 20), (12, 40), (31, 20)], [False, True])
]


def _rows(cascades: Cascades) -> Rows:
    prefixes = Prefixes(RunningTotals(cascades.events), np.arange(len(cascades)), cascades.window)
    return Rows(as_matrix(prefixes.timing() | prefixes.shape()), cascades.log2_growth)


@dataclasses.dataclass(frozen=True)
class Trees(Model):
    """LightGBM, tuned on validation."""

    booster: lightgbm.Booster

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        parts = [_rows(dataset.train), _rows(dataset.validation)]
        trial, retrain = boost(parts[0], parts[1], _GRID, config.seed)
        return Fit.of(
            cls(retrain(Rows(*map(np.concatenate, zip(*parts, strict=True))))),
            dataset,
            cls(trial).predict(dataset.validation),
            refit=lambda _: cls(retrain(_rows(dataset.unsplit().train))),
        )

    def predict(self, cascades: Cascades) -> Estimate:
        return Estimate.of(np.asarray(self.booster.predict(_rows(cascades).features)))
