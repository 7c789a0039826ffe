"""Boosted trees: on an item's own days, or in a cold start on its channel's track record."""

import dataclasses

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.baselines import trees
from cascade_jax.models.daily import ratio_trees
from cascade_jax.models.daily.interface import DailyModel, daily_fit, estimate_of
from cascade_jax.models.daily.ratio_trees import RatioTrees
from cascade_jax.models.daily.track_record import TrackRecord
from cascade_jax.models.interface import Fit

_COLD_GRID = [ratio_trees.ABSOLUTE_ERROR | {"num_leaves": leaves} for leaves in (4, 16)]


@dataclasses.dataclass(frozen=True)
class GBoost(DailyModel):
    """In a cold start, `trees` learn the log ratio to the median of the `record`."""

    trees: RatioTrees
    record: TrackRecord | None = None

    @classmethod
    def fit(cls, config: Config, dataset: DailyDataset, run: object) -> Fit:
        """Chooses the number of trees on validation, then learns from both parts."""
        if dataset.train.window:
            learnt, tried = RatioTrees.fit(dataset, config.seed)
            return daily_fit(dataset, cls(learnt), cls(tried))
        record = TrackRecord.fit(dataset.train)

        def rows(windows: Windows, features: np.ndarray) -> trees.Rows:
            return trees.Rows(features, np.log1p(windows.growth) - features[:, 0])

        final: dict[Known, lightgbm.Booster] = {}
        trial: dict[Known, lightgbm.Booster] = {}
        for known in dataset.train.settings:
            train, both = (
                rows(x, TrackRecord.out_of_fold(x, x.question(known)))
                for x in (dataset.train, dataset.both)
            )
            held_out = rows(dataset.validation, record.features(dataset.validation.question(known)))
            boosted = trees.boost(train, held_out, both, _COLD_GRID, config.seed)
            trial[known], final[known] = boosted.trial, boosted.final
        model = cls(RatioTrees(final), TrackRecord.fit(dataset.both))
        return daily_fit(dataset, model, cls(RatioTrees(trial), record))

    def predict(self, windows: Windows) -> Estimate:
        """Uses the trees for what is known of promotion."""
        if self.record is None:
            return estimate_of(np.expm1(self.trees.log_total(windows)))
        features = self.record.features(windows)
        ratio = np.asarray(self.trees.boosters[windows.known].predict(features))
        return estimate_of(np.expm1(features[:, 0] + ratio))
