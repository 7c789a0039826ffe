"""A model with all that forecasting needs beside it, and its file."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from ml_collections import ConfigDict

from cascade_jax.data.dataset import Dataset
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.models.registry import Fit, Model, model_class
from cascade_jax.workdir import Workdir


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trained:
    """What model.npz holds. It needs none of the training data.

    Attributes:
        baselines: By name, fitted to the same cascades; empty unless asked for when reading.
        window: In the training data's unit.
        horizon: Likewise; inf for no limit.
        unit_seconds: Length of that unit, or None when unknown.
    """

    config: ConfigDict
    model: Model
    baselines: dict[str, Model]
    calibration: Calibration
    window: float
    horizon: float
    unit_seconds: float | None

    @classmethod
    def of(
        cls, fit: Fit, baselines: dict[str, Model], config: ConfigDict, dataset: Dataset
    ) -> Self:
        """Calibrates a fitted model on its held-out estimates."""
        estimate, truth = fit.validation, dataset.validation.log2_growth
        if fit.other_ages is not None:
            more, more_truth = fit.other_ages
            estimate = Estimate(*map(np.concatenate, zip(estimate, more, strict=True)))
            truth = np.concatenate([truth, more_truth])
        return cls(
            config=config,
            model=fit.model,
            baselines=baselines,
            calibration=Calibration.fit(estimate, truth, len(dataset.validation)),
            window=dataset.window,
            horizon=dataset.horizon,
            unit_seconds=dataset.events.unit_seconds,
        )

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return {
            "model": self.model.to_tree(),
            "baselines": {name: model.to_tree() for name, model in self.baselines.items()},
            "calibration": dataclasses.asdict(self.calibration),
            "window": self.window,
            "horizon": self.horizon if self.horizon < math.inf else None,
            "unit_seconds": self.unit_seconds,
        }

    @classmethod
    def read(cls, workdir: Workdir, *, baselines: bool = False) -> Self:
        """Reads config.json and model.npz. Nothing in them is run as code."""
        with workdir.stored_model() as (config, tree):
            return cls(
                config=config,
                model=model_class(config.model.name).from_tree(config, tree["model"]),
                baselines={
                    name: model_class(name).from_tree(config, stored)
                    for name, stored in tree["baselines"].items()
                    if baselines
                },
                calibration=Calibration(**tree["calibration"]),
                window=tree["window"],
                horizon=tree["horizon"] or math.inf,
                unit_seconds=tree["unit_seconds"],
            )
