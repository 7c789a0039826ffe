"""What models of daily series have in common.

Their examples are `Windows`: an item's observed days, with its shares and tweets (its promotion)
absent, known so far, or known up to the horizon. One model serves all of these settings. A model
that is also `Responsive` can say what any other promotion would bring.
"""

from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from cascade_jax.config.models import DailyConfig
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import DailyDataset, evenly_spaced
from cascade_jax.evaluation.calibration import ErrorTable
from cascade_jax.evaluation.distribution import Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models.interface import Calibrations, Fit, Model

_MOST_TO_CALIBRATE = 4000


class DailyModel(Model):
    """Its examples are `Windows`, whose `known` is any of the training windows' `settings`."""

    section: ClassVar[type[DailyConfig]] = DailyConfig


def daily_fit(dataset: DailyDataset, model: Model, trial: Model, **rest: Any) -> Fit:
    """Calibrates a model, for each way that promotion may be known.

    Args:
        trial: The model before it learnt from the validation windows.
    """
    held_out = dataset.validation.take(evenly_spaced(len(dataset.validation), _MOST_TO_CALIBRATE))
    truth = held_out.log2_growth
    estimates = {known: trial.predict(held_out.question(known)) for known in held_out.settings}
    tables: Calibrations = {known: ErrorTable.fit(x, truth) for known, x in estimates.items()}
    return Fit(model, lambda _: tables, msle(estimates[held_out.past].mean, truth), **rest)


class Response(Protocol):
    """How some items would do from a fresh state, under any promotion."""

    def views(self, rows: np.ndarray, shares: np.ndarray, tweets: Tweets) -> np.ndarray:
        """[cases, days] daily views. Nothing after a day changes that day's.

        Args:
            rows: [cases] which item each case is about; repeats are allowed.
            shares: [cases, days]. Like `tweets`, ignored by a model that was trained without.
            tweets: A row for each case.
        """


@runtime_checkable
class Spreading(Response, Protocol):
    """A response that also knows how tweets bring on others."""

    def spread(self, rows: np.ndarray, seeds: Tweets, days: int, draws: np.ndarray) -> Tweets:
        """Simulates each case's tweets for `days` days from its `seeds`, which it includes.

        Args:
            rows: [cases] as in `views`.
            draws: [cases] integers; cases with the same one share their random numbers.
        """


@runtime_checkable
class Responsive(Protocol):
    """A model that can answer what-if questions."""

    def response(self, windows: Windows) -> Response:
        """For the items of `windows`, whose past or group decides their parameters and scale."""


def estimate_of(total: np.ndarray) -> Estimate:
    """From forecast totals [rows] in views."""
    return Estimate.of(np.log2(np.maximum(total, 0.0) + 1.0))
