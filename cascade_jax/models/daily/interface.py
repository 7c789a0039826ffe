"""The interface that every model of daily series meets."""

import dataclasses
import pkgutil
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.daily import Tweets
from cascade_jax.data.daily.windows import Windows
from cascade_jax.data.daily_dataset import DailyDataset
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.models.registry import DAILY_MODELS
from cascade_jax.training.history import History
lazy from cascade_jax.training.loop import Run


@dataclasses.dataclass(frozen=True)
class DailyFit:
    """What fitting gives.

    Attributes:
        trial: The model before it learnt from the validation windows, on which intervals are
            calibrated. It is `model` itself if that only chose on them.
    """

    model: DailyModel
    trial: DailyModel
    history: History = dataclasses.field(default_factory=History)


class DailyModel(Protocol):
    """A fitted model."""

    @classmethod
    def fit(
        cls, config: Config, dataset: DailyDataset, run: Run, start: Self | None = None
    ) -> DailyFit:
        """Learns from the training windows, and chooses on the validation ones.

        Args:
            start: The model that `model.pretrained` names. Only rnn_mas is ever given one.
        """

    def predict(self, windows: Windows) -> Estimate:
        """Estimates log2(total + 1) for at least one row, of the trained window and horizon.

        `windows.known` is any of the training windows' `settings`. A row's estimate does not
        depend on the other rows.
        """

    def to_tree(self) -> dict[str, Any]:
        """Everything to store: nested dicts of arrays and JSON values, and `names.Names`."""

    @classmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""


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


@runtime_checkable
class Measuring(Protocol):
    """A model that adds columns to its forecasts."""

    def measured(self, windows: Windows) -> tuple[Estimate, dict[str, np.ndarray]]:
        """What `predict` gives, and further figures [rows] by name."""


def daily_class(name: str) -> type[DailyModel]:
    """Finds the class for a `config.model.name` in `DAILY_MODELS`."""
    return pkgutil.resolve_name(f"cascade_jax.{DAILY_MODELS[name]}")


def estimate_of(total: np.ndarray) -> Estimate:
    """From forecast totals [rows] in views."""
    return Estimate.of(np.log2(np.maximum(total, 0.0) + 1.0))
