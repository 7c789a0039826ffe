"""The packaged model, for daily series. It reads their views as totals, and no promotion."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.daily import Series
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.data.events import Cascades, Events
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.daily.interface import DailyModel
from cascade_jax.models.interface import Fit
from cascade_jax.models.pretrained import curves, evidence
from cascade_jax.models.pretrained.model import Packaged, Pretrained

_FOCUS = 120  # Days; it sets how many items give evidence at a time.
_SETTLED = 3  # Days. A real first day is only part of one, so growth from it misleads.


def _shown(series: Series) -> tuple[Events, evidence.Evidence]:
    events = curves.as_totals(series)
    rows = evidence.in_order(events, np.arange(len(events)))
    rungs = evidence.ladder(events, len(rows), _FOCUS)
    found = evidence.gather(events, rows, rungs, _FOCUS, events.followed[rows])
    return events, found.take(found.age >= _SETTLED)


@dataclasses.dataclass(frozen=True)
class PretrainedDaily(DailyModel):
    """`pretrained_daily`. It serves any age, and any horizon; `span` is the usual two."""

    totals: Pretrained
    span: tuple[int, int]

    @classmethod
    def packaged(cls, window: int, horizon: int) -> Self:
        return cls(Pretrained.packaged(horizon, 1.0), (window, horizon))

    @classmethod
    def of(cls, dataset: DailyDataset, rows: np.ndarray) -> Self:
        """Adapted to the days of windows [rows], for good."""
        start = cls.packaged(dataset.train.window, dataset.train.horizon)
        shown = _shown(dataset.series.take(*dataset.days_of(rows)))
        return dataclasses.replace(start, totals=start.totals.settled(*shown))

    @classmethod
    def fit(cls, config: Config, dataset: DailyDataset, run: object) -> Fit:
        trial = cls.of(dataset, dataset.train_rows).predict(dataset.validation)
        return Fit(
            cls.of(dataset, np.union1d(dataset.train_rows, dataset.validation_rows)),
            lambda _: dict.fromkeys(dataset.validation.settings, Packaged.read().errors),
            msle(trial.mean, dataset.validation.log2_growth),
        )

    def adapted(self, series: Series, rows: np.ndarray, seen: np.ndarray) -> Self:
        """For forecasts of items [rows] after their first `seen` days [rows]."""
        events, shown = _shown(series)
        moments = evidence.moments_of(events, rows, seen)
        return dataclasses.replace(self, totals=self.totals.adapted(events, shown, moments))

    def predict(self, windows: Windows) -> Estimate:
        return self.along(windows, [windows.ahead])[0]

    def along(self, windows: Windows, spans: Sequence[int]) -> list[Estimate]:
        """The totals of several ascending spans."""
        offsets, age = (
            np.arange(len(windows) + 1) * windows.window,
            windows.skipped + windows.window,
        )
        series = Series(
            items=windows.items,
            offsets=offsets,
            views=windows.views.ravel(),
            first_date=windows.date,
        )
        events, found = curves.as_totals(series, windows.skipped), []
        for span in spans:
            asked = Cascades(
                events=events, window=age + 0.0, horizon=age + span + 0.0, growth=0 * age
            )
            found.append(self.totals.predict(asked))
        means = np.maximum.accumulate([x.mean for x in found])
        return [x._replace(mean=mean) for x, mean in zip(found, means, strict=True)]
