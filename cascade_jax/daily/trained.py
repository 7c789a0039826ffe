"""A model of daily series with all that forecasting needs beside it, and its file."""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data import daily_dataset, names
from cascade_jax.data.daily import Items, Series, Tweets
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.data.daily_dataset import DailyDataset, load_dataset
from cascade_jax.data.tabular import arrow
from cascade_jax.evaluation.calibration import Calibration
from cascade_jax.models.daily.interface import DailyFit, DailyModel, daily_class
from cascade_jax.pipeline import provenance
from cascade_jax.storage.workdir import Workdir

SAMPLE_ITEMS = 200
_MOST_TO_CALIBRATE = 4000


def _first_days(series: Series, windows: Windows) -> np.ndarray:
    """[rows, 2] where each begins: in days of its item, and as a date, which may be NaN."""
    first_date = series.first_date[arrow.find(windows.items.ids, series.items.ids)]
    return np.column_stack([windows.skipped, windows.skipped + first_date])


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedDaily:
    """What model.npz holds. It needs no file of training data.

    Attributes:
        baselines: By name, fitted to the same windows.
        calibrations: For each way that promotion may be known.
        learnt: The `ids` [items] that it learnt from, `until` [items, 2] which day and date, and
            the names of their `channel` and `category`. Format 1 has the `ids` [rows] and
            `signatures` [rows] of windows instead.
        followers: The median of the training tweets' authors; NaN if unknown, None without tweets.
        scored: If this model has learnt from the test windows, the one that was scored on them.
        kept: The `sample`, if it is at hand: just after fitting, or from format 1. Never stored.
        workdir: Where it was read from, which helps to find the training data.
    """

    config: Config
    model: DailyModel
    baselines: dict[str, DailyModel]
    calibrations: dict[Known, Calibration]
    learnt: dict[str, Any]
    followers: float | None
    scored: TrainedDaily | None = None
    kept: Series | None = None
    workdir: Workdir | None = None

    @functools.cached_property
    def sample(self) -> Series:
        """The first window of some training items, for what-if questions that name no others."""
        if self.kept is not None:
            return self.kept
        assert self.workdir is not None
        fingerprint = self.workdir.read_config()[1]
        own = provenance.read_training(self.config, fingerprint, self.workdir, load_dataset)
        return _sample(own.series, *self.span)

    @property
    def span(self) -> tuple[int, int]:
        """The window and the horizon, in days."""
        return daily_dataset.parse_span(self.config.data)

    @property
    def known(self) -> Known:
        """All the promotion that it was trained with."""
        return max(self.calibrations)

    def has_seen(self, series: Series, windows: Windows) -> np.ndarray:
        """[rows] True for the windows of `series` that ask about days that it has learnt from."""
        item = names.find(windows.items.ids, self.learnt["ids"])
        if "signatures" in self.learnt:
            weights = np.sqrt(np.arange(2.0, windows.horizon + 2))
            signatures = (windows.all_views * weights).sum(axis=1)
            return (item >= 0) & np.isin(signatures, self.learnt["signatures"])
        asked = _first_days(series, windows) + windows.window
        by_day, by_date = (asked - self.learnt["until"][item]).T
        return (item >= 0) & (np.where(np.isnan(by_date), by_day, by_date) < 0)

    @classmethod
    def of(
        cls,
        fit: DailyFit,
        baselines: dict[str, DailyModel],
        config: Config,
        dataset: DailyDataset,
    ) -> Self:
        """Calibrates a fitted model on the validation windows."""
        held_out = dataset.validation
        held_out = held_out.take(_spaced(len(held_out), _MOST_TO_CALIBRATE))
        calibrations = {
            known: Calibration.fit(
                fit.trial.predict(held_out.question(known)), held_out.log2_growth, len(held_out)
            )
            for known in held_out.settings
        }
        sample = _sample(dataset.series, held_out.window, held_out.horizon)
        items = dataset.both.items
        groups = {x: arrow.encode(getattr(items, x))[0] for x in ("channel", "category")}
        ids, (item,) = arrow.encode(items.ids)
        until = np.full((len(ids), 2), np.nan)
        np.fmax.at(until, item, _first_days(dataset.series, dataset.both) + held_out.horizon)
        return cls(
            config=config,
            model=fit.model,
            baselines=baselines,
            calibrations=calibrations,
            followers=_median_followers(sample),
            kept=sample,
            learnt={"ids": ids, "until": until, **groups},
        )

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {
            "model": self.model.to_tree(),
            "baselines": {name: model.to_tree() for name, model in self.baselines.items()},
            "calibrations": [[*known, vars(x)] for known, x in self.calibrations.items()],
            "learnt": self.learnt,
            "span": self.span,
            "followers": self.followers,
            "scored": self.scored and self.scored.to_tree(),
        }

    @classmethod
    def read(cls, workdir: Workdir) -> Self:
        """Reads config.json and model.npz. Nothing in them is run as code."""
        with workdir.stored_model() as (config, tree):
            if "sample" in tree:
                tree |= _from_format_1(tree, config)
            if tuple(tree["span"]) != daily_dataset.parse_span(config.data):
                raise workdir.mismatch("data.window or data.horizon has changed")
            return dataclasses.replace(cls._from_tree(config, tree), workdir=workdir)

    @classmethod
    def _from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        return cls(
            config=config,
            model=daily_class(config.model.name).from_tree(config, tree["model"]),
            baselines={
                k: daily_class(k).from_tree(config, x) for k, x in tree["baselines"].items()
            },
            calibrations={Known(*k): Calibration(**x) for *k, x in tree["calibrations"]},
            learnt=tree["learnt"],
            followers=tree["followers"],
            scored=tree["scored"] and cls._from_tree(config, tree["scored"]),
            kept=tree.get("kept"),
        )


def _from_format_1(tree: dict[str, Any], config: Config) -> dict[str, Any]:
    """Works out what format 2 states. Ridge has a weight for each day of the window."""
    fields, ridge = tree["sample"], tree["baselines"]["ridge"]
    tweets = fields["tweets"] and Tweets(**fields["tweets"])
    kept = Series(**fields | {"items": Items(**fields["items"]), "tweets": tweets})
    window = 0 if ridge["record"] else len(ridge["coefficients"][0][-1]) - 1
    whole = np.ptp(kept.recorded, axis=0)[arrow.find(kept.items.ids, tree["learnt"]["ids"]) >= 0]
    horizon = int(whole.max()) if len(whole) else daily_dataset.parse_span(config.data)[1]
    followers = _median_followers(kept)
    return {"span": (window, horizon), "followers": followers, "scored": None, "kept": kept}


def _sample(series: Series, window: int, horizon: int) -> Series:
    first, last = series.recorded
    rows = np.flatnonzero(last - first >= max(window, 1))
    rows = rows[_spaced(len(rows), SAMPLE_ITEMS)]
    return series.take(rows, np.minimum(first + horizon, last)[rows])


def _median_followers(series: Series) -> float | None:
    if series.tweets is None:
        return None
    stated = series.tweets.followers[~np.isnan(series.tweets.followers)]
    return float(np.median(stated)) if len(stated) else math.nan


def _spaced(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced positions among `count`."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)
