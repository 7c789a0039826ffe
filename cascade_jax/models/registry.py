"""The interface that every model meets, and the table of them."""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.errors import UserError
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.training.history import History
lazy from cascade_jax.training.loop import Run

# Named, not imported, so that a command loads only the libraries that its model needs.
MODELS = {
    "forecaster": "models.forecaster.model:Forecaster",
    "sage_lstm": "models.paper:PaperModel",
    "vgraph": "models.paper:PaperModel",
    "vgraph_mean": "models.paper:PaperModel",
    "vtemporal": "models.paper:PaperModel",
    "deepcas": "models.baselines.deepcas:DeepCasModel",
    "deephawkes": "models.baselines.deephawkes:DeepHawkesModel",
    "cascn": "models.baselines.cascn:CasCnModel",
    "hawkes": "models.point_process.hawkes:HawkesModel",
    "hawkesn": "models.point_process.hawkes:HawkesNModel",
    "rpp": "models.point_process.rpp:RppModel",
    "features": "models.point_process.feature_driven:FeatureDriven",
    "hybrid": "models.point_process.feature_driven:Hybrid",
    "trees": "models.baselines.trees:Trees",
    "constant": "models.baselines.constant:Constant",
}
# Those for daily series, which meet `volume.interface.DailyModel`.
DAILY_MODELS = {
    "rnn_mas": "models.daily.rnn_mas.model:RnnMas",
    "hip": "models.daily.hip.model:Hip",
    "gboost": "models.daily.gboost:GBoost",
    "ridge": "models.daily.ridge:Ridge",
    "last_week": "models.daily.last_week:LastWeek",
}


@dataclasses.dataclass(frozen=True)
class Fit:
    """What fitting gives.

    Attributes:
        validation: Estimates for `dataset.validation`, made before learning from it.
        other_ages: More such estimates to calibrate on, with their true log2(growth + 1).
        refit: Given a run, learns from the test cascades too, with the choices that were made.
            (`Run` is not named in its type, since a dataclass would then import JAX.)
    """

    model: Model
    validation: Estimate
    history: History = dataclasses.field(default_factory=History)
    other_ages: tuple[Estimate, np.ndarray] | None = None
    refit: Callable[[Any], Model] | None = None


class Model(Protocol):
    """A fitted model."""

    @property
    def oldest_age(self) -> float | None:
        """The model serves any age up to this, and any horizon up to its own.

        None for a model tied to the one window and horizon that it was trained on.
        """

    @classmethod
    def fit(cls, config: Config, dataset: Dataset, run: Run) -> Fit:
        """Learns from the training cascades, and chooses on the validation ones."""

    def predict(self, cascades: Cascades) -> Estimate:
        """Estimates the growth of at least one cascade, each with at least its root."""

    def to_tree(self) -> dict[str, Any]:
        """Everything to store: nested dicts of arrays and JSON values, and `names.Names`."""

    @classmethod
    def from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""


@runtime_checkable
class AnyAge(Protocol):
    """A model that has an `oldest_age`."""

    @property
    def tick(self) -> float:
        """The step of its training data's clock, such as a day; 0 if it has none that matters."""


@runtime_checkable
class Explaining(Protocol):
    """A model that adds columns to a forecast. See also `evaluation.likelihood.PointProcess`."""

    def explain(self, cascades: Cascades) -> tuple[Estimate, dict[str, np.ndarray]]:
        """What `predict` gives, and columns [cascades] of numbers or booleans by name.

        Complete cascades are among them, with their window at the horizon.
        """


def model_class(name: str) -> type[Model]:
    """Finds the class for `config.model.name`."""
    if name in DAILY_MODELS:
        raise UserError(
            f"The model {name} is for daily series, and this config is for cascades. Use "
            f"--config=views, or one of {', '.join(MODELS)}."
        )
    if name not in MODELS:
        raise UserError(f"Unknown model.name {name!r}. Use one of {', '.join(MODELS)}.")
    return pkgutil.resolve_name(f"cascade_jax.{MODELS[name]}")
