"""Where a run stands, what it has scored, and when it should stop. Free of JAX."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from cascade_jax.config import TrainConfig


@dataclasses.dataclass
class History:
    """The part of a checkpoint that is not arrays.

    Attributes:
        step: Steps taken, over all epochs.
        epoch_seconds: Each epoch's training pass, batching included; the last may be unfinished.
        curve: For each validation, its `step`, `epoch`, `train_loss` and `validation_msle`.
            Where that holds another kind of score, `score_name` says which.
        loss_total: Summed training loss of the steps since the last validation.
    """

    step: int = 0
    epoch_seconds: list[float] = dataclasses.field(default_factory=list)
    curve: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    loss_total: float = 0.0

    @property
    def best(self) -> dict[str, Any]:
        """The validation with the lowest MSLE; the last, in a run that scores none."""
        if self.curve[-1]["validation_msle"] is None:
            return self.curve[-1]
        return min(self.curve, key=lambda point: point["validation_msle"])

    def add_steps(self, epoch: int, losses: np.ndarray, seconds: float) -> None:
        """Records training steps of an epoch by their losses [steps]."""
        self.epoch_seconds += [0.0] * (epoch + 1 - len(self.epoch_seconds))
        self.epoch_seconds[epoch] += seconds
        self.step += len(losses)
        self.loss_total += float(losses.sum(dtype=np.float64))

    def add_validation(self, msle: float | None, steps_per_epoch: int, name: str = "MSLE") -> bool:
        """Records a validation, and says whether it is the best so far."""
        steps = self.step - (self.curve[-1]["step"] if self.curve else 0)
        point: dict[str, Any] = {
            "step": self.step,
            "epoch": self.step / steps_per_epoch,
            "train_loss": self.loss_total / steps,
            "validation_msle": msle,
        }
        if name != "MSLE":
            point["score_name"] = name
        self.curve.append(point)
        self.loss_total = 0.0
        return self.best is point

    def finished(self, train: TrainConfig) -> bool:
        """Whether the last validation reached `train.max_epochs` or ran out of `train.patience`."""
        if not self.curve:
            return False
        epoch = self.curve[-1]["epoch"]
        return epoch >= train.max_epochs or epoch - self.best["epoch"] >= train.patience - 1e-9


def segments(steps_per_epoch: int, validations: int) -> list[tuple[int, int]]:
    """Cuts an epoch into the ranges of steps that a validation follows."""
    ends = {math.ceil(steps_per_epoch * part / validations) for part in range(validations + 1)}
    return list(itertools.pairwise(sorted(ends)))
