"""The last week's median, every day from now on: the baseline to beat."""

import dataclasses

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.daily.interface import DailyModel, daily_fit, estimate_of
from cascade_jax.models.interface import Fit

WEEK = 7


def last_week_median(daily: np.ndarray) -> np.ndarray:
    """[rows] from at least one day [rows, days]."""
    return np.median(daily[:, -WEEK:], axis=1)


@dataclasses.dataclass(frozen=True)
class LastWeek(DailyModel):
    """A cold start has no last week, and gets the `overall` median of the training totals."""

    overall: float

    @classmethod
    def fit(cls, config: Config, dataset: DailyDataset, run: object) -> Fit:
        model, trial = (cls(float(np.median(x.growth))) for x in (dataset.both, dataset.train))
        return daily_fit(dataset, model, trial)

    def predict(self, windows: Windows) -> Estimate:
        if windows.window == 0:
            return estimate_of(np.full(len(windows), self.overall))
        return estimate_of(windows.ahead * last_week_median(windows.views))
