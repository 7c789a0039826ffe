"""Boosted trees that forecast any span from any age, with the item's attributes and track record.

They learn from batches of the training series, each cut at a random age and span. As in `gboost`
the target is the log ratio to a base estimate, and the loss is the absolute error.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from cascade_jax import _threads
from cascade_jax.data.daily.windows import Known, Windows, cut
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.models._lightgbm import lightgbm
from cascade_jax.models.daily import features
from cascade_jax.models.daily.track_record import TrackRecord
from cascade_jax.models.ensembles import Rows, boost

STAGES = 4  # A cold start, and then three equal parts of the window in log age.
_SETTINGS = {"objective": "l1", "metric": "l1", "learning_rate": 0.08, "feature_fraction": 0.25}
_GRIDS = [
    [_SETTINGS | {"num_leaves": 8, "feature_fraction": 0.6}],
    [_SETTINGS | {"num_leaves": 40}],
]
_FOLDS, _BATCHES = 5, 100
_ROWS = (15_000, 35_000, 45_000, 75_000)  # The most for each stage.
_MOST_EACH = 12  # Rows for a stage from one window's worth of days.


def stage_of(window: int, trained: int) -> int:
    """From 0 to STAGES - 1, for so many observed days."""
    edges = 0, trained ** (1 / 3), trained ** (2 / 3)
    return sum(window > edge for edge in edges)


def _inputs(windows: Windows, record: TrackRecord, ahead: int) -> tuple[np.ndarray, np.ndarray]:
    """Features [rows, features], and the base estimate [rows] of log(1 + total)."""
    weekday = np.where(windows.weekday < 0, -1, (windows.weekday + windows.window) % 7)
    own = np.column_stack(np.broadcast_arrays(windows.ahead, windows.window, weekday))
    if windows.window == 0:
        found = record.features(windows)
        return np.hstack([own, found]), found[:, 0]
    found, base = record.features(windows.limited(Known(0, 0))), features.log_base(windows)
    gap = found[:, :1] - base[:, None] + math.log(windows.ahead / ahead)
    return np.hstack(
        [own, found, gap, features.summarise(windows, any_span=True)], dtype=np.float32
    ), base


def _rows(
    batches: list[tuple[Windows, TrackRecord]], like: Windows, known: Known, slope: float
) -> Rows:
    parts = []
    for windows, record in batches:
        asked = windows.limited(like.as_for(known, windows))
        found, base = _inputs(asked, record, like.ahead)
        parts.append(
            (found, np.log1p(windows.growth) - base - slope * math.log(windows.ahead / like.ahead))
        )
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _slope(batches: list[tuple[Windows, TrackRecord]]) -> float:
    """How the total grows with the log of the span, beyond what the base estimate allows for."""
    longest = max((x for x, _ in batches), key=lambda x: x.ahead)
    if (part := longest.ahead // 4) == 0:
        return 0.0
    totals = np.log1p([longest.growth, longest.recut(longest.window, part).growth])
    return float(np.median(totals[0] - totals[1]) / math.log(longest.ahead / part)) - (
        longest.window > 0
    )


def _record(dataset: DailyDataset, rows: np.ndarray) -> TrackRecord:
    """Of each item's earliest window, as far as a forecast from its first day would run."""
    first = dataset.examples(rows[np.unique(dataset.item[rows], return_index=True)[1]])
    return TrackRecord.fit(first.recut(0, first.ahead), dataset.encodings)


def _batches(
    dataset: DailyDataset, rows: np.ndarray, ages: list[int], most: int, seed: int
) -> Iterator[tuple[Windows, TrackRecord]]:
    """From the days of windows [rows]. Each comes with a record that lacks its own items."""
    series, like, random = dataset.series, dataset.train, np.random.default_rng([seed, most])
    items, until = dataset.days_of(rows)
    first, fold = series.recorded[0][items], random.permutation(len(items)) % _FOLDS
    others = (rows[~np.isin(dataset.item[rows], items[fold == x])] for x in range(_FOLDS))
    records = [_record(dataset, x if len(x) else rows) for x in others]
    days = until - first
    total = min(most, _MOST_EACH * np.maximum(days / like.horizon, 1).sum())
    batches, chances = int(np.clip(total // 200, 4 * _FOLDS, _BATCHES)), 1 / np.add(ages, 1)
    count = math.ceil(total / batches)
    for number in range(batches):
        is_trained = ages[-1] == like.window and number // _FOLDS % 4 == 0
        window = like.window if is_trained else int(random.choice(ages, p=chances / chances.sum()))
        spans = [like.ahead, 7, round(like.horizon ** random.random())]
        span = min(int(random.choice(spans, p=[0.5, 0.25, 0.25])), days.max() - window)
        usable = np.flatnonzero((fold == number % _FOLDS) & (days >= window + span))
        if len(usable) == 0:
            continue
        # A whole window may lie anywhere in a series. So may a shorter one, after missing days.
        slides = window > 0 and (window == like.window or random.random() < 0.1)
        some = np.resize(random.permutation(usable), count)
        later = random.integers(days[some] - window - span + 1) * (
            random.random(count) < 0.8 * slides
        )
        pairs = np.unique([items[some], first[some] + later], axis=1)
        windows = cut(series, pairs[0], pairs[1], window, window + span)
        windows = windows.limited(like.as_for(like.known, windows))
        whole = ~np.isnan(windows.all_views.sum(axis=1) + windows.shares.sum(axis=1))
        if whole.any():
            yield windows.take(np.flatnonzero(whole)), records[number % _FOLDS]


@dataclasses.dataclass(frozen=True)
class AnyAgeTrees:
    """A booster for each stage of life, and each way that promotion may be known.

    Attributes:
        window: The trained one, like the span `ahead`, which the record's totals are of.
        slopes: [stages] of the target against the log span, which trees would follow in steps.
        boosters: By the stage and then `Known`, in the days of the trained window and horizon.
    """

    window: int
    ahead: int
    record: TrackRecord
    slopes: list[float]
    boosters: dict[tuple[int, int, int], lightgbm.Booster]

    @classmethod
    def fit(cls, dataset: DailyDataset, held_out: list[Windows], seed: int) -> list[Self]:
        """Returns trees that have learnt from the validation windows, and ones that have not."""
        like, both = dataset.train, np.union1d(dataset.train_rows, dataset.validation_rows)
        records = [_record(dataset, x) for x in (both, dataset.train_rows)]

        slopes = [0.0] * STAGES

        def fit_stage(stage: int) -> dict[tuple[int, int, int], list[lightgbm.Booster]]:
            ages = [x for x in range(like.window + 1) if stage_of(x, like.window) == stage]
            checks = [(x, records[1]) for x in held_out if x.window in ages]
            if not ages:  # A short window has fewer stages.
                return {}
            checks = checks or [(held_out[0].recut(ages[0], like.ahead), records[1])]
            train, whole = (  # The first stands in where missing days spoil every batch.
                list(_batches(dataset, x, ages, _ROWS[stage], seed)) or checks
                for x in (dataset.train_rows, both)
            )
            found, slopes[stage] = {}, _slope(train)
            for known in like.settings:
                if stage or set(known) <= {0, like.horizon}:  # A cold start has no past promotion.
                    rows = (_rows(x, like, known, slopes[stage]) for x in (train, checks, whole))
                    trial, retrain = boost(next(rows), next(rows), _GRIDS[stage > 0], seed)
                    found[stage, *known] = [retrain(next(rows)), trial]
            return found

        fitted = {**x for x in _threads.each(fit_stage, range(STAGES)[::-1])}
        return [
            cls(like.window, like.ahead, record, slopes, {key: x[k] for key, x in fitted.items()})
            for k, record in enumerate(records)
        ]

    def log_total(self, windows: Windows, setting: Known) -> np.ndarray:
        """[rows] forecast of log(1 + total), in natural logarithms."""
        found, base = _inputs(windows, self.record, self.ahead)
        stage = stage_of(windows.window, self.window)
        base = base + self.slopes[stage] * math.log(windows.ahead / self.ahead)
        booster = self.boosters[stage, *setting]
        return np.maximum(base + np.asarray(booster.predict(found)), 0.0)
