"""Plain ridge regression from the logarithm of each day's counts to that of the coming total."""

import dataclasses
from typing import Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.models.daily.interface import DailyModel, daily_fit, estimate_of
from cascade_jax.models.daily.track_record import TrackRecord
from cascade_jax.models.interface import Fit

_PENALTY = 1.0


def _features(windows: Windows) -> np.ndarray:
    """[rows, features]. Promotion counts only if its future is known; its past alone does harm."""
    streams = [windows.shares, windows.tweets.by_day(windows.tweet_days)]
    known = [x for x in streams if x.shape[1] == windows.horizon]
    return np.log1p(np.concatenate([windows.views, *known], axis=1))


def _regress(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[1 + features] a free intercept, then the coefficients."""
    mean = features.mean(axis=0)
    centred = features - mean
    slopes = np.linalg.solve(centred.T @ centred + _PENALTY * np.eye(len(mean)), centred.T @ target)
    return np.append(target.mean() - mean @ slopes, slopes)


@dataclasses.dataclass(frozen=True)
class Ridge(DailyModel):
    """Coefficients for each way that promotion may be known. A cold start reads a `record`."""

    coefficients: dict[Known, np.ndarray]
    record: TrackRecord | None

    @classmethod
    def fit(cls, config: Config, dataset: DailyDataset, run: object) -> Fit:
        return daily_fit(dataset, cls._learn(dataset.both), cls._learn(dataset.train))

    @classmethod
    def _learn(cls, windows: Windows) -> Self:
        coefficients, cold = {}, windows.window == 0
        for known in windows.settings:
            seen = windows.limited(known)
            features = TrackRecord.out_of_fold(windows, known) if cold else _features(seen)
            coefficients[known] = _regress(features, np.log1p(windows.growth))
        return cls(coefficients, TrackRecord.fit(windows) if cold else None)

    def predict(self, windows: Windows) -> Estimate:
        features = _features(windows) if self.record is None else self.record.features(windows)
        own = self.coefficients[windows.known]
        return estimate_of(np.expm1(np.minimum(own[0] + features @ own[1:], 35.0)))
