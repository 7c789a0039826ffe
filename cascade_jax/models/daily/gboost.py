"""Boosted trees on the log ratio of the coming views to a base estimate.

The base estimate comes from the last week's median or, in a cold start, from the track record of
the item's channel. The loss is the absolute error, which an item's rare revival cannot dominate.
"""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax import _threads
from cascade_jax.config import Config
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.daily import features
from cascade_jax.models.daily.interface import DailyModel, daily_fit, estimate_of
from cascade_jax.models.daily.track_record import TrackRecord
from cascade_jax.models.ensembles import Rows, boost
from cascade_jax.models.interface import Fit

_ABSOLUTE_ERROR = {"objective": "l1", "metric": "l1"}
_GRID = [_ABSOLUTE_ERROR | {"learning_rate": 0.06, "num_leaves": 40, "feature_fraction": 0.3}]
_COLD_GRID = [_ABSOLUTE_ERROR | {"num_leaves": leaves} for leaves in (4, 16)]
_FEW_ROWS = 2000


def _inputs(windows: Windows, record: TrackRecord | None) -> tuple[np.ndarray, np.ndarray]:
    """Features [rows, features], and the base estimate [rows] of log(1 + total)."""
    if record is None:
        return features.summarise(windows), features.log_base(windows)
    return (found := record.features(windows)), found[:, 0]


def _rows(windows: Windows, record: TrackRecord | None = None) -> Rows:
    found, base = _inputs(windows, record)
    return Rows(found, np.log1p(windows.growth) - base)


def _training_rows(windows: Windows, known: Known) -> Rows:
    """Each row is also forecast from earlier days: the fewer the rows, the more often."""
    if windows.window == 0:
        found = TrackRecord.out_of_fold(windows, known)
        return Rows(found, np.log1p(windows.growth) - found[:, 0])
    origins, windows = int(np.clip(_FEW_ROWS // len(windows), 4, 12)), windows.limited(known)
    shifts = np.unique(np.linspace(0, windows.window // 3, origins).astype(int))
    parts = [_rows(windows.earlier(days)) for days in shifts.tolist()]
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


@dataclasses.dataclass(frozen=True)
class RatioTrees:
    """A booster for each way that promotion may be known. A cold start needs a `record`."""

    boosters: dict[Known, lightgbm.Booster]

    @classmethod
    def fit(cls, dataset: DailyDataset, seed: int, record: TrackRecord | None = None) -> list[Self]:
        """Returns trees that have learnt from the validation windows, and ones that have not."""

        def fit_one(known: Known) -> tuple[lightgbm.Booster, lightgbm.Booster]:
            train, grid = _training_rows(dataset.train, known), _COLD_GRID if record else _GRID
            held_out = _rows(dataset.validation.limited(known), record)
            trial, retrain = boost(train, held_out, grid, seed)
            return retrain(_training_rows(dataset.both, known)), trial

        settings = dataset.train.settings
        fitted = zip(*_threads.each(fit_one, settings), strict=True)
        return [cls(dict(zip(settings, boosters, strict=True))) for boosters in fitted]

    def log_total(self, windows: Windows, record: TrackRecord | None = None) -> np.ndarray:
        """[rows] forecast of log(1 + total), in natural logarithms."""
        found, base = _inputs(windows, record)
        return np.maximum(base + np.asarray(self.boosters[windows.known].predict(found)), 0.0)


@dataclasses.dataclass(frozen=True)
class GBoost(DailyModel):
    """`gboost`. Only a cold start has a `record`."""

    trees: RatioTrees
    record: TrackRecord | None

    @classmethod
    def fit(cls, config: Config, dataset: DailyDataset, run: object) -> Fit:
        records = [None if x.window else TrackRecord.fit(x) for x in (dataset.both, dataset.train)]
        trees = RatioTrees.fit(dataset, config.seed, records[1])
        return daily_fit(dataset, cls(trees[0], records[0]), cls(trees[1], records[1]))

    def predict(self, windows: Windows) -> Estimate:
        return estimate_of(np.expm1(self.trees.log_total(windows, self.record)))
