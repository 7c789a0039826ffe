"""What a model is: a class that is fitted to a data set, and estimates the growth of examples.

The examples are `Cascades`, or for a daily model `Windows`. They hold nothing later than the
moment of their forecast. Models know nothing of files, intervals or scores: the pipeline makes a
predictive distribution from a model's estimates and its errors on validation.
"""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from cascade_jax.config import Config, ModelConfig
from cascade_jax.data.dataset import Dataset
from cascade_jax.errors import UserError
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.evaluation.metrics import msle
from cascade_jax.models import stored
from cascade_jax.training.history import History
lazy from cascade_jax.training.loop import Run


class Model(abc.ABC):
    """A fitted model.

    Attributes:
        section: The dataclass of its own fields, which are `config.model`.
    """

    section: ClassVar[type[ModelConfig]] = ModelConfig

    @classmethod
    @abc.abstractmethod
    def fit(cls, config: Config, dataset: Any, run: Run) -> Fit:
        """Learns from `dataset.train`, and chooses on `dataset.validation`."""

    @abc.abstractmethod
    def predict(self, examples: Any) -> Estimate:
        """Estimates the growth of at least one example, each whatever the others are."""

    def explain(self, examples: Any) -> tuple[Estimate, dict[str, np.ndarray]]:
        """What `predict` gives, and any columns [examples] to add to a forecast, by name."""
        return self.predict(examples), {}

    def to_tree(self) -> dict[str, Any]:
        """Everything to store: nested dicts of arrays, JSON values and `names.Names`.

        A dataclass need not override this or `from_tree`; `stored` says how its fields are kept.
        """
        return stored.to_tree(self)

    @classmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        return stored.from_tree(cls, tree, config)


@runtime_checkable
class AnyAge(Protocol):
    """A model of cascades that is not tied to the window and horizon that it was trained on."""

    @property
    def oldest_age(self) -> float:
        """It serves any age up to this, and any horizon up to its own."""

    @property
    def tick(self) -> float:
        """The step of its training data's clock, such as a day; 0 if it has none that matters."""


@dataclasses.dataclass(frozen=True)
class Fit:
    """What fitting gives.

    Attributes:
        calibrations: By what is known of the examples beyond their past; see `Windows.known`.
        refit: Given a `Run`, learns from the test set too, with the choices that were made.
            Without it, the model is fitted anew to `dataset.shifted()`.
    """

    model: Model
    calibrations: dict[tuple[int, ...], Calibration]
    validation_msle: float
    history: History = dataclasses.field(default_factory=History)
    refit: Callable[[Any], Model] | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        dataset: Dataset,
        estimate: Estimate,
        log2_growth: np.ndarray | None = None,
        **rest: Any,
    ) -> Self:
        """Calibrates a model of cascades.

        Args:
            estimate: Of `dataset.validation`, made before learning from it. Estimates of the same
                cascades at other ages may follow, given the true `log2_growth` [examples] of all.
            rest: `history` and `refit`.
        """
        truth = dataset.validation.log2_growth
        labels = truth if log2_growth is None else log2_growth
        if estimate.mean.shape != labels.shape or np.isnan(estimate.mean).any():
            raise UserError(
                f"{type(model).__name__} must estimate a number for each of the {len(labels):,} "
                f"examples, and gave NaN or another shape, {estimate.mean.shape}."
            )
        calibrations: dict[tuple[int, ...], Calibration] = {
            (): Calibration.fit(estimate, labels, len(truth))
        }
        return cls(model, calibrations, msle(estimate.mean[: len(truth)], truth), **rest)
