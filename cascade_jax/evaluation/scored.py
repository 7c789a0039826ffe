"""Forecasts beside what happened: all that scores and reports are made from."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from cascade_jax.data.events import Events
from cascade_jax.data.tabular import units
from cascade_jax.evaluation import metrics
from cascade_jax.evaluation.distribution import COVERAGE, Distribution, Estimate
from cascade_jax.evaluation.likelihood import HeldOut
from cascade_jax.evaluation.threshold import Threshold

_DOUBLE = Threshold(2.0, relative=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scored:
    """A model's `distribution`, and its `baselines`' estimates, for some labelled `examples`."""

    name: str
    examples: Any
    distribution: Distribution
    baselines: dict[str, Estimate]

    @property
    def estimates(self) -> dict[str, Estimate]:
        """By model; its own comes first."""
        return {self.name: self.distribution.estimate} | self.baselines

    def errors(self, name: str) -> np.ndarray:
        """[examples] a model's squared error in log2(growth + 1)."""
        return np.square(self.estimates[name].mean - self.examples.log2_growth)

    def percentile_errors(self, name: str) -> np.ndarray:
        """[examples] a model's APE."""
        return metrics.percentile_errors(self.estimates[name].growth, self.examples.growth)

    def relative_errors(self, name: str) -> np.ndarray:
        """[examples] a model's miss as a share of the true growth."""
        truth = self.examples.growth
        return np.abs(self.estimates[name].growth - truth) / np.maximum(truth, 1)

    def held(self, coverage: float = COVERAGE) -> np.ndarray:
        """[examples] True where the interval holds the true growth."""
        low, high = self.distribution.interval(coverage)
        return (low <= self.examples.growth) & (self.examples.growth <= high)

    @functools.cached_property
    def crps(self) -> np.ndarray:
        return self.distribution.crps(self.examples.growth)

    @functools.cached_property
    def mean(self) -> np.ndarray:
        return self.distribution.mean

    def band(self, some: np.ndarray | slice) -> dict[str, Any]:
        """The main scores of some of the examples."""
        growth = self.examples.growth[some]
        return {
            "cascades": len(growth),
            "msle": float(self.errors(self.name)[some].mean()),
            "crps": float(self.crps[some].mean()),
            "coverage": float(self.held()[some].mean()),
            "mean_over_truth": float(self.mean[some].sum() / growth.sum())
            if growth.any()
            else None,
        }

    @functools.cached_property
    def scores(self) -> dict[str, Any]:
        """What metrics.json and evaluation.json say of these examples."""
        estimate, errors = self.distribution.estimate, self.errors(self.name)
        growth, log2_growth = self.examples.growth, self.examples.log2_growth
        whole = self.band(slice(None))
        ours = metrics.published_errors(estimate.growth, growth) | {
            "msle": float(errors.mean()),
            "male": float(np.sqrt(errors).mean()),
            "pearson": metrics.pearson(estimate.mean, log2_growth),
            "top_tenth": metrics.top_tenth(estimate.mean, growth),
            "ape": float(self.percentile_errors(self.name).mean()),
        }
        return {
            "model": self.name,
            "zero_share": float(np.mean(growth == 0)),
            **{f"test_{name}": score for name, score in ours.items()},
            "baselines": {x: float(self.errors(x).mean()) for x in self.baselines},
            "baseline_ape": {x: float(self.percentile_errors(x).mean()) for x in self.baselines},
            "difference_intervals": {
                x: metrics.bootstrap_interval(errors - self.errors(x)) for x in self.baselines
            },
            **{x: whole[x] for x in ("coverage", "crps", "mean_over_truth")},
            "interval_score": metrics.interval_score(*self.distribution.interval(), growth),
            **self._own_scores(),
        }

    def _own_scores(self) -> dict[str, Any]:
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoredCascades(Scored):
    """The examples are `Cascades`, all seen at one age.

    Attributes:
        window: The age that they are forecast from.
        events: Everything that was read, in the model's unit.
        rows: [examples] indices into `events`.
        held_out: For a point process, its likelihood of the events after the window.
        threshold: Scores on a threshold that was asked about, or None.
        ages: The same model's forecasts from several ages.
    """

    window: float
    events: Events
    rows: np.ndarray
    held_out: HeldOut | None = None
    threshold: dict[str, Any] | None = None
    ages: dict[float, Scored] = dataclasses.field(default_factory=dict)

    @property
    def horizon(self) -> float:
        return float(self.examples.horizon.max())

    def _own_scores(self) -> dict[str, Any]:
        observed, growth = self.examples.observed, self.examples.growth
        are = {
            name: metrics.are(observed + estimate.growth, observed + growth)
            for name, estimate in self.estimates.items()
        }
        optional = {
            "held_out": self.held_out and self.held_out.scores(),
            "threshold": self.threshold,
            "test_unfinished": int(np.count_nonzero(self.examples.horizon < self.horizon)),
            "by_age": [
                {"age": float(age), "label": self.duration(age)} | x.band(slice(None))
                for age, x in self.ages.items()
            ],
        }
        return {
            "test_cascades": len(growth),
            "age": self.window,
            "by_size": [{"label": label} | self.band(x) for label, x in self.by_size().items()],
            "test_are": are[self.name],
            "baseline_are": {name: are[name] for name in self.baselines},
            "doubling": metrics.threshold_scores(self.distribution, observed, growth, _DOUBLE),
            **{name: scores for name, scores in optional.items() if scores},
        }

    def by_size(self) -> dict[str, np.ndarray]:
        """Masks [examples] for the bands of observed size that are not empty, by their labels."""
        edges = [
            int(self.events.total is None),
            3,
            10,
            30,
            100,
            300,
            *(10**k for k in range(3, 10)),
        ]
        labels = [f"{a:,}\N{EN DASH}{b - 1:,}" for a, b in itertools.pairwise(edges)]
        labels.append(f"{edges[-1]:,}+")
        band = np.searchsorted(edges, self.examples.observed, side="right") - 1
        return {labels[number]: band == number for number in np.unique(band)}

    def duration(self, age: float) -> str:
        """Writes an age."""
        return "no limit" if age == np.inf else units.format_duration(age, self.events.unit_seconds)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoredWindows(Scored):
    """`Windows` forecast from the past alone, and `promoted` with future promotion given.

    Attributes:
        ages: The same model's forecasts from younger ages.
    """

    promoted: Scored | None
    ages: dict[int, Scored]

    def by_age(self) -> list[dict[str, Any]]:
        """Scores from the past alone: at the younger ages, at the window, and at later ages."""
        window, age = self.examples.window, self.examples.skipped + self.examples.window
        bands = [(f"{x} days", own, slice(None)) for x, own in self.ages.items() if x < window]
        edges = [
            window,
            *sorted({window + 1, *(x for x in (31, 91, 366) if x > window + 1)}),
            10**9,
        ]
        for low, high in itertools.pairwise(edges):
            label = (
                f"{low:,} days"
                if high == low + 1
                else f"{low:,}+ days"
                if high == 10**9
                else f"{low:,}\N{EN DASH}{high - 1:,} days"
            )
            bands += [(label, self, some)] if (some := (low <= age) & (age < high)).any() else []
        return [
            {"label": label, "median_are": float(np.median(own.relative_errors(own.name)[some]))}
            | own.band(some)
            for label, own, some in bands
        ]

    @property
    def settings(self) -> dict[str, Scored]:
        return {"past": self} | ({"promoted": self.promoted} if self.promoted else {})

    def _own_scores(self) -> dict[str, Any]:
        return {
            "window": self.examples.window,
            "horizon": self.examples.horizon,
            "test_windows": len(self.examples),
            "by_age": self.by_age(),
            "settings": {
                setting: {
                    "models": {name: _daily_scores(scored, name) for name in scored.estimates},
                    "coverage": float(scored.held().mean()),
                }
                for setting, scored in self.settings.items()
            },
        }


def _daily_scores(scored: Scored, name: str) -> dict[str, Any]:
    errors, relative = scored.percentile_errors(name), scored.relative_errors(name)
    found = {
        "ape": float(errors.mean()),
        "median_ape": float(np.median(errors)),
        "median_are": float(np.median(relative)),
        "msle": float(scored.errors(name).mean()),
    }
    if name == scored.name:
        return found
    differences = scored.percentile_errors(scored.name) - errors
    return found | {"difference_interval": metrics.bootstrap_interval(differences)}
