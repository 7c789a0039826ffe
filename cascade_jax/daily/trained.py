"""A model of daily series with all that forecasting needs beside it, and its file."""

import dataclasses
from typing import Any, Self

import numpy as np
from ml_collections import ConfigDict

from cascade_jax.data import arrow, daily_dataset
from cascade_jax.data.daily import Items, Series, Tweets
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.data.daily_windows import Known, Windows
from cascade_jax.evaluation.calibration import Calibration
from cascade_jax.volume.interface import DailyFit, DailyModel, daily_class
from cascade_jax.workdir import Workdir

SAMPLE_ITEMS = 200
_MOST_TO_CALIBRATE = 4000


def _signatures(windows: Windows) -> np.ndarray:
    """[rows] a checksum of each row's views."""
    return (windows.all_views * np.sqrt(np.arange(2.0, windows.horizon + 2))).sum(axis=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedDaily:
    """What model.npz holds. It needs no file of training data.

    Attributes:
        baselines: By name, fitted to the same windows.
        calibrations: For each way that promotion may be known.
        sample: The first window of some items, for what-if questions that name no others.
        learnt: The `ids` [rows] and `signatures` [rows] of the windows that it learnt from, and
            the names of their `channel` and `category`, each once.
    """

    config: ConfigDict
    model: DailyModel
    baselines: dict[str, DailyModel]
    calibrations: dict[Known, Calibration]
    sample: Series
    learnt: dict[str, Any]

    @property
    def span(self) -> tuple[int, int]:
        """The window and the horizon, in days."""
        return daily_dataset.parse_span(self.config.data)

    @property
    def known(self) -> Known:
        """All the promotion that it was trained with."""
        return max(self.calibrations)

    def has_seen(self, windows: Windows) -> np.ndarray:
        """[rows] True for the labelled windows that it learnt from."""
        same_item = arrow.find(windows.items.ids, self.learnt["ids"]) >= 0
        return same_item & np.isin(_signatures(windows), self.learnt["signatures"])

    @classmethod
    def of(
        cls,
        fit: DailyFit,
        baselines: dict[str, DailyModel],
        config: ConfigDict,
        dataset: DailyDataset,
    ) -> Self:
        """Calibrates a fitted model on the validation windows."""
        held_out, series = dataset.validation, dataset.series
        held_out = held_out.take(_spaced(len(held_out), _MOST_TO_CALIBRATE))
        calibrations = {
            known: Calibration.fit(
                fit.trial.predict(held_out.question(known)), held_out.log2_total, len(held_out)
            )
            for known in held_out.settings
        }
        first, last = series.recorded
        rows = np.flatnonzero(last - first >= max(held_out.window, 1))
        rows = rows[_spaced(len(rows), SAMPLE_ITEMS)]
        items = dataset.both.items
        groups = {x: arrow.encode(getattr(items, x))[0] for x in ("channel", "category")}
        return cls(
            config=config,
            model=fit.model,
            baselines=baselines,
            calibrations=calibrations,
            sample=_without_others(
                series.take(rows, np.minimum(first + held_out.horizon, last)[rows])
            ),
            learnt={"ids": items.ids, "signatures": _signatures(dataset.both), **groups},
        )

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {
            "model": self.model.to_tree(),
            "baselines": {name: model.to_tree() for name, model in self.baselines.items()},
            "calibrations": [[*known, _fields(x)] for known, x in self.calibrations.items()],
            "sample": _fields(self.sample),
            "learnt": self.learnt,
        }

    @classmethod
    def read(cls, workdir: Workdir) -> Self:
        """Reads config.json and model.npz. Nothing in them is run as code."""
        with workdir.stored_model() as (config, tree):
            sample = tree["sample"]
            sample["items"] = Items(**sample["items"])
            sample["tweets"] = sample["tweets"] and Tweets(**sample["tweets"])
            return cls(
                config=config,
                model=daily_class(config.model.name).from_tree(config, tree["model"]),
                baselines={
                    name: daily_class(name).from_tree(config, stored)
                    for name, stored in tree["baselines"].items()
                },
                calibrations={Known(*k): Calibration(**x) for *k, x in tree["calibrations"]},
                sample=Series(**sample),
                learnt=tree["learnt"],
            )


def _without_others(series: Series) -> Series:
    """Forgets the users who wrote none of its tweets."""
    if (tweets := series.tweets) is None:
        return series
    kept = np.unique(tweets.user[tweets.user >= 0])
    user = np.where(tweets.user < 0, tweets.user, np.searchsorted(kept, tweets.user))
    own = dataclasses.replace(
        tweets, user=user.astype(np.int32), users=arrow.take(tweets.users, kept)
    )
    return dataclasses.replace(series, tweets=own)


def _spaced(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced positions among `count`."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def _fields(value: Any) -> Any:
    """Like `dataclasses.asdict`, without its copies."""
    if not dataclasses.is_dataclass(value):
        return value
    return {x.name: _fields(getattr(value, x.name)) for x in dataclasses.fields(value)}
