"""A model with all that forecasting needs beside it, and its file."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cascade_jax.config import Config
from cascade_jax.data import names
from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades, growth_between, recording
from cascade_jax.data.tabular import arrow, units
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.models.registry import Fit, Model, model_class
from cascade_jax.storage.workdir import Workdir


@dataclasses.dataclass(frozen=True)
class Learnt:
    """The cascades that a model learnt from, so that they are never used to score it.

    Attributes:
        start: [cascades] NaN where unknown.
        signature: [cascades] a checksum of the observed size and the growth.
    """

    ids: names.Names
    start: np.ndarray
    signature: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, *rows: np.ndarray) -> Self:
        """Notes the cascades of some parts [rows]."""
        events, both = dataset.events, dataset.unfiltered(np.concatenate(rows))
        sizes = growth_between(events, dataset.window, dataset.horizon, both)
        return cls(
            _as_numbers(arrow.take(events.ids, both)), events.start[both], _signature(*sizes)
        )

    def among(self, cascades: Cascades) -> np.ndarray:
        """[cascades] An id may be used anew, so the start must match too, or else the sizes."""
        match = names.find(_as_numbers(cascades.events.ids), self.ids)
        apart = cascades.events.start - self.start[match]
        shifts = apart[(match >= 0) & ~np.isnan(apart)]
        close = np.max(cascades.window) / 30
        if len(shifts) >= 3 and np.median(abs(shifts - np.median(shifts))) < close:
            return match >= 0  # The same cascades, though the clock is rounded or in another zone.
        alike = _signature(cascades.observed, cascades.growth) == self.signature[match]
        return np.where(np.isnan(apart), alike, abs(apart) < close) & (match >= 0)


def _as_numbers(ids: pa.Array) -> pa.Array:
    """Without leading zeros, which pandas and spreadsheets drop."""
    return pc.ascii_ltrim(ids, "0")


def _signature(observed: np.ndarray, growth: np.ndarray) -> np.ndarray:
    return ((observed * 40503 + growth) % 65521).astype(np.uint16)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trained:
    """What model.npz holds. It needs none of the training data.

    Attributes:
        baselines: By name, fitted to the same cascades; empty unless asked for when reading.
        window: In the training data's unit.
        horizon: Likewise; inf for no limit.
        unit_seconds: Length of that unit, or None when unknown.
        tick: The step of the training data's clock; see `Events`. Format 1 lacks it, and the rest.
        unix_unit: See `recording.unix_unit`.
        scored: If this model has learnt from the test cascades, the one that was scored on them.
    """

    config: Config
    model: Model
    baselines: dict[str, Model]
    calibration: Calibration
    window: float
    horizon: float
    unit_seconds: float | None
    tick: float | None
    unix_unit: float | None
    learnt: Learnt | None
    scored: Trained | None = None

    @classmethod
    def of(cls, fit: Fit, baselines: dict[str, Model], config: Config, dataset: Dataset) -> Self:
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
            tick=dataset.events.tick,
            unix_unit=recording.unix_unit(dataset.events),
            learnt=Learnt.of(dataset, dataset.train_rows, dataset.validation_rows),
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
            "tick": self.tick,
            "unix_unit": self.unix_unit,
            "learnt": self.learnt and vars(self.learnt),
            "scored": self.scored and self.scored.to_tree(),
        }

    @classmethod
    def read(cls, workdir: Workdir, *, baselines: bool = False) -> Self:
        """Reads config.json and model.npz. Nothing in them is run as code.

        Without `baselines` it leaves out all that only scoring needs.
        """
        with workdir.stored_model() as (config, tree):
            spans = tree["window"], tree["horizon"] or math.inf
            data, unit = config.data, tree["unit_seconds"]
            if not np.allclose(units.parse_span(data.window, data.horizon, unit), spans):
                raise workdir.mismatch("data.window or data.horizon has changed")
            needed = tree if baselines else tree | {"baselines": {}, "scored": None}
            return cls._from_tree(config, needed)

    @classmethod
    def _from_tree(cls, config: Config, tree: dict[str, Any]) -> Self:
        return cls(
            config=config,
            model=model_class(config.model.name).from_tree(config, tree["model"]),
            baselines={
                k: model_class(k).from_tree(config, x) for k, x in tree["baselines"].items()
            },
            calibration=Calibration(**tree["calibration"]),
            window=tree["window"],
            horizon=tree["horizon"] or math.inf,
            unit_seconds=tree["unit_seconds"],
            tick=tree.get("tick"),
            unix_unit=tree.get("unix_unit"),
            learnt=Learnt(**tree["learnt"]) if tree.get("learnt") else None,
            scored=cls._from_tree(config, tree["scored"]) if tree.get("scored") else None,
        )
