"""Scores of daily forecasts, with future promotion and without, beside the baselines'."""

import dataclasses
import functools
from typing import Any

import numpy as np

from cascade_jax.daily.trained import TrainedDaily
from cascade_jax.data.daily.windows import Known, Windows
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.calibration import Estimate
from cascade_jax.reporting.tables import format_table

SETTINGS = {"past": "From the past alone", "promoted": "With future promotion given"}
FEW_TO_RANK = 20


def percentile_errors(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """[rows] APE: how many percentile points of `true` [rows] lie between forecast and truth.

    A value's percentile counts those equal to it as half below.
    """
    ordered = np.sort(true)

    def percentile(values: np.ndarray) -> np.ndarray:
        ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        return 50 * ranks / len(true)

    return np.abs(percentile(predicted) - percentile(true))


@dataclasses.dataclass(frozen=True)
class Scored:
    """A model and its baselines on at least one labelled window."""

    trained: TrainedDaily
    windows: Windows

    @property
    def name(self) -> str:
        return self.trained.config.model.name

    @functools.cached_property
    def settings(self) -> dict[str, Known]:
        """What is known in each of `SETTINGS` that the model and the windows allow."""
        usable = self.windows.limited(self.trained.known)
        promoted = {} if usable.known == usable.past else {"promoted": usable.known}
        return {"past": usable.past, **promoted}

    @functools.cached_property
    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """By setting, then by model, its own first."""
        models = {self.name: self.trained.model} | self.trained.baselines
        return {
            setting: {name: x.predict(self.windows.question(known)) for name, x in models.items()}
            for setting, known in self.settings.items()
        }

    def errors(self, setting: str, name: str) -> np.ndarray:
        """[rows] a model's APE."""
        return percentile_errors(self.estimates[setting][name].growth, self.windows.growth)

    def interval(
        self, setting: str, coverage: float = metrics.COVERAGE
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest views [rows]."""
        calibration = self.trained.calibrations[self.settings[setting]]
        return calibration.interval(self.estimates[setting][self.name], coverage)

    def held(self, setting: str, coverage: float = metrics.COVERAGE) -> float:
        """The share of outcomes that lie in their interval."""
        low, high = self.interval(setting, coverage)
        return float(np.mean((low <= self.windows.growth) & (self.windows.growth <= high)))

    def _of_model(self, setting: str, name: str) -> dict[str, Any]:
        estimate, total = self.estimates[setting][name], self.windows.growth
        errors = self.errors(setting, name)
        found = {
            "ape": float(errors.mean()),
            "median_ape": float(np.median(errors)),
            "median_are": float(np.median(np.abs(estimate.growth - total) / np.maximum(total, 1))),
            "msle": metrics.msle(estimate.mean, self.windows.log2_growth),
        }
        if name == self.name:
            return found
        differences = self.errors(setting, self.name) - errors
        interval = np.round(metrics.bootstrap_interval(differences), 9) + 0.0  # A tie is exactly 0.
        return found | {"difference_interval": interval.tolist()}

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        """The figures of metrics.json that concern the test windows.

        Those outside `settings` are from the past alone, as `predict` is without a plan.
        """
        settings = {
            setting: {
                "models": {name: self._of_model(setting, name) for name in estimates},
                "coverage": self.held(setting),
            }
            for setting, estimates in self.estimates.items()
        }
        past: Any = settings["past"]["models"]
        return {
            "model": self.name,
            "window": self.windows.window,
            "horizon": self.windows.horizon,
            "test_windows": len(self.windows),
            "zero_share": float(np.mean(self.windows.growth == 0)),
            "test_ape": past[self.name]["ape"],
            "baseline_ape": {name: past[name]["ape"] for name in self.trained.baselines},
            "test_msle": past[self.name]["msle"],
            "baselines": {name: past[name]["msle"] for name in self.trained.baselines},
            "coverage": settings["past"]["coverage"],
            "settings": settings,
        }


def score_table(scores: dict[str, Any]) -> str:
    """A table for each setting, for the terminal."""
    if not scores["test_windows"]:
        return "There are no scores: fewer than three windows leave none to hold out."
    name, parts = scores["model"], []
    for setting, found in scores["settings"].items():
        rows = []
        for other, own in found["models"].items():
            rows.append([other, f"{own['ape']:.2f}", f"{own['median_ape']:.2f}"])
            rows[-1] += [f"{own['median_are']:.0%}", ""]
            if other != name:
                low, high = own["difference_interval"]
                difference = found["models"][name]["ape"] - own["ape"]
                rows[-1][-1] = f"{difference:+.2f} ({low:+.2f} to {high:+.2f})"
        header = ["Model", "Mean APE", "Median", "Typical miss"]
        header.append(f"{name} minus this (95% interval)")
        parts.append(
            f"{SETTINGS[setting]}; the 80% intervals hold {found['coverage']:.0%}:\n"
            f"{format_table(header, rows)}\n"
        )
    count = scores["test_windows"]
    parts.append(f"APE is the error in percentile points among the {count:,} test windows.")
    if count < FEW_TO_RANK:
        parts.append("So few make it coarse: go by the typical miss.")
    if scores["window"] == 0:
        parts.append("A cold start has no last week, so last_week is the overall median.")
    return "\n".join(parts)


def sweep_table(runs: dict[str, dict[str, Any]]) -> str:
    """A row for each run and setting, with the mean APE of the model and of its baselines."""
    baselines = list(next(iter(runs.values()))["baselines"])
    rows = [
        [name, setting, *(f"{found['models'][x]['ape']:.2f}" for x in (run["model"], *baselines))]
        for name, run in runs.items()
        for setting, found in run["settings"].items()
    ]
    return format_table(["Run", "Setting", "Mean APE", *baselines], rows)
