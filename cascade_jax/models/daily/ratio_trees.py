"""Boosted trees on the log ratio of the coming views to the last week's median.

The loss is the absolute error, which the rare revival of an item cannot dominate.
"""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax import _threads
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.baselines import trees
from cascade_jax.models.daily import features

ABSOLUTE_ERROR = {"objective": "l1", "metric": "l1"}
_SETTINGS = ABSOLUTE_ERROR | {"learning_rate": 0.06, "num_leaves": 40, "feature_fraction": 0.3}
_FEW_ROWS = 2000


def log_ratio(windows: Windows) -> np.ndarray:
    """[rows] the target: log(1 + total) less `features.log_base`."""
    return np.log1p(windows.growth) - features.log_base(windows)


def _rows(windows: Windows, *, sooner: bool) -> trees.Rows:
    """If `sooner`, each row is also forecast from earlier days, the more often the fewer rows."""
    origins = int(np.clip(_FEW_ROWS // len(windows), 4, 12)) if sooner else 1
    shifts = np.unique(np.linspace(0, windows.window // 3, origins).astype(int))
    parts = [windows.earlier(days) for days in shifts.tolist()]
    return trees.Rows(
        *(np.concatenate([f(x) for x in parts]) for f in (features.summarise, log_ratio))
    )


@dataclasses.dataclass(frozen=True)
class RatioTrees:
    """A booster for each way that promotion may be known. The window is at least a day."""

    boosters: dict[Known, lightgbm.Booster]

    @classmethod
    def fit(cls, dataset: DailyDataset, seed: int) -> tuple[Self, Self]:
        """Returns trees that have learnt from the validation windows, and ones that have not."""

        def fit_one(known: Known) -> trees.Boosted:
            train, validation, both = (
                x.limited(known) for x in (dataset.train, dataset.validation, dataset.both)
            )
            rows = _rows(train, sooner=True), _rows(validation, sooner=False)
            return trees.boost(*rows, _rows(both, sooner=True), [_SETTINGS], seed)

        settings = dataset.train.settings
        fitted = dict(zip(settings, _threads.each(fit_one, settings), strict=True))
        return (
            cls({known: x.final for known, x in fitted.items()}),
            cls({known: x.trial for known, x in fitted.items()}),
        )

    def log_total(self, windows: Windows) -> np.ndarray:
        """[rows] forecast of log(1 + total), in natural logarithms."""
        ratio = self.boosters[windows.known].predict(features.summarise(windows))
        return np.maximum(features.log_base(windows) + np.asarray(ratio), 0.0)
