"""The baseline that gives every cascade the same forecast."""

import dataclasses

import numpy as np

from cascade_jax.config import Config
from cascade_jax.config.models import ConstantConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.interface import Fit, Model


@dataclasses.dataclass(frozen=True)
class Constant(Model):
    """Predicts the training mean of log2(growth + 1), the constant with the lowest MSLE there."""

    section = ConstantConfig
    log2_growth: float

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: object) -> Fit:
        def mean(rows: np.ndarray) -> Constant:
            oldest = rows[dataset.reach(rows) >= dataset.reached(rows)]
            return cls(float(dataset.examples(oldest).log2_growth.mean()))

        model, final = mean(dataset.train_rows), mean(dataset.rows)
        return Fit.of(model, dataset, model.predict(dataset.validation), refit=lambda _: final)

    def predict(self, cascades: Cascades) -> Estimate:
        return Estimate.of(np.full(len(cascades), self.log2_growth))
