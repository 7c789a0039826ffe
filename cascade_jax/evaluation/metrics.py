"""Scores of forecasts against what happened."""

from typing import Any

import numpy as np

from cascade_jax.data.events import Cascades
from cascade_jax.evaluation.calibration import Calibration, Estimate

COVERAGE = 0.8


def msle(log2_predicted: np.ndarray, log2_growth: np.ndarray) -> float:
    """Mean of `(log2(predicted + 1) - log2(growth + 1))**2`, from those logs, each [cascades].

    A negative prediction counts as no growth.
    """
    if log2_predicted.shape != log2_growth.shape:
        raise ValueError(f"Shapes differ: {log2_predicted.shape} and {log2_growth.shape}.")
    return float(np.mean(np.square(np.maximum(log2_predicted, 0.0) - log2_growth)))


def interval_score(
    low: np.ndarray, high: np.ndarray, growth: np.ndarray, coverage: float = COVERAGE
) -> float:
    """Width plus `2 / (1 - coverage)` times any miss, on the log2(growth + 1) scale; low is good.

    The arguments are counts [cascades].
    """
    low, high, truth = np.log2(np.stack([low, high, growth]) + 1.0)
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return float(np.mean(high - low + 2 / (1 - coverage) * miss))


def paired_interval(ours: np.ndarray, theirs: np.ndarray, truth: np.ndarray) -> list[float]:
    """A 95% bootstrap interval for our MSLE less theirs, from log2(growth + 1) [cascades]."""
    differences = np.square(ours - truth) - np.square(theirs - truth)
    random = np.random.default_rng(0)
    means = [random.choice(differences, len(differences)).mean() for _ in range(1000)]
    return np.quantile(means, [0.025, 0.975]).tolist()


def score(
    estimate: Estimate, calibration: Calibration, baselines: dict[str, Estimate], test: Cascades
) -> dict[str, Any]:
    """The figures of metrics.json that concern the test cascades."""
    truth = test.log2_growth
    low, high = calibration.interval(estimate, COVERAGE)
    return {
        "test_cascades": len(test),
        "zero_share": float(np.mean(test.growth == 0)),
        "test_msle": msle(estimate.mean, truth),
        "baselines": {name: msle(other.mean, truth) for name, other in baselines.items()},
        "difference_intervals": {
            name: paired_interval(estimate.mean, other.mean, truth)
            for name, other in baselines.items()
        },
        "coverage": float(np.mean((low <= test.growth) & (test.growth <= high))),
        "interval_score": interval_score(low, high, test.growth),
    }
