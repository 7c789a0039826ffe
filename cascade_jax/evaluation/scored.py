"""Forecasts beside what happened: all that scores and reports are made from."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from cascade_jax.data.events import Cascades, Events
from cascade_jax.data.tabular import units
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.calibration import Calibration, Estimate
from cascade_jax.evaluation.likelihood import HeldOut


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scored:
    """A model's and its baselines' estimates for some complete cascades.

    Attributes:
        name: The model's.
        source: Says which cascades these are.
        events: Everything that was read, in the model's unit.
        rows: [cascades] indices into `events`.
        cascades: Those rows, as seen at the trained window.
        seen_in_training: How many more were left out, as the model learnt from them; None when
            that is unknown.
        held_out: For a point process, its likelihood of the events after the window.
        threshold: Scores on a threshold that was asked about, or None.
    """

    name: str
    source: str
    events: Events
    rows: np.ndarray
    cascades: Cascades
    estimate: Estimate
    baselines: dict[str, Estimate]
    calibration: Calibration
    seen_in_training: int | None
    held_out: HeldOut | None = None
    threshold: dict[str, Any] | None = None

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        """The contents of evaluation.json."""
        figures = metrics.score(self.estimate, self.calibration, self.baselines, self.cascades)
        if self.held_out is not None:
            figures["held_out"] = self.held_out.scores()
        if self.threshold is not None:
            figures["threshold"] = self.threshold
        about = {"model": self.name, "source": self.source}
        return about | {"seen_in_training": self.seen_in_training} | figures

    @property
    def window(self) -> float:
        return float(self.cascades.window[0])

    @property
    def horizon(self) -> float:
        return float(self.cascades.horizon[0])

    @property
    def growth(self) -> np.ndarray:
        """[cascades] the point forecast."""
        return self.estimate.growth

    def interval(self, coverage: float = metrics.COVERAGE) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest growth [cascades]."""
        return self.calibration.interval(self.estimate, coverage)

    def held(self, coverage: float = metrics.COVERAGE) -> np.ndarray:
        """[cascades] True where the interval holds the true growth."""
        low, high = self.interval(coverage)
        return (low <= self.cascades.growth) & (self.cascades.growth <= high)

    def errors(self) -> dict[str, np.ndarray]:
        """Squared errors [cascades] of log2(growth + 1), by model; ours comes first."""
        estimates = {self.name: self.estimate} | self.baselines
        return {x: np.square(e.mean - self.cascades.log2_growth) for x, e in estimates.items()}

    def by_size(self) -> dict[str, np.ndarray]:
        """Masks [cascades] for the bands of observed size that are not empty, by their labels."""
        edges = [1, 3, 10, 30, 100, 300, 1000, 10_000]
        labels = [f"{a:,}\N{EN DASH}{b - 1:,}" for a, b in itertools.pairwise(edges)]
        labels.append(f"{edges[-1]:,}+")
        band = np.searchsorted(edges, self.cascades.observed, side="right") - 1
        return {labels[number]: band == number for number in np.unique(band)}

    def duration(self, age: float) -> str:
        """Writes an age."""
        return "no limit" if age == np.inf else units.format_duration(age, self.events.unit_seconds)
