"""A model with all that forecasting and scoring need beside it: what model.npz holds."""

import dataclasses
import functools
from typing import Any

import numpy as np

from cascade_jax.config import Config
from cascade_jax.data.scale.engine import Engine
from cascade_jax.evaluation.calibration import ErrorModel, ErrorTable
from cascade_jax.evaluation.distribution import Distribution, Estimate
from cascade_jax.models import stored
from cascade_jax.models.interface import Calibrations, Model
from cascade_jax.models.registry import model_class
from cascade_jax.pipeline import provenance
from cascade_jax.pipeline.kinds import KINDS
from cascade_jax.pipeline.kinds.interface import Kind
from cascade_jax.storage.workdir import Workdir


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trained:
    """It forecasts without the training data.

    Attributes:
        scope: Its kind's `Scope`.
        baselines: By name, fitted to the same data.
        calibrations: As in `Fit`.
        fingerprint: Of the training data.
        scored: If this model has learnt from the test set, the one that was scored on it.
        workdir: Where it was read from, which helps to find the training data.
        is_packaged: Whether it has learnt nothing, and adapts to each input instead.
    """

    config: Config
    scope: Any
    model: Model
    baselines: dict[str, Model]
    calibrations: Calibrations
    fingerprint: str
    scored: Trained | None = None
    workdir: Workdir | None = None
    is_packaged: bool = False

    @property
    def kind(self) -> Kind:
        return KINDS[self.config.model.kind]

    def distribution(
        self, examples: Any, estimate: Estimate | None = None, since: np.ndarray | int = 0
    ) -> Distribution:
        """The growth of some examples, by the model's `estimate` if that is at hand."""
        estimate = estimate or self.model.predict(examples)
        knots = self.calibrations[self.scope.setting(examples)].knots(estimate, examples)
        return Distribution(estimate, knots, since)

    def training_data(self, engine: Engine | None = None) -> Any:
        """Reads and splits the run's own data again, and refuses it unless it is as it was."""
        load = functools.partial(self.kind.load, engine=engine)
        return provenance.read_training(self.config, self.fingerprint, self.workdir, load)

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {
            "scope": self.scope.to_tree(),
            "model": self.model.to_tree(),
            "baselines": {name: model.to_tree() for name, model in self.baselines.items()},
            "calibrations": [[*known, stored.to_tree(x)] for known, x in self.calibrations.items()],
            "scored": self.scored and self.scored.to_tree(),
        }

    @classmethod
    def read(cls, workdir: Workdir, *, baselines: bool = False) -> Trained:
        """Reads config.json and model.npz. Nothing in them is run as code.

        Without `baselines` it leaves out all that only scoring needs.
        """
        with workdir.stored_model() as (config, fingerprint, whole):

            def rebuilt(name: str, tree: dict[str, Any]) -> Model:
                return model_class(name).from_tree(config, tree)

            def calibration(tree: dict[str, Any]) -> Any:
                return stored.from_tree(
                    ErrorTable if "errors" in tree else ErrorModel, tree, config
                )

            def from_tree(tree: dict[str, Any]) -> Trained:
                return cls(
                    config=config,
                    scope=KINDS[config.model.kind].scope.from_tree(config, tree["scope"]),
                    model=rebuilt(config.model.name, tree["model"]),
                    baselines={name: rebuilt(name, x) for name, x in tree["baselines"].items()},
                    calibrations={
                        tuple(known): calibration(x) for *known, x in tree["calibrations"]
                    },
                    fingerprint=fingerprint,
                    scored=tree["scored"] and from_tree(tree["scored"]),
                    workdir=workdir,
                )

            trained = from_tree(whole if baselines else whole | {"baselines": {}, "scored": None})
            scope = trained.scope
            if not np.allclose(scope.configured_span(), (scope.window, scope.horizon)):
                raise workdir.mismatch("data.window or data.horizon has changed")
            return trained
