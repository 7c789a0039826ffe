"""The baseline that looks at nothing."""

import dataclasses
from typing import Any, Self

import numpy as np
from ml_collections import ConfigDict

from cascade_jax.data.dataset import Dataset
from cascade_jax.data.events import Cascades
from cascade_jax.training.history import History


@dataclasses.dataclass(frozen=True)
class Constant:
    """Predicts the training mean of log2(growth + 1), the constant with the lowest MSLE there."""

    log2_growth: float

    @classmethod
    def fit(cls, config: ConfigDict, dataset: Dataset, run: object) -> tuple[Self, History]:
        """Takes the mean."""
        return cls(float(dataset.train.log2_growth.mean())), History()

    def predict(self, cascades: Cascades) -> np.ndarray:
        """[cascades] log2(growth + 1)."""
        return np.full(len(cascades), self.log2_growth)

    def to_tree(self) -> dict[str, Any]:
        """Everything to store."""
        return dataclasses.asdict(self)

    @classmethod
    def from_tree(cls, config: ConfigDict, tree: dict[str, Any]) -> Self:
        """Reverses `to_tree`."""
        return cls(**tree)
